use std::{convert::Infallible, pin::Pin, sync::Arc};

use super::{Cursor, Health, Intake, Menus, Webhook, resend::ResendLayer};
use crate::{
    download::Downloader,
    markup::Format,
    message::{Address, BoxError, BoxSink, Error, SendError},
    rate_limit::RateLimitLayer,
    retry::PerRequestRetryLayer,
    state::RecordStore,
};

/// What the async methods of a [`Channel`] return. Write one as `Box::pin(async move { .. })`.
pub type ChannelFuture<'a, T, E = SendError> =
    Pin<Box<dyn Future<Output = Result<T, E>> + Send + 'a>>;

/// One bot on one chat platform: all that a stack or the gateway needs to know of it.
///
/// Only [`format`](Self::format) and [`sink`](Self::sink) are required. To receive, add
/// [`webhook`](Self::webhook), or [`run`](Self::run) for a poller or a socket.
///
/// ```
/// use tower_reply::channel::Channel;
/// use tower_reply::{BoxError, Outbound, Receipt, markup::Format, message::BoxSink};
///
/// struct Pager;
///
/// impl Channel for Pager {
///     fn format(&self) -> Format {
///         Format::plain().with_limit(40)
///     }
///
///     fn sink(&self) -> BoxSink {
///         BoxSink::new(tower::service_fn(|piece: Outbound| async move {
///             println!("{}", piece.text().unwrap_or_default());
///             Ok::<_, BoxError>(Receipt::default())
///         }))
///     }
/// }
///
/// assert!(Pager.downloader().is_none());
/// ```
pub trait Channel: Send + Sync + 'static {
    /// The platform's markup, and the limit of one message.
    fn format(&self) -> Format;

    /// The sending side. Fail with a [`SendError`], so that retry knows what is worth repeating.
    fn sink(&self) -> BoxSink;

    /// A new limiter at the platform's pace. By default there is no limit, but a `Retry-After`
    /// holds back the chat's other sends.
    fn rate_limit(&self) -> RateLimitLayer {
        RateLimitLayer::per_chat()
    }

    /// How a failed send is retried.
    fn retry(&self) -> PerRequestRetryLayer {
        PerRequestRetryLayer::default()
    }

    /// Fetches the files that people send.
    fn downloader(&self) -> Option<Downloader> {
        None
    }

    /// Finds the chat that a thread is in, if the platform makes each thread a chat of its own. With
    /// it, a chat's [route](crate::turn::Route) covers those threads.
    fn parent_lookup(&self) -> Option<crate::turn::ParentLookup> {
        None
    }

    /// What it can do besides sending text.
    fn capabilities(&self) -> &[Capability] {
        &[]
    }

    /// An endpoint that feeds `intake`, if it receives by webhook. Every replica of the gateway
    /// serves it, at `/webhooks/NAME`.
    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        let _ = intake;
        None
    }

    /// Makes any set-up calls, and then polls or holds a socket until the future is dropped.
    ///
    /// The gateway runs it on one replica at a time, though one that has lost touch with the store
    /// may overlap its successor. If it fails or panics, the channel is not ready, and `run` is
    /// called again: on a standby if there is one, or else here after a backoff. That grows to 30 s
    /// for a refused token, and to five minutes for a [permanent](SendError::is_permanent) error.
    ///
    /// By default it [watches the credentials](Health::watch_credentials) with
    /// [`identify`](Self::identify), which is all that a webhook needs.
    fn run(&self, context: ReceiverContext) -> ChannelFuture<'_, Infallible, BoxError> {
        Box::pin(async move { Ok(context.health.watch_credentials(|| self.identify()).await) })
    }

    /// Asks the platform who the bot is, which proves the credentials. `check --probe` prints the
    /// answer.
    fn identify(&self) -> ChannelFuture<'_, String> {
        Box::pin(async { Ok("has no check of its credentials".into()) })
    }

    /// The platform's words, while it refuses the credentials that sends use: see
    /// [`Rest::refusal`](super::rest::Rest::refusal). Meanwhile the gateway is not ready, and calls
    /// [`identify`](Self::identify) every 15 s.
    fn refused_credentials(&self) -> Option<String> {
        None
    }

    /// Why it must not start, if receiving would take the messages of another server. The gateway
    /// asks at start-up, and in `check --probe`.
    fn conflict(&self) -> ChannelFuture<'_, Option<BoxError>> {
        Box::pin(async { Ok(None) })
    }

    /// Asks the platform for mistakes in the bot's set-up that keep messages from it, though its
    /// credentials are good. Each is a sentence or two for the operator, with the fix.
    ///
    /// `check --probe` prints them as warnings. `serve` logs them once, and does not wait for them.
    fn setup_problems(&self) -> ChannelFuture<'_, Vec<String>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// The bot's public id, if the settings tell it. The bot's inbox is found by it, so it must not
    /// change with a new token. Without any id, the inbox is found by the channel's name.
    fn bot_id(&self) -> Option<String> {
        None
    }

    /// Asks the platform for the id, if the settings do not tell it. The answer must be the
    /// [account](crate::Address::account) of the bot's messages.
    fn look_up_bot_id(&self) -> Option<ChannelFuture<'_, Option<String>>> {
        None
    }

    /// The [account](Address::account) that its messages have. By default it is the bot's id.
    fn account(&self) -> ChannelFuture<'_, Option<String>> {
        let known = || -> ChannelFuture<'_, _> { Box::pin(async { Ok(self.bot_id()) }) };
        self.look_up_bot_id().unwrap_or_else(known)
    }

    /// The address that a chat's messages have, from the ids that an operator wrote. A text that is
    /// sent to any other would enter another history.
    ///
    /// `given` has the platform's name in the config, and no account. By default this adds the
    /// [account](Self::account). Fail [permanently](SendError::is_permanent) for an id that cannot
    /// be right.
    fn complete_address(&self, given: Address) -> ChannelFuture<'_, Address> {
        Box::pin(async move {
            Ok(match self.account().await? {
                Some(account) => given.with_account(account),
                None => given,
            })
        })
    }

    /// Every address that a chat may have had, if the platform has several ids for one. Exporting
    /// and erasing cover them all, and a send's id counts for them all.
    ///
    /// `given` is as for [`complete_address`](Self::complete_address), whose answer is by default the
    /// only one. Put the address with the given id last. They are [erased](Self::erase) in this
    /// order, so after a failure that id still leads to the others.
    fn all_addresses(&self, given: Address) -> ChannelFuture<'_, Vec<Address>> {
        Box::pin(async move { Ok(vec![self.complete_address(given).await?]) })
    }

    /// Whether different bots may have the same id, as the numbers of one Twilio account do.
    fn shares_bot_id(&self) -> bool {
        false
    }

    /// Takes a store for what it must remember through a restart, and share with other replicas.
    ///
    /// A gateway that has a store calls this once, before it asks for a sink, a downloader or a
    /// receiver. All bots get the same store, so the keys should hold the bot's id.
    fn use_records(&mut self, records: Arc<dyn RecordStore>) {
        let _ = records;
    }

    /// Forgets what it keeps under this address of a chat, in memory and in its
    /// [records](Self::use_records). After a failure, a repeat must finish the work.
    ///
    /// It is called for the chats of every bot on its platform, once all else of the chat is gone.
    fn erase<'a>(&'a self, chat: &'a Address) -> ChannelFuture<'a, (), Error> {
        let _ = chat;
        Box::pin(async { Ok(()) })
    }

    /// The layer that keeps its sent messages, if the platform reports failures after accepting a
    /// send. A gateway with a store replaces it with one that uses the store. Its failures show in
    /// `/metrics`.
    fn resend_mut(&mut self) -> Option<&mut ResendLayer> {
        None
    }
}

/// Something that a [`Channel`] can do besides sending text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// It edits a message, at the pace that its [format](Format::with_edits) gives.
    Edits,
    /// It shows that the bot is typing. Without this the gateway never asks, since asking in vain
    /// would spend the platform's rate.
    Typing,
    /// It reacts to a message.
    Reactions,
    /// It posts a poll.
    Polls,
    /// It shows buttons, as many as its [format](Format::with_buttons) says, and receives their taps.
    Buttons,
    /// It takes a file as bytes, and not only by URL.
    Uploads,
    /// It posts a sticker by its id, and no id that can be guessed names anybody's file.
    Stickers,
    /// Emoji suit it, so `/status` uses them.
    Emoji,
    /// Every send carries its [key](crate::Outbound::idempotency_key), and the platform drops a
    /// repeat. A send whose outcome is unknown is then always repeated after a crash.
    IdempotentSends,
}

/// What [`Channel::run`] works with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReceiverContext {
    /// Takes the messages that arrive.
    pub intake: Intake,
    /// Up at first. While it is down, the gateway is not ready.
    pub health: Health,
    /// The commands to offer, on a platform that has a menu of them.
    pub menus: Menus,
    /// Keeps the receiver's place for its next run. A gateway keeps it in its store.
    pub cursor: Cursor,
}

impl ReceiverContext {
    /// Feeds `bot`, offers no commands, and keeps the cursor in memory.
    pub fn new(bot: impl Into<Intake>) -> Self {
        Self {
            intake: bot.into(),
            health: Health::default(),
            menus: Menus::new([]),
            cursor: Cursor::default(),
        }
    }
}
