//! Deciding when to cut.
//!
//! The text is looked at only up to checkpoints: the end of a line, the end of a sentence where
//! those count, and lengths worked out at earlier checkpoints. All of them follow from the text
//! alone, so the pieces cannot depend on how it arrived.

use super::{
    boundaries::{char_end, sentence_ends},
    choice::{Bounds, Choice, Chooser},
    early::first_certain_break,
    outline::Outline,
    progress::Progress,
    repair::Repair,
    settings::Settings,
};

/// Up to this many new bytes are searched in place. More are left to the full search.
const MAX_SKIM: usize = 16;

/// Reads one text. Positions count bytes from the start of the next piece.
#[derive(Clone, Debug)]
pub(super) struct Cutter {
    outline: Outline,
    piece: Progress,
    /// The length of the last piece, if it was cut because it was full.
    last_full: Option<usize>,
    /// The last checkpoint.
    seen: usize,
    /// How far the search for the next checkpoint has come.
    searched: usize,
    /// Whether there may be a cut to make at the last checkpoint.
    at_checkpoint: bool,
}

impl Cutter {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            outline: Outline::default(),
            piece: Progress::new(settings, None),
            last_full: None,
            seen: 0,
            searched: 0,
            at_checkpoint: false,
        }
    }

    /// Whether `text` has no checkpoint that is still to be looked at, as is so after most deltas.
    #[inline]
    pub(super) fn skim(&mut self, text: &[u8], settings: &Settings) -> bool {
        let new = &text[self.searched..];
        let is_idle = !self.at_checkpoint
            && text.len() < self.piece.due
            && !settings.by_sentence()
            && new.len() <= MAX_SKIM
            && new.iter().all(|&byte| byte > b'\r');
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
        loop {
            if self.at_checkpoint
                && let Some(mut choice) = self.decide(&text[..self.seen], settings)
            {
                let open = std::mem::take(&mut choice.open);
                self.outline
                    .remove(&text[..self.seen], choice.cut, open, settings);
                self.seen -= choice.cut.next;
                self.searched = self.seen;
                self.last_full = match choice.message {
                    Some(_) => self.piece.is_full.then_some(choice.cut.next),
                    None => self.last_full,
                };
                self.piece = Progress::new(settings, self.last_full);
                return Some(choice);
            }
            self.at_checkpoint = self.advance(text, complete, settings);
            if !self.at_checkpoint {
                return None;
            }
        }
    }

    /// Moves on to the next checkpoint, if `text` goes that far.
    fn advance(&mut self, text: &str, complete: bool, settings: &Settings) -> bool {
        if self.outline.ended || !self.outline.find_formulas(text, complete, settings) {
            return false;
        }
        let due = char_end(text, self.piece.due);
        let bytes = text.as_bytes();
        let newline = memchr::memchr2(b'\n', b'\r', &bytes[self.searched..due]);
        let line_end = newline.map(|at| self.searched + at);
        if let Some(checkpoint) =
            self.sentence_checkpoint(&text[..line_end.unwrap_or(due)], settings)
        {
            self.seen = checkpoint;
        } else if let Some(line_end) = line_end {
            self.seen = match bytes[line_end..] {
                [b'\r', b'\n', ..] => line_end + 2,
                // An LF may follow.
                [b'\r'] if !complete => {
                    self.searched = line_end;
                    return false;
                }
                _ => line_end + 1,
            };
            self.outline.end_line(&text[..self.seen], settings);
        } else if self.piece.due <= text.len() {
            self.seen = due;
        } else if complete {
            self.seen = text.len();
            self.outline.end_line(text, settings);
            self.outline.ended = true;
        } else {
            self.searched = text.len();
            return false;
        }
        self.searched = self.seen;
        true
    }

    /// The end of the character that shows the next sentence to have ended.
    fn sentence_checkpoint(&self, text: &str, settings: &Settings) -> Option<usize> {
        let min = settings.min.filter(|_| settings.by_sentence())?;
        let from = char_end(text, self.searched.max(min));
        sentence_ends(text, from)
            .next()
            .map(|end| char_end(text, end + 1))
    }

    /// Cuts `text`, which ends at a checkpoint, or else sets the next checkpoint.
    fn decide(&mut self, text: &str, settings: &Settings) -> Option<Choice> {
        let Self { outline, piece, .. } = self;
        if text.len() < settings.quiet_bytes() && !outline.ended {
            return outline
                .leading_blank(text)
                .map(|cut| Choice::blank(cut, outline));
        }
        loop {
            let window = piece.window.end(text).filter(|&end| end < text.len());
            let overdue = window.is_some_and(|end| text.len() - end > settings.lookahead_bytes());
            let is_final = outline.ended || overdue;
            let may_scan = is_final || piece.may_scan(text.len());
            let needs_line = window.is_some() || piece.too_long.is_some() || settings.by_sentence();
            let is_read = needs_line && may_scan && outline.peek_line(text, settings, overdue);
            if needs_line && may_scan && !is_read {
                piece.note_futile_scan(text.len());
            }

            if let Some(cut) = outline.leading_blank(text) {
                return Some(Choice::blank(cut, outline));
            }
            let chooser = Chooser {
                text,
                outline,
                settings,
            };
            let seen = window.unwrap_or(text.len());
            if piece.too_long.is_none()
                && let Some(cut) = first_certain_break(chooser, piece, seen, may_scan)
            {
                match chooser.attempt(cut, None, Repair::Full) {
                    None => piece.too_long = Some(cut.end),
                    choice => return choice,
                }
            }

            let rest = (outline.ended && !outline.lines.is_empty()).then_some(text.len());
            let Some(reach) = piece.too_long.or(window).or(rest) else {
                piece.due = match std::mem::take(&mut piece.awaits_line) {
                    true => text.len() + 1,
                    false => piece.window.earliest_end().max(text.len()) + 1,
                };
                return None;
            };
            // Whitespace past the limit does not show yet that there is more to send.
            let overflows = is_read && !text[reach..].trim_start().is_empty();
            if overflows || is_final || (may_scan && piece.too_long.is_some()) {
                if window == Some(reach) && piece.widen(text, reach, outline, settings) {
                    continue;
                }
                let min = piece
                    .min
                    .end(text)
                    .map_or(0, |min| settings.min_that_fits(&text[..min]));
                let min = outline.min_before_lead_in(text, min);
                let bounds = Bounds {
                    guess: piece.likely_end,
                    floor: 0,
                    min,
                    reach,
                };
                if let Some(choice) = chooser.last_break(bounds, !is_final) {
                    piece.is_full = true;
                    return Some(choice);
                }
            }
            if is_read {
                piece.note_futile_scan(text.len());
            }
            piece.due = text.len() + 1 + (text.len() - reach) / 2;
            return None;
        }
    }
}
