//! Finding the lines of code that has no fence, and other lines that only start like a block.
//!
//! One guard before such a line keeps it from being a heading, an item, a quotation or a rule. Two
//! say that nothing in it is markup.

use std::{ops::RangeInclusive, str::Split};

use crate::util::{Listing, looks_like_code, yaml_entry};

/// Noncharacters, which Unicode sets aside for such internal use.
pub(super) const GUARDS: RangeInclusive<char> = '\u{FDD0}'..='\u{FDEF}';

/// How many lines are looked at for the code that a comment is about, or for a list's other sign.
const MAX_LINES_AHEAD: usize = 8;

/// Whether a line with its guards is code.
pub(super) fn is_code(line: &str) -> bool {
    is_verbatim(line) || looks_like_code(line)
}

/// Whether a line with its guards is to be shown as it is.
pub(super) fn is_verbatim(line: &str) -> bool {
    let mut start = line.trim_start_matches([' ', '\t']).chars();
    (0..2).all(|_| start.next().is_some_and(|c| GUARDS.contains(&c)))
}

/// Where the lines of `text` need guards.
pub(super) fn places(text: &str) -> Vec<usize> {
    let mut places = Vec::new();
    let mut open: Option<(Listing, usize)> = None;
    let (mut at, mut above, mut follows_false) = (0, "", false);
    let (mut is_fenced, mut is_in_comment) = (false, false);
    let mut below = text.split('\n');
    let mut next = below.next();
    while let Some(text) = next {
        let line = Line {
            text,
            content: text.trim_start_matches([' ', '\t']).trim_end(),
            above,
            follows_false,
            below: below.clone(),
        };
        next = below.next();
        let indent = indentation(text);
        let is_fence = ["```", "~~~"].iter().any(|it| line.content.starts_with(it));
        is_fenced ^= is_fence;
        open = open
            .filter(|&(listing, margin)| line.continues(listing, margin))
            .or_else(|| Some((Listing::starting(text, next.unwrap_or_default())?, indent)))
            .filter(|_| !is_fenced && !is_fence);
        let guards = match open {
            _ if line.content.is_empty() => 0,
            // What only resembles YAML keeps its bold.
            Some((Listing::Yaml, _)) if line.has_bold() => 1,
            Some(_) => 2,
            None if line.is_drawn() => 2,
            None => usize::from(line.has_false_marker(is_in_comment)),
        };
        places.extend(std::iter::repeat_n(at + indent, guards));
        follows_false = guards > 0;
        is_in_comment = (line.content.starts_with("/*") && !line.content.contains("*/"))
            || (is_in_comment
                && follows_false
                && line.content.starts_with('*')
                && !line.content.ends_with("*/"));
        (at, above) = (at + text.len() + 1, text);
    }
    places
}

struct Line<'a> {
    text: &'a str,
    content: &'a str,
    above: &'a str,
    /// Whether the line above has a guard.
    follows_false: bool,
    below: Split<'a, char>,
}

impl<'a> Line<'a> {
    fn next(&self) -> &'a str {
        self.below.clone().next().unwrap_or_default()
    }

    /// This line or, if it is a comment, the line that the comments are about.
    fn subject(&self) -> &'a str {
        let below = self.below.clone().take(MAX_LINES_AHEAD);
        let mut lines = std::iter::once(self.text).chain(below);
        let subject = lines.find(|line| !is_comment(line));
        subject.unwrap_or_default().trim()
    }

    fn has_bold(&self) -> bool {
        self.content.starts_with("**")
            || self.content.contains(" **") && !self.content.contains("*/")
    }

    /// Whether this line is still part of a listing whose first line is indented by `margin`.
    fn continues(&self, listing: Listing, margin: usize) -> bool {
        let (indent, follows_gap) = (indentation(self.text), self.above.trim().is_empty());
        match listing {
            Listing::Tex if self.above.starts_with("\\end{document}") => false,
            _ if self.content.is_empty() => listing != Listing::Diff,
            _ if indent != margin => indent > margin,
            Listing::Diff => ["+", "-", "@@", "index "]
                .iter()
                .any(|it| self.content.starts_with(it)),
            Listing::Tex => {
                let above = self.above.trim();
                let has_ended = above.starts_with("\\end{") || matches!(above, "\\]" | "$$");
                self.content.starts_with(['\\', '%'])
                    || !(follows_gap || has_ended)
                    || ["\\\\", "\\%", "\\&", "``"]
                        .iter()
                        .any(|it| self.content.contains(it))
            }
            Listing::Yaml => {
                let subject = self.subject();
                let is_key = |(key, value): (&str, &str)| {
                    key.starts_with(|c: char| c.is_ascii_lowercase())
                        || (!follows_gap && (value.is_empty() || subject.starts_with('-')))
                };
                yaml_entry(subject).is_some_and(is_key)
                    || (!follows_gap && (self.content.starts_with("- ") || self.content == "---"))
            }
            Listing::Program => {
                let subject = self.subject();
                let is_in_capitals = subject.split(' ').next().is_some_and(|word| {
                    word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_uppercase())
                });
                let is_word = subject.starts_with(|c: char| c.is_ascii_lowercase());
                let is_sentence = !subject.is_ascii() || subject.ends_with(['.', ':', '?', '!']);
                looks_like_code(subject)
                    || ((is_word || is_in_capitals) && !is_sentence && !self.has_bold())
                    || (!follows_gap && (is_comment(self.text) || self.content.starts_with("-- ")))
            }
        }
    }

    /// Whether this is a branch of a tree of files, or a row of a figure made of stars.
    fn is_drawn(&self) -> bool {
        let is_stars = |line: &str| {
            let line = line.trim();
            line.starts_with('*') && line.bytes().all(|byte| b"* ".contains(&byte))
        };
        let is_other_row = |line: &str| is_stars(line) && line.trim() != self.content;
        self.content
            .trim_start_matches(['|', ' '])
            .starts_with("`-- ")
            || (is_stars(self.content)
                && (is_other_row(self.above)
                    || is_other_row(self.next())
                    || (self.follows_false && is_stars(self.above))))
    }

    fn has_false_marker(&self, is_in_comment: bool) -> bool {
        let above = self.above;
        match self.content.as_bytes() {
            [b'#', b' ', b'o', b'f', b' ', ..] => true,
            // A run of comments is told by the code below it. A title stands above a blank line.
            [b'#', b' ', ..] => {
                (self.follows_false && is_comment(above))
                    || looks_like_code(above)
                    || looks_like_code(self.subject())
                    || yaml_entry(self.subject())
                        .is_some_and(|(key, _)| key.starts_with(|c: char| c.is_ascii_lowercase()))
            }
            [b'*'] => is_in_comment,
            [b'*', b' ', ..] if is_in_comment => true,
            // A line of a crontab, and the selector of all elements.
            [b'*', b' ', b'*', b' ' | b'/', ..] | [b'*', b' ', b'{', b' ', ..] => {
                self.content.contains(char::is_alphanumeric)
            }
            [sign @ (b'*' | b'+' | b'-'), b' ', ..] => {
                let is_in_sum = self.follows_false || is_number(above);
                // The next term of a sum.
                (*sign == b'+' && looks_like_code(above))
                    || (is_in_sum && is_number(&self.content[1..]))
                    || (*sign != b'*' && self.is_signed())
            }
            [b'-', b'-', b'-', ..] | [b'=', b'=', b'=', ..] => {
                let next = self.next();
                let after = self.below.clone().nth(1).unwrap_or_default();
                self.content.bytes().all(|byte| b"-=".contains(&byte))
                    && (looks_like_code(above)
                        || (self.follows_false
                            && above.trim_start().get(1..).is_some_and(is_number))
                        || Listing::starting(next, after) == Some(Listing::Yaml))
            }
            [b'>', b'>', b'>', b' ', ..] => looks_like_code(&self.content[4..]),
            [b'>', b'=', b' ' | b'0'..=b'9', ..] => true,
            [b'>', b'0'..=b'9', ..] => {
                let rest = self.content[1..].trim_start_matches(|c: char| c.is_ascii_digit());
                !rest.starts_with(". ") && !rest.starts_with(") ")
            }
            _ => false,
        }
    }

    /// Whether this line is among others with a `+` or a `-`, and both occur. Bullets would hide
    /// which is a pro and which a con, or which line is added.
    fn is_signed(&self) -> bool {
        let (margin, sign) = self.text.split_at(indentation(self.text));
        let sign_of = |line: &'a str| {
            let start = line.strip_prefix(margin)?.get(..2)?;
            matches!(start, "+ " | "- ").then_some(start)
        };
        let mut below = self.below.clone().take(MAX_LINES_AHEAD).map_while(sign_of);
        match sign_of(self.above) {
            Some(_) => self.follows_false,
            None => below.any(|other| !sign.starts_with(other)),
        }
    }
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with("# ")
}

fn is_number(text: &str) -> bool {
    let text = text.trim();
    text.bytes()
        .all(|byte| byte.is_ascii_digit() || b".,$ ".contains(&byte))
        && text.ends_with(|c: char| c.is_ascii_digit())
}
