//! Holds the manual to the code. Its Rust runs as doctests, and its commands in `tests/program`.

#[cfg(feature = "cli")]
mod config;
#[cfg(unix)]
mod first_stack;
mod limits;
mod links;
mod markdown;
mod readme;
mod source;
