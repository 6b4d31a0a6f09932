//! Finds a chat's channel by the name that an operator gives it.

use std::{
    fmt,
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    TryFutureExt,
    future::{BoxFuture, Either},
};
use tokio::time::timeout;
use tower::{Service, layer::layer_fn};

use super::{ConfigError, config::ChannelEntry};
use crate::{
    Address, Error, Inbound, Outcome,
    channel::{Channel, ChannelFuture, Intake},
    message::{BoxBot, BoxDeliverySink},
    stack::StackLayer,
};

const LONGEST_ID: usize = 256;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// A chat, as the config and the admin API name it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatRef {
    /// A platform such as `telegram`, or one of its accounts such as `telegram/work`.
    pub channel: String,
    /// The platform's id of the chat.
    pub chat: String,
    /// The platform's id of a thread in it.
    pub thread: Option<String>,
}

impl ChatRef {
    /// A chat on a channel.
    pub fn new(channel: impl Into<String>, chat: impl Into<String>) -> Self {
        Self {
            channel: channel.into(),
            chat: chat.into(),
            thread: None,
        }
    }

    /// Narrows it to a thread or topic.
    #[must_use]
    pub fn with_thread(mut self, thread: impl Into<String>) -> Self {
        self.thread = Some(thread.into());
        self
    }
}

/// `channel:chat[#thread]`, for people to read.
impl fmt::Display for ChatRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.channel, self.chat)?;
        self.thread.iter().try_for_each(|it| write!(f, "#{it}"))
    }
}

/// Why something could not be done with a chat.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ChatError {
    /// The config has no such channel.
    #[error("{0}")]
    UnknownChannel(String),
    /// The request cannot be right, for this reason.
    #[error("{0}")]
    Invalid(String),
    /// The store or the platform has failed, or there is no room. It may work later.
    #[error(transparent)]
    Unavailable(Error),
}

/// The channels, for what reaches from one of them into another. It is filled as they are built.
///
/// It does not keep them alive, since a layer in their own stacks may hold it.
#[derive(Clone, Default)]
pub(super) struct Directory(Arc<Mutex<Vec<Weak<Listing>>>>);

/// One channel, and the ways into its stack.
pub(super) struct Listing {
    pub(super) label: String,
    pub(super) platform: &'static str,
    pub(super) channel: Arc<dyn Channel>,
    sink: OnceLock<BoxDeliverySink>,
    intake: OnceLock<Intake>,
}

impl Directory {
    /// Lists a channel whose stack is about to be built.
    pub(super) fn add(&self, entry: &ChannelEntry, channel: Arc<dyn Channel>) -> Arc<Listing> {
        let listing = Arc::new(Listing {
            label: entry.label.clone(),
            platform: entry.kind,
            channel,
            sink: OnceLock::new(),
            intake: OnceLock::new(),
        });
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.push(Arc::downgrade(&listing));
        listing
    }

    /// A layer that changes nothing, and gives the channel's listing the sink below it.
    pub(super) fn capture_sink(&self, label: &str) -> impl StackLayer<BoxDeliverySink> + use<> {
        let listing = self.channel(label).ok();
        layer_fn(move |sink: BoxDeliverySink| {
            if let Some(listing) = &listing {
                listing.sink.get_or_init(|| sink.clone());
            }
            sink
        })
    }

    pub(super) fn channels(&self) -> Vec<Arc<Listing>> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn channel(&self, label: &str) -> Result<Arc<Listing>, ChatError> {
        let all = self.channels();
        let found = all.iter().find(|it| it.label == label).cloned();
        found.ok_or_else(|| {
            let labels: Vec<_> = all.iter().map(|it| &*it.label).collect();
            let label = crate::util::prefix(label, LONGEST_ID);
            let problem = format!("the config has no channel `{}`", label.escape_debug());
            ChatError::UnknownChannel(ConfigError::among(&problem, label, &labels).to_string())
        })
    }

    pub(super) async fn address(&self, chat: &ChatRef) -> Result<Address, ChatError> {
        let listing = self.channel(&chat.channel)?;
        listing.address(&chat.chat, chat.thread.as_deref()).await
    }
}

impl Listing {
    /// Takes messages for `bot`, through the intake that `make` builds on it.
    pub(super) fn open(&self, bot: BoxBot, make: impl FnOnce(BoxBot) -> Intake) -> &Intake {
        self.intake
            .get_or_init(|| make(BoxBot::new(KeepOutcome(bot))))
    }

    /// The address that the channel's receiver gives to this chat.
    pub(super) async fn address(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<Address, ChatError> {
        let given = self.given(chat, thread)?;
        self.ask(self.channel.complete_address(given)).await
    }

    /// Every address that this chat may have had, the one with this id last.
    pub(super) async fn all_addresses(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<Vec<Address>, ChatError> {
        let given = self.given(chat, thread)?;
        let all = self.ask(self.channel.all_addresses(given)).await?;
        match all.is_empty() {
            true => Err(ChatError::Invalid("the channel has no such chat".into())),
            false => Ok(all),
        }
    }

    fn given(&self, chat: &str, thread: Option<&str>) -> Result<Address, ChatError> {
        let given = Address::new(self.platform, checked("chat", chat)?);
        Ok(match thread {
            Some(thread) => given.with_thread(checked("thread", thread)?),
            None => given,
        })
    }

    /// The account in the addresses of its chats.
    pub(super) async fn account(&self) -> Result<Option<String>, ChatError> {
        self.ask(self.channel.account()).await
    }

    async fn ask<T>(&self, lookup: ChannelFuture<'_, T>) -> Result<T, ChatError> {
        let label = &self.label;
        match timeout(LOOKUP_TIMEOUT, lookup).await {
            Ok(Ok(found)) => Ok(found),
            Ok(Err(error)) if error.is_permanent() => Err(ChatError::Invalid(error.to_string())),
            Ok(Err(error)) => Err(ChatError::Unavailable(Error::new(error))),
            Err(_) => Err(ChatError::Unavailable(Error::new(format!(
                "{label} did not name the bot within {LOOKUP_TIMEOUT:?}"
            )))),
        }
    }

    /// Cuts, paces and sends, outside of any turn of the chat.
    #[cfg(feature = "handoff")]
    pub(super) fn sink(&self) -> BoxDeliverySink {
        self.sink.get().expect(IS_BUILT).clone()
    }

    #[cfg(feature = "handoff")]
    pub(super) fn downloader(&self) -> Option<crate::channel::Downloader> {
        self.channel.downloader()
    }

    /// Returns once the message is stored, or with the memory store once it has its place in the
    /// queue. If the call has ended by then, the message's turn has the [`Outcome`].
    pub(super) async fn submit(&self, message: Inbound) -> Result<(), Error> {
        let turn = message.turn().clone();
        self.intake.get().expect(IS_BUILT).accept(message).await?;
        match turn.get() {
            Some(Outcome::Refused | Outcome::Ignored | Outcome::Dropped) => {
                Err(Error::new("a layer has turned the message away"))
            }
            _ => Ok(()),
        }
    }
}

const IS_BUILT: &str = "every stack is built before the gateway is used";

pub(super) fn checked<'a>(name: &str, id: &'a str) -> Result<&'a str, ChatError> {
    let problem = match id.trim() {
        "" => "must not be empty",
        id if id.len() > LONGEST_ID => "is too long for an id",
        id if id.contains(char::is_control) => "must not have control characters",
        id => return Ok(id),
    };
    Err(ChatError::Invalid(format!("`{name}` {problem}")))
}

/// Leaves the outcome of the program's own message on its turn, since an intake drops it.
#[derive(Clone)]
struct KeepOutcome(BoxBot);

impl Service<Inbound> for KeepOutcome {
    type Response = Outcome;
    type Error = Error;
    type Future =
        Either<<BoxBot as Service<Inbound>>::Future, BoxFuture<'static, Result<Outcome, Error>>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        if !message.kind().is_made_by_program() {
            return Either::Left(self.0.call(message));
        }
        let turn = message.turn().clone();
        let call = self.0.call(message);
        Either::Right(Box::pin(call.inspect_ok(move |it| turn.insert(*it))))
    }
}
