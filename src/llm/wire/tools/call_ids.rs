use std::collections::{HashSet, VecDeque};

use sha2::{Digest, Sha256};

use crate::message::Tool;

/// Mistral takes no other length, and every API takes this one.
const SHORT_ID: usize = 9;

/// Gives the calls of one request ids that fit, and that no two share.
///
/// Servers repeat ids or give none, and after a failover an id is another provider's. A new id
/// depends only on the calls before it, so a longer conversation starts as the shorter one did.
pub(in crate::llm) struct CallIds {
    fits: fn(&str) -> bool,
    used: HashSet<String>,
    unanswered: VecDeque<String>,
}

impl CallIds {
    /// Keeps the ids that `fit`, since a server may know its own by them.
    pub(in crate::llm) fn new(fits: fn(&str) -> bool) -> Self {
        Self {
            fits,
            used: HashSet::new(),
            unanswered: VecDeque::new(),
        }
    }

    /// Whether `id` has up to `MAX` letters, digits, `_` and `-`.
    pub(in crate::llm) fn is_plain<const MAX: usize>(id: &str) -> bool {
        (1..=MAX).contains(&id.len()) && id.chars().all(Tool::is_name_char)
    }

    /// Whether `id` has the form of those that are made here.
    #[cfg(feature = "openai")]
    pub(in crate::llm) fn is_short(id: &str) -> bool {
        id.len() == SHORT_ID && id.chars().all(|c| c.is_ascii_alphanumeric())
    }

    /// The id of the next call, which came as `own`.
    pub(in crate::llm) fn for_call(&mut self, own: &str) -> String {
        let mut id = own.to_owned();
        if !(self.fits)(&id) {
            id = self.derived_from(&id);
        }
        while self.used.contains(&id) {
            id = self.derived_from(&id);
        }
        self.used.insert(id.clone());
        self.unanswered.push_back(id.clone());
        id
    }

    /// The id of the next result. Results come [in the order](super::pair_calls) of their calls.
    pub(in crate::llm) fn for_result(&mut self) -> String {
        self.unanswered.pop_front().unwrap_or_default()
    }

    fn derived_from(&self, id: &str) -> String {
        let digest = Sha256::digest(format!("{} {id}", self.used.len()));
        let digit = |byte: &u8| char::from_digit(u32::from(byte % 36), 36);
        digest[..SHORT_ID].iter().filter_map(digit).collect()
    }
}
