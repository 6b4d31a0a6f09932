//! When pieces come out, and what a chunker holds meanwhile.

use tower_reply::chunker::{Break, ChunkMode, Chunker};

use crate::{
    generate::document,
    reading::read_html,
    setup::{Channel, Setup, deltas, drain, length},
};

fn ready(chunker: &mut Chunker, delta: &str) -> Vec<String> {
    chunker.push(delta);
    drain(chunker)
        .iter()
        .map(|piece| piece.text().to_owned())
        .collect()
}

#[test]
fn a_break_is_taken_as_soon_as_it_is_certain() {
    for (preference, held, decisive, piece) in [
        (Break::Paragraph, "One two three.\n", "\n", "One two three."),
        (
            Break::Paragraph,
            "```\none\n\ntwo\n\n```\n",
            "\n",
            "```\none\n\ntwo\n\n```",
        ),
        (Break::Newline, "One two three.", "\n", "One two three."),
        (
            Break::Newline,
            "One *two three\nfour*",
            "\n",
            "One *two three\nfour*",
        ),
        (Break::Sentence, "It costs just 3.", " ", "It costs just 3."),
        (
            Break::Sentence,
            "One (two three. Four.)",
            " ",
            "One (two three. Four.)",
        ),
        (
            Break::Sentence,
            "一二三四五六七八九十。",
            "下",
            "一二三四五六七八九十。",
        ),
    ] {
        let mut chunker = Setup {
            preference,
            ..Setup::streaming(10, 100)
        }
        .chunker();
        assert!(ready(&mut chunker, held).is_empty(), "{held:?}");
        assert_eq!(ready(&mut chunker, decisive), [piece]);
    }
}

#[test]
fn newline_mode_does_not_wait_for_the_minimum() {
    let mut chunker = Setup {
        mode: ChunkMode::Newline,
        ..Setup::streaming(50, 100)
    }
    .chunker();
    assert_eq!(ready(&mut chunker, "Hi.\n\n"), ["Hi."]);
}

#[test]
fn a_full_piece_comes_out_at_once() {
    let mut chunker = Setup::streaming(10, 20).chunker();
    assert!(ready(&mut chunker, "one two three four f").is_empty());
    assert_eq!(ready(&mut chunker, "i"), ["one two three four"]);
}

#[test]
fn an_opener_holds_a_piece_back_for_a_while_only() {
    for opener in [":(", "*a", "[a", "`a"] {
        let mut chunker = Setup::streaming(300, 600).chunker();
        let text = format!("{opener} {}", "word ".repeat(320));
        assert!(!ready(&mut chunker, &text).is_empty(), "{opener}");
    }
}

#[test]
fn what_is_held_does_not_grow_with_the_text() {
    for (start, unit) in [
        ("", "a"),
        ("", "1"),
        ("a", " "),
        ("a", "\n"),
        ("", "> "),
        ("> a\n", ">\n"),
        ("", "`"),
        ("", "-"),
        ("e", "\u{301}"),
        ("", "( [ *a `` "),
        ("```\n", "\n"),
        ("```\n", " "),
        ("```", "a"),
        ("    a\n", "\n"),
        ("|a|\n|-|\n", "|b"),
    ] {
        for choice in [0, 18, 34] {
            let mut chunker = Setup::varied(Channel::Markdown, 100, choice).chunker();
            ready(&mut chunker, start);
            let delta = unit.repeat(500 / unit.len());
            // The debug output shows all that a chunker holds.
            let mut most_held = |after: usize| {
                ready(&mut chunker, &delta.repeat(after));
                let held = (0..8).map(|_| {
                    ready(&mut chunker, &delta);
                    format!("{chunker:?}").len()
                });
                held.max().unwrap()
            };
            let (early, late) = (most_held(16), most_held(64));
            assert!(
                late < 2 * early,
                "{start:?} {unit:?} {choice}: {early}, then {late}"
            );
        }
    }
}

#[test]
fn a_preview_is_valid_at_every_step_and_ends_as_the_piece() {
    for seed in 0..12 {
        let setup = Setup {
            channel: Channel::Telegram,
            ..Setup::whole(200)
        };
        let mut chunker = setup.chunker();
        for delta in deltas(&document(seed), 9) {
            ready(&mut chunker, delta);
            // Marks around nothing are shown as they are, and not as HTML.
            if let Some(preview) = chunker.preview().filter(|it| it.fallback().is_some()) {
                let shown: String = read_html(preview.text())
                    .unwrap()
                    .iter()
                    .map(|&(c, _)| c)
                    .collect();
                assert!(
                    (1..=200).contains(&length(setup.channel, shown.trim())),
                    "{preview:?}"
                );
            }
        }
        let preview = chunker.preview();
        chunker.finish();
        assert_eq!(chunker.next_piece(), preview);
    }
}

#[test]
fn pending_text_is_text_that_would_be_sent() {
    let mut chunker = Setup::streaming(2, 20).chunker();
    for (delta, pending) in [
        (" \n", false),
        ("Hi.", true),
        ("\n\n", false),
        ("\n", false),
        ("a", true),
    ] {
        ready(&mut chunker, delta);
        assert_eq!(
            (chunker.has_pending(), chunker.preview().is_some()),
            (pending, pending)
        );
    }
}

#[test]
fn a_finished_text_leaves_nothing_to_the_next() {
    let mut chunker = Setup::streaming(10, 20).chunker();
    chunker.push("```\ncode");
    chunker.finish();
    assert_eq!(ready(&mut chunker, "prose"), ["```\ncode\n```"]);
    chunker.finish();
    assert_eq!(ready(&mut chunker, ""), ["prose"]);
}

#[test]
fn a_reset_forgets_everything() {
    let mut chunker = Setup::streaming(10, 20).chunker();
    assert!(!ready(&mut chunker, "```\none two\nsix ten\nand more").is_empty());
    chunker.reset();
    assert!(!chunker.has_pending());
    assert_eq!(ready(&mut chunker, "Plain prose.\n\n"), ["Plain prose."]);
}
