use std::{future::poll_fn, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};
use tokio_util::task::TaskTracker;
use tower::{Service, ServiceExt, timeout::error::Elapsed, util::BoxCloneSyncService};
use tracing::Instrument;

use super::Recent;
use crate::{
    message::{Address, BoxError, Error, Inbound, NotReady, Overloaded, Panicked},
    state::StoreError,
    turn::InboxDetector,
    util::{catch_panic, debug_fields, ready},
};

/// A platform that waits longer than this for its acknowledgement gives up anyway.
const LONGEST_WAIT_FOR_READINESS: Duration = Duration::from_secs(10);

/// A poller reads no later message of any chat while it offers one again.
const MOST_FAILURES: u8 = 3;

/// Runs a bot's turns in the background, so that a receiver can acknowledge a message as soon as
/// the bot has stored it or holds it.
///
/// Holding the acknowledgement until the answer would keep the platform from delivering the rest of
/// a burst, or a `/stop`. Any bot converts into an intake; make one yourself to set its limit or to
/// wait for its turns at shutdown. Clones share both.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// use tower_reply::{Address, BoxError, Inbound, Outcome, channel::Intake};
///
/// let intake = Intake::new(tower::service_fn(|_: Inbound| async { Ok::<_, BoxError>(Outcome::Answered) }));
/// intake.accept(Inbound::new(Address::new("irc", "#rust"), "ann", "hi")).await?;
/// intake.drain().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Intake {
    bot: BoxCloneSyncService<Inbound, (), Error>,
    tasks: TaskTracker,
    slots: Arc<Semaphore>,
    max_in_flight: usize,
    waits: bool,
    inbox: InboxDetector,
    /// By the chat and the id of a message.
    failures: Recent<(Address, Option<String>), u8>,
}

impl Intake {
    /// Feeds `bot`, with up to 20,000 messages in flight.
    pub fn new<S>(bot: S) -> Self
    where
        S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        let bot = BoxCloneSyncService::new(bot.map_response(drop).map_err(Error::new));
        Self {
            bot,
            tasks: TaskTracker::new(),
            slots: Arc::new(Semaphore::new(0)),
            max_in_flight: 0,
            waits: false,
            inbox: InboxDetector::default(),
            failures: Recent::new(Duration::from_secs(3_600)),
        }
        .with_max_in_flight(20_000)
    }

    /// Refuses messages while this many are being dealt with.
    pub fn with_max_in_flight(mut self, messages: usize) -> Self {
        self.max_in_flight = messages.min(Semaphore::MAX_PERMITS);
        self.slots = Arc::new(Semaphore::new(self.max_in_flight));
        self
    }

    /// With `true`, [`accept`](Self::accept) always waits for the bot's call to end. That is for an
    /// inbox below Debounce or Queue. Without it, those can acknowledge a message before its write,
    /// until the first one has reached the inbox.
    pub fn with_wait(mut self, wait: bool) -> Self {
        self.waits = wait;
        self
    }

    /// Hands a message to the bot, and returns once the platform may be told that it has arrived.
    ///
    /// | The bot has | It returns when |
    /// | --- | --- |
    /// | an [`InboxLayer`](crate::InboxLayer) | the message is stored |
    /// | Debounce, Queue or Deliver, and no inbox | the first of them holds the message |
    /// | none of these | the bot calls [`Turn::acknowledge`](crate::Turn::acknowledge), or its call ends |
    ///
    /// Once the bot has been called, dropping this future does not drop that call.
    ///
    /// On an error the bot has not taken the message, and the platform should send it again. With an
    /// inbox, that goes on until it is stored. Without one, it goes on while the bot is not ready
    /// or its error is transient: [`Overloaded`], [`NotReady`], [`StoreError`], Dedupe's
    /// `StillRunning`, or tower's [`Elapsed`]. At its third other error, a message is logged and
    /// counts as taken, so that it does not hold up those behind it.
    ///
    /// A panic has that effect at once, or above an inbox at the third time. A
    /// [send](Inbound::is_send) never counts as taken unless it is.
    pub async fn accept(&self, message: Inbound) -> Result<(), Error> {
        // Before the check, so that a drain either refuses this message or waits for it.
        let tracked = self.tasks.token();
        if self.tasks.is_closed() {
            return Err(Error::new("the bot is shutting down"));
        }
        let full = |_| Error::new(Overloaded::new("the intake", self.max_in_flight));
        let slot = self.slots.clone().try_acquire_owned().map_err(full)?;
        let (mut bot, turn) = (self.bot.clone(), message.turn().clone());
        turn.insert(self.inbox.clone());
        let unready = |_| {
            Error::new(format!(
                "the bot was not ready within {LONGEST_WAIT_FOR_READINESS:?}"
            ))
        };
        timeout(LONGEST_WAIT_FOR_READINESS, catch_panic(ready(&mut bot)))
            .await
            .map_err(unready)?
            .map_err(without_panic_text)?;
        let key = (message.address().clone(), message.id().map(str::to_owned));
        let is_send = message.is_send();
        let span = tracing::debug_span!("message", chat = %message.address(), id = message.id());
        let call = async move { Ok(span.in_scope(|| bot.call(message)).instrument(span)) };
        let call = match catch_panic(call).await {
            Ok(call) => catch_panic(call),
            Err(panic) if is_send => return Err(without_panic_text(panic)),
            Err(panic) => {
                unanswered(panic);
                return Ok(());
            }
        };
        let (inbox, waits) = (self.inbox.clone(), self.waits);
        let (answer, answered) = oneshot::channel();
        tokio::spawn(async move {
            let (mut call, mut acknowledged) = (pin!(call), turn.acknowledged());
            // A turn that is managed has passed the place of an inbox, as in a bot with two routes.
            let is_for_inbox = || waits || (inbox.is_marked() && !turn.is_managed());
            let mut answer = Some(answer);
            let result = poll_fn(|cx| {
                let result = call.as_mut().poll(cx);
                let is_held = |_: &mut _| acknowledged.poll_unpin(cx).is_ready() && !is_for_inbox();
                if let Some(answer) = answer.take_if(is_held) {
                    let _ = answer.send(Ok(()));
                }
                result
            })
            .await;
            drop((slot, tracked));
            let Some(answer) = answer else {
                return result.unwrap_or_else(unanswered);
            };
            let result = match result {
                Err(error) if error.find::<Panicked>().is_some() && !is_for_inbox() && !is_send => {
                    unanswered(error);
                    Ok(())
                }
                result => result,
            };
            // Nobody else reports a failure if the receiver has stopped waiting.
            if let Err(Err(error)) = answer.send(result) {
                unanswered(error);
            }
        });
        let result = answered.await.map_err(Error::new)?;
        // An inbox promises that no error above it loses a message. A panic would only recur.
        let has_inbox = self.waits || self.inbox.is_marked();
        let counts = |error: &Error| match has_inbox {
            true => error.find::<Panicked>().is_some(),
            false => !is_transient(error),
        };
        if !is_send && result.as_ref().is_err_and(counts) {
            let failures = self.failures.get(key.clone()).unwrap_or(0) + 1;
            let is_given_up = failures == MOST_FAILURES;
            self.failures.set(key, (!is_given_up).then_some(failures));
            if is_given_up {
                result.unwrap_or_else(unanswered);
                return Ok(());
            }
        }
        result.map_err(without_panic_text)
    }

    /// How many messages are being dealt with.
    pub fn in_flight(&self) -> usize {
        self.tasks.len()
    }

    /// Whether [`drain`](Self::drain) has been called, so that it will take no message again.
    pub fn is_draining(&self) -> bool {
        self.tasks.is_closed()
    }

    /// Refuses further messages, and waits for those in flight.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn is_transient(error: &Error) -> bool {
    #[cfg(feature = "dedupe")]
    if error.find::<crate::dedupe::StillRunning>().is_some() {
        return true;
    }
    error.find::<Overloaded>().is_some()
        || error.find::<NotReady>().is_some()
        || error.find::<StoreError>().is_some()
        || error.find::<Elapsed>().is_some()
}

/// A panic's text may quote the message, and a receiver shows its errors in logs and health.
fn without_panic_text(error: Error) -> Error {
    match error.find::<Panicked>() {
        Some(_) => Error::new(Panicked::new(Box::new("its text is left out"))),
        None => error,
    }
}

fn unanswered(error: Error) {
    let error = without_panic_text(error);
    let error = format_args!("{error:#}");
    tracing::warn!(error, "a message was not answered");
}

impl<S> From<S> for Intake
where
    S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
{
    fn from(bot: S) -> Self {
        Self::new(bot)
    }
}

debug_fields!(Intake, tasks, max_in_flight);
