//! The API and its description agree.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Api, Bot, HANDOFF,
    client::{Response, TOKEN},
    description::{DESCRIPTION, Operation},
};
use crate::support::eventually;

fn url(operation: Operation) -> String {
    (operation.path.replace("{channel}", "telegram")).replace("{chat}", "7")
}

/// Makes a request that is right but for `query`.
async fn call(api: &Api, operation: Operation, query: &str) -> Response {
    let body = Some(operation.example()).filter(|it| !it.is_null());
    let (method, url) = (operation.method.to_uppercase(), url(operation) + query);
    let body = body.map(Value::to_string).unwrap_or_default();
    api.call(&method, &url, &body).await
}

/// The names that an error about the field `other` offers instead.
fn offered(message: &str) -> BTreeSet<&str> {
    let (_, rest) = message.split_once("unknown field `other`").expect(message);
    rest.split('`').skip(1).step_by(2).collect()
}

#[tokio::test]
async fn the_routes_parameters_and_fields_are_those_that_are_described() {
    let bot = Bot::start("").await;
    let message = bot.api.get("/admin").await.error(404, "unknown_route");
    let (_, routes) = message.split_once("the routes are: ").unwrap();
    let routes = BTreeSet::from_iter(routes.split(", ").map(String::from));
    let described = Operation::all().into_iter().map(Operation::name);
    assert_eq!(routes, described.collect());

    for operation in Operation::all() {
        let refusal = call(&bot.api, operation, "?other=1").await;
        let message = refusal.error(400, "invalid");
        assert_eq!(offered(&message), operation.query_parameters());

        let refusal = bot.api.call("PUT", &url(operation), "").await;
        let allowed = refusal.head.lines().find(|it| it.starts_with("allow: "));
        assert!(allowed.unwrap().contains(operation.method), "{refusal:?}");
        refusal.error(405, "wrong_method");
    }

    let refusal = bot.api.send(&json!({ "other": 1 })).await;
    let fields = &DESCRIPTION["components"]["schemas"]["Send"]["properties"];
    let fields = fields.as_object().unwrap().keys().map(String::as_str);
    assert_eq!(offered(&refusal.error(400, "invalid")), fields.collect());
    assert_eq!(DESCRIPTION["info"]["version"], env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn every_answer_that_is_described_is_given() {
    let bot = Bot::start(HANDOFF).await;
    let api = &bot.api;
    (api.get("/admin/chats/telegram/7").await).error(404, "unknown_chat");
    for (id, operation) in (1..).zip(Operation::all()) {
        bot.hears(id, 7, "hello").await;
        let answer = call(api, operation, "").await;
        assert!(matches!(answer.status, 200 | 202), "{answer:?}");
        (call(api, operation, "?other").await).error(400, "invalid");
        let (method, url) = (operation.method.to_uppercase(), url(operation));
        (api.raw(&method, &url, "", "").await).error(401, "unauthorized");
    }

    let announcing =
        |bytes| format!("Authorization: Bearer {TOKEN}\r\nContent-Length: {bytes}\r\n");
    let huge = announcing((512 << 10) + 1);
    (api.raw("POST", "/admin/send", &huge, "").await).error(413, "too_large");

    let impatient = Bot::start("server.header_timeout_ms = 300\n").await;
    // The same limit closes a connection whose head is late.
    let headers = announcing(2);
    let stall = async || (impatient.api.try_raw("POST", "/admin/send", &headers, "{")).await;
    eventually("an answer", stall).await.error(408, "too_slow");

    bot.settle().await;
    break_store(&bot);
    for operation in Operation::all() {
        (call(api, operation, "").await).error(503, "unavailable");
    }
    bot.gateway.wait_for_log("failed for the admin API").await;

    let described = Operation::all().into_iter().flat_map(Operation::answers);
    let seen = &api.seen.take() | &impatient.api.seen.take();
    assert_eq!(seen, described.collect());
}

/// Makes every read and write fail.
fn break_store(bot: &Bot) {
    let store = rusqlite::Connection::open(bot.program.path("state.db")).unwrap();
    (store.busy_timeout(std::time::Duration::from_secs(60))).unwrap();
    let query = "SELECT group_concat('ALTER TABLE ' || name || ' RENAME TO gone_' || name, ';') \
                 FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    let renames: String = store.query_row(query, [], |row| row.get(0)).unwrap();
    (store.execute_batch(&format!("BEGIN IMMEDIATE; {renames}; COMMIT"))).unwrap();
}

#[tokio::test]
async fn a_send_is_taken_if_the_description_takes_it_and_a_refusal_names_the_field() {
    let bot = Bot::start("").await;
    let operation = Operation::find("POST", "/admin/send").unwrap();
    let changed = |changes: Value| {
        let mut body = json!({ "channel": "telegram", "chat": "7", "text": "Hello" });
        for (name, value) in changes.as_object().unwrap() {
            body[name] = value.clone();
        }
        body
    };
    for changes in [
        json!({}),
        json!({ "chat": -1_001_234_567_890_i64, "thread": 5, "id": 17 }),
        json!({ "thread": null, "id": null, "prompt": null }),
        json!({ "text": null, "prompt": "Greet them" }),
    ] {
        let body = changed(changes);
        assert!(operation.takes(&body), "{body}");
        bot.api.send(&body).await.expect(202);
    }
    for (body, words) in [
        (
            json!({ "chat": 7, "text": "Hello" }),
            "`channel` is missing",
        ),
        (
            changed(json!({ "channel": 7 })),
            "`channel` must be a string",
        ),
        (changed(json!({ "chat": null })), "`chat` is missing"),
        (changed(json!({ "chat": [7] })), "`chat` must be a string"),
        (
            changed(json!({ "thread": 1_712_345_678.000_1 })),
            "`thread` must be a string",
        ),
        (changed(json!({ "id": true })), "`id` must be a string"),
        (changed(json!({ "text": 7 })), "`text` must be a string"),
        (
            changed(json!({ "text": null })),
            "one of `text` and `prompt`",
        ),
        (
            changed(json!({ "prompt": "Greet" })),
            "one of `text` and `prompt`",
        ),
        (
            changed(json!({ "thread_id": 5 })),
            "unknown field `thread_id`",
        ),
        (
            json!(["telegram", "7", null, null, "Hello", null]),
            "a JSON object",
        ),
    ] {
        assert!(!operation.takes(&body), "{body}");
        let message = bot.api.send(&body).await.error(400, "invalid");
        assert!(message.contains(words), "{body}: {message}");
    }

    // A schema cannot say these.
    let text_of = |changes| changed(changes).to_string();
    for (body, words) in [
        (text_of(json!({ "text": " " })), "`text`"),
        (text_of(json!({ "text": "a".repeat(65_537) })), "`text`"),
        (text_of(json!({ "chat": "" })), "`chat`"),
        (text_of(json!({ "id": "a".repeat(201) })), "`id`"),
        (r#"{"chat": 7, "chat": 8}"#.into(), "duplicate field `chat`"),
        (r#"{"chat": 7"#.into(), "line 1 column 10"),
        (format!(r#"{{"chat": {}"#, "[".repeat(9_999)), "not valid"),
        ("channel=telegram&chat=7&text=Hello".into(), "a JSON object"),
        (String::new(), "a JSON object"),
    ] {
        let refusal = bot.api.call("POST", "/admin/send", &body).await;
        let message = refusal.error(400, "invalid");
        assert!(message.contains(words), "{words}: {message}");
    }
    let misspelt = bot
        .api
        .send(&changed(json!({ "channel": "telegarm" })))
        .await;
    assert!(
        misspelt
            .error(400, "unknown_channel")
            .contains("`telegram`")
    );
    bot.settle().await;
    assert_eq!(bot.telegram.texts().len(), 4);
}

#[tokio::test]
async fn the_longest_text_fits_with_every_character_escaped() {
    let bot = Bot::start("").await;
    let text = r"\u0061".repeat(64 << 10);
    let body = format!(r#"{{"channel": "telegram", "chat": 7, "text": "{text}"}}"#);
    bot.api.call("POST", "/admin/send", &body).await.expect(202);
    bot.settle().await;
    assert_eq!(bot.telegram.texts().concat(), "a".repeat(64 << 10));
}
