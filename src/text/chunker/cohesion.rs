//! Lines that read badly apart: a lead-in and what it introduces, and the lines of a list item.

use super::{
    outline::Outline,
    syntax::{Container, Kind, Line},
};

/// After this many blank lines, a line has no bond with the next.
const MAX_GAP: usize = 3;

/// How many marks and spaces may follow the colon of a lead-in.
const MAX_TRAILING: usize = 8;

impl Outline {
    /// Whether a complete line is there for what follows it: a heading, a line that is all bold or
    /// ends in a colon, the title of an item, a bare marker or a rule.
    pub(super) fn is_lead_in(&self, text: &str, index: usize) -> bool {
        let line = &self.lines[index];
        if !line.kind.is_paragraph() {
            return matches!(line.kind, Kind::Heading | Kind::Underline | Kind::Mark);
        }
        let content = line.content(text).trim_end();
        let is_ruled = |index: Option<usize>| {
            let line = index.and_then(|index| self.lines.get(index));
            line.is_some_and(|line| is_rule(line.content(text)))
        };
        let is_title = |next: &Line| {
            next.kind == Kind::Underline
                || (indentation(text, next) > indentation(text, line) + 1
                    && !content.ends_with(['.', '!', '?', '。', '！', '？']))
        };
        ends_in_lead_in(content)
            || is_all_bold(content)
            || is_rule(content)
            || (is_ruled(index.checked_sub(1)) && is_ruled(Some(index + 1)))
            || self.next_with_text(index).is_some_and(is_title)
    }

    /// Whether a line is all bold with no colon, and the next is a lead-in too. Such a line may be a
    /// statement that only looks like a title.
    pub(super) fn is_bold_above_lead_in(&self, text: &str, index: usize) -> bool {
        let line = &self.lines[index];
        let content = line.content(text).trim_end();
        let mut below = (index + 1..self.lines.len()).take(MAX_GAP);
        line.kind.is_paragraph()
            && is_all_bold(content)
            && !ends_in_lead_in(content)
            && (below.find(|&next| self.lines[next].kind != Kind::Blank))
                .is_some_and(|next| self.is_lead_in(text, next))
    }

    /// Whether the next line with text is nested, or `None` if only text to come can tell.
    ///
    /// Only a line that is nested itself, or in an item, waits for that.
    pub(super) fn precedes_nested(&self, text: &str, index: usize) -> Option<bool> {
        if let Some(next) = self.next_with_text(index) {
            return Some(is_nested(text, next));
        }
        let unread = self.lines.last().map_or(0, |last| last.next);
        let may_be_nested = matches!(
            text.as_bytes().get(unread),
            None | Some(b' ' | b'\t' | b'>')
        );
        let is_near = self.lines.len() - index <= MAX_GAP;
        let waits = may_be_nested && is_near && !self.ended && is_in_item(text, &self.lines[index]);
        (!waits).then_some(false)
    }

    fn next_with_text(&self, index: usize) -> Option<&Line> {
        let mut below = self.lines[index + 1..].iter().take(MAX_GAP);
        below.find(|line| line.kind != Kind::Blank)
    }

    /// `min`, or if that is in a lead-in, a place before it, so that the cut can come there.
    pub(super) fn min_before_lead_in(&self, text: &str, min: usize) -> usize {
        let at_min = self.lines.partition_point(|line| line.end < min);
        let is_other = |&index: &usize| {
            let line = &self.lines[index];
            line.end < min / 2 || (line.kind != Kind::Blank && !self.is_lead_in(text, index))
        };
        let above = (0..self.lines.len().min(at_min + 1)).rfind(is_other);
        match above
            .filter(|&above| above < at_min)
            .map(|above| &self.lines[above])
        {
            Some(above) if above.end >= min / 2 => {
                above.content(text).trim_end().len() + above.body
            }
            _ => min,
        }
    }

    /// The first line of the code or the table that the piece starts with, but for its lead-ins.
    pub(super) fn introduced_block(&self, text: &str) -> Option<usize> {
        let first = (0..self.lines.len()).find(|&index| {
            self.lines[index].kind != Kind::Blank && !self.is_lead_in(text, index)
        })?;
        let kind = self.lines[first].kind;
        (first > 0 && matches!(kind, Kind::FenceOpen | Kind::Indented | Kind::Header))
            .then_some(first)
    }
}

/// Whether `line` is part of a list item, or of what is indented like one.
pub(super) fn is_in_item(text: &str, line: &Line) -> bool {
    line.containers().iter().any(is_item) || indentation(text, line) > 1
}

/// Whether a message that started with `line` would not show what the line belongs to.
fn is_nested(text: &str, line: &Line) -> bool {
    let inherited = &line.containers()[..line.kept.into()];
    (!line.lazy && inherited.iter().any(is_item)) || indentation(text, line) > 1
}

fn is_item(container: &Container) -> bool {
    matches!(container, Container::Item { .. })
}

fn indentation(text: &str, line: &Line) -> usize {
    let margin = text[line.start..line.body].bytes();
    let width = |byte| match byte {
        b' ' => Some(1),
        b'\t' => Some(4),
        _ => None,
    };
    margin.map_while(width).sum()
}

/// Whether the start of a line ends in a colon, or is only the marker of an item.
pub(super) fn ends_in_lead_in(start: &str) -> bool {
    let mut last = start.chars().rev().take(MAX_TRAILING);
    is_marker(start) || matches!(last.find(|c| !"*_\\ \t".contains(*c)), Some(':' | '：'))
}

/// Whether `text` is the marker of an item, to a reader if not to Markdown.
pub(super) fn is_marker(text: &str) -> bool {
    match text.as_bytes() {
        [letter, b'.' | b')'] if letter.is_ascii_alphabetic() => true,
        [number @ .., b'.' | b')'] => {
            (1..=3).contains(&number.len()) && number.iter().all(u8::is_ascii_digit)
        }
        _ => ["•", "◦", "▪", "·", "–", "—"].contains(&text),
    }
}

/// Whether a line of code opens a suite, or is a comment on the next.
pub(super) fn leads_in_code(line: &str) -> bool {
    let line = line.trim();
    line.ends_with(':') || line.starts_with("# ") || line.starts_with("// ")
}

/// Where the bold text ends that `content` starts with, perhaps after an emoji or a number.
pub(super) fn bold_label_end(content: &str) -> Option<usize> {
    let start = content.find(|c: char| c.is_alphabetic() || matches!(c, '*' | '_'))?;
    let marks = ["**", "__"]
        .into_iter()
        .find(|marks| content[start..].starts_with(marks))?;
    let label = start + marks.len();
    Some(label + content[label..].find(marks)? + marks.len())
}

fn is_all_bold(content: &str) -> bool {
    let is_text = |c: char| c.is_alphanumeric() || matches!(c, '.' | '。');
    bold_label_end(content).is_some_and(|end| !content[end..].contains(is_text))
}

/// Whether `content` is a rule, in Markdown or drawn.
fn is_rule(content: &str) -> bool {
    let mut marks = content.trim_end().chars();
    marks.clone().nth(2).is_some() && marks.all(|c| "-=_─━═—".contains(c))
}
