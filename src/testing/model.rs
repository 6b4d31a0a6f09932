use std::{
    fmt,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    vec,
};

use futures::{StreamExt, stream};
use tower::Service;

use super::{Script, script::Step};
use crate::{
    message::{Error, Event, Prompt, Reply},
    util::{boxed_future, lock},
};

/// An [`LlmService`](crate::LlmService) that follows [`Script`]s and records its prompts. Clones
/// share both.
#[derive(Clone)]
pub struct ScriptedModel {
    choose: Arc<Choose>,
    prompts: Arc<Mutex<Vec<Prompt>>>,
    /// Each unfinished call holds a clone.
    running: Arc<Mutex<Arc<()>>>,
}

type Choose = dyn Fn(usize, &Prompt) -> Script + Send + Sync;

boxed_future! {
    /// The future of [`ScriptedModel`].
    ModelFuture => Result<Reply, Error>
}

impl ScriptedModel {
    /// Follows one script for each call, and fails any call after the last.
    pub fn new(scripts: impl IntoIterator<Item = impl Into<Script>>) -> Self {
        let scripts: Vec<Script> = scripts.into_iter().map(Into::into).collect();
        Self::choosing(move |call, _| {
            let unscripted =
                || Script::new().fail(format!("call {} of the model has no script", call + 1));
            scripts.get(call).cloned().unwrap_or_else(unscripted)
        })
    }

    /// Follows the same script on every call.
    pub fn always(script: impl Into<Script>) -> Self {
        let script = script.into();
        Self::choosing(move |_, _| script.clone())
    }

    /// Writes a script for each prompt.
    pub fn from_fn<T: Into<Script>>(script: impl Fn(&Prompt) -> T + Send + Sync + 'static) -> Self {
        Self::choosing(move |_, prompt| script(prompt).into())
    }

    fn choosing(choose: impl Fn(usize, &Prompt) -> Script + Send + Sync + 'static) -> Self {
        Self {
            choose: Arc::new(choose),
            prompts: Arc::default(),
            running: Arc::default(),
        }
    }

    /// Every prompt so far, oldest first.
    pub fn prompts(&self) -> Vec<Prompt> {
        lock(&self.prompts).clone()
    }

    /// How many calls were made.
    pub fn calls(&self) -> usize {
        lock(&self.prompts).len()
    }

    /// How many calls have neither ended nor been dropped.
    pub fn in_flight(&self) -> usize {
        Arc::strong_count(&lock(&self.running)) - 1
    }
}

impl Service<Prompt> for ScriptedModel {
    type Response = Reply;
    type Error = Error;
    type Future = ModelFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, prompt: Prompt) -> ModelFuture {
        let call = {
            let mut prompts = lock(&self.prompts);
            prompts.push(prompt.clone());
            prompts.len() - 1
        };
        let steps = (self.choose)(call, &prompt).steps.into_iter();
        let mut performance = Performance {
            steps,
            _running: lock(&self.running).clone(),
        };
        ModelFuture::new(async move {
            let first = performance.next_event().await.transpose()?;
            let rest = stream::unfold(performance, async |mut rest| {
                Some((rest.next_event().await?, rest))
            });
            Ok(Reply::new(stream::iter(first.map(Ok)).chain(rest)))
        })
    }
}

struct Performance {
    steps: vec::IntoIter<Step>,
    _running: Arc<()>,
}

impl Performance {
    async fn next_event(&mut self) -> Option<Result<Event, Error>> {
        loop {
            match self.steps.next()? {
                Step::Emit(event) => return Some(Ok(event)),
                Step::Fail(error) => return Some(Err(error)),
                Step::Pause(duration) => tokio::time::sleep(duration).await,
                Step::Hang => std::future::pending().await,
            }
        }
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel")
            .field("calls", &self.calls())
            .finish_non_exhaustive()
    }
}
