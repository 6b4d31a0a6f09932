//! What the tests of all layers share.

use std::time::Duration;

use futures::TryFutureExt;
use tokio::{task::JoinHandle, time::sleep};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit};
use tower_reply::{
    Address, ChunkLayer, DeliverLayer, Inbound, LlmService, Outcome, Prompt, Reply, SessionLayer,
    chunker::{ChunkMode, ChunkOptions},
    markup::Format,
    message::{
        Answerer, BoxBot, ErrorClass, Event, LlmError, Message, ModelRef, SendError, SendErrorKind,
        Usage,
    },
    session::Envelope,
    testing::{Contract, RecordingSink, Script, ScriptedModel, StrictService, Subject},
};

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn chat() -> Address {
    Address::new("test", "1")
}

pub fn direct(text: &str) -> Inbound {
    Inbound::new(chat(), "ann", text).with_bot_name("bot")
}

pub fn in_group(sender: &str, text: &str) -> Inbound {
    let message = Inbound::new(Address::new("test", "group"), sender, text);
    message.with_group(true).with_bot_name("bot")
}

/// Makes the request in a task of its own, `delay` milliseconds from now.
pub fn call_at<S, R>(
    delay: u64,
    service: &S,
    request: R,
) -> JoinHandle<Result<S::Response, S::Error>>
where
    S: Service<R, Response: Send, Error: Send, Future: Send> + Clone + Send + 'static,
    R: Send + 'static,
{
    let service = service.clone();
    tokio::spawn(async move {
        if delay > 0 {
            sleep(ms(delay)).await;
        }
        service.oneshot(request).await
    })
}

/// The responses of calls that must all succeed.
pub async fn responses<T, E: std::fmt::Debug>(
    calls: impl IntoIterator<Item = JoinHandle<Result<T, E>>>,
) -> Vec<T> {
    let results = futures::future::join_all(calls).await.into_iter();
    results.map(|result| result.unwrap().unwrap()).collect()
}

/// Makes each paragraph a piece.
pub fn by_paragraph(format: Format) -> ChunkLayer {
    ChunkLayer::new(format).with_options(ChunkOptions::default().with_mode(ChunkMode::Newline))
}

/// The millisecond and the text of every request that the sink was given.
pub fn timeline(sink: &RecordingSink) -> Vec<String> {
    let attempts = sink.attempts().into_iter();
    attempts
        .map(|sent| {
            format!(
                "{} {}",
                sent.at.as_millis(),
                sent.outbound.text().unwrap_or("-")
            )
        })
        .collect()
}

/// The reply of a model that follows `script`, from its first pause on.
pub fn reply(script: Script) -> Reply {
    Reply::new(
        ScriptedModel::always(script)
            .oneshot(Prompt::user(""))
            .try_flatten_stream(),
    )
}

pub fn send_error(kind: SendErrorKind) -> SendError {
    SendError::new(kind, "scripted")
}

pub fn llm_error(class: ErrorClass) -> LlmError {
    LlmError::new(class, "the provider's own words")
}

pub fn answerer(model: &str, context_size: Option<u64>) -> Answerer {
    let mut answerer = Answerer::new(ModelRef::parse(model).unwrap());
    answerer.context_size = context_size;
    answerer
}

pub fn answered_by(answerer: Answerer) -> Script {
    Script::new().event(Event::Model(Box::new(answerer)))
}

pub fn usage(input: u64, output: u64) -> Event {
    Event::Usage(Usage::new(input, output))
}

/// The texts of the messages in the model's latest prompt.
pub fn last_prompt(model: &ScriptedModel) -> Vec<String> {
    let prompt = model.prompts().pop().unwrap();
    prompt.messages().iter().map(Message::text).collect()
}

pub fn text_size(prompt: &Prompt) -> u64 {
    prompt
        .messages()
        .iter()
        .map(|message| message.text().len() as u64)
        .sum()
}

pub fn asks_for_summary(prompt: &Prompt) -> bool {
    prompt
        .system()
        .is_some_and(|system| system.starts_with("Summarise"))
}

pub fn bare_sessions() -> SessionLayer {
    SessionLayer::default().with_envelope(Envelope::off())
}

/// Deliver over Session, sending plain paragraphs.
pub fn answering(sessions: SessionLayer, model: impl LlmService, sink: &RecordingSink) -> BoxBot {
    let deliver = DeliverLayer::new(by_paragraph(Format::plain()).layer(sink.clone()));
    BoxBot::new(
        ServiceBuilder::new()
            .layer(deliver)
            .layer(sessions)
            .service(model),
    )
}

pub async fn say(bot: &BoxBot, text: &str) -> Outcome {
    bot.clone().oneshot(direct(text)).await.unwrap()
}

/// Makes a property test try the same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

pub fn paused_runtime() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

/// Makes each call at its millisecond, and gives the responses.
pub async fn play<S, R>(service: &S, calls: impl IntoIterator<Item = (u64, R)>) -> Vec<S::Response>
where
    S: Service<R, Response: Send, Error: Send + std::fmt::Debug, Future: Send>
        + Clone
        + Send
        + 'static,
    R: Send + 'static,
{
    responses(
        calls
            .into_iter()
            .map(|(at, request)| call_at(at, service, request)),
    )
    .await
}

/// The bytes that `work` leaves on the heap.
pub fn heap_growth(work: &mut dyn FnMut()) -> i64 {
    allocation_counter::measure(work).bytes_current
}

/// Holds a layer to the whole contract.
pub fn check<L, R: Send + 'static, Inner, T>(
    layer: impl Fn() -> L,
    request: fn(Address, &str) -> R,
    answer: fn(Inner, &mut String) -> Result<T, tower_reply::Error>,
) where
    L: Layer<ConcurrencyLimit<StrictService<Inner, T>>, Service: Subject<R>>,
{
    let contract = Contract::new(request, answer);
    contract.with_memory_gauge(heap_growth).check(layer);
}
