//! Writes people's names, so that none can forge a header or pass for another person.

use std::{collections::HashMap, fmt::Write};

use sha2::{Digest, Sha256};

use crate::message::{
    Inbound, Quote,
    forged_header::{is_invisible, unbracket, without_tag},
};

const LONGEST_NAME: usize = 64;

/// The people whom one message names.
pub(super) struct Names<'a> {
    message: &'a Inbound,
    /// In a group, or where the message has two people with one name.
    needs_tags: bool,
}

impl<'a> Names<'a> {
    pub(super) fn of(message: &'a Inbound) -> Self {
        let sender = message.sender();
        let has_namesakes = || {
            let mut ids = HashMap::from([(sender.name(), Some(sender.id()))]);
            let mut named = message.quotes().iter().filter(|it| it.author.is_some());
            named.any(|quote| {
                let id = quote.author_id.as_deref();
                *ids.entry(quote.author.as_deref()).or_insert(id) != id && id.is_some()
            })
        };
        let needs_tags = message.is_group() || (!message.quotes().is_empty() && has_namesakes());
        Self {
            message,
            needs_tags,
        }
    }

    pub(super) fn push_sender(&self, text: &mut String) {
        let sender = self.message.sender();
        self.push(text, sender.name(), Some(sender.id()), sender.id());
    }

    pub(super) fn push_author(&self, text: &mut String, quote: &Quote, unnamed: &str) {
        let (name, id) = (quote.author.as_deref(), quote.author_id.as_deref());
        self.push(text, name, id, unnamed);
    }

    /// The tag comes from the id, which nobody can choose. The id itself may be a phone number.
    fn push(&self, text: &mut String, name: Option<&str>, id: Option<&str>, unnamed: &str) {
        let name = name.filter(|name| !name.trim().is_empty());
        push_label(text, &without_tag(name.unwrap_or(unnamed)));
        if let Some(id) = id.filter(|_| self.needs_tags) {
            let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(id).into();
            let _ = write!(text, " #{:08x}", u32::from_be_bytes([a, b, c, d]));
        }
    }
}

/// Appends a name that a user chose, cleaned so that it can neither end this envelope nor start another.
pub(super) fn push_label(text: &mut String, name: &str) {
    let is_gap = |c: char| c.is_whitespace() || c.is_control();
    // The joiners are part of how emoji and Persian are spelt.
    let is_kept = |&c: &char| !is_invisible(c) || matches!(c, '\u{200c}' | '\u{200d}' | '\u{fe0f}');
    let words = name.split(is_gap).filter(|word| !word.is_empty());
    let spaced = words.flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let kept = spaced.skip(1).filter(is_kept).take(LONGEST_NAME);
    text.extend(kept.map(unbracket));
}
