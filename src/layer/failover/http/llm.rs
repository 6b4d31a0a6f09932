use std::{sync::Arc, time::Duration};

use http::request::Parts;
use tower::Layer;

use super::{HttpFailover, LlmApi, settings::Settings};
use crate::{
    failover::FailoverLayer,
    message::ModelChoice,
    util::net::InvalidSetting,
    web::client::{BufferBody, BufferBodyLayer, endpoint::Repeatable},
};

impl FailoverLayer {
    /// Wraps a client of an OpenAI or Anthropic API. See [`LlmFailoverLayer`].
    pub fn for_llm(self) -> LlmFailoverLayer {
        LlmFailoverLayer {
            settings: Settings::new(self, None),
            buffer: BufferBodyLayer::default(),
        }
    }
}

/// [`FailoverLayer`] for a client of an LLM's API.
///
/// It tries the model that the body names with each key, and then the fallbacks. It changes the
/// `model`, the credential and the address, asks for no compression, and passes every other byte on.
/// A 200 is held until its first output, so an error inside it fails over too; nothing later does.
/// A bad request comes back as it is, and cools nothing. Dialects are not translated.
///
/// It takes any request body, and calls the client with a `Request<Full<Bytes>>`.
///
/// ```
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use tower_reply::{FailoverLayer, failover::{LlmApi, Profile}, message::ModelRef};
///
/// let failover = FailoverLayer::new([
///     Profile::api_key("work", "key-1").with_provider("main"),
///     Profile::api_key("local", "").with_provider("ollama"),
/// ])
/// .with_fallbacks([ModelRef::new("ollama", "small")])
/// .for_llm()
/// .with_provider("main", LlmApi::openai("http://localhost:8000/v1")?)
/// .with_provider("ollama", LlmApi::openai("http://localhost:11434/v1")?);
/// failover.check()?;
///
/// let client = tower::ServiceBuilder::new()
///     .layer(failover)
///     .service(Client::builder(TokioExecutor::new()).build_http());
/// # fn takes_text(_: impl tower::Service<http::Request<String>>) {}
/// # takes_text(client);
/// # Ok::<_, tower_reply::BoxError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LlmFailoverLayer {
    settings: Settings,
    buffer: BufferBodyLayer,
}

impl LlmFailoverLayer {
    /// Gives the address of the provider that models and profiles call `name`.
    ///
    /// Without any, there is one provider, at each request's own URL. With one or more, requests go
    /// only to these addresses, whatever their URL says, and each key only to its provider's.
    pub fn with_provider(mut self, name: impl Into<Arc<str>>, api: LlmApi) -> Self {
        let name = name.into();
        self.settings.providers.retain(|(known, _)| *known != name);
        self.settings.providers.push((name, api));
        self
    }

    /// Turns the `model` of a request's body into a provider's model, as for aliases or
    /// `provider/model`. On `None` the name is taken as it is.
    pub fn with_resolver(
        mut self,
        resolve: impl Fn(&str) -> Option<ModelChoice> + Send + Sync + 'static,
    ) -> Self {
        self.settings.resolver = Some(Arc::new(resolve));
        self
    }

    /// Limits the wait for a stream's first output, after which the next target is tried. The
    /// default is 180 seconds. An answer that is not streamed is passed on after this time.
    pub fn with_first_output_timeout(mut self, limit: Duration) -> Self {
        self.settings.first_output_wait = limit;
        self
    }

    /// Says which requests may be made again after they may have run. By default those may that ask
    /// a model, keep nothing at the provider, or are idempotent.
    pub fn with_repeatable(mut self, may: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.settings.repeatable = Repeatable::new(may);
        self
    }

    /// Sets the limits within which a request's body is read.
    pub fn with_buffer(mut self, buffer: BufferBodyLayer) -> Self {
        self.buffer = buffer;
        self
    }

    /// Gives now the error that each request would get, if a model's provider has no address or a
    /// key could go to the wrong one.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        self.settings.check().map(drop)
    }
}

impl<S> Layer<S> for LlmFailoverLayer {
    type Service = BufferBody<HttpFailover<S>>;

    fn layer(&self, inner: S) -> Self::Service {
        self.buffer
            .layer(HttpFailover::new(inner, self.settings.clone()))
    }
}
