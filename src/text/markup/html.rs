use std::borrow::Cow;

use super::{
    style::{Emphasis, Style},
    telegram, url,
};

/// The HTML that chats read: `b`, `i`, `s`, `code`, `pre`, `a` and `blockquote`, with line breaks
/// as they are. Telegram takes exactly this. A link that it would drop has its address spelled out.
#[derive(Clone, Copy, Debug)]
pub struct Html;

impl Style for Html {
    fn text(&self, out: &mut String, text: &str) {
        out.push_str(&escape_html(text));
    }

    fn emphasis(&self, emphasis: Emphasis) -> [&'static str; 2] {
        match emphasis {
            Emphasis::Bold => ["<b>", "</b>"],
            Emphasis::Italic => ["<i>", "</i>"],
            Emphasis::Strike => ["<s>", "</s>"],
        }
    }

    fn code(&self, out: &mut String, code: &str) {
        out.extend(["<code>", &escape_html(code), "</code>"]);
    }

    fn code_block(&self, out: &mut String, language: &str, code: &str) {
        let code = escape_html(code);
        if language.is_empty() {
            out.extend(["<pre>", &code, "</pre>"]);
        } else {
            out.extend(["<pre><code class=\"language-", language, "\">"]);
            out.extend([&code, "</code></pre>"]);
        }
    }

    fn link(&self, url: &str) -> Option<[String; 2]> {
        let mut open = String::from("<a href=\"");
        url::push_encoded(&mut open, &url.replace('&', "&amp;"), "<>\"");
        open.push_str("\">");
        telegram::keeps_link(url).then(|| [open, "</a>".into()])
    }

    fn links_code(&self) -> bool {
        false
    }

    fn quote_tags(&self) -> Option<[&'static str; 2]> {
        Some(["<blockquote>", "</blockquote>"])
    }
}

pub(super) fn escape_html(text: &str) -> Cow<'_, str> {
    let (mut escaped, mut done) = (String::new(), 0);
    for at in memchr::memchr3_iter(b'&', b'<', b'>', text.as_bytes()) {
        escaped.reserve(text.len() - done);
        escaped.push_str(&text[done..at]);
        escaped.push_str(match text.as_bytes()[at] {
            b'&' => "&amp;",
            b'<' => "&lt;",
            _ => "&gt;",
        });
        done = at + 1;
    }
    match done {
        0 => text.into(),
        _ => (escaped + &text[done..]).into(),
    }
}

/// The text that `html` shows, for [`Format::with_parsed_length`](super::Format::with_parsed_length).
///
/// It drops tags, and decodes `&lt;`, `&gt;`, `&amp;` and `&quot;`. Any other entity stays as it is
/// written, and so counts as longer than it shows.
pub fn html_text(html: &str) -> String {
    const ENTITIES: [(&str, &str); 4] = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&amp;", "&"),
        ("&quot;", "\""),
    ];
    let (mut shown, mut rest) = (String::with_capacity(html.len()), html);
    while let Some(at) = memchr::memchr2(b'<', b'&', rest.as_bytes()) {
        shown.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with('&') {
            let known = ENTITIES.iter().find(|(name, _)| rest.starts_with(name));
            let (written, meant) = known.unwrap_or(&("&", "&"));
            shown.push_str(meant);
            rest = &rest[written.len()..];
        } else if let Some((_, after)) = rest.split_once('>') {
            rest = after;
        } else {
            break;
        }
    }
    shown + rest
}
