//! Where one prompt goes next. Nothing here waits or reads a clock.

use super::{
    FailoverConfig, Scope,
    clock::Moment,
    failure::Failure,
    health::{Cooling, Standing},
    pool::{Member, Pool},
};
use crate::message::{ErrorClass, ModelChoice, ModelRef};

/// A target: an index into the plan's models, and one into the pool's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub(super) model: usize,
    pub(super) member: usize,
}

#[derive(Debug)]
pub(super) enum Step {
    Try {
        slot: Slot,
        is_probe: bool,
        has_alternative: bool,
    },
    /// Ask again at this time, or as soon as another request's probe has ended.
    Wait {
        until: Moment,
    },
    GiveUp,
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    models: Vec<(ModelRef, Prospect)>,
    choice: Option<ModelChoice>,
    /// The profile that has the conversation in its cache.
    pub(super) cached_at: Option<ModelChoice>,
    deadline: Moment,
    attempts_left: u32,
    /// With each, the end of a named wait after which it is worth another try.
    tried: Vec<(Slot, Option<Moment>)>,
    /// Members that are of no use for any model.
    refused: Vec<usize>,
    /// The one target whose named wait is sat out.
    sat_out: Option<SitOut>,
    /// Since when only other requests' probes have stood in the way.
    blocked_since: Option<Moment>,
}

/// What is left of a model's chances with this prompt.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Prospect {
    Open,
    /// One profile did not find it. Another may have access, but other models are likelier.
    Doubtful,
    Closed,
}

#[derive(Clone, Copy, Debug)]
struct SitOut {
    slot: Slot,
    until: Moment,
    /// A request that was still in flight may bring a later end, which is accepted up to this.
    latest: Moment,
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
        until: Moment,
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
        pool: &Pool,
        now: Moment,
        config: &FailoverConfig,
    ) -> Self {
        let chosen = choice.map(|choice| choice.model().clone());
        let wanted = chosen.or_else(|| config.model.clone()).unwrap_or_else(|| {
            let first = pool
                .members
                .first()
                .and_then(|member| member.profile.provider.clone());
            ModelRef::default_of(first.unwrap_or_default())
        });
        let mut models = vec![(wanted, Prospect::Open)];
        for model in &config.fallbacks {
            if models.iter().all(|(known, _)| known != model) {
                models.push((model.clone(), Prospect::Open));
            }
        }
        Self {
            models,
            choice: choice.cloned(),
            cached_at: None,
            deadline: now.plus(config.time_limit()),
            attempts_left: config.max_attempts.get(),
            tried: Vec::new(),
            refused: Vec::new(),
            sat_out: None,
            blocked_since: None,
        }
    }

    /// Leaves out the fallbacks that this request cannot use.
    pub(super) fn retain_fallbacks(&mut self, may_use: impl Fn(&ModelRef) -> bool) {
        let wanted = self.wanted().clone();
        self.models
            .retain(|(model, _)| *model == wanted || may_use(model));
    }

    pub(super) fn wanted(&self) -> &ModelRef {
        self.model(0)
    }

    pub(super) fn model(&self, index: usize) -> &ModelRef {
        &self.models[index].0
    }

    pub(super) fn deadline(&self) -> Moment {
        self.deadline
    }

    pub(super) fn next(&mut self, pool: &Pool, now: Moment, config: &FailoverConfig) -> Step {
        if self.attempts_left == 0 || now >= self.deadline {
            return Step::GiveUp;
        }
        if let Some(step) = self.best(pool, now, config) {
            self.attempts_left -= 1;
            self.blocked_since = None;
            return step;
        }
        let wait = self
            .pending(pool, now, config)
            .or_else(|| self.sit_out(pool, now, config));
        wait.map_or(Step::GiveUp, |until| Step::Wait { until })
    }

    /// Whether `next` would do anything but give up.
    pub(super) fn has_next(&self, pool: &Pool, now: Moment, config: &FailoverConfig) -> bool {
        !matches!(self.clone().next(pool, now, config), Step::GiveUp)
    }

    /// Spends an attempt on the same target again, if one is left.
    pub(super) fn try_repeat(&mut self) -> bool {
        let is_left = self.attempts_left > 0;
        self.attempts_left = self.attempts_left.saturating_sub(1);
        is_left
    }

    pub(super) fn failed(
        &mut self,
        slot: Slot,
        failure: &Failure,
        now: Moment,
        config: &FailoverConfig,
    ) {
        use ErrorClass::{Billing, ContextOverflow, EmptyReply, Format, ModelNotFound};
        let may_pass = failure.class != Billing && failure.should_retry != Some(false);
        let retry_at = failure
            .retry_after
            .filter(|_| may_pass)
            .map(|wait| now.plus(wait));
        self.tried.push((slot, retry_at));

        let prospect = &mut self.models[slot.model].1;
        match failure.class {
            Format | EmptyReply | ContextOverflow => *prospect = Prospect::Closed,
            ModelNotFound => *prospect = Prospect::Doubtful,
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

    /// The cooldown that ends first among all of this prompt's targets.
    pub(super) fn soonest_recovery(
        &self,
        pool: &Pool,
        now: Moment,
        config: &FailoverConfig,
    ) -> Option<Cooling> {
        let cooling = self
            .targets(pool, now, config)
            .filter_map(|(.., standing)| match standing {
                Standing::Cooling(cooling) => Some(cooling),
                _ => None,
            });
        cooling.min_by_key(|cooling| cooling.until)
    }

    fn targets<'a>(
        &'a self,
        pool: &'a Pool,
        now: Moment,
        config: &'a FailoverConfig,
    ) -> impl Iterator<Item = (Slot, &'a Member, Standing)> {
        self.models
            .iter()
            .enumerate()
            .flat_map(move |(model, (name, _))| {
                pool.members
                    .iter()
                    .enumerate()
                    .filter_map(move |(index, member)| {
                        let slot = Slot {
                            model,
                            member: index,
                        };
                        Some((slot, member, member.standing(name, now, config)?))
                    })
            })
    }

    fn is_ruled_out(&self, slot: Slot) -> bool {
        self.models[slot.model].1 == Prospect::Closed || self.refused.contains(&slot.member)
    }

    fn is_untried(&self, slot: Slot) -> bool {
        !self.is_ruled_out(slot) && self.tried.iter().all(|(tried, _)| *tried != slot)
    }

    fn not_before(&self, slot: Slot, standing: Standing) -> Moment {
        let own = self
            .sat_out
            .filter(|sat_out| sat_out.slot == slot)
            .map(|sat_out| sat_out.until);
        match standing {
            Standing::Cooling(cooling) => cooling.not_before.max(own.unwrap_or_default()),
            _ => own.unwrap_or_default(),
        }
    }

    /// Whether only another request's probe could keep this prompt from trying the target now.
    fn is_due(&self, slot: Slot, standing: Standing, now: Moment) -> bool {
        self.is_open(slot, standing) && self.not_before(slot, standing) <= now
    }

    fn is_open(&self, slot: Slot, standing: Standing) -> bool {
        // A probe that this prompt waited for has failed on its behalf.
        let was_probed = matches!(
            (standing, self.blocked_since),
            (Standing::Cooling(cooling), Some(since)) if cooling.failed_at > since
        );
        self.is_untried(slot) && !was_probed
    }

    pub(super) fn has_cache(&self, slot: Slot, member: &Member) -> bool {
        names(&self.cached_at, self.model(slot.model), member)
    }

    fn rank(
        &self,
        slot: Slot,
        member: &Member,
        standing: Standing,
        config: &FailoverConfig,
    ) -> Rank {
        let (model, prospect) = &self.models[slot.model];
        let id = Some(&*member.profile.id);
        let precedence = match standing {
            Standing::Cooling(cooling) => {
                return Rank::Cooling {
                    until: cooling.until,
                    model: slot.model,
                };
            }
            _ if names(&self.choice, model, member) => Precedence::Chosen,
            _ if config.preferred_profile.as_deref() == id => Precedence::Preferred,
            Standing::ProbeDue => Precedence::BillingProbe,
            Standing::Ready if self.has_cache(slot, member) => Precedence::Cached,
            Standing::Ready => Precedence::Ordinary,
        };
        Rank::Ready {
            is_doubtful: *prospect == Prospect::Doubtful,
            model: slot.model,
            precedence,
        }
    }

    fn best(&self, pool: &Pool, now: Moment, config: &FailoverConfig) -> Option<Step> {
        let (mut ready, mut available) = (0, 0);
        let (slot, _, standing) = self
            .targets(pool, now, config)
            .filter(|&(slot, member, standing)| {
                self.is_due(slot, standing, now)
                    && (matches!(standing, Standing::Ready) || !member.probing)
            })
            .inspect(|(.., standing)| {
                available += 1;
                ready += usize::from(!matches!(standing, Standing::Cooling(_)));
            })
            .min_by_key(|&(slot, member, standing)| {
                (
                    self.rank(slot, member, standing, config),
                    member.profile.kind(),
                    member.last_pick,
                )
            })?;

        // Retry gets its turn on the last ready target, and on the last one of all.
        let has_other = if ready > 0 { ready > 1 } else { available > 1 };
        let is_last_chance = self
            .sat_out
            .is_some_and(|sat_out| sat_out.slot == slot && sat_out.was_tried);
        Some(Step::Try {
            slot,
            is_probe: !matches!(standing, Standing::Ready),
            has_alternative: is_last_chance
                || (has_other && !config.patient && self.attempts_left > 1),
        })
    }

    /// When to look again, if a wait that has begun may still bring a target.
    fn pending(&mut self, pool: &Pool, now: Moment, config: &FailoverConfig) -> Option<Moment> {
        if let Some(until) = self.end_of_sit_out(pool, now, config) {
            return Some(until);
        }
        self.targets(pool, now, config)
            .find(|&(slot, _, standing)| self.is_due(slot, standing, now))?;
        self.blocked_since.get_or_insert(now);
        let changes = self
            .targets(pool, now, config)
            .flat_map(|(.., standing)| match standing {
                Standing::Cooling(cooling) => [cooling.not_before, cooling.until],
                _ => [Moment::NEVER; 2],
            });
        Some(
            changes
                .filter(|&change| change > now)
                .fold(self.deadline, Moment::min),
        )
    }

    /// When the wait that is being sat out ends, if that is still to come and worth waiting for.
    fn end_of_sit_out(&self, pool: &Pool, now: Moment, config: &FailoverConfig) -> Option<Moment> {
        let SitOut { slot, latest, .. } = self.sat_out?;
        let standing = pool.members[slot.member].standing(self.model(slot.model), now, config)?;
        let until = self.not_before(slot, standing);
        let is_worth_it = self.is_open(slot, standing) && until <= latest && until < self.deadline;
        (now < until && is_worth_it).then_some(until)
    }

    /// Once in a prompt's life, agrees to the soonest wait that a server named.
    fn sit_out(&mut self, pool: &Pool, now: Moment, config: &FailoverConfig) -> Option<Moment> {
        if self.sat_out.is_some() {
            return None;
        }
        let waits = self
            .targets(pool, now, config)
            .filter_map(|(slot, _, standing)| {
                let named = self.not_before(slot, standing);
                let tried = self.tried.iter().find(|(tried, _)| *tried == slot);
                let until = match tried {
                    _ if self.is_ruled_out(slot) => return None,
                    Some((_, retry_at)) => named.max((*retry_at)?),
                    None => Some(named).filter(|&named| named > now)?,
                };
                Some(SitOut {
                    slot,
                    until,
                    latest: now.plus(config.max_wait()),
                    was_tried: tried.is_some(),
                })
            });
        let soonest = waits.min_by_key(|wait| wait.until)?;
        if soonest.until > soonest.latest || soonest.until >= self.deadline {
            return None;
        }
        self.tried.retain(|(tried, _)| *tried != soonest.slot);
        self.sat_out = Some(soonest);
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
