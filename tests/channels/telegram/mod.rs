mod chat;
mod content;
mod coverage;
mod menu;
mod model_text;
mod photos;
mod poll;
mod quotes;
mod registration;
mod rich;
mod setup;
mod sink;
mod taps;
mod webhook;

use serde_json::{Value, json};
use tower_reply::channel::telegram::Telegram;

use crate::support::{FakeHttp, Recorded, Reply};

const TOKEN: &str = "4242:the-bot-token";
const SECRET: &str = "the-webhook-secret";

fn telegram(http: &FakeHttp) -> Telegram {
    Telegram::new(http.clone(), TOKEN)
        .unwrap()
        .with_base_url("http://127.0.0.1:1/")
        .unwrap()
        .with_webhook_secret(SECRET)
        .unwrap()
}

fn ok(result: Value) -> Reply {
    Reply::json(200, json!({ "ok": true, "result": result }))
}

fn refusal(code: u16, description: &str, parameters: Value) -> Reply {
    Reply::json(
        code,
        json!({ "ok": false, "error_code": code, "description": description, "parameters": parameters }),
    )
}

fn success(request: &Recorded) -> Reply {
    ok(if request.is("/getMe") {
        json!({ "id": 4242, "username": "MyBot" })
    } else {
        json!({ "message_id": 99 })
    })
}

/// An update whose message has `fields` on top of the usual ones.
fn update(id: i64, fields: Value) -> Value {
    let mut message = json!({
        "message_id": 42, "date": 1_700_000_000, "chat": { "id": -1_001_234_567_890_i64, "type": "supergroup" },
        "from": { "id": 11, "is_bot": false, "first_name": "Ann", "last_name": "Lee" },
    });
    message
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    json!({ "update_id": id, "message": message })
}
