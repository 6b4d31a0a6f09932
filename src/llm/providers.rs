use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::ResponseFuture;
use crate::{
    message::{
        BoxLlm, Error, ErrorClass, LlmError, LlmService, ModelChoice, Prompt, Reply, Target,
    },
    util::call_ready,
};

/// Hands each prompt to the provider that it names.
///
/// The name comes from the prompt's [`Target`], which failover sets, or else from its
/// [model](Prompt::model). A prompt with neither goes to the provider that was added first.
///
/// It is always ready, and readies the chosen provider inside the call, so that one busy provider
/// holds up no other.
#[derive(Clone, Debug, Default)]
pub struct Providers {
    by_name: Arc<Vec<(String, BoxLlm)>>,
}

impl Providers {
    /// No providers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a provider, or replaces the one of that name.
    #[must_use]
    pub fn with_provider(mut self, name: impl Into<String>, provider: impl LlmService) -> Self {
        let entry = (name.into(), BoxLlm::new(provider));
        let by_name = Arc::make_mut(&mut self.by_name);
        match by_name.iter_mut().find(|(name, _)| *name == entry.0) {
            Some(existing) => *existing = entry,
            None => by_name.push(entry),
        }
        self
    }

    fn choose(&self, prompt: &Prompt) -> Result<BoxLlm, LlmError> {
        let model = prompt.target().map(Target::model);
        let wanted = model.or(prompt.model().map(ModelChoice::model));
        let wanted = wanted.filter(|model| !model.provider().is_empty());
        let chosen = self
            .by_name
            .iter()
            .find(|(name, _)| wanted.is_none_or(|model| model.provider() == name));
        chosen.map(|(_, provider)| provider.clone()).ok_or_else(|| {
            let names: Vec<_> = self.by_name.iter().map(|(name, _)| name).collect();
            let message = match wanted {
                Some(model) => format!("no provider `{}` among {names:?}", model.provider()),
                None => "no provider has been added".to_owned(),
            };
            LlmError::new(ErrorClass::ModelNotFound, message)
        })
    }
}

impl Service<Prompt> for Providers {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, prompt: Prompt) -> ResponseFuture {
        let provider = self.choose(&prompt).map_err(Error::new);
        ResponseFuture::new(async move { call_ready(&mut provider?, prompt).await })
    }
}
