//! Waiting for a model that is down. The [parent module](super) describes the behaviour.

mod blame;
mod patience;
mod tracker;
mod wait;

pub use self::tracker::OutageTracker;
pub(super) use self::{
    patience::Patience,
    wait::{Outage, OutageWait},
};
