use std::{
    num::{NonZeroU32, NonZeroU64},
    sync::Arc,
    time::{Duration, SystemTime},
};

use tower::Layer;

use super::{
    Failover, FailoverConfig, FailoverHandle, HealthStore, Profile, Scope, shared::Shared,
};
use crate::{
    message::{Error, ErrorClass, LlmService, ModelRef},
    util::config::to_millis,
};

/// Tries one key or model after another. The [module](super) says when to use it, with an example.
///
/// Its clones, and all services made from them, share the profiles' health. Its builders round a
/// duration up to whole milliseconds.
#[derive(Clone, Debug)]
#[must_use]
pub struct FailoverLayer {
    pub(super) shared: Arc<Shared>,
}

impl FailoverLayer {
    /// Rotates among `profiles`, on the provider's default model.
    pub fn new(profiles: impl IntoIterator<Item = Profile>) -> Self {
        Self {
            shared: Arc::new(Shared::new(profiles, SystemTime::now())),
        }
    }

    fn configure(mut self, change: impl FnOnce(&mut FailoverConfig)) -> Self {
        change(&mut Arc::make_mut(&mut self.shared).config);
        self
    }

    /// Applies each setting that `config` changes from its default. The others stay as earlier
    /// builders set them.
    pub fn with_config(self, config: FailoverConfig) -> Self {
        self.configure(|own| own.apply(config))
    }

    /// Sets the model for prompts that name none. It is no fallback for a model that a chat chose,
    /// unless the fallbacks list it: the chat may have chosen that one to keep its words from this
    /// one.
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
    /// one that has its [cache](crate::Prompt::with_cached_at), while that is ready.
    pub fn with_sticky_sessions(self, sticky: bool) -> Self {
        self.configure(|config| config.sticky_sessions = sticky)
    }

    /// Lets Retry use all of its attempts on every target, and not only on the last ready one.
    pub fn with_patient(self, patient: bool) -> Self {
        self.configure(|config| config.patient = patient)
    }

    /// Caps the `Retry-After` that a request waits for once every target has failed; `None` lifts
    /// the cap. The default is 60 seconds.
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
        self.configure(|config| config.time_limit_ms = NonZeroU64::new(to_millis(limit).max(1)))
    }

    /// Sets the cooldown after each failure in a row; the last one repeats. The default is 1, 5, 25
    /// and 60 minutes.
    pub fn with_cooldown(self, steps: impl IntoIterator<Item = Duration>) -> Self {
        self.configure(|config| config.cooldown_ms = steps.into_iter().map(to_millis).collect())
    }

    /// The same for billing errors. The default is 5, 10, 20 and 24 hours.
    pub fn with_billing_cooldown(self, steps: impl IntoIterator<Item = Duration>) -> Self {
        self.configure(|config| {
            config.billing_cooldown_ms = steps.into_iter().map(to_millis).collect()
        })
    }

    /// Sets the time without a failure after which the backoff starts over. The default is 24 hours.
    pub fn with_reset_after(self, quiet: Duration) -> Self {
        self.configure(|config| config.reset_after_ms = to_millis(quiet))
    }

    /// Sets how often a prompt tries a profile that is disabled for billing while others are
    /// ready; `None` for never. The default is 10 minutes.
    pub fn with_billing_probe(self, interval: impl Into<Option<Duration>>) -> Self {
        self.configure(|config| config.billing_probe_ms = millis_or_zero(interval.into()))
    }

    /// Sets what a class of error cools. A stopped turn never cools anything.
    pub fn with_cools(self, class: ErrorClass, scope: Scope) -> Self {
        self.configure(|config| _ = config.cools.insert(class, scope))
    }

    /// Asks `classify` first about each error. Where it gives `None`, an earlier classifier is
    /// asked, and then [`ErrorClass::of`].
    pub fn with_classifier(
        mut self,
        classify: impl Fn(&Error) -> Option<ErrorClass> + Send + Sync + 'static,
    ) -> Self {
        let slot = &mut Arc::make_mut(&mut self.shared).classifier;
        let earlier = slot.clone();
        *slot = Arc::new(move |error| classify(error).or_else(|| earlier(error)));
        self
    }

    /// Keeps health and rotated OAuth tokens in `store`. A clone or [handle](Self::handle) that was
    /// taken before this call does not use the store.
    pub fn with_store(mut self, store: impl HealthStore) -> Self {
        Arc::make_mut(&mut self.shared).store = Some(Arc::new(store));
        self
    }

    /// Takes the wall clock to show `now` at this instant. From there it runs with tokio's clock,
    /// so a test can pause it. The layer starts afresh, and shares no health with earlier clones.
    pub fn with_wall_clock(mut self, now: SystemTime) -> Self {
        Arc::make_mut(&mut self.shared).set_clock(now);
        self
    }

    /// A view of the profiles' health.
    pub fn handle(&self) -> FailoverHandle {
        FailoverHandle(self.shared.clone())
    }
}

/// The config spells "none" as zero, so a real zero becomes a millisecond.
fn millis_or_zero(duration: Option<Duration>) -> u64 {
    duration.map_or(0, |duration| to_millis(duration).max(1))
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
