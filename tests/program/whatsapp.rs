use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::support::{Answer, Model, Program, Seen, Server, Serving};

const TOKEN: &str = "meta-access-do-not-log";
const SECRET: &str = "meta-secret-do-not-log";
const VERIFY_TOKEN: &str = "meta-verify-do-not-log";
/// Someone who last wrote more than 24 hours ago.
const LONG_GONE: &str = "15550404";

/// A stand-in for the Cloud API, which throttles the text with the number `throttled`.
pub async fn fake_whatsapp(throttled: usize) -> Server {
    let mut texts = 0;
    let answer = move |request: &Seen| {
        let refusal = |status, code: u32, message: &str| {
            let error = json!({ "message": format!("(#{code}) {message}"), "type": "OAuthException", "code": code, "fbtrace_id": "A1" });
            Answer::json(status, json!({ "error": error }))
        };
        let body = request.json();
        let length = body["text"]["body"]
            .as_str()
            .map(|text| text.encode_utf16().count());
        texts += usize::from(length.is_some());
        match &*request.path {
            _ if request.headers["authorization"] != format!("Bearer {TOKEN}") => {
                refusal(401, 190, "Invalid OAuth access token")
            }
            "/v23.0/2002?fields=display_phone_number" => {
                Answer::json(200, json!({ "display_phone_number": "+1 555 0001" }))
            }
            "/v23.0/2002?fields=health_status" => {
                let entities = json!([{ "entity_type": "WABA", "id": "77" }, { "entity_type": "APP", "id": "55" }]);
                Answer::json(200, json!({ "health_status": { "entities": entities } }))
            }
            "/v23.0/77/subscribed_apps" => Answer::json(200, json!({ "data": [] })),
            "/v23.0/2002/messages" if body["messaging_product"] == "whatsapp" => match length {
                None if body["status"] == "read" => Answer::json(200, json!({ "success": true })),
                None | Some(0 | 4_097..) => refusal(400, 100, "Invalid parameter"),
                _ if body["to"] == LONG_GONE => refusal(400, 131_047, "Re-engagement message"),
                _ if texts == throttled => refusal(400, 130_429, "Rate limit hit"),
                _ => Answer::json(
                    200,
                    json!({ "messages": [{ "id": format!("wamid.{texts}") }] }),
                ),
            },
            _ => refusal(400, 100, "Unsupported request"),
        }
    };
    Server::start(answer).await
}

pub fn config(whatsapp: &Server) -> String {
    format!(
        "[channels.whatsapp]\naccess_token = '{TOKEN}'\napp_secret = '{SECRET}'\nverify_token = '{VERIFY_TOKEN}'\n\
         phone_number_id = 2002\nbase_url = '{}'\nallow_from = ['*']\ndebounce_ms = 0\n",
        whatsapp.url
    )
}

pub async fn post(gateway: &Serving, key: &str, item: Value) {
    let value = json!({ "metadata": { "phone_number_id": "2002" }, key: [item] });
    let body =
        json!({ "entry": [{ "changes": [{ "field": "messages", "value": value }] }] }).to_string();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = format!(
        "sha256={}",
        hex::encode(mac.chain_update(&body).finalize().into_bytes())
    );
    let (status, _) = gateway
        .post(
            "/webhooks/whatsapp",
            &[("x-hub-signature-256", &signature)],
            body,
        )
        .await;
    assert_eq!(status, 200);
}

pub fn hello(from: &str) -> Value {
    json!({ "id": "wamid.in", "from": from, "type": "text", "text": { "body": "hello" } })
}

#[tokio::test]
async fn after_the_handshake_a_message_gets_typing_and_each_piece_once() {
    let (first, second) = ("a".repeat(4_000), "b".repeat(4_000));
    let model = Model::saying(&format!("**{first}**\n\n{second}")).await;
    let (program, whatsapp) = (
        Program::new().with_env("RUST_LOG", "trace"),
        fake_whatsapp(2).await,
    );
    let mut gateway = program.serve(&(model.config() + &config(&whatsapp))).await;

    let handshake = format!(
        "/webhooks/whatsapp?hub.mode=subscribe&hub.verify_token={VERIFY_TOKEN}&hub.challenge=42"
    );
    assert_eq!(gateway.get(&handshake).await, (200, "42".into()));
    for _ in 0..2 {
        post(&gateway, "messages", hello("15550002")).await;
    }
    post(
        &gateway,
        "statuses",
        json!({ "id": "wamid.1", "status": "delivered" }),
    )
    .await;
    gateway.stop().await;

    let (typing, sends): (Vec<_>, Vec<_>) = (whatsapp.requests("/messages").into_iter())
        .partition(|request| request.json()["status"] == "read");
    assert_eq!(typing[0].json()["message_id"], "wamid.in");
    let texts = sends
        .iter()
        .map(|request| request.json()["text"]["body"].clone());
    assert_eq!(
        Value::from_iter(texts),
        json!([format!("*{first}*"), second, second])
    );
    assert!(sends[2].at - sends[1].at >= Duration::from_secs(1));
    assert_eq!(model.calls().len(), 1);
    assert!(!gateway.log().contains("do-not-log"));
}

#[tokio::test]
async fn a_closed_window_is_logged_clearly_whichever_way_it_is_told() {
    let (program, whatsapp) = (Program::new(), fake_whatsapp(0).await);
    let gateway = program.serve(&config(&whatsapp)).await;
    post(&gateway, "messages", hello(LONG_GONE)).await;
    gateway
        .wait_for_log("WhatsApp gave 400: the 24-hour window is closed")
        .await;

    let errors = json!([{ "code": 131_047, "title": "Told in a receipt" }]);
    post(
        &gateway,
        "statuses",
        json!({ "id": "wamid.1", "status": "failed", "errors": errors }),
    )
    .await;
    gateway
        .wait_for_log("reason=\"the 24-hour window is closed (code 131047: ")
        .await;
    let metrics = gateway.get("/metrics").await.1;
    assert!(
        metrics.contains("\ntower_reply_failed_receipts_total{channel=\"whatsapp\"} 1\n"),
        "{metrics}"
    );
}

#[tokio::test]
async fn it_does_not_start_without_its_secrets() {
    let whatsapp = fake_whatsapp(0).await;
    for key in ["app_secret", "verify_token"] {
        let config = config(&whatsapp).replace(key, "# ");
        let ended = Program::with_config(&config).run(&["serve"], "").await;
        assert!(
            ended.code != Some(0) && ended.stderr.contains(key),
            "{ended:?}"
        );
    }
}

#[tokio::test]
async fn an_answer_is_one_message_without_a_preview_unless_the_settings_say_otherwise() {
    let paragraph = "word ".repeat(170) + "https://example.org/a?d=secret";
    let model = Model::saying(&[&*paragraph; 3].join("\n\n")).await;
    for (settings, messages, preview) in [
        ("", 1, Value::Null),
        ("reply.streaming = 'block'\n", 3, Value::Null),
        ("reply.link_previews = true\n", 1, json!(true)),
    ] {
        let (program, whatsapp) = (Program::new(), fake_whatsapp(0).await);
        let config = format!("{settings}{}{}", model.config(), config(&whatsapp));
        let mut gateway = program.serve(&config).await;
        post(&gateway, "messages", hello("15550002")).await;
        gateway.stop().await;

        let requests = whatsapp.requests("/messages").into_iter();
        let texts = requests.filter_map(|request| request.json().get("text").cloned());
        let previews = Vec::from_iter(texts.map(|text| text["preview_url"].clone()));
        assert_eq!(previews, vec![preview; messages], "{settings}");
    }
}

#[tokio::test]
async fn the_probe_names_a_missing_subscription() {
    let (model, whatsapp) = (Model::saying("OK").await, fake_whatsapp(0).await);
    let program = Program::with_config(&(model.config() + &config(&whatsapp)));
    let ended = program.run(&["check", "--probe"], "").await;
    let warning = "The app 55 is not subscribed to the business account 77";
    assert!(ended.stdout.contains(warning), "{ended:?}");
}

#[tokio::test]
async fn after_a_restart_an_owner_without_their_number_has_their_session_and_quotes() {
    let (model, whatsapp) = (Model::saying("900 baht").await, fake_whatsapp(0).await);
    let config = config(&whatsapp).replace("allow_from = ['*']", "owners = ['15550002']");
    let config = format!("{}{config}store_quotes = true\n", model.config());
    let program = Program::new();
    let mut first = hello("15550002");
    first["from_user_id"] = "US.1349".into();
    let second = json!({
        "id": "wamid.later", "from": "", "from_user_id": "US.1349", "context": { "id": "wamid.1" },
        "type": "text", "text": { "body": "really?" },
    });
    for message in [first, second] {
        let mut gateway = program.serve(&config).await;
        post(&gateway, "messages", message).await;
        gateway.stop().await;
    }
    let messages = Model::messages(&model.calls()[1]);
    assert!(
        messages.iter().any(|it| it.ends_with("hello")),
        "{messages:?}"
    );
    let question = messages.last().unwrap();
    assert!(
        question.contains("really?") && question.contains("900 baht"),
        "{question}"
    );
}
