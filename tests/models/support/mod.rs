#![cfg_attr(
    not(feature = "gateway"),
    allow(dead_code, reason = "each feature uses its own part")
)]

pub mod http;
pub mod logs;

use std::time::Duration;

use futures::StreamExt;
use tower::ServiceExt;
use tower_reply::{
    Error, LlmService, Prompt,
    message::{ErrorClass, Event, LlmError},
};

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn mins(minutes: u64) -> Duration {
    secs(minutes * 60)
}

pub const fn hours(hours: u64) -> Duration {
    mins(hours * 60)
}

pub fn hi() -> Prompt {
    Prompt::user("hi")
}

/// The whole text of the reply to `prompt`.
pub fn ask<S: LlmService>(
    llm: &S,
    prompt: Prompt,
) -> impl Future<Output = Result<String, Error>> + Send + use<S> {
    let call = llm.clone().map_err(Error::new).oneshot(prompt);
    async { call.await?.into_text().await }
}

/// The events of a reply that begins, and the error that ends it, if any.
pub async fn events(llm: &impl LlmService, prompt: Prompt) -> (Vec<Event>, Option<Error>) {
    let mut reply = llm
        .clone()
        .map_err(Error::new)
        .oneshot(prompt)
        .await
        .unwrap();
    reply.accept_restarts();
    let mut items: Vec<_> = reply.collect().await;
    let error = items.pop_if(|last| last.is_err()).and_then(Result::err);
    (items.into_iter().map(Result::unwrap).collect(), error)
}

/// The error of a call that fails before its reply begins.
pub async fn refusal(llm: &impl LlmService, prompt: Prompt) -> Error {
    llm.clone()
        .map_err(Error::new)
        .oneshot(prompt)
        .await
        .unwrap_err()
}

pub fn typed(error: &Error) -> &LlmError {
    error
        .find()
        .unwrap_or_else(|| panic!("no LlmError in {error:?}"))
}

pub fn class(error: &Error) -> ErrorClass {
    typed(error).class()
}

/// All that an error can be made to show.
pub fn shown(error: &Error) -> String {
    format!("{error:#} {error:?}")
}
