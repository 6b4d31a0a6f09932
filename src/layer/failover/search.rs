//! The core of failover, for any type of request. It carries out a [`Plan`]: calls, waits, and
//! records the result of each attempt.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;

use super::{
    LOG,
    caller::{CallError, Caller},
    caution::Caution,
    clock::Timestamp,
    error::{FailedAttempts, Relevance},
    failure::Failure,
    oauth::{self, Access},
    pick::Pick,
    plan::{Plan, Step, View},
    profile::Source,
    shared::{Shared, State},
};
use crate::{
    message::{Answerer, Attempt, Error, ErrorClass, LlmError, ModelChoice, ModelRef},
    util::{Millis, Secrets, release_if_waiting},
};

/// One request's search for a target that answers.
pub(super) struct Search {
    shared: Arc<Shared>,
    plan: Plan,
    deadline: Instant,
    failed: FailedAttempts,
    /// What the log must not show, besides the credential.
    pub(super) unlogged: Secrets,
    /// What neither the log nor the caller's error may show. It is removed once an error is classified.
    pub(super) private: Option<Secrets>,
    pub(super) caution: Caution,
}

/// Whether a failed request goes on to another target. Both hold the error for the caller.
pub(super) enum Decision {
    TryNext(Error),
    Final(Error),
}

impl Search {
    /// Starts at `choice`, or at the layer's model, and goes on to the fallbacks that `may_use`.
    pub(super) fn new(
        shared: &Arc<Shared>,
        choice: Option<&ModelChoice>,
        may_use: impl Fn(&ModelRef) -> bool,
    ) -> Self {
        let (state, now) = shared.lock();
        let plan = Plan::new(choice, may_use, view(shared, &state, now));
        let deadline = state.clock.instant(plan.deadline);
        drop(state);
        Self {
            shared: shared.clone(),
            plan,
            deadline,
            failed: FailedAttempts::default(),
            unlogged: Secrets::default(),
            private: None,
            caution: Caution::default(),
        }
    }

    /// Prefers the profile that has the conversation in its cache, if the layer is set to.
    pub(super) fn stay_at(&mut self, cached_at: Option<&ModelChoice>) {
        if self.shared.config.sticky_sessions {
            self.plan.cached_at = cached_at.cloned();
        }
    }

    /// Makes this a [retry that an inbox paces](crate::turn::PacedRetry).
    pub(super) fn set_paced(&mut self, is_paced: bool) {
        self.plan.is_paced = is_paced;
    }

    /// Tries targets until one answers. It may be run again if that answer breaks off.
    pub(super) async fn run<C: Caller>(
        &mut self,
        caller: &mut C,
    ) -> Result<(Pick, C::Output), Error> {
        let catch_up = self.shared.catch_up(self.caution.max_health_age);
        release_if_waiting(catch_up, || caller.release()).await;
        loop {
            let pick = release_if_waiting(self.pick(), || {
                caller.release();
                caller.report_trouble();
            });
            let Some(mut pick) = pick.await else {
                return Err(self.exhausted());
            };
            let model = self.plan.model(pick.slot.model);
            let probe = pick.probe.as_ref().map(|_| true);
            tracing::debug!(target: LOG, %model, profile = pick.id(), probe, "trying a target");
            let span = match self.caution.omits_span {
                true => tracing::Span::none(),
                false => tracing::info_span!(target: LOG, "attempt", %model, profile = pick.id()),
            };
            let (started, waited, deadline) = (Instant::now(), caller.waited(), self.deadline);
            let mut probe = pick.probe.take();
            let probe_limit = self.caution.probe_limit.filter(|_| probe.is_some());
            let outcome = {
                let attempt = self.attempt(&mut pick, caller).instrument(span);
                let mut attempt = pin!(timeout_at(deadline, attempt));
                match probe_limit {
                    Some(limit) => match timeout(limit, &mut attempt).await {
                        Ok(outcome) => outcome,
                        Err(_) => {
                            probe = None;
                            attempt.await
                        }
                    },
                    None => attempt.await,
                }
            };
            pick.probe = probe;
            match outcome {
                Ok(Ok(output)) => {
                    self.succeeded(&mut pick);
                    return Ok((pick, output));
                }
                Ok(Err(failed)) => {
                    caller.report_trouble();
                    if let Decision::Final(error) = self.failed(pick, failed) {
                        return Err(error);
                    }
                }
                Err(_) => {
                    let in_line = caller.waited().saturating_sub(waited);
                    let given = started.elapsed().saturating_sub(in_line);
                    return Err(self.out_of_time(pick, given));
                }
            }
        }
    }

    /// The next target, once one is available. `None` when there will be none.
    async fn pick(&mut self) -> Option<Pick> {
        loop {
            // Created before the pool is read, so that no notification in between is missed.
            let changed = self.shared.changed().notified();
            let until = {
                let (mut state, now) = self.shared.lock();
                match self.plan.next(view(&self.shared, &state, now)) {
                    Step::GiveUp => return None,
                    Step::Wait(until) => state.clock.instant(until),
                    Step::Try(target) => {
                        let (pool, slot) = (&mut state.pool, target.slot);
                        // A session that stays on its profile does not affect the rotation.
                        if !self.plan.has_cache(slot, &pool.members[slot.member]) {
                            pool.rotate(slot.member);
                        }
                        return Some(Pick::new(&self.shared, pool, target));
                    }
                }
            };
            tracing::debug!(target: LOG, wait = %Millis(until.duration_since(Instant::now())), "waiting for a target");
            let _elapsed = timeout_at(until, changed).await;
        }
    }

    /// Calls one target, and once more with a new token if an OAuth one is refused.
    async fn attempt<C: Caller>(
        &mut self,
        pick: &mut Pick,
        caller: &mut C,
    ) -> Result<C::Output, CallError> {
        let result = self.call(pick, caller).await;
        if let Err(failed) = &result
            && matches!(pick.profile.source, Source::OAuth(_))
            && pick.access.is_some()
            && failed.may_try_next
            && self.is_refused_token(&failed.error)
            && self.plan.try_repeat()
        {
            tracing::debug!(target: LOG, "trying again with a new token");
            return self.call(pick, caller).await;
        }
        result
    }

    fn is_refused_token(&self, error: &Error) -> bool {
        self.shared.class_of(error) == ErrorClass::Auth
            && error.find().and_then(LlmError::status) != Some(403)
            && !self.caution.is_forbidden(error)
    }

    async fn call<C: Caller>(
        &self,
        pick: &mut Pick,
        caller: &mut C,
    ) -> Result<C::Output, CallError> {
        let access = match &pick.profile.source {
            Source::Fixed(credential) => Access {
                credential: credential.clone(),
                generation: 0,
            },
            Source::OAuth(login) => {
                let access =
                    oauth::access(&self.shared, pick.slot.member, login, pick.access.as_ref());
                // Boxed, so that a call with a key does not carry room for a refresh.
                Box::pin(release_if_waiting(access, || caller.release()))
                    .await
                    .map_err(CallError::of_target)?
            }
        };
        let model = self.plan.model(pick.slot.model).clone();
        caller.call(pick.target(&self.shared, model, access)).await
    }

    fn succeeded(&self, pick: &mut Pick) {
        let model = self.plan.model(pick.slot.model);
        let has_recovered = {
            let (mut state, now) = self.shared.lock();
            let health = &mut state.pool.members[pick.slot.member].health;
            health.succeed(model.model(), &mut pick.seen, now)
        };
        pick.probe = None;
        if has_recovered {
            tracing::info!(target: LOG, %model, profile = pick.id(), "the profile works again");
            self.shared.save(pick.slot.member);
        }
        let failed = self.failed.attempts.len();
        if failed > 0 || pick.slot.model > 0 {
            let wanted = self.plan.wanted();
            tracing::info!(target: LOG, %wanted, %model, profile = pick.id(), failed, "switched target");
        }
    }

    pub(super) fn failed(&mut self, pick: Pick, failed: CallError) -> Decision {
        let class = self.shared.class_of(&failed.error);
        let mut failure = Failure::new(failed.error, class, &pick.secrets());
        if let Some(private) = &self.private {
            failure.error = private.redact(failure.error);
        }
        if !failed.blames_target && !failed.may_try_next {
            return Decision::Final(failure.error);
        }
        if failure.class == ErrorClass::Cancelled {
            return Decision::Final(failure.into_error());
        }
        if failure.is_local && failure.class != ErrorClass::RateLimit {
            let error = self.unlogged.scrub(&format!("{:#}", failure.error));
            tracing::warn!(target: LOG, profile = pick.id(), error, "a model call failed in this process; nothing cools");
        } else if self.is_unlisted(&pick) && self.denies_model(&failure) {
            tracing::debug!(target: LOG, profile = pick.id(), "the model is not known or not allowed; nothing cools");
            self.plan.close_fallbacks();
        } else if self.caution.may_be_provoked(&failure.error) {
            let error = self.unlogged.scrub(&format!("{:#}", failure.error));
            let model = self.plan.model(pick.slot.model);
            tracing::warn!(target: LOG, %model, profile = pick.id(), error, "a model call failed, perhaps because of its request; nothing cools");
        } else if failed.blames_target && !failure.is_local {
            self.record(&pick, &failure);
        } else {
            tracing::debug!(target: LOG, profile = pick.id(), class = %failure.class, "moving on; nothing cools");
        }
        if !failed.may_try_next {
            return Decision::Final(failure.into_error());
        }
        let now = self.shared.lock().1;
        if failure.is_local && pick.has_alternative {
            self.plan.defer(pick.slot);
        } else {
            self.plan
                .failed(pick.slot, &failure, now, &self.shared.config);
        }
        self.note(pick, failure.clone());
        Decision::TryNext(failure.into_error())
    }

    fn note(&mut self, pick: Pick, failure: Failure) {
        let model = self.plan.model(pick.slot.model).clone();
        let attempt = Attempt::new(model, pick.profile.id.clone(), failure.class);
        if let Some(tell) = &self.caution.on_failure {
            tell(failure.class);
        }
        let relevance = self.relevance(&pick, &failure);
        self.failed.push(attempt, failure, relevance);
    }

    /// `None` for a failure that the caller is not to hear of.
    fn relevance(&self, pick: &Pick, failure: &Failure) -> Option<Relevance> {
        let (is_fallback, is_denied) = (pick.slot.model > 0, self.denies_model(failure));
        let is_refusal = is_denied || failure.class.blames_request();
        Some(match (failure.class, is_fallback) {
            (_, true) if is_refusal && self.caution.hides_fallbacks => return None,
            _ if is_denied && self.is_unlisted(pick) => Relevance::RefusedByWanted,
            _ if self.caution.is_forbidden(&failure.error) => Relevance::Forbidden,
            (ErrorClass::Format | ErrorClass::ContextOverflow, false) => Relevance::RefusedByWanted,
            (ErrorClass::Format, true) => Relevance::RefusedByFallback,
            (ErrorClass::ContextOverflow, true) => Relevance::TooLongForFallback,
            _ => Relevance::FaultOfTarget,
        })
    }

    fn denies_model(&self, failure: &Failure) -> bool {
        failure.class == ErrorClass::ModelNotFound || self.caution.is_forbidden(&failure.error)
    }

    fn is_unlisted(&self, pick: &Pick) -> bool {
        self.caution.is_unlisted && pick.slot.model == 0
    }

    /// Counts a failure against its target, and cools the target.
    fn record(&self, pick: &Pick, failure: &Failure) {
        let model = self.plan.model(pick.slot.model);
        let config = &self.shared.config;
        let (mut state, now) = self.shared.lock();
        let member = &mut state.pool.members[pick.slot.member];
        member.failures += 1;
        // The first failure of a paced request has cooled its targets already.
        let is_news = !self.plan.is_paced || failure.retry_after.is_some();
        let is_unlisted = self.is_unlisted(pick);
        let has_cooled = is_news
            && !member.login.is_revoked()
            && member
                .health
                .fail(model.model(), is_unlisted, failure, &pick.seen, now, config);
        drop(state);
        if has_cooled {
            self.shared.save(pick.slot.member);
        }
        tracing::warn!(
            target: LOG,
            %model,
            profile = pick.id(),
            class = %failure.class,
            cools = has_cooled,
            error = %self.unlogged.scrub(&format!("{:#}", failure.error)),
            "a model call failed"
        );
    }

    /// `given` is the time that the target had.
    fn out_of_time(&mut self, pick: Pick, given: Duration) -> Error {
        let limit = self.shared.config.time_limit();
        let message = format!("no reply began within {limit:?}");
        let error = Error::new(LlmError::new(ErrorClass::Timeout, message));
        let failure = Failure::new(error, ErrorClass::Timeout, &Secrets::default());
        // Do not cool a target that had less than half of the time limit.
        if given >= limit / 2 {
            self.record(&pick, &failure);
        }
        self.note(pick, failure);
        self.exhausted()
    }

    pub(super) fn has_next(&self) -> bool {
        let (state, now) = self.shared.lock();
        self.plan.has_next(view(&self.shared, &state, now))
    }

    pub(super) fn exhausted(&mut self) -> Error {
        let (state, now) = self.shared.lock();
        let config = &self.shared.config;
        let wanted = self.plan.wanted();
        let soonest = self.plan.soonest_recovery(
            view(&self.shared, &state, now),
            self.caution.hides_fallbacks,
        );
        let untried = || {
            if let Some(cooling) = soonest {
                let error = LlmError::new(cooling.reason, "every profile is cooling down")
                    .with_transient(true);
                // A cooling target is still probed, so only the server's own wait has to pass.
                return Error::new(match cooling.not_before > now {
                    true => error.with_retry_after(cooling.not_before.since(now)),
                    false => error,
                });
            }
            let mut members = state.pool.members.iter();
            let message = if members.any(|member| member.serves(wanted, config)) {
                format!("every profile for {wanted} has expired or needs a new login")
            } else {
                format!("there is no profile for {wanted}")
            };
            Error::new(LlmError::new(ErrorClass::Auth, message))
        };
        tracing::debug!(target: LOG, %wanted, "gave up: no target is left");
        let recovery = soonest.map(|cooling| cooling.until.since(now));
        let retry_after = self.plan.advised_wait(view(&self.shared, &state, now));
        Error::new(mem::take(&mut self.failed).into_error(recovery, retry_after, untried))
    }

    /// Adds the profile and the failed attempts to what the inner service said of its model.
    pub(super) fn answerer(&self, pick: &Pick, inner: Option<Box<Answerer>>) -> Box<Answerer> {
        let model = || Box::new(Answerer::new(self.plan.model(pick.slot.model).clone()));
        let mut answerer = inner.unwrap_or_else(model);
        answerer.profile = Some((pick.profile.id.clone(), pick.profile.kind()));
        answerer.fallback_from = (pick.slot.model > 0).then(|| self.plan.wanted().clone());
        answerer.failed = self.failed.attempts.clone();
        answerer
    }
}

fn view<'a>(shared: &'a Shared, state: &'a State, now: Timestamp) -> View<'a> {
    let (pool, config) = (&state.pool, &shared.config);
    View { pool, now, config }
}
