//! Tower middleware for everything between a chat platform and a language model.

pub mod access;
pub mod channel;
pub mod chunk;
pub mod chunker;
pub mod command;
pub mod debounce;
pub mod dedupe;
pub mod deliver;
pub mod directive;
pub mod failover;
#[cfg(feature = "gateway")]
pub mod gateway;
pub mod human_delay;
pub mod llm;
pub mod markup;
pub mod message;
pub mod queue;
pub mod rate_limit;
pub mod retry;
pub mod session;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "_http")]
pub mod transport;
mod util;

#[doc(no_inline)]
pub use self::{
    access::{AccessLayer, MentionLayer},
    chunk::ChunkLayer,
    command::CommandLayer,
    debounce::DebounceLayer,
    dedupe::DedupeLayer,
    deliver::DeliverLayer,
    directive::DirectiveLayer,
    failover::FailoverLayer,
    human_delay::HumanDelayLayer,
    message::{
        Address, BoxError, ChannelSink, Delivery, Error, Inbound, LlmService, Outbound, Outcome,
        Prompt, Receipt, Receipts, Reply, Turn,
    },
    queue::QueueLayer,
    rate_limit::RateLimitLayer,
    retry::PerRequestRetryLayer,
    session::SessionLayer,
};
