mod defaults;
mod fields;
mod people;
mod reading;
mod setup;
mod sink;
mod taps;
mod webhook;

use hmac::{Hmac, KeyInit, Mac};
use http::{Request, request::Builder};
use serde_json::{Value, json};
use tower_reply::{Inbound, Prompt, channel::whatsapp::WhatsApp};

use crate::support::{FakeHttp, Recorded, Recorder, Reply, chat::Chat, deliver};

const TOKEN: &str = "EAA-access-t0ken";
const SECRET: &str = "the-app-secret";
const VERIFY_TOKEN: &str = "the verify&token";

fn whatsapp(http: &FakeHttp) -> WhatsApp {
    WhatsApp::new(http.clone(), "2002", TOKEN)
        .and_then(|whatsapp| whatsapp.with_base_url("http://127.0.0.1:1"))
        .and_then(|whatsapp| whatsapp.with_app_secret(SECRET))
        .and_then(|whatsapp| whatsapp.with_verify_token(VERIFY_TOKEN))
        .unwrap()
}

fn success(request: &Recorded) -> Reply {
    let sent = json!({ "messaging_product": "whatsapp", "messages": [{ "id": "wamid.out" }] });
    Reply::json(
        200,
        if request.is("/media") {
            json!({ "id": "3003" })
        } else {
            sent
        },
    )
}

fn message(id: &str, kind: &str, content: Value) -> Value {
    json!({ "id": id, "from": "15550002", "timestamp": "1700000000", "type": kind, kind: content })
}

fn text_message(id: &str, text: &str) -> Value {
    message(id, "text", json!({ "body": text }))
}

/// A change to the number 2002, with `items` under `key`.
fn change(key: &str, items: impl IntoIterator<Item = Value>) -> Value {
    json!({ "field": "messages", "value": {
        "messaging_product": "whatsapp",
        "metadata": { "display_phone_number": "15550001", "phone_number_id": "2002" },
        "contacts": [{ "wa_id": "15550009", "profile": { "name": "Bob" } }, { "wa_id": "15550002", "profile": { "name": "Ann" } }],
        key: Value::from_iter(items),
    } })
}

fn notification(changes: impl IntoIterator<Item = Value>) -> String {
    let entries = changes
        .into_iter()
        .map(|change| json!({ "id": "1", "changes": [change] }));
    json!({ "object": "whatsapp_business_account", "entry": Value::from_iter(entries) }).to_string()
}

fn signed_with(secret: &str, body: &str) -> Builder {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    let signature = hex::encode(mac.chain_update(body).finalize().into_bytes());
    Request::post("/").header("x-hub-signature-256", format!("sha256={signature}"))
}

/// Posts changes, which must be acknowledged, and gives the messages that they make.
async fn receive(whatsapp: &WhatsApp, changes: impl IntoIterator<Item = Value>) -> Vec<Inbound> {
    let (bot, body) = (Recorder::default(), notification(changes));
    let head = signed_with(SECRET, &body);
    assert_eq!(
        deliver(&whatsapp.webhook(bot.intake()), head, body).await.0,
        200
    );
    bot.take()
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

/// Posts a message to a whole stack, and gives the prompt that it leads to, if any.
async fn post(chat: &Chat, message: Value) -> Option<Prompt> {
    let body = notification([change("messages", [message])]);
    chat.post(signed_with(SECRET, &body), body).await
}

async fn ask(chat: &Chat, message: Value) -> Prompt {
    post(chat, message).await.expect("a turn")
}
