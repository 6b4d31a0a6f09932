//! What the dialects that are written with `*`, `_` and backticks have in common.

use super::style::Emphasis;

/// Invisible, and enough to stop a platform from recognising the characters around it.
pub(super) const ZERO_WIDTH_SPACE: char = '\u{200B}';

/// The single marks that Slack and WhatsApp read.
pub(super) fn single(emphasis: Emphasis) -> [&'static str; 2] {
    match emphasis {
        Emphasis::Bold => ["*"; 2],
        Emphasis::Italic => ["_"; 2],
        Emphasis::Strike => ["~"; 2],
    }
}

/// Writes code as a block between three backticks, the only fence these platforms know.
pub(super) fn fenced(out: &mut String, language: &str, code: &str) {
    out.push_str("```");
    out.push_str(language);
    out.push('\n');
    push_parted(out, code, 2);
    out.push_str("\n```");
}

/// Writes a code span where a longer run of backticks is the only way to quote one.
pub(super) fn code_span(out: &mut String, code: &str, longer: &str) {
    // Two spans that touch would be read as one.
    if out.ends_with('`') && !out.ends_with("\\`") {
        out.push(ZERO_WIDTH_SPACE);
    }
    if !code.contains('`') {
        out.extend(["`", code, "`"]);
        return;
    }
    let pad = if code.starts_with('`') || code.ends_with('`') {
        " "
    } else {
        ""
    };
    out.extend([longer, pad]);
    push_parted(out, code, longer.len() - 1);
    out.extend([pad, longer]);
}

/// Writes prose so that its backticks cannot pair with the fence of a block.
pub(super) fn unfenced(out: &mut String, text: &str) {
    push_parted(out, text, 2);
}

/// Writes `code` with no more than `most` backticks in a row, so that it cannot end itself.
fn push_parted(out: &mut String, code: &str, most: usize) {
    let (mut run, mut done) = (0, 0);
    for at in memchr::memchr_iter(b'`', code.as_bytes()) {
        run = if code[..at].ends_with('`') {
            run + 1
        } else {
            1
        };
        if run > most {
            out.push_str(&code[done..at]);
            out.push(ZERO_WIDTH_SPACE);
            (run, done) = (1, at);
        }
    }
    out.push_str(&code[done..]);
}
