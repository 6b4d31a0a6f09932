//! What belongs together stays together: a lead-in and what follows, an item, a formula.

use tower_reply::{
    chunker::{Break, ChunkMode, ChunkOptions, Chunker},
    markup::Format,
};

use crate::{
    cases::{assert_cuts, texts},
    generate::{DISPLAYED, FORMULAS},
    setup::{Channel, Setup, drain},
};

fn on(channel: Channel, limit: usize) -> Setup {
    Setup {
        channel,
        ..Setup::whole(limit)
    }
}

fn sources(setup: Setup, text: &str) -> Vec<String> {
    texts(setup, text);
    let pieces = setup.cut(text);
    let sources = pieces.iter().map(|piece| piece.source().trim().to_owned());
    sources.collect()
}

#[test]
fn a_lead_in_goes_with_what_follows() {
    let prose = "word ".repeat(19) + "end.";
    for lead_in in [
        "## Next steps",
        "Next steps\n---",
        "**Next steps**",
        "1. **Next steps**",
        "Run this:",
        "**Run this:**",
        "**Run this**:  ",
        "---",
        "---\n\n## Next\n\nRun this:",
    ] {
        for body in [
            "Do this and then do all of the other things that are left.",
            "```sh\ncargo build --release\ncargo test --all-features --workspace\n```",
            "- the first of two things to do\n- the second of two things to do",
        ] {
            let rest = format!("{lead_in}\n\n{body}");
            let text = format!("{prose}\n\n{rest}");
            for channel in Channel::ALL {
                for min in [None, Some(102)] {
                    let setup = Setup {
                        min,
                        ..on(channel, 150)
                    };
                    assert_eq!(sources(setup, &text), [&*prose, &rest], "{setup:?}");
                }
            }
        }
    }
}

#[test]
fn a_caption_goes_with_its_code_or_formula() {
    let prose = "word ".repeat(19) + "end.";
    for (caption, min) in [
        ("**Step 1**: Setup", Some(102)),
        ("`main.py`", Some(102)),
        ("*Example*", Some(102)),
        ("Run this: 👇", Some(102)),
        ("Then we get", None),
    ] {
        for body in [
            "```sh\ncargo build --release\ncargo test --all-features --workspace\n```",
            "$$\n\\alpha + 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + 10 + 11 + 12 + 13\n$$",
        ] {
            let rest = format!("{caption}\n\n{body}");
            let setup = Setup {
                min,
                ..on(Channel::Line, 150)
            };
            assert_eq!(
                sources(setup, &format!("{prose}\n\n{rest}")),
                [&*prose, &rest]
            );
        }
    }
}

#[test]
fn a_stream_goes_on_past_a_lead_in_at_the_minimum() {
    let first = "a".repeat(790) + "\n\n## Next steps\n\nDo this.";
    let pieces = Setup::streaming(800, 1200).cut(&format!("{first}\n\nThen rest."));
    assert_eq!([pieces[0].text(), pieces[1].text()], [&first, "Then rest."]);
}

#[test]
fn a_wide_colon_and_a_drawn_title_lead_in() {
    assert_cuts(
        16,
        "第一段很短。\n\n步骤如下：\n\n先备份再升级",
        &["第一段很短。", "步骤如下：\n\n先备份再升级"],
    );
    assert_cuts(
        25,
        "One two six.\n───\nTitle\n───\nsix and ten",
        &["One two six.", "───\nTitle\n───\nsix and ten"],
    );
}

#[test]
fn a_marker_or_a_label_goes_with_its_text() {
    assert_cuts(16, "One two six\n• tenth", &["One two six", "• tenth"]);
    assert_cuts(
        22,
        "Well, type: `cargo test`",
        &["Well,", "type: `cargo test`"],
    );
}

#[test]
fn a_block_that_must_be_cut_starts_with_its_lead_in() {
    assert_cuts(
        30,
        "Run:\n\n```\none one\ntwo two\nsix six\nten ten\n```",
        &[
            "Run:\n\n```\none one\ntwo two\n```",
            "```\nsix six\nten ten\n```",
        ],
    );
    // One that fits alone stays whole.
    let fence = "```\none one\ntwo two\nsix\n```";
    assert_cuts(30, &format!("Run:\n\n{fence}"), &["Run:", fence]);
}

#[test]
fn newline_mode_sends_a_lead_in_and_an_item_with_their_paragraphs() {
    let parts = [
        "Hi.",
        "---\n\n## Plan\n\nDo so:\n\n1. A\n\n   - x\n\n   More.",
        "2. B",
        "Ends in:",
    ];
    for setup in [Setup::whole(100), Setup::streaming(50, 100)] {
        let mode = ChunkMode::Newline;
        assert_eq!(texts(Setup { mode, ..setup }, &parts.join("\n\n")), parts);
    }
}

#[test]
fn a_list_is_cut_before_an_outermost_item() {
    for second in [
        "2. Two\n   - six\n   - ten",
        "2. Two\n\n   - six ten",
        "2. Two\n  - six\n  - ten",
    ] {
        assert_cuts(
            30,
            &format!("1. One one one\n{second}"),
            &["1. One one one", second],
        );
    }
}

#[test]
fn an_item_is_sent_once_the_next_line_has_begun() {
    for (preference, held) in [
        (Break::Paragraph, "1. One two three\n\n"),
        (Break::Newline, "1. One two three\n"),
    ] {
        let mut chunker = Setup {
            preference,
            ..Setup::streaming(10, 100)
        }
        .chunker();
        chunker.push(held);
        assert!(chunker.next_piece().is_none());
        chunker.push("2");
        assert_eq!(drain(&mut chunker)[0].text(), "1. One two three");
    }
}

#[test]
fn a_sub_item_that_starts_a_message_stays_indented() {
    let text = "- One\n  - two two two two\n  - six six six six\n- Ten";
    assert_eq!(
        texts(on(Channel::Line, 32), text)[1],
        "\u{2060}\n  • six six six six\n• Ten"
    );
    assert_eq!(
        texts(on(Channel::Sms, 32), text)[1],
        "  - six six six six\n- Ten"
    );
    let text = "1. One\n    1. two two two two\n    2. six six six six\n2. Ten";
    assert_eq!(
        texts(on(Channel::Sms, 34), text)[1],
        "  2. six six six six\n2. Ten"
    );
}

#[test]
fn code_without_a_fence_keeps_its_indentation() {
    let text = "def f():\n    a = 1 + 2 + 3\n    b = 4 + 5\n    c = 6";
    assert_eq!(
        texts(on(Channel::Telegram, 30), text)[1],
        "\u{2060}\n    b = 4 + 5\n    c = 6"
    );
    assert_eq!(
        texts(on(Channel::Sms, 30), text)[1],
        "    b = 4 + 5\n    c = 6"
    );
    assert_eq!(
        texts(
            on(Channel::Line, 30),
            "x = 1 + 2 + 3\ndef f():\n    a = 1\n    b = 2"
        ),
        ["x = 1 + 2 + 3", "def f():\n    a = 1\n    b = 2"]
    );
}

#[test]
fn a_backslash_that_continues_a_command_survives_a_cut() {
    assert_eq!(
        texts(on(Channel::Line, 20), "docker run --rm \\\nalpine echo hi"),
        ["docker run --rm \\", "alpine echo hi"]
    );
}

#[test]
fn a_formula_that_fits_is_not_cut() {
    for formula in FORMULAS.into_iter().chain(DISPLAYED) {
        for (channel, words) in Channel::ALL.into_iter().zip(20..) {
            for preference in [Break::Newline, Break::Sentence] {
                let gap = if formula.contains('\n') { "\n" } else { " " };
                let text = format!("{}so{gap}{formula}{gap}holds", "word ".repeat(words));
                let setup = Setup {
                    min: Some(105),
                    preference,
                    ..on(channel, 140)
                };
                let pieces = sources(setup, &text);
                assert!(pieces.iter().any(|it| it.contains(formula)), "{pieces:?}");
            }
        }
    }
}

#[test]
fn a_formula_is_measured_as_it_is_shown() {
    let text = format!("${}\\beta$", "\\alpha + ".repeat(8));
    assert_eq!(
        texts(on(Channel::Line, 40), &text),
        ["α + ".repeat(8) + "β"]
    );
}

#[test]
fn a_formula_that_must_be_cut_shows_its_source() {
    let text = "$$\n\\odd{a_1 * b_1}\\,c\n- \\{d * e\\}\n=\n\\frac{f}{g}\n$$";
    assert_eq!(
        texts(on(Channel::Line, 32), text),
        [
            "$$\n\\odd{a_1 * b_1}\\,c",
            "- \\{d * e\\}\n=\n\\frac{f}{g}\n$$"
        ]
    );
    assert_eq!(
        texts(
            on(Channel::Telegram, 20),
            "\\(\\odd{a}\\,b + c_1 * d_1 * \\{e\\}\\)"
        ),
        [
            "<code>\\(\\odd{a}\\,b + c_1 *</code>",
            "<code>d_1 * \\{e\\}\\)</code>"
        ]
    );
}

#[test]
fn a_pipe_in_a_formula_divides_no_cells() {
    let header = "| $|x|$ | b |\n|-|-|\n";
    assert_eq!(
        Setup::whole(30).cut(&format!("{header}|1|2|\n|3|4|"))[1].text(),
        format!("{header}|3|4|")
    );
}

#[test]
fn a_long_record_is_cut_between_its_fields() {
    let [one, two] = ["one ", "two "].map(|word| word.repeat(22) + "end");
    let pad = " ".repeat(40);
    let table = format!("| First{pad} | Second{pad} |\n|-|-|\n| {one} | {two} |");
    assert_eq!(
        texts(on(Channel::Sms, 160), &table),
        [format!("First: {one}"), format!("Second: {two}")]
    );
}

#[test]
fn telegram_gets_whole_items_within_its_entities() {
    let pieces = on(Channel::Telegram, 4096).cut(&"- **k**: v\n".repeat(120));
    let lines = |count| vec!["• <b>k</b>: v"; count].join("\n");
    assert_eq!(
        [pieces[0].text(), pieces[1].text()],
        [lines(100), lines(20)]
    );
}

#[test]
fn a_draft_is_cut_soon_after_it_outgrows_an_edit() {
    let format = Format::slack().for_edits();
    for unit in ["あいうえお。", "один два. "] {
        let mut chunker = Chunker::whole(format.clone(), &ChunkOptions::default()).unwrap();
        chunker.push(&unit.repeat(5000 / unit.len()));
        let piece = chunker.next_piece().unwrap();
        assert!((3900..=4000).contains(&piece.text().len()), "{piece:?}");
    }
}

#[test]
fn a_cut_adds_no_marks_to_those_that_are_text() {
    for parts in [
        ["2*3 is six and", "twenty is 4*5"],
        ["~5 of one kind", "or else 6~"],
    ] {
        assert_eq!(texts(on(Channel::Line, 15), &parts.join(" ")), parts);
    }
}

#[test]
fn code_is_not_cut_below_a_comment_or_a_colon() {
    for lead_in in ["# why", "if a:"] {
        assert_cuts(
            26,
            &format!("```\none one\n{lead_in}\n  two two\n```"),
            &[
                "```\none one\n```",
                &format!("```\n{lead_in}\n  two two\n```"),
            ],
        );
    }
}

#[test]
fn a_rule_is_not_sent_alone() {
    let fence = "```\none one\ntwo two\nsix\n```";
    assert_cuts(
        30,
        &format!("---\n\n# Run\n{fence}"),
        &["---\n\n# Run", fence],
    );
}

#[test]
fn a_header_of_very_many_columns_is_sent_once() {
    let table = format!(
        "{}|\n{}|\n{}",
        "|h".repeat(900),
        "|-".repeat(900),
        "|b|\n".repeat(3000)
    );
    let pieces = on(Channel::Telegram, 4096).cut(&table);
    let count = |c| -> usize { pieces.iter().map(|it| it.text().matches(c).count()).sum() };
    assert_eq!([count('h'), count('b')], [900, 3000]);
}

#[test]
fn a_formula_that_is_cut_in_a_cell_keeps_its_pipe() {
    let pieces = texts(
        on(Channel::Line, 20),
        "|a|\n|-|\n|$\\odd{one two six | ten end}$|",
    );
    assert!(pieces.concat().contains("| ten"), "{pieces:?}");
}

#[test]
fn code_keeps_the_indentation_of_the_line_that_starts_a_message() {
    let fenced = "```\nif a {\n    one(two, six);\n    ten(two, six);\n```";
    assert_eq!(
        texts(on(Channel::Line, 30), fenced)[1],
        "\u{2060}\n    ten(two, six);"
    );
    assert_eq!(
        texts(on(Channel::Telegram, 30), fenced)[1],
        "<pre>    ten(two, six);</pre>"
    );

    let unfenced = "def f():\n    a = 1 + 2 + 3 + 4 + 5\n\n    for x in y:\n        b()";
    let rest = "    for x in y:\n        b()";
    assert_eq!(texts(on(Channel::Sms, 42), unfenced)[1], rest);
    assert_eq!(
        texts(on(Channel::Telegram, 42), unfenced)[1],
        format!("<pre>{rest}</pre>")
    );
}

#[test]
fn a_tight_list_stays_tight_after_a_cut_in_an_item() {
    assert_eq!(
        texts(on(Channel::Sms, 20), "1. one two six ten and more\n2. next"),
        ["1. one two six ten", "and more\n2. next"]
    );
}

#[test]
fn lead_ins_that_cannot_all_fit_part_below_a_bold_line() {
    let rest = "Run:\n\n```\none two six\n```";
    assert_cuts(
        30,
        &format!("**It is done.**\n\n{rest}"),
        &["**It is done.**", rest],
    );
}

#[test]
fn no_message_starts_with_a_closing_mark_or_ends_with_a_bold_number() {
    assert_cuts(6, "一二三四五六。七", &["一二三四五", "六。七"]);
    assert_cuts(
        16,
        "**2. One two six ten**",
        &["**2. One two**", "**six ten**"],
    );
}

#[test]
fn a_padded_header_is_measured_as_it_is_shown() {
    let [pad, rule] = [" ", "-"].map(|it| it.repeat(150));
    let value = "one ".repeat(20) + "end";
    let table = format!("| A{pad}| B{pad}|\n|{rule}|{rule}|\n| a{pad}| {value} |");
    assert_eq!(
        texts(on(Channel::Sms, 160), &table),
        [format!("A: a\nB: {value}")]
    );
}

#[test]
fn code_without_a_fence_keeps_its_depth_past_a_blank_line() {
    let text = "def f():\n\n    a = 1 + 2 + 3\n\n    b = 4 + 5 + 6 + 7";
    assert_eq!(
        texts(on(Channel::Sms, 32), text)[1],
        "    b = 4 + 5 + 6 + 7"
    );
}

#[test]
fn a_comment_that_is_parted_from_its_code_is_no_heading() {
    let text = "# add them up\ntotal = sum(one, two, six)";
    assert_eq!(texts(on(Channel::Sms, 18), text)[0], "# add them up");
}

#[test]
fn the_number_of_a_long_heading_is_not_sent_alone() {
    assert_eq!(
        texts(on(Channel::Line, 16), "One\n\n## 2. two six ten and more")[..2],
        ["One", "2. two six ten"]
    );
    assert_cuts(
        14,
        "One two.\n\u{2003}• six ten",
        &["One two.", "\u{2003}• six ten"],
    );
}
