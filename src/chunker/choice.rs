//! Choosing among the breaks of a draft, by trying what fits.

use super::{
    boundaries,
    breaks::{Breaks, Candidate, Harm, LineBreak, Rank, line_break},
    draft::{Cut, Draft},
    repair::{Repair, repair},
    settings::Settings,
    syntax::{Kind, Span, SpanKind},
};
use crate::markup::Rendered;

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
    /// The length of `..reach` in UTF-16 units.
    pub(super) room: usize,
}

impl Chooser<'_> {
    /// The last break of the best kind that fits. If it `may_wait`, there is none while a span
    /// that starts within the bounds may still close.
    pub(super) fn last_break(&self, bounds: Bounds, may_wait: bool) -> Option<Choice> {
        self.last_paragraph(bounds).or_else(|| {
            let scan = self.draft.spans(self.text, 0, bounds.reach, self.settings);
            let waits = may_wait && scan.undecided.is_some_and(|at| at < bounds.reach);
            (!waits).then(|| self.best(&scan.spans, bounds))
        })
    }

    /// The last paragraph break past the minimum. Most cuts are this one, and it needs no spans.
    fn last_paragraph(&self, bounds: Bounds) -> Option<Choice> {
        let lines = &self.draft.lines;
        let candidate = (0..lines.len())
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
            .find(|found| found.rank == Rank::Paragraph && found.cut.end <= bounds.reach)?;
        let is_last = self.draft.ended && candidate.cut.next == self.text.len();
        let is_preferred = Rank::from(self.settings.preference) == Rank::Paragraph;
        let is_best = is_last || (is_preferred && candidate.cut.end >= bounds.min);
        is_best.then(|| self.attempt(candidate.cut, &[], Repair::Full))?
    }

    /// The best cut that fits. There always is one.
    fn best(&self, spans: &[Span], bounds: Bounds) -> Choice {
        let Self {
            text,
            draft,
            settings,
        } = *self;
        let breaks = Breaks::new(text, draft, settings, spans, bounds.reach, bounds.room);
        let mut search = Search {
            chooser: self,
            spans,
            breaks,
            found: Vec::new(),
            listed: Rank::Paragraph,
            min: bounds.min,
        };
        // Whole lines of code and whole rows matter more than the trimmings around them.
        [
            (Repair::Full, true),
            (Repair::Lean, true),
            (Repair::Lean, false),
            (Repair::Least, false),
        ]
        .into_iter()
        .find_map(|(level, whole_lines)| search.run(level, whole_lines))
        .unwrap_or_else(|| self.unrepaired(bounds.reach))
    }

    /// Makes the piece that ends at `cut`, if it fits.
    pub(super) fn attempt(&self, cut: Cut, spans: &[Span], level: Repair) -> Option<Choice> {
        let Self {
            text,
            draft,
            settings,
        } = *self;
        let is_open = |span: &&Span| {
            span.kind != SpanKind::Plain && span.outer.start < cut.end && cut.end < span.outer.end
        };
        let mut open: Vec<Span> = spans.iter().filter(is_open).cloned().collect();
        open.sort_by_key(|span| std::cmp::Reverse(span.outer.end));

        let shows_nothing = draft.lines[..=cut.line].iter().all(|line| {
            let content = &text[line.body..line.end.min(cut.end)];
            !line.opens_container() && content.chars().all(is_invisible)
        });
        let message = if shows_nothing {
            None
        } else if settings.markdown {
            let markdown = repair(text, draft, cut, &open, level, settings)?;
            // A backslash that broke the line may have been all there was.
            match markdown.chars().all(is_invisible) {
                true => None,
                false => Some(settings.format.fit_markdown(markdown, settings.limit)?),
            }
        } else {
            let plain = text[..cut.end].trim_end_matches([' ', '\t']);
            Some(settings.format.fit_literal(plain, settings.limit)?)
        };
        Some(Choice { cut, message, open })
    }

    /// Cuts the first line as plain text, for when not even the least repair leaves room.
    fn unrepaired(&self, reach: usize) -> Choice {
        let Settings { format, limit, .. } = self.settings;
        let line = &self.draft.lines[0];
        let text = &self.text[..line.end];
        let complete = self.draft.is_complete(0);
        let choice = |end: usize, message: Option<Rendered>| {
            let mut cut = Cut::inside(0, end);
            if complete && end == line.end {
                (cut.next, cut.splits_line) = (line.next, false);
            }
            Choice {
                message,
                ..Choice::blank(cut, self.draft)
            }
        };
        let indent = text.len() - text.trim_start().len();
        let Some(first) = text[indent..].chars().next() else {
            let mut blank = choice(line.end, None);
            blank.cut.next = line.next;
            return blank;
        };
        // The last space may be the base of an accent.
        if indent > usize::from(text[..indent].ends_with(' ')) {
            return choice(indent, None);
        }
        let longest = |ends: &mut dyn Iterator<Item = usize>| {
            let ends = ends
                .chain(complete.then_some(text.len()))
                .take_while(|&end| end <= reach);
            let ends: Vec<usize> = ends.filter(|&end| end > indent).collect();
            last_that_fits(&ends, |&end| {
                Some(choice(
                    end,
                    Some(format.fit_literal(text[..end].trim(), *limit)?),
                ))
            })
        };
        longest(&mut boundaries::cluster_ends(text))
            .or_else(|| longest(&mut text.char_indices().map(|(at, _)| at)))
            .unwrap_or_else(|| {
                // Only a format of the user's own can make one character exceed the limit.
                let end = indent + first.len_utf8();
                choice(end, format.fit_literal(&text[indent..end], usize::MAX))
            })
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
        ];
        let lines = &self.chooser.draft.lines;
        let is_unsplittable = |line: usize| {
            let kind = lines[line].kind;
            whole_lines && (kind.is_code() || matches!(kind, Kind::Header | Kind::Row))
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
                    let attempt = |cut: &Cut| self.chooser.attempt(*cut, self.spans, level);
                    if let Some(choice) = last_that_fits(&cuts, attempt) {
                        return Some(choice);
                    }
                    too_long = cuts.first().map_or(too_long, |cut| cut.end);
                }
            }
        }
        None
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

/// A message of only these looks empty, and a platform may refuse it.
fn is_invisible(c: char) -> bool {
    c.is_whitespace()
        || matches!(
            c,
            '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{2060}' | '\u{FEFF}'
        )
}

/// Searches `options`, of which the earlier ones fit. The answer is mostly near the end, so the
/// search starts there, with steps that double.
fn last_that_fits<T>(mut options: &[T], attempt: impl Fn(&T) -> Option<Choice>) -> Option<Choice> {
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
