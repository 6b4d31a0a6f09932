use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;

use crate::support::{Answer, Model, Program, Seen, Server, Serving};

const TOKEN: &str = "twilio-token-do-not-log";
const PUBLIC_URL: &str = "https://bot.example/twilio";
const OWN_NUMBER: &str = "+15550001";
/// Someone who has sent STOP.
const OPTED_OUT: &str = "+15550404";

fn login() -> String {
    BASE64_STANDARD.encode(format!("AC1:{TOKEN}"))
}

pub fn field(request: &Seen, wanted: &str) -> String {
    let mut fields = form_urlencoded::parse(&request.body);
    fields
        .find(|(name, _)| name == wanted)
        .unwrap_or_default()
        .1
        .into()
}

pub fn fake_twilio(request: &Seen) -> Answer {
    let refusal = |status, code: u32, message| {
        Answer::json(
            status,
            json!({ "code": code, "message": message, "status": status }),
        )
    };
    if request.headers["authorization"] != format!("Basic {}", login()) {
        return refusal(401, 20_003, "Authenticate");
    }
    match request.path.trim_start_matches("/2010-04-01/Accounts/AC1") {
        ".json" => Answer::json(200, json!({ "friendly_name": "Test", "auth_token": TOKEN })),
        "/Messages.json" => match field(request, "Body").encode_utf16().count() {
            0 => refusal(400, 21_602, "Message body is required"),
            1_601.. => refusal(
                400,
                21_617,
                "The concatenated message body exceeds the 1600 character limit",
            ),
            _ if field(request, "From") != OWN_NUMBER => {
                refusal(400, 21_606, "The 'From' phone number is not valid")
            }
            _ if field(request, "To") == OPTED_OUT => {
                refusal(400, 21_610, "Attempt to send to unsubscribed recipient")
            }
            _ => Answer::json(201, json!({ "sid": "SM900", "status": "queued" })),
        },
        _ => refusal(404, 20_404, "The requested resource was not found"),
    }
}

pub fn config(twilio: &Server) -> String {
    format!(
        "[channels.sms]\naccount_sid = 'AC1'\nauth_token = '{TOKEN}'\npublic_url = '{PUBLIC_URL}'\n\
         base_url = '{}'\nallow_from = ['*']\ndebounce_ms = 0\n",
        twilio.url
    )
}

pub async fn post(gateway: &Serving, id: &str, from: &str) {
    post_fields(
        gateway,
        [
            ("MessageSid", id),
            ("From", from),
            ("To", OWN_NUMBER),
            ("Body", "hello"),
        ],
    )
    .await;
}

pub fn signature(url: &str, fields: &BTreeMap<&str, &str>) -> String {
    let mut mac = Hmac::<sha1::Sha1>::new_from_slice(TOKEN.as_bytes())
        .unwrap()
        .chain_update(url);
    for (name, value) in fields {
        mac = mac.chain_update(name).chain_update(value);
    }
    BASE64_STANDARD.encode(mac.finalize().into_bytes())
}

pub async fn post_fields<const N: usize>(gateway: &Serving, fields: [(&str, &str); N]) {
    let fields = BTreeMap::from(fields);
    let signature = signature(PUBLIC_URL, &fields);
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .finish();
    let (status, twiml) = gateway
        .post("/webhooks/sms", &[("x-twilio-signature", &signature)], form)
        .await;
    assert!(
        status == 200 && twiml.ends_with("<Response/>"),
        "{status} {twiml}"
    );
}

#[tokio::test]
async fn a_long_answer_is_shortened_and_the_model_is_told_only_what_was_sent() {
    let sentences: Vec<_> = (0..200)
        .map(|number| format!("It’s step {number}."))
        .collect();
    let (model, twilio) = (
        Model::saying(&sentences.join(" ")).await,
        Server::start(fake_twilio).await,
    );
    let program = Program::new().with_env("RUST_LOG", "trace");
    let config = format!(
        "{}{}rates.overall.every_ms = 10\n",
        model.config(),
        config(&twilio)
    );
    let mut gateway = program.serve(&config).await;

    post(&gateway, "SM1", "+15550002").await;
    post(&gateway, "SM1", "+15550002").await;
    twilio.wait_for("/Messages.json", 10).await;
    post(&gateway, "SM2", "+15550002").await;
    gateway.stop().await;

    let texts = Vec::from_iter(
        twilio
            .requests("/Messages.json")
            .iter()
            .map(|request| field(request, "Body")),
    );
    assert_eq!(texts.len(), 20);
    assert!(
        texts
            .iter()
            .all(|text| text.is_ascii() && text.len() <= 160),
        "{texts:?}"
    );
    assert!(texts[9].contains("shortened"));
    let history = Model::messages(&model.calls()[1]);
    assert_eq!(
        history[1].trim_end().replace('’', "'"),
        texts[..9].join(" ")
    );
    assert!(!gateway.log().contains("do-not-log") && !gateway.log().contains(&login()));
}

#[tokio::test]
async fn someone_who_opted_out_is_tried_once() {
    let (program, twilio) = (Program::new(), Server::start(fake_twilio).await);
    let mut gateway = program.serve(&config(&twilio)).await;
    post(&gateway, "SM1", OPTED_OUT).await;
    gateway.stop().await;
    assert_eq!(twilio.requests("/Messages.json").len(), 1);
    assert!(gateway.log().contains("code 21610"));
}

#[tokio::test]
async fn it_does_not_start_with_settings_that_cannot_work() {
    let twilio = Server::start(fake_twilio).await;
    let config = config(&twilio);
    for (key, config) in [
        ("public_url", config.replace("public_url", "# ")),
        ("public_url", config.replace("https://", "")),
        ("auth_token", config.replace("auth_token", "# ")),
        (
            "rates.overall.every_ms",
            format!("{config}rates.overall.every_ms = -1"),
        ),
        ("every_ms", format!("{config}rates.per_chat.burst = 2")),
        ("max_messages", format!("{config}max_messages = 1")),
        (
            "shortened_notice",
            format!("{config}shortened_notice = '{}'", "ก".repeat(71)),
        ),
    ] {
        let ended = Program::with_config(&config).run(&["serve"], "").await;
        assert!(
            ended.code != Some(0) && ended.stderr.contains(key),
            "{ended:?}"
        );
    }
}

#[tokio::test]
async fn each_configured_rate_holds() {
    for (rates, answered) in [
        (
            "per_chat = { every_ms = 3600000, burst = 2 }, overall = { every_ms = 0.5 }",
            3,
        ),
        ("overall = { every_ms = 3600000 }", 1),
    ] {
        let (program, twilio) = (Program::new(), Server::start(fake_twilio).await);
        let config = format!(
            "server.shutdown_timeout_ms = 1500\n{}rates = {{ {rates} }}",
            config(&twilio)
        );
        let mut gateway = program.serve(&config).await;
        post(&gateway, "SM1", "+15550002").await;
        twilio.wait_for("/Messages.json", 1).await;
        post(&gateway, "SM2", "+15550003").await;
        post(&gateway, "SM3", "+15550002").await;
        twilio.wait_for("/Messages.json", answered).await;
        post(&gateway, "SM4", "+15550002").await;
        gateway.signal("TERM").await;
        gateway.exit_code().await;
        assert_eq!(twilio.requests("/Messages.json").len(), answered, "{rates}");
    }
}

#[tokio::test]
async fn typing_spends_none_of_the_rate() {
    let (model, twilio) = (Model::saying("hi").await, Server::start(fake_twilio).await);
    let rate = "rates.overall.every_ms = 3600000";
    let (program, config) = (Program::new(), model.config() + &config(&twilio) + rate);
    let gateway = program.serve(&config).await;
    post(&gateway, "SM1", "+15550002").await;
    twilio.wait_for("/Messages.json", 1).await;
}

#[tokio::test]
async fn a_failed_receipt_is_counted() {
    let (program, twilio) = (Program::new(), Server::start(fake_twilio).await);
    let gateway = program.serve(&config(&twilio)).await;
    for status in ["delivered", "undelivered"] {
        post_fields(&gateway, [("MessageSid", "SM9"), ("MessageStatus", status)]).await;
    }
    let metrics = gateway.get("/metrics").await.1;
    assert!(
        metrics.contains("\ntower_reply_failed_receipts_total{channel=\"sms\"} 1\n"),
        "{metrics}"
    );
}

#[tokio::test]
async fn an_answer_with_a_long_link_is_one_message_of_two_segments() {
    let answer = format!("Pay here: https://pay.example/{} Thanks!", "a1".repeat(93));
    let (model, twilio) = (
        Model::saying(&answer).await,
        Server::start(fake_twilio).await,
    );
    let program = Program::new();
    let mut gateway = program.serve(&(model.config() + &config(&twilio))).await;
    post(&gateway, "SM1", "+15550002").await;
    gateway.stop().await;
    let [sent] = twilio.requests("/Messages.json").try_into().unwrap();
    assert_eq!(field(&sent, "Body"), answer);
}
