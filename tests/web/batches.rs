//! Bodies that hold several events.

use serde_json::{Value, json};
use tower_reply::{DebounceLayer, DedupeLayer};

use crate::support::*;

fn events(ids: &[u32]) -> String {
    let events: Vec<_> = ids.iter().map(|id| json!({ "id": id })).collect();
    json!({ "events": events }).to_string()
}

/// What the handler gets of `bodies`, sent one after the other.
async fn handled(pointer: &'static str, bodies: &[String]) -> Vec<String> {
    let (app, log) = echo(&[]);
    let app = app.layer(DedupeLayer::default().for_json(pointer));
    for body in bodies {
        assert_eq!(send(&app, &**body).await.0, 200);
    }
    log.all()
}

#[tokio::test(start_paused = true)]
async fn a_body_is_not_dropped_for_one_of_its_elements() {
    let bodies = [&[3][..], &[3, 4], &[3, 4], &[3]].map(events);
    assert_eq!(handled("/events/0/id", &bodies).await, bodies[..2]);
}

#[tokio::test(start_paused = true)]
async fn with_a_star_each_event_arrives_once() {
    let bodies = [&[3][..], &[3, 4], &[4, 3], &[5, 3, 5, 6], &[], &[]].map(events);
    let expected = [&[3][..], &[4], &[5, 6], &[], &[]].map(events);
    assert_eq!(handled("/events/*/id", &bodies).await, expected);
}

#[tokio::test(start_paused = true)]
async fn an_event_without_an_id_stays_and_no_other_byte_changes() {
    let body = r#"{ "n": 1.50, "events": [{"id": 1}, { "a": "\u00e9" }] }"#.to_owned();
    let rest = r#"{ "n": 1.50, "events": [{ "a": "\u00e9" }] }"#;
    let bodies = [body.clone(), body.clone()];
    assert_eq!(handled("/events/*/id", &bodies).await, [&body, rest]);
}

#[tokio::test(start_paused = true)]
async fn stars_nest_as_whatsapps_messages_do() {
    let change = |ids: &[&str]| {
        let messages: Vec<_> = ids.iter().map(|id| json!({ "id": id })).collect();
        json!({ "field": "messages", "value": { "messages": messages } })
    };
    let receipt = json!({ "field": "messages", "value": { "statuses": [{ "id": "a" }] } });
    let body =
        |changes: &[Value]| json!({ "entry": [{ "id": "1", "changes": changes }] }).to_string();
    let bodies = [
        body(&[change(&["a"])]),
        body(&[change(&["a"]), change(&["a", "b"]), receipt.clone()]),
        body(&[change(&["b"]), change(&["a"])]),
    ];
    assert_eq!(
        handled("/entry/*/changes/*/value/messages/*/id", &bodies).await,
        [bodies[0].clone(), body(&[change(&["b"]), receipt])]
    );
}

#[tokio::test(start_paused = true)]
async fn another_list_of_events_is_not_dropped_with_those_that_were_seen() {
    let body = |messages: Value, (name, other): (&str, Value)| {
        json!({ "messages": messages, name: [other] }).to_string()
    };
    let (contact, status) = (
        ("contacts", json!({ "wa_id": "7" })),
        ("statuses", json!({ "id": "s" })),
    );
    let bodies =
        [contact.clone(), contact, status.clone()].map(|other| body(json!([{ "id": "a" }]), other));
    assert_eq!(
        handled("/messages/*/id", &bodies).await,
        [bodies[0].clone(), body(json!([]), status)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_batch_waits_for_a_running_call_that_has_one_of_its_events() {
    for (statuses, expected) in [
        (&[][..], vec![events(&[3]), events(&[4])]),
        (&[500], vec![events(&[3, 4])]),
    ] {
        let (app, completed) = completing(statuses);
        let app = app.layer(DedupeLayer::default().for_json("/events/*/id"));
        let (_, batch) = tokio::join!(
            send(&app, events(&[3])),
            send_after(1000, &app, events(&[3, 4]))
        );
        assert_eq!((batch.0, completed.all()), (200, expected));
    }
}

#[tokio::test(start_paused = true)]
async fn too_many_events_are_refused() {
    let (app, log) = echo(&[]);
    let app = app.layer(DedupeLayer::default().for_json("/events/*/id"));
    let ids = Vec::from_iter(0..=5_000);
    let refusal = (413, "the request has more than 5000 events".into());
    assert_eq!(send(&app, events(&ids)).await, refusal);
    assert_eq!(send(&app, events(&ids[1..])).await.0, 200);
    assert_eq!(log.all().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn debounce_loses_no_event_of_a_body_with_two_peoples() {
    let event = |from, text| json!({ "from": from, "text": text });
    let bodies = [
        json!({ "events": [event("ann", "a"), event("bob", "x")] }),
        json!({ "events": [event("ann", "b"), event("bob", "y")] }),
        json!({ "events": [event("ann", "c")] }),
    ];
    let bodies = bodies.map(|body| body.to_string());
    for (text, from) in [
        ("/events/0/text", "/events/0/from"),
        ("/events/*/text", "/events/*/from"),
    ] {
        let (app, log) = echo(&[]);
        let app = app.layer(DebounceLayer::default().for_json(text, [from]));
        tokio::join!(
            send(&app, &*bodies[0]),
            send_after(1, &app, &*bodies[1]),
            send_after(2, &app, &*bodies[2])
        );
        assert_eq!(log.all(), bodies);
    }
}
