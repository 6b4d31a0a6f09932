use std::time::Duration;

use serde_json::json;
use tower::Layer;
use tower_reply::{
    ChunkLayer, Delivery, PerRequestRetryLayer,
    message::{Attachment, BoxSink, MediaKind, MediaSource, SendErrorKind},
};

use super::*;
use crate::{
    conformance::{Platform, Subject, every_action},
    support::spec,
};

const TOO_FAST: &str = "The API rate limit has been exceeded. Try again later.";

pub struct LinePlatform;

impl Platform for LinePlatform {
    const SECRETS: &[&str] = &[TOKEN, SECRET];

    const BARE_SUCCESS: Option<&str> = Some("{}");

    fn connect(http: FakeHttp) -> Subject {
        let line = line(&http);
        let sink = line.sink();
        Subject {
            channel: Box::new(line.clone()),
            sink: BoxSink::new(sink.clone()),
            debug: format!("{line:?} {sink:?}"),
            supports: Box::new(move |action| sink.supports(action)),
            format: line.format(),
            retry: PerRequestRetryLayer::default(),
            address: line.address("U1"),
            message_id: "555",
        }
    }

    fn success(request: &Recorded) -> Reply {
        success(request)
    }

    fn refusals() -> Vec<(Reply, SendErrorKind, Option<Duration>)> {
        use SendErrorKind::*;
        vec![
            (
                refusal(429, TOO_FAST),
                RateLimited,
                Some(Duration::from_secs(1)),
            ),
            (
                refusal(429, TOO_FAST).with_header("retry-after", "7"),
                RateLimited,
                Some(Duration::from_secs(7)),
            ),
            (
                refusal(429, "You have reached your monthly limit."),
                Rejected,
                None,
            ),
            (
                refusal(401, &format!("Authentication failed for {TOKEN}")),
                BadCredentials,
                None,
            ),
            (
                refusal(400, "The request body has 1 error(s)"),
                Rejected,
                None,
            ),
            (refusal(400, "Failed to send messages"), ChatGone, None),
            (
                refusal(400, "New words").with_header("x-line-request-id", "1"),
                Rejected,
                None,
            ),
            (refusal(500, "Internal server error"), Server, None),
            (
                Reply::bytes(200, "<html>Sign in to this network</html>"),
                Server,
                None,
            ),
        ]
    }

    fn texts(request: &Recorded) -> Vec<String> {
        let body = request.json();
        let messages = body["messages"].as_array().unwrap().iter();
        messages
            .filter_map(|message| Some(message["text"].as_str()?.into()))
            .collect()
    }
}

conformance!(LinePlatform);

fn file(kind: MediaKind, source: MediaSource) -> Action {
    Action::Attachment(Attachment::new(kind, source))
}

fn sticker() -> Action {
    file(MediaKind::Sticker, MediaSource::Platform("446/1988".into()))
}

#[tokio::test(start_paused = true)]
async fn pieces_that_are_ready_together_share_a_request_up_to_five() {
    let http = FakeHttp::new(success);
    let line = line(&http);
    let markdown = vec!["😀".repeat(2_500); 7].join("\n\n");
    let sink = ChunkLayer::new(line.format()).layer(line.sink());
    sink.oneshot(Delivery::markdown(line.address("U1"), markdown))
        .await
        .unwrap();

    let requests = http.requests();
    let sizes: Vec<_> = requests
        .iter()
        .map(|request| LinePlatform::texts(request).len())
        .collect();
    assert_eq!(sizes, [5, 2]);
    assert_ne!(
        requests[0].headers["x-line-retry-key"],
        requests[1].headers["x-line-retry-key"]
    );
}

#[tokio::test(start_paused = true)]
async fn files_become_images_stickers_or_links() {
    let at = |kind, url: &str| file(kind, MediaSource::Url(url.into()));
    let (secure, insecure) = ("https://files.example/a", "http://files.example/a");
    for (action, message) in [
        (
            at(MediaKind::Image, secure),
            json!({ "type": "image", "originalContentUrl": secure, "previewImageUrl": secure }),
        ),
        (
            at(MediaKind::Image, insecure),
            json!({ "type": "text", "text": insecure }),
        ),
        (
            at(MediaKind::File, secure),
            json!({ "type": "text", "text": secure }),
        ),
        (
            sticker(),
            json!({ "type": "sticker", "packageId": "446", "stickerId": "1988" }),
        ),
    ] {
        let http = FakeHttp::new(success);
        let line = line(&http);
        send(&line, Outbound::new(line.address("U1"), action))
            .await
            .unwrap();
        assert_eq!(
            http.requests()[0].json(),
            json!({ "to": "U1", "messages": [message] })
        );
        assert_eq!(
            http.requests()[0].headers["authorization"],
            format!("Bearer {TOKEN}")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn loading_shows_only_in_a_direct_chat_and_spends_no_token() {
    let http = FakeHttp::new(|_| Reply::json(202, json!({})));
    let line = line(&http);
    receive(&line, [event(1, "U1")]).await;
    let typing = |chat| send(&line, Outbound::new(line.address(chat), Action::Typing));
    typing("U1").await.unwrap();
    for group in ["C1", "R1"] {
        assert_eq!(
            typing(group).await.unwrap_err().kind(),
            SendErrorKind::Unsupported
        );
    }
    send(&line, text(&line, "U1")).await.unwrap();

    let [loading, reply] = http.requests().try_into().unwrap();
    assert!(loading.is("/v2/bot/chat/loading/start"));
    assert_eq!(
        loading.json(),
        json!({ "chatId": "U1", "loadingSeconds": 10 })
    );
    assert_eq!(reply.json()["replyToken"], "r1");
}

#[tokio::test(start_paused = true)]
async fn a_429_holds_back_the_whole_bot_unless_it_is_for_loading() {
    let line = line(&FakeHttp::new(|_| refusal(429, TOO_FAST)));
    assert!(
        send(&line, text(&line, "U1"))
            .await
            .unwrap_err()
            .is_bot_wide()
    );
    let typing = Outbound::new(line.address("U1"), Action::Typing);
    assert!(!send(&line, typing).await.unwrap_err().is_bot_wide());
}

#[tokio::test(start_paused = true)]
async fn a_quote_that_is_refused_or_unknown_is_left_out() {
    let http =
        FakeHttp::new(
            |request| match request.json()["messages"][0]["quoteToken"].as_str() {
                Some("q2") => refusal(400, "Quote token is invalid"),
                _ => success(request),
            },
        );
    let line = line(&http);
    receive(&line, [event(1, "C1"), event(2, "C1")]).await;
    for quoted in ["1", "2", "3"] {
        send(&line, text(&line, "C1").with_reply_to(quoted))
            .await
            .unwrap();
    }
    let sent = |request: &Recorded| {
        json!([
            request.json()["replyToken"],
            request.json()["messages"][0]["quoteToken"]
        ])
    };
    assert_eq!(
        Value::from_iter(http.requests().iter().map(sent)),
        json!([["r1", "q1"], ["r2", "q2"], ["r2", null], [null, null]])
    );
}

#[tokio::test(start_paused = true)]
async fn a_download_is_capped_and_stays_on_its_path() {
    let http = FakeHttp::new(|_| Reply::bytes(200, "12345"));
    let downloader = line(&http).downloader();
    assert_eq!(downloader.fetch("555", 5).await.unwrap(), "12345");
    downloader.fetch("555", 4).await.unwrap_err();
    downloader.fetch("../../info?", 5).await.unwrap_err();

    let [request, _] = http.requests().try_into().unwrap();
    assert_eq!(request.uri, "http://127.0.0.1:1/v2/bot/message/555/content");
    assert_eq!(request.headers["authorization"], format!("Bearer {TOKEN}"));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn requests_fit_the_spec() {
    let http = FakeHttp::new(success);
    let line = line(&http);
    receive(&line, [event(1, "C1")]).await;
    send(&line, text(&line, "C1").with_reply_to("1"))
        .await
        .unwrap();
    for action in every_action("555").into_iter().chain([sticker()]) {
        if line.sink().supports(&action) {
            send(&line, Outbound::new(line.address("U1"), action))
                .await
                .unwrap();
        }
    }

    let spec = spec::load("line-messaging-api.openapi.json");
    let mapping = &spec["components"]["schemas"]["Message"]["discriminator"]["mapping"];
    assert_eq!(http.requests().len(), 9);
    for request in http.requests() {
        let (operation, body) = (&spec["paths"][request.uri.path()]["post"], request.json());
        spec::assert_fits(
            &spec,
            &operation["requestBody"]["content"]["application/json"]["schema"],
            &body,
        );
        // JSON Schema does not follow a discriminator.
        for message in body["messages"].as_array().into_iter().flatten() {
            let schema = json!({ "$ref": mapping[message["type"].as_str().unwrap()] });
            spec::assert_fits(&spec, &schema, message);
        }
    }
}
