//! Decides which of a chat's messages run, and what becomes of each. It is handed the time, and
//! says what to write.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};
use tower::Service;

use super::{
    Change, Entry, LOG,
    flight::Flight,
    letter::Letter,
    policy::{Policy, is_overload},
};
use crate::{
    message::{BoxError, Error, Inbound},
    state::Tenancy,
    turn::StoppedSomething,
};

/// How many of a chat's messages are with the inner service at once: what Queue holds by default.
const WINDOW: usize = 20;
const OVERLOAD_PAUSE: Duration = Duration::from_millis(500);

/// A chat's messages that have been read and are not yet dealt with.
pub(super) struct Line {
    policy: Policy,
    tenancy: Arc<Tenancy>,
    keeper: Arc<Notify>,
    waiting: BTreeMap<u64, Letter>,
    /// In the order in which the inner service is called.
    flights: Vec<Flight>,
    window: usize,
    paused_until: Option<Instant>,
    /// Later messages are left to another process, unless they overtake.
    last_to_run: Option<u64>,
    changes: Vec<Change>,
}

/// Changes to store as one, and the turns that wait for that.
pub(super) struct Writes {
    pub(super) changes: Vec<Change>,
    pub(super) committers: Vec<oneshot::Sender<()>>,
}

impl Line {
    pub(super) fn new(policy: Policy, tenancy: Arc<Tenancy>, keeper: Arc<Notify>) -> Self {
        Self {
            policy,
            tenancy,
            keeper,
            waiting: BTreeMap::new(),
            flights: Vec::new(),
            window: WINDOW,
            paused_until: None,
            last_to_run: None,
            changes: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len() + self.flights.len()
    }

    pub(super) fn is_running(&self) -> bool {
        !self.flights.is_empty()
    }

    /// From the first call on, a message after `id` starts only if it overtakes.
    pub(super) fn close_after(&mut self, id: u64) {
        self.last_to_run.get_or_insert(id);
    }

    pub(super) fn last_to_run(&self) -> Option<u64> {
        self.last_to_run
    }

    pub(super) fn push(&mut self, entry: &Entry, now: Instant) {
        match Letter::read(entry, now) {
            Ok(letter) => drop(self.waiting.insert(letter.id, letter)),
            Err(error) => {
                tracing::error!(target: LOG, id = entry.id, %error, "a message became a dead letter");
                let keep = self.policy.keep_dead_letters;
                self.changes
                    .push(Change::Bury(entry.id, error.to_string(), keep));
            }
        }
    }

    /// Starts all that may start. If only time holds up the next message, says until when.
    pub(super) fn advance(&mut self, now: Instant) -> Option<Instant> {
        let policy = self.policy;
        let mut held_until = None;
        while let Some(next) = self.next_in_order() {
            let due_at = next.due_at().max(self.paused_until.unwrap_or(now));
            let id = next.id;
            if next.overtakes(&policy) && self.has_room_to_overtake() {
                self.overtake(id, now);
            } else if !next.overtakes(&policy) && self.has_room_for(next) && due_at <= now {
                self.start(id, now);
            } else if let Some(id) = self.next_to_overtake() {
                self.overtake(id, now);
            } else {
                held_until = Some(due_at).filter(|due_at| *due_at > now);
                break;
            }
        }
        held_until
    }

    /// A reply that has begun is finished before any other.
    fn next_in_order(&self) -> Option<&Letter> {
        let last = self.last_to_run.unwrap_or(u64::MAX);
        let may_run = |letter: &&Letter| letter.id <= last || letter.overtakes(&self.policy);
        let mut letters = self.waiting.values().filter(may_run);
        let begun = letters.clone().find(|letter| letter.has_begun());
        begun.or_else(|| letters.next())
    }

    fn next_to_overtake(&self) -> Option<u64> {
        let mut letters = self.waiting.values();
        let letter = letters.find(|letter| letter.overtakes(&self.policy))?;
        self.has_room_to_overtake().then_some(letter.id)
    }

    fn has_room_to_overtake(&self) -> bool {
        self.flights.len() < 2 * WINDOW
    }

    fn has_room_for(&self, letter: &Letter) -> bool {
        let policy = &self.policy;
        let running = self.flights.iter().map(|flight| &flight.letter);
        let mut running = running.filter(|letter| !letter.overtakes(policy));
        let room = if letter.runs_alone(policy) {
            1
        } else {
            self.window
        };
        running.clone().count() < room && !running.any(|letter| letter.runs_alone(policy))
    }

    /// The layers below know nothing of the messages that wait here, so a `/stop` ends those here.
    fn overtake(&mut self, id: u64, now: Instant) {
        let Some(command) = self.waiting.get(&id) else {
            return;
        };
        let stopped = self.waiting.values().filter(|other| command.stops(other));
        let stopped: Vec<u64> = stopped.map(|other| other.id).collect();
        for id in &stopped {
            tracing::debug!(target: LOG, id, "a waiting message was stopped");
            self.waiting.remove(id);
            self.changes.push(Change::Remove(*id));
        }
        self.start(id, now);
        if !stopped.is_empty()
            && let Some(message) = self.flights.last_mut().and_then(Flight::unsent_message)
        {
            message.turn().insert(StoppedSomething);
        }
    }

    fn start(&mut self, id: u64, now: Instant) {
        let Some(mut letter) = self.waiting.remove(&id) else {
            return;
        };
        letter.prepare(&self.policy);
        // The run that was only to send the failure notice has crashed too.
        if letter.progress.open_runs > self.policy.max_crashes {
            return self
                .changes
                .extend(letter.bury(String::new(), &self.policy));
        }
        let (tenancy, keeper) = (self.tenancy.clone(), self.keeper.clone());
        let flight = Flight::new(letter, self.policy, tenancy, keeper, now);
        self.flights.push(flight);
    }

    /// Drives the flights, and is ready each time one has ended.
    pub(super) fn poll<S>(&mut self, inner: &mut S, cx: &mut Context<'_>) -> Poll<()>
    where
        S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static>,
    {
        let mut earlier_have_started = true;
        for position in 0..self.flights.len() {
            let flight = &mut self.flights[position];
            earlier_have_started = earlier_have_started && flight.poll_start(inner, cx).is_ready();
            if let Poll::Ready(result) = flight.poll_end(cx) {
                let id = flight.letter.id;
                self.settle(id, result, Instant::now());
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }

    /// Makes one flight, and one entry, of all that share the turn of `id`. Gives its position.
    fn gather(&mut self, id: u64) -> Option<usize> {
        let entries = self.flights[self.position(id)?].turn.journal()?.entries();
        let (&lead, merged) = entries.split_first()?;
        self.position(lead)?;
        let mut has_grown = false;
        for &id in merged {
            if let Some(position) = self.position(id) {
                let flight = self.flights.remove(position);
                let lead = self.position(lead)?;
                self.flights[lead].absorb(flight);
                self.changes.push(Change::Remove(id));
                has_grown = true;
            }
        }
        let position = self.position(lead)?;
        if has_grown {
            let messages = self.flights[position].letter.messages.encode();
            self.changes.push(Change::Message(lead, messages));
        }
        Some(position)
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.flights
            .iter()
            .position(|flight| flight.letter.id == id)
    }

    fn settle(&mut self, id: u64, result: Result<(), Error>, now: Instant) {
        let Some(position) = self.gather(id).or_else(|| self.position(id)) else {
            return;
        };
        self.forget_stopped_by(position);
        let flight = self.flights.remove(position);
        let (journal, was_visible) = (flight.journal.0.clone(), flight.turn.is_visible());
        let mut letter = flight.land();
        let Err(error) = result else {
            return self.changes.push(Change::Remove(letter.id));
        };
        // Without a record of what the chat has seen, another run would show it again.
        if !journal.will_retry(&error) || (was_visible && !letter.has_begun()) {
            return self
                .changes
                .extend(letter.bury(format!("{error:#}"), &self.policy));
        }
        if is_overload(&error, letter.has_begun()) {
            self.recall(letter.id);
            self.window = self.flights.len().max(1);
            self.paused_until = Some(now + OVERLOAD_PAUSE);
        } else {
            self.recall(0);
            let tries = letter.progress.failed_tries.saturating_add(1);
            let wait = self.policy.wait(&error, tries, spread(letter.id));
            let error = format_args!("{error:#}");
            tracing::warn!(target: LOG, tries, ?wait, error, "a reply will be tried again");
            letter.progress.failed_tries = tries;
            letter.progress.due_at_age = letter.age(now).saturating_add(wait);
        }
        self.put_back(letter);
    }

    /// Takes back the messages after `id` that have shown nothing, so that none passes one that
    /// has to wait.
    fn recall(&mut self, after: u64) {
        let ids: Vec<u64> = self.flights.iter().map(|flight| flight.letter.id).collect();
        for id in ids {
            self.gather(id);
        }
        let (recalled, running) = mem::take(&mut self.flights)
            .into_iter()
            .partition(|flight| {
                flight.letter.id > after
                    && !flight.letter.overtakes(&self.policy)
                    && !flight.turn.is_visible()
                    && !flight.turn.is_stopped()
                    && flight.journal.0.read(|record| record.failure.is_none())
            });
        self.flights = running;
        for Flight { letter, .. } in recalled {
            self.put_back(letter);
        }
    }

    /// A stopped turn still finishes its send. A crash meanwhile must not bring back the rest of a
    /// reply whose `/stop` has been answered.
    fn forget_stopped_by(&mut self, position: usize) {
        if self.flights[position].letter.is_stop() {
            let flights = self.flights.iter();
            let stopped = flights.filter(|flight| flight.turn.is_stopped());
            self.changes
                .extend(stopped.map(|flight| Change::Remove(flight.letter.id)));
        }
    }

    fn put_back(&mut self, letter: Letter) {
        self.changes
            .push(Change::Progress(letter.id, letter.progress.encode()));
        self.waiting.insert(letter.id, letter);
    }

    /// All that has changed since the last call.
    pub(super) fn take_writes(&mut self) -> Writes {
        let changed = |flight: &Flight| Some((flight.letter.id, flight.journal.0.take_changes()?));
        let changed: Vec<_> = self.flights.iter().filter_map(changed).collect();
        let mut committers = Vec::new();
        for (id, waiting) in changed {
            if let Some(position) = self.gather(id) {
                self.forget_stopped_by(position);
                let flight = &self.flights[position];
                let progress = flight.progress().encode();
                self.changes
                    .push(Change::Progress(flight.letter.id, progress));
            }
            committers.extend(waiting);
        }
        Writes {
            changes: mem::take(&mut self.changes),
            committers,
        }
    }
}

/// A number below 1 that differs among entries, and not among runs of a test.
fn spread(id: u64) -> f64 {
    fastrand::Rng::with_seed(id).f64()
}
