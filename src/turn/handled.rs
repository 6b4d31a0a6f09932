//! Tells the layers above a merge that a request was handled, even if its caller has gone.

use std::sync::{Arc, Weak};

use futures::future::{BoxFuture, join_all};

/// Something that waits for a request to be handled, such as its dedupe claim.
pub(crate) trait OnHandled: Send + Sync {
    /// Takes effect at once. The future is the rest of the work, which ends even if it is dropped.
    fn handled(&self) -> BoxFuture<'static, ()>;
}

/// The hooks that travel with a request. They are weak, so keeping a request keeps none alive.
#[derive(Clone, Debug, Default)]
pub(crate) struct HandledHooks(Vec<Weak<dyn OnHandled>>);

/// The hooks of the requests in a merged call, which stay alive until it ends.
#[derive(Default)]
pub(crate) struct HeldHooks(Vec<Arc<dyn OnHandled>>);

impl HandledHooks {
    pub(crate) fn add(&mut self, hook: &Arc<impl OnHandled + 'static>) {
        self.0.push(Arc::downgrade(hook) as _);
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(crate) fn hold(&self) -> HeldHooks {
        HeldHooks(self.0.iter().filter_map(Weak::upgrade).collect())
    }
}

impl HeldHooks {
    /// Runs the hooks, after a call that succeeded. After any other, drop them.
    pub(crate) async fn run(self) {
        if !self.0.is_empty() {
            join_all(self.0.iter().map(|hook| hook.handled())).await;
        }
    }
}

impl FromIterator<Self> for HeldHooks {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        Self(all.into_iter().flat_map(|hooks| hooks.0).collect())
    }
}
