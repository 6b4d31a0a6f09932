//! What this release makes of values that a later one wrote.

use serde_json::{Value, json};
use tower_reply::{
    failover::HealthRecord,
    inbox::{Change, InboxStore, Tenure},
    session::{SessionState, SessionStore},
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
    let written = world.store.write(&lease[0], changes, Tenure::Keep);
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
