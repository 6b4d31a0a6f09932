//! A message that its sender deletes is forgotten.

use serde_json::{Value, json};

use super::bot::{Bot, workspace};

const TS: &str = "1700000050.000000";

fn deletion(user: &str) -> Value {
    json!({
        "subtype": "message_deleted", "hidden": true, "user": null, "text": null, "deleted_ts": TS,
        "previous_message": { "user": user, "ts": TS, "text": "my PIN", "edited": { "ts": "2.0" } },
    })
}

/// What Slack sends for a message that has replies.
fn tombstone() -> Value {
    let mut event = deletion("U1");
    event["subtype"] = "message_changed".into();
    event["message"] = json!({ "subtype": "tombstone", "ts": TS, "user": "USLACKBOT" });
    event["previous_message"]["thread_ts"] = TS.into();
    event
}

fn direct(mut event: Value) -> Value {
    (event["channel"], event["channel_type"]) = ("D1".into(), "im".into());
    event
}

#[tokio::test(start_paused = true)]
async fn it_leaves_the_group_context() {
    for event in [deletion("U1"), tombstone()] {
        let mut bot = Bot::with_group_context(5, "Fine.", workspace);
        bot.send(json!({ "text": "my PIN", "ts": TS }), 20).await;
        bot.send(json!({ "text": "lunch?" }), 20).await;
        bot.send(event, 20).await;
        let text = bot.question(json!({ "text": "<@UBOT> hi" })).await.text();
        assert!(text.contains("lunch?") && !text.contains("PIN"), "{text}");
        assert_eq!(bot.http.requests_to("chat.postMessage").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn it_leaves_the_history_unless_it_is_the_bots() {
    for (event, stays) in [
        (deletion("U1"), false),
        (tombstone(), false),
        (deletion("UBOT"), true),
    ] {
        let mut bot = Bot::new(workspace);
        bot.reads(json!({ "text": "my PIN", "ts": TS })).await;
        bot.send(direct(event), 20).await;
        bot.reads(json!({ "text": "hi" })).await;
        let prompt = bot.model.prompts().pop().unwrap();
        let has_it = prompt.messages().iter().any(|it| it.text().contains("PIN"));
        assert_eq!(has_it, stays);
        assert_eq!(bot.http.requests_to("chat.postMessage").len(), 2);
    }
}
