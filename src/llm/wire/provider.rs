/// Declares a provider: the public face of an [`Endpoint`], for a type that is a [`Dialect`].
macro_rules! provider {
    ($(#[$doc:meta])* $name:ident: $dialect:ty) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(std::sync::Arc<$crate::llm::wire::Endpoint>);

        const _: () = {
            use std::{sync::Arc, task::{Context, Poll}, time::Duration};

            use $crate::{
                llm::{InvalidSetting, ModelSettings, ResponseFuture, wire::{ApiUrl, Dialect, Endpoint}},
                message::{Credential, Error, Prompt, Reply},
                transport::HttpService,
            };

            impl $name {
                /// The model that is used when none is named.
                pub const DEFAULT_MODEL: &str = <$dialect>::MODEL;

                /// Speaks through `http`, to the default base URL.
                pub fn new(http: impl HttpService) -> Self {
                    Self(Arc::new(Endpoint::new::<$dialect>(http)))
                }

                /// Speaks to another server. A final slash makes no difference.
                pub fn with_base_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
                    Arc::make_mut(&mut self.0).url = ApiUrl::parse(url, <$dialect>::path)?;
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

                /// Limits each silence after that. Reasoning ends a silence, and a keep-alive does
                /// not. The default is 120 seconds.
                pub fn with_idle_timeout(mut self, limit: Duration) -> Self {
                    Arc::make_mut(&mut self.0).timeouts.idle = limit;
                    self
                }

                /// Sets the settings of every model.
                pub fn with_settings(mut self, settings: ModelSettings) -> Self {
                    Arc::make_mut(&mut self.0).settings = settings;
                    self
                }

                /// Sets those of one model, which override the former one by one.
                pub fn with_model_settings(mut self, model: impl Into<String>, settings: ModelSettings) -> Self {
                    Arc::make_mut(&mut self.0).model_settings.insert(model.into(), settings);
                    self
                }
            }

            impl tower::Service<Prompt> for $name {
                type Response = Reply;
                type Error = Error;
                type Future = ResponseFuture;

                /// Always ready: the HTTP service is readied inside the call, under its timeout.
                fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
                    Poll::Ready(Ok(()))
                }

                fn call(&mut self, prompt: Prompt) -> ResponseFuture {
                    self.0.clone().call::<$dialect>(prompt)
                }
            }
        };
    };
}
pub(in crate::llm) use provider;
