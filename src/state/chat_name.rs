//! The name under which a chat's state is stored.

use serde_json::Value;

use crate::message::Address;

/// Names a chat or thread, or a named session of it, in a store. The parts are a JSON array, so no id
/// can forge another name, whatever is appended to it.
pub fn chat_key(address: &Address, session: Option<&str>) -> String {
    let mut parts = vec![
        Some(address.channel()),
        address.account(),
        Some(address.chat()),
        address.thread(),
    ];
    parts.extend(session.map(Some));
    Value::from(parts).to_string()
}

/// What the [keys](chat_key) of all the threads and sessions of a chat start with, and no other's.
pub fn chat_prefix(address: &Address) -> String {
    let (channel, chat) = (Value::from(address.channel()), Value::from(address.chat()));
    format!("[{channel},{},{chat},", Value::from(address.account()))
}
