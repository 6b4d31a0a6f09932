//! The core of failover, which knows nothing of the request's type. It carries out a [`Plan`]:
//! calls, waits, and records what came of each attempt.

use std::mem;

use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::{
    LOG,
    caller::{Caller, Miss},
    error::Setbacks,
    failure::{Failure, class_of},
    oauth::{self, Access},
    pick::Pick,
    plan::{Plan, Step},
    profile::Source,
    shared::Shared,
};
use crate::{
    message::{Answerer, Attempt, Error, ErrorClass, LlmError, ModelChoice, ModelRef},
    util::{Millis, Quotable, Secrets, release_if_waiting},
};

/// One request's way through the targets.
pub(crate) struct Search {
    shared: Shared,
    plan: Plan,
    deadline: Instant,
    setbacks: Setbacks,
    /// What the log must not show, besides the credential.
    unlogged: Secrets,
    /// What neither the log nor the caller's error may show.
    private: Option<Secrets>,
}

/// What follows a failure.
pub(super) enum Verdict {
    MoveOn(Error),
    Final(Error),
}

impl Search {
    /// Starts at `choice`, or at the layer's model, and goes on to the fallbacks that `may_use`.
    pub(super) fn new(
        shared: Shared,
        choice: Option<&ModelChoice>,
        may_use: impl Fn(&ModelRef) -> bool,
    ) -> Self {
        let (state, now) = shared.lock();
        let mut plan = Plan::new(choice, &state.pool, now, &shared.config);
        let deadline = state.clock.instant(plan.deadline());
        drop(state);
        plan.retain_fallbacks(may_use);
        Self {
            shared,
            plan,
            deadline,
            setbacks: Setbacks::default(),
            unlogged: Secrets::default(),
            private: None,
        }
    }

    /// Prefers the profile that has the conversation in its cache, if the layer is set to.
    pub(super) fn stay_at(&mut self, cached_at: Option<&ModelChoice>) {
        self.plan.cached_at = cached_at
            .filter(|_| self.shared.config.sticky_sessions)
            .cloned();
    }

    /// Keeps `secrets` out of the errors that it logs.
    pub(crate) fn hide_in_log(&mut self, secrets: Secrets) {
        self.unlogged = secrets;
    }

    /// Takes `words` out of the inner service's errors, once those have been classed.
    pub(super) fn hide_in_errors(&mut self, words: Quotable) {
        self.private = Some(Secrets::default().with_words(words));
    }

    /// Tries targets until one answers. It may be run again if that answer breaks off.
    pub(crate) async fn run<C: Caller>(
        &mut self,
        caller: &mut C,
    ) -> Result<(Pick, C::Output), Error> {
        release_if_waiting(self.shared.catch_up(), || caller.release()).await;
        loop {
            let Some(mut pick) = release_if_waiting(self.pick(), || caller.release()).await else {
                return Err(self.exhausted());
            };
            let model = self.plan.model(pick.slot.model);
            let probe = pick.probe.as_ref().map(|_| true);
            tracing::debug!(target: LOG, %model, profile = &*pick.id, probe, "trying a target");
            let span = tracing::info_span!(target: LOG, "attempt", %model, profile = &*pick.id);
            let started = Instant::now();
            match timeout_at(
                self.deadline,
                self.attempt(&mut pick, caller).instrument(span),
            )
            .await
            {
                Ok(Ok(output)) => {
                    self.succeeded(&mut pick);
                    return Ok((pick, output));
                }
                Ok(Err(miss)) => {
                    if let Verdict::Final(error) = self.failed(pick, miss) {
                        return Err(error);
                    }
                }
                Err(_) => return Err(self.out_of_time(pick, started)),
            }
        }
    }

    /// The next target, once one is available. `None` when there will be none.
    async fn pick(&mut self) -> Option<Pick> {
        loop {
            // Made before looking, so that no signal in between is missed.
            let changed = self.shared.changed().notified();
            let until = {
                let (mut state, now) = self.shared.lock();
                match self.plan.next(&state.pool, now, &self.shared.config) {
                    Step::GiveUp => return None,
                    Step::Wait { until } => state.clock.instant(until),
                    Step::Try {
                        slot,
                        is_probe,
                        has_alternative,
                    } => {
                        let pool = &mut state.pool;
                        // A session that stays on its profile leaves the rotation of the others as it is.
                        if !self.plan.has_cache(slot, &pool.members[slot.member]) {
                            pool.rotate(slot.member);
                        }
                        return Some(Pick::new(
                            &self.shared,
                            pool,
                            slot,
                            is_probe,
                            has_alternative,
                        ));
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
    ) -> Result<C::Output, Miss> {
        let result = self.call(pick, caller).await;
        if let (Source::OAuth(_), Some(_), Err(miss)) = (&pick.source, &pick.access, &result)
            && miss.may_move_on
            && self.is_refused_token(&miss.error)
            && self.plan.try_repeat()
        {
            tracing::debug!(target: LOG, "trying again with a new token");
            return self.call(pick, caller).await;
        }
        result
    }

    fn is_refused_token(&self, error: &Error) -> bool {
        class_of(error, self.shared.classifier.as_ref()) == ErrorClass::Auth
            && error.find().and_then(LlmError::status) != Some(403)
    }

    async fn call<C: Caller>(&self, pick: &mut Pick, caller: &mut C) -> Result<C::Output, Miss> {
        let access = match &pick.source {
            Source::Fixed(credential) => Access::fixed(credential.clone()),
            Source::OAuth(login) => {
                let access =
                    oauth::access(&self.shared, pick.slot.member, login, pick.access.as_ref());
                release_if_waiting(access, || caller.release())
                    .await
                    .map_err(Miss::of_target)?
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
            tracing::info!(target: LOG, %model, profile = &*pick.id, "the profile works again");
            self.shared.save(pick.slot.member);
        }
        let failed = self.setbacks.attempts().len();
        if failed > 0 || pick.slot.model > 0 {
            let wanted = self.plan.wanted();
            tracing::info!(target: LOG, %wanted, %model, profile = &*pick.id, failed, "switched target");
        }
    }

    pub(super) fn failed(&mut self, pick: Pick, miss: Miss) -> Verdict {
        let classifier = self.shared.classifier.as_ref();
        let mut failure = Failure::new(miss.error, classifier, &pick.secrets());
        if let Some(private) = &self.private {
            failure.error = private.redact(failure.error);
        }
        if !miss.blames_target && !miss.may_move_on {
            return Verdict::Final(failure.error);
        }
        if failure.class == ErrorClass::Cancelled {
            return Verdict::Final(failure.into_error());
        }
        if miss.blames_target {
            self.record(&pick, &failure);
        } else {
            tracing::debug!(target: LOG, profile = &*pick.id, class = %failure.class, "moving on; nothing cools");
        }
        if !miss.may_move_on {
            return Verdict::Final(failure.into_error());
        }
        let now = self.shared.lock().1;
        self.plan
            .failed(pick.slot, &failure, now, &self.shared.config);
        self.note(pick, failure.clone());
        Verdict::MoveOn(failure.into_error())
    }

    fn note(&mut self, pick: Pick, failure: Failure) {
        let model = self.plan.model(pick.slot.model).clone();
        let attempt = Attempt::new(model, pick.id, failure.class);
        self.setbacks.push(attempt, failure, pick.slot.model > 0);
    }

    /// Holds a failure against its target.
    fn record(&self, pick: &Pick, failure: &Failure) {
        let model = self.plan.model(pick.slot.model).clone();
        let config = &self.shared.config;
        let (mut state, now) = self.shared.lock();
        let member = &mut state.pool.members[pick.slot.member];
        member.failures += 1;
        let what = (failure.class, failure.retry_after);
        let has_cooled = !member.login.is_revoked()
            && member
                .health
                .fail(model.model(), what, &pick.seen, now, config);
        drop(state);
        if has_cooled {
            self.shared.save(pick.slot.member);
        }
        tracing::warn!(
            target: LOG,
            %model,
            profile = &*pick.id,
            class = %failure.class,
            cools = has_cooled,
            error = %self.unlogged.scrub(&format!("{:#}", failure.error)),
            "a model call failed"
        );
    }

    fn out_of_time(&mut self, pick: Pick, started: Instant) -> Error {
        let limit = self.shared.config.time_limit();
        let error = Error::new(LlmError::new(
            ErrorClass::Timeout,
            format!("no reply began within {limit:?}"),
        ));
        let failure = Failure::new(error, None, &Secrets::default());
        // A target that got only the last of the time is not to blame.
        if started.elapsed() >= limit / 2 {
            self.record(&pick, &failure);
        }
        self.note(pick, failure);
        self.exhausted()
    }

    pub(super) fn has_next(&self) -> bool {
        let (state, now) = self.shared.lock();
        self.plan.has_next(&state.pool, now, &self.shared.config)
    }

    pub(super) fn exhausted(&mut self) -> Error {
        let (state, now) = self.shared.lock();
        let config = &self.shared.config;
        let wanted = self.plan.wanted();
        let soonest = self.plan.soonest_recovery(&state.pool, now, config);
        let untried = || {
            let has_profile = state
                .pool
                .members
                .iter()
                .any(|member| member.serves(wanted, config));
            Error::new(match soonest {
                Some(cooling) => LlmError::new(cooling.reason, "every profile is cooling down")
                    .with_retry_after(cooling.until.since(now)),
                None if has_profile => LlmError::new(
                    ErrorClass::Auth,
                    format!("every profile for {wanted} has expired or needs a new login"),
                ),
                None => LlmError::new(
                    ErrorClass::Auth,
                    format!("there is no profile for {wanted}"),
                ),
            })
        };
        tracing::debug!(target: LOG, %wanted, "gave up: no target is left");
        let recovery = soonest.map(|cooling| cooling.until.since(now));
        Error::new(mem::take(&mut self.setbacks).into_error(recovery, untried))
    }

    /// Who is answering: what the inner service said of that, and how the request came there.
    pub(crate) fn answerer(&self, pick: &Pick, inner: Option<Box<Answerer>>) -> Box<Answerer> {
        let model = || Box::new(Answerer::new(self.plan.model(pick.slot.model).clone()));
        let mut answerer = inner.unwrap_or_else(model);
        answerer.profile = Some((pick.id.clone(), pick.kind));
        answerer.fallback_from = (pick.slot.model > 0).then(|| self.plan.wanted().clone());
        answerer.failed = self.setbacks.attempts().to_vec();
        answerer
    }
}
