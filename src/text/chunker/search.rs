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
    /// For each line, the damage of any cut inside it, and the worst rank of it that is in `found`.
    listed: Vec<(Damage, Rank)>,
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
        let breaks = Breaks::new(text, outline, settings, spans, bounds.reach, fits);
        Self {
            chooser,
            spans,
            found: breaks.between_lines(),
            listed: Vec::new(),
            breaks,
            bounds,
            was_misread: false,
        }
    }

    /// The best cut that fits with this `level` of repair, perhaps only between `whole_lines`.
    pub(super) fn run(&mut self, level: Repair, whole_lines: bool) -> Option<Choice> {
        use Rank::*;
        let Chooser {
            outline, settings, ..
        } = self.chooser;
        let preferred = Rank::from(settings.preference);
        let words: &[Rank] = &[Paragraph, Newline, Sentence, Word][preferred as usize..];
        let tiers = [
            (Damage::None, words),
            (Damage::NeedsEscape, words),
            (Damage::None, &[Grapheme]),
            (Damage::Unnests, words),
            (Damage::Unnests, &[Grapheme]),
            (Damage::EndsInDivider, words),
            (Damage::Strands, words),
            (Damage::Strands, &[Grapheme]),
            (Damage::Splits, words),
            (Damage::Splits, &[Grapheme]),
            (Damage::SplitsNested, words),
            (Damage::SplitsNested, &[Grapheme]),
        ];
        let harmless = tiers.partition_point(|&(damage, _)| damage <= Damage::Unnests);
        // The indentation of an item matters less than what its lead-in introduces.
        let first = &outline.lines[0];
        let may_squeeze = level == Repair::Full
            && settings.format.is_rendered()
            && first.kind == Kind::Text
            && first.opens_container();
        if may_squeeze {
            let mut levels = [Repair::Full, Repair::Reduced].into_iter();
            let found = levels.find_map(|level| self.among(&tiers[..harmless], level, whole_lines));
            return found.or_else(|| self.among(&tiers[harmless..], level, whole_lines));
        }
        self.among(&tiers, level, whole_lines)
    }

    /// The last cut that fits after a field of a record, or a sentence in one.
    pub(super) fn between_fields(&mut self) -> Option<Choice> {
        self.among(&[(Damage::Splits, &[Rank::Sentence])], Repair::Full, false)
    }

    /// The last cut that fits, of the first of `tiers` that has one.
    fn among(
        &mut self,
        tiers: &[(Damage, &[Rank])],
        level: Repair,
        whole_lines: bool,
    ) -> Option<Choice> {
        use Rank::*;
        let preferred = Rank::from(self.chooser.settings.preference);
        let lines = &self.chooser.outline.lines;
        let is_unsplittable = |line: usize| {
            let kind = lines[line].kind;
            whole_lines && (kind.is_code() || kind.has_cells())
        };
        // If the piece starts with code or a row, only a cut between lines can do, so list no
        // others.
        let has_prose = !is_unsplittable(0) && lines[0].kind != Kind::FenceOpen;
        let mut too_long = usize::MAX;
        for &(damage, ranks) in tiers {
            // If lead-ins must end the piece, they at least stay together.
            let best = match damage {
                Damage::EndsInDivider | Damage::Strands => preferred.max(Newline),
                _ => preferred,
            };
            for min in [self.bounds.min, 0] {
                for &rank in ranks {
                    if has_prose || !whole_lines {
                        self.list(rank, damage);
                    }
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
        let made = self
            .chooser
            .make(cut, Some(self.spans), &self.breaks.as_source, level);
        self.was_misread |= matches!(made, Err(BadCut::Misread));
        made.ok()
    }

    /// Adds the breaks down to the rank `worst` that are inside lines, where they could do no more
    /// than `damage`.
    fn list(&mut self, worst: Rank, damage: Damage) {
        if worst <= Rank::Newline {
            return;
        }
        let unlisted = |index| (self.breaks.damage_within(index), Rank::Newline);
        (self.listed).extend((self.listed.len()..self.breaks.lines()).map(unlisted));
        for (index, (least, listed)) in self.listed.iter_mut().enumerate() {
            for rank in [Rank::Sentence, Rank::Word, Rank::Grapheme] {
                if *least <= damage && *listed < rank && rank <= worst {
                    self.breaks.within_line(index, rank, &mut self.found);
                    *listed = rank;
                }
            }
        }
    }
}
