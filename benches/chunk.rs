//! Cutting speed.

fn main() {}
