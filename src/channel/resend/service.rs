use std::{
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tower::Service;

use super::{
    format::{Failure, Sent},
    worker::{Settings, Shared, Sink},
};
use crate::{
    message::{Error, Outbound, Receipt, SendError},
    util::debug_fields,
};

/// The service of [`ResendLayer`](super::ResendLayer): a sink, which also takes its platform's reports.
///
/// Its worker starts with the first failure, and ends when the last clone is dropped.
#[derive(Clone)]
pub struct Resend {
    sink: Sink,
    shared: Arc<Shared>,
}

impl Resend {
    pub(super) fn new(settings: Settings, sink: Sink) -> Self {
        let shared = Arc::new(Shared {
            settings,
            sink: sink.clone(),
            inbox: Default::default(),
        });
        Self { sink, shared }
    }

    /// Takes up the resends and replays that wait in the store. Call it when the receiver starts.
    /// Outside a runtime it does nothing, and the next report takes them up.
    pub fn resume(&self) {
        if self.shared.settings.may_have_backlog && Handle::try_current().is_ok() {
            self.shared.inbox();
        }
    }

    /// The message with this id, from its [`Receipt`], has arrived.
    ///
    /// On an error the report was not stored, and the platform should send it again.
    pub async fn delivered(&self, message_id: &str) -> Result<(), Error> {
        self.resume();
        self.shared.settings.reports.delivered(message_id).await
    }

    /// The message with this id will not arrive. `error` says why, whether that is transient, and the
    /// least time to wait.
    ///
    /// On an error the report was not stored, and the platform should send it again.
    pub async fn failed(&self, message_id: &str, error: &SendError) -> Result<(), Error> {
        let settings = &self.shared.settings;
        settings.failed_reports.fetch_add(1, Ordering::Relaxed);
        // Also for a report that comes first: the sink that finds it may not live long.
        self.shared.inbox();
        let (reports, failure) = (&settings.reports, Failure::from(error));
        let Some(sent) = reports.failed(message_id, failure.clone()).await? else {
            return Ok(());
        };
        self.shared.queue(message_id, &sent, &failure).await?;
        reports.remove(message_id, sent).await
    }
}

impl Service<Outbound> for Resend {
    type Response = Receipt;
    type Error = SendError;
    type Future = BoxFuture<'static, Result<Receipt, SendError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        self.sink.poll_ready(cx)
    }

    fn call(&mut self, piece: Outbound) -> Self::Future {
        let (shared, sent) = (self.shared.clone(), Sent::of(&piece, 0));
        let call = self.sink.call(piece);
        Box::pin(async move {
            let receipt = call.await?;
            shared.keep(sent, &receipt).await;
            Ok(receipt)
        })
    }
}

debug_fields!(Resend, shared.settings.inbox);
