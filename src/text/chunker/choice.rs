//! Choosing among the breaks of a draft, by trying what fits.

use std::cell::Cell;

use super::{
    breaks::{Candidate, Harm, LineBreak, Rank, line_break},
    draft::{Cut, Draft},
    repair::{Repair, repair},
    search::Search,
    settings::Settings,
    syntax::{Kind, Span},
};
use crate::markup::{Rendered, is_invisible};

/// A piece is a scrap if this many times its content would fit one message.
const SCRAPS_IN_A_PIECE: usize = 4;

/// A piece is a crumb if this many like it would fit one message.
const CRUMBS_IN_A_PIECE: usize = 32;

/// Why a cut cannot be made.
pub(super) enum Unfit {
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
        let met_misreading = Cell::new(false);
        let mut search = Search::new(self, spans, bounds, &met_misreading);
        // Whole lines of code and whole rows matter more than the trimmings around them.
        let trimmed = [
            (Repair::Full, true),
            (Repair::Lean, true),
            (Repair::Lean, false),
        ]
        .into_iter()
        .filter(|_| !self.would_close_its_fence())
        .find_map(|(level, whole_lines)| search.run(level, whole_lines));

        // Trimmings that leave room for only a scrap are given up, if that makes it twice as long.
        let taken = |choice: &Choice| self.content_length(choice.cut);
        let is_scrap = |choice: &Choice| {
            // Whole words of a label are worth their address.
            let is_label = choice.open.iter().any(Span::is_link)
                && self.text[choice.cut.end..].starts_with(' ');
            choice.cut.splits_line
                && !is_label
                && taken(choice) * SCRAPS_IN_A_PIECE < self.settings.limit
        };
        let repaired = if trimmed.as_ref().is_none_or(is_scrap) {
            let spans: Vec<_> = spans.iter().cloned().map(Span::link_as_text).collect();
            let least =
                Search::new(self, &spans, bounds, &met_misreading).run(Repair::Least, false);
            let to_beat = trimmed.as_ref().map_or(0, |scrap| 2 * taken(scrap));
            least.filter(|least| taken(least) >= to_beat).or(trimmed)
        } else {
            trimmed
        };

        // Where every longer piece would be misread, a line could fall into thousands of messages.
        let is_crumb = |Choice { cut, .. }: &Choice| {
            let is_short = cut.end * CRUMBS_IN_A_PIECE < bounds.reach;
            met_misreading.get() && cut.line == 0 && cut.splits_line && is_short
        };
        repaired
            .filter(|choice| !is_crumb(choice))
            .unwrap_or_else(|| self.fragment(spans, bounds.reach))
    }

    /// How much of a message the text before `cut` takes, apart from margins and fences.
    fn content_length(&self, cut: Cut) -> usize {
        let lines = self.draft.lines[..=cut.line].iter();
        lines
            .filter(|line| !line.kind.is_syntax())
            .map(|line| &self.text[line.body..line.end.min(cut.end)])
            .map(|content| self.settings.format.length(content))
            .sum()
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

    pub(super) fn make(
        &self,
        cut: Cut,
        spans: Option<&[Span]>,
        level: Repair,
    ) -> Result<Choice, Unfit> {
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
                let message = settings
                    .format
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

/// The spans that go on past `at`, outermost first.
pub(super) fn open_at(spans: &[Span], at: usize) -> Vec<Span> {
    let mut open: Vec<_> = spans
        .iter()
        .filter(|span| span.is_open_at(at))
        .cloned()
        .collect();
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
