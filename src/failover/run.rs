//! Carries out a [`Plan`]: calls, waits, and records what came of each attempt.

use std::{mem, sync::Arc};

use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::{
    Scope,
    error::Setbacks,
    failure::Failure,
    health::Seen,
    oauth::{self, Access},
    plan::{Plan, Slot, Step},
    profile::Source,
    shared::Shared,
};
use crate::{
    message::{
        Answerer, Attempt, Cancelled, CredentialKind, Error, ErrorClass, LlmError, LlmService,
        Prompt, Reply, Target, Turn,
    },
    util::{Millis, RetryListener, Secrets, ready},
};

/// One prompt on its way through the targets.
pub(super) struct Run<S> {
    inner: S,
    shared: Shared,
    prompt: Prompt,
    plan: Plan,
    deadline: Instant,
    setbacks: Setbacks,
}

/// A target that has been picked.
pub(super) struct Pick {
    slot: Slot,
    id: Arc<str>,
    kind: CredentialKind,
    source: Source,
    has_alternative: bool,
    seen: Seen,
    /// What the latest call was made with.
    access: Option<Access>,
    probe: Option<Probe>,
}

/// The sole right to try a cooling profile.
struct Probe {
    shared: Shared,
    member: usize,
}

/// A reply that has begun.
pub(super) struct Answer<S> {
    pub(super) run: Run<S>,
    pub(super) pick: Pick,
    pub(super) reply: Reply,
}

/// Why an attempt brought no reply.
enum Miss {
    Failed(Error),
    /// No profile is to blame, and the inner service cannot be called again.
    NotReady(Error),
}

/// What follows a failure.
pub(super) enum Verdict {
    MoveOn(Error),
    Final(Error),
}

pub(super) fn cancelled() -> Error {
    Error::new(
        LlmError::new(ErrorClass::Cancelled, "the model call was dropped").with_source(Cancelled),
    )
}

/// Keeps other prompts off a target while retry sits out the wait that its server named.
fn share_named_wait(shared: &Shared, target: &Target, error: &Error) {
    let (config, classifier) = (&shared.config, shared.classifier.as_ref());
    let failure = Failure::new(error.clone(), classifier, &Secrets::default());
    let cools = config.scope(failure.class) != Scope::Nothing;
    let Some(wait) = failure.retry_after.filter(|_| cools) else {
        return;
    };
    let (mut state, now) = shared.lock();
    for member in &mut state.pool.members {
        if &*member.profile.id == target.profile() && member.serves(target.model(), config) {
            member.pause(target.model().model(), failure.class, now.plus(wait), now);
        }
    }
}

impl<S: LlmService> Run<S> {
    pub(super) fn new(inner: S, shared: Shared, mut prompt: Prompt) -> Self {
        let listener = shared.clone();
        RetryListener::attach(&mut prompt, move |target, error| {
            share_named_wait(&listener, target, error);
        });
        let (state, now) = shared.lock();
        let plan = Plan::new(prompt.model(), &state.pool, now, &shared.config);
        let deadline = state.clock.instant(plan.deadline());
        drop(state);
        Self {
            inner,
            shared,
            prompt,
            plan,
            deadline,
            setbacks: Setbacks::default(),
        }
    }

    pub(super) fn turn(&self) -> &Turn {
        self.prompt.turn()
    }

    /// Tries targets until one begins to answer.
    pub(super) async fn answer(mut self) -> Result<Answer<S>, Error> {
        let turn = self.turn().clone();
        let (pick, reply) = turn
            .unless_stopped(self.search())
            .await
            .ok_or_else(cancelled)??;
        Ok(Answer {
            run: self,
            pick,
            reply,
        })
    }

    async fn search(&mut self) -> Result<(Pick, Reply), Error> {
        self.shared.catch_up().await;
        loop {
            let Some(mut pick) = self.pick().await else {
                return Err(self.exhausted());
            };
            let model = self.plan.model(pick.slot.model);
            let probe = pick.probe.as_ref().map(|_| true);
            tracing::debug!(%model, profile = &*pick.id, probe, "trying a target");
            let span = tracing::info_span!("attempt", %model, profile = &*pick.id);
            let started = Instant::now();
            match timeout_at(self.deadline, self.attempt(&mut pick).instrument(span)).await {
                Ok(Ok(reply)) => {
                    self.succeeded(&mut pick);
                    return Ok((pick, reply));
                }
                Ok(Err(Miss::Failed(error))) => {
                    if let Verdict::Final(error) = self.failed(pick, error) {
                        return Err(error);
                    }
                }
                Ok(Err(Miss::NotReady(error))) => return Err(error),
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
                        let member = state.pool.pick(slot.member, is_probe);
                        return Some(Pick {
                            slot,
                            id: member.profile.id.clone(),
                            kind: member.profile.kind(),
                            source: member.profile.source.clone(),
                            has_alternative,
                            seen: member.health.seen(),
                            access: None,
                            probe: is_probe.then(|| Probe {
                                shared: self.shared.clone(),
                                member: slot.member,
                            }),
                        });
                    }
                }
            };
            // Gives back any capacity that readiness reserved.
            self.inner = self.inner.clone();
            tracing::debug!(wait = %Millis(until.duration_since(Instant::now())), "waiting for a target");
            let _elapsed = timeout_at(until, changed).await;
        }
    }

    /// Calls one target, and once more with a new token if an OAuth one is refused.
    async fn attempt(&mut self, pick: &mut Pick) -> Result<Reply, Miss> {
        let result = self.call(pick).await;
        if let (Source::OAuth(_), Some(_), Err(Miss::Failed(error))) =
            (&pick.source, &pick.access, &result)
            && self.is_refused_token(error)
            && self.plan.try_repeat()
        {
            tracing::debug!("trying again with a new token");
            return self.call(pick).await;
        }
        result
    }

    fn is_refused_token(&self, error: &Error) -> bool {
        let failure = Failure::new(
            error.clone(),
            self.shared.classifier.as_ref(),
            &Secrets::default(),
        );
        failure.class == ErrorClass::Auth && failure.status != Some(403)
    }

    async fn call(&mut self, pick: &mut Pick) -> Result<Reply, Miss> {
        let access = match &pick.source {
            Source::Fixed(credential) => Access::fixed(credential.clone()),
            Source::OAuth(login) => {
                let access =
                    oauth::access(&self.shared, pick.slot.member, login, pick.access.as_ref());
                access.await.map_err(Miss::Failed)?
            }
        };
        let model = self.plan.model(pick.slot.model).clone();
        let target = Target::new(model, pick.id.clone(), access.credential.clone());
        let prompt = self
            .prompt
            .clone()
            .with_target(target.with_alternative(pick.has_alternative));
        pick.access = Some(access);

        ready(&mut self.inner).await.map_err(Miss::NotReady)?;
        let reply = self.inner.call(prompt).await;
        reply.map_err(|error| Miss::Failed(Error::new(error)))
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
            tracing::info!(%model, profile = &*pick.id, "the profile works again");
            self.shared.save(pick.slot.member);
        }
        let failed = self.setbacks.attempts().len();
        if failed > 0 || pick.slot.model > 0 {
            let wanted = self.plan.wanted();
            tracing::info!(%wanted, %model, profile = &*pick.id, failed, "switched target");
        }
    }

    pub(super) fn failed(&mut self, pick: Pick, error: Error) -> Verdict {
        if self.turn().is_stopped() {
            return Verdict::Final(cancelled());
        }
        let secret = pick
            .access
            .as_ref()
            .map(|access| access.credential.expose().trim());
        let secrets = Secrets::default().with(secret.unwrap_or_default());
        let failure = Failure::new(error, self.shared.classifier.as_ref(), &secrets);
        if failure.class == ErrorClass::Cancelled {
            return Verdict::Final(failure.into_error());
        }
        self.record(&pick, &failure);
        if failure.class == ErrorClass::ContextOverflow && self.prompt.can_compact() {
            return Verdict::Final(failure.into_error());
        }
        self.note(pick, failure.clone());
        Verdict::MoveOn(failure.into_error())
    }

    fn note(&mut self, pick: Pick, failure: Failure) {
        let model = self.plan.model(pick.slot.model).clone();
        let attempt = Attempt::new(model, pick.id, failure.class);
        self.setbacks.push(attempt, failure, pick.slot.model > 0);
    }

    /// Holds a failure against its target.
    fn record(&mut self, pick: &Pick, failure: &Failure) {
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
        self.plan.failed(pick.slot, failure, now, config);
        tracing::warn!(
            %model,
            profile = &*pick.id,
            class = %failure.class,
            cools = has_cooled,
            error = format_args!("{:#}", failure.error),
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
        tracing::debug!(%wanted, "gave up: no target is left");
        let recovery = soonest.map(|cooling| cooling.until.since(now));
        Error::new(mem::take(&mut self.setbacks).into_error(recovery, untried))
    }

    /// Who is answering: what the inner service said of that, and how the prompt came there.
    pub(super) fn answerer(&self, pick: &Pick, inner: Option<Box<Answerer>>) -> Box<Answerer> {
        let model = || Box::new(Answerer::new(self.plan.model(pick.slot.model).clone()));
        let mut answerer = inner.unwrap_or_else(model);
        answerer.profile = Some((pick.id.clone(), pick.kind));
        answerer.fallback_from = (pick.slot.model > 0).then(|| self.plan.wanted().clone());
        answerer.failed = self.setbacks.attempts().to_vec();
        answerer
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.shared.lock().0.pool.members[self.member].probing = false;
        self.shared.changed().notify_waiters();
    }
}
