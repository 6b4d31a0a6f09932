//! Tells whoever gives a `Router` a layer for messages which call is missing.
//!
//! Only a trait of this crate can word a compiler error, and `Service` is tower's. So these services
//! would take HTTP requests, under a bound that nothing meets.

#[diagnostic::on_unimplemented(
    message = "this layer does not know where the text of an HTTP request is",
    note = "write `DebounceLayer::default().for_json(\"/text\", [\"/chat\", \"/from\"])`",
    note = "or `DirectiveLayer::default().for_json(\"/text\")`"
)]
#[expect(unnameable_types, reason = "nothing may implement it")]
pub trait HasKnownText {}

macro_rules! unadapted {
    ($service:ident) => {
        #[doc(hidden)]
        impl<S: tower::Service<http::Request<B>>, B> tower::Service<http::Request<B>>
            for $service<S>
        where
            http::Request<B>: crate::web::server::HasKnownText,
        {
            type Response = S::Response;
            type Error = S::Error;
            type Future = S::Future;

            fn poll_ready(
                &mut self,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Result<(), S::Error>> {
                self.get_mut().poll_ready(cx)
            }

            fn call(&mut self, request: http::Request<B>) -> S::Future {
                self.get_mut().call(request)
            }
        }
    };
}
pub(crate) use unadapted;
