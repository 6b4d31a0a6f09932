use super::{
    html::escape_html,
    marks,
    style::{Emphasis, Style},
    url,
};

/// Slack's mrkdwn. Escaping `&`, `<` and `>`, in code too, disarms every mention.
#[derive(Debug)]
pub(super) struct Slack;

impl Style for Slack {
    fn text(&self, out: &mut String, text: &str) {
        out.push_str(&escape_html(text));
    }

    fn prose(&self, out: &mut String, text: &str) {
        marks::unfenced(out, &escape_html(text));
    }

    fn emphasis(&self, emphasis: Emphasis) -> [&'static str; 2] {
        marks::single(emphasis)
    }

    fn marks_whole_words(&self) -> bool {
        true
    }

    fn word_edge(&self) -> Option<&'static str> {
        Some("\u{200B}")
    }

    fn code(&self, out: &mut String, code: &str) {
        marks::code_span(out, &escape_html(code), "```");
    }

    fn code_block(&self, out: &mut String, _language: &str, code: &str) {
        marks::fenced(out, "", &escape_html(code));
    }

    fn link(&self, url: &str) -> Option<[String; 2]> {
        let mut open = String::from("<");
        url::push_encoded(&mut open, &url.replace('&', "&amp;"), "<>|");
        open.push('|');
        Some([open, ">".into()])
    }

    fn styles_labels(&self) -> bool {
        false
    }
}
