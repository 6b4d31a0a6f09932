//! Checking that a piece, read alone, shows what its part of the text did.
//!
//! A cut can change the reading of what is around it in too many ways to repair each: stray
//! backticks pair up, a line becomes a table's header. So the piece is read again, and a cut that
//! changed it is not taken.

use std::ops::Range;

use super::{
    choice::Chooser,
    draft::{Cut, Draft},
    repair::{Repair, Repaired},
    syntax::{Kind, Line, Span, SpanKind},
};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Text,
    Escaped,
    Code,
    Markup,
}

impl Chooser<'_> {
    /// Whether `piece` means what the text before `cut` does. Without `spans`, none goes on past
    /// the cut.
    pub(super) fn keeps_meaning(
        &self,
        piece: &Repaired,
        cut: Cut,
        spans: Option<&[Span]>,
        level: Repair,
    ) -> bool {
        let Self {
            text,
            draft,
            settings,
        } = *self;
        let lines = &draft.lines[..=cut.line];
        let first = &lines[0];
        let alters_prose = level > Repair::Full
            || draft.resumed
            || first.kind == Kind::Continuation
            || cut.splits_line
            || text[..cut.end].ends_with('\\')
            || spans.is_some_and(|spans| spans.iter().any(|span| span.is_open_at(cut.end)));
        let reindents = first.kept > 0 || first.fence().is_some_and(|fence| fence.indent > 0);
        if !alters_prose && !reindents {
            return true;
        }

        let markdown = piece.markdown.as_str();
        let alone = Draft::read(markdown, settings);
        if block_code(markdown, &alone.lines) != block_code(&text[..cut.end], lines) {
            return false;
        }
        if !alters_prose {
            return true;
        }
        let meant = |spans: &[Span]| inline(&text[..cut.end], lines, spans, level);
        let meant = match spans {
            Some(spans) => meant(spans),
            None => meant(&draft.spans(text, 0, cut.end, settings).spans),
        };
        let added = alone.lines.partition_point(|line| line.start < piece.added);
        let spans = alone.spans(markdown, 0, markdown.len(), settings).spans;
        meant == inline(markdown, &alone.lines[added..], &spans, level)
    }
}

/// How much code, indentation included, `lines` show before the end of `text`.
fn block_code(text: &str, lines: &[Line]) -> usize {
    (lines.iter().filter(|line| line.kind.is_code()))
        .map(|line| (&text[content(line, text)], usize::from(line.pad)))
        .filter(|(code, _)| !code.trim().is_empty())
        .map(|(code, pad)| code.len() + pad)
        .sum()
}

/// What a misreading of prose would change: the code in it, and the punctuation that is shown.
fn inline(text: &str, lines: &[Line], spans: &[Span], level: Repair) -> Vec<(u8, Role)> {
    let mut roles = vec![Role::Text; text.len()];
    let mut assign = |range: Range<usize>, role| {
        roles[range.start.min(text.len())..range.end.min(text.len())].fill(role);
    };
    for span in spans {
        let is_whole = !span.is_carried() && span.outer.end <= text.len();
        if level.repairs(span) || (is_whole && span.kind.has_marks()) {
            assign(span.outer.start..span.inner.start, Role::Markup);
            assign(span.inner.end..span.outer.end, Role::Markup);
        }
        match span.kind {
            SpanKind::Code => assign(span.inner.clone(), Role::Code),
            // An autolink, or a link that is never repaired, is markup only while it is whole.
            SpanKind::Opaque => match text.as_bytes().get(span.outer.clone()) {
                Some([b'<', .., b'>']) => assign(span.outer.clone(), Role::Markup),
                Some([.., b')']) if is_whole => {
                    assign(span.inner.end..span.outer.end, Role::Markup)
                }
                _ => {}
            },
            SpanKind::Escape => assign(span.outer.clone(), Role::Escaped),
            _ => {}
        }
    }
    let mut shown = Vec::with_capacity(text.len() / 4);
    for (index, line) in lines.iter().enumerate() {
        if line.kind == Kind::Delimiter {
            shown.push((b'|', Role::Markup));
        }
        if line.kind.is_code() || line.kind.is_syntax() {
            continue;
        }
        if line.kind == Kind::Heading {
            shown.push((b'#', Role::Markup));
        }
        let range = content(line, text);
        let bytes = text.as_bytes();
        shown.extend(range.clone().filter_map(|at| match (bytes[at], roles[at]) {
            (byte, Role::Code) if !byte.is_ascii_whitespace() => Some((byte, Role::Code)),
            // Repairs add escapes and empty cells.
            (_, Role::Markup | Role::Code) | (b'\\', Role::Escaped) | (b'|', _) => None,
            (b'\\', _) if !bytes.get(at + 1).is_some_and(u8::is_ascii_punctuation) => None,
            (byte, _) => byte.is_ascii_punctuation().then_some((byte, Role::Text)),
        }));
        let ends_block = (lines.get(index + 1)).is_some_and(|next| next.kind != Kind::Continuation);
        if ends_block && text[range].ends_with('\\') {
            shown.push((b'\\', Role::Text));
        }
    }
    shown
}

fn content(line: &Line, text: &str) -> Range<usize> {
    line.body.min(text.len())..line.end.min(text.len())
}
