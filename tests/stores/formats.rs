//! Every field of a session and of a profile's health, and what this release makes of those that a later one wrote.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::{Value, json};
use tower_reply::{
    failover::HealthRecord,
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
async fn both_formats_may_gain_fields() {
    let world = World::new(&three_pieces(), &RecordingSink::new());
    let process = world.start();
    process.say("a").await;
    world.settle().await;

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
        "exchanges": [
            { "question": [{ "text": "a" }, { "image": image }], "answer": [{ "text": "b" }] },
            {
                "question": [{ "text": "c" }], "answer": null, "is_for_owners": true, "message_id": "7",
                "rounds": [{ "words": "d", "calls": [
                    { "id": "1", "name": "book", "arguments": "{}", "result": "full", "status": "failed" },
                ] }],
            },
        ],
        "truncation": [100, [400, 1]], "files": 2, "tools": 3,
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

fn head() -> Value {
    json!({ "v2": {
        "stamp": 7, "has_summary": true,
        "exchanges": [{ "start": 4, "end": 5 }, { "start": 2, "end": 3 }],
        "session": { "revision": 2, "exchanges": [], "settings": {}, "compactions": 0, "resets": 0 },
    }})
}

/// The second exchange has content of kinds that only a later release knows.
fn parts() -> HashMap<String, Bytes> {
    let image = json!({ "kind": "image", "source": { "base64": "" }, "media_type": "image/png" });
    let known = json!({ "v1": {
        "question": [{ "text": "a" }, { "image": image, "bytes_in": "media:1" }],
        "answer": [{ "text": "b" }], "media": ["media:1"],
    }});
    let later = json!({ "v1": {
        "question": [{ "video": {}, "bytes_in": "media:2", "text": "[a.mp4]" }, { "tap": "yes" }],
        "votes": [{ "for": "yes" }], "answer": null, "media": ["media:2"],
    }});
    let parts = [
        ("summary", "So far.".into()),
        ("exchange:4", known.to_string()),
        ("exchange:2", later.to_string()),
        ("media:1", "PNG".into()),
        ("media:2", "MP4".into()),
    ];
    parts.map(|(name, text)| (name.into(), text.into())).into()
}

#[test]
fn a_session_in_parts_keeps_its_names_and_content_of_later_kinds() {
    let state = SessionState::from_parts(head().to_string().as_bytes(), parts()).unwrap();
    let whole = &parsed(&state.to_bytes())["v1"];
    assert_eq!(whole["summary"], "So far.");
    let [known, later] = [0, 1].map(|index| &whole["exchanges"][index]["question"]);
    assert_eq!(known[1]["image"]["source"], json!({ "base64": "UE5H" }));
    let unknown = "[Something was here that cannot be shown]";
    assert_eq!(*later, json!([{ "text": "[a.mp4]" }, { "text": unknown }]));

    let saved = state.to_parts(Some(7));
    assert_eq!((saved.written, saved.removed), (vec![], Some(vec![])));
    let runs = &parsed(&saved.head)["v2"]["exchanges"];
    assert_eq!(*runs, head()["v2"]["exchanges"]);
}

#[test]
fn a_session_that_lacks_a_part_is_damaged() {
    let error = |head: &Value, parts| {
        let read = SessionState::from_parts(head.to_string().as_bytes(), parts);
        read.unwrap_err().to_string()
    };
    for name in ["summary", "exchange:2", "media:1"] {
        let mut parts = parts();
        parts.remove(name);
        assert_eq!(error(&head(), parts), "a stored session is damaged");
    }
    let mut endless = head();
    endless["v2"]["exchanges"][0]["end"] = u64::MAX.into();
    assert!(error(&endless, parts()).ends_with("is damaged"));
    assert!(error(&json!({ "v2": 1 }), parts()).ends_with("is damaged"));
    assert!(error(&json!({ "v3": 1 }), parts()).contains("from a newer release"));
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
