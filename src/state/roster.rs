use std::{sync::Arc, time::Duration};

use super::StoreFuture;

/// Tells the processes that share a store of each other.
///
/// The first member of a group is the one to run what must run only once, such as a poller.
pub trait Roster: Send + Sync + 'static {
    /// Keeps `member` in `group` for `term` from now, and gives all the members in the order in
    /// which they joined. One whose term has run out joins anew; a term of zero leaves.
    fn attend(&self, group: &str, member: u64, term: Duration) -> StoreFuture<Vec<u64>>;
}

impl<S: Roster + ?Sized> Roster for Arc<S> {
    fn attend(&self, group: &str, member: u64, term: Duration) -> StoreFuture<Vec<u64>> {
        (**self).attend(group, member, term)
    }
}
