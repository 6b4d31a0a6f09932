//! Lists, tables, and the rules that each platform has for its markup.

use tower_reply::{
    chunker::{ChunkOptions, Chunker, Piece},
    markup::Format,
};
use unicode_width::UnicodeWidthStr;

use crate::{
    rendering::assert_renders,
    setup::{Channel, drain},
};

fn platforms() -> impl Iterator<Item = Format> {
    Channel::ALL[1..].iter().map(|channel| channel.format())
}

fn cut(format: Format, text: &str) -> Vec<Piece> {
    let mut chunker = Chunker::whole(format, &ChunkOptions::default()).unwrap();
    chunker.push(text);
    chunker.finish();
    drain(&mut chunker)
}

/// Checks every platform, whichever bullet it has.
#[track_caller]
fn assert_laid_out(markdown: &str, expected: &str) {
    for format in platforms() {
        assert_eq!(format.render(markdown).replace('•', "-"), expected);
    }
}

/// Checks pairs of Markdown and its rendering, in which `¦` stands for a zero-width space.
#[track_caller]
fn assert_each(format: &Format, pairs: &[(&str, &str)]) {
    for (markdown, expected) in pairs {
        assert_eq!(format.render(markdown).replace('\u{200B}', "¦"), *expected);
    }
}

#[test]
fn a_list_keeps_the_models_spacing() {
    for text in [
        "1. A\n   - x\n\n2. B",
        "1. A\n\n   - x\n   - y\n\n2. B\n3. C",
        "- a\n- b\n\n- c\n  - x\n\n  more\n- d",
        "Steps:\n1. A\n- x\n- y\n\n2. B\n- z\n\nDone.",
        "1. A\n   - x\n   more of A\nb) B\n   - y\n     more of y",
        "Steps:\n\n- a\n\nDone.",
    ] {
        assert_laid_out(text, text);
        assert_laid_out(&text.replace('\n', "\r\n"), text);
    }
    let with_quote = "- a\n  > q\n- b";
    assert_eq!(Format::whatsapp().render(with_quote), with_quote);
    let quoted = "> 1. A\n>    - x\n> \n> 2. B";
    assert_eq!(Format::whatsapp().render(quoted), quoted);
    assert_laid_out("- a\n\t- x\n\n\t- y\n- b", "- a\n  - x\n\n  - y\n- b");
    assert_eq!(
        Format::slack().render("1. Run:\n```\na\n```\n\n2. Then:\n   ```\n   b\n   ```\n3. C"),
        "1. Run:\n```\na\n```\n\n2. Then:\n```\nb\n```\n3. C"
    );
}

#[test]
fn a_list_keeps_its_numbers() {
    for text in [
        "1. Plan\n1. a\n2. b\n3. c",
        "1. a\n1. b\n1. c",
        "3. c\n2. b\n1. a",
        "1) a\n2) b",
        "007. a\n008. b",
    ] {
        assert_laid_out(text, text);
    }
}

#[test]
fn a_sub_list_that_is_indented_too_little_is_still_under_its_item() {
    assert_laid_out(
        "1. A\n  - x\n  - y\n2. B\n 1. z\n 2. w\n3. C",
        "1. A\n   - x\n   - y\n2. B\n   1. z\n   2. w\n3. C",
    );
    assert_laid_out("- a\n - x\n- b", "- a\n  - x\n- b");
    assert_laid_out("b) A\n   - x\n   - y", "b) A\n   - x\n   - y");
    assert_laid_out(" 9. a\n10. b", "9. a\n10. b");
    assert_laid_out("1. a\n 2. b\n 3. c", "1. a\n2. b\n3. c");
}

#[test]
fn a_message_that_starts_inside_a_list_keeps_its_numbers_and_gaps() {
    let text = "1. First\n   - one one one one one\n   - two two two two two\n\n2. B\n   - x";
    let pieces = cut(Format::line().with_limit(42), text);
    let pieces: Vec<_> = pieces.iter().map(Piece::text).collect();
    assert_eq!(
        pieces,
        [
            "1. First\n   • one one one one one",
            "\u{2060}\n  • two two two two two\n\n2. B\n   • x"
        ]
    );
}

#[test]
fn tasks_have_boxes() {
    let tasks = "- [x] done\n- [ ] to do\n\n1. [X] too\n2. [y] no [x] task";
    assert_each(
        &Format::line(),
        &[(tasks, "• ☑ done\n• ☐ to do\n\n1. ☑ too\n2. [y] no [x] task")],
    );
    assert_each(
        &Format::slack(),
        &[("- [ ] **a**\n\n- b", "• ☐ *a*\n\n• b")],
    );
    assert_each(&Format::sms(), &[("- [X] a\n- [ ] b", "- [x] a\n- [ ] b")]);
}

#[test]
fn an_alert_has_a_label() {
    assert_renders(
        "> [!NOTE]\n> Mind it.",
        [
            "<blockquote><b>NOTE:</b>\nMind it.</blockquote>",
            "> **NOTE:**\n> Mind it.",
            "> *NOTE:*\n> Mind it.",
            "> *NOTE:*\n> Mind it.",
            "> NOTE:\n> Mind it.",
        ],
    );
    assert_each(&Format::line(), &[("> [!x] a", "> [!x] a")]);
}

#[test]
fn columns_are_aligned_up_to_sixty_cells() {
    let table = |len| format!("|a|b|\n|-|-|\n|世界|{}|\n|👨‍👩‍👧❤️|y|\n|é|z|", "x".repeat(len));
    let grid = Format::slack().render(&table(53));
    let rows: Vec<_> = grid.lines().filter(|line| line.contains('|')).collect();
    assert_eq!(rows.iter().map(|row| row.width()).max(), Some(60));
    let first_column = rows
        .iter()
        .map(|row| row.split('|').next().unwrap().width());
    assert_eq!(Vec::from_iter(first_column), [5; 5]);
    assert!(
        Format::slack()
            .render(&table(54))
            .starts_with("a: 世界\nb: x")
    );
}

#[test]
fn a_wide_table_is_one_record_a_row() {
    let long = "word ".repeat(16) + "end";
    assert_laid_out(
        &format!(
            "Rooms:\n| **Room** | Notes: | Sum |\n|-|-|-|\n| A | {long} |\n| B | |\n| | c | | d |\n\nEnd"
        ),
        &format!("Rooms:\n\nRoom: A\nNotes: {long}\nSum:\n\nRoom: B\n\nNotes: c\nd\n\nEnd"),
    );
    assert_laid_out(
        &format!("| | Ann |\n|-|-|\n| Age | {long} |"),
        &format!("Age\nAnn: {long}"),
    );
    assert_laid_out(&format!("| a | {long} |\n|-|-|"), &format!("a | {long}"));
}

#[test]
fn a_row_that_is_cut_names_only_the_columns_in_each_part() {
    let table = format!("|A|B|C|\n|-|-|-|\n|a|{}end|c|", "word ".repeat(34));
    let pieces = cut(Format::line().with_limit(100), &table);
    let pieces = pieces.iter().map(|it| it.text().replace(" word", ""));
    assert_eq!(Vec::from_iter(pieces), ["A: a\nB:", "B: end\nC: c"]);
    // A part that would fit a grid looks like the others.
    assert_laid_out("|A|B|\n|-|-|\n|a", "A: a");
    assert_laid_out("|A|B|\n|-|-|\n|\t|b|", "B: b");
    assert_laid_out("| |A|B|\n|-|-|-|\n|\t|\t|b|", "B: b");
    assert_laid_out("|A|B|\n|-|-|\n|a|b", "A: a\nB: b");
}

#[test]
fn a_break_or_a_formula_in_a_cell_survives() {
    let table = |cell: &str| format!("|Has|Is|\n|-|-|\n|desk<br>bath|{cell}|");
    assert_each(
        &Format::slack(),
        &[(
            &table(r"$x \ge 1$"),
            "```\nHas        | Is\n-----------|------\ndesk; bath | x ≥ 1\n```",
        )],
    );
    let long = "a".repeat(60);
    assert_eq!(
        Format::slack().render(&table(&format!(r"{long} $\odd{{x}}$"))),
        format!("Has:\n  desk\n  bath\nIs: {long} `$\\odd{{x}}$`")
    );
}

#[test]
fn a_record_keeps_the_markup_of_its_cells() {
    let url = format!("https://example.org/{}", "a".repeat(40));
    let table = format!("|K|V|\n|-|-|\n|**a** `b\\|c`|[d]({url})|");
    assert_renders(
        &table,
        [
            &format!("K: <b>a</b> <code>b|c</code>\nV: <a href=\"{url}\">d</a>"),
            &format!("K: **a** `b|c`\nV: [d]({url})"),
            &format!("K: *a* `b|c`\nV: <{url}|d>"),
            &format!("K: *a* `b|c`\nV: d ({url})"),
            &format!("K: a b|c\nV: d ({url})"),
        ],
    );
    assert_each(
        &Format::telegram(),
        &[(
            "|K|\n|-|\n|[d](https://e.org)|",
            "<pre>K\n-----------------\nd (https://e.org)</pre>",
        )],
    );
}

#[test]
fn no_table_grows_out_of_proportion() {
    let rows = "|a|b|\n".repeat(2_000);
    for table in [
        format!("|{0}|{0}|\n|-|-|\n{rows}", "h".repeat(2_000)),
        format!("|{}|h|\n|-|-|\n{rows}", "h".repeat(55)),
        format!(
            "{}|\n{}|\n{}",
            "|h".repeat(900),
            "|-".repeat(900),
            "|a|\n".repeat(6_600)
        ),
    ] {
        for format in platforms() {
            let shown = format.render(&table);
            assert!(shown.len() < 2 * table.len(), "{} bytes", shown.len());
            assert_eq!(shown.matches('a').count(), table.matches('a').count());
        }
    }
}

#[test]
fn a_table_of_mostly_missing_cells_is_not_filled_up() {
    let table = format!(
        "{}|\n{}|{}",
        "|h".repeat(90),
        "|-".repeat(90),
        "\n|a|".repeat(60)
    );
    assert_eq!(Format::line().render(&table), table);
}

#[test]
fn slack_gets_an_edge_between_a_mark_and_a_letter() {
    assert_each(
        &Format::slack(),
        &[
            ("这是**重点**内容", "这是¦*重点*¦内容"),
            ("**Seoul**은 `ls`를", "*Seoul*¦은 `ls`¦를"),
            ("**名前**：あ***い***う", "*名前*¦：あ¦_*い*_¦う"),
            ("un**believ**able **a**s", "unbelievable as"),
            ("(**a**), “*b*”—**c**'s", "(*a*), “_b_”—*c*'s"),
        ],
    );
}

#[test]
fn whatsapp_gets_no_marks_that_would_touch_a_letter() {
    assert_each(
        &Format::whatsapp(),
        &[
            ("这是**重点**内容", "这是重点内容"),
            ("**서울**은 **큰** 도시", "서울은 *큰* 도시"),
            ("นี่**ดี** ⚠️**a**", "นี่ดี ⚠️*a*"),
            ("**名前**：あ", "*名前*：あ"),
            ("**a\nb**c", "*a*\nbc"),
            ("`eth0`이고 `a_b`와 `c`.", "eth0이고 `a_b` 와 `c`."),
            ("~~old~~new", "~old~new"),
        ],
    );
}

#[test]
fn no_mark_touches_a_bare_address() {
    for format in [Format::slack(), Format::whatsapp()] {
        assert_each(
            &format,
            &[
                ("**https://example.org/rooms**", "https://example.org/rooms"),
                ("*<https://e.org/a>*", "https://e.org/a"),
                ("**See https://e.org/a.**", "*See* https://e.org/a."),
                (
                    "# At https://e.org https://e.com",
                    "*At* https://e.org https://e.com",
                ),
                ("**See https://e.org now**", "*See https://e.org now*"),
            ],
        );
    }
    let link = "**[a](https://e.org)**";
    assert_each(&Format::whatsapp(), &[(link, "*a* (https://e.org)")]);
    assert_each(&Format::slack(), &[(link, "*<https://e.org|a>*")]);
}

#[test]
fn a_word_whose_own_marks_would_pair_is_set_as_code() {
    for format in [Format::slack(), Format::whatsapp()] {
        assert_each(
            &format,
            &[
                ("Edit pkg/__init__.py.", "Edit `pkg/__init__.py`."),
                ("src/*/tests/*.rs", "`src/*/tests/*.rs`"),
                (r"\*args and **b**", "`*args` and *b*"),
                (r"**A\* search**", "*`A*` search*"),
                (r"\~a\~", "`~a~`"),
            ],
        );
        for text in [
            "2*3*4, 2 * 3 * 4 and snake_case_name",
            "(~5 min) or (~6 min)",
            "Name: ____ Date: ____",
            "https://e.org/_a_/b",
            "*.rs\n*.py",
        ] {
            assert_eq!(format.render(text), text);
        }
    }
    assert_each(
        &Format::discord(),
        &[("变_量_名 a_b_c", r"变\_量\_名 a_b_c")],
    );
}

#[test]
fn placing_marks_changes_no_other_character() {
    let tokens: Vec<_> = "**,*,_,~~,\\*,\\_,\\~,`c`,a,是,：,(,., , ,\n,https://e.org/,[,](),👍"
        .split(',')
        .collect();
    let unmarked = |format: &Format, text: &str| {
        let shown = format.render(text);
        shown.replace(
            ['*', '_', '~', '`', '\u{200B}', '\n', '•', '-', '—', ' '],
            "",
        )
    };
    for seed in 0..3_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let text: String = (0..16)
            .filter_map(|_| rng.choice(&tokens))
            .copied()
            .collect();
        for format in [Format::slack(), Format::whatsapp()] {
            assert_eq!(
                unmarked(&format, &text),
                unmarked(&Format::line(), &text),
                "{text:?}"
            );
        }
    }
}

#[test]
fn a_telegram_message_has_at_most_a_hundred_entities() {
    let lines_in_each = |line: &str| -> Vec<_> {
        let pieces = cut(Format::telegram(), &line.repeat(120));
        pieces.iter().map(|it| it.text().lines().count()).collect()
    };
    assert_eq!(lines_in_each("- **k**: v\n"), [100, 20]);
    // Telegram makes two entities of bold that has code or italics inside it.
    assert_eq!(lines_in_each("- **a `b` c**\n"), [33, 33, 33, 21]);
    assert_eq!(lines_in_each("- **a *b* c**\n"), [33, 33, 33, 21]);
    assert_eq!(
        cut(Format::telegram(), &"```c\na\n```\n".repeat(100)).len(),
        1
    );
    assert_eq!(cut(Format::html().with_max_entities(1), "*a* *b*").len(), 2);
    let pieces = cut(Format::telegram(), &"`a` ".repeat(250));
    let spans = pieces.iter().map(|it| it.text().matches("<code>").count());
    assert_eq!(Vec::from_iter(spans), [100, 100, 50]);
}

#[test]
fn a_link_that_telegram_would_drop_has_its_address_spelled_out() {
    assert_each(
        &Format::telegram(),
        &[
            (
                "[`Vec`](https://e.org/vec)",
                "<code>Vec</code> (https://e.org/vec)",
            ),
            (
                "[**`a`**](https://e.org)",
                "<b><code>a</code></b> (https://e.org)",
            ),
            (
                "[app](http://localhost:3000/a.b)",
                "app (http://localhost:3000/a.b)",
            ),
            ("[app](http://e.org:PORT)", "app (http://e.org:PORT)"),
            ("[app](http://{host}.org)", "app (http://{host}.org)"),
            (
                "[a](http://10.0.0.1:81)",
                "<a href=\"http://10.0.0.1:81\">a</a>",
            ),
        ],
    );
}

#[test]
fn a_slack_message_that_grows_by_edits_stays_within_4000_bytes() {
    let text = "これは文です。".repeat(430);
    assert_eq!(cut(Format::slack(), &text).len(), 1);
    let pieces = cut(Format::slack().for_edits(), &text);
    let bytes = pieces.iter().map(|piece| piece.text().len());
    assert_eq!(Vec::from_iter(bytes), [3_990, 3_990, 1_050]);
}

#[test]
fn a_star_inside_discords_italics_is_escaped() {
    assert_each(&Format::discord(), &[("*a * b* * c", r"*a \* b* * c")]);
}

#[test]
fn an_sms_keeps_the_typography_of_its_code() {
    assert_each(
        &Format::sms(),
        &[
            ("`a “b”`", "a “b”"),
            ("```\n–\n```", "–"),
            ("`a` “b”", "a \"b\""),
        ],
    );
}

#[test]
fn text_that_falls_short_of_a_sub_items_text_is_still_under_it() {
    assert_eq!(
        Format::slack()
            .render("- A\n  1. Run:\n    ```\n    a\n    ```\n    Then b.\n    And c.\n- B"),
        "• A\n  1. Run:\n```\na\n```\n    Then b.\n    And c.\n• B"
    );
}

#[test]
fn a_cell_may_have_line_breaks_and_pipes() {
    let rows = [
        ("| A | one\ntwo |", "A | one; two"),
        ("| A | - x\r\n- y\r\n\r\nz |", "A | - x; - y; z"),
        ("| one\ntwo | $x^2$ |", "one; two | x²"),
        ("| `a | b` | `c` |", "a | b | c"),
        ("| |x| | P(A|B) |", "|x| | P(A|B)"),
    ];
    for (row, shown) in rows {
        let table = format!("| K | V |\n|-|-|\n{row}\n| C | d |");
        assert_eq!(
            Format::line().render(&table),
            format!("K | V\n{shown}\nC | d")
        );
    }
    let long = "a".repeat(60);
    assert_eq!(
        Format::slack().render(&format!("| K | V |\n|-|-|\n| `a || b` | {long}\n**c** |")),
        format!("K: `a || b`\nV:\n  {long}\n  *c*")
    );
}

#[test]
fn text_right_below_a_table_is_no_row() {
    assert_eq!(
        Format::slack().render("| a | b |\n|-|-|\n| 1 | ~~2~~ |\n**Note:** c"),
        "```\na | b\n--|------\n1 | ~~2~~\n```\n*Note:* c"
    );
}

#[test]
fn a_whole_row_with_an_empty_first_cell_keeps_its_headers() {
    let render = |cell: &str| Format::line().render(&format!("| A | B |\n|-|-|\n| | {cell} |"));
    assert!(render("5").starts_with("A | B\n"), "{}", render("5"));
    let long = "x".repeat(60);
    assert_eq!(render(&long), format!("A:\nB: {long}"));
}

#[test]
fn only_the_table_that_is_too_sparse_is_its_source() {
    let sparse = format!(
        "{}\n{}{}",
        "a|".repeat(40),
        "-|".repeat(40),
        "\nb".repeat(30)
    );
    for fence in ["", "```"] {
        let text = format!("|a|b|\n|-|-|\n|c|d|\n\n{fence}\n{sparse}\n{fence}");
        assert_eq!(
            Format::line().render(&text),
            format!("a | b\nc | d\n\n{sparse}")
        );
    }
}
