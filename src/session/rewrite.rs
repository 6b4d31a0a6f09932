use super::{SessionKey, layer::Config, state::History};
use crate::message::{Error, Totals};

/// A shorter history, to stand for the first `replaced` exchanges of a session.
pub(super) struct Rewrite {
    pub(super) resets: u64,
    pub(super) replaced: usize,
    pub(super) history: History,
    pub(super) compacted: bool,
    pub(super) spent: Totals,
}

impl Rewrite {
    pub(super) async fn save(mut self, config: &Config, key: &SessionKey) -> Result<(), Error> {
        let update = config.update(key, |state| {
            if state.resets != self.resets {
                return None;
            }
            // Without a queue, another turn may have ended meanwhile.
            self.history
                .exchanges
                .extend(state.history.exchanges.drain(..).skip(self.replaced));
            state.history = self.history;
            state.totals.add(self.spent);
            if self.compacted {
                state.compactions = state.compactions.saturating_add(1);
                state.context_tokens = None;
            }
            Some(())
        });
        update.await.map(drop)
    }
}
