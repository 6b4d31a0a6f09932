//! The messages that a session remembers.

use std::{ops::Range, sync::Arc};

use super::rounds::Round;
use crate::message::{Inbound, Message, Part, Role, strip_leading_mention};

const UNSENT: &str = "[A message that its sender has taken back]";
const DATA_UNSENT: &str = "[The arguments and the result were removed with the message.]";
const DATA_FOR_OWNERS: &str = "[Only an owner may know the arguments and the result.]";
const RESULT_REFUSED: &str = "[The result cannot be shown.]";

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    /// A summary of everything before the exchanges.
    pub(super) summary: Option<String>,
    pub(super) exchanges: Vec<Exchange>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Exchange {
    pub(super) question: Message,
    pub(super) rounds: Vec<Round>,
    /// What the chat saw after the last round, if anything.
    pub(super) answer: Option<Message>,
    pub(super) sources: Vec<Source>,
    /// Only owners may know the arguments and the results of its calls.
    pub(super) is_for_owners: bool,
    /// The stored message that it answers, if it has rounds. A later run has the same rounds.
    pub(super) message_id: Option<Arc<str>>,
}

impl History {
    pub(super) fn messages(&self) -> impl Iterator<Item = Message> {
        // Not in the system prompt: it is made of what users wrote.
        let summary = self.summary.iter().map(|summary| {
            Message::user(format!("[Summary of the conversation so far]\n{summary}"))
        });
        summary.chain(self.exchanges.iter().flat_map(Exchange::messages))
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

    /// Past `max_bytes`, shrinks the oldest results until it is within half of that. One at a time,
    /// every prompt would start differently. The latest exchange's stay, unless it could never fit.
    pub(super) fn shed_results(&mut self, max_bytes: usize) {
        let too_large = self.exchanges.iter_mut().filter(|it| it.size() > max_bytes);
        too_large.for_each(Exchange::shrink_results);
        let mut size = self.size();
        if size <= max_bytes {
            return;
        }
        let earlier = self.exchanges.len().saturating_sub(1);
        for exchange in &mut self.exchanges[..earlier] {
            if size <= max_bytes / 2 {
                return;
            }
            size -= exchange.size();
            exchange.shrink_results();
            size += exchange.size();
        }
    }

    /// Drops the oldest media and long results, and then the oldest exchanges, until it is within both caps.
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
            exchange.shrink_results();
            size += exchange.size();
        }
        self.exchanges.retain(|exchange| {
            let keep = size <= max_bytes;
            size -= if keep { 0 } else { exchange.size() };
            keep
        });
    }

    /// Removes a message, and the answer to it, which may quote it. Says whether it was there.
    ///
    /// Its calls may quote it too, but their effects stand. So only their names are left.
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
            _ if exchange.rounds.is_empty() => {
                self.exchanges.remove(index);
                return true;
            }
            _ => {
                (exchange.question, exchange.answer) = (Message::user(UNSENT), None);
                exchange.sources.clear();
            }
        }
        for round in &mut exchange.rounds {
            round.omit_words();
            round.omit_data(DATA_UNSENT);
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

    /// Whether it has what a provider is most likely to reject: media, and messages and results that
    /// no model has answered.
    pub(super) fn has_risky_parts(&self) -> bool {
        let is_risky = |exchange: &Exchange| exchange.answer.is_none() || exchange.has(is_medium);
        self.exchanges.iter().any(is_risky)
    }

    pub(super) fn remove_risky_parts(&mut self) {
        // The model must know of an effect, or it would bring it about again.
        self.exchanges
            .retain(|exchange| exchange.answer.is_some() || !exchange.rounds.is_empty());
        for exchange in &mut self.exchanges {
            exchange.put_in_words(is_medium);
            if let (Some(last), None) = (exchange.rounds.last_mut(), &exchange.answer) {
                last.omit_results(RESULT_REFUSED);
            }
        }
    }
}

impl Exchange {
    fn messages(&self) -> impl Iterator<Item = Message> {
        let rounds = self.rounds.iter().flat_map(Round::messages);
        let asked = [self.question.clone()].into_iter().chain(rounds);
        asked.chain(self.answer.clone())
    }

    /// Whether a run of the stored message `id` wrote it, with calls.
    pub(super) fn is_run_of(&self, id: Option<&Arc<str>>) -> bool {
        id.is_some() && self.message_id.as_ref() == id
    }

    /// Takes out what only owners may know. The words that the chat saw stay.
    pub(super) fn hide_owners_data(&mut self) {
        for round in self.rounds.iter_mut().filter(|_| self.is_for_owners) {
            round.omit_data(DATA_FOR_OWNERS);
        }
    }

    fn shrink_results(&mut self) {
        self.rounds.iter_mut().for_each(Round::shrink);
    }

    pub(super) fn size(&self) -> usize {
        let size_of_part = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Image(medium) | Part::File(medium) => medium.size(),
            _ => 0,
        };
        let messages = [&self.question].into_iter().chain(&self.answer);
        let parts = messages.flat_map(Message::parts);
        let sizes = parts.map(|part| size_of::<Part>() + size_of_part(part));
        sizes.chain(self.rounds.iter().map(Round::size)).sum()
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
        // Its id is not the platform's.
        if message.is_send() {
            return Vec::new();
        }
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
