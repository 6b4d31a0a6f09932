//! Following a stream of Markdown just far enough to know where its code is.

use super::{
    boundaries::char_end,
    syntax::{BlockScanner, Kind},
};

/// How much of a line's start is kept to tell what kind of line it is.
const MAX_HEAD: usize = 256;

/// The most unmatched runs of backticks that are kept for one paragraph.
const MAX_OPENERS: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct CodeContext {
    blocks: BlockScanner,
    head: String,
    /// Whether the current line is in a fence, once something has had to know.
    fenced: Option<bool>,
    /// The lengths of the paragraph's runs of backticks that nothing has matched yet.
    openers: Vec<usize>,
    /// The backticks just read, and whether a backslash came before them.
    run: usize,
    escaped: bool,
    /// What has become of the first `watched` openers.
    watched: usize,
    verdict: Option<bool>,
}

impl CodeContext {
    pub(super) fn feed(&mut self, text: &str) {
        let mut rest = text;
        while let Some(&first) = rest.as_bytes().first() {
            let is_special = |byte: u8| matches!(byte, b'`' | b'\\' | b'\n');
            let len = rest
                .bytes()
                .position(is_special)
                .unwrap_or(rest.len())
                .max(1);
            let (part, after) = rest.split_at(len);
            rest = after;
            if first == b'`' {
                self.enter_line();
                self.run += 1;
            } else {
                self.end_run();
                self.escaped = first == b'\\' && !self.escaped;
            }
            if first == b'\n' {
                self.end_line();
            } else {
                self.head
                    .push_str(&part[..char_end(part, MAX_HEAD.saturating_sub(self.head.len()))]);
            }
        }
    }

    /// Whether the next character, which is no backtick, is code. `None` means that it is if a
    /// code span closes: feed a clone what follows, and ask for its [`verdict`](Self::verdict).
    pub(super) fn is_code(&mut self) -> Option<bool> {
        self.end_run();
        let fenced = self.enter_line();
        (self.watched, self.verdict) = (self.openers.len(), None);
        (fenced || self.openers.is_empty()).then_some(fenced)
    }

    pub(super) fn verdict(&self) -> Option<bool> {
        self.verdict
    }

    /// Works out what the current line is, from its start and the knowledge that text follows.
    fn enter_line(&mut self) -> bool {
        if let Some(fenced) = self.fenced {
            return fenced;
        }
        self.head.push('x');
        let kind = self.blocks.clone().scan(&self.head, 0, None).kind;
        self.head.pop();
        if kind != Kind::Continuation {
            self.end_paragraph();
        }
        *self.fenced.insert(kind == Kind::Fenced)
    }

    fn end_line(&mut self) {
        let kind = self.blocks.scan(&self.head, 0, None).kind;
        let is_entered = self.fenced.take().is_some();
        if !(kind == Kind::Continuation || (kind == Kind::Text && is_entered)) {
            self.end_paragraph();
        }
        self.head.clear();
    }

    fn end_paragraph(&mut self) {
        self.openers.clear();
        self.verdict.get_or_insert(false);
    }

    fn end_run(&mut self) {
        let run = std::mem::take(&mut self.run);
        if run == 0 {
            return;
        }
        // A backslash escapes an opener's first backtick, but means nothing inside a span.
        let opening = run - usize::from(std::mem::take(&mut self.escaped));
        match self.openers.iter().position(|&opener| opener == run) {
            Some(matched) => {
                self.openers.truncate(matched);
                if matched < self.watched {
                    self.verdict.get_or_insert(true);
                }
            }
            None if opening > 0 && self.openers.len() < MAX_OPENERS => self.openers.push(opening),
            None => {}
        }
    }
}
