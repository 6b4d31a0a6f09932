//! What the server layers' services have in common: they read the body, and then call a handler.

use std::{convert::Infallible, io, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use tower::{Service, ServiceExt};

use super::ResponseBody;
use crate::message::BoxError;

/// What a server layer wraps: an axum route, or any cloneable service that takes a request with the
/// body `B`. [`BodyError`] says which body that is.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP handler that this layer can wrap",
    note = "it must be a `Clone + Send` tower service from `http::Request<{B}>` to an `http::Response`",
    note = "the layer has read the body, so take `{B}` and not `hyper::body::Incoming`",
    note = "use `tower::service_fn` and not hyper's, and share what is not `Clone` in an `Arc`"
)]
pub trait Handler<B = Full<Bytes>>:
    Service<
        Request<B>,
        Response = Response<<Self as Handler<B>>::Body>,
        Error: Send + 'static,
        Future: Send + 'static,
    > + Clone
    + Send
    + 'static
{
    /// The body of its responses.
    type Body: Send + 'static;
}

#[diagnostic::do_not_recommend]
impl<S, B, T> Handler<B> for S
where
    S: Service<Request<B>, Response = Response<T>> + Clone + Send + 'static,
    S::Error: Send + 'static,
    S::Future: Send + 'static,
    T: Send + 'static,
{
    type Body = T;
}

/// Chooses the body that a server layer hands on, by the error of the body that it has read.
///
/// axum's `Body` stays what it is, since middleware such as `from_fn` takes no other. Any other
/// becomes `Full<Bytes>`, since hyper's `Incoming` cannot be made anew. The choice goes by the
/// error because a few errors cover the many types of body.
#[diagnostic::on_unimplemented(
    message = "a server layer cannot read a request body whose error is `{Self}`",
    note = "box the error above the layer: `.map_request(|request: Request<_>| request.map(|body| body.map_err(BoxError::from)))`"
)]
pub trait BodyError: Into<BoxError> {
    /// The body that the handler gets.
    type Body: From<Bytes> + Send + 'static;
}

impl BodyError for axum_core::Error {
    type Body = axum_core::body::Body;
}

impl BodyError for hyper::Error {
    type Body = Full<Bytes>;
}

impl BodyError for BoxError {
    type Body = Full<Bytes>;
}

impl BodyError for io::Error {
    type Body = Full<Bytes>;
}

impl BodyError for Infallible {
    type Body = Full<Bytes>;
}

/// Something that the user reads from a request.
pub(crate) type Extract<T> = Arc<dyn Fn(&Request<Bytes>) -> T + Send + Sync>;

/// What a server layer around the handler `S` resolves to.
pub(crate) type Served<S> = Result<
    Response<ResponseBody<<S as Handler<Bytes>>::Body>>,
    <S as Service<Request<Bytes>>>::Error,
>;

/// Readies a handler and calls it.
pub(crate) async fn pass<S: Handler<Bytes>>(handler: S, request: Request<Bytes>) -> Served<S> {
    Ok(handler.oneshot(request).await?.map(ResponseBody::inner))
}

/// Whether the handler has completed the request.
pub(crate) fn is_success<B, E>(result: &Result<Response<B>, E>) -> bool {
    result
        .as_ref()
        .is_ok_and(|response| response.status().is_success())
}

/// Declares the service of a layer that has the field `limits` and the method `serve`.
///
/// The second form is for a layer that also reads the handler's response, and so has a body of its
/// own.
macro_rules! http_service {
    ($layer:ident => $service:ident) => {
        http_service!($layer => $service, S::Body,);
    };
    ($layer:ident => $service:ident, $body:ty, $($bounds:tt)*) => {
        #[doc = concat!("The service of [`", stringify!($layer), "`].")]
        ///
        /// It is always ready, and readies a clone of the handler when it has a request to hand on.
        /// So a slow upload, or a request that waits, holds no permit of a limit below.
        #[derive(Clone, Debug)]
        pub struct $service<S> {
            inner: S,
            layer: $layer,
        }

        impl<S> $service<S> {
            crate::util::inner_accessors!();
        }

        impl<S> tower::Layer<S> for $layer {
            type Service = $service<S>;

            fn layer(&self, inner: S) -> Self::Service {
                let layer = self.clone();
                $service { inner, layer }
            }
        }

        impl<S, B> tower::Service<http::Request<B>> for $service<S>
        where
            B: http_body::Body<Data: Send, Error: crate::web::BodyError> + Send + 'static,
            S: Handler<<B::Error as crate::web::BodyError>::Body>,
            $($bounds)*
        {
            type Response = http::Response<crate::web::ResponseBody<$body>>;
            type Error = S::Error;
            type Future = crate::web::ResponseFuture<Result<Self::Response, S::Error>>;

            fn poll_ready(
                &mut self,
                _: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Result<(), S::Error>> {
                std::task::Poll::Ready(Ok(()))
            }

            fn call(&mut self, request: http::Request<B>) -> Self::Future {
                let convert: fn(_) -> _ = |request: http::Request<Bytes>| request.map(From::from);
                let handler = tower::util::MapRequest::new(self.inner.clone(), convert);
                let layer = self.layer.clone();
                crate::web::ResponseFuture::new(async move {
                    let (head, body) = request.into_parts();
                    match layer.limits.read(body).await {
                        Ok((body, _reservation)) => {
                            let request = http::Request::from_parts(head, body);
                            layer.serve(handler, request).await
                        }
                        Err(error) => Ok(crate::web::server::unread(&error)),
                    }
                })
            }
        }
    };
}
pub(crate) use http_service;

/// Gives a layer the builders for its field `limits`.
macro_rules! body_limit_builders {
    () => {
        /// Answers 413 to a body of more than this many bytes: 2 MiB by default.
        pub fn with_max_body(mut self, bytes: usize) -> Self {
            self.limits.bytes = bytes;
            self
        }

        /// Answers 408 if the body takes longer than this to arrive: 30 seconds by default.
        pub fn with_body_timeout(mut self, limit: std::time::Duration) -> Self {
            self.limits.time = limit;
            self
        }

        /// Answers 503 to a body for which `budget` has no room. A body counts until its request is
        /// answered. By default the layer and its clones have 64 MiB of their own.
        pub fn with_body_budget(mut self, budget: crate::util::body::BodyBudget) -> Self {
            self.limits.budget = budget;
            self
        }
    };
}
pub(crate) use body_limit_builders;
