//! Where a text is cut, and what is repaired there.

use tower_reply::{
    chunker::{Break, ChunkError, ChunkMode, ChunkOptions, Chunker},
    markup::Format,
};

use crate::{
    cases::{assert_cuts, texts},
    setup::{Channel, Setup, drain},
};

#[test]
fn a_whole_text_that_fits_is_not_touched() {
    let text = "Title\n===\n\n> quoted\nlazily  \n\n\t* code\n\n1) a\n\n   b";
    assert_eq!(
        texts(Setup::whole(text.len()), &format!("\n{text}\n\n\n")),
        [text]
    );
}

#[test]
fn a_whole_text_is_cut_at_the_last_break_of_the_best_kind() {
    for (text, first) in [
        ("a\n\nb\n\nc\nd. e f ghijklmnopqrstuvwxyz", "a\n\nb"),
        ("b\nc\nd. e f ghijklmnopqrstuvwxyz", "b\nc"),
        ("c! \"d.\" e f ghijklmnopqrstuvwxyz", "c! \"d.\""),
        ("e f ghijklmnopqrstuvwxyz", "e f"),
        ("abcdefghijklmnopqrstuvwxyz", "abcdefghijklmnopqrst"),
        (
            "「はい。」いいえいいえいいえいいえいいえいいえ",
            "「はい。」",
        ),
    ] {
        assert_eq!(texts(Setup::whole(20), text)[0], first);
    }
}

#[test]
fn a_stream_is_cut_at_the_first_preferred_break_past_the_minimum() {
    let text = "Hi.\n\nOne two three. Four.\nFive.\n\nSix.";
    for (preference, first) in [
        (Break::Paragraph, "Hi.\n\nOne two three. Four.\nFive."),
        (Break::Newline, "Hi.\n\nOne two three. Four."),
        (Break::Sentence, "Hi.\n\nOne two three."),
    ] {
        assert_eq!(
            texts(
                Setup {
                    preference,
                    ..Setup::streaming(10, 100)
                },
                text
            )[0],
            first
        );
    }
}

#[test]
fn a_worse_break_past_the_minimum_beats_a_better_one_before_it() {
    let pieces = texts(
        Setup::streaming(10, 24),
        "Hi.\n\none two three four five six",
    );
    assert_eq!(pieces, ["Hi.\n\none two three four", "five six"]);
}

#[test]
fn the_minimum_is_half_a_limit_that_is_below_it() {
    let pieces = texts(Setup::streaming(800, 20), "one two\n\nsix\n\nten\n\nend");
    assert_eq!(pieces, ["one two\n\nsix", "ten\n\nend"]);
}

#[test]
fn newline_mode_sends_each_paragraph_but_keeps_code_whole() {
    let parts = ["One.", "```\na\n\nb\n```", "    c\n\n    d", "- e\n- f"];
    for setup in [Setup::whole(100), Setup::streaming(50, 100)] {
        assert_eq!(
            texts(
                Setup {
                    mode: ChunkMode::Newline,
                    ..setup
                },
                &parts.join("\n\n")
            ),
            parts
        );
    }
}

#[test]
fn a_span_longer_than_a_piece_is_closed_and_reopened() {
    assert_cuts(
        20,
        "**one two _three four_ five six**",
        &["**one two**", "**_three four_**", "**five six**"],
    );
    assert_cuts(
        16,
        "`one two three four five`",
        &["`one two three`", "`four five`"],
    );
    assert_cuts(
        24,
        "[one two three four five](http://a)",
        &[
            "[one two](http://a)",
            "[three four](http://a)",
            "[five](http://a)",
        ],
    );
}

#[test]
fn an_opener_whose_closer_is_too_far_is_text() {
    let pieces = texts(Setup::whole(10), "*one two three four five six*");
    assert_eq!(pieces, ["*one two", "three four", "five six*"]);
}

#[test]
fn a_link_with_a_long_address_stays_a_link_where_it_can() {
    let tail = "](https://example.com/a/long/address)";
    let link = |label| format!("[{label}{tail}");
    assert_cuts(
        46,
        &format!("see {}", link("one two")),
        &["see", &link("one two")],
    );
    assert_cuts(
        46,
        &link("one two six ten"),
        &[&link("one two"), &link("six ten")],
    );

    // Telegram does not count the address.
    let setup = Setup {
        channel: Channel::Telegram,
        ..Setup::whole(16)
    };
    let html = |label| format!("<a href=\"https://example.com/a/long/address\">{label}</a>");
    assert_eq!(
        texts(setup, &link("one two three four five")),
        [html("one two three"), html("four five")]
    );
}

#[test]
fn a_lone_cr_ends_a_line() {
    assert_cuts(10, "one two\r\rsix\rend", &["one two", "six\nend"]);
    assert_cuts(
        16,
        "```\rone two\rsix ten\r```",
        &["```\none two\n```", "```\nsix ten\n```"],
    );
}

#[test]
fn code_stays_code_where_no_fence_fits() {
    assert_cuts(9, "```sh\nab\n```", &["```\na\n```", "```\nb\n```"]);
    assert_cuts(6, "```sh\nabcd\n```", &["    ab", "    cd"]);
    assert_cuts(5, "```sh\n😀😀\n```", &["`😀`", "`😀`"]);
}

#[test]
fn parentheses_code_spans_and_urls_stay_whole() {
    assert_cuts(
        24,
        "first of all (one. two) end",
        &["first of all (one. two)", "end"],
    );
    assert_cuts(
        24,
        "first of all (one. two three) end",
        &["first of all", "(one. two three) end"],
    );
    assert_cuts(
        24,
        "first of all `one. two three` end",
        &["first of all", "`one. two three` end"],
    );
    assert_cuts(
        24,
        "请看这个网址https://example.com/a/b",
        &["请看这个网址", "https://example.com/a/b"],
    );
}

#[test]
fn the_rest_of_a_paragraph_does_not_become_another_block() {
    assert_cuts(12, "one two six - seven", &["one two", "six - seven"]);
    assert_cuts(12, "abcdefghijkl 1. seven", &["abcdefghijkl", "1\\. seven"]);
    assert_cuts(
        16,
        "one two three\n      four five",
        &["one two three", "four five"],
    );
}

#[test]
fn the_rest_of_a_list_is_outdented() {
    let text = "1.  one two three four\n\n    more\n2.  next";
    assert_cuts(24, text, &["1.  one two three four", "more\n\n2.  next"]);
}

#[test]
fn code_keeps_its_blank_lines_at_a_cut() {
    let text = "```\none one\n\n\ntwo two\n\nsix six\n```";
    for limit in 16..text.len() {
        let pieces = texts(Setup::whole(limit), text);
        let code: String = pieces
            .iter()
            .map(|piece| &piece[4..piece.len() - 3])
            .collect();
        assert_eq!(code, "one one\n\n\ntwo two\n\nsix six\n", "{pieces:?}");
    }
}

#[test]
fn a_long_run_of_blank_lines_is_kept_if_it_fits() {
    let gap = "\n".repeat(30);
    let code = "a".repeat(30);
    assert_cuts(
        48,
        &format!("```\n{code}\n{gap}two\n```"),
        &[
            &format!("```\n{code}\n{}```", &gap[..10]),
            &format!("```\n{}two\n```", &gap[10..]),
        ],
    );
    // At the end of a block it goes with the last line, though the model closed no fence.
    assert_cuts(
        48,
        &format!("```\n{code}\ntwo\n{gap}"),
        &[&format!("```\n{code}\n```"), &format!("```\ntwo\n{gap}```")],
    );
}

#[test]
fn a_run_of_blank_lines_that_cannot_fit_makes_no_blank_piece() {
    let gap = "\n".repeat(5000);
    for (end, count) in [("", 1), ("```", 1), ("six\n```", 2)] {
        let pieces = Setup::whole(48).cut(&format!("```\none two\n{gap}{end}"));
        assert!(pieces[0].text().starts_with("```\none two\n"));
        assert_eq!(pieces.len(), count, "{pieces:?}");
    }
}

#[test]
fn indented_code_gets_a_fence_to_keep_a_blank_line() {
    assert_cuts(
        20,
        "    one two six\n\n    ten\n\nend",
        &["    one two six", "```\n\nten\n```\n\nend"],
    );
}

#[test]
fn the_rest_of_a_line_does_not_close_its_fence() {
    assert_cuts(
        18,
        "```sh\nabcdefgh ```\n```",
        &["```sh\nabcdefgh\n```", "````sh\n ```\n````"],
    );
}

#[test]
fn a_row_without_its_header_shows_no_backslash_before_a_pipe() {
    assert_cuts(
        24,
        "|a long header|\n|-|\n|1|\n|`a \\| b`|",
        &["|a long header|\n|-|\n|1|", "|`a | b`|"],
    );
}

#[test]
fn bold_in_a_script_without_spaces_stays_whole() {
    let setup = Setup {
        channel: Channel::Telegram,
        ..Setup::whole(8)
    };
    assert_eq!(
        texts(setup, "一二三四五**六。七：**八"),
        ["一二三四五", "<b>六。七：</b>八"]
    );
}

#[test]
fn a_fence_that_is_cut_stays_in_its_list() {
    let text = "1. Step one is this\n\n   ```sh\n   one two three\n   four five six\n   ```";
    assert_cuts(
        36,
        text,
        &[
            "1. Step one is this",
            "1. ```sh\n   one two three\n   ```",
            "1. ```sh\n   four five six\n   ```",
        ],
    );
    // It is not cut if it fits once it is outdented.
    assert_cuts(
        37,
        text,
        &[
            "1. Step one is this",
            "```sh\none two three\nfour five six\n```",
        ],
    );
}

#[test]
fn a_fence_keeps_its_marker() {
    assert_cuts(
        24,
        "~~~sh\none one\ntwo two\nsix\n~~~",
        &["~~~sh\none one\n~~~", "~~~sh\ntwo two\nsix\n~~~"],
    );
    assert_cuts(
        24,
        "````md\n```\none\n```\nsix six\n````",
        &["````md\n```\none\n```\n````", "````md\nsix six\n````"],
    );
}

#[test]
fn a_fence_that_the_model_left_open_is_closed() {
    assert_cuts(40, "```py\nprint(1)\n", &["```py\nprint(1)\n```"]);
}

#[test]
fn a_row_longer_than_a_piece_goes_on_in_its_column() {
    let pieces = texts(
        Setup::whole(30),
        "|a|b|\n|-|-|\n|1|one two three four five six|",
    );
    assert_eq!(
        pieces,
        [
            "|a|b|\n|-|-|\n|1|one two three",
            "|a|b|\n|-|-|\n| | four five six|"
        ]
    );
}

#[test]
fn plain_text_gets_no_repairs() {
    let setup = Setup {
        markdown: false,
        ..Setup::whole(12)
    };
    assert_eq!(
        texts(setup, "```\n  one\n  two\n**a b c d e f**"),
        ["```\n  one", "  two", "**a b c d e", "f**"]
    );
    let piece = &Setup {
        channel: Channel::Telegram,
        ..setup
    }
    .cut("<b> & **a**")[0];
    assert_eq!((piece.text(), piece.fallback()), ("<b> & **a**", None));
}

#[test]
fn the_limit_counts_what_the_platform_counts() {
    let pieces = |channel: Channel, text: &str| {
        texts(
            Setup {
                channel,
                ..Setup::whole(channel.format().limit())
            },
            text,
        )
        .len()
    };
    for (channel, unit, most) in [
        (Channel::Telegram, "&", 4096),
        (Channel::Telegram, "[abc](http://a.b) ", 100),
        (
            Channel::Telegram,
            &format!("[{}](http://a.b) ", "a".repeat(63)),
            64,
        ),
        (Channel::Discord, "😀", 2000),
        (Channel::Line, "😀", 2500),
        (Channel::WhatsApp, "a", 4096),
        (Channel::Slack, "&", 800),
        (Channel::Sms, "é", 160),
        (Channel::Sms, "€", 80),
        (Channel::Sms, "ก", 70),
        (Channel::Sms, "**abc** ", 40),
    ] {
        assert_eq!(pieces(channel, &unit.repeat(most)), 1, "{channel:?} {unit}");
        assert_eq!(
            pieces(channel, &unit.repeat(most + 1)),
            2,
            "{channel:?} {unit}"
        );
    }
}

fn cut_whole(format: Format, text: &str) -> Vec<String> {
    let mut chunker = Chunker::whole(format, &ChunkOptions::default()).unwrap();
    chunker.push(text);
    chunker.finish();
    drain(&mut chunker)
        .iter()
        .map(|piece| piece.text().to_owned())
        .collect()
}

#[test]
fn joined_sms_segments_hold_less_each() {
    // Neither an escaped character nor a surrogate pair may straddle two segments.
    for (segments, unit, most) in [
        (2, "a", 306),
        (2, "ก", 134),
        (2, "€", 152),
        (2, "😀", 66),
        (20, "a", 1600),
    ] {
        let pieces = cut_whole(Format::sms_segments(segments), &unit.repeat(most + 1));
        assert_eq!(pieces, [unit.repeat(most), unit.into()]);
    }
}

#[test]
fn telegram_html_stays_within_the_size_of_a_request() {
    let pieces = cut_whole(Format::telegram(), &"[a](http://a&&&&&&&) ".repeat(700));
    assert!(pieces.len() > 1 && pieces.iter().all(|piece| piece.len() <= 32_768));
}

#[test]
fn a_format_of_ones_own_has_its_own_unit_and_renderer() {
    let format = Format::markdown().with_limit(12).with_length(str::len);
    let format = format.with_renderer(|markdown| format!("[{markdown}]"));
    assert_eq!(cut_whole(format, "éé éé éé"), ["[éé éé]", "[éé]"]);
}

#[test]
fn a_limit_too_small_is_an_error() {
    let options = ChunkOptions::default();
    // In Markdown, the character may be code.
    for (channel, as_text, as_code) in [
        (Channel::Markdown, 2, 5),
        (Channel::Telegram, 2, 2),
        (Channel::Discord, 2, 7),
        (Channel::Slack, 5, 9),
    ] {
        for (markdown, needed) in [(false, as_text), (true, as_code)] {
            let options = options.clone().with_markdown(markdown);
            let new = |limit| Chunker::whole(channel.format().with_limit(limit), &options);
            assert!(new(needed).is_ok());
            assert!(matches!(
                new(needed - 1),
                Err(ChunkError::LimitTooSmall { least, .. }) if least == needed
            ));
        }
    }
    let error = Chunker::streaming(Format::line(), &options.with_max_chars(0)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "a limit of 0 is too small: one character can take 2"
    );
}

#[test]
fn the_greatest_limit_is_no_limit() {
    assert_eq!(
        cut_whole(Format::line().with_limit(usize::MAX), "a\n\n*b*"),
        ["a\n\nb"]
    );
}
