use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_reply::{
    ChunkLayer, Delivery, Outbound, PerRequestRetryLayer, Receipt,
    channel::discord::Discord,
    message::{
        Action, Attachment, BoxSink, MediaKind, MediaSource, SendError, SendErrorKind, Text,
    },
};

use super::{TOKEN, discord, refusal, success};
use crate::{
    conformance::{Platform, Subject, every_action},
    support::{FakeHttp, Recorded, Reply, spec},
};

fn slow_down(global: bool) -> Reply {
    let message = "You are being rate limited.";
    let body = json!({ "message": message, "retry_after": 1.25, "global": global });
    Reply::json(429, body).with_header("retry-after", "2")
}

impl Platform for Discord {
    const SECRETS: &[&str] = &[TOKEN];

    fn connect(http: FakeHttp) -> Subject {
        let discord = discord(http);
        let sink = discord.sink();
        Subject {
            channel: Box::new(discord.clone()),
            sink: BoxSink::new(discord.sink()),
            debug: format!("{discord:?} {sink:?}"),
            supports: Box::new(move |action| sink.supports(action)),
            format: discord.format(),
            retry: PerRequestRetryLayer::discord(),
            address: discord.address(200),
            message_id: "300",
        }
    }

    fn success(request: &Recorded) -> Reply {
        success(request)
    }

    fn refusals() -> Vec<(Reply, SendErrorKind, Option<Duration>)> {
        use SendErrorKind::{BadCredentials, ChatGone, RateLimited, Rejected, Server};
        let blocked = Reply::bytes(429, "error code: 1015").with_header("retry-after", "600");
        let waits = [(slow_down(false), 1_250), (blocked, 600_000)]
            .map(|(reply, millis)| (reply, RateLimited, Some(Duration::from_millis(millis))));
        let others = [
            (refusal(401, 0, "401: Unauthorized"), BadCredentials),
            (refusal(404, 10003, "Unknown Channel"), ChatGone),
            (refusal(403, 50001, "Missing Access"), ChatGone),
            (refusal(403, 50007, "Cannot send messages"), ChatGone),
            (refusal(400, 50083, "Thread is archived"), ChatGone),
            (refusal(403, 50013, "Missing Permissions"), Rejected),
            (refusal(404, 10008, "Unknown Message"), Rejected),
            (refusal(400, 50035, TOKEN), Rejected),
            (refusal(413, 40005, "Request entity too large"), Rejected),
            (refusal(404, 0, "404: Not Found"), Rejected),
            (
                refusal(403, 40333, "internal network error"),
                SendErrorKind::Intercepted,
            ),
            (Reply::bytes(200, "<html>"), Server),
        ];
        let others = others.map(|(reply, kind)| (reply, kind, None));
        waits.into_iter().chain(others).collect()
    }

    fn texts(request: &Recorded) -> Vec<String> {
        vec![request.json()["content"].as_str().unwrap().into()]
    }
}

conformance!(Discord);

async fn send(http: &FakeHttp, action: Action) -> Result<Receipt, SendError> {
    let discord = discord(http.clone());
    let piece = Outbound::new(discord.address(200), action).with_reply_to("300");
    discord.sink().oneshot(piece).await
}

fn text() -> Action {
    Action::Text(Text::new("@everyone"))
}

async fn requests_of_every_action() -> Vec<Recorded> {
    let http = FakeHttp::new(success);
    let sticker = Attachment::new(MediaKind::Sticker, MediaSource::Platform("7".into()));
    for action in [every_action("300"), vec![Action::Attachment(sticker)]].concat() {
        let is_batch = matches!(action, Action::Batch(_));
        assert_eq!(send(&http, action).await.is_err(), is_batch);
    }
    http.requests()
}

/// The JSON of a request, which an upload has in its first part.
fn fields(request: &Recorded) -> Value {
    let body = String::from_utf8_lossy(&request.body);
    match body.split_once("name=\"payload_json\"\r\n\r\n") {
        Some((_, rest)) => serde_json::from_str(rest.lines().next().unwrap()).unwrap(),
        None => request.json(),
    }
}

#[tokio::test(start_paused = true)]
async fn no_post_or_edit_notifies_anybody_and_every_post_has_a_nonce() {
    let requests = requests_of_every_action().await;
    let posts: Vec<_> = (requests.iter().filter(|request| request.is("/messages"))).collect();
    let edit = requests.iter().find(|request| request.method == "PATCH");
    assert_eq!(posts.len(), 9);
    for request in posts.iter().copied().chain([edit.unwrap()]) {
        assert_eq!(fields(request)["allowed_mentions"], json!({ "parse": [] }));
        assert_eq!(request.headers["authorization"], format!("Bot {TOKEN}"));
        assert!(
            request.headers["user-agent"]
                .as_bytes()
                .starts_with(b"DiscordBot (")
        );
    }
    for post in posts.into_iter().map(fields) {
        assert!(post["nonce"].as_str().unwrap().len() <= 25 && post["enforce_nonce"] == true);
        let quote = json!({ "message_id": "300", "fail_if_not_exists": false });
        assert_eq!(post["message_reference"], quote);
    }
    let reaction = "/api/v10/channels/200/messages/300/reactions/%F0%9F%91%8D/@me";
    assert!(requests.iter().any(|request| request.is(reaction)));
}

#[tokio::test(start_paused = true)]
async fn each_piece_has_a_nonce_of_its_own_that_a_second_delivery_repeats() {
    let http = FakeHttp::new(success);
    let discord = discord(http.clone());
    let sink = ChunkLayer::new(discord.format()).layer(discord.sink());
    for _ in 0..2 {
        let reply = Delivery::markdown(discord.address(200), "word ".repeat(1_000));
        sink.clone().oneshot(reply.with_id("1")).await.unwrap();
    }
    let nonce = |request: &Recorded| request.json()["nonce"].to_string();
    let nonces: Vec<_> = http.requests().iter().map(nonce).collect();
    assert_eq!(nonces[..3], nonces[3..]);
    assert_eq!(HashSet::<&String>::from_iter(&nonces).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn only_a_global_429_holds_back_the_whole_bot() {
    let blocked = Reply::bytes(429, "error code: 1015");
    for (reply, bot_wide) in [
        (slow_down(false), false),
        (slow_down(true), true),
        (blocked, true),
    ] {
        let error = send(&FakeHttp::new(move |_| reply.clone()), text()).await;
        assert_eq!(error.unwrap_err().is_bot_wide(), bot_wide);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_may_not_quote_goes_without_the_quote() {
    let http = FakeHttp::new(|request| match request.json().get("message_reference") {
        Some(_) => refusal(400, 160_002, "Cannot reply without permission"),
        None => success(request),
    });
    assert_eq!(send(&http, text()).await.unwrap(), Receipt::new("301"));
    assert_eq!(http.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_thread_is_posted_to_and_an_id_cannot_change_the_path() {
    let http = FakeHttp::new(success);
    let discord = discord(http.clone());
    let post_to = |address| discord.sink().oneshot(Outbound::new(address, text()));
    let error = post_to(discord.address("../users")).await.unwrap_err();
    assert_eq!(error.kind(), SendErrorKind::Rejected);
    let thread = discord.address(200).with_thread("250");
    post_to(thread).await.unwrap();
    let [request] = http.requests().try_into().unwrap();
    assert_eq!(request.uri.path(), "/api/v10/channels/250/messages");
}

#[tokio::test(start_paused = true)]
async fn pacing_keeps_a_channel_to_five_messages_in_five_seconds() {
    let http = FakeHttp::new(success);
    let discord = discord(http.clone());
    let sink = discord.rate_limit().layer(discord.sink());
    for _ in 0..20 {
        let piece = Outbound::new(discord.address(200), text());
        sink.clone().oneshot(piece).await.unwrap();
    }
    let requests = http.requests();
    let mut spans = requests.windows(6).map(|six| six[5].at - six[0].at);
    assert!(spans.all(|span| span >= Duration::from_secs(5)));
}

#[tokio::test(start_paused = true)]
async fn the_account_is_never_the_token_and_a_malformed_token_is_refused() {
    let account = |token| {
        let discord = Discord::new(FakeHttp::new(success), token)?;
        Ok::<_, tower_reply::BoxError>(discord.address(1).account().unwrap().to_owned())
    };
    assert_eq!(account(" Bot OTk.a.b\n").unwrap(), "99");
    assert!(!account("c2VjcmV0.a.b").unwrap().contains("secret"));
    assert_ne!(account("one").unwrap(), account("two").unwrap());
    for token in ["", "two words"] {
        assert!(
            account(token)
                .unwrap_err()
                .to_string()
                .contains("bot_token")
        );
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn every_request_fits_the_spec() {
    let document = spec::load("discord.openapi.json");
    let paths = document["paths"].as_object().unwrap();
    for request in requests_of_every_action().await {
        let steps = || request.uri.path()["/api/v10".len()..].split('/');
        let fits = |template: &&String| {
            let mut pairs = template.split('/').zip(steps());
            template.split('/').count() == steps().count()
                && pairs.all(|(wanted, step)| wanted == step || wanted.starts_with('{'))
        };
        let method = request.method.as_str().to_lowercase();
        let operation = &paths[paths.keys().find(fits).unwrap()][method];
        assert!(operation.is_object(), "{request:?}");
        if !request.body.is_empty() {
            let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
            spec::assert_fits(&document, schema, &fields(&request));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_text_has_a_preview_only_on_request_and_an_embedded_image_still_shows() {
    let (mut texts, mut embeds) = (0, 0);
    for action in every_action("300") {
        let is_text = matches!(
            action,
            Action::Text(_) | Action::Buttons { .. } | Action::Edit { .. }
        );
        let http = FakeHttp::new(success);
        drop(send(&http, action).await);
        for body in http.requests().iter().map(fields) {
            assert_eq!(body["flags"].as_u64(), is_text.then_some(4), "{body}");
            texts += usize::from(is_text);
            embeds += usize::from(body.get("embeds").is_some());
        }
    }
    assert!(texts >= 2 && embeds >= 1);

    let http = FakeHttp::new(success);
    let discord = discord(http.clone()).with_link_previews(true);
    let piece = Outbound::new(discord.address(200), text());
    discord.sink().oneshot(piece).await.unwrap();
    assert_eq!(http.requests()[0].json().get("flags"), None);
}
