//! Decides which call runs next. Nothing here waits or reads a clock.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use tokio::{sync::oneshot, time::Instant};

use crate::util::remove_and_shrink;

/// The least time between two raises of a lowered limit.
const GROWTH_INTERVAL: Duration = Duration::from_secs(1);

/// A place in the line: when the call's turn first came, and a number that no other call has.
pub(super) type Place = (Instant, u64);

/// One call, from its arrival to its end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    lane: u64,
    place: Place,
}

/// The slots of one provider.
pub(super) struct Slots {
    pub(super) max: usize,
    pub(super) running: usize,
    pub(super) waiting: usize,
    calls: u64,
    lanes: HashMap<u64, Lane>,
}

/// The calls of one key and model. Providers set their limits for each, so one that is refused
/// must not slow the others. It lasts only as long as it has calls.
struct Lane {
    calls: usize,
    running: usize,
    limit: usize,
    step: usize,
    grows_at: Instant,
    line: BTreeMap<Place, oneshot::Sender<()>>,
}

impl Lane {
    fn has_room(&self) -> bool {
        self.running < self.limit
    }

    fn grow(&mut self, max: usize, now: Instant) {
        if self.limit < max && now >= self.grows_at {
            self.limit = self.limit.saturating_add(self.step).min(max);
            self.step = self.step.saturating_mul(2);
            self.grows_at = now + GROWTH_INTERVAL;
        }
    }
}

impl Slots {
    pub(super) fn new(max: usize) -> Self {
        Self {
            max,
            running: 0,
            waiting: 0,
            calls: 0,
            lanes: HashMap::new(),
        }
    }

    fn lane(&mut self, call: Call) -> &mut Lane {
        let lane = self.lanes.get_mut(&call.lane);
        lane.expect("a lane outlives its calls")
    }

    pub(super) fn arrive(&mut self, lane: u64, since: Instant) -> Call {
        let new = || Lane {
            calls: 0,
            running: 0,
            limit: self.max,
            step: 1,
            grows_at: since,
            line: BTreeMap::new(),
        };
        self.lanes.entry(lane).or_insert_with(new).calls += 1;
        self.calls += 1;
        let place = (since, self.calls);
        Call { lane, place }
    }

    /// Forgets a call that neither runs nor waits.
    pub(super) fn depart(&mut self, call: Call) {
        let lane = self.lane(call);
        lane.calls -= 1;
        if lane.calls == 0 {
            remove_and_shrink(&mut self.lanes, &call.lane);
        }
    }

    /// Takes a slot, if one is left after those who wait.
    pub(super) fn try_start(&mut self, call: Call, now: Instant) -> bool {
        self.grow(call, now);
        let starts = self.running < self.max && self.lane(call).has_room();
        if starts {
            self.running += 1;
            self.lane(call).running += 1;
        }
        starts
    }

    /// Whether the provider has shown that it would refuse this call now.
    pub(super) fn would_be_refused(&mut self, call: Call) -> bool {
        let (max, lane) = (self.max, self.lane(call));
        lane.limit < max && !lane.has_room()
    }

    /// Queues a call. The receiver resolves once it has a slot.
    pub(super) fn enqueue(&mut self, call: Call) -> oneshot::Receiver<()> {
        let (start, started) = oneshot::channel();
        self.lane(call).line.insert(call.place, start);
        self.waiting += 1;
        started
    }

    /// Takes a call out of the line, or frees its slot.
    pub(super) fn stop(&mut self, call: Call, now: Instant) {
        let lane = self.lane(call);
        if lane.line.remove(&call.place).is_some() {
            self.waiting -= 1;
        } else {
            lane.running -= 1;
            self.running -= 1;
            self.grow(call, now);
        }
    }

    /// How many calls run beside this one, on its key and model.
    pub(super) fn others(&mut self, call: Call) -> usize {
        self.lane(call).running - 1
    }

    /// Lowers the limit of the call's lane, and keeps it there at least until `until`. Says whether
    /// it was at the maximum.
    pub(super) fn shrink(&mut self, call: Call, limit: usize, until: Instant) -> bool {
        let (max, lane) = (self.max, self.lane(call));
        let was_at_max = lane.limit == max;
        lane.limit = lane.limit.min(limit.max(1));
        lane.step = 1;
        lane.grows_at = lane.grows_at.max(until + GROWTH_INTERVAL);
        was_at_max
    }

    /// Raises the limit of the call's lane if that is due, and gives out the slots that are free.
    pub(super) fn grow(&mut self, call: Call, now: Instant) {
        let max = self.max;
        self.lane(call).grow(max, now);
        while self.waiting > 0 && self.running < max {
            let lanes = self.lanes.values_mut().filter(|lane| lane.has_room());
            let heads = lanes.filter_map(|lane| Some((*lane.line.first_key_value()?.0, lane)));
            let Some((place, lane)) = heads.min_by_key(|(place, _)| *place) else {
                return;
            };
            lane.running += 1;
            self.running += 1;
            self.waiting -= 1;
            if let Some(start) = lane.line.remove(&place) {
                // A call that has just been dropped frees the slot in `stop`.
                let _ = start.send(());
            }
        }
    }
}
