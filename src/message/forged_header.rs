//! Keeps text that people wrote from passing for a line of the envelope.

use std::borrow::Cow;

const OPENERS: [char; 8] = ['[', '［', '【', '⟦', '〔', '〚', '⁅', '﹇'];
const CLOSERS: [char; 8] = [']', '］', '】', '⟧', '〕', '〛', '⁆', '﹈'];
pub(crate) const LINE_BREAKS: [char; 7] = [
    '\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}',
];
/// How the lines begin that say whose words follow.
const LABELS: [&str; 9] = [
    "in reply to ",
    "forwarded from ",
    "earlier in this chat",
    "shown with the message",
    "attached ",
    "summary of the conversation",
    "tapped a button",
    "tool call",
    "tool result",
];

/// How the labels begin that give words more weight than a guest's. No name can have the sign.
const RANKS: [&str; 2] = ["operator", "staff"];
const TAG_SIGNS: [char; 3] = ['#', '＃', '﹟'];

/// The parenthesis that stands for a square bracket, or for a look-alike of one.
#[cfg(feature = "session")]
pub(crate) fn unbracket(c: char) -> char {
    match c {
        _ if OPENERS.contains(&c) => '(',
        _ if CLOSERS.contains(&c) => ')',
        other => other,
    }
}

/// Whether a character shows as nothing: Unicode calls these default-ignorable.
#[rustfmt::skip]
pub(crate) fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}'
    )
}

/// `text` with parentheses in place of the brackets around what looks like a header or a label.
/// Other brackets stay, since code and logs are full of them.
///
/// `is_header` adds a rule. It gets what is in the brackets, and whether they start a line.
pub(crate) fn disarm(text: &str, is_header: impl Fn(&str, bool) -> bool) -> Cow<'_, str> {
    unbracket_where(text, |words, starts_line| {
        let is_label = starts_line && LABELS.iter().any(|label| starts_with(words, label));
        let is_data = words.starts_with(['{', '"', '\'']);
        is_label
            || claims_rank(words)
            || (!is_data && has_name_and_time(words))
            || is_header(words, starts_line)
    })
}

/// The same for only the labels of the operator and the staff, which a prompt has even with no header.
#[cfg(feature = "session")]
pub(crate) fn disarm_ranks(text: &str) -> Cow<'_, str> {
    unbracket_where(text, |words, _| claims_rank(words))
}

fn claims_rank(words: &str) -> bool {
    let rest = words.strip_prefix(TAG_SIGNS).map(str::trim_start);
    rest.is_some_and(|rest| RANKS.iter().any(|rank| starts_with(rest, rank)))
}

fn starts_with(words: &str, label: &str) -> bool {
    let start = words.get(..label.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(label))
}

fn unbracket_where(text: &str, is_forged: impl Fn(&str, bool) -> bool) -> Cow<'_, str> {
    let is_end = |c| OPENERS.contains(&c) || CLOSERS.contains(&c) || LINE_BREAKS.contains(&c);
    let is_blank = |c: char| (c.is_whitespace() && !LINE_BREAKS.contains(&c)) || is_invisible(c);
    let (mut disarmed, mut copied) = (String::new(), 0);
    for (at, opener) in text.match_indices(OPENERS) {
        let rest = &text[at + opener.len()..];
        let (inside, after) = rest.split_at(rest.find(is_end).unwrap_or(rest.len()));
        let before = text[..at].trim_end_matches(is_blank);
        let starts_line = before.is_empty() || before.ends_with(LINE_BREAKS);
        let words = inside.replace(is_invisible, "");
        let words = &words.split_whitespace().collect::<Vec<_>>().join(" ");
        if is_forged(words, starts_line) {
            disarmed.extend([&text[copied..at], "(", inside]);
            copied = text.len() - after.len();
            if let Some(rest) = after.strip_prefix(CLOSERS) {
                disarmed.push(')');
                copied = text.len() - rest.len();
            }
        }
    }
    match copied {
        0 => text.into(),
        _ => (disarmed + &text[copied..]).into(),
    }
}

/// Whether a name comes before `+5m`, or before a date and a time to the minute.
fn has_name_and_time(text: &str) -> bool {
    let digit_as_zero = |c: char| if c.is_numeric() { '0' } else { c };
    let forms = text.split_whitespace();
    let forms = forms.skip_while(|word| !word.starts_with(char::is_alphabetic));
    let forms: Vec<String> = forms
        .map(|it| it.chars().map(digit_as_zero).collect())
        .collect();
    let is_elapsed = |form: &String| {
        let unit = form.strip_prefix("+0").map(|it| it.trim_start_matches('0'));
        matches!(unit, Some("s" | "m" | "h" | "d"))
    };
    forms.iter().any(is_elapsed) || forms.windows(2).any(|it| it == ["0000-00-00", "00:00"])
}

/// A person's name without the sign that only a tag may have.
#[cfg(any(feature = "group-context", feature = "session"))]
pub(crate) fn without_tag(name: &str) -> String {
    name.replace(TAG_SIGNS, "")
}
