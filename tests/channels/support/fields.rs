//! Finds out which fields of a platform's message a receiver reads.

use std::collections::BTreeSet;

use serde_json::Value;
use tower_reply::{Inbound, message::Attachment};

/// The paths of the fields that can change in `sample` with no change to what `receive` makes of it.
/// A path has no indexes, as in `phones.type`.
pub async fn unread(
    sample: &Value,
    receive: impl AsyncFn(Value) -> Vec<Inbound>,
) -> BTreeSet<String> {
    let content = async |message| {
        let content_of = |it: &Inbound| {
            let flags = (it.mentions_bot(), it.is_in_album(), it.kind());
            let files = Vec::from_iter(it.attachments().iter().map(details));
            format!("{:?}", (it.text(), it.quotes(), files, flags))
        };
        Vec::from_iter(receive(message).await.iter().map(content_of))
    };
    let original = content(sample.clone()).await;
    assert_eq!(original.len(), 1, "{sample} is dropped");
    let mut unread = BTreeSet::new();
    for pointer in leaves(sample) {
        let mut changed = sample.clone();
        let leaf = changed.pointer_mut(&pointer).unwrap();
        *leaf = match &*leaf {
            Value::String(text) => format!("{text}x").into(),
            Value::Bool(flag) => (!flag).into(),
            number => (number.as_f64().unwrap() as u64 * 2 + 1).into(),
        };
        if content(changed).await == original {
            let names = pointer
                .split('/')
                .filter(|it| it.starts_with(char::is_alphabetic));
            unread.insert(Vec::from_iter(names).join("."));
        }
    }
    unread
}

fn details(file: &Attachment) -> String {
    let label = (file.kind(), file.name(), file.media_type());
    format!(
        "{:?}",
        (label, file.source(), file.stated_size(), file.duration())
    )
}

/// A JSON pointer to each value that holds no other.
pub fn leaves(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => (0..).map(|index| format!("{index}")).zip(items).collect(),
        _ => return vec![String::new()],
    };
    let below = |(key, child): (String, &Value)| {
        let leaves = leaves(child).into_iter();
        leaves.map(move |rest| format!("/{key}{rest}"))
    };
    children.into_iter().flat_map(below).collect()
}
