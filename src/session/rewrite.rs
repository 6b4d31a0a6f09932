use super::{SessionKey, layer::Config, state::History};
use crate::message::{Error, Totals, Turn};

/// A compacted history, to stand for the first `replaced` exchanges of a session.
pub(super) struct Rewrite {
    /// The session's counts when it was loaded.
    pub(super) resets: u64,
    pub(super) compactions: u32,
    pub(super) replaced: usize,
    pub(super) history: History,
    pub(super) spent: Totals,
}

impl Rewrite {
    pub(super) async fn save(
        self,
        config: &Config,
        key: &SessionKey,
        turn: &Turn,
    ) -> Result<(), Error> {
        let journal = turn.journal();
        let update = config.update(key, journal.as_ref(), None, |state| {
            // After either, `replaced` would count other exchanges.
            if (state.resets, state.compactions) != (self.resets, self.compactions) {
                return false;
            }
            let longer = std::mem::replace(&mut state.history, self.history.clone());
            // Without a queue, another turn may have ended meanwhile.
            let later = longer.exchanges.into_iter().skip(self.replaced);
            state.history.exchanges.extend(later);
            state.totals.add(self.spent);
            state.compactions = state.compactions.saturating_add(1);
            state.context_tokens = None;
            true
        });
        update.await
    }
}
