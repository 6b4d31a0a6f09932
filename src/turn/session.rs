//! What can be asked of a session, apart from answering a message.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http::Extensions;

use super::Turn;
use crate::{
    message::{
        Address, Answerer, Error, Inbound, InboundKind, Message, ModelMenu, Sender, Settings,
        Trust, Usage,
    },
    util::debug_fields,
};

/// Resets, compacts, configures and reports on sessions.
///
/// [`Session::handle`](crate::session::Session::handle) gives ours. Implement it for a session
/// layer of your own, and the built-in commands work with that: give it to
/// [`CommandLayer::with_session`](crate::CommandLayer::with_session), or let a
/// [`SessionLink`](super::SessionLink) find it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// use tower::{Layer, service_fn};
/// use tower_reply::turn::{SessionAction, SessionRequest};
/// use tower_reply::{Address, BoxError, Prompt, Reply, SessionLayer};
///
/// let model = service_fn(|_: Prompt| async { Ok::<_, BoxError>(Reply::text("Hello!")) });
/// let sessions = SessionLayer::default().layer(model).handle();
/// let request = SessionRequest::new(Address::new("sms", "1"), SessionAction::Compact);
/// assert_eq!(sessions.execute(request).await?.compacted, 0);
/// # Ok(()) }
/// ```
pub trait SessionControl: Send + Sync + 'static {
    /// Carries out the request, and reports on the session as it is afterwards. The caller has
    /// checked that the sender may ask for it.
    fn execute(&self, request: SessionRequest) -> BoxFuture<'static, Result<SessionReport, Error>>;
}

/// What a [`SessionRequest`] asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionAction {
    /// Only the report.
    Report,
    /// The report, with up to this many [recent](SessionReport::recent) messages.
    Recent(usize),
    /// Keep those of these settings that are set.
    Keep(Settings),
    /// Forget the history, the settings and the usage, and start with these settings.
    Reset(Settings),
    /// Replace the history by a summary.
    Compact,
    /// Remove the message with this id from the history.
    Unsend(Arc<str>),
    /// Take over the session of the chat with this id.
    MoveFrom(Arc<str>),
}

impl SessionAction {
    /// What a platform's notice asks of the session. `None` for a message.
    pub fn of_notice(kind: &InboundKind) -> Option<Self> {
        match kind {
            InboundKind::Unsent(id) => Some(Self::Unsend(id.clone())),
            InboundKind::MovedFrom(chat) => Some(Self::MoveFrom(chat.clone())),
            _ => None,
        }
    }
}

/// One call of a [`SessionControl`].
#[derive(Clone)]
#[non_exhaustive]
pub struct SessionRequest {
    /// The session.
    pub key: SessionKey,
    /// What to do with it.
    pub action: SessionAction,
    /// Who is asking. `None` for the program itself.
    pub sender: Option<Sender>,
    /// How far the caller is trusted. A guest's report has the settings that a guest gets.
    pub trust: Trust,
    /// What `/model` offers. The report leaves out a chosen model that is not on it.
    pub model_menu: Option<Arc<ModelMenu>>,
    /// The turn. Under an inbox, its lease guards the write.
    pub turn: Turn,
    /// Your own data, which the prompt for a summary carries on.
    pub extensions: Extensions,
}

impl SessionRequest {
    /// A request of the program itself, which is trusted as an owner.
    pub fn new(key: impl Into<SessionKey>, action: SessionAction) -> Self {
        Self {
            key: key.into(),
            action,
            sender: None,
            trust: Trust::Owner,
            model_menu: None,
            turn: Turn::new(),
            extensions: Extensions::new(),
        }
    }

    /// A request of the sender of `message`, for its session.
    pub fn of(message: &Inbound, action: SessionAction) -> Self {
        Self {
            key: SessionKey::of(message),
            action,
            sender: Some(message.sender().clone()),
            trust: message.trust(),
            model_menu: message.model_menu().cloned(),
            turn: message.turn().clone(),
            extensions: message.extensions().clone(),
        }
    }
}

debug_fields!(SessionRequest, key, action, trust);

/// Names a session: a chat or thread, and perhaps a named session within it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    address: Address,
    name: Option<Box<str>>,
}

impl SessionKey {
    /// The session that a message belongs to.
    pub fn of(message: &Inbound) -> Self {
        Self {
            address: message.address().clone(),
            name: message.session().map(Into::into),
        }
    }

    /// Picks a named session of the chat.
    #[must_use]
    pub fn with_name(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// The chat or thread.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The name of the session within the chat.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

/// The chat's own session.
impl From<Address> for SessionKey {
    fn from(address: Address) -> Self {
        Self {
            address,
            name: None,
        }
    }
}

/// A session's settings and figures, as `/status` shows them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SessionReport {
    /// The session's settings over the defaults.
    pub settings: Settings,
    /// What it has used.
    pub totals: Totals,
    /// The size of the last turn, in tokens.
    pub context_tokens: Option<u64>,
    /// How often the history was summarised.
    pub compactions: u32,
    /// The model that answered last.
    pub last_answerer: Option<Answerer>,
    /// The time since it last changed.
    pub idle_for: Option<Duration>,
    /// How many exchanges this request summarised.
    pub compacted: usize,
    /// The words of the chat's last messages, oldest first, if [asked for](SessionAction::Recent).
    /// They have no header, tool call or summary.
    pub recent: Vec<Message>,
}

/// What a session has used. A figure is `None` until a model has reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Totals {
    /// Input and output tokens.
    pub tokens: Option<(u64, u64)>,
    /// Of the input tokens, those read from the provider's cache and those written to it.
    pub cache: (u64, u64),
    /// The price in dollars.
    pub cost: Option<f64>,
}

impl Totals {
    /// Adds what another call or session has used.
    pub fn add(&mut self, more: Self) {
        let Some((input, output)) = more.tokens else {
            return;
        };
        let Some((all_input, all_output)) = self.tokens else {
            *self = more;
            return;
        };
        self.tokens = Some((
            all_input.saturating_add(input),
            all_output.saturating_add(output),
        ));
        self.cache = (
            self.cache.0.saturating_add(more.cache.0),
            self.cache.1.saturating_add(more.cache.1),
        );
        // One call without a price makes the total unknown, since a partial sum would mislead.
        self.cost = self.cost.zip(more.cost).map(|(all, more)| all + more);
    }
}

impl From<&Usage> for Totals {
    fn from(usage: &Usage) -> Self {
        Self {
            tokens: Some((usage.input_tokens, usage.output_tokens)),
            cache: (usage.cached_tokens, usage.cache_write_tokens),
            cost: usage.cost,
        }
    }
}
