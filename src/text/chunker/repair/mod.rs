//! Turning the text before a cut into Markdown that means the same when it stands alone.

mod fence;
mod margin;
mod prose;

use super::{
    indentation::{self, WORD_JOINER},
    outline::{Cut, Outline, own_indentation},
    settings::Settings,
    syntax::{Container, Kind, Line, Span, SpanKind},
    table_header::{affordable_header, repeatable_header},
};
use crate::markup::{Rendered, is_invisible, replace_lone_crs};

/// How much of its context a piece repeats. Each level leaves more room than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Repair {
    /// Everything.
    Full,
    /// No list markers, no long table header, only the language of an info string, and for a
    /// platform no indentation before a first sub-item or a displayed formula.
    Reduced,
    /// Only what keeps code code: the shortest fence, and the marks of a code span.
    Minimal,
}

impl Repair {
    /// Whether `span` is closed and reopened where it is cut.
    pub(super) fn repairs(self, span: &Span) -> bool {
        span.kind == SpanKind::Code || (self < Self::Minimal && span.kind.has_marks())
    }

    fn repaired(self, spans: &[Span]) -> impl DoubleEndedIterator<Item = &Span> {
        spans.iter().filter(move |span| self.repairs(span))
    }
}

pub(super) struct Repaired {
    pub(super) markdown: String,
    /// How many bytes at its start are a spacer, or a repeated header and empty cells.
    pub(super) added: usize,
    pub(super) has_spacer: bool,
    /// Whether its first blank line is only there to let a numbered item follow a paragraph.
    pub(super) has_added_gap: bool,
}

/// Writes the piece that ends at `cut`, where the spans `open` go on. A formula among them is
/// written as its source, even if it ends sooner.
pub(super) fn repair(
    text: &str,
    outline: &Outline,
    cut: Cut,
    open: &[Span],
    level: Repair,
    settings: &Settings,
) -> Repaired {
    let lines = &outline.lines[..=cut.line];
    let first = &lines[0];
    let inherited = if outline.resumed {
        first.containers().len()
    } else {
        first.kept.into()
    };
    // The piece is the start of a fence, and the next piece has more of it.
    let to_next = cut.line + usize::from(!cut.splits_line);
    let is_fenced = |line: &Line| line.kind == Kind::Fenced;
    let opens_cut_fence = first.kind == Kind::FenceOpen
        && outline
            .lines
            .get(1..=to_next)
            .is_some_and(|code| code.iter().all(is_fenced));
    let keeps_indentation = level == Repair::Full && settings.format.is_rendered();
    let spacer = keeps_indentation
        .then(|| indentation::spacer(text, outline, &settings.format))
        .flatten();
    let mut writer = Writer {
        text,
        outline,
        cut,
        open,
        level,
        is_rendered: settings.format.is_rendered(),
        out: String::with_capacity(cut.end + 16),
        inherited: &first.containers()[..inherited],
        // A platform would leave the marker of an item that starts with code on a line of its own.
        lists_kept: level == Repair::Full
            && (first.kind == Kind::Fenced || opens_cut_fence)
            && !settings.format.is_rendered(),
        has_spacer: spacer.is_some(),
        has_added_gap: false,
        inset: 0,
        outset: match spacer {
            Some(_) => indentation::outset(first),
            None => 0,
        },
        fence: None,
        has_header: false,
        added: 0,
    };
    if first.kind == Kind::Row {
        writer.header(match level {
            Repair::Full => affordable_header(first, settings),
            Repair::Reduced => repeatable_header(first, settings),
            Repair::Minimal => None,
        });
    }
    writer.added = writer.out.len();
    let mut index = 0;
    while index < lines.len() {
        writer.line(index);
        index += 1 + writer.copy_after(index);
    }
    writer.close_fence(&lines[cut.line]);
    let spacer = spacer.unwrap_or_default();
    writer.out.insert_str(0, &spacer);
    Repaired {
        markdown: writer.out,
        added: spacer.len() + writer.added,
        has_spacer: writer.has_spacer,
        has_added_gap: writer.has_added_gap,
    }
}

struct Writer<'a> {
    text: &'a str,
    outline: &'a Outline,
    cut: Cut,
    open: &'a [Span],
    level: Repair,
    is_rendered: bool,
    out: String,
    /// The containers that were opened in earlier pieces and are still open.
    inherited: &'a [Container],
    /// Whether inherited list items are opened again. Otherwise their content is outdented.
    lists_kept: bool,
    /// Whether a line that shows nothing will stand above the first.
    has_spacer: bool,
    has_added_gap: bool,
    /// The columns added before a sub-item, which would otherwise look like one of the top level.
    inset: usize,
    /// The columns taken from a list that is indented as a whole, so that it stays left of those.
    outset: usize,
    fence: Option<OpenFence>,
    /// Whether the table that the current line is in, if any, has its header in this piece.
    has_header: bool,
    added: usize,
}

struct OpenFence {
    marker: String,
    /// Whether the opening line is an added one, which has no indentation of its own.
    reopened: bool,
}

impl Writer<'_> {
    fn line(&mut self, index: usize) {
        let line = &self.outline.lines[index];
        let resumed = index == 0 && self.outline.resumed;
        if index > 0 {
            self.leave(index);
        }
        if usize::from(line.kept) == self.inherited.len() && !resumed {
            let is_shown = self.is_rendered && self.level == Repair::Full;
            self.inset =
                usize::from(is_shown) * indentation::inset(self.text, line, line.kept.into());
        }
        if line.kept == 0 && line.kind != Kind::Blank {
            let is_item = matches!(line.containers(), [Container::Item { .. }, ..]);
            let most = usize::from(is_item) * own_indentation(self.text, line);
            self.outset = self.outset.min(most);
        }
        if let (Kind::Fenced | Kind::FenceClose, None, Some(fence)) =
            (line.kind, &self.fence, line.fence())
        {
            self.start_line();
            self.prefix(line.containers(), self.out.is_empty());
            self.open_fence(index, fence, true);
        }
        if index == 0 && line.kind == Kind::Indented && !resumed && line.body == line.end {
            self.fence_indented();
        }
        if line.kind == Kind::Header {
            self.has_header = index < self.cut.line;
        }
        let is_too_short =
            |fence: &OpenFence| fence.marker.len() > line.content(self.text).trim_end().len();
        if line.kind == Kind::FenceClose
            && (self.level > Repair::Full || self.fence.as_ref().is_some_and(is_too_short))
        {
            return self.close_fence(line);
        }

        match index.checked_sub(1).map(|above| &self.outline.lines[above]) {
            Some(above) if self.text[above.end..above.next] == *"\r\n" => self.out.push_str("\r\n"),
            _ => self.start_line(),
        }
        self.margin(index, resumed);
        let end = if index == self.cut.line {
            self.cut.end
        } else {
            line.end
        };
        let content = &self.text[line.body..end];
        match (line.kind, line.fence()) {
            (Kind::FenceOpen, Some(fence)) if self.level > Repair::Full => {
                self.open_fence(index, fence, false);
            }
            (Kind::FenceOpen, Some(fence)) => {
                self.out.push_str(content);
                let marker = content[..fence.len].to_owned();
                self.fence = Some(OpenFence {
                    marker,
                    reopened: false,
                });
            }
            (Kind::FenceClose, _) => {
                self.out.push_str(content.trim_end());
                self.fence = None;
            }
            (Kind::Fenced | Kind::Indented, _) => self.out.push_str(content),
            _ => self.prose(index, content),
        }
    }

    /// Writes at one go the lines after `index` that need no change, and counts them.
    fn copy_after(&mut self, index: usize) -> usize {
        let lines = &self.outline.lines[index..=self.cut.line];
        let below = lines[1..].iter();
        let count = match (&self.fence, lines[0].fence()) {
            _ if !self.inherited.is_empty() || self.to_rewrite().next().is_some() => 0,
            _ if self.outset > 0 || self.is_squeezed() => 0,
            _ if lines[0].kind == Kind::Row && !self.has_header => 0,
            (Some(written), Some(fence)) if !written.reopened || fence.indent == 0 => {
                below.take_while(|line| line.kind == Kind::Fenced).count()
            }
            // The line after a resumed one, and the last line, may need a repair.
            (None, _) if index > 0 => below
                .take(lines.len().saturating_sub(2))
                .take_while(|line| !matches!(line.kind, Kind::FenceOpen | Kind::Header))
                .count(),
            _ => 0,
        };
        let end = lines[count].end.min(self.cut.end);
        self.out
            .push_str(&replace_lone_crs(&self.text[lines[0].end.min(end)..end]));
        count
    }

    /// Whether indentation that only a reader needs is given up.
    fn is_squeezed(&self) -> bool {
        self.is_rendered && self.level > Repair::Full
    }

    fn start_line(&mut self) {
        if !self.out.is_empty() {
            self.out.push('\n');
        }
    }

    /// Ends what the line at `index` is not part of, where the piece would not show it to end.
    fn leave(&mut self, index: usize) {
        let (above, line) = (&self.outline.lines[index - 1], &self.outline.lines[index]);
        let outdents = usize::from(line.kept) < self.inherited.len();
        let follows_sub_item = self.is_rendered && above.containers().len() > self.inherited.len();
        let stays_indented =
            above.kind == Kind::Indented && line.kind == Kind::Indented && line.stays_within(above);
        if !matches!(line.kind, Kind::Fenced | Kind::FenceClose) && !stays_indented {
            if outdents || above.kind == Kind::Indented {
                self.close_fence(above);
            }
            self.fence = None;
        }
        if outdents {
            self.inherited = &self.inherited[..line.kept.into()];
        }
        // What is left of a heading is a paragraph, which the next line could continue.
        let follows_rest = index == 1 && self.outline.resumed && above.kind == Kind::Text;
        let could_join = match line.containers().get(usize::from(line.kept)) {
            Some(Container::Quote) => outdents,
            // Any item may follow a sub-item.
            Some(Container::Item { .. }) if follows_sub_item => false,
            Some(Container::Item { number, .. }) => number.is_some() || line.kind == Kind::Mark,
            None => matches!(
                line.kind,
                Kind::Text | Kind::Indented | Kind::Header | Kind::Mark
            ),
        };
        if (outdents || follows_rest) && could_join && above.kind != Kind::Blank {
            let is_prose = |line: &Line| line.kind.is_paragraph();
            self.has_added_gap |= self.is_rendered
                && line.is_numbered(self.text)
                && self.outline.lines[..index].iter().all(is_prose);
            self.start_line();
            self.prefix(self.inherited, false);
        }
    }

    fn header(&mut self, header: Option<&str>) {
        for row in header.into_iter().flat_map(str::lines) {
            self.start_line();
            self.prefix(self.inherited, false);
            self.out.push_str(row);
            self.has_header = true;
        }
    }
}

/// Takes out of `message` the blank lines that only the Markdown of `piece` needed.
pub(super) fn tighten(message: &mut Rendered, piece: &Repaired) {
    for text in [Some(&mut message.text), message.fallback.as_mut()]
        .into_iter()
        .flatten()
    {
        if piece.has_spacer {
            let blank = &text[..text.len() - text.trim_start_matches(is_invisible).len()];
            let start = blank.rfind('\n').map_or(0, |last| last + 1);
            let is_needed = start < blank.len() && blank.starts_with(WORD_JOINER);
            let kept = if is_needed && start > 0 {
                WORD_JOINER.len_utf8() + 1
            } else {
                0
            };
            text.drain(kept..start);
        }
        if piece.has_added_gap
            && let Some(gap) = text.find("\n\n")
            && text[gap + 2..]
                .trim_start()
                .starts_with(|c: char| c.is_ascii_digit())
        {
            text.remove(gap);
        }
    }
}
