//! The judge must refuse a wrong piece of each kind, or its passing the chunker's would prove nothing.

use crate::{
    judge::{Piece, judge},
    setup::{Channel, Channel::*, Setup},
};

fn at(channel: Channel, limit: usize) -> Setup {
    Setup {
        channel,
        ..Setup::whole(limit)
    }
}

fn piece(source: &str, text: &str) -> Piece {
    Piece {
        text: text.into(),
        fallback: None,
        source: source.into(),
    }
}

/// The chunker's own pieces of `text` pass, and `wrong` ones are refused with `reason`.
#[track_caller]
fn assert_refused(setup: Setup, text: &str, wrong: &[Piece], reason: &str) {
    let right: Vec<_> = setup.cut(text).iter().map(Piece::from).collect();
    assert_eq!(judge(&setup, text, &right), Ok(()), "{text:?}");
    let verdict = judge(&setup, text, wrong).err().unwrap_or_default();
    let why = verdict.lines().next().unwrap_or_default();
    assert!(why.contains(reason), "{wrong:?}: {why:?}, not {reason:?}");
}

#[test]
fn one_wrong_message_is_refused() {
    let fence = "```\nif a:\n    b\n```";
    for (channel, source, wrong, reason) in [
        (Markdown, "one", &*"one ".repeat(20), "too long"),
        (Markdown, "one", " \u{200B}", "blank"),
        (Markdown, "one two", "one", "lost"),
        (Markdown, "one two", "one two two", "doubled"),
        (Markdown, "one two", "two one", "lost"),
        (Markdown, "one `two`", "one two", "another role"),
        (Markdown, "one two", "one `two`", "another role"),
        (Markdown, fence, "```\nif a:\nb\n```", "became"),
        (Markdown, fence, "if a:\n    b", "became"),
        (Markdown, "7. seven", "- seven", "number"),
        (Discord, "one `two`", "one two", "another role"),
        (Discord, "one, two", "one two", "lost"),
        (Line, "one two", "one", "lost"),
        (Line, "one two", "one two two", "doubled"),
        (Line, "one &amp; two", "one & two two", "doubled"),
        (Line, fence, "if a:\nb", "was changed"),
        (WhatsApp, fence, "if a:\n    b", "no fence"),
        (Slack, "<!here>", "<!here>", "mention"),
        (Sms, "one", &*"ก".repeat(30), "too long"),
    ] {
        assert_refused(at(channel, 60), source, &[piece(source, wrong)], reason);
    }
}

#[test]
fn html_that_telegram_would_refuse_is_refused() {
    let long = "one ".repeat(20);
    for (html, fallback, reason) in [
        ("<b>one", "one", "stay open"),
        ("one</b>", "one", "closes nothing"),
        ("<em>one</em>", "one", "not allowed"),
        ("<b>one</b> &", "one", "bare"),
        ("<code>one</code>", "one", "another role"),
        ("<b>one</b>", " ", "fallback is blank"),
        ("<b>one</b>", &long, "fallback is too long"),
    ] {
        let wrong = Piece {
            fallback: Some(fallback.into()),
            ..piece("**one**", html)
        };
        assert_refused(at(Telegram, 60), "**one**", &[wrong], reason);
    }
}

#[test]
fn a_wrong_cut_is_refused() {
    let same = |text| piece(text, text);
    let setup = at(Markdown, 60);
    assert_refused(setup, "one two", &[same("one ")], "lost");
    assert_refused(setup, "one two", &[same("two"), same("one ")], "next part");
    assert_refused(setup, "👍🏽", &[same("👍"), same("🏽")], "starts inside");
    let unrepaired = [same("```\na\n"), same("b\n```")];
    assert_refused(setup, "```\na\nb\n```", &unrepaired, "became");
}

#[test]
fn changed_plain_text_is_refused() {
    let setup = Setup {
        markdown: false,
        ..at(Line, 60)
    };
    assert_refused(setup, "*one*", &[piece("*one*", "one")], "changed");
}

#[test]
fn a_hidden_cell_excuses_only_its_own_row() {
    let table = "|a|\n|-|\n|b|`c`|\n\n";
    let text = format!("{table}[a](b)");
    let wrong = [piece(table, table), piece("[a](b)", "a`b`")];
    assert_refused(at(Markdown, 60), &text, &wrong, "became code");
}
