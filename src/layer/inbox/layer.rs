use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::sync::Notify;
use tower::{Layer, Service};

use super::{
    Inbox, InboxConfig, InboxHandle, InboxStore, OutageTracker, dispatch::Dispatcher, erase_chat,
    policy::Policy, service::State, shared::Shared,
};
use crate::{
    message::{Address, BoxError, Error, Inbound},
    state::Erase,
    util::{Tickets, config::InvalidValue, debug_fields},
};

/// Stores each message, and answers it in the background. See the [module](super) for how.
///
/// Wrapping a service gives it a worker, which begins on what earlier runs left in the store after
/// 50 ms, or with the first message. A service that is dropped before that has no effect. If it is
/// built outside a runtime, its worker waits for the first call, or for [`InboxHandle::start`]. The
/// worker ends when it is [drained](InboxHandle::drain), or when the last clone of its service is
/// dropped.
///
/// [`InboxConfig`] has the defaults that the methods here do not state.
#[derive(Clone)]
#[must_use]
pub struct InboxLayer {
    shared: Shared,
    handle: InboxHandle,
}

impl InboxConfig {
    /// The layer, for the inbox `name` of `store`.
    pub fn layer(
        &self,
        store: impl InboxStore,
        name: impl Into<Arc<str>>,
    ) -> Result<InboxLayer, InvalidValue> {
        self.validate()?;
        Ok(InboxLayer::new(store, name).with(|policy| *policy = Policy::new(self)))
    }
}

impl InboxLayer {
    /// The inbox `name` of `store`.
    ///
    /// Any service that is wrapped under that name, in any process, may get any of its messages. So
    /// give each bot a name of its own, and keep it from one run to the next.
    pub fn new(store: impl InboxStore, name: impl Into<Arc<str>>) -> Self {
        Self {
            shared: Shared {
                store: Arc::new(store),
                name: name.into(),
                policy: Policy::new(&InboxConfig::default()),
                outages: OutageTracker::default(),
                has_deliver: Arc::default(),
            },
            handle: InboxHandle::default(),
        }
    }

    /// Fails calls with [`Overloaded`](crate::message::Overloaded) while this many messages are
    /// stored: 20,000 by default.
    pub fn with_capacity(self, messages: usize) -> Self {
        self.with(|policy| policy.capacity = messages)
    }

    /// [Drops](crate::Outcome::Dropped) a message whose sender has `per_sender` stored, in all
    /// chats together, or whose chat has `per_chat`. With `usize::MAX` for both, none is dropped.
    ///
    /// Any other share above 100 is at most half of the capacity, or three quarters for a chat.
    pub fn with_shares(self, per_sender: usize, per_chat: usize) -> Self {
        self.with(|policy| (policy.max_per_sender, policy.max_per_chat) = (per_sender, per_chat))
    }

    /// Works on at most this many chats at once: 10,000 by default.
    pub fn with_max_chats(self, chats: usize) -> Self {
        self.with(|policy| policy.max_chats = chats.max(1))
    }

    /// Recognises a redelivery for this long.
    pub fn with_keep_keys(self, keep: Duration) -> Self {
        self.with(|policy| policy.keep_keys = keep)
    }

    /// Keeps a dead letter for this long.
    pub fn with_keep_dead_letters(self, keep: Duration) -> Self {
        self.with(|policy| policy.keep_dead_letters = keep)
    }

    /// Gives a message up when this many tries have failed.
    pub fn with_max_tries(self, tries: u32) -> Self {
        self.with(|policy| policy.max_tries = tries)
    }

    /// Gives a message up when a try fails at this age, or is told to wait past it.
    pub fn with_max_age(self, age: Duration) -> Self {
        self.with(|policy| policy.max_age = age)
    }

    /// Lets a message wait this long for a model that is down. With zero it fails at once.
    pub fn with_model_outage(self, longest: Duration) -> Self {
        self.with(|policy| policy.model_outage = longest)
    }

    /// Shares what is known of the models with other inboxes. By default only its clones share it.
    pub fn with_outage_tracker(mut self, tracker: OutageTracker) -> Self {
        self.shared.outages = tracker;
        self
    }

    /// With `false`, a piece that may have arrived is not sent again: one that was in flight at a
    /// crash is skipped, and one that failed makes a dead letter. Leave it on for a platform that
    /// honours idempotency keys.
    pub fn with_resend_unknown(self, resend: bool) -> Self {
        self.with(|policy| policy.resend_unknown = resend)
    }

    /// With `true`, each message reaches the inner service with an [`Attempt`](super::Attempt) in
    /// its extensions.
    pub fn with_attempts(self, told: bool) -> Self {
        self.with(|policy| policy.tells_attempt = told)
    }

    /// Lets another process take a chat when this one has been silent for this long, while the
    /// store was there. The leases are renewed together, at a third of that.
    pub fn with_lease(self, term: Duration) -> Self {
        self.with(|policy| policy.lease = term.max(Duration::from_millis(30)))
    }

    /// Looks this often for retries that are due and for what other processes have stored: every
    /// 100 ms by default. What this process stores is seen at once.
    pub fn with_poll_interval(self, interval: Duration) -> Self {
        self.with(|policy| policy.poll_interval = interval.max(Duration::from_millis(1)))
    }

    /// The inbox's name in its store.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// A service that only stores. Any worker of this inbox, in any process, answers its messages.
    pub fn without_worker(&self) -> Inbox {
        Inbox::without_worker(self.shared.clone(), self.handle.closing.child_token())
    }

    /// Starts and ends the workers of this layer and of its clones.
    pub fn handle(&self) -> InboxHandle {
        self.handle.clone()
    }

    fn with(mut self, change: impl FnOnce(&mut Policy)) -> Self {
        change(&mut self.shared.policy);
        self
    }
}

impl<S> Layer<S> for InboxLayer
where
    S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone + Send + 'static,
{
    type Service = Inbox;

    fn layer(&self, inner: S) -> Inbox {
        let shared = Shared {
            // Each wrapped service has a flag of its own.
            has_deliver: Arc::default(),
            ..self.shared.clone()
        };
        let (shared, stored) = (Arc::new(shared), Arc::new(Notify::new()));
        let closing = self.handle.closing.child_token();
        let (draining, halted) = (self.handle.closing.clone(), self.handle.halted.clone());
        let worker = Dispatcher::new(shared.clone(), inner);
        let work = worker.run(stored.clone(), closing.clone(), draining, halted);
        self.handle.add(Box::pin(work));
        let is_outside_runtime = tokio::runtime::Handle::try_current().is_err();
        Inbox(Arc::new(State {
            unstarted: is_outside_runtime.then(|| self.handle.clone()),
            shared,
            stored,
            order: Tickets::default(),
            drops: Default::default(),
            closing,
        }))
    }
}

/// Calls [`erase_chat`] on its store.
impl Erase for InboxLayer {
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
        let Shared { store, policy, .. } = &self.shared;
        Box::pin(async move { erase_chat(&**store, chat, policy.lease).await.map(drop) })
    }
}

debug_fields!(InboxLayer, shared.name, shared.policy);
