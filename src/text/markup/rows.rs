//! Rows of a table that Markdown would take apart: a cell has line breaks, or pipes of its own.
//!
//! A row is mended only if it then has exactly the columns of its header.

use std::ops::Range;

/// The most lines of one row.
const MAX_LINES: usize = 32;

/// What the parser must not see of a row.
pub(super) enum Hidden {
    Break,
    Pipe,
    /// A span of code with a pipe in it, and its backticks.
    Code,
}

/// What to hide in the tables of `text`, in order. `is_hidden` tells the places that already are.
pub(super) fn find(text: &str, is_hidden: impl Fn(usize) -> bool) -> Vec<(Range<usize>, Hidden)> {
    let mut hidden = Vec::new();
    if !text.contains('|') {
        return hidden;
    }
    let (mut at, mut columns) = (0, None);
    while let Some(line) = text[at..].split_inclusive('\n').next() {
        let content = line.trim();
        let mut row = at..at + line.trim_end().len();
        at += line.len();
        if !content.starts_with('|') {
            columns = None;
        } else if let Some(columns) = columns {
            if !content.ends_with('|') {
                let Some(end) = row_end(text, at) else {
                    continue;
                };
                row.end = end;
            }
            if let Some(parts) = mend(text, row.clone(), columns, &is_hidden) {
                hidden.extend(parts);
                at = at.max(
                    row.end
                        + text[row.end..]
                            .split_inclusive('\n')
                            .next()
                            .map_or(0, str::len),
                );
            }
        } else if content.ends_with('|')
            && content.contains('-')
            && content.bytes().all(|byte| b"|-: \t".contains(&byte))
        {
            columns = Some(content.matches('|').count() - 1);
        }
    }
    hidden
}

/// The end of the pipe that closes a row which goes on in the line at `at`.
fn row_end(text: &str, mut at: usize) -> Option<usize> {
    for line in text[at..].split_inclusive('\n').take(MAX_LINES) {
        let content = line.trim();
        if (content.starts_with('|') && content != "|")
            || content.contains("```")
            || content.contains("~~~")
        {
            return None;
        }
        if content.ends_with('|') {
            return Some(at + line.trim_end().len());
        }
        at += line.len();
    }
    None
}

fn mend(
    text: &str,
    row: Range<usize>,
    columns: usize,
    is_hidden: impl Fn(usize) -> bool,
) -> Option<Vec<(Range<usize>, Hidden)>> {
    let bytes = text.as_bytes();
    let (mut pipes, mut hidden, mut code) = (Vec::new(), Vec::new(), Vec::new());
    // Where the open span of code starts, and how many pipes come before it.
    let mut open = None;
    for at in memchr::memchr3_iter(b'|', b'`', b'\n', &bytes[row.clone()]).map(|at| row.start + at)
    {
        match bytes[at] {
            _ if is_hidden(at) => {}
            b'\n' => {
                hidden.push((
                    at - usize::from(text[..at].ends_with('\r'))..at + 1,
                    Hidden::Break,
                ));
                open = None;
            }
            _ if text[..at].ends_with('\\') => {}
            b'|' => pipes.push(at),
            _ => match open.take() {
                Some((start, before)) if before < pipes.len() => code.push(start..at + 1),
                Some(_) => {}
                None => open = Some((at, pipes.len())),
            },
        }
    }
    if pipes.len() > columns + 1 {
        let is_in_code = |at: usize| {
            let span = code.get(code.partition_point(|span| span.end <= at));
            span.is_some_and(|span| span.contains(&at))
        };
        pipes.retain(|&at| !is_in_code(at));
        hidden.extend(code.into_iter().map(|span| (span, Hidden::Code)));
    }
    // Those that part cells have a space on each side, unlike those of `|x|` and `P(A|B)`.
    if pipes.len() > columns + 1 {
        let inner = pipes[0] + 1..row.end - 1;
        let is_text = |at: &usize| inner.contains(at) && [bytes[at - 1], bytes[at + 1]] != *b"  ";
        hidden.extend(
            pipes
                .extract_if(.., |at| is_text(at))
                .map(|at| (at..at + 1, Hidden::Pipe)),
        );
    }
    hidden.sort_unstable_by_key(|(range, _)| range.start);
    (pipes.len() == columns + 1).then_some(hidden)
}
