//! What this process knows of each key. A repeat of a running call waits here, and does not reach
//! the store meanwhile.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use tokio::{sync::watch, time::Instant};

use super::{DedupeCache, DedupeKey};
use crate::{
    turn::Turn,
    util::{remove_and_shrink, unique},
};

/// Changes or closes once the call that holds a key has become visible or has ended.
pub(super) type Settled = watch::Receiver<()>;

pub(super) struct Table {
    running: HashMap<DedupeKey, Call>,
    /// The committed keys of a layer that has no store.
    pub(super) committed: DedupeCache,
    /// The id of the latest claim. It starts at random, since processes may share a store.
    pub(super) holder: u64,
    /// Whether a task is renewing the leases.
    pub(super) is_renewing: bool,
}

struct Call {
    holder: u64,
    stage: Stage,
    /// Without a store, a repeat checks this for visibility. So a call with no repeat needs no hook.
    turn: Option<Turn>,
    /// Made for the first repeat, and dropped to wake them all.
    settled: Option<Arc<watch::Sender<()>>>,
}

/// What the store knows of a running call's key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The store is being asked for the key, or told that it is free again.
    Changing,
    /// The call runs, and its lease is renewed.
    Leased,
    /// The call has succeeded, and the store has yet to confirm the commit.
    Succeeded,
}

impl Call {
    /// What a repeat must wait for, or `None` if it is known to be a duplicate.
    fn subscribe(&mut self) -> Option<Settled> {
        let is_first = self.settled.is_none();
        let sender = self.settled.get_or_insert_default();
        let (settled, sender) = (sender.subscribe(), Arc::downgrade(sender));
        if is_first && let Some(turn) = &self.turn {
            turn.on_visible(move || _ = sender.upgrade().map(|sender| sender.send(())));
        }
        // Checked after subscribing, so that the hook cannot run unseen in between.
        let is_visible = self.turn.as_ref().is_some_and(Turn::is_visible);
        (self.stage != Stage::Succeeded && !is_visible).then_some(settled)
    }
}

impl Table {
    pub(super) fn new(committed: DedupeCache) -> Self {
        Self {
            running: HashMap::new(),
            committed,
            holder: unique(),
            is_renewing: false,
        }
    }

    /// Takes the new ones of `keys` for a new holder, and says which those are. A key is not new if
    /// its call has succeeded, or if it came earlier in `keys`.
    ///
    /// If a running call holds any of the keys, it takes none, so that two requests never wait for
    /// each other. It then also gives one such call to wait for.
    pub(super) fn reserve(
        &mut self,
        keys: &[DedupeKey],
        turn: Option<&Turn>,
    ) -> (Vec<bool>, Option<Settled>) {
        let subscribe = |key| self.running.get_mut(key)?.subscribe();
        let (settled, now) = (keys.iter().find_map(subscribe), Instant::now().into_std());
        self.holder = self.holder.wrapping_add(1);
        let is_new = |key: &DedupeKey| match self.running.entry(key.clone()) {
            Entry::Occupied(_) => false,
            Entry::Vacant(_) if self.committed.refresh(key, now) => false,
            Entry::Vacant(_) if settled.is_some() => true,
            Entry::Vacant(entry) => {
                entry.insert(Call {
                    holder: self.holder,
                    stage: Stage::Changing,
                    turn: turn.cloned(),
                    settled: None,
                });
                true
            }
        };
        (keys.iter().map(is_new).collect(), settled)
    }

    pub(super) fn set_stage(&mut self, keys: &[DedupeKey], holder: u64, stage: Stage) {
        for key in keys {
            if let Some(call) = self
                .running
                .get_mut(key)
                .filter(|call| call.holder == holder)
            {
                call.stage = stage;
                call.settled.take_if(|_| stage == Stage::Succeeded);
            }
        }
    }

    /// Frees a key, unless another holder has it by now.
    pub(super) fn remove(&mut self, key: &DedupeKey, holder: u64) {
        let removed = remove_and_shrink(&mut self.running, key);
        if let Some(other) = removed.filter(|call| call.holder != holder) {
            self.running.insert(key.clone(), other);
        }
    }

    /// The leases to renew, each with its holder.
    pub(super) fn leases(&self) -> Vec<(DedupeKey, u64)> {
        let calls = self.running.iter();
        let leased = calls.filter(|(_, call)| call.stage != Stage::Changing);
        leased
            .map(|(key, call)| (key.clone(), call.holder))
            .collect()
    }
}
