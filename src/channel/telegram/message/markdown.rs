//! The Markdown that entities and rich messages have in common.

use std::time::Duration;

use serde_json::Value;

use super::people::name_of;
use crate::{
    channel::inbound::{plausible_time, without_commands},
    util::longest_backtick_run,
};

/// Backticks alone do not keep a directive from running: a blank line or a stray one undoes them.
pub(super) fn code_span(code: &str) -> String {
    let code = &*without_commands(code);
    let longest_run = longest_backtick_run(code);
    let ticks = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    [&*ticks, padding, code, padding, &ticks].concat()
}

pub(super) fn code_block(code: &str, language: &Value) -> String {
    let code = &*without_commands(code);
    let ticks = "`".repeat(longest_backtick_run(code).max(2) + 1);
    let language = language.as_str().unwrap_or_default();
    let language = language.replace(|c: char| c == '`' || c.is_whitespace(), "");
    let line_break = if code.ends_with('\n') { "" } else { "\n" };
    [&*ticks, &language, "\n", code, line_break, &ticks].concat()
}

/// `words`, with the address that is behind them.
pub(super) fn link(words: &str, address: &Value) -> String {
    let Some(address) = address.as_str().filter(|address| *address != words) else {
        return words.to_owned();
    };
    // With a space it could hold a directive, and with a backtick it could end some code.
    let address = address.replace(char::is_whitespace, "%20");
    format!("[{words}]({})", address.replace('`', "%60"))
}

/// A mention of someone without a username. The app fills in their name, which they chose, and the
/// sender may put other words in its place.
pub(super) fn mention(words: &str, user: &Value) -> String {
    match name_of(user).filter(|name| !words.contains(name)) {
        Some(name) => without_commands(&format!("{words} ({})", name.replace('`', "'"))),
        None => without_commands(words),
    }
}

/// `words`, with the time that each reader's app shows in their place.
pub(super) fn date_time(words: &str, unix_time: &Value) -> String {
    match time(unix_time) {
        Some(time) => format!("{words} ({time})"),
        None => words.to_owned(),
    }
}

pub(super) fn time(unix_time: &Value) -> Option<String> {
    let time = plausible_time(Duration::from_secs(unix_time.as_u64()?))?;
    Some(httpdate::fmt_http_date(time))
}

/// `text` with `first` before its first line, and `rest` before each of the others.
pub(super) fn indented(text: &str, first: &str, rest: &str) -> String {
    first.to_owned() + &text.replace('\n', &format!("\n{rest}"))
}

pub(super) fn block_quote(text: &str) -> String {
    indented(text.trim_end_matches('\n'), "> ", "> ")
}
