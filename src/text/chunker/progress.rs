use super::{
    outline::{Cut, Outline},
    repair::{Repair, repair},
    settings::Settings,
    syntax::{Kind, Line, SpanKind},
    utf16_offset::Utf16Offset,
};
use crate::markup::url::bare_urls;

/// How many scans for spans may find no cut before further scans are spaced out.
const FREE_SCANS: usize = 12;

/// No window is narrowed to fewer units than this.
const MIN_WINDOW: usize = 32;

/// What is known about the next piece.
#[derive(Clone, Debug)]
pub(super) struct Progress {
    pub(super) min: Utf16Offset,
    /// The most text that the piece could cover.
    pub(super) window: Utf16Offset,
    /// Whether the window allows for markup that a repair would drop.
    allows_for_repair: bool,
    /// Where the piece would have ended, had it not come out too long.
    pub(super) too_long: Option<usize>,
    /// The lines before this one have no break to take early.
    pub(super) examined: usize,
    /// The next checkpoint, unless a line or a sentence ends sooner.
    pub(super) due: usize,
    /// Whether the first character of the next line may make a break certain.
    pub(super) awaits_line: bool,
    /// Whether it was cut because no more would fit.
    pub(super) is_full: bool,
    futile_scans: usize,
    next_scan: usize,
}

impl Progress {
    /// Follows a piece that was full at `last_full` bytes, if one was.
    pub(super) fn new(settings: &Settings, last_full: Option<usize>) -> Self {
        // Where little fits, as with Telegram's entities, to render a usual window is a waste.
        let usual = settings.usual_window();
        let window = last_full
            .map(|bytes| MIN_WINDOW.max(bytes + bytes / 2))
            .filter(|&window| window <= usual / 2 && settings.format.is_rendered());
        Self {
            min: Utf16Offset::new(settings.min.unwrap_or(0)),
            window: Utf16Offset::new(window.unwrap_or(usual)),
            allows_for_repair: false,
            too_long: None,
            examined: 0,
            due: settings.limit + 1,
            awaits_line: false,
            is_full: false,
            futile_scans: 0,
            next_scan: 0,
        }
    }

    /// A scan for spans reads all of the uncut text, so one at every checkpoint would take
    /// quadratic time.
    pub(super) fn may_scan(&self, seen: usize) -> bool {
        self.futile_scans < FREE_SCANS || seen >= self.next_scan
    }

    pub(super) fn note_futile_scan(&mut self, seen: usize) {
        self.futile_scans += 1;
        self.next_scan = seen + seen / 8 + 1;
    }

    /// Widens the window if the text in it, which ends at `reach`, may come out shorter than it is.
    pub(super) fn widen(
        &mut self,
        text: &str,
        reach: usize,
        outline: &Outline,
        settings: &Settings,
    ) -> bool {
        if !self.allows_for_repair
            && let Some(first) = outline.lines.first()
        {
            self.allows_for_repair = true;
            // Indentation can be dropped, and the two ends of a fence shortened.
            let start = if first.kind == Kind::FenceOpen {
                first.end
            } else {
                first.body
            };
            let spare = start + first.fence().map_or(0, |fence| 2 * first.body + fence.len);
            if spare > settings.limit / 8 {
                self.window.extend(spare);
                return true;
            }
        }
        let units = self.window.units();
        // Markdown is only shorter where it is outdented, which may save a fence from a cut.
        let may_be_outdented = outline
            .lines
            .first()
            .is_some_and(|first| first.kept > 0 && first.fence().is_some());
        if units >= settings.max_source || (settings.format.is_verbatim() && !may_be_outdented) {
            return false;
        }
        let Settings { format, limit, .. } = settings;
        let end = measurable(text, reach, outline, settings);
        let fits = match cut_before(outline, end).filter(|_| settings.markdown) {
            Some(cut) => {
                let piece = repair(text, outline, cut, &[], Repair::Full, settings);
                format.fit_markdown(&piece.markdown, *limit).is_some()
            }
            None => format.fits(&text[..end], settings.markdown, *limit),
        };
        if fits {
            let usual = settings.usual_window();
            let wider = match units {
                _ if units <= usual / 4 => 2 * units,
                _ if units < usual => usual,
                _ => units + units / 8 + 1,
            };
            self.window.extend(wider.min(settings.max_source) - units);
        }
        fits
    }
}

/// How much of the text before `reach` can be measured. A link's address or a formula would count
/// in full until it is closed, and a table's header until it has a row.
fn measurable(text: &str, reach: usize, outline: &Outline, settings: &Settings) -> usize {
    let seen = &text[..reach];
    let growing_link = || {
        let link =
            (settings.format.longest_link(settings.limit)).and_then(|_| bare_urls(seen).last());
        link.filter(|link| seen[link.start..].is_ascii())
    };
    // In a script without spaces, the last of them may be far back.
    let may_be_markup = |word: &str| word.is_ascii() || word.contains("](");
    let end = (seen.rfind([' ', '\n']))
        .filter(|&space| may_be_markup(&seen[space..]))
        .or_else(|| Some(growing_link()?.start))
        .unwrap_or(reach);
    let lines = &outline.lines;
    if let Some(header) = lines
        .iter()
        .rposition(|line| line.kind == Kind::Header && line.start <= end)
        && lines
            .get(header + 2)
            .is_none_or(|row| end <= row.body + "| ".len())
    {
        return lines[header].start;
    }
    if memchr::memchr2(b'$', b'\\', seen.as_bytes()).is_none() {
        return end;
    }
    let spans = outline.spans(text, 0, reach, settings).spans;
    let formula = spans
        .iter()
        .find(|span| span.kind == SpanKind::Formula && span.is_open_at(end));
    formula.map_or(end, |formula| formula.outer.start)
}

/// The last place by `end` that is in content or at the end of a line, whatever its damage.
fn cut_before(outline: &Outline, end: usize) -> Option<Cut> {
    let is_before = |line: &Line| line.end <= end || (line.body < end && !line.kind.is_syntax());
    let index = outline.lines.iter().rposition(is_before)?;
    Some(match &outline.lines[index] {
        line if line.end <= end => Cut::after(index, line),
        _ => Cut::inside(index, end),
    })
}
