//! A tool's turn under an inbox: through kills, outages and replays, no effect happens twice.

mod continuing;
mod endings;
mod kills;
mod rig;
