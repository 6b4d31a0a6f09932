//! Making the piece that ends at a cut, if it fits.

use super::{
    indentation::{self, WORD_JOINER},
    outline::{Cut, Outline},
    repair::{Repair, Repaired, repair, tighten},
    settings::Settings,
    syntax::{Kind, Span},
    unfenced,
};
use crate::markup::{Rendered, is_invisible};

/// Why a cut cannot be made.
pub(super) enum BadCut {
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
    pub(super) fn blank(cut: Cut, outline: &Outline) -> Self {
        Self {
            cut,
            message: None,
            open: outline.carried.clone(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Chooser<'a> {
    pub(super) text: &'a str,
    pub(super) outline: &'a Outline,
    pub(super) settings: &'a Settings,
}

/// The part of the uncut text in which to cut.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// Breaks before this byte are not taken.
    pub(super) floor: usize,
    /// Breaks before this byte are a second choice.
    pub(super) min: usize,
    /// No piece that ends past this byte fits.
    pub(super) reach: usize,
    /// Where the piece is likely to be full.
    pub(super) guess: Option<usize>,
}

impl Chooser<'_> {
    /// Makes the piece that ends at `cut`, if it fits and keeps its meaning. Without `spans`, none
    /// goes on past the cut.
    pub(super) fn attempt(
        &self,
        cut: Cut,
        spans: Option<&[Span]>,
        level: Repair,
    ) -> Option<Choice> {
        self.make(cut, spans, &[], level).ok()
    }

    /// The same, with the reason for a failure, and with some formulas written `as_source`.
    pub(super) fn make(
        &self,
        cut: Cut,
        spans: Option<&[Span]>,
        as_source: &[Span],
        level: Repair,
    ) -> Result<Choice, BadCut> {
        let Self {
            text,
            outline,
            settings,
        } = *self;
        // The rest of an item's number can only be written as a fragment.
        if outline.resumed && outline.lines[0].is_numbered(text) {
            return Err(BadCut::Misread);
        }
        let open = open_at(spans.unwrap_or_default(), cut.end);
        let shows_nothing = outline.lines[..=cut.line].iter().all(|line| {
            let content = &text[line.body..line.end.min(cut.end)];
            line.kind == Kind::FenceClose
                || (!line.opens_container() && content.chars().all(is_invisible))
        });
        let message = if shows_nothing {
            None
        } else if settings.markdown {
            let whole = as_source.iter().filter(|span| span.outer.end <= cut.end);
            let rewritten: Vec<_> = whole.chain(&open).cloned().collect();
            let piece = repair(text, outline, cut, &rewritten, level, settings);
            // The piece may have held only a backslash that marked a line break.
            if settings.format.is_blank(&piece.markdown) {
                None
            } else {
                let markdown = match settings.format.is_rendered() {
                    true => unfenced::keep_code(&piece.markdown, text, outline, cut, &open),
                    false => piece.markdown.as_str().into(),
                };
                let message = self.fit(&markdown, &piece).ok_or(BadCut::TooLong)?;
                if !self.keeps_meaning(&piece, cut, spans, level) {
                    return Err(BadCut::Misread);
                }
                Some(message)
            }
        } else {
            let plain = text[..cut.end].trim_end_matches([' ', '\t']);
            let message = settings.format.fit_literal(plain, settings.limit);
            Some(message.ok_or(BadCut::TooLong)?)
        };
        Ok(Choice { cut, message, open })
    }

    /// Renders the `markdown` of `piece`, unless the message would be too long.
    fn fit(&self, markdown: &str, piece: &Repaired) -> Option<Rendered> {
        let Settings { format, limit, .. } = self.settings;
        let render = |limit| {
            let mut message = format.fit_markdown(markdown, limit)?;
            tighten(&mut message, piece);
            Some(message)
        };
        // The spacer of an SMS is not sent, and so takes no room.
        let without_spacer = || {
            let is_within = |text: &String| format.length(text) <= *limit;
            let is_unsent = piece.has_spacer && !markdown.starts_with(WORD_JOINER);
            let message = is_unsent.then(|| render(usize::MAX / 2))??;
            (is_within(&message.text) && message.fallback.iter().all(is_within)).then_some(message)
        };
        let mut message = without_spacer().or_else(|| render(*limit))?;
        if format.is_rendered() && self.outline.lines[0].is_gap(self.text) {
            indentation::guard_gap(&mut message, format, *limit);
        }
        Some(message)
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

/// Searches `options`, of which the earlier ones fit. It tries the last, and then goes out from
/// the index `guess`, or from the end, with steps that grow.
pub(super) fn last_that_fits<T>(
    options: &[T],
    mut guess: Option<usize>,
    mut attempt: impl FnMut(&T) -> Option<Choice>,
) -> Option<Choice> {
    let mut untried = 0..options.len();
    let (mut best, mut index, mut step) = (None, options.len().checked_sub(1)?, 1_usize);
    while !untried.is_empty() {
        if !untried.contains(&index) {
            index = untried.start.midpoint(untried.end);
        }
        let next = match attempt(&options[index]) {
            Some(choice) => {
                (best, untried.start) = (Some(choice), index + 1);
                index.saturating_add(step)
            }
            None => {
                untried.end = index;
                index.wrapping_sub(step)
            }
        };
        (index, step) = match guess.take().filter(|guess| untried.contains(guess)) {
            Some(guess) => (guess, step),
            None => (next, step.saturating_mul(4)),
        };
    }
    best
}
