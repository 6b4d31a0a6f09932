//! The places where the uncut text could be cut, and how much damage each would do.

use super::{
    Break, boundaries,
    cohesion::{bold_label_end, ends_in_lead_in, is_in_item, is_marker, leads_in_code},
    outline::{Cut, Outline},
    settings::Settings,
    syntax::{Kind, Line, Span, SpanKind, opens_block, unescaped_pipes},
};
use crate::markup::is_invisible;

/// The length of one character of code in the shortest fence.
const LEAST_FENCED: usize = "```\nx\n```".len();

/// A header may be repeated with this many bytes whatever the limit, since most can be padding.
const MIN_HEADER_BYTES: usize = 2048;

/// The most columns of a header that is repeated.
const MAX_COLUMNS: usize = 32;

/// The kinds of break, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Paragraph,
    Newline,
    Sentence,
    Word,
    Grapheme,
}

impl From<Break> for Rank {
    fn from(preference: Break) -> Self {
        match preference {
            Break::Paragraph => Self::Paragraph,
            Break::Newline => Self::Newline,
            Break::Sentence => Self::Sentence,
        }
    }
}

/// What a cut does to the text, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Damage {
    None,
    /// The next piece would start like a list or a heading, and need an escape.
    NeedsEscape,
    /// The next piece would start inside a list item or indented text, which it cannot show.
    Unnests,
    /// It ends the piece with a bold line, but keeps the lead-in below with what that introduces.
    EndsInBold,
    /// It parts a lead-in, such as a heading, from what follows.
    Strands,
    /// It splits something that belongs together, such as a span or a block of code.
    Splits,
    /// It splits two such things, one inside the other.
    SplitsNested,
    /// It leaves markup with no content, or splits the markup itself.
    BreaksMarkup,
}

impl Damage {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Splits, Self::Splits) => Self::SplitsNested,
            (Self::NeedsEscape, Self::Unnests) => Self::Strands,
            _ => self.max(other),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) cut: Cut,
    pub(super) rank: Rank,
    pub(super) damage: Damage,
}

/// The break after a line, as far as blocks are concerned.
pub(super) enum LineBreak {
    /// There is none: the line is blank or unfinished.
    Absent,
    /// The lines that follow will tell.
    Unknown(Candidate),
    /// It may be inside a paragraph, and so inside a span.
    Soft(Candidate),
    Hard(Candidate),
}

pub(super) fn line_break(
    text: &str,
    outline: &Outline,
    index: usize,
    settings: &Settings,
) -> LineBreak {
    let line = &outline.lines[index];
    if line.kind == Kind::Blank || !outline.is_complete(index) {
        return LineBreak::Absent;
    }
    let following = &outline.lines[index + 1..];
    let blank = following.first().filter(|next| next.kind == Kind::Blank);
    let content = line.content(text);
    let kept = match (line.kind, line.fence()) {
        (Kind::Fenced | Kind::Indented, _) => content,
        // A closing marker may be any length, but need be no longer than the opening one.
        (Kind::FenceClose, Some(fence)) if content.len() > settings.limit / 4 => {
            &content[..fence.len]
        }
        // Keep a final tab: without it, the line could be read as a table's delimiter row.
        (Kind::Continuation, _) if ends_in_tab_after_table_mark(content) => content,
        _ => content.trim_end_matches([' ', '\t']),
    };
    let is_last = outline.ended && following.iter().all(|line| line.kind == Kind::Blank);
    let candidate = |damage| Candidate {
        cut: Cut {
            line: index,
            end: line.body + kept.len(),
            next: if is_last {
                text.len()
            } else {
                blank.unwrap_or(line).next
            },
            splits_line: false,
        },
        rank: if is_last || blank.is_some() {
            Rank::Paragraph
        } else {
            Rank::Newline
        },
        damage,
    };
    if is_last {
        return LineBreak::Hard(candidate(Damage::None));
    }
    if line.kind.is_code() {
        return code_break(text, outline, index, settings, candidate(Damage::Splits));
    }
    let precedes_nested = outline.precedes_nested(text, index);
    let least = match precedes_nested {
        _ if outline.is_bold_above_lead_in(text, index) => Damage::EndsInBold,
        _ if outline.is_lead_in(text, index) => Damage::Strands,
        Some(false) => Damage::None,
        _ => Damage::Unnests,
    };
    let candidate = |damage: Damage| candidate(damage.max(least));
    let damage = match (line.kind, following.first().map(|next| next.kind)) {
        (Kind::FenceOpen, None | Some(Kind::Fenced | Kind::FenceClose)) => Damage::BreaksMarkup,
        // The rest of a header that was already cut forms no table with the next line.
        (Kind::Header, _) if index == 0 && outline.resumed => Damage::None,
        (Kind::Header, _) | (_, Some(Kind::Underline)) => Damage::BreaksMarkup,
        (Kind::Delimiter, Some(Kind::Row)) if repeatable_header(line, settings).is_some() => {
            Damage::BreaksMarkup
        }
        (Kind::Delimiter | Kind::Row, Some(Kind::Row)) => Damage::Splits,
        (Kind::Delimiter | Kind::Row, None) => {
            return LineBreak::Unknown(candidate(Damage::Splits));
        }
        (Kind::Text | Kind::Continuation, None)
            if settings.markdown && outline.has_pipe(text, index) =>
        {
            return LineBreak::Unknown(candidate(Damage::Splits));
        }
        _ if precedes_nested.is_none() => return LineBreak::Unknown(candidate(Damage::None)),
        (Kind::Text | Kind::Continuation, None) => return LineBreak::Soft(candidate(Damage::None)),
        (_, Some(Kind::Continuation)) if following[0].in_formula => {
            return LineBreak::Soft(candidate(Damage::None));
        }
        (_, Some(Kind::Continuation)) => {
            return LineBreak::Soft(candidate(start_damage(following[0].content(text))));
        }
        _ => Damage::None,
    };
    LineBreak::Hard(candidate(damage))
}

/// The break after a line of code. Blank lines need code beside them, or their piece would be
/// blank, so the breaks among them are rated with the code above: see [`Breaks::in_gap`].
fn code_break(
    text: &str,
    outline: &Outline,
    index: usize,
    settings: &Settings,
    found: Candidate,
) -> LineBreak {
    let line = &outline.lines[index];
    let below = &outline.lines[index + 1..];
    let with = |damage| LineBreak::Hard(Candidate { damage, ..found });
    let is_in_block = |next: &Line| next.kind == line.kind && next.stays_within(line);
    if outline.may_go_on(index) {
        return LineBreak::Unknown(found);
    }
    if line.is_gap(text) {
        let ends_block = |next: &Line| !is_in_block(next) && next.kind != Kind::FenceClose;
        return match below.first().is_some_and(ends_block) {
            true => with(Damage::None),
            false => LineBreak::Absent,
        };
    }
    let gap = below
        .iter()
        .take_while(|next| is_in_block(next) && next.is_gap(text));
    let (gap, rest) = below.split_at(gap.count());
    match (gap.last(), rest.first()) {
        (None, Some(next)) if is_in_block(next) && leads_in_code(line.content(text)) => {
            with(Damage::SplitsNested)
        }
        (_, Some(next)) if is_in_block(next) => with(Damage::Splits),
        (None, Some(next)) if next.kind == Kind::FenceClose => with(Damage::BreaksMarkup),
        (None, _) => with(Damage::None),
        (Some(_), None) if !outline.ended => with(Damage::Splits),
        // The blank lines that end a block go with its last code, unless they cannot fit.
        (Some(last), _) if last.next - line.next + LEAST_FENCED <= settings.limit => {
            with(Damage::BreaksMarkup)
        }
        (Some(last), _) => {
            let next = last.next;
            let cut = Cut { next, ..found.cut };
            LineBreak::Hard(Candidate { cut, ..found })
        }
    }
}

/// The header of the table that `line` is in, unless it would crowd out the rows. A record shows
/// only the headers of its own cells.
pub(super) fn repeatable_header<'a>(line: &'a Line, settings: &Settings) -> Option<&'a str> {
    let header = affordable_header(line, settings)?;
    let is_short = || settings.format.length(header) <= settings.limit / 2;
    (settings.format.is_rendered() || is_short()).then_some(header)
}

/// The header of the table that `line` is in, unless it is too much to read for each piece.
pub(super) fn affordable_header<'a>(line: &'a Line, settings: &Settings) -> Option<&'a str> {
    let most = settings.limit.max(MIN_HEADER_BYTES);
    line.header().filter(|header| {
        let pipes = || memchr::memchr_iter(b'|', header.as_bytes()).count();
        let is_too_long = |cell: &str| {
            cell.trim_matches([' ', '-'])
                .chars()
                .nth(settings.limit)
                .is_some()
        };
        header.len() <= most
            && pipes() <= 2 * (MAX_COLUMNS + 1)
            && !header.split('|').any(is_too_long)
    })
}

/// The damage of starting a piece with `rest`, which is the middle of a paragraph.
fn start_damage(rest: &str) -> Damage {
    // A few characters tell, and looking at whole lines would take quadratic time.
    let start = &rest[..boundaries::char_end(rest, 48)];
    if opens_block(start.trim_start_matches([' ', '\t'])) {
        Damage::NeedsEscape
    } else {
        Damage::None
    }
}

fn ends_in_tab_after_table_mark(text: &str) -> bool {
    text.trim_end_matches(' ').ends_with('\t') && text.trim_end().ends_with(['-', ':', '|'])
}

fn ends_in_hashes(text: &str) -> bool {
    let text = text.trim_end_matches([' ', '\t']);
    text.ends_with('#') && text.trim_end_matches('#').ends_with([' ', '\t'])
}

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
        let mut label_ends = Vec::new();
        let mut raise = |from: usize, to: usize, damage: Damage| {
            for place in span_damage.iter_mut().take(to).skip(from) {
                *place = damage.and(*place);
            }
        };
        for Span { kind, outer, inner } in spans.iter().filter(|span| span.outer.start < reach) {
            if fits(&text[outer.clone()]) {
                raise(outer.start + 1, outer.end, Damage::Splits);
            }
            if *kind == SpanKind::Code {
                // Part of a run of backticks could be as long as the marks of the span.
                let code = &text.as_bytes()[inner.clone()];
                for at in memchr::memchr_iter(b'`', code).filter(|&at| code[..at].ends_with(b"`")) {
                    raise(inner.start + at, inner.start + at + 1, Damage::BreaksMarkup);
                }
            }
            if *kind == SpanKind::Opaque && text[inner.end..outer.end].starts_with("](") {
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
            if kind.has_marks() {
                let content = &text[inner.clone()];
                let first = inner.end - content.trim_start().len();
                raise(outer.start + 1, first + 1, Damage::BreaksMarkup);
                raise(
                    inner.start + content.trim_end().len(),
                    outer.end,
                    Damage::BreaksMarkup,
                );
            }
        }
        Self {
            text,
            outline,
            settings,
            reach,
            span_damage,
            label_ends,
        }
    }

    /// Every break of one rank, in order. Paragraph breaks come with those between lines.
    pub(super) fn of_rank(&self, rank: Rank) -> Vec<Candidate> {
        let lines = self
            .outline
            .lines
            .iter()
            .take_while(|line| line.start <= self.reach);
        let mut found = Vec::new();
        for index in 0..lines.count() {
            match rank {
                Rank::Paragraph | Rank::Newline => {
                    let after = self.after_line(index);
                    found.extend(after);
                    found.extend(after.into_iter().flat_map(|after| self.in_gap(after)));
                }
                _ => self.within_line(index, rank, &mut found),
            }
        }
        found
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

    /// Where in a row the cells start that a piece could hold.
    fn cells_that_fit(&self, row: &Line) -> Vec<usize> {
        let content = row.content(self.text);
        let pipes: Vec<_> = unescaped_pipes(content).chain([content.len()]).collect();
        (pipes.windows(2))
            .take_while(|cell| row.body + cell[0] <= self.reach)
            .filter(|cell| self.settings.fits(&content[cell[0]..cell[1]]))
            .map(|cell| cell[0])
            .collect()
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
            && settings.fits(content);
        let is_nested =
            is_in_item(text, line) || outline.precedes_nested(text, index) == Some(true);
        let label_end = bold_label_end(content);
        let is_margin = |c: char| c.is_whitespace() || matches!(c, '#' | '*');
        let start = content.len() - content.trim_start_matches(is_margin).len();
        move |at| {
            let (before, after) = content.split_at(at);
            let fits_with_next = || {
                let last = before.rsplit(' ').next().unwrap_or_default();
                let next = after.split_whitespace().next().unwrap_or_default();
                settings.fits(&[last, next].join(" "))
            };
            let strands = match rank {
                Rank::Grapheme => !boundaries::may_wrap(before, after),
                _ => {
                    (label_end == Some(at) || ends_in_lead_in(&before[start.min(at)..]))
                        && fits_with_next()
                }
            };
            match (is_kept_whole || strands, is_nested) {
                (true, _) => Damage::Strands,
                (_, true) => Damage::Unnests,
                _ => Damage::None,
            }
        }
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

        let ends: &mut dyn Iterator<Item = usize> = match rank {
            // The full stop in `## 1. Install` ends no sentence.
            Rank::Sentence => &mut boundaries::sentence_ends(content, 0)
                .filter(|&at| line.kind != Kind::Heading || !content[..at].ends_with('.'))
                .filter(|&at| !is_marker(content[..at].strip_prefix("**").unwrap_or_default())),
            Rank::Word => &mut boundaries::word_ends(content),
            _ => &mut boundaries::cluster_ends(content),
        };
        let ends = ends.take_while(|&at| at < last && line.body + at <= self.reach);
        // Each cell is a line of its record.
        let has_fields =
            line.kind == Kind::Row && rank == Rank::Sentence && self.settings.format.is_rendered();
        let fields = has_fields.then(|| self.cells_that_fit(line));
        let ends = ends.chain(fields.into_iter().flatten().filter(|&at| at < last));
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
