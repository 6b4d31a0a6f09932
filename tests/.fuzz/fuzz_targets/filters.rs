//! What the filters let through does not depend on how the text is divided.

#![no_main]
#![allow(dead_code)]

#[path = "../../chunker/setup.rs"]
mod setup;

use tower_reply::chunker::{Remainder, ReplyFilter, Segment};

fn filter(output: &str, size: usize, expects_tag: bool) -> (String, String, Remainder) {
    let mut filter = ReplyFilter::default().with_header("[LINE Ann]");
    if expects_tag {
        filter.expect_closing_tag();
    }
    let (mut sent, mut reasoning) = (String::new(), String::new());
    let mut route = |segment: Segment<'_>| match segment {
        Segment::Text(text) => sent.push_str(text),
        Segment::Reasoning(text) => reasoning.push_str(text),
        Segment::Retract => sent.clear(),
        other => panic!("{other:?}"),
    };
    setup::deltas(output, size).for_each(|delta| filter.push(delta, &mut route));
    let remainder = filter.finish(&mut route);
    (sent, reasoning, remainder)
}

libfuzzer_sys::fuzz_target!(|output: &str| {
    for expects_tag in [false, true] {
        let whole = filter(output, usize::MAX, expects_tag);
        for size in [1, 3] {
            assert_eq!(filter(output, size, expects_tag), whole);
        }
        let (sent, _, remainder) = whole;
        assert_eq!(remainder == Remainder::Answer, !sent.trim().is_empty());
        if !output.contains(['<', '[']) && !output.contains("NO_REPLY") {
            assert!(sent.split_whitespace().eq(output.split_whitespace()));
        }
    }
});
