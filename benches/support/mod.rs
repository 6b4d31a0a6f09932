//! Stacks between ends that take no time and keep nothing.

use std::future::ready;

use tower::{Service, ServiceBuilder};
use tower_reply::{
    ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer, Delivery, DirectiveLayer,
    Error, FailoverLayer, HumanDelayLayer, LlmService, Outbound, PerRequestRetryLayer, Prompt,
    QueueLayer, Receipt, Receipts, Reply, SessionLayer, failover::Profile, markup::Format,
    message::BoxBot,
};

pub const QUESTION: &str = "How much is the room for two nights, and is breakfast included?";
pub const ANSWER: &str = "The room is 1,200 baht a night, and breakfast is included.";

pub fn model(reply: fn() -> Reply) -> impl LlmService {
    ServiceBuilder::new()
        .layer(FailoverLayer::new([Profile::api_key("a", "key")]))
        .layer(PerRequestRetryLayer::llm())
        .service_fn(move |_: Prompt| ready(Ok::<_, Error>(reply())))
}

pub fn sink()
-> impl Service<Delivery, Response = Receipts, Error = Error, Future: Send> + Clone + Send + Sync {
    ServiceBuilder::new()
        .layer(ChunkLayer::new(Format::markdown()))
        .layer(HumanDelayLayer::off())
        .layer(PerRequestRetryLayer::telegram())
        .service_fn(|_: Outbound| ready(Ok::<_, Error>(Receipt::default())))
}

/// The seven layers, and the queue, typing, commands, and a history of ten exchanges.
pub fn every_layer(reply: fn() -> Reply) -> BoxBot {
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::default())
        .layer(DebounceLayer::new(std::time::Duration::ZERO))
        .layer(DirectiveLayer::default())
        .layer(QueueLayer::default())
        .layer(DeliverLayer::new(sink()))
        .layer(CommandLayer::default())
        .layer(SessionLayer::default().with_max_exchanges(10))
        .service(model(reply));
    BoxBot::new(bot)
}
