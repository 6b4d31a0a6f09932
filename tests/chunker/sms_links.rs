//! An SMS grows to keep a link whole, and for nothing else.

use tower_reply::{
    chunker::{ChunkOptions, Chunker},
    markup::Format,
};

use crate::{
    judge::check,
    setup::{Channel, Setup, drain},
};

fn link(length: usize) -> String {
    let path = "a1-b2/c3?d=".chars().cycle();
    let link = "https://example.org/".chars().chain(path);
    link.take(length - 1).chain(['z']).collect()
}

/// The messages, as the judge of the properties accepts them.
fn texts(setup: &Setup, text: &str) -> Vec<String> {
    let pieces = check(setup, text);
    pieces.iter().map(|piece| piece.text().into()).collect()
}

fn whole() -> Setup {
    Setup::varied(Channel::Sms, 160, 0)
}

#[test]
fn only_the_message_with_the_link_grows_and_only_by_the_segments_that_the_link_needs() {
    let (link, words) = (link(206), "word ".repeat(100));
    let short = format!("Pay at {link} by Friday.");
    assert_eq!(texts(&whole(), &short), [short.as_str()]);

    for text in texts(&whole(), &format!("{words}{link} {words}")) {
        let most = if text.contains(&link) { 2 * 153 } else { 160 };
        assert!(text.len() <= most, "{text}");
    }
}

#[test]
fn a_link_of_any_length_stays_whole_wherever_it_stands() {
    let shapes = [
        "LINK",
        "See LINK.",
        "(LINK)",
        "<LINK>",
        "**LINK**",
        "`LINK`",
        "Read [the guide](LINK), then sign.",
        "[LINK](LINK)",
        "- one\n- LINK\n- LINK",
        "```\ncurl LINK\n```",
        "ดูที่LINKนะคะ",
        "Смотрите LINK сначала 🙂",
    ];
    for length in [161, 206, 305, 306, 307, 700, 1_000, 1_590] {
        for (shape, choice) in shapes.iter().flat_map(|it| [0, 2, 14, 34].map(|n| (it, n))) {
            // Marks that are over 1,024 characters apart are text.
            if length > 1_024 && shape.contains(['`', ']']) {
                continue;
            }
            let (link, words) = (link(length), "word ".repeat(length % 40));
            let text = format!("{words}\n{}\n{words}", shape.replace("LINK", &link));
            let setup = Setup::varied(Channel::Sms, 160, choice);
            let texts = texts(&setup, &text);
            assert!(
                texts.iter().any(|text| text.contains(&link)),
                "{length} in {shape}, {setup:?}: {texts:?}"
            );
        }
    }
}

#[test]
fn a_link_in_another_script_stays_whole() {
    let link = format!("https://th.wikipedia.org/wiki/{}", "ก".repeat(60));
    assert_eq!(texts(&whole(), &link), [link]);
}

#[test]
fn a_link_without_a_scheme_or_with_brackets_in_a_key_stays_whole() {
    for start in ["www.example.org/", "https://example.org/?a[]=1&b[c][0]="] {
        for choice in [0, 2, 14, 34] {
            let link = format!("{start}{}", "a".repeat(170));
            let setup = Setup::varied(Channel::Sms, 160, choice);
            let texts = texts(&setup, &format!("See {link} now."));
            assert!(texts.iter().any(|text| text.contains(&link)), "{texts:?}");
        }
    }
}

#[test]
fn no_message_passes_1600_characters() {
    let link = link(4_000);
    let texts = texts(&whole(), &link);
    assert!(texts.iter().all(|text| text.len() <= 1_600));
    assert_eq!(texts.concat(), link);
}

#[test]
fn the_size_of_a_block_cuts_no_link() {
    let link = link(1_600);
    for segments in [1, 3, 10] {
        let format = Format::sms_segments(segments);
        let mut chunker = Chunker::streaming(format, &ChunkOptions::default()).unwrap();
        chunker.push(&format!("Here: {link} Done."));
        chunker.finish();
        let pieces = drain(&mut chunker);
        let texts = Vec::from_iter(pieces.iter().map(|piece| piece.text()));
        assert_eq!(texts, ["Here:", &link, "Done."], "{segments}");
    }
}
