use std::{fmt, sync::Arc};

use sha2::{Digest, Sha256};

use crate::message::{Inbound, MergedPart};

/// What a request has in common with its repeats and with nothing else. Cloning is cheap.
///
/// Fields keep their boundaries, and an absent field differs from an empty one:
///
/// ```
/// use tower_reply::dedupe::DedupeKey;
///
/// let first = DedupeKey::from_fields([Some("a"), None, Some("b")]);
/// assert_ne!(first, DedupeKey::from_fields([Some("a"), Some("b"), None]));
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DedupeKey(Arc<[u8]>);

// Neither byte occurs in UTF-8, so no field can hold one.
const END_OF_FIELD: u8 = 0xFF;
const ABSENT: u8 = 0xFE;

/// A longer key is replaced by its digest, so that a cap on keys is a cap on memory.
const LONGEST: usize = 192;

impl DedupeKey {
    /// A key of several fields.
    pub fn from_fields<'a>(fields: impl IntoIterator<Item = Option<&'a str>>) -> Self {
        let mut bytes = Vec::with_capacity(64);
        for field in fields {
            bytes.extend_from_slice(field.map_or(&[ABSENT], str::as_bytes));
            bytes.push(END_OF_FIELD);
        }
        if bytes.len() > LONGEST {
            // Ends in a byte that no whole key ends in.
            bytes = [&Sha256::digest(&bytes)[..], &[ABSENT]].concat();
        }
        Self(bytes.into())
    }

    /// The key by which Dedupe and Inbox know a message, or the last message of a merge. It is
    /// `None` if that has neither an id nor an event id.
    pub fn of(message: &Inbound) -> Option<Self> {
        let id = message
            .merged()
            .last()
            .map_or(message.id(), |last| last.id.as_deref());
        Self::in_chat(message, id, message.event_id())
    }

    /// The key of one of the messages that were merged into `message`.
    pub fn of_part(message: &Inbound, part: &MergedPart) -> Option<Self> {
        Self::in_chat(message, part.id.as_deref(), part.event_id.as_deref())
    }

    fn in_chat(message: &Inbound, id: Option<&str>, event_id: Option<&str>) -> Option<Self> {
        let address = message.address();
        let message_id = match event_id {
            Some(_) => None,
            None => Some(id?),
        };
        let fields = [
            Some(address.channel()),
            address.account(),
            message.session(),
            Some(address.chat()),
            address.thread(),
            message_id,
            event_id,
        ];
        // The program chooses the id of a send, so it may equal one of the platform's.
        let own = message.is_send().then_some(Some("send"));
        Some(Self::from_fields(fields.into_iter().chain(own)))
    }

    /// The key as a store keeps it: at most 192 bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl From<&str> for DedupeKey {
    fn from(id: &str) -> Self {
        Self::from_fields([Some(id)])
    }
}

impl From<String> for DedupeKey {
    fn from(id: String) -> Self {
        id.as_str().into()
    }
}

impl From<u64> for DedupeKey {
    fn from(id: u64) -> Self {
        id.to_string().into()
    }
}

impl fmt::Debug for DedupeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self
            .0
            .strip_suffix(&[END_OF_FIELD])
            .unwrap_or(&self.0)
            .split(|byte| *byte == END_OF_FIELD);
        f.debug_list()
            .entries(
                fields.map(|field| (field != [ABSENT]).then(|| String::from_utf8_lossy(field))),
            )
            .finish()
    }
}
