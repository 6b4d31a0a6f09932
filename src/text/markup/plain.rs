use super::{
    length,
    style::{Emphasis, Style},
};

/// No markup, but for the tildes around what is struck out.
#[derive(Debug)]
pub(super) struct Plain {
    gsm: bool,
}

impl Plain {
    pub(super) const UNICODE: Self = Self { gsm: false };
    /// Adds no character that would make an SMS need UCS-2.
    pub(super) const GSM: Self = Self { gsm: true };
}

impl Style for Plain {
    fn finish(&self, message: String, has_unicode_code: bool) -> String {
        if !self.gsm || has_unicode_code || message.is_ascii() {
            return message;
        }
        let mut plain = String::with_capacity(message.len());
        for character in message.chars() {
            match character {
                '‘' | '’' | '‚' | '‛' | '′' => plain.push('\''),
                '“' | '”' | '„' | '‟' | '″' | '«' | '»' => plain.push('"'),
                '\u{2010}'..='\u{2015}' | '−' => plain.push('-'),
                '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => plain.push(' '),
                '…' => plain.push_str("..."),
                _ => plain.push(character),
            }
        }
        if length::saves_ucs2(&message, &plain) {
            plain
        } else {
            message
        }
    }

    fn emphasis(&self, emphasis: Emphasis) -> [&'static str; 2] {
        match emphasis {
            // Text that is struck out would mean the opposite without its marks.
            Emphasis::Strike => ["~~"; 2],
            Emphasis::Bold | Emphasis::Italic => [""; 2],
        }
    }

    fn has_code_blocks(&self) -> bool {
        false
    }

    fn bullet(&self) -> &'static str {
        if self.gsm { "- " } else { "• " }
    }

    fn checkbox(&self, is_done: bool) -> &'static str {
        let boxes = if self.gsm {
            ["[ ] ", "[x] "]
        } else {
            ["☐ ", "☑ "]
        };
        boxes[usize::from(is_done)]
    }

    fn rule(&self) -> &'static str {
        "---"
    }
}
