//! Every field of a stored message and of its progress.

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_reply::{
    inbox::{Change, DeadLetter, Entry, InboxStore, LeaseUpdate, NewEntry},
    store::Lease,
    testing::RecordingSink,
};

use crate::support::*;

fn parsed(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

/// Adds a field to every struct of each line. An object with one key is an enum's variant.
fn with_new_fields(bytes: &[u8]) -> String {
    fn grow(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(grow),
            Value::Object(fields) => {
                fields.values_mut().for_each(grow);
                if fields.len() > 1 {
                    fields.insert("from_later".into(), json!([1]));
                }
            }
            _ => {}
        }
    }
    let lines = str::from_utf8(bytes).unwrap().split('\n').map(|line| {
        let mut value = serde_json::from_str(line).ok()?;
        grow(&mut value);
        Some(value.to_string())
    });
    let lines: Vec<_> = lines.map(Option::unwrap_or_default).collect();
    assert!(lines.concat().contains("from_later"));
    lines.join("\n")
}

/// Changes the only entry, once its chat can be had.
async fn edit(world: &World, changes: impl FnOnce(Entry) -> Vec<Change>) -> Lease {
    let lease = loop {
        match world
            .store
            .acquire("bot", 1, 1, secs(0), 1)
            .await
            .unwrap()
            .pop()
        {
            Some(lease) => break lease,
            None => sleep(secs(1)).await,
        }
    };
    let entry = world.store.read(&lease, 0, 1).await.unwrap().remove(0);
    let written = world.store.write(&lease, changes(entry), LeaseUpdate::Keep);
    assert!(written.await.unwrap());
    lease
}

#[tokio::test(start_paused = true)]
async fn a_message_and_its_progress_may_gain_fields() {
    let sink = RecordingSink::new().with_latency(secs(1));
    let world = World::new(&three_pieces(), &sink);
    let process = world.start();
    process.say("a").await;
    process.crash_after(2_000).await;
    let grow = |entry: Entry| {
        vec![
            Change::Message(entry.id, with_new_fields(&entry.message).into()),
            Change::Progress(entry.id, with_new_fields(&entry.progress).into()),
        ]
    };
    edit(&world, grow).await;
    let _next = world.start();
    world.settle().await;
    assert_eq!(sink.texts(), ["a 1", "a 2", "a 2", "a 3"]);
}

// An optional field that is renamed reads as absent, so the values below leave none of them out.

fn whole_message() -> Value {
    json!({ "v1": { "merged": [], "first": {
        "channel": "test", "account": "42", "chat": "group", "thread": "5",
        "sender": "bob", "sender_name": "Bob", "from_bot": true, "from_owner": true,
        "text": "hi", "ids": ["7", "8"], "event_id": "e8", "session": "work", "bot_name": "bot",
        "sent_at": 5_000, "received_at": 6_000, "quotes": [{ "author": "Ann", "text": "earlier" }],
        "attachments": [{
            "kind": "audio", "source": { "platform": "f1" }, "media_type": "audio/ogg", "name": "a",
        }],
        "is_group": true, "in_album": true, "mentions_bot": true, "intent": "chat",
    }}})
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_message_keeps_its_name() {
    let letter = DeadLetter::new(1, "bot", secs(0), "", whole_message().to_string());
    let world = World::new(&three_pieces(), &RecordingSink::new());
    let process = world.start();
    process.send(letter.to_inbound().unwrap()).await.unwrap();
    let lease = Lease::new("bot", r#"["test","42","group","5"]"#, 0);
    let entries = world.store.read(&lease, 0, 1).await.unwrap();
    assert_eq!(parsed(&entries[0].message), whole_message());
}

/// What an inbox makes of a progress that waits for its next try, and has had many.
async fn compacted(first_line: &str, tries: &Value, edits: Value) -> Value {
    let world = World::new(&three_pieces(), &RecordingSink::new());
    let entry = NewEntry::new("chat", whole_message().to_string());
    world.store.insert("bot", entry, 1).await.unwrap();
    let update = |(number, follows): (u64, u64), edits| {
        let mut update = tries.clone();
        (update["number"], update["follows"]) = (number.into(), follows.into());
        update["edits"] = edits;
        format!("\n{}", json!({ "v1": update }))
    };
    let mut progress = first_line.to_owned() + &update((1, 0), edits);
    // A failover has lost the second, so the third must not count. The next holder wrote the rest.
    progress += &update((3, 2), json!([{ "checkpoint": ["after a gap", ""] }]));
    progress += &update((4, 1), json!([{ "checkpoint": ["after it", ""] }]));
    progress += &update((5, 4), json!([{ "checkpoint_dropped": "after it" }]));
    progress.extend((6..500).map(|number| update((number, number - 1), json!([]))));
    let lease = edit(&world, |it| vec![Change::Progress(it.id, progress.into())]).await;
    world.start().crash_after(1_000).await;
    parsed(&world.store.read(&lease, 0, 1).await.unwrap()[0].progress)
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_reply_and_every_edit_keeps_its_name() {
    let text = json!({ "body": "<b>a</b>", "plain": "a" });
    let piece = json!({ "content": { "text": text }, "kind": "block", "source": "**a**" });
    let batch = json!({ "content": { "batch": [text] }, "kind": "tool", "source": "b" });
    let tries = json!({
        "open_runs": 1, "failed_tries": 2, "due_at_age_ms": 60_000,
        "outage": { "since_age_ms": 3, "model": "p/m", "told": true },
    });
    let mut stored = json!({ "v1": {
        "replays": 4, "failure": "no model answered", "notice": "7/notice",
        "checkpoints": [["tool", "b2s="]], "versioned_keys": true,
        "reply": {
            "delivery_id": "7", "posted": 5, "draft": "99", "delivered": "so far",
            "current": piece, "waiting": [batch],
            "may_have_arrived": true, "complete": true, "at_token_limit": true, "for_history": true,
        },
    }});
    for (name, value) in tries.as_object().unwrap() {
        stored["v1"][name] = value.clone();
    }
    assert_eq!(
        compacted(&stored.to_string(), &tries, json!([])).await,
        stored
    );

    let draft = json!({ "content": { "text": text }, "kind": "block", "source": null });
    let sending = |piece: &Value, replaces: u8| json!({ "sending": { "delivery_id": "7", "piece": piece, "replaces": replaces } });
    let edits = json!([
        { "planned": batch }, "started_over", "edit_refused", "ended", "completed", "ended_early",
        sending(&batch, 0), "not_sent", sending(&Value::Null, 0), { "arrived": null },
        sending(&draft, 0), { "arrived": "99" },
        { "planned": piece }, { "planned": batch }, { "planned": draft }, { "withdrawn": 1 },
        sending(&Value::Null, 1), "at_token_limit", "end_awaited",
        { "given_up": "no model answered" }, { "notice": "7/notice" },
        { "checkpoint": ["tool", "b2s="] }, { "checkpoint": ["x", ""] }, { "checkpoint_dropped": "x" },
    ]);
    stored["v1"]["replays"] = json!(0);
    stored["v1"]["reply"]["posted"] = json!(2);
    stored["v1"]["reply"]["delivered"] = json!("b");
    assert_eq!(compacted("", &tries, edits).await, stored);
}
