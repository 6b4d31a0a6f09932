use std::{fmt, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::timeout};
use tokio_util::task::TaskTracker;
use tower::{Service, ServiceExt, util::BoxCloneSyncService};
use tracing::Instrument;

use crate::{
    message::{BoxError, Error, Inbound, Overloaded},
    util::{catch_panic, ready},
};

/// A platform that waits longer than this for its acknowledgement gives up anyway.
const LONGEST_WAIT_FOR_READINESS: Duration = Duration::from_secs(10);

/// Runs a bot's turns in the background, so that a receiver can acknowledge a message at once.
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
pub struct Intake {
    bot: BoxCloneSyncService<Inbound, (), Error>,
    tasks: TaskTracker,
    slots: Arc<Semaphore>,
    max_in_flight: usize,
    waits: bool,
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
        }
        .with_max_in_flight(20_000)
    }

    /// Refuses messages while this many are being dealt with.
    #[must_use]
    pub fn with_max_in_flight(mut self, messages: usize) -> Self {
        self.max_in_flight = messages.min(Semaphore::MAX_PERMITS);
        self.slots = Arc::new(Semaphore::new(self.max_in_flight));
        self
    }

    /// With `true`, [`accept`](Self::accept) always waits for the bot's call to end. That is for an
    /// inbox behind a layer such as tower's `Buffer`, which does not call it at once.
    #[must_use]
    pub fn with_wait(mut self, wait: bool) -> Self {
        self.waits = wait;
        self
    }

    /// Hands a message to the bot, and returns without waiting for its turn. If the bot has an
    /// [`InboxLayer`](crate::InboxLayer), it returns once the message is stored.
    ///
    /// On an error the bot has not taken the message, and the platform should send it again. A
    /// message that makes the bot's `call` panic counts as taken: it would do so again, and hold up
    /// the messages behind it.
    pub async fn accept(&self, message: Inbound) -> Result<(), Error> {
        // Before the check, so that a drain either refuses this message or waits for it.
        let tracked = self.tasks.token();
        if self.tasks.is_closed() {
            return Err(Error::new("the bot is shutting down"));
        }
        let full = |_| Error::new(Overloaded::new("the intake", self.max_in_flight));
        let slot = self.slots.clone().try_acquire_owned().map_err(full)?;
        let (mut bot, state) = (self.bot.clone(), message.turn().clone());
        let unready = |_| {
            Error::new(format!(
                "the bot was not ready within {LONGEST_WAIT_FOR_READINESS:?}"
            ))
        };
        timeout(LONGEST_WAIT_FOR_READINESS, catch_panic(ready(&mut bot)))
            .await
            .map_err(unready)??;
        let span = tracing::debug_span!("message", chat = %message.address(), id = message.id());
        let call = async move { Ok(span.in_scope(|| bot.call(message)).instrument(span)) };
        let turn = match catch_panic(call).await {
            Ok(turn) => catch_panic(turn),
            Err(panic) => {
                unanswered(&panic);
                return Ok(());
            }
        };
        if self.waits || state.is_storing() {
            return turn.await;
        }
        tokio::spawn(async move {
            if let Err(error) = turn.await {
                unanswered(&error);
            }
            drop((slot, tracked));
        });
        Ok(())
    }

    /// How many messages are being dealt with.
    pub fn in_flight(&self) -> usize {
        self.tasks.len()
    }

    /// Refuses further messages, and waits for those in flight.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn unanswered(error: &Error) {
    tracing::warn!(
        error = format_args!("{error:#}"),
        "a message was not answered"
    );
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

impl fmt::Debug for Intake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intake")
            .field("in_flight", &self.in_flight())
            .field("max_in_flight", &self.max_in_flight)
            .finish()
    }
}
