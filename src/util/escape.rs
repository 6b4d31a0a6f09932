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
    let mut out = String::with_capacity(text.len() + text.len() / 8);
    let mut rest = text;
    while !rest.is_empty() {
        let (line, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
        escape_line(&mut out, line);
        rest = after.trim_start_matches('\n');
        // Markdown can write one or two newlines, and only between two lines of text.
        let newlines = after.len() - rest.len();
        let between_text = !line.is_empty() && !rest.is_empty();
        let plain = if between_text { newlines.min(2) } else { 0 };
        out.push_str(&"&#10;".repeat(newlines - plain));
        out.push_str(&"\n\n"[..plain]);
    }
    out
}

fn escape_line(out: &mut String, line: &str) {
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    for (at, c) in line.char_indices() {
        let (before, after) = (&line[..at], &line[at + c.len_utf8()..]);
        let at_edge = before.is_empty() || after.is_empty();
        if c == '\r' || (at_edge && c.is_whitespace()) {
            out.push_str(&format!("&#{};", u32::from(c)));
            continue;
        }
        let is_markup = match c {
            '\\' | '`' | '*' | '~' | '[' | ']' | '<' | '|' => true,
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
        if is_markup {
            out.push('\\');
        }
        out.push(c);
    }
}
