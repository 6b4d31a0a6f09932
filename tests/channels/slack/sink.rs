use std::time::Duration;

use serde_json::{Map, Value, json};
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, ChunkLayer, Delivery, Outbound, PerRequestRetryLayer, Receipt,
    channel::slack::Slack,
    message::{Action, Attachment, BoxSink, SendError, SendErrorKind, Text},
};

use super::{APP_TOKEN, BOT_TOKEN, SECRET, refusal, slack, success};
use crate::{
    conformance::{Platform, Subject, every_action},
    support::{FakeHttp, Recorded, Reply, spec},
};

const THREAD: &str = "1700000000.000200";

fn thread() -> Address {
    Address::new("slack", "C1").with_thread(THREAD)
}

impl Platform for Slack {
    const SECRETS: &[&str] = &[BOT_TOKEN, APP_TOKEN, SECRET];

    const BARE_SUCCESS: Option<&str> = Some(r#"{"ok":true}"#);

    fn connect(http: FakeHttp) -> Subject {
        let slack = slack(http);
        let sink = slack.sink();
        Subject {
            channel: Box::new(slack.clone()),
            sink: BoxSink::new(slack.sink()),
            debug: format!("{slack:?} {sink:?}"),
            supports: Box::new(move |action| sink.supports(action)),
            format: slack.format(),
            retry: PerRequestRetryLayer::default(),
            address: thread(),
            message_id: THREAD,
        }
    }

    fn success(request: &Recorded) -> Reply {
        success(request)
    }

    fn refusals() -> Vec<(Reply, SendErrorKind, Option<Duration>)> {
        use SendErrorKind::{BadCredentials, ChatGone, RateLimited, Rejected, Server};
        let throttled = Reply::json(429, json!({ "ok": false, "error": "ratelimited" }));
        let throttled = throttled.with_header("retry-after", "3");
        let under_200 = [
            ("invalid_auth", BadCredentials),
            ("token_revoked", BadCredentials),
            ("channel_not_found", ChatGone),
            ("not_in_channel", ChatGone),
            ("is_archived", ChatGone),
            ("msg_too_long", Rejected),
            (BOT_TOKEN, Rejected),
            ("fatal_error", Server),
        ];
        let mut refusals = vec![
            (throttled, RateLimited, Some(Duration::from_secs(3))),
            (Reply::bytes(200, "<html>"), Server, None),
        ];
        refusals.extend(under_200.map(|(code, kind)| (refusal(code), kind, None)));
        refusals
    }

    fn texts(request: &Recorded) -> Vec<String> {
        vec![request.json()["text"].as_str().unwrap().into()]
    }
}

conformance!(Slack);

async fn send(http: &FakeHttp, action: Action) -> Result<Receipt, SendError> {
    let sink = slack(http.clone()).sink();
    sink.oneshot(Outbound::new(thread(), action)).await
}

fn reaction(emoji: &str) -> Action {
    let (message_id, emoji) = (THREAD.into(), emoji.into());
    Action::Reaction { message_id, emoji }
}

#[tokio::test(start_paused = true)]
async fn a_models_text_notifies_nobody_and_lands_in_the_thread() {
    let http = FakeHttp::new(success);
    let slack = slack(http.clone());
    let markdown =
        "<!channel> `<!here>` <@U1> [all](!everyone) [her](@U1) [docs](https://a.example)";
    let sink = ChunkLayer::new(slack.format()).layer(slack.sink());
    let reply = Delivery::markdown(thread(), markdown);
    sink.oneshot(reply).await.unwrap();
    let text = Text::new("<!channel> <@U1> <https://a.example|docs>");
    send(&http, Action::Text(text.clone())).await.unwrap();
    let message_id = THREAD.into();
    send(&http, Action::Edit { message_id, text })
        .await
        .unwrap();

    assert_eq!(http.requests()[0].json()["thread_ts"], THREAD);
    for text in http.requests().iter().flat_map(Slack::texts) {
        assert!(!text.contains("<!") && !text.contains("<@"), "{text}");
        assert!(text.ends_with("<https://a.example|docs>"), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reaction_goes_by_name_and_a_repeat_succeeds() {
    let http = FakeHttp::new(|_| refusal("already_reacted"));
    for emoji in ["👀", "👍🏽", "❤", "🤔", ":party_parrot:"] {
        send(&http, reaction(emoji)).await.unwrap();
    }
    let name = |request: &Recorded| request.json()["name"].clone();
    let names: Vec<_> = http.requests().iter().map(name).collect();
    let expected = ["eyes", "+1", "heart", "thinking_face", "party_parrot"];
    assert_eq!(names, expected);
    let error = send(&http, reaction("ก")).await.unwrap_err();
    assert_eq!(error.kind(), SendErrorKind::Rejected);
}

#[tokio::test(start_paused = true)]
async fn typing_is_unsupported_where_slack_has_no_status_for_it() {
    let http = FakeHttp::new(|_| refusal("missing_scope"));
    let outside = Outbound::new(Address::new("slack", "D1"), Action::Typing);
    let outside = slack(http.clone()).sink().oneshot(outside).await;
    for result in [outside, send(&http, Action::Typing).await] {
        assert_eq!(result.unwrap_err().kind(), SendErrorKind::Unsupported);
    }
    let [request] = http.requests().try_into().unwrap();
    assert!(request.is("/assistant.threads.setStatus"));
}

#[tokio::test(start_paused = true)]
async fn a_file_is_stored_without_the_token_and_then_shared_in_the_thread() {
    let picture = || Action::Attachment(Attachment::image("image/png", "picture"));
    let http = FakeHttp::new(success);
    send(&http, picture()).await.unwrap();
    let [slot, upload, share] = http.requests().try_into().unwrap();
    assert_eq!(slot.body, "filename=image.png&length=7");
    assert!(upload.body == "picture" && !upload.headers.contains_key("authorization"));
    let shared = json!({ "files": [{ "id": "F1" }], "channel_id": "C1", "thread_ts": THREAD });
    assert_eq!(share.json(), shared);

    let failing = FakeHttp::new(|request| match request.is("/upload/F1") {
        true => Reply::bytes(500, ""),
        false => success(request),
    });
    let error = send(&failing, picture()).await.unwrap_err();
    assert!(!error.is_permanent() && !error.is_outcome_unknown());
    assert_eq!(failing.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_429_holds_back_its_own_channel_and_no_other() {
    let http = FakeHttp::new(|_| Reply::bytes(429, "").with_header("retry-after", "3"));
    let error = send(&http, reaction("👀")).await.unwrap_err();
    assert!(error.retry_after().is_some() && !error.is_bot_wide());
}

#[tokio::test(start_paused = true)]
async fn edits_settle_at_fifty_a_minute() {
    let http = FakeHttp::new(success);
    let slack = slack(http.clone());
    let sink = slack.rate_limit().layer(slack.sink());
    for _ in 0..53 {
        let (message_id, text) = (THREAD.into(), Text::new("more"));
        let edit = Outbound::new(thread(), Action::Edit { message_id, text });
        sink.clone().oneshot(edit).await.unwrap();
    }
    let requests = http.requests();
    assert_eq!((requests[52].at - requests[0].at).as_secs(), 60);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn every_call_that_the_spec_has_fits_it() {
    let (document, http) = (spec::load("slack-web.swagger.json"), FakeHttp::new(success));
    for action in every_action(THREAD) {
        if slack(http.clone()).sink().supports(&action) {
            send(&http, action).await.unwrap();
        }
    }
    for method in ["/chat.postMessage", "/chat.update", "/reactions.add"] {
        let parameters = document["paths"][method]["post"]["parameters"].as_array();
        let fields = || (parameters.unwrap().iter()).filter(|field| field["in"] == "formData");
        let property = |field: &Value| {
            let name = field["name"].as_str().unwrap().to_owned();
            // The spec describes a form, in which blocks are a string of JSON.
            let kind = if name == "blocks" {
                &json!("array")
            } else {
                &field["type"]
            };
            (name, json!({ "type": kind }))
        };
        let required = fields().filter(|field| field["required"] == true);
        let schema = json!({
            "properties": fields().map(property).collect::<Map<_, _>>(),
            "required": required.map(|field| &field["name"]).collect::<Vec<_>>(),
            "additionalProperties": false,
        });
        let requests = http.requests_to(method);
        assert!(!requests.is_empty(), "{method}");
        for request in requests {
            spec::assert_fits(&json!({}), &schema, &request.json());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_text_unfurls_only_on_request_and_an_edit_is_not_parsed() {
    let (http, text) = (FakeHttp::new(success), Text::new("https://example.org/a"));
    send(&http, Action::Text(text.clone())).await.unwrap();
    let sink = slack(http.clone()).with_link_previews(true).sink();
    let piece = Outbound::new(thread(), Action::Text(text.clone()));
    sink.oneshot(piece).await.unwrap();
    let message_id = THREAD.into();
    send(&http, Action::Edit { message_id, text })
        .await
        .unwrap();

    let bodies: Vec<_> = http.requests().iter().map(Recorded::json).collect();
    for field in ["unfurl_links", "unfurl_media"] {
        assert_eq!([&bodies[0][field], &bodies[1][field]], [false, true]);
    }
    assert_eq!(bodies[2]["parse"], "none");
}
