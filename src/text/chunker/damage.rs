//! How a break is rated: by its kind, and by what a cut there does to the text.

use super::{Break, boundaries, outline::Cut, syntax::opens_block};

/// The kinds of break, best first.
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

/// What a cut does to the text, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Damage {
    None,
    /// The next piece would start like a list or a heading, and need an escape.
    NeedsEscape,
    /// The next piece would start inside a list item or indented text, which it cannot show.
    Unnests,
    /// It ends the piece with a bold line or a wide rule, but keeps the lead-in below with what that
    /// introduces.
    EndsInDivider,
    /// It parts a lead-in, such as a heading, from what follows.
    Strands,
    /// It splits something that belongs together, such as a span or a block of code.
    Splits,
    /// It splits two such things, one inside the other.
    SplitsNested,
    /// It leaves markup with no content, or splits the markup itself.
    BreaksMarkup,
}

impl Damage {
    pub(super) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Splits, Self::Splits) => Self::SplitsNested,
            (Self::NeedsEscape, Self::Unnests) => Self::Strands,
            _ => self.max(other),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) cut: Cut,
    pub(super) rank: Rank,
    pub(super) damage: Damage,
}

/// The damage of starting a piece with `rest`, which is the middle of a paragraph.
pub(super) fn start_damage(rest: &str) -> Damage {
    // A few characters tell, and looking at whole lines would take quadratic time.
    let start = &rest[..boundaries::char_end(rest, 48)];
    if opens_block(start.trim_start_matches([' ', '\t'])) {
        Damage::NeedsEscape
    } else {
        Damage::None
    }
}
