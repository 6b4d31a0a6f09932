use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, header};
use serde_json::Value;

use super::{
    ApiUrl, Call, Dialect, Output,
    reader::{self, Timeouts},
    think,
};
use crate::{
    llm::{ModelSettings, ResponseFuture},
    message::{
        Answerer, Credential, Error, ErrorClass, Event, LlmError, ModelChoice, ModelRef, Prompt,
        Reply, Target,
    },
    transport::{HttpService, Transport},
    util::Secrets,
};

/// A server, and how to call its models.
#[derive(Clone, Debug)]
pub(in crate::llm) struct Endpoint {
    transport: Transport,
    pub(in crate::llm) url: ApiUrl,
    pub(in crate::llm) model: Arc<str>,
    pub(in crate::llm) credential: Option<Credential>,
    pub(in crate::llm) timeouts: Timeouts,
    pub(in crate::llm) settings: ModelSettings,
    pub(in crate::llm) model_settings: BTreeMap<String, ModelSettings>,
}

impl Endpoint {
    pub(in crate::llm) fn new<D: Dialect>(http: impl HttpService) -> Self {
        Self {
            transport: Transport::new(http),
            url: ApiUrl::parse(D::BASE_URL, D::path).expect("the default base URL is valid"),
            model: D::MODEL.into(),
            credential: None,
            timeouts: Timeouts {
                first_event: Duration::from_secs(180),
                idle: Duration::from_secs(120),
            },
            settings: ModelSettings::new(),
            model_settings: BTreeMap::new(),
        }
    }

    pub(in crate::llm) fn call<D: Dialect>(self: Arc<Self>, prompt: Prompt) -> ResponseFuture {
        ResponseFuture::new(async move { self.answer::<D>(prompt).await.map_err(Error::new) })
    }

    async fn answer<D: Dialect>(&self, prompt: Prompt) -> Result<Reply, LlmError> {
        let (request, output) = self.prepare::<D>(&prompt)?;
        let secrets = Secrets::default()
            .with_headers(request.headers())
            .with(request.uri().query().unwrap_or_default());
        let sending = self.transport.send(request);
        reader::read(
            sending,
            D::Decoder::default(),
            output,
            self.timeouts,
            secrets,
        )
        .await
    }

    /// The request, and the events that open its reply.
    fn prepare<D: Dialect>(&self, prompt: &Prompt) -> Result<(Request<Bytes>, Output), LlmError> {
        if prompt.messages().is_empty() {
            return Err(LlmError::new(
                ErrorClass::Format,
                "the prompt has no message",
            ));
        }
        let model = self.model_for::<D>(prompt);
        let own_settings = self.model_settings.get(model.model());
        let own_settings = own_settings.map(|own| own.over(&self.settings));
        let settings = own_settings.as_ref().unwrap_or(&self.settings);

        let mut encoded = D::encode(&Call {
            prompt,
            model: model.model(),
            settings,
            url: &self.url,
        });
        settings.add_body_fields(&mut encoded.body);
        let mut request = Request::new(Value::Object(encoded.body).to_string().into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.url.uri().clone();
        *request.headers_mut() = self.headers::<D>(prompt, settings)?;

        let mut answerer = Answerer::new(model);
        answerer.context_size = settings.context_size.map(|size| size.get().into());
        let mut output = Output::new(self.url.server(), settings.prices);
        output.events.push_back(Event::Model(Box::new(answerer)));
        let levels = prompt.think().zip(encoded.think);
        let note = levels.and_then(|(asked, given)| think::note(asked, given));
        output.events.extend(note.map(Event::Note));
        Ok((request, output))
    }

    fn model_for<D: Dialect>(&self, prompt: &Prompt) -> ModelRef {
        let targeted = prompt.target().map(Target::model);
        match targeted.or(prompt.model().map(ModelChoice::model)) {
            Some(model) if !model.is_default() => model.clone(),
            named => {
                let provider = named
                    .map(ModelRef::provider)
                    .filter(|name| !name.is_empty());
                ModelRef::new(provider.unwrap_or(D::NAME), self.model.clone())
            }
        }
    }

    fn headers<D: Dialect>(
        &self,
        prompt: &Prompt,
        settings: &ModelSettings,
    ) -> Result<HeaderMap, LlmError> {
        let credential = prompt
            .target()
            .map(Target::credential)
            .or(self.credential.as_ref());
        let mut headers = D::headers(credential.filter(|key| !key.expose().trim().is_empty()))?;
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
        for (name, value) in &settings.headers {
            // It is a list, and an OAuth token needs the entry that is there already.
            if name == "anthropic-beta" {
                headers.append(name, value.clone());
            } else {
                headers.insert(name, value.clone());
            }
        }
        Ok(headers)
    }
}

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
