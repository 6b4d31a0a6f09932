//! The part of the shared classifier that providers use.

pub(super) use crate::util::classify::{is_report, response, transport};
