use std::task::{Context, Poll};

use tower::{Service, service_fn, util::BoxCloneSyncService};

use super::ChannelFuture;
use crate::{
    message::{Action, Outbound, Receipt, SendError},
    util::debug_fields,
};

/// A platform's sending side: a [`ChannelSink`](crate::ChannelSink) that fails with a
/// [`SendError`], and says which actions it supports.
#[derive(Clone)]
pub struct PlatformSink {
    inner: BoxCloneSyncService<Outbound, Receipt, SendError>,
    supports: fn(&Action) -> bool,
}

impl PlatformSink {
    /// Sends through `service`, which must refuse what `supports` denies.
    pub fn new<S>(supports: fn(&Action) -> bool, service: S) -> Self
    where
        S: Service<Outbound, Response = Receipt, Error = SendError> + Clone + Send + Sync + 'static,
        S::Future: Send + 'static,
    {
        let inner = BoxCloneSyncService::new(service);
        Self { inner, supports }
    }

    /// Calls `send` with a clone of `state` for each request.
    pub fn from_fn<T, F>(
        supports: fn(&Action) -> bool,
        state: T,
        send: fn(T, Outbound) -> F,
    ) -> Self
    where
        T: Clone + Send + Sync + 'static,
        F: Future<Output = Result<Receipt, SendError>> + Send + 'static,
    {
        Self::new(
            supports,
            service_fn(move |piece| send(state.clone(), piece)),
        )
    }

    /// Whether it can send `action`. It refuses anything else as
    /// [`Unsupported`](crate::message::SendErrorKind::Unsupported).
    pub fn supports(&self, action: &Action) -> bool {
        (self.supports)(action)
    }
}

impl Service<Outbound> for PlatformSink {
    type Response = Receipt;
    type Error = SendError;
    type Future = ChannelFuture<'static, Receipt>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, piece: Outbound) -> Self::Future {
        self.inner.call(piece)
    }
}

debug_fields!(PlatformSink);
