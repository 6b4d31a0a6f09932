//! Keeping code that has no fence as it is written, where a cut takes away what showed it to be code.

use std::borrow::Cow;

use super::{
    outline::{Cut, Outline},
    syntax::{Kind, Line, Span, SpanKind, formula_in},
};
use crate::{markup::Formula, util::looks_like_code};

/// How many lines are looked at for the code that a comment is about.
const MAX_COMMENTS: usize = 8;

/// `markdown`, which is the piece that ends at `cut` inside the spans `open`, with escapes for what
/// the renderer would no longer take for code.
pub(super) fn keep_code<'a>(
    markdown: &'a str,
    text: &str,
    outline: &Outline,
    cut: Cut,
    open: &[Span],
) -> Cow<'a, str> {
    let mut markdown = keep_comments(markdown, text, outline, cut);
    let is_code = |span: &Span| matches!(span.kind, SpanKind::Code | SpanKind::Formula);
    if outline.carried.iter().chain(open).any(is_code) {
        return markdown;
    }
    let first = outline.resumed.then_some(0);
    let last = Some(cut.line).filter(|&last| cut.splits_line && first != Some(last));
    for index in first.into_iter().chain(last) {
        let line = &outline.lines[index];
        let part = text[line.body..line.end.min(cut.end)].trim_end();
        if line.kind.is_paragraph()
            && may_be_misread(part)
            && let Some(whole) = outline
                .whole_line(text, index)
                .filter(|it| looks_like_code(it))
            && let Some(at) = match index {
                0 => markdown.find(part),
                _ => markdown.rfind(part),
            }
        {
            let escaped = as_written(part, &whole);
            (markdown.to_mut()).replace_range(at..at + part.len(), &escaped);
        }
    }
    markdown
}

/// Whether only the end of the last line can tell how to write its part before `reach`.
pub(super) fn awaits_line_end(text: &str, outline: &Outline, reach: usize) -> bool {
    let last = outline.lines.last().filter(|_| outline.growing);
    last.is_some_and(|last| {
        last.kind.is_paragraph() && text.get(last.body..reach).is_some_and(may_be_misread)
    })
}

/// Whether `part` has an escape, a tag or an entity that only code would show. Beside a code span
/// or a link, an escape of our own could be shown too.
fn may_be_misread(part: &str) -> bool {
    let mut places = memchr::memchr3_iter(b'\\', b'<', b'&', part.as_bytes());
    places.any(|at| hidden_len(&part[at..], true, true) > 0)
        && !part.contains('`')
        && !part.contains("](")
}

/// How many bytes at the start of `rest` need an escape, on a line of code that may have quotes
/// and may be HTML.
fn hidden_len(rest: &str, has_quotes: bool, is_html: bool) -> usize {
    match rest.as_bytes() {
        [b'\\', b'$', b'0'..=b'9', ..] | [b'\\', b'(' | b')' | b'{' | b'}' | b',', ..] => 0,
        [b'\\', b'$' | b'@', ..] => 2,
        [b'\\', mark, ..] if has_quotes && mark.is_ascii_punctuation() => 2,
        [b'<', b'b', b'r', ..] | [b'<', b's', b'u', ..] => usize::from(is_html || has_quotes),
        [b'&', b'a'..=b'z', name @ ..] => {
            usize::from(name.iter().find(|byte| !byte.is_ascii_alphanumeric()) == Some(&b';'))
        }
        _ => 0,
    }
}

/// `part` of a `line` of code, with numbered entities, which are read alike in code and in prose.
fn as_written(part: &str, line: &str) -> String {
    let (has_quotes, is_html) = (line.contains(['"', '\'']), line.starts_with('<'));
    let (mut written, mut done) = (String::new(), 0);
    for (at, mark) in part.match_indices(['\\', '<', '&', '$']) {
        if at < done {
            continue;
        }
        written.push_str(&part[done..at]);
        done = at;
        if matches!(mark, "$" | "\\")
            && let Formula::Len(len) = formula_in(part, at, None, false)
        {
            done += len;
            written.push_str(&part[at..done]);
        } else {
            done += hidden_len(&part[at..], has_quotes, is_html);
            written.extend(part[at..done].bytes().map(|byte| format!("&#{byte};")));
        }
    }
    written + &part[done..]
}

/// `markdown` with an escape before the comments at its end, if `cut` takes from them the code by
/// which the renderer tells them from headings.
fn keep_comments<'a>(markdown: &'a str, text: &str, outline: &Outline, cut: Cut) -> Cow<'a, str> {
    let is_comment =
        |line: &&Line| line.kind == Kind::Heading && line.content(text).starts_with("# ");
    let has_part = cut.splits_line && !is_comment(&&outline.lines[cut.line]);
    let (above, below) = outline.lines.split_at(cut.line + usize::from(!has_part));
    let comments = above.iter().rev().take_while(is_comment).count();
    let code = below
        .iter()
        .take(MAX_COMMENTS)
        .find(|line| !is_comment(line));
    if comments == 0 || !code.is_some_and(|line| looks_like_code(line.content(text))) {
        return markdown.into();
    }
    let mut lines: Vec<Cow<'_, str>> = markdown.split('\n').map(Cow::from).collect();
    for line in lines.iter_mut().rev().skip(has_part.into()).take(comments) {
        if line.trim_start().starts_with("# ") {
            *line = line.replacen('#', "\\#", 1).into();
        }
    }
    lines.join("\n").into()
}
