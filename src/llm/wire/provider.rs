use std::{
    marker::PhantomData,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use super::{Dialect, endpoint::Endpoint, url::ApiUrl};
use crate::{
    llm::{ModelSettings, ResponseFuture},
    message::{Credential, Error, Prompt, Reply},
    transport::{HttpService, InvalidSetting},
};

/// One of the HTTP APIs that a [`Provider`] speaks. It is sealed: for any other API, write an
/// [`LlmService`](crate::LlmService).
#[expect(private_bounds, reason = "that is what seals it")]
pub trait Api: Dialect + Clone + Send + Sync {}

impl<D: Dialect + Clone + Send + Sync> Api for D {}

/// A model behind the HTTP API `A`. `OpenAi`, `Responses`, `Anthropic`, `Agent` and `Transcription`
/// are its forms, so code that is generic over [`Api`] configures any of them.
///
/// ```
/// use std::time::Duration;
/// use tower_reply::{llm::{Api, Provider}, transport::HttpService};
///
/// fn impatient<A: Api>(http: impl HttpService) -> Provider<A> {
///     Provider::new(http).with_first_event_timeout(Duration::from_secs(20))
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Provider<A>(Arc<Endpoint>, PhantomData<A>);

impl<A: Api> Provider<A> {
    /// The model that is used when none is named.
    pub const DEFAULT_MODEL: &str = A::MODEL;

    /// The server that is called when no other is given.
    pub const DEFAULT_BASE_URL: &str = A::BASE_URL;

    /// Calls the default base URL through `http`.
    pub fn new(http: impl HttpService) -> Self {
        Self(Arc::new(Endpoint::new::<A>(http)), PhantomData)
    }

    /// Calls another server. A final slash makes no difference.
    pub fn with_base_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
        Arc::make_mut(&mut self.0).url = ApiUrl::parse(url, A::path)?;
        Ok(self)
    }

    /// Sets the model for prompts that name none.
    pub fn with_model(mut self, model: impl Into<Arc<str>>) -> Self {
        Arc::make_mut(&mut self.0).model = model.into();
        self
    }

    /// Sets the credential for prompts that have no [`Target`](crate::message::Target).
    /// Without one, or with an empty one, none is sent.
    pub fn with_credential(mut self, credential: Credential) -> Self {
        Arc::make_mut(&mut self.0).credential = Some(credential);
        self
    }

    /// Limits the wait for the model's first output. The default is 180 seconds.
    pub fn with_first_event_timeout(mut self, limit: Duration) -> Self {
        Arc::make_mut(&mut self.0).timeouts.first_event = limit;
        self
    }

    /// Limits each silence after that. Reasoning ends a silence, and neither blank space nor a
    /// keep-alive does. The default is 120 seconds.
    pub fn with_idle_timeout(mut self, limit: Duration) -> Self {
        Arc::make_mut(&mut self.0).timeouts.idle = limit;
        self
    }

    /// Sets the settings of every model.
    pub fn with_settings(mut self, settings: ModelSettings) -> Self {
        Arc::make_mut(&mut self.0).settings = settings;
        self
    }

    /// Sets the settings of one model. Each that is set overrides that of every model.
    pub fn with_model_settings(
        mut self,
        model: impl Into<String>,
        settings: ModelSettings,
    ) -> Self {
        Arc::make_mut(&mut self.0)
            .model_settings
            .insert(model.into(), settings);
        self
    }
}

impl<A: Api> tower::Service<Prompt> for Provider<A> {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    /// Always ready: the HTTP service is readied inside the call, under its timeout.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, prompt: Prompt) -> ResponseFuture {
        self.0.clone().call::<A>(prompt)
    }
}
