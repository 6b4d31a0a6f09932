//! Decides which target a request tries next. Nothing here waits or reads a clock.

use std::time::Duration;

use super::{
    FailoverConfig, Scope,
    clock::Timestamp,
    failure::Failure,
    health::{Availability, Cooling},
    pool::{Member, Pool},
};
use crate::message::{ErrorClass, ModelChoice, ModelRef};

/// A cooling target is still probed, so a caller need not stay away for all of a long cooldown.
const LONGEST_ADVISED_WAIT: Duration = Duration::from_secs(60);

/// A target: an index into the plan's models, and one into the pool's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub(super) model: usize,
    pub(super) member: usize,
}

/// The profiles and the settings at one moment: all that a plan decides by.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) pool: &'a Pool,
    pub(super) now: Timestamp,
    pub(super) config: &'a FailoverConfig,
}

/// The target to try next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) slot: Slot,
    pub(super) is_probe: bool,
    pub(super) has_alternative: bool,
    pub(super) has_fallback: bool,
}

#[derive(Debug)]
pub(super) enum Step {
    Try(Candidate),
    /// Ask again at this time, or as soon as another request's probe has ended.
    Wait(Timestamp),
    GiveUp,
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    models: Vec<(ModelRef, ModelState)>,
    choice: Option<ModelChoice>,
    /// The profile that has the conversation in its cache.
    pub(super) cached_at: Option<ModelChoice>,
    /// Whether it tries a cooling target without being, or waiting for, its one probe.
    pub(super) is_paced: bool,
    pub(super) deadline: Timestamp,
    attempts_left: u32,
    /// The targets that failed, each with the end of its `Retry-After` if it is worth another try
    /// then.
    tried: Vec<(Slot, Option<Timestamp>)>,
    /// Those among them that did not fail, but had no room. They get a last try.
    deferred: Vec<Slot>,
    /// Members whose credential was refused, for every model.
    refused: Vec<usize>,
    /// The one `Retry-After` that this request waits for.
    accepted_wait: Option<AcceptedWait>,
    /// When this request began to wait for another request's probe.
    blocked_since: Option<Timestamp>,
}

/// Whether a model is still worth trying for this request.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ModelState {
    Open,
    /// One profile did not find it. Another may have access, but other models are likelier.
    Doubtful,
    Closed,
}

#[derive(Clone, Copy, Debug)]
struct AcceptedWait {
    slot: Slot,
    until: Timestamp,
    /// Another request in flight may get a longer `Retry-After`, which is accepted up to this time.
    latest: Timestamp,
    was_tried: bool,
}

/// Targets are tried in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Ready {
        is_doubtful: bool,
        model: usize,
        precedence: Precedence,
    },
    Cooling {
        until: Timestamp,
        model: usize,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Chosen,
    Preferred,
    BillingProbe,
    Cached,
    Ordinary,
}

impl Plan {
    pub(super) fn new(
        choice: Option<&ModelChoice>,
        may_use: impl Fn(&ModelRef) -> bool,
        View { pool, now, config }: View<'_>,
    ) -> Self {
        let chosen = choice.map(|choice| choice.model().clone());
        let wanted = chosen.or_else(|| config.model.clone()).unwrap_or_else(|| {
            let first = pool
                .members
                .first()
                .and_then(|member| member.profile.provider.clone());
            ModelRef::default_of(first.unwrap_or_default())
        });
        let mut models = vec![(wanted, ModelState::Open)];
        for model in &config.fallbacks {
            if may_use(model) && models.iter().all(|(known, _)| known != model) {
                models.push((model.clone(), ModelState::Open));
            }
        }
        Self {
            models,
            choice: choice.cloned(),
            cached_at: None,
            is_paced: false,
            deadline: now.plus(config.time_limit()),
            attempts_left: config.max_attempts.get(),
            tried: Vec::new(),
            deferred: Vec::new(),
            refused: Vec::new(),
            accepted_wait: None,
            blocked_since: None,
        }
    }

    pub(super) fn wanted(&self) -> &ModelRef {
        self.model(0)
    }

    pub(super) fn model(&self, index: usize) -> &ModelRef {
        &self.models[index].0
    }

    pub(super) fn next(&mut self, view: View<'_>) -> Step {
        if self.attempts_left == 0 || view.now >= self.deadline {
            return Step::GiveUp;
        }
        if let Some(target) = self.best(view).or_else(|| self.best_deferred(view)) {
            self.attempts_left -= 1;
            self.blocked_since = None;
            return Step::Try(target);
        }
        let wait = self.pending(view).or_else(|| self.accept_wait(view));
        wait.map_or(Step::GiveUp, Step::Wait)
    }

    /// Whether `next` would do anything but give up.
    pub(super) fn has_next(&self, view: View<'_>) -> bool {
        !matches!(self.clone().next(view), Step::GiveUp)
    }

    /// Spends an attempt on the same target again, if one is left.
    pub(super) fn try_repeat(&mut self) -> bool {
        let is_left = self.attempts_left > 0;
        self.attempts_left = self.attempts_left.saturating_sub(1);
        is_left
    }

    /// Leaves a target that has no room now until no other is ready.
    pub(super) fn defer(&mut self, slot: Slot) {
        self.tried.push((slot, None));
        self.deferred.push(slot);
        // It was not called, so its last try has to wait for room and not be rejected again.
        if let Some(wait) = self.accepted_wait.as_mut().filter(|wait| wait.slot == slot) {
            wait.was_tried = false;
        }
    }

    fn best_deferred(&mut self, view: View<'_>) -> Option<Candidate> {
        while !self.deferred.is_empty() {
            let slot = self.deferred.remove(0);
            self.tried.retain(|(tried, _)| *tried != slot);
            if let Some(target) = self.best(view) {
                return Some(target);
            }
        }
        None
    }

    pub(super) fn failed(
        &mut self,
        slot: Slot,
        failure: &Failure,
        now: Timestamp,
        config: &FailoverConfig,
    ) {
        use ErrorClass::{
            Billing, ContextOverflow, EmptyReply, Format, ModelNotFound, ToolsRefused,
        };
        let is_transient = failure.class != Billing && failure.should_retry != Some(false);
        let retry_at = failure
            .retry_after
            .filter(|_| is_transient)
            .map(|wait| now.plus(wait));
        self.tried.push((slot, retry_at));

        let model_state = &mut self.models[slot.model].1;
        match failure.class {
            Format | EmptyReply | ContextOverflow | ToolsRefused => {
                *model_state = ModelState::Closed
            }
            ModelNotFound => *model_state = ModelState::Doubtful,
            _ => {}
        }
        // A 403 may concern one model only.
        if config.scope(failure.class) == Scope::Profile
            && failure.status != Some(403)
            && retry_at.is_none()
        {
            self.refused.push(slot.member);
        }
    }

    /// Leaves only the wanted model to try.
    pub(super) fn close_fallbacks(&mut self) {
        for (_, state) in &mut self.models[1..] {
            *state = ModelState::Closed;
        }
    }

    /// How long a caller should wait before it asks again, if any target cools.
    pub(super) fn advised_wait(&self, view: View<'_>) -> Option<Duration> {
        let wait = |cooling: Cooling| match cooling.not_before > view.now {
            true => cooling.not_before.since(view.now),
            false => cooling.until.since(view.now).min(LONGEST_ADVISED_WAIT),
        };
        self.targets(view)
            .filter_map(|(.., availability)| availability.cooling().map(wait))
            .min()
    }

    /// The cooldown that ends first among this prompt's targets, or those of its wanted model.
    pub(super) fn soonest_recovery(&self, view: View<'_>, only_wanted: bool) -> Option<Cooling> {
        self.targets(view)
            .filter(|(slot, ..)| slot.model == 0 || !only_wanted)
            .filter_map(|(.., availability)| availability.cooling())
            .min_by_key(|cooling| cooling.until)
    }

    fn targets<'a>(
        &'a self,
        view: View<'a>,
    ) -> impl Iterator<Item = (Slot, &'a Member, Availability)> {
        (0..self.models.len()).flat_map(move |model| {
            let members = view.pool.members.iter().enumerate();
            members.filter_map(move |(member, entry)| {
                let availability = entry.availability(self.model(model), view.now, view.config)?;
                Some((Slot { model, member }, entry, availability))
            })
        })
    }

    fn is_ruled_out(&self, slot: Slot) -> bool {
        self.models[slot.model].1 == ModelState::Closed || self.refused.contains(&slot.member)
    }

    fn not_before(&self, slot: Slot, availability: Availability) -> Timestamp {
        let accepted = self.accepted_wait.filter(|wait| wait.slot == slot);
        let shared = availability.cooling().map(|cooling| cooling.not_before);
        shared
            .max(accepted.map(|wait| wait.until))
            .unwrap_or_default()
    }

    /// Whether only another request's probe could keep this prompt from trying the target now.
    fn is_due(&self, slot: Slot, availability: Availability, now: Timestamp) -> bool {
        self.is_open(slot, availability) && self.not_before(slot, availability) <= now
    }

    fn is_open(&self, slot: Slot, availability: Availability) -> bool {
        // Skip a target whose probe failed while this request waited for it.
        let was_probed = matches!(
            (availability, self.blocked_since),
            (Availability::Cooling(cooling), Some(since)) if cooling.failed_at > since
        );
        let was_tried = self.tried.iter().any(|(tried, _)| *tried == slot);
        !self.is_ruled_out(slot) && !was_tried && !was_probed
    }

    pub(super) fn has_cache(&self, slot: Slot, member: &Member) -> bool {
        names(&self.cached_at, self.model(slot.model), member)
    }

    fn rank(
        &self,
        slot: Slot,
        member: &Member,
        availability: Availability,
        config: &FailoverConfig,
    ) -> Rank {
        let (model, model_state) = &self.models[slot.model];
        let id = Some(&*member.profile.id);
        let precedence = match availability {
            Availability::Cooling(cooling) => {
                return Rank::Cooling {
                    until: cooling.until,
                    model: slot.model,
                };
            }
            _ if names(&self.choice, model, member) => Precedence::Chosen,
            _ if config.preferred_profile.as_deref() == id => Precedence::Preferred,
            Availability::ProbeDue => Precedence::BillingProbe,
            Availability::Ready if self.has_cache(slot, member) => Precedence::Cached,
            Availability::Ready => Precedence::Ordinary,
        };
        Rank::Ready {
            is_doubtful: *model_state == ModelState::Doubtful,
            model: slot.model,
            precedence,
        }
    }

    fn best(&self, view: View<'_>) -> Option<Candidate> {
        let (mut ready, mut available) = (0, 0);
        let (slot, _, availability) = self
            .targets(view)
            .filter(|&(slot, member, availability)| {
                self.is_due(slot, availability, view.now)
                    && (matches!(availability, Availability::Ready)
                        || !member.probing
                        || self.is_paced)
            })
            .inspect(|(.., availability)| {
                available += 1;
                ready += usize::from(availability.cooling().is_none());
            })
            .min_by_key(|&(slot, member, availability)| {
                (
                    self.rank(slot, member, availability, view.config),
                    member.profile.kind(),
                    member.last_pick,
                )
            })?;

        // Report no alternative on the last ready target and on the last of all, so that Retry
        // repeats the call there.
        let has_other = if ready > 0 { ready > 1 } else { available > 1 };
        let is_last_chance = self
            .accepted_wait
            .is_some_and(|accepted_wait| accepted_wait.slot == slot && accepted_wait.was_tried);
        let is_fallback = |(other, _, availability): (Slot, _, Availability)| {
            let is_ready = matches!(availability, Availability::Ready);
            other.model != slot.model && is_ready && self.is_due(other, availability, view.now)
        };
        Some(Candidate {
            slot,
            has_fallback: self.attempts_left > 1 && self.targets(view).any(is_fallback),
            is_probe: !matches!(availability, Availability::Ready) && !self.is_paced,
            has_alternative: is_last_chance
                || (has_other && !view.config.patient && self.attempts_left > 1),
        })
    }

    /// When to check again, if a `Retry-After` or another request's probe may still free a target.
    fn pending(&mut self, view: View<'_>) -> Option<Timestamp> {
        if let Some(until) = self.end_of_accepted_wait(view) {
            return Some(until);
        }
        self.targets(view)
            .find(|&(slot, _, availability)| self.is_due(slot, availability, view.now))?;
        self.blocked_since.get_or_insert(view.now);
        let changes = self
            .targets(view)
            .filter_map(|(.., availability)| availability.cooling())
            .flat_map(|cooling| [cooling.not_before, cooling.until])
            .filter(|&change| change > view.now);
        Some(changes.fold(self.deadline, Timestamp::min))
    }

    /// The end of the accepted `Retry-After`, if it is in the future and within the limits.
    fn end_of_accepted_wait(&self, view: View<'_>) -> Option<Timestamp> {
        let AcceptedWait { slot, latest, .. } = self.accepted_wait?;
        let (.., availability) = self.targets(view).find(|(other, ..)| *other == slot)?;
        let until = self.not_before(slot, availability);
        let is_worth_it =
            self.is_open(slot, availability) && until <= latest && until < self.deadline;
        (view.now < until && is_worth_it).then_some(until)
    }

    /// Accepts the `Retry-After` that ends first, at most once for a request.
    fn accept_wait(&mut self, view: View<'_>) -> Option<Timestamp> {
        if self.accepted_wait.is_some() {
            return None;
        }
        let waits = self.targets(view).filter_map(|(slot, _, availability)| {
            let named = self.not_before(slot, availability);
            let tried = self.tried.iter().find(|(tried, _)| *tried == slot);
            let until = match tried {
                _ if self.is_ruled_out(slot) => return None,
                Some((_, retry_at)) => named.max((*retry_at)?),
                None => Some(named).filter(|&named| named > view.now)?,
            };
            Some(AcceptedWait {
                slot,
                until,
                latest: view.now.plus(view.config.max_wait()),
                was_tried: tried.is_some(),
            })
        });
        let soonest = waits.min_by_key(|wait| wait.until)?;
        if soonest.until > soonest.latest || soonest.until >= self.deadline {
            return None;
        }
        self.tried.retain(|(tried, _)| *tried != soonest.slot);
        self.accepted_wait = Some(soonest);
        self.blocked_since = None;
        Some(soonest.until)
    }
}

/// Whether `choice` names this member, for a model of the same provider.
fn names(choice: &Option<ModelChoice>, model: &ModelRef, member: &Member) -> bool {
    choice.as_ref().is_some_and(|choice| {
        choice.profile() == Some(&member.profile.id)
            && choice.model().provider() == model.provider()
    })
}
