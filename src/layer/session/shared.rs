use std::{pin::pin, sync::Arc, time::Duration};

use super::{Envelope, SaveTerms, SessionKey, SessionState, SessionStore, limits::Limits};
use crate::{
    message::{Error, ModelMenu, Settings, Trust},
    turn::{Journal, ShownToGuests, Turn, while_leased},
    util::Tickets,
    util::WallClock,
};

/// A save loses only to another that succeeded, so few rounds are ever needed.
const SAVE_ROUNDS: usize = 16;

/// The settings and the store that a layer's services share.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) store: Arc<dyn SessionStore>,
    /// One change of a session at a time, since each is a load and a save.
    pub(super) writers: Tickets<SessionKey>,
    pub(super) idle_expiry: Option<Duration>,
    pub(super) limits: Limits,
    pub(super) system_prompt: Option<Arc<str>>,
    pub(super) envelope: Envelope,
    pub(super) reply_prefix: Option<Arc<str>>,
    pub(super) defaults: Settings,
    pub(super) clock: WallClock,
}

impl Shared {
    /// The settings of a turn: the session's, over the defaults.
    pub(super) fn settings(&self, state: &SessionState, menu: Option<&Arc<ModelMenu>>) -> Settings {
        let mut own = state.settings.clone();
        // The choice stays stored, in case the model is offered again.
        own.model
            .take_if(|choice| menu.is_some_and(|menu| !menu.offers(choice.model())));
        own.or(&self.defaults)
    }

    pub(super) async fn delete(&self, key: &SessionKey) -> Result<(), Error> {
        let mut ticket = self.writers.take(key.clone());
        ticket.wait().await;
        self.store.delete(key).await
    }

    pub(super) async fn load(&self, key: &SessionKey) -> Result<SessionState, Error> {
        Ok(self.store.load(key).await?.unwrap_or_default())
    }

    /// Applies `change` to the latest state, and saves it if `change` says so. If another
    /// process saves first, it starts over.
    ///
    /// `loaded` is a state that may still be the latest, which then spares a load.
    pub(super) async fn update(
        &self,
        key: &SessionKey,
        journal: Option<&Arc<dyn Journal>>,
        mut loaded: Option<SessionState>,
        mut change: impl FnMut(&mut SessionState) -> bool,
    ) -> Result<(), Error> {
        let mut ticket = self.writers.take(key.clone());
        ticket.wait().await;
        let mut refused = None;
        for _ in 0..SAVE_ROUNDS {
            let mut state = match loaded.take() {
                Some(state) => state,
                None => self.load(key).await?,
            };
            let revision = state.revision;
            // The revision has not moved since a refused save, so the lease was the reason.
            if refused.replace(revision) == Some(revision) {
                return Err(Error::new("another process has taken the chat"));
            }
            if !change(&mut state) {
                return Ok(());
            }
            self.limits.enforce(&mut state.history);
            state.revision = revision.saturating_add(1);
            state.updated_at = Some(self.clock.now());
            let terms = SaveTerms::new(revision)
                .with_lease(journal.map(|journal| journal.lease().clone()))
                .with_idle_expiry(self.idle_expiry);
            // If the inbox is in another store, `save` cannot check the lease, so check it here first.
            let save = pin!(async { self.store.save(key, state, terms).await });
            if while_leased(journal.cloned(), save).await? {
                return Ok(());
            }
        }
        Err(Error::new("the session was changed by others at every try"))
    }
}

/// Keeps a guest from seeing how the model works, whoever chose the settings.
pub(super) fn hide_from_guest(settings: &mut Settings, trust: Trust, turn: &Turn) {
    if trust == Trust::Guest {
        let shown = turn.get::<ShownToGuests>().unwrap_or_default();
        settings.verbose.take_if(|_| !shown.verbose);
        settings.reasoning.take_if(|_| !shown.reasoning);
    }
}
