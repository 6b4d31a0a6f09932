//! Opening and closing the fence around a part of a block of code.

use std::ops::RangeInclusive;

use super::{OpenFence, Repair, Writer};
use crate::chunker::syntax::{Fence, Kind, Line};

impl Writer<'_> {
    pub(super) fn open_fence(&mut self, index: usize, fence: &Fence, reopened: bool) {
        let least = self.level == Repair::Minimal;
        let marker = if least {
            self.shortest_marker(index, fence.mark)
        } else {
            // What is left of a line may be all marks.
            let is_rest = index == 0 && self.outline.resumed;
            let needed = is_rest.then(|| self.safe_len(0..=0, fence.mark));
            marker(fence.mark, fence.len.max(needed.unwrap_or(0)))
        };
        self.out.push_str(&marker);
        self.out.push_str(if least { "" } else { &fence.language });
        self.fence = Some(OpenFence { marker, reopened });
    }

    /// Opens a fence around indented code, which could not start with a blank line.
    pub(super) fn fence_indented(&mut self) {
        let marker = self.shortest_marker(0, b'`');
        self.prefix(self.inherited, true);
        self.out.push_str(&marker);
        self.fence = Some(OpenFence {
            marker,
            reopened: true,
        });
    }

    /// The shortest marker for the code from `index` on, of `mark` unless the other is shorter.
    fn shortest_marker(&self, index: usize, mark: u8) -> String {
        let other = if mark == b'`' { b'~' } else { b'`' };
        let [len, other_len] = [mark, other].map(|mark| self.safe_len(index..=self.cut.line, mark));
        marker(
            if other_len < len { other } else { mark },
            len.min(other_len),
        )
    }

    /// The length of a marker that no line of the first code in `lines` would close.
    fn safe_len(&self, lines: RangeInclusive<usize>, mark: u8) -> usize {
        let lines = self.outline.lines[lines].iter();
        let code = lines.skip_while(|line| line.kind == Kind::FenceOpen);
        code.take_while(|line| line.kind.is_code())
            .map(|line| self.text[line.body..line.end.min(self.cut.end)].trim())
            .filter(|code| code.bytes().all(|byte| byte == mark))
            .fold(3, |len, code| len.max(code.len() + 1))
    }

    pub(super) fn close_fence(&mut self, inside: &Line) {
        if let Some(fence) = self.fence.take() {
            self.start_line();
            self.prefix(inside.containers(), false);
            self.out.push_str(&fence.marker);
        }
    }
}

fn marker(mark: u8, len: usize) -> String {
    std::iter::repeat_n(char::from(mark), len).collect()
}
