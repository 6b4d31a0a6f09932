use std::time::Duration;

use super::StoreFuture;

/// Tells the processes that share a store of each other.
///
/// The first member of a group is the one to run what must run only once, such as a poller.
#[auto_impl::auto_impl(Arc)]
pub trait Roster: Send + Sync + 'static {
    /// Keeps `member` in `group` for `term` from now, and gives all the members in the order in
    /// which they joined. One whose term has run out joins anew; a term of zero leaves.
    ///
    /// Renew at a third of the term, or sooner. A longer silence of the whole group is taken for the
    /// store's absence once a member is back, and counts only as that third. So the order outlasts
    /// an outage, whichever member returns first.
    fn attend(&self, group: &str, member: u64, term: Duration) -> StoreFuture<Vec<u64>>;
}
