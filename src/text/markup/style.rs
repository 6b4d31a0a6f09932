//! What differs from one platform's markup to the next.

use std::fmt::Debug;

/// A kind of emphasis in Markdown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emphasis {
    /// `**bold**`
    Bold,
    /// `*italic*`
    Italic,
    /// `~~struck through~~`
    Strike,
}

/// One platform's way to write each element of Markdown. The defaults write no markup.
///
/// The crate parses the Markdown and lays out lists, quotations and tables. A style must write the
/// same for the same input, since a message is rendered several times to find what fits.
///
/// ```
/// use tower_reply::markup::{Emphasis, Format, Style};
///
/// #[derive(Debug)]
/// struct Irc;
///
/// impl Style for Irc {
///     fn emphasis(&self, emphasis: Emphasis) -> [&'static str; 2] {
///         match emphasis {
///             Emphasis::Bold => ["\x02"; 2],
///             Emphasis::Italic => ["\x1d"; 2],
///             Emphasis::Strike => ["\x1e"; 2],
///         }
///     }
/// }
///
/// let irc = Format::plain().with_style(Irc);
/// assert_eq!(irc.render("- a **bold** move"), "• a \x02bold\x02 move");
/// ```
pub trait Style: Debug + Send + Sync + 'static {
    /// Writes text so that none of it reads as markup.
    fn text(&self, out: &mut String, text: &str) {
        out.push_str(text);
    }

    /// Writes text that shares its message with markup.
    fn prose(&self, out: &mut String, text: &str) {
        self.text(out, text);
    }

    /// Writes such text inside italics.
    fn italic_prose(&self, out: &mut String, text: &str) {
        self.prose(out, text);
    }

    /// Makes any change that depends on the whole message. It is told whether the message has code
    /// that is not ASCII, which a change of typography could break.
    fn finish(&self, message: String, _has_unicode_code: bool) -> String {
        message
    }

    /// The marks that open and close an emphasis.
    fn emphasis(&self, _: Emphasis) -> [&'static str; 2] {
        ["", ""]
    }

    /// Whether marks work only at the edges of words, within one line, and have no escape.
    ///
    /// An emphasis then gets marks only where they take effect, and none against an address. A word
    /// whose own `*`, `_` or `~` would take effect is put between backticks.
    fn marks_whole_words(&self) -> bool {
        false
    }

    /// Invisible text that makes the edge of a word, for a mark that would touch a letter.
    fn word_edge(&self) -> Option<&'static str> {
        None
    }

    /// Writes a span of code.
    fn code(&self, out: &mut String, code: &str) {
        out.push_str(code);
    }

    /// Writes a block of code, which has no final newline. The language may be empty, and needs no
    /// escaping.
    fn code_block(&self, out: &mut String, _language: &str, code: &str) {
        out.push_str(code);
    }

    /// Whether a block of code is set apart in a fixed-width font, so that a table can be one.
    fn has_code_blocks(&self) -> bool {
        true
    }

    /// What stands before and after the label of a link to a web address, if links have labels.
    /// The address is not escaped.
    fn link(&self, _url: &str) -> Option<[String; 2]> {
        None
    }

    /// Whether the label of a link may hold markup.
    fn styles_labels(&self) -> bool {
        true
    }

    /// Whether a label that is all code can be a link. If not, the address follows it.
    fn links_code(&self) -> bool {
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

    /// What starts an item of a list without numbers.
    fn bullet(&self) -> &'static str {
        "• "
    }

    /// What starts the text of a task, after its bullet.
    fn checkbox(&self, is_done: bool) -> &'static str {
        if is_done { "☑ " } else { "☐ " }
    }

    /// A horizontal rule.
    fn rule(&self) -> &'static str {
        "———"
    }
}
