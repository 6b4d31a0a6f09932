//! The judge passes right messages, and names the fault in wrong ones.

use super::{
    judge::{Excuse, Fault, Message, Verdict, judge},
    platform::{DISCORD, LINE, Platform, SLACK, SMS, TELEGRAM, WHATSAPP},
    source,
};

/// A `✂` starts a new message.
fn split(messages: &str) -> Vec<Message> {
    let message = |text: &str| Message {
        text: text.into(),
        is_markup: true,
    };
    messages.split('✂').map(message).collect()
}

fn verdict(platform: &Platform, answer: &str, messages: &str) -> Verdict {
    judge(platform, &source::read(answer), &split(messages), false)
}

#[track_caller]
fn check(fault: Fault, platform: &Platform, answer: &str, right: &str, wrong: &[&str]) {
    assert_eq!(verdict(platform, answer, right).faults, []);
    for messages in wrong {
        let faults = verdict(platform, answer, messages).faults;
        assert!(
            faults.iter().any(|it| it.0 == fault),
            "{messages:?} has {faults:?}"
        );
    }
}

#[test]
fn a_message_that_the_platform_would_refuse() {
    let over = |platform, unit: &str, sent: &str, most: usize| {
        let right = format!("{}✂{sent}", sent.repeat(most));
        check(
            Fault::Refused,
            platform,
            &unit.repeat(most + 1),
            &right,
            &[&sent.repeat(most + 1)],
        );
    };
    over(&TELEGRAM, "&", "&amp;", 4096);
    over(&TELEGRAM, "**a** ", "<b>a</b> ", 100);
    over(&TELEGRAM, "**a `b` c** ", "<b>a <code>b</code> c</b> ", 33);
    over(&DISCORD, "😀", "😀", 2000);
    over(&SLACK, "&", "&amp;", 800);
    over(&WHATSAPP, "😀", "😀", 2048);
    over(&LINE, "a", "a", 5000);
    over(&SMS, "€", "€", 80);
    over(&SMS, "я", "я", 70);
    check(
        Fault::Refused,
        &TELEGRAM,
        "**a**",
        "<b>a</b>",
        &["<b>a", "<b>a</i>", "<p>a</p>", "a✂ "],
    );
    check(
        Fault::Refused,
        &SLACK,
        "<!here>",
        "&lt;!here&gt;",
        &["<!here>"],
    );
}

#[test]
fn words_that_changed() {
    let wrong = [
        "Pay -15 now",
        "Pay -15 now. now.",
        "-15 Pay now.",
        "Pay 15 now.",
        "Pay -1✂5 now.",
        "Pay-15 now.",
        "Pay -15 now.✂Pay",
    ];
    check(Fault::Words, &LINE, "Pay -15 now.", "Pay -15✂now.", &wrong);
    check(Fault::Words, &LINE, "a\nb", "a\nb", &["a b", "a"]);
    check(Fault::Words, &LINE, "$5 to $10", "$5 to $10", &["5 to 10"]);
    check(Fault::Words, &LINE, "“a”", "“a”", &["\"a\""]);
}

#[test]
fn marks_that_show() {
    let cjk = "这是**重点**内容";
    check(
        Fault::Marks,
        &SLACK,
        cjk,
        "这是\u{200B}*重点*\u{200B}内容",
        &["这是*重点*内容"],
    );
    check(
        Fault::Marks,
        &WHATSAPP,
        cjk,
        "这是重点内容",
        &["这是*重点*内容"],
    );
    check(
        Fault::Marks,
        &WHATSAPP,
        "**a b**",
        "*a*✂*b*",
        &["*a✂b*", "**a b**", "*a b *"],
    );
    check(Fault::Marks, &DISCORD, "#### a", "**a**", &["#### a"]);
    check(
        Fault::Marks,
        &LINE,
        "H<sub>2</sub>O",
        "H₂O",
        &["H<sub>2</sub>O", "H2O", "H²O"],
    );
    check(Fault::Marks, &LINE, "a<br>b", "a\nb", &["a<br>b", "ab"]);
    check(
        Fault::Marks,
        &LINE,
        "> [!NOTE]\n> a",
        "> NOTE:\n> a",
        &["> [!NOTE]\n> a"],
    );
    check(
        Fault::Marks,
        &LINE,
        "[a][1]\n\n[1]: b",
        "a [1]\n\n[1] b",
        &["[a][1]\n\n[1]: b"],
    );
    check(Fault::Marks, &LINE, "- [x] a", "• ☑ a", &["• a", "• ☐ a"]);
}

#[test]
fn a_formula_that_means_something_else() {
    let formula =
        |answer, right, wrong: &[&str]| check(Fault::Formula, &LINE, answer, right, wrong);
    formula(r"\(T \ge 0\)", "T ≥ 0", &[r"(T \ge 0)", "T > 0", "T ≥✂0"]);
    formula(
        r"$\frac{a+b}{2c}$",
        "(a+b)/(2c)",
        &["a+b/(2c)", "(a+b)/2c", "(2c)/(a+b)"],
    );
    formula(r"$\frac{1}{2}x$", "(1/2)x", &["1/2x"]);
    formula(r"$2\frac{1}{2}$", "2 1/2", &["21/2"]);
    formula(r"$\frac{a}{b}^2$", "(a/b)²", &["a/b²"]);
    formula(r"$\sqrt{2x}$", "√(2x)", &["√2x"]);
    formula(
        r"$e^{i\pi} x_1$",
        "e^(iπ) x₁",
        &["e^iπ x₁", "e^(iπ) x¹", "e^(iπ) x1"],
    );
    formula(r"$v_f t$", "v_f t", &["v_ft"]);
    formula(
        r"$\bar{x} \in \mathbb{R}$",
        "x\u{304} ∈ ℝ",
        &["x ∈ ℝ", "x\u{304} ∈ R"],
    );
    formula(r"\(0.5\,n\)", "0.5 n", &["0.5,n"]);
    formula("$$\nx\n=\ny\n$$", "x = y", &["$$\nx\n\ny\n$$"]);
    check(
        Fault::Formula,
        &SLACK,
        r"$\odd{x}$",
        r"`\odd{x}`",
        &["x", r"`odd{x}`", r"\odd{x}"],
    );
}

#[test]
fn code_that_changed() {
    let code = "```py\nif a:\n    b  = 1\n\nc\n```";
    let sent = |code: &str| format!("```\n{code}\n```");
    let right = sent("if a:\n    b  = 1\n\nc");
    check(
        Fault::Code,
        &SLACK,
        code,
        &right,
        &[
            code,
            &sent("if a:\n    b = 1\n\nc"),
            "if a:\n    b  = 1\n\nc",
        ],
    );
    check(
        Fault::Indentation,
        &SLACK,
        code,
        &right,
        &[&sent("if a:\n  b  = 1\n\nc")],
    );
    check(
        Fault::Spacing,
        &SLACK,
        code,
        &right,
        &[&sent("if a:\n    b  = 1\nc")],
    );
    check(Fault::Code, &SLACK, "Prose.", "Prose.", &[&sent("Prose.")]);
    let unfenced = "if a:\n    b = 1";
    check(
        Fault::Indentation,
        &LINE,
        unfenced,
        "if a:✂\u{2060}\n    b = 1",
        &["if a:\nb = 1", "if a:✂    b = 1"],
    );
}

#[test]
fn a_backslash_or_a_mark_that_was_meant() {
    check(
        Fault::Backslash,
        &DISCORD,
        r"C:\ann\.ssh",
        r"C:\\ann\\.ssh",
        &[r"C:\ann\.ssh"],
    );
    check(
        Fault::Backslash,
        &DISCORD,
        "See __init__",
        r"See \_\_init\_\_",
        &["See __init__"],
    );
    check(
        Fault::Backslash,
        &SLACK,
        "See __init__",
        "See `__init__`",
        &["See __init__"],
    );
    check(Fault::Backslash, &DISCORD, "2*3*4", r"2\*3\*4", &["2*3*4"]);
}

#[test]
fn an_address_that_is_lost() {
    let lost =
        |answer, right, wrong: &[&str]| check(Fault::Address, &TELEGRAM, answer, right, wrong);
    lost(
        "[a](https://e.org/b)",
        "<a href=\"https://e.org/b\">a</a>",
        &["a", "a (https://e.org/✂b)"],
    );
    lost(
        "[a](http://host)",
        "a (http://host)",
        &["<a href=\"http://host\">a</a>"],
    );
    lost(
        "[`a`](http://e.org)",
        "a (http://e.org)",
        &["<a href=\"http://e.org\"><code>a</code></a>"],
    );
    check(
        Fault::Address,
        &WHATSAPP,
        "**http://e.org**",
        "http://e.org",
        &["*http://e.org*"],
    );
}

#[test]
fn a_list_that_changed() {
    check(
        Fault::List,
        &LINE,
        "1. a\n1. b\n2. c",
        "1. a\n1. b\n2. c",
        &["1. a\n2. b\n2. c", "a\nb\nc"],
    );
    let list = "1. A\n   - x\n\n2. B";
    check(
        Fault::List,
        &LINE,
        list,
        "1. A\n  • x\n\n2. B",
        &["1. A\n• x\n\n2. B", "1. A✂• x\n\n2. B"],
    );
    check(
        Fault::Spacing,
        &LINE,
        list,
        list,
        &["1. A\n\n   - x\n\n2. B", "1. A\n   - x\n2. B"],
    );
    check(Fault::Spacing, &LINE, "a\n\nb", "a\n\nb", &["a\nb"]);
}

#[test]
fn a_stranded_heading_or_introduction() {
    check(
        Fault::Stranded,
        &LINE,
        "a\n\n## B\n\nc",
        "a✂B\n\nc",
        &["a\n\nB✂c"],
    );
    check(
        Fault::Stranded,
        &LINE,
        "a\n\n**B**\nc",
        "a✂B\nc",
        &["a\n\nB✂c"],
    );
    check(
        Fault::Stranded,
        &LINE,
        "a\n\nRun:\n```\nls\n```",
        "a✂Run:\nls",
        &["a\n\nRun:✂ls"],
    );
}

#[test]
fn a_row_without_the_header_that_it_has_room_for() {
    let table = "| a | b |\n|-|-|\n| c | d |";
    check(Fault::Table, &SMS, table, "a | b\nc | d", &["c | d"]);
}

#[test]
fn messages_that_depend_on_the_tokens() {
    let mut verdict = Verdict::default();
    verdict.compare(&split("a b✂c"), &split("a b✂c"));
    assert_eq!(verdict.faults, []);
    verdict.compare(&split("a b✂c"), &split("a✂b c"));
    assert_eq!(verdict.faults, [(Fault::Tokens, String::new())]);
}

#[test]
fn a_cut_that_parts_what_belongs_together() {
    check(Fault::Cut, &SMS, "2. a b", "2. a✂b", &["2.✂a b"]);
    check(
        Fault::Cut,
        &SMS,
        "文です。次",
        "文です。✂次",
        &["文です✂。次"],
    );
}

#[test]
fn a_table_that_is_neither_aligned_nor_records() {
    let table = "| a | b |\n|-|-|\n| 世界 | 1 |\n| c | 2 |";
    let grid = "```\na    | b\n-----|--\n世界 | 1\nc    | 2\n```";
    let unaligned = grid.replace("c    |", "c  |");
    let headless = grid.replace("1\nc", "1\n```✂```\nc");
    check(
        Fault::Table,
        &SLACK,
        table,
        grid,
        &[&unaligned, &headless, &grid.replace("```", "")],
    );
    let long = "x".repeat(57);
    let table = format!("| a | b |\n|-|-|\n| c | {long} |");
    let wide = format!("```\na | b\nc | {long}\n```");
    check(
        Fault::Table,
        &SLACK,
        &table,
        &format!("a: c\nb: {long}"),
        &[&wide],
    );
    let records = format!("a: c\nb: {long}");
    check(
        Fault::Words,
        &SLACK,
        &table,
        &records,
        &[&format!("b: c\na: {long}")],
    );
}

#[test]
fn a_meaning_that_changed() {
    for (fault, answer, right, wrong) in [
        (Fault::Formula, "$x^(n+1)$", "$x^(n+1)$", "x⁽n+1)"),
        (Fault::Formula, "$10^-3$", "$10^-3$", "10⁻3"),
        (Fault::Formula, "$a/{b+c}$", "a/(b+c)", "a/b+c"),
        (Fault::Formula, r"$\sin{x+y}$", "sin(x+y)", "sin x+y"),
        (
            Fault::Formula,
            r"$\frac{(a|b)+(c|d)}{2}$",
            "((a|b)+(c|d))/2",
            "(a|b)+(c|d)/2",
        ),
        (Fault::Formula, r"$5 - \boxed{x+1}$", "5 - (x+1)", "5 - x+1"),
        (Fault::Formula, r"$2\boxed{x+1}$", "2(x+1)", "2x+1"),
        (
            Fault::Formula,
            r"$1/\mathrm{mol\,K}$",
            "1/(mol K)",
            "1/mol K",
        ),
        (
            Fault::Formula,
            r"$a \bmod \frac{b}{c}$",
            "a mod (b/c)",
            "a mod b/c",
        ),
        (Fault::Formula, r"$\boldsymbol{\mu}$", "𝛍", "μ"),
        (Fault::Formula, r"$\mathbf{0}$", "𝟎", "0"),
        (Fault::Code, "<p>&lt;</p>", "<p>&lt;</p>", "<p><</p>"),
        (Fault::Address, "www.e.org/a", "www.e.org/a", "www.e.org/✂a"),
        (Fault::Words, "|A|B|\n|-|-|\n| |5|", "A:\nB: 5", "B: 5"),
        (Fault::Backslash, "~~a~~ b", "~~a~~ b", "a b"),
        (Fault::Backslash, r"C:\A B\_x", r"C:\A B\_x", r"C:\A B_x"),
        (Fault::Backslash, r"%A%\_x", r"%A%\_x", r"%A%_x"),
        (Fault::List, "+ a\n- b", "+ a\n- b", "• a\n• b"),
        (
            Fault::List,
            "5\n- 2\n---\n3",
            "5\n- 2\n---\n3",
            "5\n• 2\n---\n3",
        ),
    ] {
        check(fault, &LINE, answer, right, &[wrong]);
    }
    for (platform, right) in [
        (&TELEGRAM, "<s>a</s>"),
        (&DISCORD, "~~a~~"),
        (&SLACK, "~a~"),
    ] {
        check(Fault::Backslash, platform, "~~a~~", right, &["a"]);
    }
}

#[test]
fn what_is_excused_is_counted() {
    let long = "word ".repeat(31) + "end";
    let link = format!("https://e.org/{}", "a".repeat(160));
    let table = "| a | b |\n|-|-|\n| c | d |";
    for (excuse, answer, messages) in [
        (Excuse::UnpairedMark, "**a", "**a"),
        (Excuse::UnpairedMark, "***A, *B:** c", "***A, *B:** c"),
        (Excuse::NeedlessEscape, r"a \+ b", "a + b"),
        (Excuse::MarkInUnfencedCode, "a = `b`;", "a = b;"),
        (Excuse::FormulaAsSource, r"$\odd x$", r"\odd x"),
        (Excuse::SmsGrewForLink, &link, &link),
        (
            Excuse::FormulaLongerThanMessage,
            &format!("$${long} + x$$"),
            &format!("{long}✂+ x"),
        ),
        (
            Excuse::NoRoomForIntroduction,
            &format!("# Title\n{long}"),
            &format!("Title✂{long}"),
        ),
        (Excuse::NoRoomForHeader, &table.replace('a', &long), "c | d"),
        (
            Excuse::IntroductionAboveCutText,
            &format!("Note:\n{long} {long}"),
            &format!("Note:✂{long}✂{long}"),
        ),
        (Excuse::EntityOutsideCode, "a &amp; b", "a &amp; b"),
        (Excuse::LinkWithinAnswer, "[a](#b)", "a"),
        (Excuse::RuleLeftOut, "500\n---", "500"),
        (Excuse::RuleLeftOut, "a\n\n---\n\n---", "a\n\n---"),
        (Excuse::DollarsAsWritten, "$x = 5$m", "$x = 5$m"),
        (Excuse::UnclearIntroduction, "a.\n\nSo\n\nb", "a.\n\nSo✂b"),
        (Excuse::NoFixedWidthFont, table, "a | b\nc | d"),
    ] {
        let verdict = verdict(&SMS, answer, messages);
        assert_eq!(verdict.faults, []);
        assert!(verdict.excuses.contains(&excuse), "{excuse:?}");
    }
}
