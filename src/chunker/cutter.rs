//! Deciding when to cut.
//!
//! The text is looked at only up to certain stops: the end of a line, the end of a sentence where
//! those count, and lengths worked out at earlier stops. All of them follow from the text alone,
//! so the pieces cannot depend on how it arrived.

use super::{
    Break,
    boundaries::{char_end, sentence_ends},
    breaks::{Breaks, Candidate, Harm, LineBreak, Rank, line_break},
    choice::{Bounds, Choice, Chooser},
    draft::Draft,
    repair::Repair,
    ruler::Ruler,
    settings::Settings,
    syntax::{Kind, Span},
};

/// How many times a draft is studied in vain before the studies are spaced out.
const FREE_STUDIES: usize = 12;

/// Reads one text. Positions count bytes from the start of the piece in the making.
#[derive(Clone, Debug)]
pub(super) struct Cutter {
    draft: Draft,
    /// The last stop.
    seen: usize,
    /// How far the search for the next stop has come.
    searched: usize,
    piece: Progress,
}

/// What is known about the piece in the making.
#[derive(Clone, Debug)]
struct Progress {
    min: Ruler,
    /// The most text that the piece could cover.
    window: Ruler,
    widened: bool,
    /// Set once the piece is known to be full, to where it ends at the latest.
    reach: Option<usize>,
    /// The lines before this one have no break to take early.
    examined: usize,
    /// The next stop, unless a line ends sooner.
    due: usize,
    futile_studies: usize,
    next_study: usize,
}

impl Progress {
    fn new(settings: &Settings) -> Self {
        Self {
            min: Ruler::new(settings.min.unwrap_or(0)),
            window: Ruler::new(settings.max_source.min(settings.limit + settings.limit / 8)),
            widened: false,
            reach: None,
            examined: 0,
            due: settings.limit + 1,
            futile_studies: 0,
            next_study: 0,
        }
    }

    /// Studying spans reads the whole draft, so doing it at every stop would take quadratic time.
    fn may_study(&self, seen: usize) -> bool {
        self.futile_studies < FREE_STUDIES || seen >= self.next_study
    }

    fn studied_in_vain(&mut self, seen: usize) {
        self.futile_studies += 1;
        self.next_study = seen + seen / 8 + 1;
    }
}

impl Cutter {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            draft: Draft::default(),
            seen: 0,
            searched: 0,
            piece: Progress::new(settings),
        }
    }

    /// Whether `text` has no stop that is still to be looked at, as is so after most deltas.
    #[inline]
    pub(super) fn skim(&mut self, text: &[u8], settings: &Settings) -> bool {
        let is_idle = text.len() < self.piece.due
            && text.len().wrapping_sub(self.searched) <= 16
            && self.searched > self.seen
            && settings.preference != Break::Sentence
            && !text[self.searched..].contains(&b'\n');
        if is_idle {
            self.searched = text.len();
        }
        is_idle
    }

    /// Finds the next cut in `text`, which is `complete` if no more will follow. The caller must
    /// then drop the text before the cut.
    pub(super) fn cut(
        &mut self,
        text: &str,
        complete: bool,
        settings: &Settings,
    ) -> Option<Choice> {
        // A stop is new after a cut, and else only once the search has moved to it.
        let mut at_stop = self.searched == self.seen && self.piece.due == 0;
        loop {
            if at_stop && let Some(mut choice) = self.decide(&text[..self.seen], settings) {
                self.draft
                    .remove(text, choice.cut, std::mem::take(&mut choice.open));
                self.seen -= choice.cut.next;
                self.searched = self.seen;
                self.piece = Progress {
                    due: 0,
                    ..Progress::new(settings)
                };
                return Some(choice);
            }
            at_stop = self.advance(text, complete, settings);
            if !at_stop {
                return None;
            }
        }
    }

    /// Moves on to the next stop, if `text` goes that far.
    fn advance(&mut self, text: &str, complete: bool, settings: &Settings) -> bool {
        if self.draft.ended {
            return false;
        }
        let due = char_end(text, self.piece.due);
        let newline = memchr::memchr(b'\n', &text.as_bytes()[self.searched..due]);
        let line_end = newline.map(|at| self.searched + at);
        if let Some(stop) = self.sentence_stop(&text[..line_end.unwrap_or(due)], settings) {
            self.seen = stop;
        } else if let Some(line_end) = line_end {
            self.seen = line_end + 1;
            self.draft.end_line(&text[..self.seen], settings);
        } else if self.piece.due <= text.len() {
            self.seen = due;
        } else if complete {
            self.seen = text.len();
            self.draft.end_line(text, settings);
            self.draft.ended = true;
        } else {
            self.searched = text.len();
            return false;
        }
        self.searched = self.seen;
        true
    }

    /// The end of the character that shows the next sentence to have ended.
    fn sentence_stop(&self, text: &str, settings: &Settings) -> Option<usize> {
        let min = settings
            .min
            .filter(|_| settings.preference == Break::Sentence)?;
        let from = char_end(text, self.searched.max(min));
        sentence_ends(text, from)
            .next()
            .map(|end| char_end(text, end + 1))
    }

    /// Cuts `text`, which ends at a stop, or else sets the next stop.
    fn decide(&mut self, text: &str, settings: &Settings) -> Option<Choice> {
        loop {
            let window = self.piece.window.end(text).filter(|&end| end < text.len());
            let is_full = window.is_some() || self.piece.reach.is_some() || self.draft.ended;
            let overdue = window.is_some_and(|end| text.len() - end > settings.lookahead_bytes());
            let by_sentence = settings.preference == Break::Sentence && settings.min.is_some();
            let may_study = self.piece.may_study(text.len()) || self.draft.ended || overdue;
            let is_read = ((is_full || by_sentence) && may_study)
                && self.draft.peek_line(text, settings, overdue);

            if let Some(cut) = self.draft.leading_blank(text) {
                let open = self.draft.carried.clone();
                return Some(Choice {
                    cut,
                    message: None,
                    open,
                });
            }
            if self.piece.reach.is_none() {
                let early = self.cut_early(text, window.unwrap_or(text.len()), may_study, settings);
                if early.is_some() {
                    return early;
                }
            }
            let reach = match (self.piece.reach, window) {
                (Some(reach), _) => reach,
                (None, Some(end)) => end,
                (None, None) if self.draft.ended && !self.draft.lines.is_empty() => text.len(),
                (None, None) => {
                    self.piece.due = self.piece.window.earliest_end().max(text.len()) + 1;
                    return None;
                }
            };
            // A cut that was found to be too long has been read to its end.
            let is_known = self.piece.reach.is_some() || self.draft.ended || overdue;
            if is_known || (is_read && !text[reach..].trim_start().is_empty()) {
                if window.is_some()
                    && self.piece.reach.is_none()
                    && self.widen(text, reach, settings)
                {
                    continue;
                }
                if let Some(choice) = self.cut_late(text, reach, overdue, settings) {
                    return Some(choice);
                }
            }
            if may_study {
                self.piece.studied_in_vain(text.len());
            }
            self.piece.due = text.len() + 1 + (text.len() - reach) / 2;
            return None;
        }
    }

    /// Takes the first preferred break past the minimum, once it is certain.
    fn cut_early(
        &mut self,
        text: &str,
        reach: usize,
        may_study: bool,
        settings: &Settings,
    ) -> Option<Choice> {
        let min = settings.min.and_then(|_| self.piece.min.end(text));
        if min.is_none() && !settings.each_paragraph {
            return None;
        }
        let (draft, min) = (&self.draft, min.unwrap_or(usize::MAX));
        let preferred = Rank::from(settings.preference);
        let is_wanted = |found: &Candidate| {
            found.harm == Harm::None
                && ((found.rank <= preferred && found.cut.end >= min)
                    || (found.rank == Rank::Paragraph && settings.each_paragraph))
        };
        let mut study: Option<(Breaks, Option<usize>)> = None;
        let mut found = Vec::new();
        let wanted = loop {
            let index = self.piece.examined;
            let Some(line) = draft.lines.get(index).filter(|line| line.start <= reach) else {
                break None;
            };
            let next = draft.lines.get(index + 1).map(|next| next.kind);
            let by_line = preferred > Rank::Paragraph && line.end >= min;
            if by_line || next == Some(Kind::Blank) {
                let line_break = line_break(text, draft, index, settings);
                let by_sentence = by_line && preferred == Rank::Sentence && !line.kind.is_code();
                if by_sentence || (by_line && matches!(line_break, LineBreak::Soft(_))) {
                    if !may_study {
                        break None;
                    }
                    let (breaks, undecided) = study.get_or_insert_with(|| {
                        let scan = draft.spans(text, index, reach, settings);
                        let breaks =
                            Breaks::new(text, draft, settings, &scan.spans, reach, usize::MAX);
                        (breaks, scan.undecided)
                    });
                    found.clear();
                    if by_sentence {
                        breaks.within_line(index, Rank::Sentence, &mut found);
                    }
                    found.extend(breaks.after_line(index));
                    if let Some(&first) = found.iter().find(|found| is_wanted(found)) {
                        break undecided
                            .is_none_or(|at| first.cut.end <= at)
                            .then_some(first);
                    }
                }
                match line_break {
                    LineBreak::Hard(found) if is_wanted(&found) => break Some(found),
                    LineBreak::Unknown(_) => break None,
                    _ => {}
                }
            }
            if next.is_none() {
                break None;
            }
            self.piece.examined += 1;
        };
        let Some(Candidate { cut, .. }) = wanted.filter(|found| found.cut.end <= reach) else {
            if study.is_some() {
                self.piece.studied_in_vain(text.len());
            }
            return None;
        };
        let choice = Chooser {
            text,
            draft,
            settings,
        }
        .attempt(cut, &draft.carried, Repair::Full);
        if choice.is_none() {
            self.piece.reach = Some(cut.end);
        }
        choice
    }

    /// Lets the piece cover more text, if what it covers may come out shorter than it is.
    fn widen(&mut self, text: &str, reach: usize, settings: &Settings) -> bool {
        let window = &mut self.piece.window;
        if let (false, Some(first)) = (self.piece.widened, self.draft.lines.first()) {
            self.piece.widened = true;
            // Indentation can be dropped, and the lines of a fence shortened.
            let opener = if first.kind == Kind::FenceOpen {
                first.end
            } else {
                0
            };
            let spare =
                first.fence().map_or(0, |fence| fence.len + first.body) + first.body + opener;
            if spare > settings.limit / 8 {
                window.extend(spare);
                return true;
            }
        }
        if window.units() >= settings.max_source {
            return false;
        }
        // The last word may be the address of a link, which would count until it is closed.
        let words = &text[..text[..reach].rfind([' ', '\n']).unwrap_or(reach)];
        let fits = settings.format.rendered_length(words, settings.markdown) <= settings.limit;
        if fits {
            window.extend((window.units() / 8 + 1).min(settings.max_source - window.units()));
        }
        fits
    }

    /// Takes the best break before `reach`, unless a span that starts there may still close.
    fn cut_late(
        &mut self,
        text: &str,
        reach: usize,
        overdue: bool,
        settings: &Settings,
    ) -> Option<Choice> {
        let bounds = Bounds {
            min: self.piece.min.end(text).unwrap_or(0),
            reach,
            room: self.piece.window.units(),
        };
        let chooser = Chooser {
            text,
            draft: &self.draft,
            settings,
        };
        chooser.last_paragraph(bounds).or_else(|| {
            let scan = self.draft.spans(text, 0, reach, settings);
            let spans: &[Span] = &scan.spans;
            (overdue || scan.undecided.is_none_or(|at| at >= reach))
                .then(|| chooser.best(spans, bounds))
        })
    }
}
