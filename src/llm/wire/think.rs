use crate::message::Think;

/// The level among `levels` that is nearest to `asked`; of two as near, the cheaper.
///
/// A wish for some thinking is never rounded down to none while the model can think at all.
pub(in crate::llm) fn nearest_level(asked: Think, levels: &[Think]) -> Think {
    let rank = |&level: &Think| {
        let silences = level == Think::Off && asked != Think::Off;
        (silences, (level as u8).abs_diff(asked as u8), level)
    };
    levels
        .iter()
        .copied()
        .min_by_key(rank)
        .unwrap_or(Think::Off)
}

/// A level as OpenAI's APIs name it.
pub(in crate::llm) fn effort(level: Think) -> &'static str {
    match level {
        Think::Off => "none",
        _ => level.as_str(),
    }
}

/// Tells the chat that it did not get the level it asked for.
pub(super) fn note(asked: Think, given: Option<Think>) -> Option<String> {
    let Some(given) = given else {
        return Some(format!(
            "This model does not take think level {asked}; it answers in its usual way."
        ));
    };
    match given {
        _ if given == asked => None,
        Think::Off => Some(format!(
            "This model cannot think at level {asked}; it answers without thinking."
        )),
        _ => Some(format!(
            "This model has no think level {asked}; using {given}."
        )),
    }
}
