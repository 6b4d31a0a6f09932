//! Pairing runs of `*`, `_` and `~`.

use super::{Span, SpanKind};
use crate::markup::{is_in_word, runs_on};

/// The most runs that wait for a closer at once.
const MAX_NESTING: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    mark: u8,
    /// Where its unmatched marks start, and how many there are.
    pub(super) at: usize,
    pub(super) left: usize,
    len: usize,
    can_open: bool,
    can_close: bool,
    /// Whether it was in an earlier piece. It still takes its closer, so that no other run does.
    pub(super) is_past: bool,
}

impl Run {
    /// The run `marks` at `at`, between two characters, unless it is sure to be text.
    pub(super) fn new(
        marks: &[u8],
        at: usize,
        [before, after]: [Option<char>; 2],
        is_rendered: bool,
    ) -> Option<Self> {
        let is_free = is_rendered
            && marks == b"**"
            && before
                .zip(after)
                .is_some_and(|(before, after)| runs_on(before, after));
        let (mark, len) = (marks[0], marks.len());
        let inside_words = mark == b'*' || (mark == b'~' && len == 2);
        // Two tildes open before punctuation too, as the renderer reads them.
        let can_open = is_free || flanks(before.filter(|_| marks != b"~~"), after, inside_words);
        // And a tilde closes after an escaped one.
        let can_close =
            is_free || flanks(after, before, inside_words) || (mark == b'~' && before == Some('~'));
        ((mark != b'~' || len <= 2) && (can_open || can_close)).then_some(Self {
            mark,
            at,
            left: len,
            len,
            can_open,
            can_close,
            is_past: false,
        })
    }

    fn closes(&self, opener: &Self) -> bool {
        match self.mark {
            mark if opener.mark != mark => false,
            b'~' => opener.len == self.len,
            // CommonMark's rule of three.
            _ => {
                !(opener.can_close || self.can_open)
                    || !(opener.len + self.len).is_multiple_of(3)
                    || self.len.is_multiple_of(3)
            }
        }
    }
}

/// Hands over each emphasis that `runs` make, and returns the runs that are still open.
pub(super) fn pair(runs: impl IntoIterator<Item = Run>, mut found: impl FnMut(Span)) -> Vec<Run> {
    let mut openers: Vec<Run> = Vec::new();
    for mut run in runs {
        let may_close = run.can_close && !run.is_past;
        while may_close
            && run.left > 0
            && let Some(index) = openers.iter().rposition(|opener| run.closes(opener))
        {
            let opener = openers[index];
            let used = opener.left.min(run.left).min(2);
            let inner = opener.at + opener.left..run.at;
            (run.at, run.left) = (run.at + used, run.left - used);
            openers[index].left -= used;
            openers.truncate(index + usize::from(opener.left > used));
            if !opener.is_past {
                found(Span {
                    kind: SpanKind::Emphasis,
                    outer: inner.start - used..run.at,
                    inner,
                });
            }
        }
        // As the renderer reads them, tildes that close nothing hide all earlier ones.
        if may_close && run.left > 0 && run.mark == b'~' {
            openers.retain(|opener| opener.mark != b'~');
        }
        if run.can_open && run.left > 0 {
            if openers.len() == MAX_NESTING {
                openers.remove(0);
            }
            openers.push(run);
        }
    }
    openers
}

/// Those of `runs` that are open at `at`.
pub(super) fn open_at(runs: &[Run], at: usize) -> Vec<Run> {
    let before = runs.iter().take_while(|run| run.is_past || run.at < at);
    pair(before.copied(), |_| {})
}

/// Whether a run of marks can bound an emphasis that lies on the side of `inside`.
fn flanks(outside: Option<char>, inside: Option<char>, inside_words: bool) -> bool {
    inside.is_some_and(|inside| {
        !inside.is_whitespace()
            && (!outside.is_some_and(is_in_word) || (inside_words && is_in_word(inside)))
    })
}
