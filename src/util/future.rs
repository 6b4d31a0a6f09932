use std::{
    panic::AssertUnwindSafe,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use futures::{FutureExt, future::BoxFuture};
use tower::Service;

use crate::message::{BoxError, Error, Panicked};

/// Declares a named public future that hides a box, so that it can be unboxed without a break.
macro_rules! boxed_future {
    ($(#[$doc:meta])* $name:ident $(<$parameter:ident>)? => $output:ty) => {
        $crate::util::boxed_future!($(#[$doc])* $name $(<$parameter>)? => $output, pub(crate) new);
    };
    ($(#[$doc:meta])* $name:ident $(<$parameter:ident>)? => $output:ty, $visibility:vis new) => {
        $(#[$doc])*
        #[must_use = "futures do nothing unless they are polled"]
        pub struct $name $(<$parameter>)? (pub(crate) futures::future::BoxFuture<'static, $output>);

        impl $(<$parameter>)? $name $(<$parameter>)? {
            /// Boxes `future`.
            $visibility fn new(future: impl Future<Output = $output> + Send + 'static) -> Self {
                Self(Box::pin(future))
            }
        }

        impl $(<$parameter>)? Future for $name $(<$parameter>)? {
            type Output = $output;

            fn poll(
                mut self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Self::Output> {
                self.0.as_mut().poll(cx)
            }
        }

        impl $(<$parameter>)? std::fmt::Debug for $name $(<$parameter>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use boxed_future;

/// Gives a service the accessors to its inner one that tower's services have.
#[cfg(feature = "_wraps")]
macro_rules! inner_accessors {
    () => {
        /// The inner service.
        pub fn get_ref(&self) -> &S {
            &self.inner
        }

        /// The inner service, to change.
        pub fn get_mut(&mut self) -> &mut S {
            &mut self.inner
        }

        /// Takes the inner service.
        pub fn into_inner(self) -> S {
            self.inner
        }
    };
}
#[cfg(feature = "_wraps")]
pub(crate) use inner_accessors;

/// Readies `service`, which costs nothing if it is ready already, and calls it.
pub async fn call_ready<S, R>(service: &mut S, request: R) -> Result<S::Response, Error>
where
    S: Service<R, Error: Into<BoxError>>,
{
    ready(service).await?;
    service.call(request).await.map_err(Error::new)
}

/// Waits until `service` is ready.
pub async fn ready<S, R>(service: &mut S) -> Result<(), Error>
where
    S: Service<R, Error: Into<BoxError>>,
{
    std::future::poll_fn(|cx| service.poll_ready(cx).map_err(Error::new)).await
}

/// Turns a panic of `work` into an error.
pub async fn catch_panic<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|payload| Err(Error::new(Panicked::new(payload))))
}

/// Clean-up that is finished even if nobody awaits it: on the spot if it needs no wait, else in a
/// task of its own.
pub(crate) struct RunToEnd(Option<BoxFuture<'static, ()>>);

impl RunToEnd {
    pub(crate) fn new(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Some(Box::pin(work)))
    }

    pub(crate) fn done() -> Self {
        Self(None)
    }
}

impl Future for RunToEnd {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // Taken out first, so that work which panics is not polled again on drop.
        if let Some(mut work) = self.0.take()
            && work.poll_unpin(cx).is_pending()
        {
            self.0 = Some(work);
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

impl Drop for RunToEnd {
    fn drop(&mut self) {
        if let Some(work) = self.0.take() {
            detach(work);
        }
    }
}

/// Finishes work that nobody will await.
pub fn detach(mut work: BoxFuture<'static, ()>) {
    // Without a runtime the program is ending, and a timer in the work would panic.
    if let Ok(runtime) = tokio::runtime::Handle::try_current()
        && work
            .poll_unpin(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    {
        runtime.spawn(work);
    }
}
