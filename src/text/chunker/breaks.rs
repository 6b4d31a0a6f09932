//! The places where a draft could be cut, and how much harm each would do.

use super::{
    Break, boundaries,
    draft::{Cut, Draft},
    settings::Settings,
    syntax::{Kind, Line, Span, SpanKind, opens_block},
};
use crate::markup::is_invisible;

/// The length of one character of code in the shortest fence.
const LEAST_FENCED: usize = "```\nx\n```".len();

/// The cascade of breaks, best first.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Harm {
    None,
    /// The next piece would start like a list or a heading, and need an escape.
    Misleads,
    /// It parts something that belongs together.
    Severs,
    /// It parts two such things, one inside the other.
    Tears,
    /// It leaves markup with no content, or splits the markup itself.
    Ruins,
}

impl Harm {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Severs, Self::Severs) => Self::Tears,
            _ => self.max(other),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) cut: Cut,
    pub(super) rank: Rank,
    pub(super) harm: Harm,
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
    draft: &Draft,
    index: usize,
    settings: &Settings,
) -> LineBreak {
    let line = &draft.lines[index];
    if line.kind == Kind::Blank || !draft.is_complete(index) {
        return LineBreak::Absent;
    }
    let following = &draft.lines[index + 1..];
    let blank = following.first().filter(|next| next.kind == Kind::Blank);
    let content = line.content(text);
    let kept = match (line.kind, line.fence()) {
        (Kind::Fenced | Kind::Indented, _) => content,
        // A closing marker may be any length, but need be no longer than the opening one.
        (Kind::FenceClose, Some(fence)) if content.len() > settings.limit / 4 => {
            &content[..fence.len]
        }
        // Only its tab may keep such a line from being a table's second.
        (Kind::Continuation, _) if ends_in_tab_after_table_mark(content) => content,
        _ => content.trim_end_matches([' ', '\t']),
    };
    let is_last = draft.ended && following.iter().all(|line| line.kind == Kind::Blank);
    let candidate = |harm| Candidate {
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
        harm,
    };
    if is_last {
        return LineBreak::Hard(candidate(Harm::None));
    }
    if line.kind.is_code() {
        return code_break(text, draft, index, settings, candidate(Harm::Severs));
    }
    let harm = match (line.kind, following.first().map(|next| next.kind)) {
        (Kind::FenceOpen, None | Some(Kind::Fenced | Kind::FenceClose)) => Harm::Ruins,
        // What is left of a header makes no table with the next line.
        (Kind::Header, _) if index == 0 && draft.resumed => Harm::None,
        (Kind::Header, _) | (_, Some(Kind::Underline)) => Harm::Ruins,
        (Kind::Delimiter, Some(Kind::Row)) if repeatable_header(line, settings).is_some() => {
            Harm::Ruins
        }
        (Kind::Delimiter | Kind::Row, Some(Kind::Row)) => Harm::Severs,
        (Kind::Delimiter | Kind::Row, None) => {
            return LineBreak::Unknown(candidate(Harm::Severs));
        }
        (Kind::Text | Kind::Continuation, None)
            if settings.markdown && draft.has_pipe(text, index) =>
        {
            return LineBreak::Unknown(candidate(Harm::Severs));
        }
        (Kind::Text | Kind::Continuation, None) => return LineBreak::Soft(candidate(Harm::None)),
        (_, Some(Kind::Continuation)) => {
            return LineBreak::Soft(candidate(start_harm(following[0].content(text))));
        }
        _ => Harm::None,
    };
    LineBreak::Hard(candidate(harm))
}

/// The break after a line of code. Blank lines need code beside them, or their piece would be
/// blank, so the breaks among them are judged with the code above: see [`Breaks::in_gap`].
fn code_break(
    text: &str,
    draft: &Draft,
    index: usize,
    settings: &Settings,
    found: Candidate,
) -> LineBreak {
    let line = &draft.lines[index];
    let below = &draft.lines[index + 1..];
    let with = |harm| LineBreak::Hard(Candidate { harm, ..found });
    let is_in_block = |next: &Line| next.kind == line.kind && next.stays_within(line);
    if draft.may_go_on(index) {
        return LineBreak::Unknown(found);
    }
    if line.is_gap(text) {
        let ends_block = |next: &Line| !is_in_block(next) && next.kind != Kind::FenceClose;
        return match below.first().is_some_and(ends_block) {
            true => with(Harm::None),
            false => LineBreak::Absent,
        };
    }
    let gap = below
        .iter()
        .take_while(|next| is_in_block(next) && next.is_gap(text));
    let (gap, rest) = below.split_at(gap.count());
    match (gap.last(), rest.first()) {
        (_, Some(next)) if is_in_block(next) => with(Harm::Severs),
        (None, Some(next)) if next.kind == Kind::FenceClose => with(Harm::Ruins),
        (None, _) => with(Harm::None),
        (Some(_), None) if !draft.ended => with(Harm::Severs),
        // The blank lines that end a block go with its last code, unless they cannot fit.
        (Some(last), _) if last.next - line.next + LEAST_FENCED <= settings.limit => {
            with(Harm::Ruins)
        }
        (Some(last), _) => {
            let next = last.next;
            let cut = Cut { next, ..found.cut };
            LineBreak::Hard(Candidate { cut, ..found })
        }
    }
}

/// The header of the table that `line` is in, unless it would crowd out the rows.
pub(super) fn repeatable_header<'a>(line: &'a Line, settings: &Settings) -> Option<&'a str> {
    line.header()
        .filter(|header| settings.format.length(header) <= settings.limit / 2)
}

/// The harm of starting a piece with `rest`, which is the middle of a paragraph.
fn start_harm(rest: &str) -> Harm {
    // A few characters tell, and looking at whole lines would take quadratic time.
    let start = &rest[..boundaries::char_end(rest, 48)];
    if opens_block(start.trim_start_matches([' ', '\t'])) {
        Harm::Misleads
    } else {
        Harm::None
    }
}

fn ends_in_tab_after_table_mark(text: &str) -> bool {
    text.trim_end_matches(' ').ends_with('\t') && text.trim_end().ends_with(['-', ':', '|'])
}

fn ends_in_hashes(text: &str) -> bool {
    let text = text.trim_end_matches([' ', '\t']);
    text.ends_with('#') && text.trim_end_matches('#').ends_with([' ', '\t'])
}

/// The breaks of a draft up to some point, judged by its spans too.
pub(super) struct Breaks<'a> {
    text: &'a str,
    draft: &'a Draft,
    settings: &'a Settings,
    reach: usize,
    /// What the spans make of a cut at each byte.
    harms: Vec<Harm>,
    /// The places between the label and the address of the links that are cut as text.
    seams: Vec<usize>,
}

impl<'a> Breaks<'a> {
    /// A span that `fits` no piece has to be cut anyway, so that is not held against any break.
    pub(super) fn new(
        text: &'a str,
        draft: &'a Draft,
        settings: &'a Settings,
        spans: &[Span],
        reach: usize,
        fits: impl Fn(&str) -> bool,
    ) -> Self {
        let mut harms = vec![Harm::None; reach + 1];
        let mut seams = Vec::new();
        let mut raise = |from: usize, to: usize, harm: Harm| {
            for place in harms.iter_mut().take(to).skip(from) {
                *place = harm.and(*place);
            }
        };
        for Span { kind, outer, inner } in spans.iter().filter(|span| span.outer.start < reach) {
            if fits(&text[outer.clone()]) {
                raise(outer.start + 1, outer.end, Harm::Severs);
            }
            if *kind == SpanKind::Code {
                // Part of a run of backticks could be as long as the marks of the span.
                let code = &text.as_bytes()[inner.clone()];
                for at in memchr::memchr_iter(b'`', code).filter(|&at| code[..at].ends_with(b"`")) {
                    raise(inner.start + at, inner.start + at + 1, Harm::Ruins);
                }
            }
            if *kind == SpanKind::Opaque && text[inner.end..outer.end].starts_with("](") {
                seams.push(inner.end + 1);
            }
            if *kind == SpanKind::Escape {
                raise(outer.start + 1, outer.end, Harm::Ruins);
            }
            if kind.has_marks() {
                let content = &text[inner.clone()];
                let first = inner.end - content.trim_start().len();
                raise(outer.start + 1, first + 1, Harm::Ruins);
                raise(
                    inner.start + content.trim_end().len(),
                    outer.end,
                    Harm::Ruins,
                );
            }
        }
        Self {
            text,
            draft,
            settings,
            reach,
            harms,
            seams,
        }
    }

    /// Every break of one rank, in order. Paragraph breaks come with those between lines.
    pub(super) fn of_rank(&self, rank: Rank) -> Vec<Candidate> {
        let lines = self
            .draft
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
        match line_break(self.text, self.draft, index, self.settings) {
            LineBreak::Absent => None,
            LineBreak::Unknown(found) | LineBreak::Soft(found) | LineBreak::Hard(found) => {
                let harm = found.harm.max(*self.harms.get(found.cut.end)?);
                Some(Candidate { harm, ..found })
            }
        }
    }

    /// The breaks among the blank lines that follow `after_code`, if a fence goes on past them.
    fn in_gap(&self, after_code: Candidate) -> impl Iterator<Item = Candidate> {
        let Candidate { cut, harm, .. } = after_code;
        let lines = &self.draft.lines;
        let goes_on = harm == Harm::Severs && cut.next == lines[cut.line].next;
        let is_in_gap = move |(_, line): &(usize, &Line)| {
            goes_on && line.kind == Kind::Fenced && line.end <= self.reach && line.is_gap(self.text)
        };
        let below = lines.iter().enumerate().skip(cut.line + 1);
        below
            .take_while(is_in_gap)
            .filter(|&(index, _)| self.draft.is_complete(index))
            .map(move |(index, line)| Candidate {
                cut: Cut::after(index, line),
                ..after_code
            })
    }

    pub(super) fn within_line(&self, index: usize, rank: Rank, found: &mut Vec<Candidate>) {
        let line = &self.draft.lines[index];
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
        let complete = self.draft.is_complete(index);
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

        let ends: &mut dyn Iterator<Item = usize> = match rank {
            // The stop in `## 1. Install` ends none.
            Rank::Sentence => &mut boundaries::sentence_ends(content, 0)
                .filter(|&at| line.kind != Kind::Heading || !content[..at].ends_with('.')),
            Rank::Word => &mut boundaries::word_ends(content),
            _ => &mut boundaries::cluster_ends(content),
        };
        let ends = ends.take_while(|&at| at < last && line.body + at <= self.reach);
        let seams = self
            .seams
            .iter()
            .filter(|_| rank == Rank::Word)
            .filter(|&&at| (line.body..line.end).contains(&at) && at <= self.reach)
            .map(|at| at - line.body);
        found.extend(ends.chain(seams).filter(|&at| at > first).map(|at| {
            let harm = match is_prose {
                // Hashes at the end of a heading are not shown.
                true if line.kind == Kind::Heading && ends_in_hashes(&content[..at]) => Harm::Ruins,
                true if self.settings.markdown => start_harm(&content[at..]),
                true => Harm::None,
                false if closer_end == Some(at) => Harm::Ruins,
                false if line.frees_pipe(self.text, line.body + at) => Harm::Ruins,
                false => Harm::Severs,
            };
            Candidate {
                cut: Cut::inside(index, line.body + at),
                rank,
                harm: harm.and(self.harms[line.body + at]),
            }
        }));
    }
}
