//! Lines that read badly apart: a lead-in and what it introduces, and the lines of a list item.

use super::{
    outline::Outline,
    settings::Settings,
    syntax::{Container, Kind, Line},
};

/// After this many blank lines, a line has no bond with the next.
const MAX_GAP: usize = 3;

/// How many marks and spaces may follow the colon of a lead-in.
const MAX_TRAILING: usize = 8;

/// The most bytes of a caption.
const MAX_CAPTION: usize = 80;

/// A rule is wide if a message could not hold this many.
const WIDE_RULE_RATIO: usize = 4;

/// The most bytes of an item's marker, such as `10.2.1.`.
const MAX_MARKER: usize = 12;

impl Outline {
    /// Whether a complete line is there for what follows it: a heading, a line that is all bold or
    /// ends in a colon, the title of an item, a caption, a bare marker or a rule.
    pub(super) fn is_lead_in(&self, text: &str, index: usize) -> bool {
        let line = &self.lines[index];
        if !line.kind.is_paragraph() {
            // Below several lines, dashes end them and make no heading.
            let is_title = |above: &Line| above.kind == Kind::Text;
            return match line.kind {
                Kind::Underline => self.lines[..index].last().is_some_and(is_title),
                kind => matches!(kind, Kind::Heading | Kind::Mark),
            };
        }
        let content = line.content(text).trim_end();
        let is_ruled = |index: Option<usize>| {
            let line = index.and_then(|index| self.lines.get(index));
            line.is_some_and(|line| is_rule(line.content(text)))
        };
        let is_title = |next: &Line| {
            (next.kind == Kind::Underline && line.kind == Kind::Text)
                || (indentation(text, next) > indentation(text, line) + 1 && !has_stop(content))
                || (may_be_caption(text, line) && opens_display(text, next))
        };
        let is_ornament = |c: char| {
            c.is_whitespace() || matches!(c, '\u{2190}'..='\u{2BFF}' | '\u{FE0F}' | '\u{1F300}'..)
        };
        let bare = content.strip_suffix("<br>").unwrap_or(content);
        ends_in_lead_in(bare.trim_end_matches(is_ornament))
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
        line.kind.is_paragraph()
            && is_all_bold(content)
            && !ends_in_lead_in(content)
            && (self.next_index(index)).is_some_and(|next| self.is_lead_in(text, next))
    }

    /// Whether a line is a drawn rule that would take much of a message from the lead-in below it.
    /// The upper one of two around a title is part of that title.
    pub(super) fn is_wide_rule(&self, text: &str, index: usize, settings: &Settings) -> bool {
        let is_drawn = |line: &Line| is_rule(line.content(text));
        let line = &self.lines[index];
        line.kind == Kind::Text
            && is_drawn(line)
            && settings.format.length(line.content(text)) * WIDE_RULE_RATIO > settings.limit
            && !self.lines.get(index + 2).is_some_and(is_drawn)
            && (self.next_index(index)).is_some_and(|next| self.is_lead_in(text, next))
    }

    /// Whether the next line with text is nested, or `None` if only text to come can tell.
    ///
    /// Only a line that is nested itself, or in an item, waits for that. So does a caption that
    /// starts with markup, to see whether code follows.
    pub(super) fn precedes_nested(&self, text: &str, index: usize) -> Option<bool> {
        if let Some(next) = self.next_with_text(index) {
            return Some(is_nested(text, next));
        }
        let unread = self.lines.last().map_or(0, |last| last.next);
        let (line, next) = (&self.lines[index], text.as_bytes().get(unread));
        let may_be_nested =
            matches!(next, None | Some(b' ' | b'\t' | b'>')) && is_in_item(text, line);
        let may_be_introduced = matches!(next, None | Some(b'`' | b'$' | b'\\'))
            && line.content(text).starts_with(['*', '`'])
            && may_be_caption(text, line);
        let is_near = self.lines.len() - index <= MAX_GAP;
        let waits = (may_be_nested || may_be_introduced) && is_near && !self.ended;
        (!waits).then_some(false)
    }

    fn next_with_text(&self, index: usize) -> Option<&Line> {
        self.next_index(index).map(|next| &self.lines[next])
    }

    /// The index of the next line with text, if that is near.
    pub(super) fn next_index(&self, index: usize) -> Option<usize> {
        let mut below = (index + 1..self.lines.len()).take(MAX_GAP);
        below.find(|&next| self.lines[next].kind != Kind::Blank)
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

fn has_stop(content: &str) -> bool {
    let content = content.trim_end_matches([' ', '*', '_', '"', '”', ')', '）']);
    content.ends_with(['.', '!', '?', '。', '！', '？'])
}

/// Whether `line` is a short paragraph that is no sentence, such as `Step 1` or a file's name.
fn may_be_caption(text: &str, line: &Line) -> bool {
    let content = line.content(text);
    line.kind == Kind::Text
        && line.containers().is_empty()
        && content.len() <= MAX_CAPTION
        && !content.starts_with(['$', '\\'])
        && !has_stop(content)
}

/// Whether `line` starts code, a table or a displayed formula.
fn opens_display(text: &str, line: &Line) -> bool {
    matches!(line.kind, Kind::FenceOpen | Kind::Header)
        || matches!(
            line.content(text).as_bytes(),
            [b'$', b'$', ..] | [b'\\', b'[', ..]
        )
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

/// Whether the start of a line ends in a colon or an equals sign, or is only the marker of an item.
pub(super) fn ends_in_lead_in(start: &str) -> bool {
    let mut last = start.chars().rev().take(MAX_TRAILING);
    is_marker(start)
        || start.ends_with(" =")
        || matches!(last.find(|c| !"*_\\ \t".contains(*c)), Some(':' | '：'))
}

/// Whether a cut at `at` in a `row` leaves a lead-in at the end of a cell that goes on.
pub(super) fn ends_field_in_lead_in(row: &str, at: usize) -> bool {
    let (before, after) = row.split_at(at);
    let before = before.strip_suffix("<br>").unwrap_or(before);
    let near = before
        .bytes()
        .rev()
        .take(MAX_MARKER)
        .position(|byte| b"|>".contains(&byte));
    let field = near.map(|len| before[before.len() - len..].trim());
    let is_lead_in = ends_in_lead_in(before) || field.is_some_and(|it| it == "-" || is_marker(it));
    is_lead_in && !after.trim_start().starts_with('|')
}

/// Whether `text` is the marker of an item, to a reader if not to Markdown.
fn is_marker(text: &str) -> bool {
    let is_label = |label: &str| match label.as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => true,
        _ => (label.split('.')).all(|number| number.len() <= 3 && number.parse::<u16>().is_ok()),
    };
    let label = (text.strip_prefix('(').unwrap_or(text)).strip_suffix(['.', ')']);
    text.len() <= MAX_MARKER
        && (label.is_some_and(is_label) || ["•", "◦", "▪", "·", "–", "—"].contains(&text))
}

/// Where the text starts that follows a marker in `content`, as in `## 2. Install` or `• Tea`.
pub(super) fn after_marker(content: &str) -> Option<usize> {
    let marked = content.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '#' | '*'));
    let (marker, rest) = marked.split_once(char::is_whitespace)?;
    is_marker(marker.trim_end_matches('*')).then(|| content.len() - rest.trim_start().len())
}

/// Whether a line of code opens a suite, or is a comment on the next.
pub(super) fn leads_in_code(line: &str) -> bool {
    let line = line.trim();
    line.ends_with(':') || line.starts_with("# ") || line.starts_with("// ")
}

/// Whether a line of code only closes what the lines above it opened.
pub(super) fn only_closes(line: &str) -> bool {
    let line = line.trim();
    let is_tag = line.starts_with("</") && line.ends_with('>');
    is_tag || (!line.is_empty() && line.bytes().all(|byte| b"}]);,".contains(&byte)))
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
    marks.clone().nth(2).is_some() && marks.all(|c| "-=_─━═–—―".contains(c))
}
