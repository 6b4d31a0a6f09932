//! Reads the bodies of a server's requests, within limits for each and a [`BodyBudget`] for all.

mod budget;
mod counted;
mod read;

pub use self::{
    budget::{BodyBudget, NoRoom, Reservation},
    counted::CountedBody,
    read::{BodyLimits, ReadError},
};
