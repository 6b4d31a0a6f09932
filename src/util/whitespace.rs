//! Whitespace that means something in Markdown.

pub(crate) fn is_indented_code(line: &str) -> bool {
    line.starts_with("    ") || line.starts_with('\t')
}

/// Skips the space after a leading word, but not the indentation of a later line.
pub(crate) fn skip_gap(text: &str) -> &str {
    let content = text.trim_start();
    let gap = &text[..text.len() - content.len()];
    match gap.rfind(['\n', '\r']) {
        Some(line_break) if !content.is_empty() => &text[line_break + 1..],
        _ => content,
    }
}
