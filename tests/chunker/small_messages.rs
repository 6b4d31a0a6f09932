//! What a reader still sees where a message is so small that an item or a line of code is cut.

use crate::{
    cases::texts,
    setup::{Channel, Setup},
};

fn on(channel: Channel, limit: usize) -> Setup {
    Setup {
        channel,
        ..Setup::whole(limit)
    }
}

fn sms(text: &str) -> Vec<String> {
    texts(on(Channel::Sms, 160), text)
}

/// The messages, for a text that the property judge reads otherwise than a platform is shown it.
fn unjudged(setup: Setup, text: &str) -> Vec<String> {
    let pieces = setup.cut(text);
    assert_eq!(setup.cut_by(text, 1), pieces);
    pieces.iter().map(|piece| piece.text().into()).collect()
}

#[test]
fn a_wide_rule_leaves_a_lead_in_with_what_follows() {
    let rule = "─".repeat(30);
    let rest = "The second answer:\n\n$a + b + c + d + e = 15$";
    let shown = rest.replace('$', "");
    assert_eq!(
        sms(&format!("That is all.\n\n{rule}\n{rest}")),
        [format!("That is all.\n\n{rule}"), shown.clone()]
    );
    assert_eq!(sms(&format!("{rule}\n{rest}")), [rule, shown]);
}

#[test]
fn a_rule_of_en_dashes_is_not_sent_alone() {
    assert_eq!(
        texts(on(Channel::Line, 16), "–––\n\none two six ten and"),
        ["–––\n\none two six", "ten and"]
    );
}

#[test]
fn indentation_is_given_up_before_a_lead_in_is_stranded() {
    let line = |limit, text| texts(on(Channel::Line, limit), text);
    assert_eq!(
        line(19, "1. Then:\n   \\[\n   \\pi + 2 + 3\n   \\]"),
        ["1. Then:\nπ + 2 + 3"]
    );
    assert_eq!(
        line(20, "- One two six ten.\n  - So:\n    $\\pi + 2 + 3$"),
        ["• One two six ten.", "• So:\n  π + 2 + 3"]
    );
}

#[test]
fn a_marker_is_not_sent_alone() {
    for (text, first) in [
        ("### 2. **One two six ten**", "2. One two six"),
        ("1.2. **One two six ten**", "1.2. One two six"),
        ("(c) (One two and six)", "(c) (One two and"),
        (
            "• 一二三四五六七八九十一二三四五六",
            "• 一二三四五六七八九十一二三四五",
        ),
    ] {
        assert_eq!(texts(on(Channel::Line, 17), text)[0], first);
    }
}

#[test]
fn a_link_that_is_cut_shows_its_label_and_then_its_address() {
    let address = format!("https://example.org/{}", "a".repeat(60));
    assert_eq!(
        sms(&format!("- [설치 안내]({address})")),
        ["- 설치 안내".to_owned(), format!("({address})")]
    );
    let label = "one two ".repeat(25) + "end";
    let pieces = sms(&format!("[{label}](https://example.org/a)"));
    assert_eq!(pieces.join(" "), label + " (https://example.org/a)");
}

#[test]
fn a_formula_that_fits_only_as_its_source_is_not_cut() {
    let formula = format!("${}\\pi$", "x^2 + y^3 + ".repeat(9));
    assert_eq!(
        sms(&format!(
            "It is plain to see. {}{formula}",
            "So. ".repeat(10)
        ))
        .last(),
        Some(&formula)
    );
}

#[test]
fn an_indented_list_keeps_its_levels_after_a_cut() {
    let text = "# A\n   - One two\n     - six six six six six\n     - ten\n   - Two\n     - x";
    assert_eq!(
        texts(on(Channel::Sms, 44), text)[1],
        "  - ten\n- Two\n  - x"
    );
    let text = "# A\n   - One two six ten and more\n   - Two\n\n   B\n   - x";
    assert_eq!(
        texts(on(Channel::Sms, 34), text)[1],
        "   - Two\n\n   B\n   - x"
    );
}

#[test]
fn a_line_left_of_its_item_stays_there_after_a_cut() {
    let text = "- One\n  - two two two two\n  - six six\nThe end.";
    assert_eq!(
        texts(on(Channel::Sms, 26), text)[1],
        "  - six six\nThe end."
    );
}

#[test]
fn a_spacer_takes_no_room_in_an_sms() {
    let line = "        ten(two, six, one)";
    assert_eq!(
        texts(
            on(Channel::Sms, line.len()),
            &format!("def f():\n    a = 1\n\n{line}")
        ),
        ["def f():\n    a = 1", line]
    );
}

#[test]
fn code_keeps_its_indentation_below_a_blank_line_that_starts_a_message() {
    let text = "```\n    one(two, six, ten);\n\n    ten(two);\n```";
    assert_eq!(
        texts(on(Channel::Line, 25), text)[1],
        "\u{2060}\n    ten(two);"
    );
    assert_eq!(
        texts(on(Channel::Telegram, 23), text)[1],
        "<pre>\n    ten(two);</pre>"
    );
}

#[test]
fn the_parts_of_a_line_of_code_are_shown_as_the_whole_would_be() {
    for line in [
        "<li>one<br>two six ten and more<br>end &amp; all</li>",
        r#"print "one \"two\" six ten and \"more\" of \$it";"#,
    ] {
        for limit in 20..line.len() {
            assert_eq!(unjudged(on(Channel::Line, limit), line).join(" "), line);
        }
    }
}

#[test]
fn a_cut_adds_no_backticks_to_a_template_literal() {
    let lines = ["const a = `", "  <p>one two</p>", "  <p>six ten</p>", "`;"];
    assert_eq!(
        unjudged(on(Channel::Line, 30), &lines.join("\n")),
        [
            lines[..2].join("\n"),
            format!("\u{2060}\n{}", lines[2..].join("\n"))
        ]
    );
}

#[test]
fn a_record_that_must_be_cut_starts_with_its_lead_in() {
    let [one, two] = ["one ", "two "].map(|word| word.repeat(22) + "end");
    assert_eq!(
        sms(&format!("## Plans\n\n| A | B |\n|-|-|\n| {one} | {two} |")),
        [format!("Plans\n\nA: {one}"), format!("B: {two}")]
    );
}

#[test]
fn a_long_cell_is_cut_at_a_break_that_follows_no_colon() {
    let [one, two] = ["one ", "two "].map(|word| word.repeat(22) + "end");
    let table = format!("| A | B |\n|-|-|\n| a | - {one}<br>Or:<br>- {two} |");
    assert_eq!(
        unjudged(on(Channel::Sms, 160), &table),
        [format!("A: a\nB: - {one}"), format!("B:\n  Or:\n  - {two}")]
    );
}

#[test]
fn dashes_below_several_lines_stay_a_rule_and_lead_into_nothing() {
    assert_eq!(
        unjudged(
            on(Channel::Sms, 24),
            "one two six ten and more\nthe end\n---\n\nNote:\n\nsix and ten"
        ),
        [
            "one two six ten and more",
            "the end\n\n---",
            "Note:\n\nsix and ten"
        ]
    );
}

#[test]
fn a_comma_with_no_space_beats_a_cut_inside_a_word() {
    for mark in ['，', '、', '；'] {
        assert_eq!(
            texts(
                on(Channel::Line, 12),
                &format!("# 标题\n一二三四{mark}五六七八九十")
            ),
            [format!("标题\n\n一二三四{mark}"), "五六七八九十".into()]
        );
    }
}

#[test]
fn an_equals_sign_and_a_closing_brace_stay_with_their_neighbours() {
    let line = |limit, text| texts(on(Channel::Line, limit), text);
    assert_eq!(
        line(16, "So it is.\nQ =\n[1 2 3]"),
        ["So it is.", "Q =\n[1 2 3]"]
    );
    assert_eq!(
        line(18, "```\nf {\none();\nsix();\n}\n```"),
        ["f {\none();", "six();\n}"]
    );
}
