//! The name under which a chat's state is stored.

use crate::message::Address;

/// Names a chat, or a named session of it. The parts are a JSON array, so no id can forge another name.
pub(crate) fn name_of(address: &Address, session: Option<&str>) -> String {
    let mut parts = vec![
        Some(address.channel()),
        address.account(),
        Some(address.chat()),
        address.thread(),
    ];
    parts.extend(session.map(Some));
    serde_json::Value::from(parts).to_string()
}
