#[cfg(feature = "_vendor")]
use super::{heal::Adjustments, models::Traits, url::ApiUrl};
use crate::{
    llm::ModelSettings,
    message::{Message, Prompt},
};

/// A prompt, and where it is going.
pub(in crate::llm) struct Call<'a> {
    pub(in crate::llm) prompt: &'a Prompt,
    /// The prompt's messages as they are to be sent. For an API with limits, their roles alternate
    /// and they lack the images that the model would refuse. A file that it does not take is text.
    pub(in crate::llm) messages: &'a [Message],
    /// The prompt's tools as they are to be sent. Without any, the messages have no calls. Otherwise
    /// each call has its result in the next message, in the order of the calls.
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) tools: &'a [crate::message::Tool],
    pub(in crate::llm) model: &'a str,
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) url: &'a ApiUrl,
    pub(in crate::llm) settings: &'a ModelSettings,
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) traits: &'a Traits,
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) adjustments: &'a Adjustments,
}
