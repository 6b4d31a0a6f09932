//! Compares what a platform shows of some messages with the answer that they were made of.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::{
    inline::{Part, Role},
    pattern::{Glyph, Screen, Search, indentation},
    platform::{Font, Platform, Shown, phone_link_at, septets},
    source::{BARE_ROW, HEADED_ROW, Kind, Line, RECORD},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A message is too long or blank, has too many entities, or has markup that is not valid.
    Refused,
    /// Words, numbers or other characters are lost, doubled, reordered, joined or split.
    Words,
    /// Marks or tags show.
    Marks,
    /// A formula is cut, or is neither its source nor Unicode that means the same.
    Formula,
    /// Code is changed or is not shown as code, or prose is.
    Code,
    Indentation,
    /// A backslash, an underscore or a star that was meant is lost.
    Backslash,
    /// An address is lost or cut.
    Address,
    /// A list's numbers or nesting changed.
    List,
    /// Blank lines are lost, or added in a list or in code.
    Spacing,
    /// A message ends with a heading or an introduction that would fit with what follows.
    Stranded,
    /// A cut parts a list's marker from its text, or punctuation from its word.
    Cut,
    /// A table is neither aligned within 60 cells nor records.
    Table,
    /// The messages depend on how the answer was divided into tokens.
    Tokens,
}

/// Why something that could be a fault is not counted as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// A `**` has no partner on its line.
    UnpairedMark,
    /// A backslash stands before a character that is no mark there.
    NeedlessEscape,
    /// Backticks or a `#` in or near unfenced code may be code or markup.
    MarkInUnfencedCode,
    /// An entity may be meant as its character, or be part of code that was not recognized.
    EntityOutsideCode,
    /// The `#anchor` of a link leads nowhere in a chat.
    LinkWithinAnswer,
    /// A rule underlines a heading, or repeats another.
    RuleLeftOut,
    /// Text between dollars, with no command, may be a formula or lie between prices or variables.
    DollarsAsWritten,
    FormulaAsSource,
    FormulaLongerThanMessage,
    SmsGrewForLink,
    /// A heading or an introduction does not fit one message with what follows.
    NoRoomForIntroduction,
    /// The same, but what follows is cut anyway, and its start would have fitted.
    IntroductionAboveCutText,
    /// A message ends with a short line that may or may not be an introduction.
    UnclearIntroduction,
    /// A row in an SMS does not fit one message with its header.
    NoRoomForHeader,
    /// A narrow table cannot be aligned.
    NoFixedWidthFont,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub faults: Vec<(Fault, String)>,
    pub excuses: Vec<Excuse>,
}

impl Verdict {
    /// Compares the messages that were made of two divisions of an answer into tokens.
    pub fn compare(&mut self, messages: &[Message], others: &[Message]) {
        if messages != others {
            self.faults.push((Fault::Tokens, String::new()));
        }
    }
}

#[derive(PartialEq)]
pub struct Message {
    pub text: String,
    pub is_markup: bool,
}

/// The most Markdown in a streamed message, by default.
const MAX_CHARS: usize = 1200;

/// The glyphs that are worth starting a line with, if it goes on in the next message.
const FEW_WORDS: usize = 20;

pub fn judge(
    platform: &Platform,
    lines: &[Line],
    messages: &[Message],
    is_streamed: bool,
) -> Verdict {
    let mut judge = Judge {
        platform,
        lines,
        is_streamed,
        screen: Screen::default(),
        spans: Vec::new(),
        columns: Vec::new(),
        verdict: Verdict::default(),
    };
    for (number, message) in messages.iter().enumerate() {
        judge.receive(number, message);
    }
    // Once a line is not found, there is no telling where the others are.
    let end = lines.iter().try_fold(0, |at, line| judge.find(line, at));
    if let Some(end) = end.filter(|&end| end < judge.screen.glyphs.len()) {
        judge.fault(Fault::Words, "", end);
    }
    for at in 0..judge.spans.len() {
        if !judge.spans[at].is_empty() {
            judge.check_font(at);
            judge.check_indentation(at);
            judge.check_spacing(at);
            judge.check_stranding(at);
            judge.check_cuts(at);
        }
    }
    judge.verdict
}

struct Judge<'a> {
    platform: &'a Platform,
    lines: &'a [Line<'a>],
    is_streamed: bool,
    screen: Screen,
    /// The glyphs of each line that has been found.
    spans: Vec<Range<usize>>,
    /// The cells of the grid that is being read: message, column, and extent on the screen.
    columns: Vec<(usize, usize, Range<usize>)>,
    verdict: Verdict,
}

impl Judge<'_> {
    fn fault(&mut self, fault: Fault, source: &str, at: usize) {
        let shown = self.screen.between(at.saturating_sub(25), at + 35);
        let source: String = source.chars().take(200).collect();
        self.verdict
            .faults
            .push((fault, format!("{source:?} shows as {shown:?}")));
    }

    fn is_sms(&self) -> bool {
        self.platform.name == "sms"
    }

    fn receive(&mut self, number: usize, Message { text, is_markup }: &Message) {
        let (mut shown, start) = (Shown::default(), self.screen.glyphs.len());
        match is_markup {
            true => (self.platform.read)(text, &mut shown),
            false => shown.push(text.trim(), Font::Text),
        }
        self.screen.push(number, &shown);
        let fits = (self.platform.fits)(text, &shown);
        let mut addresses = text
            .match_indices(['h', 'w'])
            .filter_map(|it| phone_link_at(&text[it.0..]));
        if !fits && self.is_sms() && septets(text) <= 1600 && addresses.any(|it| septets(it) > 150)
        {
            self.verdict.excuses.push(Excuse::SmsGrewForLink);
        } else if !fits || shown.is_invalid || self.screen.glyphs.len() == start {
            self.fault(Fault::Refused, text, start);
        }
    }

    /// Whether one message has room for the glyphs of `span`, which show `source`.
    fn has_room(&self, source: &str, span: Range<usize>) -> bool {
        let fits = |text: &str| {
            let mut shown = Shown::default();
            shown.push(text, Font::Text);
            (self.platform.fits)(text, &shown)
        };
        fits(source)
            && fits(&self.screen.between(span.start, span.end))
            && !(self.is_streamed && source.chars().count() > MAX_CHARS)
    }

    /// Finds `line` at the glyph `at`, and returns its end.
    fn find(&mut self, line: &Line, at: usize) -> Option<usize> {
        let search = Search {
            screen: &self.screen,
            is_quoted: line.is_quoted,
            is_sms: self.is_sms(),
            repeated: line.repeated.as_ref(),
            script: None,
        };
        let mut furthest = (at, Fault::Words);
        let mut forms = line.forms.iter().enumerate();
        let found =
            forms.find_map(|(form, parts)| Some((form, bounds(search, parts, at, &mut furthest)?)));
        let Some((form, bounds)) = found else {
            let (at, expected) = furthest;
            let is_mark = self
                .screen
                .glyphs
                .get(at)
                .is_some_and(|it| "*_~`#<\\".contains(it.c));
            let fault = if is_mark && expected == Fault::Words {
                Fault::Marks
            } else {
                expected
            };
            self.fault(fault, line.text, at);
            return None;
        };
        let end = *bounds.last()?;
        for (part, span) in line.forms[form].iter().zip(bounds.windows(2)) {
            match part.role {
                Role::Unclear(excuse) => self.verdict.excuses.push(excuse),
                Role::Whole if (span[0] + 1..span[1]).any(|it| self.screen.starts_message(it)) => {
                    match part.fault == Fault::Address || self.has_room("", span[0]..span[1]) {
                        true => self.fault(part.fault, line.text, span[0]),
                        false => self.verdict.excuses.push(Excuse::FormulaLongerThanMessage),
                    }
                }
                _ => {}
            }
            let glyphs = &self.screen.glyphs[span[0]..span[1]];
            if part.fault != Fault::Formula {
                continue;
            }
            if let Some(backslash) = glyphs.iter().find(|it| it.c == '\\') {
                match self.platform.has_code && backslash.font == Font::Text {
                    true => self.fault(Fault::Formula, line.text, span[0]),
                    false => self.verdict.excuses.push(Excuse::FormulaAsSource),
                }
            } else if let [first, .., last] = glyphs
                && [first.c, last.c] == ['$'; 2]
            {
                self.verdict.excuses.push(match first.font {
                    Font::Text => Excuse::DollarsAsWritten,
                    _ => Excuse::FormulaAsSource,
                });
            }
        }
        if line.kind == Kind::Row {
            self.check_row(line, form, &bounds);
        }
        self.spans.push(at..end);
        Some(end)
    }

    fn check_row(&mut self, line: &Line, form: usize, bounds: &[usize]) {
        let (start, end) = (bounds[0], bounds[bounds.len() - 1]);
        if form == HEADED_ROW || !line.continues {
            self.columns.clear();
        }
        if form == RECORD || start == end {
            return;
        }
        let glyphs = &self.screen.glyphs;
        let has_header = form != BARE_ROW
            || self
                .columns
                .first()
                .is_some_and(|it| it.0 == glyphs[start].message);
        let mut is_aligned = glyphs[start..end].iter().all(|it| it.font == Font::Block);
        let parts = line.forms[form].iter().zip(bounds);
        let cells = parts.filter_map(|(part, &at)| match part.role {
            Role::Cell(column) if at < end => Some((column, at)),
            _ => None,
        });
        for (column, at) in cells {
            // The bars around a cell are in line, however its text is aligned between them.
            let (text, offset) = (&self.screen.lines[glyphs[at].line], glyphs[at].offset);
            let left = text[..offset]
                .rfind(['|', '│'])
                .map_or(0, |bar| text[..bar].width());
            let extent = left..self.screen.column(at);
            let mut others = self.columns.iter().filter(|it| it.1 == column);
            is_aligned &= others.all(|it| {
                it.2.start == extent.start && (left > 0 || column == 0) || it.2.end == extent.end
            });
            self.columns.push((glyphs[at].message, column, extent));
        }
        let is_narrow = self.screen.lines[glyphs[start].line..=glyphs[end - 1].line]
            .iter()
            .all(|it| it.width() <= 60);
        let has_room = || self.has_room(&[line.header, line.text].join("\n"), start..end);
        if self.is_sms() && !(has_header && is_narrow) && !has_room() {
            self.verdict.excuses.push(Excuse::NoRoomForHeader);
        } else if !has_header || !is_narrow || self.platform.has_code && !is_aligned {
            self.fault(Fault::Table, line.text, start);
        } else if !self.platform.has_code {
            self.verdict.excuses.push(Excuse::NoFixedWidthFont);
        }
    }

    fn first(&self, at: usize) -> &Glyph {
        &self.screen.glyphs[self.spans[at].start]
    }

    fn last(&self, at: usize) -> &Glyph {
        &self.screen.glyphs[self.spans[at].end - 1]
    }

    fn flag(&mut self, fault: Fault, at: usize) {
        self.fault(fault, self.lines[at].text, self.spans[at].start);
    }

    fn check_font(&mut self, at: usize) {
        let (line, span) = (&self.lines[at], self.spans[at].clone());
        let is_right = match line.kind {
            Kind::Fenced => {
                let is_cut = self.first(at).message != self.last(at).message;
                let shown = self.screen.between(span.start, span.end);
                (!self.platform.has_code || self.last(at).font != Font::Text)
                    && (is_cut || line.is_quoted || shown == line.text)
            }
            Kind::Heading | Kind::Item | Kind::Prose
                if line.indent < 4 && !line.text.contains('\n') =>
            {
                self.first(at).font != Font::Block
            }
            _ => true,
        };
        if !is_right {
            self.flag(Fault::Code, at);
        }
    }

    fn shown_indent(&self, at: usize) -> usize {
        let text = &self.screen.lines[self.first(at).line];
        indentation(
            text.strip_prefix("> ")
                .filter(|_| self.lines[at].is_quoted)
                .unwrap_or(text),
        )
    }

    fn check_indentation(&mut self, at: usize) {
        let (line, shown) = (&self.lines[at], self.shown_indent(at));
        let is_plain = |it: usize| {
            !self.spans[it].is_empty()
                && !matches!(self.lines[it].kind, Kind::Fenced | Kind::Row | Kind::Rule)
        };
        let above = || {
            (0..at)
                .rev()
                .filter(|&it| is_plain(it) && self.lines[it].is_quoted == line.is_quoted)
        };
        let is_near = |&it: &usize| self.first(it).message == self.first(at).message;
        let parent = above().find(|&it| self.lines[it].indent + 2 <= line.indent);
        // Past a fence, only an item still holds what is indented under it.
        let parent = parent.filter(|&it| {
            self.lines[it].kind == Kind::Item
                || self.lines[it..at].iter().all(|it| it.kind != Kind::Fenced)
        });
        let is_right = match line.kind {
            Kind::Fenced => shown == line.indent,
            Kind::Row | Kind::Rule | Kind::Heading => true,
            // Code keeps its shape from one message to the next.
            Kind::Unfenced if at > 0 && self.lines[at - 1].kind == Kind::Unfenced => {
                shown + self.lines[at - 1].indent == line.indent + self.shown_indent(at - 1)
            }
            // Markdown's indented block of code loses its margin, as a fence does.
            Kind::Unfenced
                if line.blanks_before > 0
                    && parent.is_some_and(|it| {
                        self.lines[it].kind != Kind::Unfenced
                            && self.lines[it].indent + 4 <= line.indent
                    }) =>
            {
                true
            }
            _ if self.first(at).font == Font::Block || line.text.contains('\n') => true,
            _ => {
                let is_under = parent
                    .filter(is_near)
                    .is_none_or(|it| shown > self.shown_indent(it));
                // An item is level with its sibling, and left of the sub-list before it.
                let items = above().take_while(|it| is_near(it) && Some(*it) != parent);
                let mut items = items
                    .filter(|&it| self.lines[it].kind == Kind::Item && line.kind == Kind::Item);
                is_under
                    && items.next().is_none_or(|it| match self.lines[it].indent {
                        indent if indent == line.indent => shown == self.shown_indent(it),
                        indent => indent < line.indent + 2 || shown < self.shown_indent(it),
                    })
            }
        };
        if !is_right {
            self.flag(
                if line.kind == Kind::Item {
                    Fault::List
                } else {
                    Fault::Indentation
                },
                at,
            );
        }
    }

    fn check_spacing(&mut self, at: usize) {
        if at == 0
            || self.spans[at - 1].is_empty()
            || self.last(at - 1).message != self.first(at).message
        {
            return;
        }
        let (above, line) = (&self.lines[at - 1], &self.lines[at]);
        let blanks = self.first(at).line - self.last(at - 1).line - 1;
        let is_text = |it: &Line| {
            matches!(it.kind, Kind::Prose | Kind::Item | Kind::Unfenced)
                && it.is_quoted == line.is_quoted
        };
        let is_right = match line.kind {
            Kind::Fenced if line.continues => blanks == line.blanks_before,
            _ if !is_text(above) || !is_text(line) => true,
            Kind::Item if above.kind == Kind::Item || above.indent > 0 => {
                (blanks > 0) == (line.blanks_before > 0)
            }
            _ => blanks > 0 || line.blanks_before == 0,
        };
        if !is_right {
            self.flag(Fault::Spacing, at);
        }
    }

    fn check_cuts(&mut self, at: usize) {
        let span = self.spans[at].clone();
        let is_bad = |cut: usize| {
            let before = self.screen.between(span.start, cut);
            let number = before
                .strip_suffix(['.', ')'])
                .is_some_and(|it| it.parse::<u32>().is_ok());
            number
                || ["-", "•"].contains(&before.as_str())
                || "。、，！？）」".contains(self.screen.glyphs[cut].c)
        };
        let mut cuts = (span.start + 1..span.end).filter(|&it| self.screen.starts_message(it));
        if self.lines[at].kind != Kind::Fenced && cuts.any(is_bad) {
            self.flag(Fault::Cut, at);
        }
    }

    fn check_stranding(&mut self, at: usize) {
        let lines = &self.lines[..self.spans.len()];
        if !self.screen.starts_message(self.spans[at].end) {
            return;
        }
        if !lines[at].introduces() {
            let excuse = lines[at]
                .may_introduce()
                .then_some(Excuse::UnclearIntroduction);
            return self.verdict.excuses.extend(excuse);
        }
        // Headings in a row belong together, and what follows is a line, a fence or a table.
        let start = (0..at)
            .rev()
            .take_while(|&it| lines[it].introduces())
            .last()
            .unwrap_or(at);
        let follows = |it: &Line| !it.introduces() && it.text.contains(char::is_alphanumeric);
        let Some(next) = (at..lines.len()).find(|&it| follows(&lines[it])) else {
            return;
        };
        let end = (next + 1..lines.len())
            .take_while(|&it| lines[it].continues)
            .last()
            .unwrap_or(next);
        let mut source = String::from(if lines[next].kind == Kind::Fenced {
            "```language\n\n```"
        } else {
            ""
        });
        for line in &lines[start..=end] {
            source += &format!(
                "{}{}{}\n",
                "\n".repeat(line.blanks_before),
                " ".repeat(line.indent),
                line.text
            );
        }
        // What is cut anyway could have started here, with its first line or some words of that.
        let is_cut = |span: Range<usize>| {
            (span.start + 1..span.end).any(|it| self.screen.starts_message(it))
        };
        let (from, first) = (self.spans[start].start, self.spans[next].clone());
        let least = match is_cut(first.clone()) {
            true => first.end.min(first.start + FEW_WORDS),
            false => first.end,
        };
        let could_start =
            is_cut(first.start..self.spans[end].end) && self.has_room("", from..least);
        match self.has_room(&source, from..self.spans[end].end) {
            true => self.flag(Fault::Stranded, at),
            false if could_start => self.verdict.excuses.push(Excuse::IntroductionAboveCutText),
            false => self.verdict.excuses.push(Excuse::NoRoomForIntroduction),
        }
    }
}

/// The glyph at which each part starts and the last one ends, if they fill whole lines from `at` on.
/// Otherwise `furthest` tells how far they came, and which part was missing there.
fn bounds(
    search: Search,
    parts: &[Part],
    at: usize,
    furthest: &mut (usize, Fault),
) -> Option<Vec<usize>> {
    // For each part, where it can end and where it then starts.
    let mut steps = vec![vec![(at, at)]];
    let mut ends = Vec::new();
    for part in parts {
        let mut step = Vec::new();
        for &(start, _) in steps.last()? {
            *furthest = if start >= furthest.0 {
                (start, part.fault)
            } else {
                *furthest
            };
            search.ends(&part.pattern, start, &mut ends);
            step.extend(ends.drain(..).map(|end| (end, start)));
        }
        step.sort_unstable();
        step.dedup_by_key(|it| it.0);
        steps.push(step);
    }
    let mut ends = steps.last()?.iter().rev().map(|it| it.0);
    let mut bounds = vec![ends.find(|&end| search.screen.starts_line(end))?];
    for step in steps[1..].iter().rev() {
        bounds.push(step.iter().find(|it| Some(&it.0) == bounds.last())?.1);
    }
    bounds.reverse();
    Some(bounds)
}
