mod buckets;
mod commands;
mod fields;
mod gateway;
mod interactions;
mod lookups;
mod messages;
mod reading;
mod resuming;
mod session;
mod sink;
mod stack;
mod taps;
mod threads;

use serde_json::{Value, json};
use tower_reply::{channel::discord::Discord, transport::HttpService};

use crate::support::{Recorded, Reply, Sockets};

/// That of the bot with the id 99.
const TOKEN: &str = "OTk.the-bot.token-secret";

fn discord(http: impl HttpService) -> Discord {
    let discord = Discord::new(http, TOKEN).unwrap();
    discord.with_base_url("http://127.0.0.1:1").unwrap()
}

fn refusal(status: u16, code: u32, message: &str) -> Reply {
    Reply::json(status, json!({ "code": code, "message": message }))
}

fn gateway_with_sessions(remaining: u32) -> Reply {
    let limit = json!({ "total": 1000, "remaining": remaining, "reset_after": 3_600_000 });
    let answer = json!({ "url": "ws://127.0.0.1:2", "shards": 1, "session_start_limit": limit });
    Reply::json(200, answer)
}

fn success(request: &Recorded) -> Reply {
    match request.uri.path() {
        "/" => Sockets::upgrade(),
        "/api/v10/gateway/bot" => gateway_with_sessions(1000),
        "/api/v10/users/@me" => Reply::json(200, json!({ "id": "99", "username": "My Bot" })),
        "/api/v10/applications/@me" => Reply::json(200, json!({ "id": "98", "flags": 0 })),
        _ if request.method == "GET" && request.is("/commands") => Reply::json(200, json!([])),
        _ if request.is(".png") => Reply::bytes(200, &b"\x89PNG picture"[..]),
        _ if request.is("/callback") => Reply::bytes(204, ""),
        _ if request.is("/typing") || request.is("/@me") => Reply::bytes(204, ""),
        _ => Reply::json(200, json!({ "id": "301" })),
    }
}

/// A message from Ann in a server, with `fields` on top of the usual ones.
fn message(fields: Value) -> Value {
    let mut message = json!({
        "id": "175928847299117063", "channel_id": "200", "guild_id": "100", "type": 0,
        "author": { "id": "11", "username": "ann", "global_name": "Ann" },
        "content": "hi", "mentions": [], "attachments": [], "referenced_message": null,
    });
    for (name, value) in fields.as_object().unwrap() {
        message[name] = value.clone();
    }
    message
}
