//! Reads events field by field, so that one field of an odd shape costs only itself.

use serde_json::Value;

/// A string that is not blank.
pub(super) fn words(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

/// The same, to keep.
pub(super) fn owned(value: &Value) -> Option<String> {
    words(value).map(str::to_owned)
}

/// An id, which is safe in a path.
pub(super) fn id(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| is_id(text))
}

/// The name that a user is shown under. `member` is their profile in the server.
pub(super) fn display_name<'a>(user: &'a Value, member: &'a Value) -> Option<&'a str> {
    let names = [&member["nick"], &user["global_name"], &user["username"]];
    names.into_iter().find_map(words).map(str::trim)
}

pub(super) fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
