//! Tower middleware for everything between a chat platform and a language model.

pub mod chunker;
pub mod llm;
pub mod markup;
pub mod message;
pub mod store;
#[cfg(feature = "_http")]
pub mod transport;
mod util;

#[doc(no_inline)]
pub use self::message::{
    Address, BoxError, ChannelSink, Delivery, Error, Inbound, LlmService, Outbound, Outcome,
    Prompt, Receipt, Receipts, Reply, Turn,
};
