use std::{error::Error, time::Duration};

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_reply::{
    Outbound, PerRequestRetryLayer, Receipt,
    channel::whatsapp::WindowClosed,
    message::{
        Action, Attachment, BoxSink, MediaKind, MediaSource, SendError, SendErrorKind, Text,
    },
};

use super::*;
use crate::conformance::{Platform, Subject};

fn refusal(status: u16, code: u32) -> Reply {
    let error = json!({
        "message": format!("(#{code}) Refused"), "type": "OAuthException", "code": code,
        "error_data": { "details": format!("for {TOKEN}") }, "fbtrace_id": "A1",
    });
    Reply::json(status, json!({ "error": error }))
}

pub struct WhatsAppPlatform;

impl Platform for WhatsAppPlatform {
    const SECRETS: &[&str] = &[TOKEN, SECRET, VERIFY_TOKEN];

    fn connect(http: FakeHttp) -> Subject {
        let whatsapp = whatsapp(&http);
        let sink = whatsapp.sink();
        Subject {
            channel: Box::new(whatsapp.clone()),
            sink: BoxSink::new(sink.clone()),
            debug: format!("{whatsapp:?} {sink:?}"),
            supports: Box::new(move |action| sink.supports(action)),
            format: whatsapp.format(),
            retry: PerRequestRetryLayer::default(),
            address: whatsapp.address(15_550_002),
            message_id: "wamid.A",
        }
    }

    fn success(request: &Recorded) -> Reply {
        success(request)
    }

    fn refusals() -> Vec<(Reply, SendErrorKind, Option<Duration>)> {
        use SendErrorKind::*;
        let seconds = |seconds| Some(Duration::from_secs(seconds));
        let passing = json!({ "error": { "code": 999_999, "is_transient": true } });
        vec![
            (refusal(400, 130_429), RateLimited, seconds(1)),
            (refusal(429, 80_007), RateLimited, seconds(1)),
            (refusal(400, 131_056), RateLimited, seconds(6)),
            (refusal(429, 131_048), Rejected, None),
            (refusal(400, 131_047), Rejected, None),
            (refusal(403, 368), Rejected, None),
            (refusal(400, 999_999), Rejected, None),
            (refusal(400, 131_026), ChatGone, None),
            (refusal(400, 190), BadCredentials, None),
            (refusal(400, 200), BadCredentials, None),
            (refusal(400, 131_016), Server, None),
            (refusal(200, 100), Rejected, None),
            (Reply::json(400, passing), Server, None),
        ]
    }

    fn texts(request: &Recorded) -> Vec<String> {
        let body = request.json();
        let above_buttons = body["interactive"]["body"]["text"].as_str();
        vec![
            above_buttons
                .or(body["text"]["body"].as_str())
                .unwrap()
                .into(),
        ]
    }
}

conformance!(WhatsAppPlatform);

fn text() -> Action {
    Action::Text(Text::new("hi"))
}

async fn send(whatsapp: &WhatsApp, chat: &str, action: Action) -> Result<Receipt, SendError> {
    whatsapp
        .sink()
        .oneshot(Outbound::new(whatsapp.address(chat), action))
        .await
}

#[tokio::test(start_paused = true)]
async fn each_action_has_its_body() {
    let file = |kind, source| Action::Attachment(Attachment::new(kind, source).with_name("a.pdf"));
    let url = "https://files.example/a";
    let reaction = Action::Reaction {
        message_id: "wamid.A".into(),
        emoji: "👍".into(),
    };
    for (action, kind, content) in [
        (text(), "text", json!({ "body": "hi" })),
        (
            reaction,
            "reaction",
            json!({ "message_id": "wamid.A", "emoji": "👍" }),
        ),
        (
            file(MediaKind::Image, MediaSource::Url(url.into())),
            "image",
            json!({ "link": url }),
        ),
        (
            file(MediaKind::Sticker, MediaSource::Platform("7".into())),
            "sticker",
            json!({ "id": "7" }),
        ),
        (
            file(MediaKind::File, MediaSource::Bytes("%PDF".into())),
            "document",
            json!({ "id": "3003", "filename": "a.pdf" }),
        ),
    ] {
        let http = FakeHttp::new(success);
        send(
            &whatsapp(&http).with_api_version("v24.0").unwrap(),
            "15550002",
            action,
        )
        .await
        .unwrap();
        let request = http.requests().pop().unwrap();
        assert_eq!(request.uri, "http://127.0.0.1:1/v24.0/2002/messages");
        assert_eq!(request.headers["authorization"], format!("Bearer {TOKEN}"));
        assert_eq!(
            request.json(),
            json!({ "messaging_product": "whatsapp", "recipient_type": "individual", "to": "15550002", "type": kind, kind: content })
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_form_of_a_chat_id_tells_who_it_is() {
    for (chat, field, recipient_type) in [
        ("+1 555 0002", "to", "individual"),
        ("US.1349", "recipient", "individual"),
        ("Y2FwaV9ncm91cA", "to", "group"),
        ("120363040000000001", "to", "group"),
    ] {
        let http = FakeHttp::new(success);
        send(&whatsapp(&http), chat, text()).await.unwrap();
        let body = http.requests()[0].json();
        assert_eq!(
            (&body[field], &body["recipient_type"]),
            (&json!(chat), &json!(recipient_type))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn typing_names_the_chats_latest_message() {
    let http = FakeHttp::new(|_| Reply::json(200, json!({ "success": true })));
    let whatsapp = whatsapp(&http);
    receive(
        &whatsapp,
        [change(
            "messages",
            [text_message("a", "1"), text_message("b", "2")],
        )],
    )
    .await;
    for chat in ["15550002", "15550009"] {
        send(&whatsapp, chat, Action::Typing).await.unwrap();
    }
    let [request] = http.requests().try_into().unwrap();
    assert_eq!(
        request.json(),
        json!({ "messaging_product": "whatsapp", "status": "read", "message_id": "b", "typing_indicator": { "type": "text" } })
    );
}

#[tokio::test(start_paused = true)]
async fn a_quote_that_is_refused_is_left_out() {
    let http = FakeHttp::new(
        |request| match request.json()["context"]["message_id"].as_str() {
            Some("gone") => refusal(400, 131_009),
            _ => success(request),
        },
    );
    let whatsapp = whatsapp(&http);
    for quoted in ["there", "gone"] {
        let piece = Outbound::new(whatsapp.address(15_550_002), text()).with_reply_to(quoted);
        whatsapp.sink().oneshot(piece).await.unwrap();
    }
    let quotes = http
        .requests()
        .into_iter()
        .map(|request| request.json()["context"]["message_id"].clone());
    assert_eq!(Value::from_iter(quotes), json!(["there", "gone", null]));
}

#[tokio::test(start_paused = true)]
async fn errors_say_what_they_mean_and_whom_they_hold_back() {
    let failure = async |code| {
        let whatsapp = whatsapp(&FakeHttp::new(move |_| refusal(400, code)));
        send(&whatsapp, "15550002", text()).await.unwrap_err()
    };
    let closed = failure(131_047).await;
    assert!(
        closed.to_string().contains("the 24-hour window is closed"),
        "{closed}"
    );
    assert!(closed.source().unwrap().is::<WindowClosed>());
    assert!(failure(130_429).await.is_bot_wide());
    assert!(!failure(131_056).await.is_bot_wide());
}

#[tokio::test(start_paused = true)]
async fn a_failed_upload_has_posted_nothing() {
    let http = FakeHttp::new(|_| Reply::Hang);
    let image = Action::Attachment(Attachment::image("image/png", "pixels"));
    let error = send(&whatsapp(&http), "15550002", image).await.unwrap_err();
    assert!(!error.is_permanent() && !error.is_outcome_unknown());
    let [upload] = http.requests().try_into().unwrap();
    assert!(upload.is("/v23.0/2002/media"));
    assert!(
        String::from_utf8_lossy(&upload.body).contains("Content-Type: image/png\r\n\r\npixels\r\n")
    );
}

#[tokio::test(start_paused = true)]
async fn one_person_gets_a_burst_and_then_a_message_every_six_seconds() {
    let http = FakeHttp::new(success);
    let whatsapp = whatsapp(&http);
    let sink = whatsapp.rate_limit().layer(whatsapp.sink());
    for _ in 0..42 {
        sink.clone()
            .oneshot(Outbound::new(whatsapp.address(1), text()))
            .await
            .unwrap();
    }
    let requests = http.requests();
    let second_of = |index: usize| (requests[index].at - requests[0].at).as_secs();
    assert_eq!([39, 40, 41].map(second_of), [0, 6, 12]);
}

#[tokio::test(start_paused = true)]
async fn a_download_goes_only_to_metas_host_or_the_base_url() {
    for (url, is_trusted) in [
        (
            "https://lookaside.fbsbx.com/whatsapp_business/attachments/?mid=1",
            true,
        ),
        ("http://127.0.0.1:1/file", true),
        ("http://127.0.0.1:12/file", false),
        ("http://lookaside.fbsbx.com/file", false),
        ("https://lookaside.fbsbx.com.files.example/file", false),
        ("https://lookaside.fbsbx.com@files.example/file", false),
    ] {
        let http = FakeHttp::new(move |request| match request.is("/v23.0/3003") {
            true => Reply::json(200, json!({ "url": url })),
            false => Reply::bytes(200, "pixels"),
        });
        let file = whatsapp(&http).downloader().fetch("3003", 100).await;
        assert_eq!(file.ok(), is_trusted.then(|| "pixels".into()), "{url}");
        assert_eq!(http.requests().len(), 1 + usize::from(is_trusted), "{url}");
        assert!(
            http.requests()
                .iter()
                .all(|request| request.headers.contains_key("authorization"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_grows_fourfold_while_meta_throttles_and_a_success_ends_that() {
    for (code, expected) in [
        (130_429, [1, 4, 16, 64, 256, 300, 0, 1]),
        (131_056, [6, 24, 96, 300, 300, 300, 0, 6]),
    ] {
        let mut requests = 0;
        let whatsapp = whatsapp(&FakeHttp::new(move |request| {
            requests += 1;
            if requests == 7 {
                success(request)
            } else {
                refusal(400, code)
            }
        }));
        for seconds in expected {
            let error = send(&whatsapp, "15550002", text()).await.err();
            let wait = error.and_then(|it| it.retry_after()).unwrap_or_default();
            assert_eq!(wait, Duration::from_secs(seconds), "{code}");
            tokio::time::sleep(wait).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_burst_of_refusals_nor_another_chats_make_a_wait_grow() {
    for (code, seconds) in [(130_429, 1), (131_056, 6)] {
        let whatsapp = whatsapp(&FakeHttp::new(move |_| refusal(400, code)));
        let wait = async |chat| {
            send(&whatsapp, chat, text())
                .await
                .unwrap_err()
                .retry_after()
                .unwrap()
        };
        for _ in 0..5 {
            assert_eq!(wait("15550002").await.as_secs(), seconds);
        }
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        let expected = if code == 130_429 { 4 } else { 6 };
        assert_eq!(wait("15550003").await.as_secs(), expected);
    }
}
