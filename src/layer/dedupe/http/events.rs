//! Finds the events in a JSON body by their ids, and takes some of them out.
//!
//! With a `*` in the pointer, each element there is an event. Without one, the whole body is.

use std::borrow::Cow;

use crate::web::{
    JsonPointer,
    server::{Children, EACH, as_id, place_in, root},
};

/// What tells one event from all others.
type Ids = Vec<String>;

/// The ids of up to `limit` events that have any, in order.
pub(super) fn events(pointer: &JsonPointer, body: &[u8], limit: usize) -> Vec<Ids> {
    let mut events = Vec::new();
    retain_events(pointer, body, |ids| {
        events.extend((events.len() < limit).then_some(ids));
        true
    });
    events
}

/// The body with only the events that `keep` accepts, or `None` if nothing else is left of it.
///
/// It asks about the same events as [`events`] gives. One without an id stays.
pub(super) fn retain_events<'a>(
    pointer: &JsonPointer,
    body: &'a [u8],
    mut keep: impl FnMut(Ids) -> bool,
) -> Option<Cow<'a, [u8]>> {
    let Some(value) = root(body) else {
        return Some(Cow::Borrowed(body));
    };
    Some(match retain(value, &pointer.steps, &mut keep)? {
        Cow::Borrowed(_) => Cow::Borrowed(body),
        Cow::Owned(changed) => Cow::Owned(changed.into_bytes()),
    })
}

/// Gives `value` itself if it is unchanged, and `None` if all of its events were taken out.
fn retain<'a>(
    value: &'a str,
    steps: &[String],
    keep: &mut impl FnMut(Ids) -> bool,
) -> Option<Cow<'a, str>> {
    let unchanged = Cow::Borrowed(value);
    if !steps.iter().any(|step| step == EACH) {
        let mut ids = Vec::new();
        let has_id = collect_ids(value, steps, &mut ids);
        return (!has_id || keep(ids)).then_some(unchanged);
    }
    let (step, rest) = (&steps[0], &steps[1..]);
    match Children::of(value) {
        // An index before a `*` also visits every element, or the others would go unchecked.
        Children::Elements(all) => {
            let kept = all
                .iter()
                .filter_map(|element| retain(element.get(), rest, keep));
            let kept: Vec<_> = kept.collect();
            if kept.len() == all.len() && kept.iter().all(|it| matches!(it, Cow::Borrowed(_))) {
                return Some(unchanged);
            }
            (!kept.is_empty()).then(|| format!("[{}]", kept.join(",")).into())
        }
        children => {
            let Some(child) = children.select(step).pop() else {
                return Some(unchanged);
            };
            let changed = match retain(child, rest, keep) {
                Some(Cow::Borrowed(_)) => return Some(unchanged),
                Some(Cow::Owned(changed)) => changed,
                None if has_other_events(&children, step, rest) => "[]".to_owned(),
                None => return None,
            };
            let place = place_in(value.as_bytes(), child);
            Some(
                [&value[..place.start], &changed, &value[place.end..]]
                    .concat()
                    .into(),
            )
        }
    }
}

/// Whether an array beside the one called `name` holds events too, to judge by their ids.
fn has_other_events(object: &Children, name: &str, steps: &[String]) -> bool {
    let (Children::Fields(fields), [each, to_id @ ..]) = (object, steps) else {
        return false;
    };
    let others = fields.iter().filter(|(other, _)| *other != name);
    let mut elements = others.flat_map(|(_, value)| Children::of(value.get()).select(EACH));
    each == EACH && elements.any(|element| collect_ids(element, to_id, &mut Vec::new()))
}

/// Adds the id at `steps`, and says whether there is one.
///
/// An index names one element, but the others of its array may be events too. So their ids are
/// added as well, or their whole text if they have none.
fn collect_ids(value: &str, steps: &[String], ids: &mut Ids) -> bool {
    let Some((step, rest)) = steps.split_first() else {
        let id = as_id(value);
        return id.map(|id| ids.push(id)).is_some();
    };
    match Children::of(value) {
        Children::Elements(all) => {
            let (named, mut has_id) = (step.parse().ok(), false);
            for (index, element) in all.iter().enumerate() {
                let before = ids.len();
                if collect_ids(element.get(), rest, ids) {
                    has_id |= named == Some(index);
                } else {
                    ids.truncate(before);
                    ids.push(element.get().to_owned());
                }
            }
            has_id
        }
        children => {
            let child = children.select(step).pop();
            child.is_some_and(|child| collect_ids(child, rest, ids))
        }
    }
}
