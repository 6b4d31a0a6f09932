mod fields;
mod reading;
mod routes;
mod sink;
mod taps;
mod webhook;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::{Request, request::Builder};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_reply::{
    Inbound, Outbound, Receipt,
    channel::line::Line,
    message::{Action, SendError, Text},
};

use crate::support::{FakeHttp, Recorded, Recorder, Reply, deliver};

const TOKEN: &str = "the/access+token=";
/// The secret of the example in LINE's documentation.
const SECRET: &str = "8c570fa6dd201bb328f1c1eac23a96d8";

fn line(http: &FakeHttp) -> Line {
    let line = Line::new(http.clone(), TOKEN).unwrap();
    let line = line.with_base_url("http://127.0.0.1:1").unwrap();
    line.with_channel_secret(SECRET).unwrap()
}

fn success(_: &Recorded) -> Reply {
    Reply::json(
        200,
        json!({ "sentMessages": [{ "id": "900", "quoteToken": "q900" }] }),
    )
}

fn refusal(status: u16, message: &str) -> Reply {
    Reply::json(status, json!({ "message": message }))
}

/// A text from `U1` in `chat`, with the reply token `r<id>`.
fn event(id: u32, chat: &str) -> Value {
    let source = match chat {
        "U1" => json!({ "type": "user", "userId": "U1" }),
        _ => json!({ "type": "group", "groupId": chat, "userId": "U1" }),
    };
    json!({
        "type": "message", "mode": "active", "timestamp": 1_700_000_000_123_u64, "source": source,
        "webhookEventId": format!("e{id}"), "deliveryContext": { "isRedelivery": false },
        "replyToken": format!("r{id}"),
        "message": { "type": "text", "id": id.to_string(), "quoteToken": format!("q{id}"), "text": "hi" },
    })
}

fn signed(body: &str) -> Builder {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = BASE64_STANDARD.encode(mac.chain_update(body).finalize().into_bytes());
    Request::post("/").header("x-line-signature", signature)
}

/// Posts events, which must be acknowledged, and gives the messages that they make.
async fn receive(line: &Line, events: impl IntoIterator<Item = Value>) -> Vec<Inbound> {
    let (bot, events) = (Recorder::default(), Vec::from_iter(events));
    let body = json!({ "destination": "Ubot", "events": events }).to_string();
    let (status, _) = deliver(&line.webhook(bot.intake()), signed(&body), body).await;
    assert_eq!(status, 200);
    bot.take()
}

fn text(line: &Line, chat: &str) -> Outbound {
    Outbound::new(line.address(chat), Action::Text(Text::new("answer")))
}

async fn send(line: &Line, piece: Outbound) -> Result<Receipt, SendError> {
    line.sink().oneshot(piece).await
}
