//! Which bodies Debounce merges.

use serde_json::{Value, json};
use tower_reply::{DebounceLayer, debounce::HttpDebounceLayer};

use crate::support::*;

/// What the handler gets of two bodies that are sent in quick succession.
async fn handled(layer: HttpDebounceLayer, bodies: &[Value; 2]) -> Vec<Value> {
    let (app, log) = echo(&[]);
    let app = app.layer(layer);
    let [first, second] = bodies.each_ref().map(Value::to_string);
    let (first, second) = tokio::join!(send(&app, first), send_after(100, &app, second));
    assert_eq!((first.0, second.0), (200, 200));
    let parse = |body: &String| serde_json::from_str(body).unwrap();
    log.all().iter().map(parse).collect()
}

/// Two messages of one chat, each with some more fields beside its text.
fn messages(more: [Value; 2]) -> [Value; 2] {
    let mut texts = ["a", "b"].into_iter();
    more.map(|mut message| {
        (message["chat"], message["text"]) = (7.into(), texts.next().into());
        json!({ "message": message })
    })
}

fn by_chat() -> HttpDebounceLayer {
    DebounceLayer::default().for_json("/message/text", ["/message/chat"])
}

#[tokio::test(start_paused = true)]
async fn bodies_that_differ_in_content_arrive_whole_and_in_order() {
    for more in [
        [json!({ "photo": "a.jpg" }), json!({})],
        [json!({}), json!({ "photo": "a.jpg" })],
        [json!({ "photo": "a.jpg" }), json!({ "photo": "b.jpg" })],
        [
            json!({ "photo": { "id": 1 } }),
            json!({ "photo": { "id": 2 } }),
        ],
        [
            json!({ "date": { "day": 1 } }),
            json!({ "date": { "day": 2 } }),
        ],
        [json!({ "reply_to": null }), json!({ "reply_to": 5 })],
        [json!({ "a": [] }), json!({ "a": {} })],
    ] {
        let bodies = messages(more);
        assert_eq!(handled(by_chat(), &bodies).await, bodies);
    }
}

#[tokio::test(start_paused = true)]
async fn each_name_on_the_documented_list_may_differ_at_the_top_or_beside_the_text() {
    let manual = include_str!("../../docs/existing-services.md");
    let list = manual.split_once("\n\n> `id`").unwrap().1;
    let list = format!("`id`{}", list.split_once("\n\n").unwrap().0);
    let names: Vec<_> = list.split('`').skip(1).step_by(2).collect();
    assert_eq!(names.len(), 16);
    for name in names {
        let mut bodies = messages([json!({ name: 1 }), json!({ name: "2" })]);
        bodies[0][name] = 3.into();
        let mut merged = bodies[1].clone();
        merged["message"]["text"] = "a\nb".into();
        assert_eq!(handled(by_chat(), &bodies).await, [merged]);
    }
}

#[tokio::test(start_paused = true)]
async fn fields_that_the_user_lists_may_differ() {
    let more = |n| json!({ "blocks": [{ "id": n, "kind": "text" }], "trace": n });
    let bodies = messages([more(1), more(2)]);
    let partly = by_chat().with_ignored(["/message/blocks/*/id"]);
    assert_eq!(handled(partly, &bodies).await, bodies);

    let wholly = by_chat()
        .with_ignored(["/message/blocks/*/id"])
        .with_ignored(["/message/trace"]);
    let mut merged = bodies[1].clone();
    merged["message"]["text"] = "a\nb".into();
    assert_eq!(handled(wholly, &bodies).await, [merged]);
}
