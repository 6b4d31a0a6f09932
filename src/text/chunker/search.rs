//! Tries the breaks in order, from the least damage to the most.

use super::{
    breaks::Breaks,
    choice::{BadCut, Bounds, Choice, Chooser, last_that_fits},
    damage::{Candidate, Damage, Rank},
    outline::Cut,
    repair::Repair,
    syntax::{Kind, Span},
};

/// Lists the breaks of a rank only when it needs them.
pub(super) struct Search<'a> {
    chooser: Chooser<'a>,
    spans: &'a [Span],
    breaks: Breaks<'a>,
    found: Vec<Candidate>,
    /// The worst rank in `found`. Paragraph breaks are listed with newlines, so it means none.
    listed: Rank,
    bounds: Bounds,
    /// Whether a cut was turned down because its piece would be misread.
    pub(super) was_misread: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(chooser: Chooser<'a>, spans: &'a [Span], bounds: Bounds) -> Self {
        let Chooser {
            text,
            outline,
            settings,
        } = chooser;
        let fits = |span: &str| settings.fits(span);
        Self {
            chooser,
            spans,
            breaks: Breaks::new(text, outline, settings, spans, bounds.reach, fits),
            found: Vec::new(),
            listed: Rank::Paragraph,
            bounds,
            was_misread: false,
        }
    }

    /// The best cut that fits with this `level` of repair, perhaps only between `whole_lines`.
    pub(super) fn run(&mut self, level: Repair, whole_lines: bool) -> Option<Choice> {
        use Rank::*;
        let preferred = Rank::from(self.chooser.settings.preference);
        let words: &[Rank] = &[Paragraph, Newline, Sentence, Word][preferred as usize..];
        let tiers = [
            (Damage::None, words),
            (Damage::NeedsEscape, words),
            (Damage::None, &[Grapheme]),
            (Damage::Unnests, words),
            (Damage::Unnests, &[Grapheme]),
            (Damage::EndsInBold, words),
            (Damage::Strands, words),
            (Damage::Strands, &[Grapheme]),
            (Damage::Splits, words),
            (Damage::Splits, &[Grapheme]),
            (Damage::SplitsNested, words),
            (Damage::SplitsNested, &[Grapheme]),
        ];
        let lines = &self.chooser.outline.lines;
        let is_unsplittable = |line: usize| {
            let kind = lines[line].kind;
            whole_lines && (kind.is_code() || kind.has_cells())
        };
        // If the piece starts with code or a row, only a cut between lines can do, so list no
        // others.
        let has_prose = !is_unsplittable(0) && lines[0].kind != Kind::FenceOpen;
        let mut too_long = usize::MAX;
        for (damage, ranks) in tiers {
            // If lead-ins must end the piece, they at least stay together.
            let best = match damage {
                Damage::EndsInBold | Damage::Strands => preferred.max(Newline),
                _ => preferred,
            };
            for min in [self.bounds.min, 0] {
                for &rank in ranks {
                    self.list(if has_prose || !whole_lines {
                        rank
                    } else {
                        Newline
                    });
                    let mut cuts: Vec<Cut> = self
                        .found
                        .iter()
                        .filter(|found| found.rank.max(best) == rank && found.damage <= damage)
                        .map(|found| found.cut)
                        .filter(|cut| (min.max(self.bounds.floor)..too_long).contains(&cut.end))
                        .filter(|cut| !(cut.splits_line && is_unsplittable(cut.line)))
                        .collect();
                    cuts.sort_by_key(|cut| cut.end);
                    let guess =
                        (self.bounds.guess).map(|at| cuts.partition_point(|cut| cut.next < at));
                    if let Some(choice) =
                        last_that_fits(&cuts, guess, |cut| self.attempt(*cut, level))
                    {
                        return Some(choice);
                    }
                    too_long = cuts.first().map_or(too_long, |cut| cut.end);
                }
            }
        }
        None
    }

    fn attempt(&mut self, cut: Cut, level: Repair) -> Option<Choice> {
        let made = self.chooser.make(cut, Some(self.spans), level);
        self.was_misread |= matches!(made, Err(BadCut::Misread));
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
