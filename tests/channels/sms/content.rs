//! What the model reads of a message, and which messages are left to Twilio.

use std::time::Duration;

use tokio::time::sleep;
use tower_reply::{
    DefaultStack,
    channel::{Channel, DownloadLayer},
    message::{MediaKind, QuoteKind},
    testing::{Script, ScriptedModel},
};

use super::{
    webhook::{Fields, form, receive, signed},
    *,
};
use crate::support::deliver;

/// What the model reads of a message to the number `to`. `None` if it is not asked.
async fn model_reads(sms: &Sms, to: &str, more: &Fields<'_>) -> Option<String> {
    let model = ScriptedModel::always(Script::new().text("ok"));
    let bot = DefaultStack::new(model.clone(), sms.sink(), sms.format())
        .with_download(DownloadLayer::new(sms.downloader()));
    let head = [("To", to), ("From", "+15550002"), ("MessageSid", "SM1")];
    let fields = [&head[..], more].concat();
    let webhook = sms.webhook(bot.build());
    let (status, _) = deliver(&webhook, signed(PUBLIC_URL, &fields), form(&fields)).await;
    assert_eq!(status, 200);
    sleep(Duration::from_secs(60)).await;
    Some(model.prompts().first()?.last_user_text())
}

#[tokio::test(start_paused = true)]
async fn a_keyword_that_twilio_answers_starts_no_turn() {
    let http = FakeHttp::new(success);
    let sms = sms(&http);
    for body in [
        "STOP", "help", " Start\n", "cancel", "Unstop", "INFO", "revoke",
    ] {
        assert_eq!(model_reads(&sms, "+1555", &[("Body", body)]).await, None);
    }
    for (kind, body) in [("STOP", "arrêt"), ("HELP", "aide"), ("START", "join")] {
        let fields = [("OptOutType", kind), ("Body", body)];
        assert_eq!(model_reads(&sms, "12345", &fields).await, None);
    }
    assert!(http.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn what_twilio_does_not_answer_reaches_the_model() {
    let sms = sms(&FakeHttp::new(success));
    for (to, fields) in [
        ("+1555", &[("Body", "yes")][..]),
        ("+1555", &[("Body", "Yes"), ("OptOutType", "START")]),
        ("+1555", &[("Body", "help me")]),
        ("+1555", &[("Body", "please cancel")]),
        ("12345", &[("Body", "HELP")]),
        ("whatsapp:+1555", &[("Body", "cancel")]),
    ] {
        let read = model_reads(&sms, to, fields).await;
        assert!(
            read.is_some_and(|it| it.ends_with(fields[0].1)),
            "{fields:?}"
        );
    }
    let own = sms.with_keywords(["stop"]);
    assert!(
        model_reads(&own, "+1555", &[("Body", "cancel")])
            .await
            .is_some()
    );
    assert!(
        model_reads(&own, "+1555", &[("Body", "STOP")])
            .await
            .is_none()
    );
}

#[tokio::test(start_paused = true)]
async fn each_field_with_content_reaches_the_model_and_none_is_a_command() {
    let sms = sms(&FakeHttp::new(success));
    for (fields, expected) in [
        (
            &[
                ("Latitude", "13.5"),
                ("Longitude", "100.25"),
                ("Label", "Cafe"),
                ("Address", "1 Road"),
            ][..],
            "[Location: Cafe; 1 Road; 13.5, 100.25]",
        ),
        (
            &[
                ("Body", "Book"),
                ("ButtonText", "Book"),
                ("ButtonPayload", "room-7"),
            ],
            "[Tapped: Book; room-7]",
        ),
        (
            &[
                ("Body", "/new"),
                ("ButtonText", "/new"),
                ("ButtonPayload", "/new"),
            ],
            "[Tapped: /new]",
        ),
        (
            &[("Body", "r2"), ("ListId", "r2"), ("ListTitle", "Suite")],
            "[Tapped: Suite; r2]",
        ),
        (
            &[("FlowData", r#"{"nights":2}"#)],
            r#"[Form: {"nights":2}]"#,
        ),
        (&[("Body", "/new"), ("Forwarded", "true")], "/new"),
        (&[("Body", "hi"), ("ProfileName", "Ann Lee")], "Ann Lee"),
        (
            &[("Body", "hi"), ("ReferralHeadline", "Half price")],
            "Half price",
        ),
        (&[("MessageType", "order")], "cannot be read: order"),
        (&[("NumMedia", "1")], "cannot be read"),
    ] {
        let read = model_reads(&sms, "+1555", fields).await.unwrap();
        assert!(read.contains(expected), "{read}");
    }
    let forward = [("Body", "I quit"), ("FrequentlyForwarded", "true")];
    let message = receive(&sms, &forward).await.unwrap();
    assert_eq!(
        (message.text(), message.quotes()[0].kind),
        ("", QuoteKind::Forward)
    );
}

#[tokio::test(start_paused = true)]
async fn an_mms_has_files_of_any_kind_that_the_downloader_fetches() {
    const URL: &str = "https://api.twilio.com/2010-04-01/Media/ME1";
    let http = FakeHttp::new(|_| Reply::bytes(200, "BEGIN:VCARD"));
    let sms = sms(&http);
    let fields = [
        ("Body", "help"),
        ("MediaUrl0", URL),
        ("MediaContentType0", "application/smil"),
        ("MediaUrl1", URL),
        ("MediaContentType1", "text/x-vcard"),
        ("MediaUrl2", URL),
        ("MediaContentType2", "audio/amr"),
    ];
    let message = receive(&sms, &fields).await.unwrap();
    let files = message.attachments().iter();
    assert_eq!(
        files.map(|it| (it.kind(), it.name())).collect::<Vec<_>>(),
        [
            (MediaKind::File, Some("contact.vcf")),
            (MediaKind::Audio, None)
        ]
    );
    assert_eq!(
        sms.downloader().fetch(URL, 100).await.unwrap(),
        "BEGIN:VCARD"
    );
}

#[tokio::test(start_paused = true)]
async fn the_words_of_a_message_that_is_replied_to_are_looked_up() {
    let http = FakeHttp::new(|request| match request.method.as_str() {
        "GET" if request.is("/Messages/SM7.json") => Reply::json(200, json!({ "body": "Tea?" })),
        "GET" => Reply::json(404, json!({ "code": 20_404, "message": "Not found" })),
        _ => success(request),
    });
    let sms = sms(&http);
    let lookups = || {
        http.requests()
            .iter()
            .filter(|it| it.method == "GET")
            .count()
    };
    model_reads(&sms, "+1555", &[("Body", "hi")]).await.unwrap();
    assert_eq!(lookups(), 0);
    for (id, expected) in [("SM7", "Tea?"), ("SM8", "Not shown"), ("../x", "Not shown")] {
        let fields = [("Body", "gladly"), ("OriginalRepliedMessageSid", id)];
        let read = model_reads(&sms, "+1555", &fields).await.unwrap();
        assert!(read.contains(expected), "{read}");
    }
    assert_eq!(lookups(), 2);
    let to_the_bot = [
        ("Body", "gladly"),
        ("OriginalRepliedMessageSid", "SM7"),
        ("OriginalRepliedMessageSender", "+15550001"),
    ];
    assert!(receive(&sms, &to_the_bot).await.unwrap().quotes()[0].is_from_bot);
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_a_photo_says_that_the_photo_is_not_shown() {
    for (body, count, is_told) in [("My cat", "1", true), ("", "2", true), ("Tea?", "0", false)] {
        let http = FakeHttp::new(move |request| match request.method.as_str() {
            "GET" => Reply::json(200, json!({ "body": body, "num_media": count })),
            _ => success(request),
        });
        let fields = [("Body", "what?"), ("OriginalRepliedMessageSid", "SM7")];
        let read = model_reads(&sms(&http), "+1555", &fields).await.unwrap();
        assert!(read.contains(body), "{read}");
        assert_eq!(read.contains("[Not shown to you: its files]"), is_told);
        let tells_sender = |it: &crate::support::Recorded| {
            let sent = String::from_utf8_lossy(&it.body).replace("%20", "+");
            sent.contains("could+not+see")
        };
        assert_eq!(http.requests().iter().any(tells_sender), is_told);
    }
}

#[tokio::test(start_paused = true)]
async fn a_number_whose_webhook_is_wrong_is_a_setup_problem() {
    let with_retries = format!("{PUBLIC_URL}#rc=3");
    for (url, method, next_page, expected) in [
        (&*with_retries, "POST", None, None),
        (PUBLIC_URL, "GET", None, Some("+1555 uses GET")),
        (
            "https://demo.example/sms",
            "POST",
            None,
            Some("`public_url`"),
        ),
        ("", "POST", Some("/more"), None),
    ] {
        let number = json!({ "phone_number": "+1555", "sms_url": url, "sms_method": method });
        let page = json!({ "incoming_phone_numbers": [number], "next_page_uri": next_page });
        let http = FakeHttp::new(move |_| Reply::json(200, page.clone()));
        let problems = sms(&http).setup_problems().await.unwrap();
        assert_eq!(problems.len(), expected.iter().count(), "{problems:?}");
        assert!(problems.concat().contains(expected.unwrap_or_default()));
    }
}
