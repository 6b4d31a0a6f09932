//! Checking that a piece, read alone, shows what its part of the text did.
//!
//! A cut can change the reading of what is around it in too many ways to repair each: stray
//! backticks pair up, a line becomes a table's header. So the piece is read again, and a cut that
//! changed it is not taken.

use std::ops::Range;

use super::{
    choice::Chooser,
    indentation::WORD_JOINER,
    outline::{Cut, Outline},
    repair::{Repair, Repaired},
    settings::Settings,
    syntax::{Kind, Line, Span, SpanKind, ends_in_break},
};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Text,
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
            outline,
            settings,
        } = *self;
        let lines = &outline.lines[..=cut.line];
        let first = &lines[0];
        // A new margin, or the loss of the line below, may make or unmake a table.
        let may_be_table = |line: &Line| line.lazy || line.content(text).contains('|');
        let last = &lines[cut.line];
        let alters_table = (first.kind == Kind::Row && piece.added == 0)
            || (first.kept > 0 && lines.iter().any(may_be_table))
            || (last.kind == Kind::Text && last.content(text).starts_with('|'));
        let alters_prose = level > Repair::Full
            || outline.resumed
            || first.kind == Kind::Continuation
            || cut.splits_line
            || alters_table
            || text[..cut.end].ends_with('\\')
            || spans.is_some_and(|spans| spans.iter().any(|span| span.is_open_at(cut.end)));
        let reindents = first.kept > 0 || first.fence().is_some_and(|fence| fence.indent > 0);
        if !alters_prose && !reindents {
            return true;
        }

        let markdown = piece.markdown.as_str();
        let alone = Outline::read(markdown, settings);
        if !block_code(markdown, &alone.lines).eq(block_code(&text[..cut.end], lines)) {
            return false;
        }
        if !alters_prose {
            return true;
        }
        let is_rendered = settings.format.is_rendered();
        let meant = |spans: &[Span]| {
            inline(
                &text[..cut.end],
                0,
                &outline.lines,
                spans,
                level,
                is_rendered,
            )
        };
        let meant = match spans {
            Some(spans) => meant(spans),
            None => meant(&outline.spans(text, 0, cut.end, settings).spans),
        };
        // Whoever reads the piece pairs marks however far apart they are.
        let reader = Settings {
            limit: settings.limit.max(markdown.len()),
            ..settings.clone()
        };
        let spans = alone.spans(markdown, 0, markdown.len(), &reader).spans;
        meant
            == inline(
                markdown,
                piece.added,
                &alone.lines,
                &spans,
                level,
                is_rendered,
            )
    }
}

/// The lines of code that `lines` show before the end of `text`, each with the length of its
/// indentation.
fn block_code<'a>(text: &'a str, lines: &'a [Line]) -> impl Iterator<Item = (usize, &'a str)> {
    lines
        .iter()
        .filter(|line| line.kind.is_code())
        .map(|line| (&text[content(line, text)], usize::from(line.pad)))
        .filter(|(code, _)| !code.trim().is_empty())
        .map(|(code, pad)| {
            (
                code.len() - code.trim_start().len() + pad,
                code.trim_start(),
            )
        })
}

/// What a misreading of prose would change: which bytes past `from` are shown, and which as code.
fn inline(
    text: &str,
    from: usize,
    lines: &[Line],
    spans: &[Span],
    level: Repair,
    is_rendered: bool,
) -> Vec<(u8, Role)> {
    let mut roles = vec![Role::Text; text.len()];
    let mut assign = |range: Range<usize>, role| {
        roles[range.start.min(text.len())..range.end.min(text.len())].fill(role);
    };
    for span in spans {
        let is_whole = !span.is_carried() && span.outer.end <= text.len();
        // An autolink, or a link that is never repaired, is markup only while it is whole.
        let opaque = text
            .as_bytes()
            .get(span.outer.clone())
            .filter(|_| span.kind == SpanKind::Opaque);
        let is_link = matches!(opaque, Some([.., b')']));
        let is_label = span.kind == SpanKind::Label;
        if level.repairs(span) || (is_whole && (span.kind.has_marks() || is_link || is_label)) {
            assign(span.outer.start..span.inner.start, Role::Markup);
            assign(span.inner.end..span.outer.end, Role::Markup);
        }
        match span.kind {
            SpanKind::Code => assign(span.inner.clone(), Role::Code),
            SpanKind::Formula => assign(span.outer.clone(), Role::Code),
            SpanKind::Label => {
                for bracket in span.brackets() {
                    assign(bracket, Role::Markup);
                }
            }
            SpanKind::Opaque if matches!(opaque, Some([b'<', .., b'>'])) => {
                assign(span.outer.start..span.outer.start + 1, Role::Markup);
                assign(span.outer.end - 1..span.outer.end, Role::Markup);
            }
            SpanKind::Escape => assign(span.outer.start..span.outer.end - 1, Role::Markup),
            _ => {}
        }
    }
    for (at, joiner) in text.match_indices(WORD_JOINER) {
        assign(at..at + joiner.len(), Role::Markup);
    }
    let mut shown = Vec::with_capacity(text.len());
    let within = lines.iter().take_while(|line| line.start < text.len());
    for (index, line) in within.enumerate() {
        if line.end < from || (line.end == from && line.kind == Kind::Delimiter) {
            continue;
        }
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
        let range = range.start.max(from)..range.end;
        let bytes = text.as_bytes();
        let goes_on = lines
            .get(index + 1)
            .is_some_and(|next| next.kind == Kind::Continuation);
        let breaks_line =
            goes_on && range.end == line.end && ends_in_break(&text[range.clone()], is_rendered);
        let in_cell = line.kind.has_cells();
        shown.extend(range.clone().filter_map(|at| match (bytes[at], roles[at]) {
            (b'\\', _) if in_cell && bytes.get(at + 1) == Some(&b'|') => None,
            (byte, Role::Code) if !byte.is_ascii_whitespace() => Some((byte, Role::Code)),
            (_, Role::Markup | Role::Code) => None,
            _ if breaks_line && at + 1 == range.end => None,
            (byte, _) => (!byte.is_ascii_whitespace()).then_some((byte, Role::Text)),
        }));
        if shown.last().is_some_and(|&(byte, _)| byte != b'\n') {
            shown.push((b'\n', Role::Text));
        }
    }
    shown
}

fn content(line: &Line, text: &str) -> Range<usize> {
    line.body.min(text.len())..line.end.min(text.len())
}
