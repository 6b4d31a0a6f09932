mod bot;
mod content;
mod deletions;
mod emulator;
mod events;
mod lookup;
mod sink;
mod slash;
mod socket_mode;
mod status;
mod taps;
mod webhook;

use serde_json::{Value, json};
use tower_reply::{channel::slack::Slack, transport::HttpService};

use crate::support::{Recorded, Reply, Sockets};

const BOT_TOKEN: &str = "xoxb-the-bot-token";
const APP_TOKEN: &str = "xapp-the-app-token";
const SECRET: &str = "the-signing-secret";
const TICKET: &str = "the-socket-ticket";

fn slack(http: impl HttpService) -> Slack {
    Slack::new(http, BOT_TOKEN)
        .and_then(|slack| slack.with_base_url("http://127.0.0.1:1"))
        .and_then(|slack| slack.with_signing_secret(SECRET))
        .and_then(|slack| slack.with_app_token(APP_TOKEN))
        .unwrap()
}

fn refusal(code: &str) -> Reply {
    Reply::json(200, json!({ "ok": false, "error": code }))
}

fn success(request: &Recorded) -> Reply {
    let mut answer = match request.uri.path() {
        "/link/" => return Sockets::upgrade(),
        "/upload/F1" => return Reply::bytes(200, "OK - 9"),
        "/api/auth.test" => json!({ "user": "helper", "user_id": "UBOT", "bot_id": "B1" }),
        "/api/apps.connections.open" => {
            json!({ "url": format!("ws://127.0.0.1:2/link/?ticket={TICKET}") })
        }
        "/api/files.getUploadURLExternal" => {
            json!({ "upload_url": "http://127.0.0.1:1/upload/F1", "file_id": "F1" })
        }
        _ => json!({ "ts": "1700000001.000100" }),
    };
    answer["ok"] = true.into();
    Reply::json(200, answer)
}

/// The payload of a message from U1 in a channel, with `fields` on top of the usual ones.
fn callback(fields: Value) -> Value {
    let mut event = json!({
        "type": "message", "channel": "C1", "channel_type": "channel", "user": "U1",
        "text": "hi", "ts": "1700000000.000200", "event_ts": "1700000000.000200",
    });
    for (name, value) in fields.as_object().unwrap() {
        event[name] = value.clone();
    }
    json!({
        "type": "event_callback", "token": "unused", "team_id": "T1", "api_app_id": "A1",
        "event_id": format!("Ev{}", fastrand::u64(..)), "event_time": 1_700_000_000,
        "authed_users": ["UBOT"], "event": event,
    })
}
