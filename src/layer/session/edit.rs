//! Changes that a platform reports: a message was unsent, or a chat has a new id.

use std::{mem, ops::Range, sync::Arc};

use super::{
    SessionKey, SessionState,
    layer::Config,
    state::{History, new_cache_key},
};
use crate::message::{
    Address, Error, Inbound, InboundKind, Message, Part, Role, strip_leading_mention,
};

/// One of the platform's messages that a question was made of.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Source {
    pub(super) id: Arc<str>,
    /// Where its text is in the question's first part. `None` if it cannot be taken out by itself.
    pub(super) text: Option<Range<usize>>,
}

impl Source {
    /// Those of `message`, which the envelope has made into `question`, behind `header`.
    pub(super) fn all_of(message: &Inbound, question: &Message, header: Option<&str>) -> Vec<Self> {
        let (Some(Part::Text(whole)), [_, ..]) = (question.parts().first(), message.merged())
        else {
            let whole = |id: &str| Self {
                id: id.into(),
                text: None,
            };
            return message.ids().map(whole).collect();
        };
        let mut from = header.map_or(0, str::len);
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

impl History {
    /// Takes out a message, and the answer to it, which may repeat it. Says whether it was there.
    fn unsend(&mut self, id: &str) -> bool {
        let found = self
            .exchanges
            .iter()
            .enumerate()
            .find_map(|(index, exchange)| {
                Some((
                    index,
                    exchange
                        .sources
                        .iter()
                        .position(|source| *source.id == *id)?,
                ))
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
}

impl Config {
    /// Applies news that is no message to its session.
    pub(super) async fn edit(&self, notice: &Inbound) -> Result<(), Error> {
        match notice.kind() {
            InboundKind::Message => Ok(()),
            InboundKind::Unsent(id) => self.unsend(notice, id).await,
            InboundKind::MovedFrom(chat) => self.migrate(notice, chat).await,
        }
    }

    async fn unsend(&self, notice: &Inbound, id: &str) -> Result<(), Error> {
        let (key, journal) = (SessionKey::of(notice), notice.turn().journal());
        let unsend = |state: &mut SessionState| state.history.unsend(id);
        self.update(&key, journal.as_ref(), None, unsend).await
    }

    /// Moves the session of the chat `old` to the chat of `notice`, ahead of what was said there.
    async fn migrate(&self, notice: &Inbound, old: &str) -> Result<(), Error> {
        let (key, journal) = (SessionKey::of(notice), notice.turn().journal());
        let chat = notice.address();
        let accounts = chat.account().into_iter();
        let old_key = accounts
            .fold(Address::new(chat.channel(), old), Address::with_account)
            .into();
        let mut old = self.load(&old_key).await?;
        if old.revision == 0 || old_key == key {
            return Ok(());
        }
        // The key marks the move as made, and a session of the first release has none.
        if old.cache_key.is_none() {
            let mark = |state: &mut SessionState| {
                state.cache_key.get_or_insert_with(new_cache_key);
                true
            };
            self.update(&old_key, None, None, mark).await?;
            old = self.load(&old_key).await?;
        }
        let take_over = |state: &mut SessionState| {
            // An earlier run got this far, and did not delete the old session.
            if state.cache_key.is_some() && state.cache_key == old.cache_key {
                return false;
            }
            let new = mem::replace(state, old.clone());
            state.settings = new.settings.or(&old.settings);
            state.totals.add(new.totals);
            state.resets = new.resets;
            state.last_message_id = new.last_message_id;
            let summaries = [state.history.summary.take(), new.history.summary];
            state.history.summary = summaries
                .into_iter()
                .flatten()
                .reduce(|a, b| a + "\n\n" + &b);
            state.history.exchanges.extend(new.history.exchanges);
            true
        };
        self.update(&key, journal.as_ref(), None, take_over).await?;
        self.delete(&old_key).await
    }
}
