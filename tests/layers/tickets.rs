//! `Tickets`, which keep a chat's order.

use futures::FutureExt;
use tower_reply::util::Tickets;

use crate::support::heap_growth;

#[test]
fn a_ticket_waits_for_all_earlier_ones_of_its_queue_only() {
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
    let mut peak = || drop((0..10_000).map(|key| tickets.take(key)).collect::<Vec<_>>());
    let kept = heap_growth(&mut peak);
    assert!(tickets.is_free(&0) && kept < 4_096, "{kept}");
}
