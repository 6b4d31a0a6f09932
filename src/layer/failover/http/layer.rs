use http::{HeaderName, request::Parts};
use tower::Layer;

use super::{HttpFailover, settings::Settings};
use crate::{
    failover::FailoverLayer,
    util::net::{AuthScheme, InvalidSetting},
    web::{OrLiteral, client::endpoint::Repeatable},
};

impl FailoverLayer {
    /// Wraps an HTTP client, and sends each credential as `Authorization: Bearer`.
    pub fn for_bearer(self) -> HttpFailoverLayer {
        HttpFailoverLayer(Settings::new(self, Some(AuthScheme::Bearer)))
    }

    /// Wraps an HTTP client, and sends each credential as the whole value of a header.
    ///
    /// # Panics
    ///
    /// If `name` is a [literal](OrLiteral) that is not a header name.
    #[track_caller]
    pub fn for_header(self, name: impl OrLiteral<HeaderName>) -> HttpFailoverLayer {
        HttpFailoverLayer(Settings::new(
            self,
            Some(AuthScheme::Header(name.into_value())),
        ))
    }
}

/// [`FailoverLayer`] for an HTTP client. Every request gets a credential, whatever its host, so use
/// the client for one API only.
///
/// A 401, 402, 403 or 429 cools the profile, and the request is made again with the next one,
/// whatever its method. So is one that got no connection, which cools nothing. When no profile is
/// left, the caller gets the last response as it came. If there is none, the error is
/// [`Exhausted`](crate::failover::Exhausted). Other responses and errors are returned at once.
///
/// If the layer has a model or fallbacks, a request that asks a model is handled as by
/// [`LlmFailoverLayer`](super::LlmFailoverLayer), at the request's own URL.
///
/// ```
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use tower_reply::{FailoverLayer, failover::Profile};
///
/// let keys = [Profile::api_key("a", "key-1"), Profile::api_key("b", "key-2")];
/// let client = tower::ServiceBuilder::new()
///     .layer(FailoverLayer::new(keys).for_header("x-api-key"))
///     .service(Client::builder(TokioExecutor::new()).build_http::<String>());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpFailoverLayer(Settings);

impl HttpFailoverLayer {
    /// Says which requests may be made again after they may have run. By default those may that ask
    /// a model, or have an idempotent method or an `Idempotency-Key` header.
    pub fn with_repeatable(mut self, may: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.0.repeatable = Repeatable::new(may);
        self
    }

    /// Gives now the error that each request would get, if models or profiles name a second
    /// provider. This form knows only one address.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        self.0.check().map(drop)
    }
}

impl<S> Layer<S> for HttpFailoverLayer {
    type Service = HttpFailover<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HttpFailover::new(inner, self.0.clone())
    }
}
