//! Telegram takes the backticks out of a message, and marks the code with entities. Restoring the
//! backticks shows the model what is code, and keeps a `/word` in it from counting as a command.

use std::ops::Range;

/// A stretch of code.
pub(super) struct Code<'a> {
    /// In UTF-16 units.
    pub(super) range: Range<usize>,
    /// For a block, its language, which may be empty.
    pub(super) fence: Option<&'a str>,
}

/// `text` with its code marked as Markdown. A stretch that does not fit the text is skipped.
pub(super) fn restore<'a>(text: &str, stretches: impl Iterator<Item = Code<'a>>) -> String {
    let units: Vec<u16> = text.encode_utf16().collect();
    let slice = |range| String::from_utf16(units.get(range)?).ok();
    let (mut marked, mut copied) = (String::with_capacity(text.len()), 0);
    for Code { range, fence } in stretches.filter(|code| !code.range.is_empty()) {
        let Some((before, code)) = slice(copied..range.start).zip(slice(range.clone())) else {
            continue;
        };
        marked.push_str(&before);
        copied = range.end;
        let longest_run = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let Some(language) = fence else {
            let ticks = "`".repeat(longest_run + 1);
            let padding = if longest_run > 0 { " " } else { "" };
            marked.extend([&*ticks, padding, &code, padding, &ticks]);
            continue;
        };
        let ticks = "`".repeat(longest_run.max(2) + 1);
        let language = language.replace(|c: char| c == '`' || c.is_whitespace(), "");
        let ends_line = |text: &str| text.is_empty() || text.ends_with('\n');
        let line_break = |is_there: bool| if is_there { "" } else { "\n" };
        marked.push_str(line_break(ends_line(&marked)));
        marked.extend([&*ticks, &language, "\n", &code]);
        let breaks_after = units.get(copied).is_none_or(|unit| *unit == 0x0a);
        marked.extend([
            line_break(ends_line(&code)),
            &ticks,
            line_break(breaks_after),
        ]);
    }
    marked + &slice(copied..units.len()).unwrap_or_default()
}
