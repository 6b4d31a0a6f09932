/// Where the next character of an answer stands. A mark in the middle of a sentence is text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    /// The last character that is not whitespace.
    last: Option<char>,
    after_line_break: bool,
}

impl Position {
    #[inline]
    pub(super) fn advance(&mut self, text: &str) {
        // Most deltas end in a visible ASCII character.
        if let Some(&last @ b'!'..=b'~') = text.as_bytes().last() {
            (self.last, self.after_line_break) = (Some(last.into()), false);
            return;
        }
        let content = text.trim_end();
        if let Some(last) = content.chars().next_back() {
            (self.last, self.after_line_break) = (Some(last), false);
        }
        let blank = &text.as_bytes()[content.len()..];
        self.after_line_break |= blank.iter().any(|byte| matches!(byte, b'\n' | b'\r'));
    }

    pub(super) fn is_reply_start(self) -> bool {
        self.last.is_none()
    }

    pub(super) fn is_line_start(self) -> bool {
        self.is_reply_start() || self.after_line_break
    }

    pub(super) fn is_mid_sentence(self) -> bool {
        !self.is_line_start() && !self.last.is_some_and(ends_sentence)
    }

    /// Whether a colon announces what comes next.
    pub(super) fn follows_colon(self) -> bool {
        matches!(self.last, Some(':' | '：'))
    }
}

fn ends_sentence(c: char) -> bool {
    // In a chat an emoji stands for the full stop.
    let is_emoji = matches!(c, '\u{2600}'..='\u{27bf}' | '\u{fe0f}' | '\u{1f300}'..='\u{1faff}');
    is_emoji || ".!?。！？…।؟۔".contains(c)
}
