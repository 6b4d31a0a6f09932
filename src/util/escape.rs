use super::code_line::{Listing, has_drive, is_path_or_pattern, looks_like_code};

/// Returns Markdown that renders as exactly `text`.
///
/// Use it for anything that is not a model's Markdown: a user's name, an error, a file path.
///
/// ```
/// use tower_reply::markup::{Format, escape};
///
/// let name = "*not* `bold`";
/// assert_eq!(Format::line().render(&escape(name)), name);
/// ```
pub fn escape(text: &str) -> String {
    escape_for(text, true)
}

/// The same. Only this crate's renderer needs entities in place of some backslashes.
pub(crate) fn escape_for(text: &str, is_rendered: bool) -> String {
    let mut out = String::with_capacity(text.len() + text.len() / 8);
    // One dollar alone makes no formula.
    let has_dollars = text.matches('$').nth(1).is_some();
    let mut is_in_code = false;
    let mut rest = text;
    while !rest.is_empty() {
        let (line, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
        rest = after.trim_start_matches('\n');
        // Markdown can write one or two newlines, and only between two lines of text.
        let newlines = after.len() - rest.len();
        let between_text = !line.is_empty() && !rest.is_empty();
        let plain = if between_text { newlines.min(2) } else { 0 };
        let end = "&#10;".repeat(newlines - plain);
        let mut escaped = escape_line(line, has_dollars, false) + &end;
        let next = rest.split('\n').next().unwrap_or_default();
        is_in_code |= Listing::starting(line, next).is_some();
        if is_rendered && (is_in_code || shows_backslashes(&escaped)) {
            escaped = escape_line(line, has_dollars, true) + &end;
        }
        out.push_str(&escaped);
        out.push_str(&"\n\n"[..plain]);
    }
    out
}

/// Whether the renderer could show a backslash of `line`, as it does in code and in a path.
fn shows_backslashes(line: &str) -> bool {
    line.contains('\\')
        && (line.contains("\\\\")
            || looks_like_code(line)
            || has_drive(line.as_bytes())
            || line.split_ascii_whitespace().any(is_path_or_pattern))
}

fn escape_line(line: &str, has_dollars: bool, as_entities: bool) -> String {
    let mut out = String::with_capacity(line.len());
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    for (at, c) in line.char_indices() {
        let (before, after) = (&line[..at], &line[at + c.len_utf8()..]);
        let at_edge = before.is_empty() || after.is_empty();
        let is_markup = match c {
            '\\' | '`' | '*' | '~' | '[' | ']' | '<' | '|' => true,
            '$' => has_dollars,
            '_' => {
                !(before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric))
            }
            '&' => after
                .trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#')
                .starts_with(';'),
            '#' | '>' | '-' | '+' | '=' | ':' => at == 0,
            '.' | ')' => at > 0 && at == digits,
            _ => false,
        };
        let is_entity = c == '\r'
            || (at_edge && c.is_whitespace())
            || (is_markup && as_entities)
            || (c == '[' && after.is_empty())
            || (c == ']' && may_end_formula(before));
        if is_entity {
            out.push_str(&format!("&#{};", u32::from(c)));
            continue;
        }
        if is_markup {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

/// Whether `\]` after `before` could be read as the end of a formula, as in `\[a=b\]`.
fn may_end_formula(before: &str) -> bool {
    let start = before.trim_end_matches(|c: char| c.is_alphanumeric() || c == ' ');
    !start.ends_with('[') || before.ends_with(' ')
}

/// Returns a block of code that shows exactly `text`, whatever backticks it has.
///
/// ```
/// assert_eq!(tower_reply::util::fenced("a ``` b"), "````\na ``` b\n````");
/// ```
pub fn fenced(text: &str) -> String {
    let fence = "`".repeat(longest_backtick_run(text).max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// Code that holds `text` needs more backticks around it than this.
pub fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
