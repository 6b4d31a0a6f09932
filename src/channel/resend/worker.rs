//! Keeps accepted messages, queues the failed ones in an inbox, and sends those again.

use std::{
    sync::{Arc, OnceLock, Weak, atomic::AtomicU64},
    time::Duration,
};

use futures::future::BoxFuture;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{
    format::{Failed, Failure, Sent},
    reports::Reports,
};
use crate::{
    inbox::{Attempt, Inbox, InboxLayer},
    message::{
        Address, BoxBot, Error, Inbound, Outbound, Outcome, Receipt, SendError, SendErrorKind,
    },
    util::{Quotable, RunToEnd, Secrets, Tickets, call_ready},
};

/// How often an accepted message is offered to a store that fails. Its send waits meanwhile.
const TRIES_TO_KEEP: u32 = 3;
const PAUSE: Duration = Duration::from_secs(1);

pub(super) type Sink = BoxCloneSyncService<Outbound, Receipt, SendError>;
type OnRefused = dyn Fn(Address, String) -> BoxFuture<'static, ()> + Send + Sync;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) reports: Reports,
    pub(super) inbox: InboxLayer,
    pub(super) waits: Arc<[Duration]>,
    /// Whether an earlier process may have left messages in the inbox.
    pub(super) may_have_backlog: bool,
    pub(super) failed_reports: Arc<AtomicU64>,
    pub(super) on_refused: Option<Arc<OnRefused>>,
}

pub(super) struct Shared {
    pub(super) settings: Settings,
    pub(super) sink: Sink,
    /// Started by [`inbox`](Self::inbox).
    pub(super) inbox: OnceLock<Inbox>,
}

impl Shared {
    pub(super) fn inbox(self: &Arc<Self>) -> &Inbox {
        let start = || self.settings.inbox.layer(worker(Arc::downgrade(self)));
        self.inbox.get_or_init(start)
    }

    /// The inbox drops a repeated report, by its id.
    pub(super) async fn queue(
        self: &Arc<Self>,
        id: &str,
        sent: &Sent,
        why: &Failure,
    ) -> Result<(), Error> {
        let entry = sent.clone().into_entry(id, why);
        self.inbox().clone().oneshot(entry).await.map(drop)
    }

    /// Keeps a message that the platform has accepted. It never fails, since the caller would then
    /// send the message again.
    pub(super) fn keep(self: Arc<Self>, sent: Option<Sent>, receipt: &Receipt) -> RunToEnd {
        let sent = sent.filter(|_| !self.settings.reports.keep.is_zero());
        let Some((sent, id)) = sent.zip(receipt.message_id().map(str::to_owned)) else {
            return RunToEnd::done();
        };
        RunToEnd::new(async move {
            for tries in 1..=TRIES_TO_KEEP {
                match self.try_to_keep(&id, &sent).await {
                    Ok(()) => return,
                    Err(_) if tries < TRIES_TO_KEEP => sleep(PAUSE).await,
                    Err(error) => tracing::error!(
                        id,
                        error = format_args!("{error:#}"),
                        "a message could not be kept, so it is not sent again if it fails"
                    ),
                }
            }
        })
    }

    async fn try_to_keep(self: &Arc<Self>, id: &str, sent: &Sent) -> Result<(), Error> {
        match self.settings.reports.accepted(id, sent.clone()).await? {
            Some(failure) => self.queue(id, sent, &failure).await,
            None => Ok(()),
        }
    }
}

/// The service below the inbox. Its error tells the inbox whether to wait or give up.
///
/// `shared` is weak because it owns the inbox, which ends when `shared` is dropped.
fn worker(shared: Weak<Shared>) -> BoxBot {
    let order = Tickets::default();
    BoxBot::new(service_fn(move |entry: Inbound| {
        let (shared, mut ticket) = (shared.clone(), order.take(entry.address().clone()));
        async move {
            // The inbox runs several of a chat's entries at once, and takes all back if one fails.
            ticket.wait().await;
            resend(shared, entry).await
        }
    }))
}

async fn resend(shared: Weak<Shared>, entry: Inbound) -> Result<Outcome, Error> {
    let ended = || transient("the channel is shutting down".into());
    let shared = shared.upgrade().ok_or_else(|| Error::new(ended()))?;
    let failed = Failed::read(&entry)?;
    // A platform may quote the piece, and the error ends up in logs and dead letters.
    let words = Secrets::default().with_words(Quotable::Piece(failed.piece.clone().into()));
    let sent = send_if_due(shared, &entry, failed).await;
    sent.map_err(|error| words.redact(error))
}

async fn send_if_due(
    shared: Arc<Shared>,
    entry: &Inbound,
    failed: Failed,
) -> Result<Outcome, Error> {
    let (id, failure) = (entry.id().unwrap_or_default(), failed.failure);
    if shared.settings.reports.is_delivered(id).await? {
        return Ok(Outcome::Silent);
    }
    let resends = match entry.extensions().get::<Attempt>() {
        Some(attempt) if attempt.replays == 0 => {
            let wait = match shared.settings.waits.get(failed.resends) {
                Some(wait) if !failure.is_permanent => failure.retry_after.max(*wait),
                _ if failed.resends == 0 => {
                    if let Some(hook) = &shared.settings.on_refused {
                        hook(entry.address().clone(), id.to_owned()).await;
                    }
                    return Err(Error::new(failure.reason));
                }
                _ => {
                    let reason = format!("{} (sent {} times)", failure.reason, failed.resends + 1);
                    return Err(Error::new(reason));
                }
            };
            if attempt.age < wait {
                let error = transient(failure.reason).with_retry_after(wait - attempt.age);
                return Err(Error::new(error));
            }
            failed.resends + 1
        }
        // An operator's replay goes out at once, and starts the count anew.
        _ => 0,
    };
    let sent = Sent::of(&failed.piece, resends);
    let receipt = call_ready(&mut shared.sink.clone(), failed.piece).await?;
    shared.keep(sent, &receipt).await;
    Ok(Outcome::Answered)
}

fn transient(reason: String) -> SendError {
    SendError::new(SendErrorKind::Server, reason).with_outcome_unknown(false)
}
