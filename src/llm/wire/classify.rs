//! The part of the shared classifier that providers use.

pub(super) use crate::classify::{is_report, response, transport};
