use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request};
use tracing::{Instrument, Span};

use super::{
    Call, Dialect, Output,
    conversation::alternate,
    files::{self, Room},
    heal::{Adjustments, Healer, Memory, Refusal, Sent, SentTools},
    images::{self, Selection},
    reader::{Timeouts, read},
    span, think, tools,
    url::ApiUrl,
    usage::UsageMeter,
};
use crate::{
    empty_reply::fail_if_empty,
    llm::lines::TOOLS_REFUSED,
    llm::{ModelSettings, ResponseFuture},
    message::{
        Answerer, Credential, Error, ErrorClass, Event, LlmError, Message, ModelChoice, ModelRef,
        Part, Prompt, Reply, Target,
    },
    turn::{ModelTrouble, OfferedTools, StandingNotes},
    util::{
        Quotable, Secrets,
        net::{HttpService, Transport},
    },
};

/// Encoding more than this would hold up the other chats of a runtime thread.
const LARGE_PROMPT: usize = 128 << 10;

/// A server, and how to call its models.
#[derive(Clone, Debug)]
pub(super) struct Endpoint {
    transport: Transport,
    pub(super) url: ApiUrl,
    pub(super) model: Arc<str>,
    pub(super) credential: Option<Credential>,
    pub(super) timeouts: Timeouts,
    pub(super) settings: ModelSettings,
    pub(super) model_settings: BTreeMap<String, ModelSettings>,
    memory: Memory,
}

impl Endpoint {
    pub(super) fn new<D: Dialect>(http: impl HttpService) -> Self {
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
            memory: Memory::default(),
        }
    }

    pub(super) fn call<D: Dialect>(self: Arc<Self>, prompt: Prompt) -> ResponseFuture {
        ResponseFuture::new(async move {
            let model = self.model_for::<D>(&prompt);
            let span = span::for_call(D::NAME, model.model(), D::IS_CHAT);
            let answer = self.answer::<D>(&prompt, &model, &span);
            match answer.instrument(span.clone()).await {
                Ok(reply) if D::IS_CHAT => Ok(fail_if_empty(reply, &prompt)),
                Ok(reply) => Ok(reply),
                Err(error) => {
                    span::record_error(&span, &error);
                    Err(Error::new(error.with_scrubbed(true)))
                }
            }
        })
    }

    /// Sends the prompt, and again for as long as a refusal names something that can be changed.
    async fn answer<D: Dialect>(
        self: &Arc<Self>,
        prompt: &Prompt,
        model: &ModelRef,
        span: &Span,
    ) -> Result<Reply, LlmError> {
        if prompt.messages().is_empty() {
            return Err(LlmError::new(
                ErrorClass::Format,
                "the prompt has no message",
            ));
        }
        let key = (model.model().to_owned(), !prompt.tools().is_empty());
        let mut healer = Healer::new(self.memory.recall(&key));
        let is_large = size(prompt) > LARGE_PROMPT;
        loop {
            let adjustments = &healer.adjustments;
            if adjustments.refuses_all(prompt.tools())
                && prompt.target().is_some_and(Target::has_fallback)
            {
                let problem = "the model can use none of the tools";
                return Err(LlmError::new(ErrorClass::ToolsRefused, problem));
            }
            let (request, output, sent) = if is_large {
                let (this, prompt, model) = (self.clone(), prompt.clone(), model.clone());
                let (adjustments, span) = (adjustments.clone(), span.clone());
                off_runtime(move || this.prepare::<D>(&prompt, &model, &adjustments, &span)).await?
            } else {
                self.prepare::<D>(prompt, model, adjustments, span)?
            };
            let secrets = Secrets::default()
                .with_headers(request.headers())
                .with(request.uri().query().unwrap_or_default())
                .with_words(Quotable::Prompt(prompt.clone()));
            let sending = async {
                // A vendor's stream opens before the model thinks. An agent may respond only at its end.
                ModelTrouble::report_unanswered(prompt.turn(), D::LIMITS.is_some());
                let response = self.transport.send(request).await;
                ModelTrouble::report_unanswered(prompt.turn(), false);
                response
            };
            let failure = match read::<D::Decoder>(sending, output, self.timeouts, secrets).await {
                Ok(reply) => {
                    if let Some(adjustments) = healer.into_lasting_adjustments(prompt) {
                        self.memory.remember(key, adjustments);
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let refusal = Refusal::read(&failure.error, &failure.report, model.model());
            let healed = refusal.and_then(|refusal| healer.heal(&refusal, &sent?));
            let Some(refused) = healed else {
                return Err(failure.error);
            };
            tracing::warn!(
                refused,
                "the model refused a part of the request; asking again"
            );
        }
    }

    /// The request, the events that open its reply, and what in it may be refused, if the API
    /// is one that is asked again.
    fn prepare<D: Dialect>(
        &self,
        prompt: &Prompt,
        model: &ModelRef,
        adjustments: &Adjustments,
        span: &Span,
    ) -> Result<(Request<Bytes>, Output, Option<Sent>), LlmError> {
        let own_settings = self.model_settings.get(model.model());
        let own_settings = own_settings.map(|own| own.over(&self.settings));
        let settings = own_settings.as_ref().unwrap_or(&self.settings);
        #[cfg(feature = "_vendor")]
        let traits = super::models::Traits::of(&self.url, model.model(), D::FAMILIES);
        let context_size = settings.context_size.map(NonZeroU32::get);
        #[cfg(feature = "_vendor")]
        let context_size = context_size.or(traits.context_size);
        let takes_pdfs = settings.pdfs;
        #[cfg(feature = "_vendor")]
        let takes_pdfs = takes_pdfs.or(Some(traits.takes_pdfs));

        let (mut messages, images) = match &D::LIMITS {
            Some(limits) => images::select(prompt.messages(), settings, limits, adjustments),
            None => (prompt.messages().to_vec(), Selection::default()),
        };
        let limits = D::LIMITS.filter(|_| takes_pdfs == Some(true));
        let room = limits.map(|limits| Room::new(&limits, context_size, &images));
        let files = match D::IS_CHAT {
            true => files::select(&mut messages, room, adjustments),
            false => Selection::default(),
        };
        // An agent runs its own tools.
        let offered = D::LIMITS.map_or(Vec::new(), |_| tools::select(prompt.tools(), adjustments));
        if tools::has_tool_parts(&messages) {
            messages = match offered.is_empty() || adjustments.sends_calls_as_text() {
                true => tools::calls_in_words(messages),
                false => tools::pair_calls(messages, &offered),
            };
        }
        if !prompt.tools().is_empty() {
            prompt.turn().insert(OfferedTools(offered.len()));
        }
        if D::LIMITS.is_some() {
            messages = alternate(messages);
        }
        let mut encoded = D::encode(&Call {
            prompt,
            messages: &messages,
            #[cfg(feature = "_vendor")]
            tools: &offered,
            model: model.model(),
            #[cfg(feature = "_vendor")]
            url: &self.url,
            settings,
            #[cfg(feature = "_vendor")]
            traits: &traits,
            #[cfg(feature = "_vendor")]
            adjustments,
        })?;
        if let Some(limits) = &D::LIMITS {
            adjustments.apply(&mut encoded, limits);
        }

        let mut meter = UsageMeter::new(prompt.clone(), settings.prices, span.clone());
        meter.pages = files.sent.iter().map(files::pages).sum();
        let mut output = Output::new(meter);
        output.is_chat = D::IS_CHAT;
        output.may_be_empty = prompt.allows_empty_reply();
        #[cfg(feature = "_vendor")]
        {
            output.origin = format!("{}@{}", encoded.binding, self.url.server());
        }
        let mut answerer = Answerer::new(model.clone());
        answerer.context_size = context_size.map(Into::into);
        output.push(Event::Model(Box::new(answerer)));
        let turn = prompt.turn();
        let think_note = prompt
            .think()
            .and_then(|asked| think::note(turn, asked, encoded.think));
        let tools_line = adjustments
            .refuses_all(prompt.tools())
            .then_some(&TOOLS_REFUSED);
        let media_lines = images.notes.iter().chain(&files.notes).copied();
        let lines = tools_line.into_iter().chain(media_lines);
        let notes = think_note
            .into_iter()
            .chain(lines.map(|line| turn.say(line, &[])));
        for note in notes.filter(|note| !note.is_empty()) {
            StandingNotes::add(turn, &note);
            output.push(Event::Note(note));
        }

        let tools = SentTools {
            names: offered.into_iter().map(|tool| tool.name).collect(),
            has_tool_parts: tools::has_tool_parts(&messages),
        };
        let sent = |limits| Sent::new(&encoded, limits, images, files, tools, prompt);
        let sent = D::LIMITS.map(sent);
        settings.add_body_fields(&mut encoded.body);
        #[cfg(feature = "responses")]
        {
            output.token_limit = encoded
                .body
                .get("max_output_tokens")
                .and_then(serde_json::Value::as_u64);
        }
        let (content_type, body) = D::body(encoded.body, prompt)?;
        let mut request = Request::new(body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.url.uri().clone();
        *request.headers_mut() = self.headers::<D>(prompt, settings, content_type)?;
        Ok((request, output, sent))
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
        content_type: String,
    ) -> Result<HeaderMap, LlmError> {
        let credential = prompt
            .target()
            .map(Target::credential)
            .or(self.credential.as_ref());
        let mut headers = HeaderMap::new();
        let content_type = HeaderValue::try_from(content_type).expect("it is printable ASCII");
        headers.insert("content-type", content_type);
        // Without this a proxy may choose any compression.
        headers.insert("accept-encoding", HeaderValue::from_static("identity"));
        for &(name, value) in D::HEADERS {
            headers.insert(name, HeaderValue::from_static(value));
        }
        if let Some(credential) = credential {
            D::AUTH.sign(&mut headers, credential)?;
        }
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

fn size(prompt: &Prompt) -> usize {
    let parts = prompt.messages().iter().flat_map(Message::parts);
    let sizes = parts.map(|part| match part {
        Part::Text(text) => text.len(),
        Part::Image(medium) | Part::File(medium) => medium.size(),
        Part::ToolCall(call) => call.arguments.len(),
        Part::ToolResult(result) => result.output.len(),
        _ => 0,
    });
    sizes.sum()
}

async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, LlmError> + Send + 'static,
) -> Result<T, LlmError> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => std::panic::resume_unwind(payload),
        Err(_) => Err(LlmError::local("the runtime is shutting down")),
    })
}
