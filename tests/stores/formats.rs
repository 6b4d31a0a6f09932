//! Every field of the stored values, and what this release makes of those that a later one wrote.

use serde_json::{Value, json};
use tower_reply::{
    failover::HealthRecord,
    inbox::{Change, DeadLetter, InboxStore, LeaseUpdate, NewEntry},
    session::{SessionState, SessionStore},
    store::Lease,
    testing::RecordingSink,
};

use crate::support::*;

/// Adds a field to every struct. An object with one key is an enum's variant.
fn with_new_fields(bytes: &[u8]) -> Vec<u8> {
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
    let mut value: Value = serde_json::from_slice(bytes).unwrap();
    grow(&mut value);
    let grown = value.to_string();
    assert!(grown.starts_with(r#"{"v1":"#) && grown.contains("from_later"));
    grown.into()
}

#[tokio::test(start_paused = true)]
async fn every_format_may_gain_fields() {
    let sink = RecordingSink::new().with_latency(secs(1));
    let world = World::new(&three_pieces(), &sink);
    let process = world.start();
    process.say("a").await;
    process.crash_after(2_000).await;
    tokio::time::sleep(secs(15)).await;
    let lease = world.store.acquire("bot", 1, 1, secs(0), 1).await.unwrap();
    let entry = world.store.read(&lease[0], 0, 1).await.unwrap().remove(0);
    let changes = vec![
        Change::Message(entry.id, with_new_fields(&entry.message).into()),
        Change::Progress(entry.id, with_new_fields(&entry.progress).into()),
    ];
    let written = world.store.write(&lease[0], changes, LeaseUpdate::Keep);
    assert!(written.await.unwrap());
    let _next = world.start();
    world.settle().await;
    assert_eq!(sink.texts(), ["a 1", "a 2", "a 2", "a 3"]);

    let session = world.sessions.load(&chat().into()).await.unwrap();
    let session = session.unwrap().to_bytes();
    let read = SessionState::from_bytes(&with_new_fields(&session));
    assert_eq!(read.unwrap().to_bytes(), session);
    let health = with_new_fields(&HealthRecord::default().to_bytes());
    assert_eq!(
        HealthRecord::from_bytes(&health).unwrap(),
        HealthRecord::default()
    );
}

#[test]
fn a_newer_version_is_told_from_damage_and_nothing_is_quoted() {
    for (bytes, verdict) in [
        (
            r#"{"v2":"secret"}"#,
            "is from a newer release, in version 2 of its format",
        ),
        (r#"{"v1":"secret"}"#, "is damaged"),
        ("secret", "is damaged"),
    ] {
        let session = SessionState::from_bytes(bytes.as_bytes()).unwrap_err();
        assert_eq!(session.to_string(), format!("a stored session {verdict}"));
        let health = HealthRecord::from_bytes(bytes.as_bytes()).unwrap_err();
        assert!(health.to_string().ends_with(verdict), "{health}");
    }
}

fn parsed(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

// An optional field that is renamed reads as absent, so the values below leave none of them out.

#[test]
fn every_field_of_a_session_keeps_its_name() {
    let image = json!({
        "kind": "image", "source": { "url": "https://a.example/b" },
        "media_type": "image/png", "name": "b.png",
    });
    let stored = json!({ "v1": {
        "revision": 2, "summary": "So far.", "tokens": [100, 20], "cost": 0.5,
        "exchanges": [{ "question": [{ "text": "a" }, { "image": image }], "answer": [{ "text": "b" }] }],
        "settings": {
            "think": "high", "verbose": "on", "reasoning": "on", "elevated": "on",
            "model": ["p", "m"], "profile": "work",
        },
        "context_tokens": 120, "compactions": 3, "resets": 4,
        "last_answerer": {
            "model": ["p", "m"], "context_size": 8_000, "profile": ["work", "oauth"],
            "fallback_from": ["q", "n"],
        },
        "last_note": "note", "last_message_id": "7", "last_message_at": 5_000, "updated_at": 6_000,
    }});
    let state = SessionState::from_bytes(stored.to_string().as_bytes()).unwrap();
    assert_eq!(parsed(&state.to_bytes()), stored);
}

#[test]
fn every_field_of_a_profiles_health_keeps_its_name() {
    let stored = json!({ "v1": {
        "version": 1, "generation": 2, "verdicts": 3, "refresh_lease": 4,
        "cooldowns": [{
            "model": "m", "reason": "rate_limit", "failures": 5,
            "failed_at": 6, "until": 7, "not_before": 8, "stamp": 9,
        }],
        "tokens": { "access": "a", "refresh": "r", "refresh_at": 10, "expires_at": 11 },
    }});
    let record = HealthRecord::from_bytes(stored.to_string().as_bytes()).unwrap();
    assert_eq!(parsed(&record.to_bytes()), stored);
}

fn whole_message() -> Value {
    json!({ "v1": { "merged": [], "first": {
        "channel": "test", "account": "42", "chat": "group", "thread": "5",
        "sender": "bob", "sender_name": "Bob", "from_bot": true, "from_owner": true,
        "text": "hi", "ids": ["7", "8"], "event_id": "e8", "session": "work", "bot_name": "bot",
        "sent_at": 5_000, "quotes": [{ "author": "Ann", "text": "earlier" }],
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

#[tokio::test(start_paused = true)]
async fn every_field_of_a_reply_keeps_its_name() {
    let text = json!({ "body": "<b>a</b>", "plain": "a" });
    let mut stored = json!({ "v1": {
        "open_runs": 1, "failed_tries": 2, "due_at_age_ms": 3, "replays": 4,
        "failure": "no model answered", "notice": "7/notice", "checkpoints": [["tool", "b2s="]],
        "reply": {
            "delivery_id": "7", "posted": 5, "draft": "99", "delivered": "so far",
            "current": { "content": { "text": text }, "kind": "block", "source": "**a**" },
            "waiting": [{ "content": { "batch": [text] }, "kind": "tool", "source": "b" }],
            "may_have_arrived": true, "complete": true, "at_token_limit": true, "for_history": true,
        },
    }});
    let world = World::new(
        &three_pieces(),
        &RecordingSink::new().with_latency(secs(60)),
    );
    let entry = NewEntry::new("chat", whole_message().to_string());
    world.store.insert("bot", entry, 1).await.unwrap();
    let leases = world.store.acquire("bot", 1, 1, secs(0), 1).await.unwrap();
    let id = world.store.read(&leases[0], 0, 1).await.unwrap()[0].id;
    let changes = vec![Change::Progress(id, stored.to_string().into())];
    let written = world.store.write(&leases[0], changes, LeaseUpdate::Keep);
    assert!(written.await.unwrap());

    // The run writes it all back, and then waits for the platform to take its notice.
    world.start().crash_after(5_000).await;
    stored["v1"]["open_runs"] = json!(2);
    let entries = world.store.read(&leases[0], 0, 1).await.unwrap();
    assert_eq!(parsed(&entries[0].progress), stored);
}
