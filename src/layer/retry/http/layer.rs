use http::request::Parts;
use tower::Layer;

use super::{HttpRetry, rules::Settings};
use crate::{
    retry::PerRequestRetryLayer,
    web::{BufferBody, BufferBodyLayer, client::endpoint::Repeatable},
};

impl PerRequestRetryLayer {
    /// Wraps an HTTP client.
    pub fn for_http(self) -> HttpRetryLayer {
        HttpRetryLayer(Settings {
            policy: self.0,
            repeatable: Repeatable::default(),
            is_for_llm: false,
        })
    }

    /// Wraps a client of an OpenAI or Anthropic API.
    ///
    /// ```
    /// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
    /// use tower_reply::PerRequestRetryLayer;
    ///
    /// let client = tower::ServiceBuilder::new()
    ///     .layer(PerRequestRetryLayer::llm().for_llm())
    ///     .service(Client::builder(TokioExecutor::new()).build_http());
    /// # fn takes_text(_: impl tower::Service<http::Request<String>>) {}
    /// # takes_text(client);
    /// ```
    pub fn for_llm(self) -> LlmRetryLayer {
        let mut http = self.for_http();
        http.0.is_for_llm = true;
        let buffer = BufferBodyLayer::default();
        LlmRetryLayer { http, buffer }
    }
}

/// [`PerRequestRetryLayer`] for an HTTP client.
///
/// It repeats a request after an error of the client, a 408, a 429 or a 5xx other than 501 and 505,
/// as far as the preset agrees, and never sooner than `Retry-After` says. It reads an error's body,
/// so a 429 that means "out of money" is not repeated. When it gives up, the caller gets the last
/// response as it came, or the client's error inside an [`Error`](crate::Error).
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpRetryLayer(Settings);

impl HttpRetryLayer {
    /// Says which requests may be repeated after they may have run. By default those may that have
    /// an idempotent method or an `Idempotency-Key` header. A request that got a 429 or no
    /// connection did not run, and is repeated in any case.
    pub fn with_repeatable(mut self, may: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.0.repeatable = Repeatable::new(may);
        self
    }
}

/// [`PerRequestRetryLayer`] for a client of an LLM's API.
///
/// Beyond what [`HttpRetryLayer`] does, it repeats a `POST` that keeps nothing at the provider, and
/// holds a 200 until its first output, so that an error inside it is retried too. It takes any
/// request body, and calls the client with a `Request<Full<Bytes>>`.
#[derive(Clone, Debug)]
#[must_use]
pub struct LlmRetryLayer {
    http: HttpRetryLayer,
    buffer: BufferBodyLayer,
}

impl LlmRetryLayer {
    /// Says which requests may be repeated after they may have run. By default those may that are
    /// idempotent or go to a known route that keeps nothing, such as for a chat or embeddings.
    pub fn with_repeatable(mut self, may: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.http = self.http.with_repeatable(may);
        self
    }

    /// Sets the limits within which a request's body is read.
    pub fn with_buffer(mut self, buffer: BufferBodyLayer) -> Self {
        self.buffer = buffer;
        self
    }
}

impl<S> Layer<S> for HttpRetryLayer {
    type Service = HttpRetry<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HttpRetry {
            inner,
            settings: self.0.clone(),
        }
    }
}

impl<S> Layer<S> for LlmRetryLayer {
    type Service = BufferBody<HttpRetry<S>>;

    fn layer(&self, inner: S) -> Self::Service {
        self.buffer.layer(self.http.layer(inner))
    }
}
