use std::time::Duration;

use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, ChunkLayer, Delivery, Outbound, PerRequestRetryLayer,
    message::{Action, Attachment, BoxSink, MediaKind, MediaSource, SendErrorKind, Text},
};

use super::*;
use crate::{
    conformance::{Platform, Subject, every_action},
    support::spec,
};

/// `ACCOUNT:TOKEN` in base64.
const LOGIN: &str = "QUMwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMTp0aGUtYXV0aC10MGtlbg==";
const SERVICE: &str = "MG00000000000000000000000000000002";

fn refusal(status: u16, code: u32, message: &str) -> Reply {
    let more_info = format!("https://www.twilio.com/docs/errors/{code}");
    Reply::json(
        status,
        json!({ "code": code, "message": message, "more_info": more_info, "status": status }),
    )
}

fn fields(request: &Recorded) -> Value {
    form_urlencoded::parse(&request.body).into_owned().collect()
}

fn chat(sms: &Sms) -> Address {
    sms.address("+15550001", "+15550002")
}

struct SmsPlatform;

impl Platform for SmsPlatform {
    const SECRETS: &[&str] = &[TOKEN, LOGIN];

    fn connect(http: FakeHttp) -> Subject {
        let sms = sms(&http);
        let sink = sms.sink();
        Subject {
            channel: Box::new(sms.clone()),
            sink: BoxSink::new(sink.clone()),
            debug: format!("{sms:?} {sink:?}"),
            supports: Box::new(move |action| sink.supports(action)),
            format: sms.format(),
            retry: PerRequestRetryLayer::default(),
            address: chat(&sms),
            message_id: "SM1",
        }
    }

    fn success(request: &Recorded) -> Reply {
        success(request)
    }

    fn refusals() -> Vec<(Reply, SendErrorKind, Option<Duration>)> {
        use SendErrorKind::*;
        let second = Some(Duration::from_secs(1));
        vec![
            (
                refusal(429, 20_429, "Too Many Requests"),
                RateLimited,
                second,
            ),
            (refusal(400, 30_001, "Queue overflow"), RateLimited, second),
            (
                refusal(401, 20_003, &format!("Authenticate {TOKEN} {LOGIN}")),
                BadCredentials,
                None,
            ),
            (
                refusal(400, 21_610, "Attempt to send to unsubscribed recipient"),
                ChatGone,
                None,
            ),
            (
                refusal(400, 21_211, "Invalid 'To' Phone Number"),
                ChatGone,
                None,
            ),
            (
                refusal(
                    400,
                    21_617,
                    "The concatenated message body exceeds the 1600 character limit",
                ),
                Rejected,
                None,
            ),
            (refusal(500, 20_500, "Internal Server Error"), Server, None),
        ]
    }

    fn texts(request: &Recorded) -> Vec<String> {
        vec![fields(request)["Body"].as_str().unwrap().into()]
    }
}

conformance!(SmsPlatform);

fn text(address: Address) -> Outbound {
    Outbound::new(address, Action::Text(Text::new("hi")))
}

#[tokio::test(start_paused = true)]
async fn each_action_and_sender_has_its_form() {
    let http = FakeHttp::new(success);
    let (sms, url) = (sms(&http), "https://files.example/a");
    let file = |kind| {
        Outbound::new(
            chat(&sms),
            Action::Attachment(Attachment::new(kind, MediaSource::Url(url.into()))),
        )
    };
    for piece in [
        text(sms.address(SERVICE, "+2")),
        file(MediaKind::Image),
        file(MediaKind::File),
    ] {
        let sink = sms.clone().with_receipts(false).sink();
        sink.oneshot(piece).await.unwrap();
    }
    sms.sink()
        .oneshot(text(sms.address("+1", "+2")))
        .await
        .unwrap();
    let no_sender = sms.sink().oneshot(text(Address::new("sms", "+2"))).await;
    assert!(
        no_sender
            .unwrap_err()
            .to_string()
            .contains("number to send from")
    );

    assert_eq!(
        Value::from_iter(http.requests().iter().map(fields)),
        json!([
            { "To": "+2", "MessagingServiceSid": SERVICE, "Body": "hi" },
            { "To": "+15550002", "From": "+15550001", "MediaUrl": url },
            { "To": "+15550002", "From": "+15550001", "Body": url },
            { "To": "+2", "From": "+1", "Body": "hi", "StatusCallback": PUBLIC_URL },
        ])
    );
    assert_eq!(
        http.requests()[0].headers["authorization"],
        format!("Basic {LOGIN}")
    );
}

#[tokio::test(start_paused = true)]
async fn an_opt_out_is_never_retried() {
    let http = FakeHttp::new(|_| refusal(400, 21_610, "Attempt to send to unsubscribed recipient"));
    let sms = sms(&http);
    let sink = PerRequestRetryLayer::default().layer(sms.sink());
    sink.oneshot(text(chat(&sms))).await.unwrap_err();
    assert_eq!(http.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_long_reply_is_ten_paced_messages_of_the_allowed_segments() {
    for (segments, limit) in [(1, 160), (3, 459)] {
        let http = FakeHttp::new(success);
        let sms = sms(&http).with_max_segments(segments);
        let sink = ChunkLayer::new(sms.format()).layer(sms.rate_limit().layer(sms.sink()));
        sink.oneshot(Delivery::markdown(chat(&sms), "It’s “so” ".repeat(1_000)))
            .await
            .unwrap();

        let requests = http.requests();
        let mut texts: Vec<_> = requests.iter().flat_map(SmsPlatform::texts).collect();
        assert_eq!(texts.len(), 10);
        assert!(texts.pop().unwrap().contains("shortened"));
        for text in texts {
            assert!(
                text.is_ascii() && (limit - 5..=limit).contains(&text.len()),
                "{text}"
            );
        }
        assert_eq!((requests[9].at - requests[0].at).as_secs(), 7);
    }
}

#[tokio::test(start_paused = true)]
async fn a_download_follows_redirects_only_to_twilio_and_without_the_login() {
    for (location, requests, arrives) in [
        ("https://mms.twiliocdn.com/file?Signature=1", 2, true),
        (
            "https://s3-external-1.amazonaws.com/media.twiliocdn.com/file",
            2,
            true,
        ),
        (
            "https://s3-external-1.amazonaws.com/media.twiliocdn.com/../other/file",
            1,
            false,
        ),
        ("https://files.example/file", 1, false),
        ("http://127.0.0.1:1/Media/ME1", 4, false),
    ] {
        let http = FakeHttp::new(move |request| match request.is("/Media/ME1") {
            true => Reply::bytes(307, "").with_header("location", location),
            false => Reply::bytes(200, "pixels"),
        });
        let file = sms(&http)
            .downloader()
            .fetch("https://api.twilio.com/Media/ME1", 100)
            .await;
        assert_eq!(
            (file.is_ok(), http.requests().len()),
            (arrives, requests),
            "{location}"
        );
        assert_eq!(http.requests()[0].uri, "http://127.0.0.1:1/Media/ME1");
        for (index, request) in http.requests().iter().enumerate() {
            assert_eq!(request.headers.contains_key("authorization"), index == 0);
        }
    }
    let http = FakeHttp::new(success);
    for foreign in [
        "https://files.example/a",
        "https://api.twilio.com.files.example/a",
        "https://api.twilio.com@files.example/a",
        "https://api.twilio.com2/a",
    ] {
        sms(&http)
            .downloader()
            .fetch(foreign, 100)
            .await
            .unwrap_err();
    }
    assert!(http.requests().is_empty());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn requests_fit_the_spec() {
    let http = FakeHttp::new(success);
    let sms = sms(&http).with_receipts(true);
    sms.sink()
        .oneshot(text(sms.address(SERVICE, "+15550002")))
        .await
        .unwrap();
    for action in every_action("SM1")
        .into_iter()
        .filter(|action| sms.sink().supports(action))
    {
        sms.sink()
            .oneshot(Outbound::new(chat(&sms), action))
            .await
            .unwrap();
    }

    let spec = spec::load("twilio-messages.openapi.json");
    assert_eq!(http.requests().len(), 5);
    for request in http.requests() {
        let operation = &spec["paths"][request.uri.path().replace(ACCOUNT, "{AccountSid}")]["post"];
        let content_type = request.headers["content-type"].to_str().unwrap();
        let mut schema = operation["requestBody"]["content"][content_type]["schema"].clone();
        assert!(schema.is_object());
        schema["additionalProperties"] = false.into();
        let mut form = fields(&request);
        // A form writes a list of one as a plain field.
        if let Some(url) = form.get_mut("MediaUrl") {
            *url = json!([url]);
        }
        spec::assert_fits(&spec, &schema, &form);
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_named_on_a_media_host_is_fetched_without_the_login() {
    let http = FakeHttp::new(|_| Reply::bytes(200, "pixels"));
    let url = "https://s3-external-1.amazonaws.com/media.twiliocdn.com/file";
    sms(&http).downloader().fetch(url, 100).await.unwrap();
    assert!(!http.requests()[0].headers.contains_key("authorization"));
}
