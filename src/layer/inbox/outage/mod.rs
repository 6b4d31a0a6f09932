//! Waiting for a model that is down. The [parent module](super) describes the behaviour.

mod blame;
mod tracker;
mod wait;

pub use self::tracker::OutageTracker;
pub(super) use self::wait::{Outage, OutageWait, Patience};
