//! Where the gateway keeps its state.

mod location;
mod monitor;
mod store;

pub(crate) use self::location::Location;
pub(super) use self::store::Storage;
pub use self::store::Store;
