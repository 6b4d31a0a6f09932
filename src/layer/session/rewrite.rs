use super::{SessionKey, layer::Config, state::History};
use crate::{
    message::Error,
    turn::{Totals, Turn},
};

/// A compacted history, to stand for the one that it was made from.
pub(super) struct Rewrite {
    pub(super) original: History,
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
            // Without a queue, a reset, an unsend or another summary may have come meanwhile.
            if !state.history.continues(&self.original) {
                return false;
            }
            let longer = std::mem::replace(&mut state.history, self.history.clone());
            // Or another turn may have ended.
            let later = longer
                .exchanges
                .into_iter()
                .skip(self.original.exchanges.len());
            state.history.exchanges.extend(later);
            state.totals.add(self.spent);
            state.compactions = state.compactions.saturating_add(1);
            state.context_tokens = None;
            true
        });
        update.await
    }
}
