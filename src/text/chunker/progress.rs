use super::{
    outline::{Cut, Outline},
    repair::{Repair, repair},
    settings::Settings,
    syntax::{Kind, Line, SpanKind, formula_in, step},
    utf16_offset::Utf16Offset,
};
use crate::markup::{Formula, Rendered, url::bare_urls};

/// How many scans for spans may find no cut before further scans are spaced out.
const FREE_SCANS: usize = 12;

/// No window is narrowed to fewer units than this.
const MIN_WINDOW: usize = 32;

/// How many times wider a window may get at once. The text to come may be denser.
const MAX_WIDENING: f64 = 2.0;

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
    /// Where it is likely to be full, going by the last piece or by what was measured of this one.
    pub(super) likely_end: Option<usize>,
    /// Whether it was cut because no more would fit.
    pub(super) is_full: bool,
    /// The end of the text that was last measured and did not fit.
    overfull: Option<usize>,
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
            likely_end: last_full,
            is_full: false,
            overfull: None,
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
        // A full piece may wait for many checkpoints.
        if self.overfull == Some(end) {
            return false;
        }
        let message = match cut_before(outline, end).filter(|_| settings.markdown) {
            Some(cut) => {
                let piece = repair(text, outline, cut, &[], Repair::Full, settings);
                format.fit_markdown(&piece.markdown, *limit)
            }
            None if settings.markdown => format.fit_markdown(&text[..end], *limit),
            None => format.fit_literal(&text[..end], *limit),
        };
        let Some(Rendered { text, fallback }) = message else {
            self.overfull = Some(end);
            return false;
        };
        // Each measure renders the window, so the next is where the message is likely to be full.
        let length = format.length(fallback.as_ref().unwrap_or(&text));
        let share = |used: usize, most: usize| used as f64 / most as f64;
        let used = share(length, *limit).max(share(text.len(), format.max_bytes()));
        self.likely_end = Some((end as f64 / used) as usize);
        let growth = (1.0 / used).clamp(1.0, MAX_WIDENING) * (1.0 + 1.0 / 8.0);
        let wider = (units as f64 * growth) as usize + 1;
        self.window.extend(wider.min(settings.max_source) - units);
        true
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
    formula_around(text, end, outline).unwrap_or(end)
}

/// Where the formula starts that `end` is inside of. One in a code span counts too, which at worst
/// makes the window wider.
fn formula_around(text: &str, end: usize, outline: &Outline) -> Option<usize> {
    let lines = &outline.lines[..outline.lines.partition_point(|line| line.start <= end)];
    let line = lines
        .iter()
        .rfind(|line| !line.in_formula)
        .or(lines.first())?;
    let carried = outline
        .carried
        .iter()
        .find(|span| span.kind == SpanKind::Formula);
    let mut at = match carried {
        Some(formula) if end < formula.outer.end => return Some(0),
        _ if line.kind.is_code() => return None,
        _ => carried
            .map_or(0, |formula| formula.outer.end)
            .max(line.body),
    };
    loop {
        at += memchr::memchr2(b'$', b'\\', text.as_bytes().get(at..end)?)?;
        at += match formula_in(text, at, outline.before, false) {
            Formula::Len(len) if end < at + len => return Some(at),
            Formula::Len(len) => len,
            _ => step(text, at),
        };
    }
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
