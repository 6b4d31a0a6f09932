use super::{
    marks,
    style::{Emphasis, Style},
};

/// WhatsApp's marks. It has no escapes, no labelled links and no mentions in text.
#[derive(Debug)]
pub(super) struct WhatsApp;

impl Style for WhatsApp {
    fn prose(&self, out: &mut String, text: &str) {
        marks::unfenced(out, text);
    }

    fn emphasis(&self, emphasis: Emphasis) -> [&'static str; 2] {
        marks::single(emphasis)
    }

    fn marks_whole_words(&self) -> bool {
        true
    }

    fn code(&self, out: &mut String, code: &str) {
        marks::code_span(out, code, "```");
    }

    fn code_block(&self, out: &mut String, _language: &str, code: &str) {
        marks::fenced(out, "", code);
    }

    fn bullet(&self) -> &'static str {
        "- "
    }
}
