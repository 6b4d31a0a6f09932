//! Decides which requests can be merged without losing any of their content.

use bytes::Bytes;
use http::Request;

use crate::web::{
    JsonPointer,
    server::{Children, EACH, KeyDigest, root},
};

/// Fields that number, date or sign a message, and say nothing of its content.
const METADATA: &[&str] = &[
    "id",
    "message_id",
    "messageId",
    "client_msg_id",
    "update_id",
    "event_id",
    "eventId",
    "webhookEventId",
    "ts",
    "event_ts",
    "event_time",
    "date",
    "timestamp",
    "replyToken",
    "quoteToken",
    "markAsReadToken",
];

/// What is left of a pointer, from some value on.
type Steps<'a> = &'a [String];

/// A digest of all that a merge would keep of the last request only.
///
/// That is the route and the body, less the text, the `ignored` fields, and the metadata at the top
/// or beside the text.
pub(super) fn shape(request: &Request<Bytes>, text: &JsonPointer, ignored: &[JsonPointer]) -> u128 {
    let mut digest = KeyDigest::default().with([request.method().as_str(), request.uri().path()]);
    let ignored: Vec<_> = ignored.iter().map(|pointer| &pointer.steps[..]).collect();
    if let Some(value) = root(request.body()) {
        add(&mut digest, value, Some(&text.steps), &ignored, true);
    }
    digest.into_number()
}

fn add(digest: &mut KeyDigest, value: &str, text: Option<Steps>, ignored: &[Steps], is_top: bool) {
    if text.is_some_and(<[_]>::is_empty) {
        return;
    }
    // Only values on the path of a pointer are parsed, so the pointers bound the recursion.
    let children = match text.is_some() || !ignored.is_empty() {
        true => Children::of(value),
        false => Children::None,
    };
    let (is_array, children): (_, Vec<_>) = match children {
        Children::Fields(all) => (false, all.into_iter().collect()),
        Children::Elements(all) => (
            true,
            (0..).map(|at: usize| at.to_string()).zip(all).collect(),
        ),
        Children::None => return digest.add(value),
    };
    let has_metadata = is_top || text.is_some_and(|steps| steps.len() == 1);

    digest.add(if is_array { "[" } else { "{" });
    for (name, child) in children {
        let child = child.get();
        let text = text.and_then(|steps| within(steps, &name, is_array));
        let ignored = ignored
            .iter()
            .filter_map(|steps| within(steps, &name, is_array));
        let ignored: Vec<_> = ignored.collect();
        // An object under such a name is content, like a `date` with a start and an end.
        let is_metadata =
            has_metadata && METADATA.contains(&&*name) && !child.starts_with(['{', '[']);
        if !is_metadata && !ignored.iter().any(|steps| steps.is_empty()) {
            digest.add(format!("/{name}"));
            add(digest, child, text, &ignored, false);
        }
    }
    digest.add("");
}

/// What is left of `steps` inside the child `name`, if they lead there.
fn within<'a>(steps: Steps<'a>, name: &str, is_array: bool) -> Option<Steps<'a>> {
    let (step, rest) = steps.split_first()?;
    (step == name || (is_array && step == EACH)).then_some(rest)
}
