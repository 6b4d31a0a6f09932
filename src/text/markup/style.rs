//! What differs from one platform's markup to the next.

use std::fmt::Debug;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Emphasis {
    Bold,
    Italic,
    Strike,
}

/// One platform's way to write each element. The defaults are those of plain text.
pub(super) trait Style: Debug + Send + Sync {
    /// Writes text so that none of it reads as markup.
    fn text(&self, out: &mut String, text: &str) {
        out.push_str(text);
    }

    /// Writes text that shares its message with markup.
    fn prose(&self, out: &mut String, text: &str) {
        self.text(out, text);
    }

    /// Makes any change that depends on the whole message.
    fn finish(&self, message: String) -> String {
        message
    }

    /// The marks that open and close an emphasis.
    fn emphasis(&self, _: Emphasis) -> [&'static str; 2] {
        ["", ""]
    }

    /// Whether an emphasis goes on past the end of a line.
    fn emphasis_spans_lines(&self) -> bool {
        true
    }

    fn code(&self, out: &mut String, code: &str) {
        out.push_str(code);
    }

    /// Writes a block of code, which has no final newline.
    fn code_block(&self, out: &mut String, _language: &str, code: &str) {
        out.push_str(code);
    }

    /// Whether a block of code is set apart in a fixed-width font, so that a table can be one.
    fn has_code_blocks(&self) -> bool {
        true
    }

    /// What stands before and after the label of a link to a web address, if links have labels.
    fn link(&self, _url: &str) -> Option<[String; 2]> {
        None
    }

    /// Whether the label of a link may hold markup.
    fn styles_labels(&self) -> bool {
        true
    }

    /// What starts a heading. Without it, a heading is a line in bold.
    fn heading(&self, _level: usize) -> Option<&'static str> {
        None
    }

    /// The tags around a quotation. Without them, each of its lines starts with `> `.
    fn quote_tags(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// Whether a block of code may stand behind the `> ` and the indentation of its containers.
    fn nests_code_blocks(&self) -> bool {
        false
    }

    fn bullet(&self) -> &'static str {
        "• "
    }

    fn rule(&self) -> &'static str {
        "———"
    }
}
