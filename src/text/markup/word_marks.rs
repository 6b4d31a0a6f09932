//! Placing marks that work only at the edges of words, within one line, and have no escape.
//!
//! A line is first written without them. Then each emphasis gets marks where they will take effect,
//! and each word whose own `*`, `_` or `~` would take effect is set as code.

use std::ops::Range;

use super::{
    is_in_word, is_invisible,
    style::{Emphasis, Style},
    url::bare_urls,
};

/// The parts of the line that is being written, as places in the output.
#[derive(Debug, Default)]
pub(super) struct WordMarks {
    start: usize,
    /// In the order in which they end, the inner first.
    emphases: Vec<(Emphasis, Range<usize>)>,
    prose: Vec<Range<usize>>,
    code: Vec<Range<usize>>,
}

/// Something to insert: where, how far right among others at that place, and what.
type Insertion<'a> = (usize, isize, &'a str);

impl WordMarks {
    pub(super) fn start_line(&mut self, start: usize) {
        self.start = start;
        self.emphases.clear();
        self.prose.clear();
        self.code.clear();
    }

    pub(super) fn add_emphasis(&mut self, emphasis: Emphasis, range: Range<usize>) {
        self.emphases.push((emphasis, range));
    }

    pub(super) fn add_prose(&mut self, range: Range<usize>) {
        self.prose.push(range);
    }

    pub(super) fn add_code(&mut self, range: Range<usize>) {
        self.code.push(range);
    }

    /// Takes back the last emphasis, and gives its start.
    pub(super) fn reopen(&mut self) -> Option<usize> {
        self.emphases.pop().map(|(_, range)| range.start)
    }

    /// Forgets the parts that end past `len`.
    pub(super) fn truncate(&mut self, len: usize) {
        let kept = self.emphases.partition_point(|(_, it)| it.end <= len);
        self.emphases.truncate(kept);
        for ranges in [&mut self.prose, &mut self.code] {
            ranges.truncate(ranges.partition_point(|it| it.end <= len));
        }
    }

    /// Puts the marks into the line, with which `out` ends.
    pub(super) fn place(&mut self, out: &mut String, style: &dyn Style) {
        let has_literals = memchr::memchr3(b'*', b'_', b'~', &out.as_bytes()[self.start..]);
        if self.emphases.is_empty() && self.code.is_empty() && has_literals.is_none() {
            return;
        }
        let line = Line {
            out,
            addresses: self.addresses(out),
            edge: style.word_edge(),
        };
        self.emphases
            .retain_mut(|(emphasis, range)| line.fit(*emphasis, range));
        let mut insertions = Vec::with_capacity(2 * self.emphases.len());
        if has_literals.is_some() {
            for word in self.words_at_risk(&line, style) {
                insertions.extend([(word.start, isize::MAX, "`"), (word.end, isize::MIN, "`")]);
                line.set_apart(&word, &mut insertions);
            }
        }
        for (depth, (emphasis, range)) in (1..).zip(self.emphases.iter().rev()) {
            let [open, close] = style.emphasis(*emphasis);
            insertions.extend([(range.start, depth, open), (range.end, -depth, close)]);
            line.set_apart(range, &mut insertions);
        }
        let mut dropped = Vec::new();
        for code in &self.code {
            if !line.keeps_backticks(code, &mut insertions) {
                dropped.extend([code.start, code.end - 1]);
            }
        }
        insertions.extend(dropped.iter().map(|&at| (at, isize::MAX, "")));
        insertions.sort_unstable();
        insertions.dedup();

        let (unmarked, mut done) = (out.split_off(self.start), 0);
        let mut dropped = dropped.into_iter().peekable();
        for (at, order, mark) in insertions {
            out.extend([&unmarked[done..at - self.start], mark]);
            let is_dropped = order == isize::MAX && dropped.next_if_eq(&at).is_some();
            done = at - self.start + usize::from(is_dropped);
        }
        out.push_str(&unmarked[done..]);
    }

    /// Each bare address, with the punctuation after it, which a platform may take for part of it.
    fn addresses(&self, out: &str) -> Vec<Range<usize>> {
        let in_prose = |prose: &Range<usize>| {
            let start = prose.start;
            bare_urls(&out[prose.clone()]).map(move |url| {
                let rest = out[start + url.end..].bytes();
                let marks = rest.take_while(u8::is_ascii_punctuation).count();
                start + url.start..start + url.end + marks
            })
        };
        self.prose.iter().flat_map(in_prose).collect()
    }

    /// The words with a literal mark that would pair with another, or with one of ours.
    fn words_at_risk(&self, line: &Line<'_>, style: &dyn Style) -> Vec<Range<usize>> {
        let mut at_risk = Vec::new();
        for mark in ["*", "_", "~"] {
            let ours = self.emphases.iter();
            let ours = ours.filter(|(emphasis, _)| style.emphasis(*emphasis)[0] == mark);
            let ours: Vec<_> = ours.map(|(_, range)| range).collect();
            let mut closes_later = false;
            for (prose, run) in self.runs(line.out, mark).into_iter().rev() {
                let (before, after) = line.neighbours(&run);
                let opens = !before.is_some_and(is_letter) && after.is_some();
                let closes = before.is_some() && !after.is_some_and(is_letter);
                let is_at_risk = match ours.get(ours.partition_point(|it| it.end < run.start)) {
                    Some(ours) if ours.start <= run.end => {
                        opens || closes || ours.start == run.start
                    }
                    next => opens && (closes_later || next.is_some()),
                };
                closes_later |= closes;
                if is_at_risk && line.address_at(run.start).is_none() {
                    at_risk.push((run.start, prose));
                }
            }
        }
        at_risk.sort_unstable_by_key(|&(at, _)| at);
        let (mut words, mut done) = (Vec::new(), 0);
        for (at, prose) in at_risk {
            if at >= done {
                let word = line.word(at, prose);
                done = word.end;
                words.extend(line.as_code(word));
            }
        }
        words
    }

    /// The runs of `mark`, each with the prose that it is in.
    fn runs(&self, out: &str, mark: &str) -> Vec<(&Range<usize>, Range<usize>)> {
        let mut runs: Vec<(_, Range<usize>)> = Vec::new();
        for prose in &self.prose {
            for (offset, _) in out[prose.clone()].match_indices(mark) {
                let at = prose.start + offset;
                match runs.last_mut() {
                    Some((_, run)) if run.end == at && offset > 0 => run.end += 1,
                    _ => runs.push((prose, at..at + 1)),
                }
            }
        }
        runs
    }
}

struct Line<'a> {
    /// The output, up to the end of the line.
    out: &'a str,
    addresses: Vec<Range<usize>>,
    edge: Option<&'static str>,
}

impl Line<'_> {
    /// Narrows `range` to where marks take effect, and says whether there is such a place.
    fn fit(&self, emphasis: Emphasis, range: &mut Range<usize>) -> bool {
        let text = self.out[range.clone()].trim_start();
        range.start = range.end - text.len();
        range.end = range.start + text.trim_end().len();
        // Text that is struck out would mean the opposite without its marks.
        if emphasis == Emphasis::Strike || Range::is_empty(range) {
            return !Range::is_empty(range);
        }
        if self.address_at(range.start).is_some() {
            return false;
        }
        while let Some(address) = self.address_at(range.end) {
            let before = &self.out[range.start..address.start];
            let before = before.trim_end_matches(|c: char| c == '(' || c.is_whitespace());
            range.end = range.start + before.len();
            if before.is_empty() || range.end == address.start {
                return false;
            }
        }
        let (before, mut after) = self.neighbours(range);
        let mut text = &self.out[range.clone()];
        if self.edge.is_some() {
            // An edge inside a word would spoil it for whoever copies it.
            let splits = |outer: Option<char>, inner: Option<char>| {
                [outer, inner]
                    .iter()
                    .all(|c| c.is_some_and(|c| c.is_ascii_alphanumeric()))
            };
            return !splits(before, text.chars().next())
                && !splits(after, text.chars().next_back());
        }
        // Chinese and Japanese put no space after a label.
        if let Some(label) = text.strip_suffix('：')
            && after.is_some_and(is_letter)
        {
            (text, after) = (label.trim_end(), None);
            range.end = range.start + text.len();
        }
        !text.is_empty() && !before.is_some_and(is_letter) && !after.is_some_and(is_letter)
    }

    /// Adds the edges that the marks around `range` need, if the platform has such a thing.
    fn set_apart(&self, range: &Range<usize>, insertions: &mut Vec<Insertion<'_>>) {
        let Some(edge) = self.edge else { return };
        // The punctuation of other scripts is no edge either.
        let is_edge = |c: char| c.is_ascii_punctuation() || matches!(c, '\u{2000}'..='\u{206F}');
        let (before, after) = self.neighbours(range);
        for (at, neighbour) in [(range.start, before), (range.end, after)] {
            if neighbour.is_some_and(|c| !is_edge(c)) && self.address_at(at).is_none() {
                insertions.push((at, 0, edge));
            }
        }
    }

    /// Sets a code span apart from the letters that it touches. Without an invisible edge it rather
    /// loses its backticks, unless it has marks of its own.
    fn keeps_backticks(&self, code: &Range<usize>, insertions: &mut Vec<Insertion<'_>>) -> bool {
        self.set_apart(code, insertions);
        let (before, after) = self.neighbours(code);
        let touches = |c: Option<char>| self.edge.is_none() && c.is_some_and(is_letter);
        if !touches(before) && !touches(after) {
            return true;
        }
        let text = self.out[code.clone()].strip_prefix('`');
        let text = text.and_then(|text| text.strip_suffix('`'));
        if text.is_some_and(|text| !text.is_empty() && !text.contains(['*', '_', '~', '`'])) {
            return false;
        }
        insertions.extend(touches(before).then_some((code.start, 0, " ")));
        insertions.extend(touches(after).then_some((code.end, 0, " ")));
        true
    }

    /// The characters on either side of `range`, unless they are whitespace.
    fn neighbours(&self, range: &Range<usize>) -> (Option<char>, Option<char>) {
        let shown = |c: Option<char>| c.filter(|c| !c.is_whitespace());
        let before = self.out[..range.start].chars().next_back();
        (shown(before), shown(self.out[range.end..].chars().next()))
    }

    /// The address that a mark at `at` would be in, or touch.
    fn address_at(&self, at: usize) -> Option<&Range<usize>> {
        let index = self.addresses.partition_point(|it| it.end < at);
        self.addresses.get(index).filter(|it| it.start <= at)
    }

    /// The word of `prose` that has `at` in it.
    fn word(&self, at: usize, prose: &Range<usize>) -> Range<usize> {
        let is_inside = |c: char| c.is_ascii_graphic() || is_letter(c);
        let before = self.out[prose.start..at].trim_end_matches(is_inside);
        let after = self.out[at..prose.end].trim_start_matches(is_inside);
        prose.start + before.len()..prose.end - after.len()
    }

    /// The part of `word` to put between backticks, unless that would spoil a link or other code.
    fn as_code(&self, word: Range<usize>) -> Option<Range<usize>> {
        let (before, after) = self.neighbours(&word);
        let text = &self.out[word.clone()];
        let is_safe =
            !text.contains('`') && !text.contains("://") && ![before, after].contains(&Some('`'));
        let len = text.trim_end_matches(['.', ',', ':', '!', '?']).len();
        is_safe.then_some(word.start..word.start + len)
    }
}

/// Whether a mark next to `c` is inside a word.
fn is_letter(c: char) -> bool {
    const EMOJI_SELECTOR: char = '\u{FE0F}';
    is_in_word(c) && !is_invisible(c) && c != EMOJI_SELECTOR
}
