use std::time::Duration;

use serde_json::json;
use tokio::net::TcpListener;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    ChunkLayer, Delivery, Error, Outbound, PerRequestRetryLayer,
    channel::telegram::Telegram,
    message::{Action, Attachment, BoxSink, SendError, SendErrorKind, Text},
    transport::Client,
};

use super::{SECRET, TOKEN, ok, refusal, success, telegram};
use crate::{
    conformance::{Platform, Subject, every_action},
    support::{FakeHttp, Recorded, Reply, spec},
};

pub struct BotApi;

impl Platform for BotApi {
    const SECRETS: &[&str] = &["the-bot-token", SECRET];

    fn connect(http: FakeHttp) -> Subject {
        let telegram = telegram(&http);
        let sink = telegram.sink();
        Subject {
            channel: Box::new(telegram.clone()),
            debug: format!("{telegram:?} {sink:?}"),
            sink: BoxSink::new(sink.clone()),
            supports: Box::new(move |action| sink.supports(action)),
            format: telegram.format(),
            retry: PerRequestRetryLayer::telegram(),
            address: telegram.address(7),
            message_id: "42",
        }
    }

    fn success(request: &Recorded) -> Reply {
        success(request)
    }

    fn refusals() -> Vec<(Reply, SendErrorKind, Option<Duration>)> {
        use SendErrorKind::{BadCredentials, BadMarkup, ChatGone, RateLimited, Rejected, Server};
        let plain =
            |code, description: &str, kind| (refusal(code, description, json!({})), kind, None);
        vec![
            (
                refusal(
                    429,
                    "Too Many Requests: retry after 33",
                    json!({ "retry_after": 33 }),
                ),
                RateLimited,
                Some(Duration::from_secs(33)),
            ),
            (
                Reply::bytes(429, "").with_header("retry-after", "5"),
                RateLimited,
                Some(Duration::from_secs(5)),
            ),
            plain(
                400,
                "Bad Request: can't parse entities: Unsupported start tag",
                BadMarkup,
            ),
            plain(400, "Bad Request: ENTITIES_TOO_LONG", BadMarkup),
            plain(400, "Bad Request: message is too long", Rejected),
            plain(400, "Bad Request: chat not found", ChatGone),
            plain(401, "Unauthorized", BadCredentials),
            plain(404, "Not Found", BadCredentials),
            plain(404, "Not Found: method not found", Rejected),
            (
                Reply::bytes(404, "<html>no route</html>"),
                SendErrorKind::Intercepted,
                None,
            ),
            plain(403, "Forbidden: bot was blocked by the user", ChatGone),
            plain(
                500,
                &format!("Internal Server Error at /bot{TOKEN}/sendMessage"),
                Server,
            ),
        ]
    }

    fn texts(request: &Recorded) -> Vec<String> {
        request.json()["text"]
            .as_str()
            .map(str::to_owned)
            .into_iter()
            .collect()
    }
}

conformance!(BotApi);

#[tokio::test(start_paused = true)]
async fn markup_that_is_refused_goes_again_as_plain_text_in_its_topic() {
    let http = FakeHttp::new(|request| match request.json().get("parse_mode") {
        Some(_) => refusal(400, "Bad Request: can't parse entities: x", json!({})),
        None => success(request),
    });
    let telegram = telegram(&http);
    let retry = PerRequestRetryLayer::telegram().with_max_attempts(1);
    let sink = ServiceBuilder::new()
        .layer(ChunkLayer::new(telegram.format()))
        .layer(retry)
        .service(telegram.sink());
    sink.oneshot(
        Delivery::markdown(telegram.address(-5).with_thread("3"), "**1 < 2** & so")
            .with_reply_to("42"),
    )
    .await
    .unwrap();

    let quote = json!({ "message_id": 42, "allow_sending_without_reply": true });
    let bodies: Vec<_> = http.requests().iter().map(Recorded::json).collect();
    assert_eq!(bodies[0]["text"], "<b>1 &lt; 2</b> &amp; so");
    assert_eq!(
        bodies[1..],
        [
            json!({ "chat_id": -5, "message_thread_id": 3, "text": "1 < 2 & so", "reply_parameters": quote, "link_preview_options": { "is_disabled": true } })
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_supergroup_is_followed_and_an_edit_that_changes_nothing_succeeds() {
    let http = FakeHttp::new(|request| match request.json()["chat_id"].as_i64() {
        Some(-5) => refusal(
            400,
            "Bad Request: group chat was upgraded to a supergroup chat",
            json!({ "migrate_to_chat_id": -1005 }),
        ),
        _ if request.is("/editMessageText") => {
            refusal(400, "Bad Request: message is not modified: same", json!({}))
        }
        _ => success(request),
    });
    let telegram = telegram(&http);
    let send = |action| {
        telegram
            .sink()
            .oneshot(Outbound::new(telegram.address(-5), action))
    };
    assert_eq!(
        send(Action::Text(Text::new("hi")))
            .await
            .unwrap()
            .message_id(),
        Some("99")
    );
    assert_eq!(http.requests()[1].json()["chat_id"], -1005);
    send(Action::Edit {
        message_id: "99".into(),
        text: Text::new("hi"),
    })
    .await
    .unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_upload_is_one_multipart_request_whose_file_name_stays_a_name() {
    let http = FakeHttp::new(success);
    let image = Attachment::image("image/png", &b"PIXELS"[..]).with_name("a\"\r\nX-Evil: 1.png");
    telegram(&http)
        .sink()
        .oneshot(Outbound::new(
            telegram(&http).address(7),
            Action::Attachment(image),
        ))
        .await
        .unwrap();

    let request = &http.requests_to("/sendPhoto")[0];
    assert_eq!(request.method, "POST");
    let boundary = request.headers["content-type"]
        .to_str()
        .unwrap()
        .strip_prefix("multipart/form-data; boundary=")
        .unwrap();
    let expected = "--B\r\nContent-Disposition: form-data; name=\"chat_id\"\r\n\r\n7\r\n\
        --B\r\nContent-Disposition: form-data; name=\"photo\"; filename=\"a___X-Evil: 1.png\"\r\nContent-Type: image/png\r\n\r\nPIXELS\r\n--B--\r\n";
    assert_eq!(
        String::from_utf8_lossy(&request.body).replace(boundary, "B"),
        expected
    );
}

#[tokio::test(start_paused = true)]
async fn files_come_from_the_bot_api_within_their_cap() {
    let http = FakeHttp::new(|request| match request.json()["file_id"].as_str() {
        Some("huge") => ok(json!({ "file_path": "a", "file_size": 11 })),
        Some(path) => ok(json!({ "file_path": path })),
        None if request.is("/lies") => Reply::bytes(200, "more than ten bytes"),
        None if request.is("/moved") => {
            Reply::bytes(302, "").with_header("location", "http://127.0.0.1:2/")
        }
        None => Reply::bytes(200, "bytes"),
    });
    let downloader = telegram(&http).downloader();
    assert_eq!(downloader.fetch("photos/a.jpg", 10).await.unwrap(), "bytes");
    assert_eq!(
        http.requests()[1].uri.to_string(),
        format!("http://127.0.0.1:1/file/bot{TOKEN}/photos/a.jpg")
    );
    for refused in ["huge", "lies", "moved", "../up"] {
        assert!(!format!("{:?}", downloader.fetch(refused, 10).await.unwrap_err()).contains(TOKEN));
    }
    assert!(
        http.requests()
            .iter()
            .all(|request| request.uri.port_u16() == Some(1)
                && !request.is("/up")
                && !request.is("/a"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_group_gets_at_most_twenty_messages_a_minute() {
    let http = FakeHttp::new(success);
    let telegram = telegram(&http);
    let sink = telegram.rate_limit().layer(telegram.sink());
    for _ in 0..60 {
        sink.clone()
            .oneshot(Outbound::new(
                telegram.address(-5),
                Action::Text(Text::new("hi")),
            ))
            .await
            .unwrap();
    }
    assert!(
        http.requests()
            .windows(21)
            .all(|run| run[20].at - run[0].at >= Duration::from_secs(60))
    );
}

#[tokio::test]
async fn the_token_is_in_no_error_of_a_send_to_a_closed_port() {
    let closed = TcpListener::bind("127.0.0.1:0")
        .await
        .unwrap()
        .local_addr()
        .unwrap();
    let http = Client::builder().without_proxy().build().unwrap();
    let telegram = Telegram::new(http, TOKEN)
        .unwrap()
        .with_base_url(&format!("http://{closed}"))
        .unwrap();
    let error = Error::new(
        telegram
            .sink()
            .oneshot(Outbound::new(telegram.address(7), Action::Typing))
            .await
            .unwrap_err(),
    );

    assert_eq!(
        error.find::<SendError>().unwrap().kind(),
        SendErrorKind::Connect
    );
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    assert!(
        chain
            .map(|error| format!("{error} {error:?}"))
            .all(|output| !output.contains("the-bot-token"))
    );
}

#[tokio::test(start_paused = true)]
#[ignore = "reads Telegram's spec; set TOWER_REPLY_SPECS"]
async fn every_request_fits_the_spec() {
    let http = FakeHttp::new(|request| {
        if request.is("/getUpdates") {
            refusal(401, "Unauthorized", json!({}))
        } else {
            success(request)
        }
    });
    let telegram = telegram(&http);
    for action in every_action("42")
        .into_iter()
        .filter(|action| telegram.sink().supports(action))
    {
        telegram
            .sink()
            .oneshot(
                Outbound::new(telegram.address(-5).with_thread("3"), action).with_reply_to("41"),
            )
            .await
            .unwrap();
    }
    telegram
        .set_webhook("https://bot.example/hook")
        .await
        .unwrap();
    telegram.set_commands([("help", "")]).await.unwrap();
    telegram.downloader().fetch("id", 1).await.unwrap_err();
    telegram
        .listen(crate::support::Recorder::default().intake())
        .await;

    let spec = spec::telegram();
    let mut checked = Vec::new();
    for request in http
        .requests()
        .iter()
        .filter(|request| request.headers["content-type"] == "application/json")
    {
        let method = request.uri.path().rsplit('/').next().unwrap().to_owned();
        if let Some(schema) = spec["definitions"].get(&method) {
            spec::assert_fits(&spec, schema, &request.json());
            checked.push(method);
        }
    }
    assert!(checked.len() >= 11, "{checked:?}");
    assert!(
        !spec::violations(
            &spec,
            &spec["definitions"]["sendMessage"],
            &json!({ "chat_id": 1, "txet": "" })
        )
        .is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_entities_are_too_long_goes_as_plain_text() {
    let http = FakeHttp::new(|request| match request.json().get("parse_mode") {
        Some(_) => refusal(400, "Bad Request: ENTITIES_TOO_LONG", json!({})),
        None => success(request),
    });
    let telegram = telegram(&http);
    let sink = ServiceBuilder::new()
        .layer(ChunkLayer::new(telegram.format()))
        .layer(PerRequestRetryLayer::telegram())
        .service(telegram.sink());
    let delivery = Delivery::markdown(telegram.address(5), "[a](https://example.org/a)");
    sink.oneshot(delivery).await.unwrap();

    let bodies: Vec<_> = http.requests().iter().map(Recorded::json).collect();
    assert_eq!(bodies.len(), 2);
    assert_eq!(bodies[1]["text"], "a (https://example.org/a)");
}

#[tokio::test(start_paused = true)]
async fn a_reaction_is_sent_without_its_variation_selector() {
    let http = FakeHttp::new(success);
    let (telegram, message_id, emoji) = (telegram(&http), "42".into(), "❤\u{fe0f}".into());
    let piece = Outbound::new(telegram.address(7), Action::Reaction { message_id, emoji });
    telegram.sink().oneshot(piece).await.unwrap();
    assert_eq!(http.requests()[0].json()["reaction"][0]["emoji"], "❤");
}
