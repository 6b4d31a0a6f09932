//! Choosing where to end a piece that is full.

use super::{
    choice::{Bounds, Choice, Chooser, last_that_fits},
    damage::{Candidate, Damage, Rank},
    line_break::{LineBreak, line_break},
    outline::{Cut, ends_in_unfenced_code},
    repair::Repair,
    search::Search,
    syntax::{Kind, Line, Span},
    unfenced::awaits_line_end,
};

/// A piece is too short if this many times its content would fit one message.
const TOO_SHORT_RATIO: usize = 4;

/// A piece is tiny if this many like it would fit one message.
const TINY_RATIO: usize = 32;

impl Chooser<'_> {
    /// The last break of the best kind that fits. If it `may_wait`, there is none while a span
    /// that starts within the bounds may still close, or a run of blank lines of code may go on.
    pub(super) fn last_break(&self, bounds: Bounds, may_wait: bool) -> Option<Choice> {
        let choice = self.last_paragraph(bounds).or_else(|| {
            let scan = self
                .outline
                .spans(self.text, 0, bounds.reach, self.settings);
            let waits = may_wait
                && (scan.undecided.is_some_and(|at| at < bounds.reach)
                    || self.outline.ends_in_gap(self.text, bounds.reach)
                    || self.may_end_in_header(bounds.reach)
                    || (self.settings.format.is_rendered()
                        && self.settings.markdown
                        && awaits_line_end(self.text, self.outline, bounds.reach)));
            if waits {
                return None;
            }
            // A block that must be cut anyway starts in the message that introduces it.
            if let Some(first) = self.outline.introduced_block(self.text)
                && !self.block_fits(first, may_wait)?
                && let Some(choice) = self.start_of_block(first, &scan.spans, bounds)
            {
                return Some(choice);
            }
            Some(self.best(&scan.spans, bounds))
        })?;
        Some(
            self.with_wide_rule(choice.cut, bounds.reach)
                .unwrap_or(choice),
        )
    }

    /// The best cut in the code or the table that starts at the line `first`.
    fn start_of_block(&self, first: usize, spans: &[Span], bounds: Bounds) -> Option<Choice> {
        let block = &self.outline.lines[first..];
        let search = |floor| Search::new(*self, spans, Bounds { floor, ..bounds });
        search(block[0].start).run(Repair::Full, true).or_else(|| {
            // So does a row that must be cut, since it is shown as a record.
            let row = block.get(2).filter(|row| row.kind == Kind::Row)?;
            let alone = [row.header()?, row.content(self.text)].join("\n");
            let must_be_cut = self.settings.format.is_rendered() && !self.settings.fits(&alone);
            must_be_cut.then(|| search(row.body).between_fields())?
        })
    }

    /// The piece that ends at `cut` with the wide rule below it, if there is one and it fits.
    fn with_wide_rule(&self, cut: Cut, reach: usize) -> Option<Choice> {
        let Self {
            text,
            outline,
            settings,
        } = *self;
        let rule = outline.next_index(cut.line).filter(|&next| {
            !cut.splits_line
                && outline.is_wide_rule(text, next, settings)
                && !outline.is_lead_in(text, cut.line)
        })?;
        match line_break(text, outline, rule, settings) {
            LineBreak::Soft(found) | LineBreak::Hard(found)
                if found.damage <= Damage::Strands && found.cut.end <= reach =>
            {
                let spans = outline.spans(text, 0, found.cut.end, settings).spans;
                self.attempt(found.cut, Some(&spans), Repair::Full)
            }
            _ => None,
        }
    }

    /// Whether the line to come may show that `reach` is in the header of a table.
    fn may_end_in_header(&self, reach: usize) -> bool {
        self.outline.lines.last().is_some_and(|last| {
            let starts_like_row = last.content(self.text).starts_with('|');
            self.settings.markdown
                && last.kind.is_paragraph()
                && last.start < reach
                && starts_like_row
        })
    }

    /// Whether one piece could hold the code or the table that starts at the line `first`. If it
    /// `may_wait`, there is no answer while the block fits and may go on.
    fn block_fits(&self, first: usize, may_wait: bool) -> Option<bool> {
        let (opening, below) = self.outline.lines[first..].split_first()?;
        // That is more of the code above it, and no block of its own.
        let above = &self.outline.lines[..first];
        if opening.kind == Kind::Indented && ends_in_unfenced_code(self.text, above) == Some(true) {
            return Some(false);
        }
        let goes_on = |line: &&Line| match opening.kind {
            Kind::FenceOpen => matches!(line.kind, Kind::Fenced | Kind::FenceClose),
            Kind::Header => matches!(line.kind, Kind::Delimiter | Kind::Row),
            _ => matches!(line.kind, Kind::Indented | Kind::Blank),
        };
        let count = below.iter().take_while(goes_on).count();
        let mut block = String::new();
        for line in &self.outline.lines[first..=first + count] {
            let margin = if line.kind == Kind::Indented {
                "    "
            } else {
                ""
            };
            block.extend([margin, line.content(self.text), "\n"]);
        }
        let fits = self.settings.fits(block.trim_end());
        (!(fits && may_wait && count == below.len())).then_some(fits)
    }

    /// The last paragraph break past the minimum. Most cuts are this one, and it needs no spans.
    fn last_paragraph(&self, bounds: Bounds) -> Option<Choice> {
        let lines = &self.outline.lines;
        let mut found = (0..lines.len())
            .rev()
            .filter(|&index| {
                lines
                    .get(index + 1)
                    .is_none_or(|next| next.kind == Kind::Blank)
            })
            .filter_map(
                |index| match line_break(self.text, self.outline, index, self.settings) {
                    LineBreak::Hard(found) if found.damage == Damage::None => Some(found),
                    _ => None,
                },
            )
            .filter(|found| found.rank == Rank::Paragraph && found.cut.end <= bounds.reach);
        let is_preferred = Rank::from(self.settings.preference) == Rank::Paragraph;
        let is_best = |Candidate { cut, .. }: &Candidate| {
            let is_last = self.outline.ended && cut.next == self.text.len();
            is_last || (is_preferred && cut.end >= bounds.min)
        };
        let attempt = |found: &Candidate| self.attempt(found.cut, None, Repair::Full);
        attempt(&found.next().filter(is_best)?).or_else(|| {
            let mut earlier: Vec<_> = found.take_while(is_best).collect();
            earlier.reverse();
            let guess = bounds
                .guess
                .map(|at| earlier.partition_point(|it| it.cut.next < at));
            last_that_fits(&earlier, guess, attempt)
        })
    }

    /// The best cut that fits. There always is one.
    fn best(&self, spans: &[Span], bounds: Bounds) -> Choice {
        let mut search = Search::new(*self, spans, bounds);
        // Prefer to drop repeated markup over splitting a line of code or a row.
        let with_context = [
            (Repair::Full, true),
            (Repair::Reduced, true),
            (Repair::Reduced, false),
        ]
        .into_iter()
        .filter(|_| !self.would_close_its_fence())
        .find_map(|(level, whole_lines)| search.run(level, whole_lines));

        // If repeated markup leaves under a quarter of the limit for content, retry with minimal
        // markup. Keep that if it fits twice as much.
        let taken = |choice: &Choice| self.content_length(choice.cut);
        let is_too_short = |choice: &Choice| {
            // A cut between the words of a link's label keeps the link, however short the piece.
            let is_label = choice.open.iter().any(Span::is_link)
                && self.text[choice.cut.end..].starts_with(' ');
            // And one between two cells keeps their headers.
            let is_cell = self.settings.format.is_rendered()
                && self.outline.lines[choice.cut.line].kind == Kind::Row
                && self.text[choice.cut.end..].starts_with('|');
            choice.cut.splits_line
                && !is_label
                && !is_cell
                && taken(choice) * TOO_SHORT_RATIO < self.settings.limit
        };
        let repaired = if with_context.as_ref().is_none_or(is_too_short) {
            let spans: Vec<_> = spans.iter().cloned().map(Span::link_as_text).collect();
            let mut second = Search::new(*self, &spans, bounds);
            let minimal = second.run(Repair::Minimal, false);
            search.was_misread |= second.was_misread;
            let to_beat = with_context.as_ref().map_or(0, |short| 2 * taken(short));
            minimal
                .filter(|minimal| taken(minimal) >= to_beat)
                .or(with_context)
        } else {
            with_context
        };

        // If every longer piece would be misread, one line could become thousands of tiny messages.
        // Write it as escaped fragments instead.
        let is_tiny = |Choice { cut, .. }: &Choice| {
            let is_short = cut.end * TINY_RATIO < bounds.reach;
            search.was_misread && cut.line == 0 && cut.splits_line && is_short
        };
        repaired
            .filter(|choice| !is_tiny(choice))
            .unwrap_or_else(|| self.fragment(spans, bounds.reach))
    }

    /// How much of a message the text before `cut` takes, apart from margins and fences.
    fn content_length(&self, cut: Cut) -> usize {
        let lines = self.outline.lines[..=cut.line].iter();
        lines
            .filter(|line| !line.kind.is_syntax())
            .map(|line| &self.text[line.body..line.end.min(cut.end)])
            .map(|content| self.settings.format.length(content))
            .sum()
    }

    /// Whether the first line is code that, once cut, would read as the end of its fence. Each
    /// piece could then hold only a few of its marks, unless the piece is fenced with the other
    /// mark.
    fn would_close_its_fence(&self) -> bool {
        let first = &self.outline.lines[0];
        let (Kind::Fenced, Some(fence)) = (first.kind, first.fence()) else {
            return false;
        };
        let code = first.content(self.text).trim_start();
        let rest = code.trim_start_matches(char::from(fence.mark));
        let marks = code.len() - rest.len();
        marks >= fence.len && marks > self.settings.limit / 2
    }
}
