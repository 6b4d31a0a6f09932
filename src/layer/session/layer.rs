use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use tower::Layer;

use super::{
    Envelope, MemorySessions, Session, SessionConfig, SessionKey, SessionStore, control::Control,
    limits::Limits, shared::Shared,
};
use crate::{
    message::{Error, LlmService, Settings},
    util::{
        Tickets, WallClock,
        config::{InvalidValue, unless_zero},
        debug_fields,
    },
};

/// Keeps each chat's history and settings. The [module](super) says how, and where the layer goes.
/// [`SessionConfig`] has its defaults.
///
/// Its clones, and all the services that it wraps, share the sessions.
#[derive(Clone)]
#[must_use]
pub struct SessionLayer(Arc<Shared>);

/// With its sessions in memory.
impl Default for SessionLayer {
    fn default() -> Self {
        Self::new(&SessionConfig::default(), Envelope::default())
    }
}

impl SessionConfig {
    /// The layer, with its sessions in memory.
    pub fn layer(&self) -> Result<SessionLayer, InvalidValue> {
        let problem = "unknown time zone; expected `UTC`, `local` or a name such as `Asia/Bangkok`";
        let envelope = Envelope::new(self.envelope.clone()).with_zone(self.timezone.trim());
        let envelope = envelope.map_err(|_| InvalidValue::new("timezone", problem))?;
        Ok(SessionLayer::new(self, envelope))
    }
}

impl SessionLayer {
    fn new(config: &SessionConfig, envelope: Envelope) -> Self {
        let system_prompt = config.system_prompt.as_deref();
        Self(Arc::new(Shared {
            store: Arc::new(MemorySessions::default()),
            writers: Tickets::default(),
            idle_expiry: unless_zero(config.idle_expiry_ms),
            limits: Limits {
                exchanges: config.max_exchanges,
                bytes: config.max_bytes,
                drops_oldest: config.drop_oldest,
            },
            system_prompt: system_prompt
                .filter(|it| !it.trim().is_empty())
                .map(Into::into),
            envelope,
            reply_prefix: None,
            defaults: Settings {
                think: config.think,
                verbose: Some(config.verbose),
                reasoning: Some(config.reasoning),
                ..Settings::default()
            },
            clock: WallClock::system(),
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Shared)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Sets the system prompt.
    pub fn with_system_prompt(self, prompt: impl Into<Arc<str>>) -> Self {
        self.with(|shared| shared.system_prompt = Some(prompt.into()))
    }

    /// Replaces the envelope.
    pub fn with_envelope(self, envelope: Envelope) -> Self {
        self.with(|shared| shared.envelope = envelope)
    }

    /// Starts each answer with this text, in which `{model}`, `{provider}` and `{think}` are filled
    /// in. It stays out of the history.
    pub fn with_reply_prefix(self, template: impl Into<Arc<str>>) -> Self {
        self.with(|shared| shared.reply_prefix = Some(template.into()))
    }

    /// Sets what holds in a session until a directive changes it. A field that is `None` keeps the
    /// default that it has.
    pub fn with_defaults(self, settings: Settings) -> Self {
        self.with(|shared| shared.defaults = settings.or(&shared.defaults))
    }

    /// Forgets a session that has been idle this long.
    pub fn with_idle_expiry(self, expiry: impl Into<Option<Duration>>) -> Self {
        self.with(|shared| shared.idle_expiry = expiry.into())
    }

    /// Summarises the older half of a history that has more exchanges than this, each a message and
    /// its answer. With zero, nothing is remembered.
    pub fn with_max_exchanges(self, exchanges: usize) -> Self {
        self.with(|shared| shared.limits.exchanges = exchanges)
    }

    /// The same for a history of more bytes than this. First its oldest PDFs give way to their text,
    /// and its oldest tool results to their start.
    pub fn with_max_bytes(self, bytes: usize) -> Self {
        self.with(|shared| shared.limits.bytes = bytes)
    }

    /// With `true`, a history past those limits forgets its older half, with no summary. Images go
    /// before text.
    pub fn with_drop_oldest(self, drop: bool) -> Self {
        self.with(|shared| shared.limits.drops_oldest = drop)
    }

    /// Keeps the sessions in `store`.
    pub fn with_store(self, store: impl SessionStore) -> Self {
        self.with(|shared| shared.store = Arc::new(store))
    }

    /// Sets the wall clock to `now`, for a test that checks the envelope's date and time.
    ///
    /// With or without this, the envelope, the idle time in `/status` and the expiry of sessions in
    /// memory run with tokio's clock, so a paused test drives them.
    pub fn with_wall_clock(self, now: SystemTime) -> Self {
        self.with(|shared| shared.clock = WallClock::starting_at(now))
    }

    /// Forgets a session. A turn that is running in it will start a new one, so stop that first.
    pub async fn delete(&self, key: impl Into<SessionKey>) -> Result<(), Error> {
        self.0.delete(&key.into()).await
    }
}

impl<S: LlmService> Layer<S> for SessionLayer {
    type Service = Session<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Session {
            control: Arc::new(Control {
                shared: self.0.clone(),
                model: inner.clone(),
            }),
            shared: self.0.clone(),
            inner,
        }
    }
}

debug_fields!(
    SessionLayer,
    0.idle_expiry,
    0.limits,
    0.envelope,
    0.defaults
);
