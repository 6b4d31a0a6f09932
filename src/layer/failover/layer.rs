use std::{
    num::{NonZeroU32, NonZeroU64},
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, SystemTime},
};

use tower::{Layer, Service};

use super::{
    FailoverConfig, FailoverHandle, HealthStore, Profile, Scope, Search, clock::Clock,
    failure::class_of, run::Run, shared::Shared, stream,
};
use crate::{
    message::{Error, ErrorClass, LlmService, ModelChoice, ModelRef, Prompt, Reply},
    util::{boxed_future, inner_accessors, take_ready},
};

/// Applies [`Failover`]. Its clones, and all services made from them, share the profiles' health.
#[derive(Clone, Debug)]
#[must_use]
pub struct FailoverLayer {
    shared: Shared,
}

impl FailoverLayer {
    /// Rotates among `profiles`, on the provider's default model.
    pub fn new(profiles: impl IntoIterator<Item = Profile>) -> Self {
        Self {
            shared: Shared::new(profiles),
        }
    }

    fn configure(mut self, change: impl FnOnce(&mut FailoverConfig)) -> Self {
        change(Arc::make_mut(&mut self.shared.config));
        self
    }

    /// Replaces all that a [`FailoverConfig`] holds. Call it before the other builders.
    pub fn with_config(self, config: FailoverConfig) -> Self {
        self.configure(|own| *own = config)
    }

    /// Sets the model for prompts that name none. It stands in for a chosen model only if it is
    /// among the fallbacks, since a chat may have chosen another to keep its words from this one.
    pub fn with_model(self, model: ModelRef) -> Self {
        self.configure(|config| config.model = Some(model))
    }

    /// Sets the models to try after the wanted one, in order.
    pub fn with_fallbacks(self, models: impl IntoIterator<Item = ModelRef>) -> Self {
        self.configure(|config| config.fallbacks = models.into_iter().collect())
    }

    /// Puts the profile with this id first while it is ready, unless a prompt prefers another.
    pub fn with_preferred_profile(self, id: impl Into<String>) -> Self {
        self.configure(|config| config.preferred_profile = Some(id.into()))
    }

    /// With `false`, every prompt rotates among the profiles. By default a session stays on the
    /// one that has its [cache](Prompt::with_cached_at), while that is ready.
    pub fn with_sticky_sessions(self, sticky: bool) -> Self {
        self.configure(|config| config.sticky_sessions = sticky)
    }

    /// Lets the retry layer run its course on every target, and not only on the last ready one.
    pub fn with_patient(self, patient: bool) -> Self {
        self.configure(|config| config.patient = patient)
    }

    /// Caps the named wait that is sat out when every target has failed; `None` lifts the cap. The
    /// default is 60 seconds.
    pub fn with_max_wait(self, cap: impl Into<Option<Duration>>) -> Self {
        self.configure(|config| config.max_wait_ms = millis_or_zero(cap.into()))
    }

    /// Caps the calls of the inner service for one prompt, at no less than 1. The default is 64.
    pub fn with_max_attempts(self, attempts: u32) -> Self {
        let attempts = NonZeroU32::new(attempts).unwrap_or(NonZeroU32::MIN);
        self.configure(|config| config.max_attempts = attempts)
    }

    /// Caps the time in which a reply must begin, over all attempts. The default is 15 minutes, or
    /// twice the longest wait if that is more, up to a day.
    pub fn with_time_limit(self, limit: Duration) -> Self {
        self.configure(|config| config.time_limit_ms = NonZeroU64::new(millis(limit).max(1)))
    }

    /// Sets the cooldown after each failure in a row; the last one repeats. The default is 1, 5, 25
    /// and 60 minutes.
    pub fn with_cooldown(self, ladder: impl IntoIterator<Item = Duration>) -> Self {
        self.configure(|config| config.cooldown_ms = ladder.into_iter().map(millis).collect())
    }

    /// The same for billing errors. The default is 5, 10, 20 and 24 hours.
    pub fn with_billing_cooldown(self, ladder: impl IntoIterator<Item = Duration>) -> Self {
        self.configure(|config| {
            config.billing_cooldown_ms = ladder.into_iter().map(millis).collect()
        })
    }

    /// Sets the time without a failure after which a ladder starts again. The default is 24 hours.
    pub fn with_reset_after(self, quiet: Duration) -> Self {
        self.configure(|config| config.reset_after_ms = millis(quiet))
    }

    /// Sets how often a prompt tries a profile that is disabled for billing while others are
    /// ready; `None` for never. The default is 10 minutes.
    pub fn with_billing_probe(self, interval: impl Into<Option<Duration>>) -> Self {
        self.configure(|config| config.billing_probe_ms = millis_or_zero(interval.into()))
    }

    /// Sets what a class of error cools. A stopped turn never cools anything.
    pub fn with_cools(self, class: ErrorClass, scope: Scope) -> Self {
        self.configure(|config| {
            config.cools.insert(class, scope);
        })
    }

    /// Asks `classify` first about each error. Where it gives `None`, the usual rules hold.
    pub fn with_classifier(
        mut self,
        classify: impl Fn(&Error) -> Option<ErrorClass> + Send + Sync + 'static,
    ) -> Self {
        self.shared.classifier = Some(Arc::new(classify));
        self
    }

    /// Keeps health and rotated OAuth tokens in `store`, for this layer and its clones.
    pub fn with_store(self, store: impl HealthStore) -> Self {
        self.shared.lock().0.store = Some(Arc::new(store));
        self
    }

    /// Takes the wall clock to show `now` at this instant, for this layer and its clones. From
    /// there it runs with tokio's clock, so a test can pause it.
    pub fn with_wall_clock(self, now: SystemTime) -> Self {
        self.shared.lock().0.clock = Clock::starting_at(now);
        self
    }

    /// A view of the profiles' health.
    pub fn handle(&self) -> FailoverHandle {
        FailoverHandle(self.shared.clone())
    }
}

/// What the other forms of the layer build on.
impl FailoverLayer {
    /// One request's search: from `choice`, or the layer's model, to the fallbacks that `may_use`.
    pub(crate) fn search(
        &self,
        choice: Option<&ModelChoice>,
        may_use: impl Fn(&ModelRef) -> bool,
    ) -> Search {
        Search::new(self.shared.clone(), choice, may_use)
    }

    pub(crate) fn class_of(&self, error: &Error) -> ErrorClass {
        class_of(error, self.shared.classifier.as_ref())
    }

    pub(crate) fn config(&self) -> &FailoverConfig {
        &self.shared.config
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// The config spells "none" as zero, so a real zero becomes a millisecond.
fn millis_or_zero(duration: Option<Duration>) -> u64 {
    duration.map_or(0, |duration| millis(duration).max(1))
}

impl<S: LlmService> Layer<S> for FailoverLayer {
    type Service = Failover<S>;

    fn layer(&self, inner: S) -> Failover<S> {
        Failover {
            inner,
            shared: self.shared.clone(),
        }
    }
}

/// Calls a model on one target after another until one answers. See the [module](super).
///
/// When none does, the error is [`Exhausted`](super::Exhausted).
#[derive(Clone, Debug)]
pub struct Failover<S> {
    inner: S,
    shared: Shared,
}

impl<S> Failover<S> {
    inner_accessors!();
}

impl<S: LlmService> Service<Prompt> for Failover<S> {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, prompt: Prompt) -> ResponseFuture {
        let run = Run::new(take_ready(&mut self.inner), self.shared.clone(), prompt);
        ResponseFuture::new(async move { run.answer().await.map(stream::watch) })
    }
}

boxed_future! {
    /// The future of [`Failover`].
    ResponseFuture => Result<Reply, Error>
}
