//! A group's message as it is stored.

use serde::{Deserialize, Serialize};

use crate::{
    message::{Inbound, Quote, QuoteKind, forged_header::without_tag},
    util::prefix,
};

/// Above what a platform lets a person type in one message, in any script.
const MAX_TEXT: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Several, if it is a burst.
    pub(super) ids: Vec<String>,
    author_id: String,
    author: Option<String>,
    text: String,
}

impl Entry {
    /// Its files are only named: a mention would otherwise fetch all that the group has posted.
    pub(super) fn of(message: &Inbound) -> Self {
        let forwards = message.quotes().iter();
        let forwards = forwards.filter(|quote| quote.kind == QuoteKind::Forward);
        let forwards = forwards.map(|quote| {
            let author = without_tag(quote.author.as_deref().unwrap_or("someone else"));
            let words = quote.text.trim_end_matches(Quote::FILES_ATTACHED).trim();
            format!("(forwards from {author}) {words}")
        });
        let files = message.attachments().iter().map(|file| match file.name() {
            Some(name) => format!("[Not shown to you: {} {name}]", file.kind()),
            None => format!("[Not shown to you: {}]", file.kind()),
        });
        let typed = Some(message.text().to_owned()).filter(|text| !text.is_empty());
        let lines: Vec<_> = typed.into_iter().chain(forwards).chain(files).collect();
        let mut text = lines.join("\n");
        if text.len() > MAX_TEXT {
            let end = prefix(&text, MAX_TEXT).len();
            text.replace_range(end.., "\n[Not shown to you: the rest]");
        }
        Self {
            ids: message.ids().map(Into::into).collect(),
            author_id: message.sender().id().into(),
            author: message.sender().name().map(Into::into),
            text,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.text.len() + self.author.as_ref().map_or(0, String::len)
    }

    pub(super) fn has_same_ids(&self, other: &Self) -> bool {
        !self.ids.is_empty() && self.ids == other.ids
    }

    pub(super) fn into_quote(mut self) -> Quote {
        let mut quote = Quote::new(self.author, self.text).with_author_id(self.author_id);
        // With the id of one part, a burst would be taken for a repeat of that part.
        quote.message_id = self.ids.pop().filter(|_| self.ids.is_empty());
        quote.with_kind(QuoteKind::Earlier)
    }
}
