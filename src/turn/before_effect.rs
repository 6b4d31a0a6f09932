//! Work that must be over before a turn's first effect.

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};

use super::Turn;

#[derive(Clone, Default)]
struct BeforeEffect(Vec<Shared<BoxFuture<'static, ()>>>);

/// Preparing for effects.
impl Turn {
    /// Has `work` run before the first effect that is [prepared](Self::prepare_effect). Dedupe stores
    /// its key then, so that a crash does not let a redelivery repeat the effect. `work` must not
    /// hold the turn.
    pub fn before_effect(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut all: BeforeEffect = self.get().unwrap_or_default();
        all.0.push(work.boxed().shared());
        self.insert_with_merge(all, |own, later| own.0.extend(later.0));
    }

    /// Resolves once all that must come [before an effect](Self::before_effect) is done.
    pub async fn prepare_effect(&self) {
        if let Some(BeforeEffect(all)) = self.get() {
            join_all(all).await;
        }
    }
}
