//! What the filters let through does not depend on how the text is divided.

#![no_main]
#![allow(dead_code)]

#[path = "../../chunker/setup.rs"]
mod setup;

use tower_reply::chunker::{ReasoningTags, Segment, SilenceGate};

fn filter(output: &str, size: usize) -> (String, String, bool) {
    let (mut tags, mut gate) = (ReasoningTags::default(), SilenceGate::default());
    let (mut sent, mut reasoning) = (String::new(), String::new());
    let mut route = |segment: Segment<'_>| match segment {
        Segment::Text(text) => gate.push(text, |text| sent.push_str(text)),
        Segment::Reasoning(text) => reasoning.push_str(text),
        other => panic!("{other:?}"),
    };
    setup::deltas(output, size).for_each(|delta| tags.push(delta, &mut route));
    tags.finish(&mut route);
    let silent = gate.finish(|text| sent.push_str(text));
    (sent, reasoning, silent)
}

libfuzzer_sys::fuzz_target!(|output: &str| {
    let whole = filter(output, usize::MAX);
    for size in [1, 3] {
        assert_eq!(filter(output, size), whole);
    }
});
