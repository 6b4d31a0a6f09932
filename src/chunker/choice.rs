//! Choosing among the breaks of a draft, by trying what fits.

use std::cell::Cell;

use super::{
    breaks::{Breaks, Candidate, Harm, LineBreak, Rank, line_break},
    draft::{Cut, Draft},
    repair::{Repair, repair},
    settings::Settings,
    syntax::{Kind, Span},
};
use crate::markup::{Rendered, is_invisible};

/// A piece is a crumb if this many like it would fit one message.
const CRUMBS_IN_A_PIECE: usize = 32;

/// Why a cut cannot be made.
enum Unfit {
    TooLong,
    Misread,
}

/// A cut whose piece is known to fit.
#[derive(Debug)]
pub(super) struct Choice {
    pub(super) cut: Cut,
    /// `None` if there is only whitespace before the cut.
    pub(super) message: Option<Rendered>,
    /// The spans that go on past the cut, outermost first.
    pub(super) open: Vec<Span>,
}

impl Choice {
    /// Skips the whitespace before `cut`.
    pub(super) fn blank(cut: Cut, draft: &Draft) -> Self {
        Self {
            cut,
            message: None,
            open: draft.carried.clone(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Chooser<'a> {
    pub(super) text: &'a str,
    pub(super) draft: &'a Draft,
    pub(super) settings: &'a Settings,
}

/// The part of a draft in which to cut.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// Breaks before this byte are a second choice.
    pub(super) min: usize,
    /// No piece that ends past this byte fits.
    pub(super) reach: usize,
}

impl Chooser<'_> {
    /// The last break of the best kind that fits. If it `may_wait`, there is none while a span
    /// that starts within the bounds may still close, or a run of blank lines of code may go on.
    pub(super) fn last_break(&self, bounds: Bounds, may_wait: bool) -> Option<Choice> {
        self.last_paragraph(bounds).or_else(|| {
            let scan = self.draft.spans(self.text, 0, bounds.reach, self.settings);
            let waits = may_wait
                && (scan.undecided.is_some_and(|at| at < bounds.reach)
                    || self.draft.ends_in_gap(self.text, bounds.reach));
            (!waits).then(|| self.best(&scan.spans, bounds))
        })
    }

    /// The last paragraph break past the minimum. Most cuts are this one, and it needs no spans.
    fn last_paragraph(&self, bounds: Bounds) -> Option<Choice> {
        let lines = &self.draft.lines;
        let mut found = (0..lines.len())
            .rev()
            .filter(|&index| {
                lines
                    .get(index + 1)
                    .is_none_or(|next| next.kind == Kind::Blank)
            })
            .filter_map(
                |index| match line_break(self.text, self.draft, index, self.settings) {
                    LineBreak::Hard(found) if found.harm == Harm::None => Some(found),
                    _ => None,
                },
            )
            .filter(|found| found.rank == Rank::Paragraph && found.cut.end <= bounds.reach);
        let is_preferred = Rank::from(self.settings.preference) == Rank::Paragraph;
        let is_best = |Candidate { cut, .. }: &Candidate| {
            let is_last = self.draft.ended && cut.next == self.text.len();
            is_last || (is_preferred && cut.end >= bounds.min)
        };
        let attempt = |found: &Candidate| self.attempt(found.cut, None, Repair::Full);
        attempt(&found.next().filter(is_best)?).or_else(|| {
            let mut earlier: Vec<_> = found.take_while(is_best).collect();
            earlier.reverse();
            last_that_fits(&earlier, attempt)
        })
    }

    /// The best cut that fits. There always is one.
    fn best(&self, spans: &[Span], bounds: Bounds) -> Choice {
        let Self {
            text,
            draft,
            settings,
        } = *self;
        let first_level = match self.would_close_its_fence() {
            true => Repair::Least,
            false => Repair::Full,
        };
        let fits = |span: &str| settings.fits(span);
        let breaks = Breaks::new(text, draft, settings, spans, bounds.reach, fits);
        let mut search = Search {
            chooser: self,
            spans,
            breaks,
            found: Vec::new(),
            listed: Rank::Paragraph,
            min: bounds.min,
            met_misreading: Cell::new(false),
        };
        // Whole lines of code and whole rows matter more than the trimmings around them.
        let repaired = [
            (Repair::Full, true),
            (Repair::Lean, true),
            (Repair::Lean, false),
            (Repair::Least, false),
        ]
        .into_iter()
        .filter(|&(level, _)| level >= first_level)
        .find_map(|(level, whole_lines)| search.run(level, whole_lines));

        // Where every longer piece would be misread, a line could fall into thousands of messages.
        let is_crumb = |Choice { cut, .. }: &Choice| {
            let is_short = cut.end * CRUMBS_IN_A_PIECE < bounds.reach;
            search.met_misreading.get() && cut.line == 0 && cut.splits_line && is_short
        };
        (repaired.filter(|choice| !is_crumb(choice)))
            .unwrap_or_else(|| self.fragment(spans, bounds.reach))
    }

    /// Whether the first line is code that, once cut, would read as the end of its fence. Only a
    /// few of its marks could go in each piece, unless that has a fence of the other kind.
    fn would_close_its_fence(&self) -> bool {
        let first = &self.draft.lines[0];
        let (Kind::Fenced, Some(fence)) = (first.kind, first.fence()) else {
            return false;
        };
        let code = first.content(self.text).trim_start();
        let rest = code.trim_start_matches(char::from(fence.mark));
        let marks = code.len() - rest.len();
        marks >= fence.len && marks > self.settings.limit / 2
    }

    /// Makes the piece that ends at `cut`, if it fits and keeps its meaning. Without `spans`, none
    /// goes on past the cut.
    pub(super) fn attempt(
        &self,
        cut: Cut,
        spans: Option<&[Span]>,
        level: Repair,
    ) -> Option<Choice> {
        self.make(cut, spans, level).ok()
    }

    fn make(&self, cut: Cut, spans: Option<&[Span]>, level: Repair) -> Result<Choice, Unfit> {
        let Self {
            text,
            draft,
            settings,
        } = *self;
        // Only a fragment writes what is left of a margin.
        if draft.resumed && draft.lines[0].is_numbered(text) {
            return Err(Unfit::Misread);
        }
        let open = open_at(spans.unwrap_or_default(), cut.end);
        let shows_nothing = draft.lines[..=cut.line].iter().all(|line| {
            let content = &text[line.body..line.end.min(cut.end)];
            line.kind == Kind::FenceClose
                || (!line.opens_container() && content.chars().all(is_invisible))
        });
        let message = if shows_nothing {
            None
        } else if settings.markdown {
            let piece = repair(text, draft, cut, &open, level, settings);
            // A backslash that broke the line may have been all there was.
            if settings.format.is_blank(&piece.markdown) {
                None
            } else {
                let message = (settings.format)
                    .fit_markdown(&piece.markdown, settings.limit)
                    .ok_or(Unfit::TooLong)?;
                if !self.keeps_meaning(&piece, cut, spans, level) {
                    return Err(Unfit::Misread);
                }
                Some(message)
            }
        } else {
            let plain = text[..cut.end].trim_end_matches([' ', '\t']);
            let message = settings.format.fit_literal(plain, settings.limit);
            Some(message.ok_or(Unfit::TooLong)?)
        };
        Ok(Choice { cut, message, open })
    }
}

/// A walk down the cascade, which lists the breaks of a rank only once it gets there.
struct Search<'a> {
    chooser: &'a Chooser<'a>,
    spans: &'a [Span],
    breaks: Breaks<'a>,
    found: Vec<Candidate>,
    /// The worst rank in `found`. Paragraph breaks are listed with newlines, so it means none.
    listed: Rank,
    min: usize,
    met_misreading: Cell<bool>,
}

impl Search<'_> {
    fn run(&mut self, level: Repair, whole_lines: bool) -> Option<Choice> {
        use Rank::*;
        let preferred = Rank::from(self.chooser.settings.preference);
        let words: &[Rank] = &[Paragraph, Newline, Sentence, Word][preferred as usize..];
        let tiers = [
            (Harm::None, words),
            (Harm::Misleads, words),
            (Harm::None, &[Grapheme]),
            (Harm::Severs, words),
            (Harm::Severs, &[Grapheme]),
            (Harm::Tears, words),
            (Harm::Tears, &[Grapheme]),
        ];
        let lines = &self.chooser.draft.lines;
        let is_unsplittable = |line: usize| {
            let kind = lines[line].kind;
            whole_lines && (kind.is_code() || kind.has_cells())
        };
        // Without prose in front, only a cut between lines can do, so the others go unlisted.
        let has_prose = !is_unsplittable(0) && lines[0].kind != Kind::FenceOpen;
        let mut too_long = usize::MAX;
        for (harm, ranks) in tiers {
            for min in [self.min, 0] {
                for &rank in ranks {
                    self.list(if has_prose || !whole_lines {
                        rank
                    } else {
                        Newline
                    });
                    let mut cuts: Vec<Cut> = (self.found.iter())
                        .filter(|found| found.rank.max(preferred) == rank && found.harm <= harm)
                        .map(|found| found.cut)
                        .filter(|cut| (min..too_long).contains(&cut.end))
                        .filter(|cut| !(cut.splits_line && is_unsplittable(cut.line)))
                        .collect();
                    cuts.sort_by_key(|cut| cut.end);
                    if let Some(choice) = last_that_fits(&cuts, |cut| self.attempt(*cut, level)) {
                        return Some(choice);
                    }
                    too_long = cuts.first().map_or(too_long, |cut| cut.end);
                }
            }
        }
        None
    }

    fn attempt(&self, cut: Cut, level: Repair) -> Option<Choice> {
        let made = self.chooser.make(cut, Some(self.spans), level);
        if matches!(made, Err(Unfit::Misread)) {
            self.met_misreading.set(true);
        }
        made.ok()
    }

    fn list(&mut self, up_to: Rank) {
        for rank in [Rank::Newline, Rank::Sentence, Rank::Word, Rank::Grapheme] {
            if self.listed < rank && rank <= up_to.max(Rank::Newline) {
                self.found.extend(self.breaks.of_rank(rank));
                self.listed = rank;
            }
        }
    }
}

/// The spans that go on past `at`, outermost first.
pub(super) fn open_at(spans: &[Span], at: usize) -> Vec<Span> {
    let mut open: Vec<_> = (spans.iter().filter(|span| span.is_open_at(at)).cloned()).collect();
    open.sort_by_key(|span| std::cmp::Reverse(span.outer.end));
    open
}

/// Searches `options`, of which the earlier ones fit. The answer is mostly near the end, so the
/// search starts there, with steps that double.
pub(super) fn last_that_fits<T>(
    mut options: &[T],
    attempt: impl Fn(&T) -> Option<Choice>,
) -> Option<Choice> {
    let (mut best, mut step) = (None, 1);
    while !options.is_empty() {
        let index = options.len().saturating_sub(step).max(options.len() / 2);
        step = step.saturating_mul(2);
        options = match attempt(&options[index]) {
            Some(choice) => {
                best = Some(choice);
                &options[index + 1..]
            }
            None => &options[..index],
        };
    }
    best
}
