use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::time::Instant;
use tower::Layer;

use super::{
    Envelope, MemorySessions, SaveTerms, Session, SessionKey, SessionState, SessionStore,
    limits::Limits,
};
use crate::{
    message::{Error, LlmService, Settings},
    turn::{Journal, while_leased},
    util::{Tickets, debug_fields},
};

/// A save is lost only to another that succeeded, so few rounds are ever needed.
const SAVE_ROUNDS: usize = 16;

/// Keeps each chat's history and settings. See the [module](super) for how.
///
/// Its clones, and all the services that it wraps, share the sessions.
#[derive(Clone)]
pub struct SessionLayer(pub(super) Arc<Config>);

#[derive(Clone)]
pub(super) struct Config {
    store: Arc<dyn SessionStore>,
    /// One change of a session at a time, since each is a load and a save.
    writers: Tickets<SessionKey>,
    idle_expiry: Option<Duration>,
    pub(super) limits: Limits,
    pub(super) system_prompt: Option<Arc<str>>,
    pub(super) envelope: Envelope,
    pub(super) reply_prefix: Option<Arc<str>>,
    pub(super) defaults: Settings,
    pub(super) clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

/// Sessions in memory, with an envelope in UTC and no system prompt.
impl Default for SessionLayer {
    fn default() -> Self {
        Self(Arc::new(Config {
            store: Arc::new(MemorySessions::default()),
            writers: Tickets::default(),
            idle_expiry: Some(Duration::from_secs(30 * 86_400)),
            limits: Limits {
                exchanges: 100,
                bytes: 8 << 20,
                drops_oldest: false,
            },
            system_prompt: None,
            envelope: Envelope::default(),
            reply_prefix: None,
            defaults: Settings::default(),
            clock: Arc::new(SystemTime::now),
        }))
    }
}

impl SessionLayer {
    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system_prompt(self, prompt: impl Into<Arc<str>>) -> Self {
        self.with(|config| config.system_prompt = Some(prompt.into()))
    }

    /// Replaces the envelope.
    #[must_use]
    pub fn with_envelope(self, envelope: Envelope) -> Self {
        self.with(|config| config.envelope = envelope)
    }

    /// Starts each answer with this text, in which `{model}`, `{provider}` and `{think}` are filled
    /// in. It stays out of the history.
    #[must_use]
    pub fn with_reply_prefix(self, template: impl Into<Arc<str>>) -> Self {
        self.with(|config| config.reply_prefix = Some(template.into()))
    }

    /// Sets what holds in a session until a directive changes it.
    #[must_use]
    pub fn with_defaults(self, settings: Settings) -> Self {
        self.with(|config| config.defaults = settings)
    }

    /// Forgets a session that has been idle this long: 30 days by default.
    #[must_use]
    pub fn with_idle_expiry(self, expiry: impl Into<Option<Duration>>) -> Self {
        self.with(|config| config.idle_expiry = expiry.into())
    }

    /// Summarises the older half of a history that has more exchanges than this, each a message and
    /// its answer: 100 by default. With zero, nothing is remembered.
    #[must_use]
    pub fn with_max_exchanges(self, exchanges: usize) -> Self {
        self.with(|config| config.limits.exchanges = exchanges)
    }

    /// The same for a history of more bytes than this: 8 MiB by default.
    #[must_use]
    pub fn with_max_bytes(self, bytes: usize) -> Self {
        self.with(|config| config.limits.bytes = bytes)
    }

    /// With `true`, a history past those limits forgets its older half, with no summary. Images go
    /// before text.
    #[must_use]
    pub fn with_drop_oldest(self, drop: bool) -> Self {
        self.with(|config| config.limits.drops_oldest = drop)
    }

    /// Keeps the sessions in `store`.
    #[must_use]
    pub fn with_store(self, store: impl SessionStore) -> Self {
        self.with(|config| config.store = Arc::new(store))
    }

    /// Takes the wall clock to show `now` at this instant. From there it runs with tokio's clock,
    /// so a test can pause it.
    #[must_use]
    pub fn with_wall_clock(self, now: SystemTime) -> Self {
        let start = Instant::now();
        self.with(|config| config.clock = Arc::new(move || now + start.elapsed()))
    }

    /// Forgets a session. A turn that is running in it will start a new one, so stop that first.
    pub async fn delete(&self, key: impl Into<SessionKey>) -> Result<(), Error> {
        self.0.delete(&key.into()).await
    }
}

impl Config {
    pub(super) async fn delete(&self, key: &SessionKey) -> Result<(), Error> {
        let mut ticket = self.writers.take(key.clone());
        ticket.wait().await;
        self.store.delete(key).await
    }

    pub(super) async fn load(&self, key: &SessionKey) -> Result<SessionState, Error> {
        Ok(self.store.load(key).await?.unwrap_or_default())
    }

    /// Applies `change` to the latest state, and saves it if `change` says so. Where another
    /// process gets there first, it starts over.
    ///
    /// `loaded` is a state that may still be the latest, which then spares a load.
    pub(super) async fn update(
        &self,
        key: &SessionKey,
        journal: Option<&Arc<Journal>>,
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
            if refused.replace(revision) == Some(revision) {
                return Err(Error::new("another process has taken the chat"));
            }
            if !change(&mut state) {
                return Ok(());
            }
            self.limits.enforce(&mut state.history);
            state.revision = revision.saturating_add(1);
            state.updated_at = Some((self.clock)());
            let terms = SaveTerms::new(revision)
                .with_lease(journal.map(|journal| journal.lease().clone()))
                .with_idle_expiry(self.idle_expiry);
            // The check that remains where the inbox is in another store.
            let save = pin!(async { self.store.save(key, state, terms).await });
            if while_leased(journal.cloned(), save).await? {
                return Ok(());
            }
        }
        Err(Error::new("the session was changed by others at every try"))
    }
}

impl<S: LlmService> Layer<S> for SessionLayer {
    type Service = Session<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Session {
            inner,
            layer: self.clone(),
        }
    }
}

debug_fields!(SessionLayer, 0.idle_expiry, 0.limits);
