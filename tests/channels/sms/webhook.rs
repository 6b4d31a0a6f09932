use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::{Request, request::Builder};
use tower::ServiceExt;
use tower_reply::{
    Inbound,
    message::{MediaKind, MediaSource},
};

use super::*;
use crate::support::{Recorder, deliver};

pub type Fields<'a> = [(&'a str, &'a str)];

const MESSAGE: &Fields = &[
    ("To", "+15550001"),
    ("From", "+15550002"),
    ("MessageSid", "SM1"),
    ("SmsStatus", "received"),
];

fn offline() -> FakeHttp {
    FakeHttp::new(success)
}

pub fn form(fields: &Fields) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .finish()
}

pub fn signed(url: &str, fields: &Fields) -> Builder {
    let mut mac = Hmac::<sha1::Sha1>::new_from_slice(TOKEN.as_bytes())
        .unwrap()
        .chain_update(url);
    for (name, value) in std::collections::BTreeSet::from_iter(fields) {
        mac = mac.chain_update(name).chain_update(value);
    }
    let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
    Request::post("/behind/a/proxy").header("x-twilio-signature", signature)
}

/// Posts [`MESSAGE`] and `more`, which must get empty TwiML, and gives the message that it makes.
pub async fn receive(sms: &Sms, more: &Fields<'_>) -> Option<Inbound> {
    let (bot, fields) = (Recorder::default(), [MESSAGE, more].concat());
    let (status, body) = deliver(
        &sms.webhook(bot.intake()),
        signed(PUBLIC_URL, &fields),
        form(&fields),
    )
    .await;
    assert_eq!(
        (status, &body[..]),
        (
            200,
            &br#"<?xml version="1.0" encoding="UTF-8"?><Response/>"#[..]
        )
    );
    bot.take().pop()
}

#[tokio::test(start_paused = true)]
async fn the_official_signature_passes_and_no_other() {
    const BODY: &str = "To=%2B18005551212&Digits=1234&CallSid=CA1234567890ABCDE&From=%2B14158675309&Caller=%2B14158675309";
    let official =
        || Request::post("/").header("x-twilio-signature", "RSOYDt4T1cUTdK1PDd93/VVr8B8=");
    let (sms, intake) = (account(&offline(), "12345"), Recorder::default().intake());
    assert_eq!(
        deliver(&sms.webhook(intake.clone()), official(), BODY)
            .await
            .0,
        401
    );

    let webhook = sms
        .with_public_url("https://mycompany.com/myapp.php?foo=1&bar=2")
        .unwrap()
        .webhook(intake);
    let response = webhook
        .clone()
        .oneshot(official().body(BODY.to_owned()).unwrap())
        .await
        .unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "text/xml");
    for (head, body, status) in [
        (official(), BODY.replace("1234&", "1235&"), 401),
        (official(), format!("{BODY}&Body=added"), 401),
        (official(), "a=1&".repeat(500_000), 401),
        (Request::post("/"), BODY.into(), 401),
        (Request::get("/"), String::new(), 405),
    ] {
        assert_eq!(deliver(&webhook, head, body).await.0, status);
    }
}

#[tokio::test(start_paused = true)]
async fn the_url_is_signed_with_its_port_or_without_and_never_with_login_or_fragment() {
    let fields = [("Tag", "b"), ("Tag", "a"), ("Tag", "b"), ("aLower", "1")];
    for (configured, signed_as, status) in [
        (
            "https://bot.example/sms",
            "https://bot.example:443/sms",
            200,
        ),
        (
            "https://bot.example:8443/sms",
            "https://bot.example/sms",
            200,
        ),
        (
            "https://bot.example:8443/sms",
            "https://bot.example:8443/sms",
            200,
        ),
        (
            "https://ann:pw@bot.example/sms#rc=3&rp=5xx",
            "https://bot.example/sms",
            200,
        ),
        ("https://bot.example", "https://bot.example", 200),
        ("https://bot.example/sms", "http://bot.example/sms", 401),
        (
            "https://bot.example/sms?a=1",
            "https://bot.example/sms",
            401,
        ),
    ] {
        let sms = account(&offline(), TOKEN)
            .with_public_url(configured)
            .unwrap();
        let webhook = sms.webhook(Recorder::default().intake());
        let response = deliver(&webhook, signed(signed_as, &fields), form(&fields)).await;
        assert_eq!(response.0, status, "{configured} as {signed_as}");
    }
    for unusable in ["", "/sms", "bot.example/sms", "ftp://bot.example/"] {
        assert!(
            account(&offline(), TOKEN)
                .with_public_url(unusable)
                .is_err()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_is_from_a_pair_of_numbers_with_its_media() {
    let more = [
        ("Body", "1+1 & สวัสดี\n"),
        ("NumMedia", "99999999999999999999"),
        ("MediaUrl0", "https://api.twilio.com/a"),
        ("MediaContentType0", "image/png"),
        ("MediaUrl1", "https://api.twilio.com/b"),
    ];
    let message = receive(&sms(&offline()), &more).await.unwrap();
    assert_eq!(message.address().to_string(), "sms@+15550001:+15550002");
    assert_eq!(
        (message.id(), message.sender().id(), message.text()),
        (Some("SM1"), "+15550002", more[0].1)
    );
    let [image, other] = message.attachments() else {
        panic!("{message:?}")
    };
    assert_eq!(
        (image.kind(), other.kind()),
        (MediaKind::Image, MediaKind::File)
    );
    assert_eq!(*image.source(), MediaSource::Platform(more[2].1.into()));
}

#[tokio::test(start_paused = true)]
async fn receipts_opt_outs_and_blanks_start_no_turn_and_failures_are_counted() {
    let sms = sms(&offline());
    for status in ["sent", "delivered", "undelivered", "failed"] {
        assert!(
            receive(&sms, &[("MessageStatus", status), ("Body", "ours")])
                .await
                .is_none()
        );
    }
    assert_eq!(sms.failed_receipts(), 2);
    assert!(
        receive(&sms, &[("OptOutType", "STOP"), ("Body", "stop")])
            .await
            .is_none()
    );
    assert!(receive(&sms, &[("Body", " ")]).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_bot_cannot_take_is_not_acknowledged() {
    let webhook = sms(&offline()).webhook(Recorder::default().intake().with_max_in_flight(0));
    let fields = [MESSAGE, &[("Body", "hi")]].concat();
    assert_eq!(
        deliver(&webhook, signed(PUBLIC_URL, &fields), form(&fields))
            .await
            .0,
        503
    );
}
