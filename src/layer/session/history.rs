//! The messages that a session remembers.

use std::{ops::Range, sync::Arc};

use crate::message::{Inbound, Message, Part, Role, strip_leading_mention};

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    /// A summary of everything before the exchanges.
    pub(super) summary: Option<String>,
    pub(super) exchanges: Vec<Exchange>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Exchange {
    pub(super) question: Message,
    /// `None` if the chat saw no answer.
    pub(super) answer: Option<Message>,
    pub(super) sources: Vec<Source>,
}

impl History {
    pub(super) fn messages(&self) -> impl Iterator<Item = Message> {
        // Not in the system prompt: it is made of what users wrote.
        let summary = self.summary.iter().map(|summary| {
            Message::user(format!("[Summary of the conversation so far]\n{summary}"))
        });
        summary.chain(
            self.exchanges
                .iter()
                .flat_map(|exchange| exchange.messages().cloned()),
        )
    }

    pub(super) fn size(&self) -> usize {
        self.summary.as_ref().map_or(0, String::len)
            + self.exchanges.iter().map(Exchange::size).sum::<usize>()
    }

    /// Puts their text in the place of the oldest files, until it is within `max_bytes` or has none.
    pub(super) fn shed_files(&mut self, max_bytes: usize) {
        let is_file = |part: &Part| matches!(part, Part::File(_));
        // No others should go for the sake of files that could never stay.
        let too_large = self.exchanges.iter_mut().filter(|it| it.size() > max_bytes);
        too_large.for_each(|exchange| exchange.put_in_words(is_file));
        let mut size = self.size();
        for exchange in &mut self.exchanges {
            if size <= max_bytes {
                return;
            }
            size -= exchange.size();
            exchange.put_in_words(is_file);
            size += exchange.size();
        }
    }

    /// Drops the oldest media, and then the oldest exchanges, until it is within both caps.
    pub(super) fn trim(&mut self, max_exchanges: usize, max_bytes: usize) {
        self.exchanges
            .drain(..self.exchanges.len().saturating_sub(max_exchanges));
        let mut size = self.size();
        for exchange in &mut self.exchanges {
            if size <= max_bytes {
                return;
            }
            size -= exchange.size();
            exchange.put_in_words(is_medium);
            size += exchange.size();
        }
        self.exchanges.retain(|exchange| {
            let keep = size <= max_bytes;
            size -= if keep { 0 } else { exchange.size() };
            keep
        });
    }

    /// Removes a message, and the answer to it, which may quote it. Says whether it was there.
    pub(super) fn unsend(&mut self, id: &str) -> bool {
        let found = self
            .exchanges
            .iter()
            .enumerate()
            .find_map(|(index, exchange)| {
                let source = exchange.sources.iter().position(|source| *source.id == *id);
                Some((index, source?))
            });
        let Some((index, source)) = found else {
            return false;
        };
        let exchange = &mut self.exchanges[index];
        let mut parts = exchange.question.parts().to_vec();
        match (exchange.sources.remove(source).text, parts.first_mut()) {
            (Some(gone), Some(Part::Text(text)))
                if !exchange.sources.is_empty() && text.get(gone.clone()).is_some() =>
            {
                text.replace_range(gone.clone(), "");
                let places = exchange
                    .sources
                    .iter_mut()
                    .filter_map(|source| source.text.as_mut());
                for place in places.filter(|place| place.start >= gone.end) {
                    *place = place.start - gone.len()..place.end.saturating_sub(gone.len());
                }
                (exchange.question, exchange.answer) = (Message::new(Role::User, parts), None);
            }
            _ => drop(self.exchanges.remove(index)),
        }
        true
    }

    /// Whether it is `earlier`, with at most some exchanges added.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        self.summary == earlier.summary && self.exchanges.starts_with(&earlier.exchanges)
    }

    /// The same without its oldest exchanges.
    pub(super) fn without_oldest(&self, exchanges: usize) -> Self {
        Self {
            summary: self.summary.clone(),
            exchanges: self.exchanges[exchanges..].to_vec(),
        }
    }

    /// Whether it has what a provider is most likely to reject: media, and messages that no model
    /// has answered.
    pub(super) fn has_risky_parts(&self) -> bool {
        let is_risky = |exchange: &Exchange| exchange.answer.is_none() || exchange.has(is_medium);
        self.exchanges.iter().any(is_risky)
    }

    pub(super) fn remove_risky_parts(&mut self) {
        self.exchanges.retain(|exchange| exchange.answer.is_some());
        for exchange in &mut self.exchanges {
            exchange.put_in_words(is_medium);
        }
    }
}

impl Exchange {
    pub(super) fn messages(&self) -> impl Iterator<Item = &Message> {
        std::iter::once(&self.question).chain(&self.answer)
    }

    pub(super) fn size(&self) -> usize {
        let size_of_part = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Image(medium) | Part::File(medium) => medium.size(),
            _ => 0,
        };
        self.messages()
            .flat_map(Message::parts)
            .map(|part| size_of::<Part>() + size_of_part(part))
            .sum()
    }

    fn has(&self, is_wanted: fn(&Part) -> bool) -> bool {
        self.question.parts().iter().any(is_wanted)
    }

    /// Replaces those media with their text, or else with a line that says that they were there.
    fn put_in_words(&mut self, is_chosen: fn(&Part) -> bool) {
        if self.has(is_chosen) {
            let parts = self.question.parts().iter().map(|part| match part {
                _ if !is_chosen(part) => part.clone(),
                Part::File(file) => {
                    Part::Text(file.quoted_text().unwrap_or("[A file was here]".into()))
                }
                _ => Part::Text("[An image was here]".into()),
            });
            self.question = Message::new(Role::User, parts);
        }
    }
}

fn is_medium(part: &Part) -> bool {
    matches!(part, Part::Image(_) | Part::File(_))
}

/// One of the platform's messages that a question was made of.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Source {
    pub(super) id: Arc<str>,
    /// Where its text is in the question's first part. `None` if it cannot be taken out by itself.
    pub(super) text: Option<Range<usize>>,
}

impl Source {
    /// The sources of `question`, which the envelope made of `header` and `message`.
    pub(super) fn all_of(message: &Inbound, question: &Message, header: &str) -> Vec<Self> {
        let (Some(Part::Text(whole)), [_, ..]) = (question.parts().first(), message.merged())
        else {
            let whole = |id: &str| Self {
                id: id.into(),
                text: None,
            };
            return message.ids().map(whole).collect();
        };
        let mut from = header.len();
        let mut sources = Vec::new();
        for part in message.merged() {
            // A leading mention or a directive may have been taken out, and an attachment is described
            // elsewhere.
            let words = strip_leading_mention(&part.text, message.bot_name()).trim_start();
            let start = whole[from..].find(words).map(|at| from + at);
            let text = start.map(|start| start..start + words.len());
            from = text.as_ref().map_or(whole.len(), |text| text.end);
            let text = text.filter(|_| part.is_only_text);
            sources.extend(part.id.clone().map(|id| Self { id, text }));
        }
        sources
    }
}
