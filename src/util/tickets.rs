use std::{
    collections::{HashMap, VecDeque},
    fmt,
    future::poll_fn,
    hash::Hash,
    sync::{Arc, Mutex},
    task::{Poll, Waker},
};

use super::{lock, remove_and_shrink};

/// One first-come, first-served line for each key.
///
/// A layer takes a ticket inside `call`, so the order is that of the calls and not that in which
/// the runtime happens to poll their futures.
pub(crate) struct Tickets<K>(Arc<Mutex<Lines<K>>>);

struct Lines<K> {
    next_number: u64,
    by_key: HashMap<K, VecDeque<Holder>>,
}

struct Holder {
    number: u64,
    waker: Option<Waker>,
}

/// A place in a line, which is given up on drop.
pub(crate) struct Ticket<K: Eq + Hash> {
    lines: Arc<Mutex<Lines<K>>>,
    key: K,
    number: u64,
    first: bool,
}

impl<K: Clone + Eq + Hash> Tickets<K> {
    pub(crate) fn take(&self, key: K) -> Ticket<K> {
        let mut lines = lock(&self.0);
        let number = lines.next_number;
        lines.next_number += 1;
        let line = lines.by_key.entry(key.clone()).or_default();
        let first = line.is_empty();
        line.push_back(Holder {
            number,
            waker: None,
        });
        Ticket {
            lines: self.0.clone(),
            key,
            number,
            first,
        }
    }

    /// Whether nobody is in the line, so that a caller who need not wait may skip the ticket.
    pub(crate) fn is_free(&self, key: &K) -> bool {
        let lines = lock(&self.0);
        lines.by_key.is_empty() || !lines.by_key.contains_key(key)
    }
}

impl<K: Eq + Hash> Ticket<K> {
    /// Whether it is known to be at the front of its line.
    pub(crate) fn is_first(&self) -> bool {
        self.first
    }

    /// Waits until every earlier ticket of the line is gone.
    pub(crate) async fn wait(&mut self) {
        poll_fn(move |cx| {
            if !self.first
                && let Some(line) = lock(&self.lines).by_key.get_mut(&self.key)
                && let Ok(position @ 1..) =
                    line.binary_search_by_key(&self.number, |holder| holder.number)
            {
                line[position].waker = Some(cx.waker().clone());
                return Poll::Pending;
            }
            self.first = true;
            Poll::Ready(())
        })
        .await;
    }
}

impl<K: Eq + Hash> Drop for Ticket<K> {
    fn drop(&mut self) {
        let mut lines = lock(&self.lines);
        let Some(line) = lines.by_key.get_mut(&self.key) else {
            return;
        };
        if let Ok(position) = line.binary_search_by_key(&self.number, |holder| holder.number) {
            line.remove(position);
        }
        let next = line.front_mut().and_then(|holder| holder.waker.take());
        if line.is_empty() {
            remove_and_shrink(&mut lines.by_key, &self.key);
        }
        drop(lines);
        if let Some(waker) = next {
            waker.wake();
        }
    }
}

impl<K> Default for Tickets<K> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Lines {
            next_number: 0,
            by_key: HashMap::new(),
        })))
    }
}

impl<K> Clone for Tickets<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> fmt::Debug for Tickets<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tickets")
            .field("lines", &lock(&self.0).by_key.len())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_ticket_waits_for_all_earlier_ones_of_its_line_only() {
        let tickets = Tickets::default();
        let (first, second, mut third) = (tickets.take("a"), tickets.take("a"), tickets.take("a"));
        assert!(tickets.take("b").wait().now_or_never().is_some());
        drop(second);
        assert!(third.wait().now_or_never().is_none());
        drop(first);
        assert!(third.wait().now_or_never().is_some());
    }

    #[test]
    fn memory_returns_after_a_peak() {
        let tickets = Tickets::default();
        drop((0..10_000).map(|key| tickets.take(key)).collect::<Vec<_>>());
        assert!(tickets.is_free(&0));
        assert!(lock(&tickets.0).by_key.capacity() <= 64);
    }
}
