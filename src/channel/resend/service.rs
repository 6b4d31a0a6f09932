use std::{
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::Duration,
};

use tokio::{runtime::Handle, time::sleep};
use tower::{Layer, Service, ServiceExt, util::BoxCloneSyncService};

use super::{
    ResendLayer,
    format::{Failure, Sent},
    worker,
};
use crate::{
    inbox::Inbox,
    message::{Error, Outbound, Receipt, SendError},
    util::{RunToEnd, boxed_future, debug_fields},
};

/// How often an accepted message is offered to a store that fails. Its send waits meanwhile.
const TRIES_TO_KEEP: u32 = 3;
const PAUSE: Duration = Duration::from_secs(1);

type Sink = BoxCloneSyncService<Outbound, Receipt, SendError>;

/// The service of [`ResendLayer`]: a sink, which also takes its platform's reports.
///
/// Its worker starts with the first failure, and ends when the last clone is dropped.
#[derive(Clone)]
pub struct Resend {
    sink: Sink,
    shared: Arc<Shared>,
}

pub(super) struct Shared {
    pub(super) layer: ResendLayer,
    pub(super) sink: Sink,
    inbox: OnceLock<Inbox>,
}

boxed_future! {
    /// The future of [`Resend`].
    ResponseFuture => Result<Receipt, SendError>
}

impl Resend {
    pub(super) fn new(layer: ResendLayer, sink: Sink) -> Self {
        let shared = Shared {
            layer,
            sink: sink.clone(),
            inbox: OnceLock::new(),
        };
        Self {
            sink,
            shared: Arc::new(shared),
        }
    }

    /// Takes up the resends and replays that wait in the store. Call it when the receiver starts.
    /// Outside a runtime it does nothing, and the next report takes them up.
    pub fn resume(&self) {
        if self.shared.layer.may_have_backlog && Handle::try_current().is_ok() {
            self.shared.inbox();
        }
    }

    /// The message with this id, from its [`Receipt`], has arrived.
    ///
    /// On an error the report was not stored, and the platform should send it again.
    pub async fn delivered(&self, message_id: &str) -> Result<(), Error> {
        self.resume();
        self.shared.layer.ledger.delivered(message_id).await
    }

    /// The message with this id will not arrive. `error` says why, whether that may pass, and the
    /// least time to wait.
    ///
    /// On an error the report was not stored, and the platform should send it again.
    pub async fn failed(&self, message_id: &str, error: &SendError) -> Result<(), Error> {
        // Also for a report that comes first: the sink that finds it may not live long.
        self.shared.inbox();
        let (ledger, failure) = (&self.shared.layer.ledger, Failure::from(error));
        let Some(sent) = ledger.failed(message_id, failure.clone()).await? else {
            return Ok(());
        };
        self.shared.queue(message_id, &sent, &failure).await?;
        ledger.remove(message_id, sent).await
    }
}

impl Shared {
    fn inbox(self: &Arc<Self>) -> &Inbox {
        let start = || self.layer.inbox.layer(worker::new(Arc::downgrade(self)));
        self.inbox.get_or_init(start)
    }

    /// The inbox knows a repeated report by the id.
    async fn queue(self: &Arc<Self>, id: &str, sent: &Sent, why: &Failure) -> Result<(), Error> {
        let entry = sent.clone().into_entry(id, why);
        self.inbox().clone().oneshot(entry).await.map(drop)
    }

    /// Keeps a message that the platform has accepted. It never fails, since the caller would then
    /// send the message again.
    pub(super) fn keep(self: Arc<Self>, sent: Option<Sent>, receipt: &Receipt) -> RunToEnd {
        let sent = sent.filter(|_| !self.layer.ledger.keep.is_zero());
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
        match self.layer.ledger.accepted(id, sent.clone()).await? {
            Some(failure) => self.queue(id, sent, &failure).await,
            None => Ok(()),
        }
    }
}

impl Service<Outbound> for Resend {
    type Response = Receipt;
    type Error = SendError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        self.sink.poll_ready(cx)
    }

    fn call(&mut self, piece: Outbound) -> ResponseFuture {
        let (shared, sent) = (self.shared.clone(), Sent::of(&piece, 0));
        let call = self.sink.call(piece);
        ResponseFuture::new(async move {
            let receipt = call.await?;
            shared.keep(sent, &receipt).await;
            Ok(receipt)
        })
    }
}

debug_fields!(Resend, shared.layer);
