//! The places where the uncut text could be cut, and how much damage each would do.

use super::{
    boundaries,
    cohesion::{after_marker, bold_label_end, ends_field_in_lead_in, ends_in_lead_in, is_in_item},
    damage::{Candidate, Damage, Rank, start_damage},
    line_break::{LineBreak, line_break},
    outline::{Cut, Outline},
    settings::Settings,
    syntax::{Kind, Line, Span, SpanKind, unescaped_pipes},
};
use crate::markup::is_invisible;

/// The breaks of the uncut text up to some point, with the damage to spans included.
pub(super) struct Breaks<'a> {
    text: &'a str,
    outline: &'a Outline,
    settings: &'a Settings,
    reach: usize,
    /// The damage to spans of a cut at each byte.
    span_damage: Vec<Damage>,
    /// The places between the label and the address of the links that are cut as text.
    label_ends: Vec<usize>,
    /// The formulas that a piece can hold only as their source. In an SMS, Unicode halves the room.
    pub(super) as_source: Vec<Span>,
}

impl<'a> Breaks<'a> {
    /// A span for which `fits` is false must be cut anyway, so cutting it counts as no damage.
    pub(super) fn new(
        text: &'a str,
        outline: &'a Outline,
        settings: &'a Settings,
        spans: &[Span],
        reach: usize,
        fits: impl Fn(&str) -> bool,
    ) -> Self {
        let mut span_damage = vec![Damage::None; reach + 1];
        let (mut label_ends, mut as_source) = (Vec::new(), Vec::new());
        let mut raise = |from: usize, to: usize, damage: Damage| {
            for place in span_damage.iter_mut().take(to).skip(from) {
                *place = damage.and(*place);
            }
        };
        let is_rendered = settings.format.is_rendered();
        for span in spans.iter().filter(|span| span.outer.start < reach) {
            let Span { kind, outer, inner } = span;
            let source = &text[outer.clone()];
            let is_new_formula = *kind == SpanKind::Formula && !span.is_carried();
            if fits(source) {
                raise(outer.start + 1, outer.end, Damage::Splits);
            } else if is_rendered && is_new_formula && fits(&format!("`{source}`")) {
                raise(outer.start + 1, outer.end, Damage::Splits);
                as_source.push(span.clone());
            }
            if *kind == SpanKind::Code {
                // Part of a run of backticks could be as long as the marks of the span.
                let code = &text.as_bytes()[inner.clone()];
                for at in memchr::memchr_iter(b'`', code).filter(|&at| code[..at].ends_with(b"`")) {
                    raise(inner.start + at, inner.start + at + 1, Damage::BreaksMarkup);
                }
            }
            let may_be_link = matches!(kind, SpanKind::Opaque | SpanKind::Label);
            if may_be_link && text[inner.end..outer.end].starts_with("](") {
                label_ends.push(inner.end + 1);
            }
            if *kind == SpanKind::Formula {
                // A delimiter alone says nothing.
                let body = outer.start + 2..outer.end.saturating_sub(2);
                let source = text.get(body.clone()).unwrap_or_default();
                raise(
                    outer.start + 1,
                    body.end + 1 - source.trim_start().len(),
                    Damage::Strands,
                );
                raise(
                    body.start + source.trim_end().len(),
                    outer.end,
                    Damage::Strands,
                );
            }
            if *kind == SpanKind::Escape {
                raise(outer.start + 1, outer.end, Damage::BreaksMarkup);
            }
            if kind.has_marks() || *kind == SpanKind::Label {
                let content = &text[inner.clone()];
                let first = inner.end - content.trim_start().len();
                let last = inner.start + content.trim_end().len();
                let end = match kind {
                    SpanKind::Label => inner.end + 1,
                    _ => outer.end,
                };
                raise(outer.start + 1, first + 1, Damage::BreaksMarkup);
                raise(last, end, Damage::BreaksMarkup);
            }
        }
        Self {
            text,
            outline,
            settings,
            reach,
            span_damage,
            label_ends,
            as_source,
        }
    }

    /// How many lines start within reach.
    pub(super) fn lines(&self) -> usize {
        (self.outline.lines).partition_point(|line| line.start <= self.reach)
    }

    /// The breaks between lines, in order.
    pub(super) fn between_lines(&self) -> Vec<Candidate> {
        let after = (0..self.lines()).filter_map(|index| self.after_line(index));
        let with_gap = |after| std::iter::once(after).chain(self.in_gap(after));
        after.flat_map(with_gap).collect()
    }

    /// The damage that every cut inside a line does.
    pub(super) fn damage_within(&self, index: usize) -> Damage {
        let Self { text, outline, .. } = *self;
        let line = &outline.lines[index];
        if line.kind.is_code() || line.kind.has_cells() {
            Damage::Splits
        } else if is_in_item(text, line) || outline.precedes_nested(text, index) == Some(true) {
            Damage::Unnests
        } else {
            Damage::None
        }
    }

    pub(super) fn after_line(&self, index: usize) -> Option<Candidate> {
        match line_break(self.text, self.outline, index, self.settings) {
            LineBreak::Absent => None,
            LineBreak::Unknown(found) | LineBreak::Soft(found) | LineBreak::Hard(found) => {
                let damage = found.damage.max(*self.span_damage.get(found.cut.end)?);
                Some(Candidate { damage, ..found })
            }
        }
    }

    /// The breaks among the blank lines that follow `after_code`, if a fence goes on past them.
    fn in_gap(&self, after_code: Candidate) -> impl Iterator<Item = Candidate> {
        let Candidate { cut, damage, .. } = after_code;
        let lines = &self.outline.lines;
        let goes_on = damage == Damage::Splits && cut.next == lines[cut.line].next;
        let is_in_gap = move |(_, line): &(usize, &Line)| {
            goes_on && line.kind == Kind::Fenced && line.end <= self.reach && line.is_gap(self.text)
        };
        let below = lines.iter().enumerate().skip(cut.line + 1);
        below
            .take_while(is_in_gap)
            .filter(|&(index, _)| self.outline.is_complete(index))
            .map(move |(index, line)| Candidate {
                cut: Cut::after(index, line),
                ..after_code
            })
    }

    /// Where in a row the lines of its record start: after a `<br>`, and at each cell that a piece
    /// could hold.
    fn record_lines(&self, row: &Line) -> Vec<usize> {
        let content = row.content(self.text);
        let is_near = |at: usize| row.body + at <= self.reach;
        let pipes: Vec<_> = unescaped_pipes(content).chain([content.len()]).collect();
        let cells = (pipes.windows(2))
            .take_while(|cell| is_near(cell[0]))
            .filter(|cell| self.settings.fits(&content[cell[0]..cell[1]]))
            .map(|cell| cell[0]);
        let breaks = (content.match_indices("<br>"))
            .filter(|&(at, _)| !content[..at].trim_end().ends_with(['|', '>']) && at > 0)
            .map(|(at, tag)| at + tag.len())
            .take_while(|&at| is_near(at))
            .filter(|&at| !content[at..].trim_start().starts_with(['|', '<']));
        cells.chain(breaks).collect()
    }

    /// What a cut at each place in a line's content does to the text that belongs with it.
    fn least_damage(&self, index: usize, rank: Rank) -> impl Fn(usize) -> Damage {
        let Self {
            text,
            outline,
            settings,
            ..
        } = *self;
        let line = &outline.lines[index];
        let content = line.content(text);
        // A lead-in moves to the next piece whole, or from its last sentence on.
        let is_lead_in = outline.is_complete(index) && outline.is_lead_in(text, index);
        let is_kept_whole = (line.kind == Kind::Heading || (is_lead_in && rank > Rank::Sentence))
            // To measure a line that is far longer than a piece would cost more than the piece.
            && content.len() / 4 <= self.reach
            && settings.fits(content);
        let is_nested = self.damage_within(index) == Damage::Unnests;
        let label_end = bold_label_end(content);
        let marked = self.after_marker(index);
        move |at| {
            let (before, after) = content.split_at(at);
            let strands = match rank {
                Rank::Grapheme => !boundaries::may_wrap(before, after),
                _ => label_end == Some(at) || ends_in_lead_in(before),
            };
            match (is_kept_whole || strands, is_nested) {
                // A marker alone says less than the parts of an emphasis do.
                _ if at <= marked => Damage::Splits,
                _ if line.kind == Kind::Row && ends_field_in_lead_in(content, at) => Damage::Splits,
                (true, _) => Damage::Strands,
                (_, true) => Damage::Unnests,
                _ => Damage::None,
            }
        }
    }

    /// Where in a line's content the text starts, past a marker that Markdown does not know.
    fn after_marker(&self, index: usize) -> usize {
        let line = &self.outline.lines[index];
        let is_rest = index == 0 && self.outline.resumed;
        let may_be_marked = !is_rest && !line.kind.is_code() && !line.in_formula;
        let start = may_be_marked.then(|| after_marker(line.content(self.text)));
        start.flatten().unwrap_or(0)
    }

    pub(super) fn within_line(&self, index: usize, rank: Rank, found: &mut Vec<Candidate>) {
        let line = &self.outline.lines[index];
        let is_row = line.kind.has_cells();
        let is_prose = !is_row && !line.kind.is_code();
        if line.kind.is_syntax() || (rank == Rank::Sentence && line.kind.is_code()) {
            return;
        }
        // Each side of the cut must have something to show.
        let is_filler = |c: char| {
            is_invisible(c) || (is_row && c == '|') || (line.kind == Kind::Heading && c == '#')
        };
        let content = line.content(self.text);
        let first = content.len() - content.trim_start_matches(is_filler).len();
        let complete = self.outline.is_complete(index);
        let last = if complete {
            content.trim_end_matches(is_filler).len()
        } else {
            content.len()
        };

        // Alone on their line, these marks would close the fence.
        let closer_end = line.fence().and_then(|fence| {
            let marks = content[first..]
                .bytes()
                .take_while(|&byte| byte == fence.mark)
                .count();
            (marks >= fence.len).then_some(first + marks)
        });

        let least = self.least_damage(index, rank);
        let marked = self.after_marker(index);

        let ends: &mut dyn Iterator<Item = usize> = match rank {
            // The full stop in `## 1. Install` ends no sentence.
            Rank::Sentence => &mut boundaries::sentence_ends(content, 0)
                .filter(|&at| line.kind != Kind::Heading || !content[..at].ends_with('.'))
                .filter(|&at| at > marked),
            Rank::Word => &mut boundaries::word_ends(content),
            _ => &mut boundaries::cluster_ends(content),
        };
        let ends = ends.take_while(|&at| at < last && line.body + at <= self.reach);
        let has_fields =
            line.kind == Kind::Row && rank == Rank::Sentence && self.settings.format.is_rendered();
        let fields = has_fields.then(|| self.record_lines(line));
        let ends = ends.chain(fields.into_iter().flatten().filter(|&at| at < last));
        let near = match rank {
            Rank::Word if !line.kind.is_code() => self.reach.saturating_sub(line.body),
            _ => 0,
        };
        // A few bytes more show what follows the last mark.
        let clauses = boundaries::clause_ends(&content[..boundaries::char_end(content, near + 16)]);
        let ends = ends.chain(clauses.filter(|&at| at < last && at <= near));
        let label_ends = self
            .label_ends
            .iter()
            .filter(|_| rank == Rank::Word)
            .filter(|&&at| (line.body..line.end).contains(&at) && at <= self.reach)
            .map(|at| at - line.body);
        found.extend(ends.chain(label_ends).filter(|&at| at > first).map(|at| {
            let damage = match is_prose {
                // Hashes at the end of a heading are not shown.
                true if line.kind == Kind::Heading && ends_in_hashes(&content[..at]) => {
                    Damage::BreaksMarkup
                }
                true if self.settings.markdown => start_damage(&content[at..]),
                true => Damage::None,
                false if closer_end == Some(at) => Damage::BreaksMarkup,
                false if line.frees_pipe(self.text, line.body + at) => Damage::BreaksMarkup,
                false => Damage::Splits,
            };
            Candidate {
                cut: Cut::inside(index, line.body + at),
                rank,
                damage: damage.and(least(at)).and(self.span_damage[line.body + at]),
            }
        }));
    }
}

fn ends_in_hashes(text: &str) -> bool {
    let text = text.trim_end_matches([' ', '\t']);
    text.ends_with('#') && text.trim_end_matches('#').ends_with([' ', '\t'])
}
