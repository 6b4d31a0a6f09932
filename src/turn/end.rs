//! How a turn ends, and the hooks that are told of it.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};

use crate::util::{RunToEnd, debug_fields};

/// How a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It ran to its end.
    Finished,
    /// It was stopped or interrupted.
    Stopped,
    /// It failed for good.
    Failed,
    /// It failed, and an inbox will run it again, as a new turn.
    Suspended,
    /// Its call was dropped, as at a shutdown. Under an inbox it will run again, and its chat may
    /// already belong to another process.
    Dropped,
    /// No layer took charge of it: it never reached Deliver, or the stack has none. A message
    /// that an inbox stores ends so, and is answered on a new turn.
    Unmanaged,
}

/// What an [end hook](super::Turn::on_end) learns of its turn.
#[derive(Clone)]
pub struct Ended {
    how: Ending,
    is_visible: bool,
    delivered: Arc<str>,
}

debug_fields!(Ended, how, is_visible);

impl Ended {
    /// How it ended.
    pub fn how(&self) -> Ending {
        self.how
    }

    /// Whether any part of the reply may have reached the chat.
    pub fn is_visible(&self) -> bool {
        self.is_visible
    }

    /// The Markdown of the answer that reached the chat.
    pub fn delivered(&self) -> &str {
        &self.delivered
    }
}

type Hook = Box<dyn FnOnce(Ended) -> BoxFuture<'static, ()> + Send>;

#[derive(Default)]
pub(super) struct EndHooks(Vec<Hook>);

impl EndHooks {
    pub(super) fn push<F>(&mut self, hook: impl FnOnce(Ended) -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.0.push(Box::new(|ended| hook(ended).boxed()));
    }

    pub(super) fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub(super) fn run(self, how: Ending, is_visible: bool, delivered: &str) -> RunToEnd {
        if self.0.is_empty() {
            return RunToEnd::done();
        }
        let ended = Ended {
            how,
            is_visible,
            delivered: delivered.into(),
        };
        RunToEnd::new(async move {
            for hook in self.0 {
                let run = AssertUnwindSafe(async { hook(ended.clone()).await });
                if run.catch_unwind().await.is_err() {
                    tracing::error!("a hook panicked at the end of a turn");
                }
            }
        })
    }
}
