//! The layers around services that know nothing of this crate.

#[cfg(feature = "agent")]
mod agent;
mod client;
mod debounce;
mod dedupe;
mod directive;
mod mistakes;
mod neighbours;
#[cfg(feature = "testing")]
mod stack;
mod support;
