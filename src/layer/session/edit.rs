//! Changes that rewrite a stored history.

use std::mem;

use super::{SessionKey, SessionState, history::History, shared::Shared, state::new_cache_key};
use crate::{
    message::{Address, Error},
    turn::{Totals, Turn},
};

impl Shared {
    /// Saves `compacted` in place of the `original` that it was made from.
    pub(super) async fn save_compacted(
        &self,
        key: &SessionKey,
        turn: &Turn,
        original: &History,
        compacted: &History,
        spent: Totals,
    ) -> Result<(), Error> {
        let replace = |state: &mut SessionState| {
            // Without a queue, a reset, an unsend or another summary may have come meanwhile.
            if !state.history.continues(original) {
                return false;
            }
            // Exchanges that were added meanwhile are kept.
            let later = state.history.exchanges.split_off(original.exchanges.len());
            state.history = compacted.clone();
            state.history.exchanges.extend(later);
            state.totals.add(spent);
            state.compactions = state.compactions.saturating_add(1);
            state.context_tokens = None;
            true
        };
        self.update(key, turn.journal().as_ref(), None, replace)
            .await
    }

    /// Moves the session of the chat `old` to `key`, ahead of the history that `key` already has.
    pub(super) async fn migrate(
        &self,
        key: &SessionKey,
        turn: &Turn,
        old: &str,
    ) -> Result<(), Error> {
        let mut old_chat = Address::new(key.address().channel(), old);
        if let Some(account) = key.address().account() {
            old_chat = old_chat.with_account(account);
        }
        let old_key = old_chat.into();
        let mut old = self.load(&old_key).await?;
        if old.revision == 0 || old_key == *key {
            return Ok(());
        }
        // The cache key tells a later run that the move was made. A session of format 1 has none yet.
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
        self.update(key, turn.journal().as_ref(), None, take_over)
            .await?;
        self.delete(&old_key).await
    }
}
