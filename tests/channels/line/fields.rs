//! Every kind of message in LINE's spec, and every field of it, is read or listed as having no content.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::support::fields::{leaves, unread};

/// Tokens, ids that mean nothing to a model, the place in an album, and how a thing is drawn.
const WITHOUT_CONTENT: [&str; 13] = [
    "contentProvider.previewImageUrl",
    "contentProvider.type",
    "emojis.emojiId",
    "emojis.productId",
    "id",
    "imageSet.id",
    "imageSet.index",
    "imageSet.total",
    "markAsReadToken",
    "mention.mentionees.type",
    "mention.mentionees.userId",
    "quoteToken",
    "stickerResourceType",
];

/// News of the account or the chat, in which nobody says anything.
const EVENTS_WITHOUT_CONTENT: [&str; 15] = [
    "accountLink",
    "activated",
    "beacon",
    "botResumed",
    "botSuspended",
    "deactivated",
    "delivery",
    "join",
    "leave",
    "memberJoined",
    "memberLeft",
    "membership",
    "module",
    "unfollow",
    "videoPlayComplete",
];

fn samples() -> Vec<Value> {
    let own = json!({ "type": "line" });
    let external = json!({
        "type": "external", "originalContentUrl": "https://example.org/a", "previewImageUrl": "https://example.org/b",
    });
    let mention =
        json!({ "type": "user", "index": 7, "length": 9, "userId": "U2", "isSelf": false });
    let mut samples = vec![
        json!({
            "type": "text", "text": "(love) @Bob /new", "quoteToken": "q", "quotedMessageId": "5",
            "emojis": [{ "index": 0, "length": 6, "productId": "p", "emojiId": "001" }],
            "mention": { "mentionees": [mention] },
        }),
        json!({ "type": "file", "fileName": "a.pdf", "fileSize": 2_138 }),
        json!({ "type": "location", "title": "Pier", "address": "1 Beach Road", "latitude": 13.5, "longitude": 100.5 }),
        json!({
            "type": "sticker", "packageId": "4", "stickerId": "7", "stickerResourceType": "MESSAGE",
            "keywords": ["hi"], "text": "Morning", "quoteToken": "q", "quotedMessageId": "5",
        }),
    ];
    for provider in [own, external] {
        let album = json!({ "id": "E005", "index": 1, "total": 2 });
        samples.extend([
            json!({ "type": "image", "contentProvider": provider, "imageSet": album, "quoteToken": "q" }),
            json!({ "type": "video", "contentProvider": provider, "duration": 60_000, "quoteToken": "q" }),
            json!({ "type": "audio", "contentProvider": provider, "duration": 60_000 }),
        ]);
    }
    for sample in &mut samples {
        (sample["id"], sample["markAsReadToken"]) = ("1".into(), "m".into());
    }
    samples
}

fn postback() -> Value {
    json!({ "data": "room=12", "params": { "date": "2027-01-05" } })
}

async fn read(kind: &str, content: Value) -> Vec<Inbound> {
    let mut event = event(1, "U1");
    (event["type"], event[kind]) = (kind.into(), content);
    receive(&line(&FakeHttp::new(success)), [event]).await
}

#[tokio::test(start_paused = true)]
async fn each_field_is_read_or_has_no_content() {
    let mut all = unread(&postback(), async |it| read("postback", it).await).await;
    for sample in samples() {
        let text = read("message", sample.clone()).await[0].text().to_owned();
        assert!(!text.contains("Unsupported"), "{text}");
        all.extend(unread(&sample, async |it| read("message", it).await).await);
    }
    assert_eq!(Vec::from_iter(all), WITHOUT_CONTENT);
    for kind in EVENTS_WITHOUT_CONTENT {
        assert!(read(kind, json!({})).await.is_empty(), "{kind}");
    }
}

#[derive(Default)]
struct Schema {
    fields: BTreeSet<String>,
    references: BTreeSet<String>,
    /// The schema of each value of its `type`.
    kinds: BTreeMap<String, String>,
}

/// Reads the spec's YAML by its indentation.
fn schemas() -> BTreeMap<String, Schema> {
    let folder = std::env::var("TOWER_REPLY_SPECS").expect("set TOWER_REPLY_SPECS");
    let spec = std::fs::read_to_string(format!("{folder}/line-webhook.yml")).unwrap();
    let (mut schemas, mut path) = (BTreeMap::<_, Schema>::new(), Vec::<(usize, &str)>::new());
    for line in spec.lines() {
        let entry = line.trim_start_matches([' ', '-']);
        let Some((key, value)) = entry.split_once(':').filter(|_| !entry.starts_with('#')) else {
            continue;
        };
        let depth = line.len() - entry.len();
        path.retain(|(above, _)| *above < depth);
        if let [
            (_, "components"),
            (_, "schemas"),
            (_, name),
            ..,
            (_, parent),
        ] = path[..]
        {
            let schema = schemas.entry(name.to_owned()).or_default();
            let target = value
                .rsplit('/')
                .next()
                .unwrap()
                .trim_matches(['"', '\'', ' ']);
            match (parent, key.trim_matches('"')) {
                ("properties", field) => schema.fields.extend([field.into()]),
                ("mapping", kind) => schema.kinds.extend([(kind.into(), target.into())]),
                (_, "$ref") => schema.references.extend([target.into()]),
                _ => {}
            }
        }
        path.push((depth, key));
    }
    schemas
}

/// The fields of a schema, and of all that it is made of.
fn fields_of(schemas: &BTreeMap<String, Schema>, name: &str) -> BTreeSet<String> {
    let (mut waiting, mut seen, mut fields) = (vec![name], BTreeSet::new(), BTreeSet::new());
    while let Some(name) = waiting.pop() {
        if seen.insert(name) {
            let schema = &schemas[name];
            let kinds = schema.kinds.values().filter(|_| name != "MessageContent");
            waiting.extend(schema.references.iter().chain(kinds).map(String::as_str));
            fields.extend(schema.fields.clone());
        }
    }
    fields
}

#[test]
#[ignore = "needs TOWER_REPLY_SPECS"]
fn the_samples_have_every_kind_and_field_of_the_spec() {
    let schemas = schemas();
    let names_in = |samples: Vec<Value>| {
        let pointers = samples.iter().flat_map(leaves).collect::<String>();
        let names = pointers
            .split('/')
            .filter(|it| it.starts_with(char::is_alphabetic));
        BTreeSet::from_iter(names.map(str::to_owned))
    };
    let kinds = &schemas["MessageContent"].kinds;
    assert_eq!(kinds.len(), 7);
    for (kind, schema) in kinds {
        let mut samples = samples();
        samples.retain(|sample| sample["type"] == **kind);
        assert_eq!(names_in(samples), fields_of(&schemas, schema), "{kind}");
    }
    assert!(names_in(vec![postback()]).is_superset(&fields_of(&schemas, "PostbackContent")));

    let events = schemas["Event"].kinds.keys().map(String::as_str);
    let others = events.filter(|kind| !["follow", "message", "postback", "unsend"].contains(kind));
    assert_eq!(Vec::from_iter(others), EVENTS_WITHOUT_CONTENT);
}
