//! What an approval tells Session of the person who asked.

use crate::message::{Elevated, Trust};

/// The rights with which a turn goes on with an earlier message's work, in place of its sender's.
///
/// `ApprovalLayer` puts it on the turn of an answer. Session then shows the model only what the
/// person who asked may know, and keeps the results from others only if that person was elevated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OnBehalfOf {
    /// The role of the person who asked.
    pub trust: Trust,
    /// The level of `/elevated` that they asked under.
    pub elevated: Elevated,
}

impl OnBehalfOf {
    /// The rights of a person with this role and level.
    pub fn new(trust: Trust, elevated: Elevated) -> Self {
        Self { trust, elevated }
    }
}
