//! Following a stream of Markdown just far enough to know where its code is.

use super::{
    boundaries::char_end,
    syntax::{BlockScanner, Kind},
};

/// How much of a line's start is kept to tell what kind of line it is.
const MAX_HEAD: usize = 256;

/// The most unmatched runs of backticks that are kept for one paragraph.
const MAX_OPENERS: usize = 16;

/// How much text may wait to be read. Most replies are shorter and have no tag, and are never read.
const MAX_UNREAD: usize = 8 << 10;

#[derive(Clone, Debug, Default)]
pub(super) struct CodeContext {
    unread: String,
    blocks: BlockScanner,
    head: String,
    /// Whether the current line is in a block of code. It is worked out only when needed.
    in_block: Option<bool>,
    /// Whether the last byte was a CR, with which an LF makes one line ending.
    after_cr: bool,
    /// The lengths of the paragraph's runs of backticks that nothing has matched yet.
    openers: Vec<usize>,
    /// The backticks just read, and whether a backslash came before them.
    run: usize,
    escaped: bool,
    /// How many openers there were at the last `is_code`, and whether one of them has since closed.
    watched: usize,
    closes_span: Option<bool>,
}

impl CodeContext {
    /// Buffers text. It is parsed only when the buffer is full, or when `is_code` is asked.
    #[inline]
    pub(super) fn note(&mut self, text: &str) {
        if self.unread.len() + text.len() <= MAX_UNREAD {
            self.unread.push_str(text);
        } else {
            self.feed(text);
        }
    }

    pub(super) fn feed(&mut self, text: &str) {
        let mut unread = std::mem::take(&mut self.unread);
        self.read(&unread);
        unread.clear();
        self.unread = unread;
        self.read(text);
    }

    fn read(&mut self, text: &str) {
        let mut done = 0;
        for at in memchr::memchr3_iter(b'`', b'\n', b'\r', text.as_bytes()) {
            self.read_ordinary(&text[done..at]);
            done = at + 1;
            let byte = text.as_bytes()[at];
            let after_cr = std::mem::replace(&mut self.after_cr, byte == b'\r');
            if byte == b'`' {
                self.enter_line();
                self.run += 1;
                self.extend_head("`");
            } else if !(after_cr && byte == b'\n') {
                self.end_run();
                self.escaped = false;
                self.end_line();
            }
        }
        self.read_ordinary(&text[done..]);
    }

    /// Reads text that has no backtick and no line ending.
    fn read_ordinary(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.end_run();
        let backslashes = text.bytes().rev().take_while(|&byte| byte == b'\\').count();
        self.escaped = (self.escaped && backslashes == text.len()) != (backslashes % 2 == 1);
        self.after_cr = false;
        self.extend_head(text);
    }

    fn extend_head(&mut self, text: &str) {
        let room = MAX_HEAD.saturating_sub(self.head.len());
        self.head.push_str(&text[..char_end(text, room)]);
    }

    /// Whether the next character, which is no backtick, is code. `None` means that it is if a
    /// code span closes: feed a clone what follows, and ask for its [`closes_span`](Self::closes_span).
    pub(super) fn is_code(&mut self) -> Option<bool> {
        self.feed("");
        self.end_run();
        let in_block = self.enter_line();
        (self.watched, self.closes_span) = (self.openers.len(), None);
        (in_block || self.openers.is_empty()).then_some(in_block)
    }

    pub(super) fn closes_span(&self) -> Option<bool> {
        self.closes_span
    }

    /// Works out what the current line is, from its start and the knowledge that text follows.
    fn enter_line(&mut self) -> bool {
        if let Some(in_block) = self.in_block {
            return in_block;
        }
        self.head.push('x');
        let kind = self.blocks.clone().scan(&self.head, 0, None).kind;
        self.head.pop();
        if kind != Kind::Continuation {
            self.end_paragraph();
        }
        *self.in_block.insert(kind.is_code())
    }

    fn end_line(&mut self) {
        let kind = self.blocks.scan(&self.head, 0, None).kind;
        let is_entered = self.in_block.take().is_some();
        if !(kind == Kind::Continuation || (kind == Kind::Text && is_entered)) {
            self.end_paragraph();
        }
        self.head.clear();
    }

    fn end_paragraph(&mut self) {
        self.openers.clear();
        self.closes_span.get_or_insert(false);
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
                    self.closes_span.get_or_insert(true);
                }
            }
            None if opening > 0 && self.openers.len() < MAX_OPENERS => self.openers.push(opening),
            None => {}
        }
    }
}
