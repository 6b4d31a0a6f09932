use std::{sync::atomic::Ordering, time::Duration};

use futures::future::BoxFuture;
use tower::{Layer, Service, util::BoxCloneSyncService};

use super::{Resend, reports::Reports, worker::Settings};
use crate::{
    inbox::{InboxLayer, MemoryInbox},
    message::{Address, Error, Outbound, Receipt, SendError},
    state::{Erase, MemoryRecords, RecordStore},
    util::debug_fields,
};

/// Keeps what a platform has accepted, to send it again. See the [module](super) for when.
///
/// Clones share what is kept.
#[derive(Clone)]
#[must_use]
pub struct ResendLayer {
    settings: Settings,
}

impl ResendLayer {
    /// Keeps the accepted messages in `records`, and the failed ones in `inbox`. On a store that
    /// outlives the process, so do they.
    ///
    /// The inbox needs a name of its own, which is not that of the bot's inbox. Its
    /// [handle](InboxLayer::handle) ends the resending at shutdown.
    pub fn new(records: impl RecordStore, inbox: InboxLayer) -> Self {
        let settings = Settings {
            reports: Reports::new(records, inbox.name()),
            // Every resend has the same sender, and none may be dropped.
            inbox: inbox
                .with_attempts(true)
                .with_shares(usize::MAX, usize::MAX),
            waits: [5, 20, 80].map(Duration::from_secs).into(),
            may_have_backlog: true,
            failed_reports: Default::default(),
            on_refused: None,
        };
        Self { settings }
    }

    /// Sends a message again once for each of `waits`, that long after the report: 5 s, 20 s and
    /// 80 s by default. With none, every failure is a dead letter.
    pub fn with_waits(mut self, waits: impl IntoIterator<Item = Duration>) -> Self {
        self.settings.waits = waits.into_iter().collect();
        self
    }

    /// Keeps a message without a report for this long: 7 days by default, which is how long
    /// WhatsApp repeats a report. With zero, none is kept.
    pub fn with_keep(mut self, keep: Duration) -> Self {
        self.settings.reports.keep = keep;
        self
    }

    /// Runs `hook` with the chat and the platform's id of a message whose first report makes it a
    /// dead letter, just before it becomes one. It may run again after a crash.
    pub fn on_refused<F>(
        mut self,
        hook: impl Fn(crate::Address, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.settings.on_refused = Some(std::sync::Arc::new(move |chat, id| {
            Box::pin(hook(chat, id))
        }));
        self
    }

    /// How many reports have said that a message [failed](Resend::failed), in this process.
    pub fn failed_reports(&self) -> u64 {
        self.settings.failed_reports.load(Ordering::Relaxed)
    }
}

const DEFAULT_MESSAGES: usize = 20_000;
const DEFAULT_BYTES: usize = 32 << 20;

/// In this process's memory, for the latest 20,000 messages or 32 MiB. A restart forgets them.
/// Nobody could replay a dead letter there, so it is logged as an error and not kept.
impl Default for ResendLayer {
    fn default() -> Self {
        let inbox = InboxLayer::new(MemoryInbox::default(), "resend")
            .with_keep_dead_letters(Duration::ZERO)
            .with_poll_interval(Duration::from_secs(1));
        // Each message has a second record, by its chat.
        let mut layer = Self::new(
            MemoryRecords::new(2 * DEFAULT_MESSAGES, DEFAULT_BYTES),
            inbox,
        );
        layer.settings.may_have_backlog = false;
        layer
    }
}

impl Erase for ResendLayer {
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            self.settings.inbox.erase(chat).await?;
            self.settings.reports.erase(chat).await
        })
    }
}

impl<S> Layer<S> for ResendLayer
where
    S: Service<Outbound, Response = Receipt, Error = SendError, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
{
    type Service = Resend;

    fn layer(&self, sink: S) -> Resend {
        Resend::new(self.settings.clone(), BoxCloneSyncService::new(sink))
    }
}

debug_fields!(
    ResendLayer,
    settings.inbox,
    settings.waits,
    settings.reports.keep
);
