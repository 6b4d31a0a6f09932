//! Lists that a model indented so far that CommonMark takes them for code.

use std::borrow::Cow;

use super::guards::after_marker;

/// `markdown` without the indentation of each such list.
///
/// The list must stand below a line that is a paragraph by itself, and have bold text, which YAML
/// and diffs lack. Nothing is changed after a fence, since only the parser knows where that ends.
pub(super) fn outdent_lists(markdown: &str) -> Cow<'_, str> {
    let (mut out, mut done, mut seen) = (String::new(), 0, 0);
    for gap in memchr::memmem::find_iter(markdown.as_bytes(), "\n\n    ") {
        let (before, rest) = (&markdown[..gap], &markdown[gap + 2..]);
        let (earlier, above) = before.split_at(before.rfind('\n').map_or(0, |end| end + 1));
        let is_paragraph = (earlier.is_empty() || earlier.ends_with("\n\n"))
            && above.starts_with(|c: char| !c.is_whitespace())
            && after_marker(above).is_none();
        if !is_paragraph || rest[4..].starts_with([' ', '>']) || after_marker(rest).is_none() {
            continue;
        }
        if ["```", "~~~"].iter().any(|it| before[seen..].contains(it)) {
            break;
        }
        seen = gap;
        let lines = rest.split_inclusive('\n');
        let lines = lines.take_while(|line| line.starts_with("    ") || *line == "\n");
        let list = &rest[..lines.map(str::len).sum()];
        if has_bold(list) {
            out.push_str(&markdown[done..gap + 2]);
            let lines = list.split_inclusive('\n');
            out.extend(lines.map(|line| line.strip_prefix("    ").unwrap_or(line)));
            done = gap + 2 + list.len();
        }
    }
    match done {
        0 => markdown.into(),
        _ => (out + &markdown[done..]).into(),
    }
}

fn has_bold(text: &str) -> bool {
    let mut parts = text.split(" **").skip(1);
    parts.any(|part| part.starts_with(char::is_alphanumeric) && part.contains("**"))
}
