use std::{
    panic::AssertUnwindSafe,
    task::{Context, Waker},
};

use futures::{FutureExt, future::BoxFuture};
use tower::Service;

use crate::message::{BoxError, Error, Panicked};

/// Declares a named public future that hides a box, so that it can be unboxed without a break.
macro_rules! boxed_future {
    ($(#[$doc:meta])* $name:ident $(<$parameter:ident>)? => $output:ty) => {
        $(#[$doc])*
        #[must_use = "futures do nothing unless they are polled"]
        pub struct $name $(<$parameter>)? (futures::future::BoxFuture<'static, $output>);

        impl $(<$parameter>)? $name $(<$parameter>)? {
            pub(crate) fn new(future: impl Future<Output = $output> + Send + 'static) -> Self {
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

/// Readies `service`, which costs nothing if it is ready already, and calls it.
pub(crate) async fn call_ready<S, R>(service: &mut S, request: R) -> Result<S::Response, Error>
where
    S: Service<R, Error: Into<BoxError>>,
{
    std::future::poll_fn(|cx| service.poll_ready(cx).map_err(Error::new)).await?;
    service.call(request).await.map_err(Error::new)
}

/// Turns a panic of `work` into an error.
pub(crate) async fn catch_panic<T>(
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|payload| Err(Error::new(Panicked::new(payload))))
}

/// Finishes clean-up that a destructor cannot await: on the spot if it needs no wait, else in a task.
pub(crate) fn detach(mut work: BoxFuture<'static, ()>) {
    // Without a runtime the program is ending, and a timer in `work` would panic.
    if let Ok(runtime) = tokio::runtime::Handle::try_current()
        && work
            .poll_unpin(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    {
        runtime.spawn(work);
    }
}
