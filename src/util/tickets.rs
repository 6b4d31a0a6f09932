use std::{
    collections::{HashMap, VecDeque},
    future::poll_fn,
    hash::Hash,
    sync::{Arc, Mutex},
    task::{Poll, Waker},
};

use super::{debug_fields, lock, remove_and_shrink};

/// One first-come, first-served queue for each key.
///
/// A layer takes a ticket inside `call`, so the order is that of the calls and not that in which
/// the runtime happens to poll their futures.
pub struct Tickets<K>(Arc<Mutex<Queues<K>>>);

#[derive(Debug)]
struct Queues<K> {
    next_number: u64,
    by_key: HashMap<K, VecDeque<Waiter>>,
}

#[derive(Debug)]
struct Waiter {
    number: u64,
    waker: Option<Waker>,
}

/// A position in a queue, which is given up on drop.
#[derive(Debug)]
pub struct Ticket<K: Eq + Hash> {
    queues: Arc<Mutex<Queues<K>>>,
    key: K,
    number: u64,
    first: bool,
}

impl<K: Clone + Eq + Hash> Tickets<K> {
    /// Joins the queue of `key`.
    pub fn take(&self, key: K) -> Ticket<K> {
        let mut queues = lock(&self.0);
        let number = queues.next_number;
        queues.next_number += 1;
        let queue = queues.by_key.entry(key.clone()).or_default();
        let first = queue.is_empty();
        queue.push_back(Waiter {
            number,
            waker: None,
        });
        Ticket {
            queues: self.0.clone(),
            key,
            number,
            first,
        }
    }

    /// Whether nobody is in the queue, so that a caller who need not wait may skip the ticket.
    pub fn is_free(&self, key: &K) -> bool {
        let queues = lock(&self.0);
        queues.by_key.is_empty() || !queues.by_key.contains_key(key)
    }
}

impl<K: Eq + Hash> Ticket<K> {
    /// Whether it is known to be at the front of its queue.
    pub fn is_first(&self) -> bool {
        self.first
    }

    /// Waits until every earlier ticket of the queue is gone.
    pub async fn wait(&mut self) {
        poll_fn(move |cx| {
            if !self.first
                && let Some(queue) = lock(&self.queues).by_key.get_mut(&self.key)
                && let Ok(position @ 1..) =
                    queue.binary_search_by_key(&self.number, |waiter| waiter.number)
            {
                queue[position].waker = Some(cx.waker().clone());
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
        let mut queues = lock(&self.queues);
        let Some(queue) = queues.by_key.get_mut(&self.key) else {
            return;
        };
        if let Ok(position) = queue.binary_search_by_key(&self.number, |waiter| waiter.number) {
            queue.remove(position);
        }
        let next = queue.front_mut().and_then(|waiter| waiter.waker.take());
        if queue.is_empty() {
            remove_and_shrink(&mut queues.by_key, &self.key);
        }
        drop(queues);
        if let Some(waker) = next {
            waker.wake();
        }
    }
}

impl<K> Default for Tickets<K> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Queues {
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

debug_fields!(Tickets<K>);
