//! The keys that this process's calls hold. Repeats wait here, and never reach the store meanwhile.

use std::collections::{HashMap, hash_map::Entry};

use tokio::sync::watch;

use super::DedupeKey;
use crate::util::remove_and_shrink;

/// Closes when the call that holds a key has ended.
pub(super) type Ended = watch::Receiver<()>;

#[derive(Default)]
pub(super) struct Running {
    calls: HashMap<DedupeKey, Call>,
    /// Whether a task is renewing the leases.
    pub(super) is_renewing: bool,
}

struct Call {
    holder: u64,
    stage: Stage,
    /// Made for the first repeat, and dropped to wake them all.
    ended: Option<watch::Sender<()>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The store is being asked for the key, or told that it is free again.
    Changing,
    /// The call runs, and its lease is renewed.
    Leased,
    /// The call has succeeded, and the store has yet to confirm the commit.
    Succeeded,
}

impl Running {
    /// Takes all of `keys` for `holder`, and says which of them are new. A key is not new if its
    /// call has succeeded, or if it came earlier in `keys`.
    ///
    /// If another call holds any, it takes none, so two requests never wait for each other. Then
    /// it says which are free, and gives the end of one such call.
    pub(super) fn reserve(
        &mut self,
        keys: &[DedupeKey],
        holder: u64,
    ) -> (Vec<bool>, Option<Ended>) {
        let ended = keys.iter().find_map(|key| {
            let call = self.calls.get_mut(key)?;
            (call.stage != Stage::Succeeded).then(|| call.ended.get_or_insert_default().subscribe())
        });
        let is_new = |key: &DedupeKey| match self.calls.entry(key.clone()) {
            Entry::Occupied(_) => false,
            Entry::Vacant(_) if ended.is_some() => true,
            Entry::Vacant(place) => {
                place.insert(Call {
                    holder,
                    stage: Stage::Changing,
                    ended: None,
                });
                true
            }
        };
        (keys.iter().map(is_new).collect(), ended)
    }

    pub(super) fn set_stage(&mut self, keys: &[DedupeKey], stage: Stage) {
        for key in keys {
            if let Some(call) = self.calls.get_mut(key) {
                call.stage = stage;
                if stage == Stage::Succeeded {
                    call.ended = None;
                }
            }
        }
    }

    pub(super) fn remove(&mut self, key: &DedupeKey) {
        remove_and_shrink(&mut self.calls, key);
    }

    /// The leases to renew, each with its holder.
    pub(super) fn leases(&self) -> Vec<(DedupeKey, u64)> {
        let leased = self
            .calls
            .iter()
            .filter(|(_, call)| call.stage != Stage::Changing);
        leased
            .map(|(key, call)| (key.clone(), call.holder))
            .collect()
    }
}
