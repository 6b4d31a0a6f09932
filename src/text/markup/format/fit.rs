//! Whether a text fits one message of a format, and the message that it then makes.

use super::{Dialect, Format, Rendered};
use crate::{
    text::markup::{
        invisible::is_invisible,
        layout,
        length::{self, Unit},
        plain::Plain,
        telegram,
    },
    util::escape_for,
};

impl Format {
    /// The least limit under which any one character can be sent, and in Markdown as code too, if
    /// that is more than `limit`.
    pub(crate) fn needs_more_than(&self, limit: usize, is_markdown: bool) -> Option<usize> {
        // Each reply asks, and rendering is slow. No preset needs this much.
        const AMPLE: usize = 32;
        if limit >= AMPLE && !self.is_custom {
            return None;
        }
        let as_code = |widest: &str| {
            let span = if widest == "`" {
                "`` ` ``".into()
            } else {
                format!("`{widest}`")
            };
            let forms = [span, format!("    {widest}")];
            let [span, block] = forms.map(|code| self.length(&self.counted(&code, true)));
            span.min(block)
        };
        let widest = ["&", "<", "*", "`", "\u{10000}"].into_iter();
        let as_text = widest
            .clone()
            .map(|text| self.length(&self.counted(text, false)));
        as_text
            .chain(widest.filter(|_| is_markdown).map(as_code))
            .chain([1])
            .max()
            .filter(|&least| least > limit)
    }

    /// Whether `markdown` is only invisible characters, or entities that would be sent as such.
    pub(crate) fn is_blank(&self, markdown: &str) -> bool {
        let rest = markdown.trim_matches(is_invisible);
        let may_be_entities = rest.starts_with('&') && rest.ends_with(';');
        rest.is_empty() || (may_be_entities && self.render(markdown).chars().all(is_invisible))
    }

    /// Whether `text` would make one message under `limit`.
    pub(crate) fn fits(&self, text: &str, is_markdown: bool, limit: usize) -> bool {
        if !is_markdown {
            return self.fit_literal(text, limit).is_some();
        }
        let message = self.render(text);
        self.is_within_caps(&message)
            && match &self.parse {
                Some(parse) => self.holds(&parse(&message), limit),
                None => self.holds(&message, limit),
            }
    }

    /// Whether a message with markup is within the caps on its bytes and its entities.
    fn is_within_caps(&self, message: &str) -> bool {
        message.len() <= self.max_bytes
            && (self.max_entities).is_none_or(|most| telegram::count_entities(message) <= most)
    }

    /// The length to which a message may grow past `limit` to keep a link whole, if it may.
    pub(crate) fn longest_link(&self, limit: usize) -> Option<usize> {
        matches!(self.unit, Unit::Septets)
            .then(|| length::longest_sms_link(limit))
            .flatten()
    }

    fn holds(&self, message: &str, limit: usize) -> bool {
        self.length(message) <= limit
            || (self.longest_link(limit).is_some() && length::fits_beside_link(message, limit))
    }

    /// What the platform counts of the message that `text` would make.
    fn counted(&self, text: &str, is_markdown: bool) -> String {
        let message = match is_markdown {
            true => self.render(text),
            false => self.literal(text),
        };
        match &self.parse {
            Some(parse) if is_markdown || !self.has_fallback => parse(&message),
            _ => message,
        }
    }

    /// Renders Markdown as one message, unless it would be longer than `limit`.
    pub(crate) fn fit_markdown(&self, markdown: &str, limit: usize) -> Option<Rendered> {
        let text = self.render(markdown);
        let parsed = self.parse.as_ref().map(|parse| parse(&text));
        let counted = parsed.as_deref().unwrap_or(&text);
        // Markup around nothing, such as a lone `#`, is shown as it was written.
        if counted.chars().all(is_invisible) {
            return self.fit_literal(markdown.trim(), limit);
        }
        if !self.is_within_caps(&text) || !self.holds(counted, limit) {
            return None;
        }
        if !self.has_fallback {
            let fallback = None;
            return Some(Rendered { text, fallback });
        }
        let plain = layout::render(markdown, &Plain::UNICODE);
        let is_blank = plain.chars().all(is_invisible);
        let fallback = match parsed {
            _ if !is_blank && self.holds(&plain, limit) => Some(plain),
            // The limit does not count a link's address, so spelling the addresses out may not fit.
            Some(parsed) => Some(parsed),
            None if is_blank => return self.fit_literal(markdown.trim(), limit),
            None => return None,
        };
        Some(Rendered { text, fallback })
    }

    /// Makes one message that shows `text` as it is, unless it would be longer than `limit`.
    pub(crate) fn fit_literal(&self, text: &str, limit: usize) -> Option<Rendered> {
        let text = self.literal(text);
        let fits = match &self.parse {
            _ if self.has_fallback => self.holds(&text, limit),
            Some(parse) => text.len() <= self.max_bytes && self.holds(&parse(&text), limit),
            None => text.len() <= self.max_bytes && self.holds(&text, limit),
        };
        fits.then_some(Rendered {
            text,
            fallback: None,
        })
    }

    /// Markdown that this format shows as exactly `text`.
    pub(crate) fn escape(&self, text: &str) -> String {
        escape_for(text, self.is_rendered())
    }

    fn literal(&self, text: &str) -> String {
        match &self.dialect {
            Dialect::Styled(style) if !self.has_fallback => {
                let mut out = String::with_capacity(text.len());
                style.text(&mut out, text);
                style.finish(out, false)
            }
            Dialect::Custom(render) if !self.has_fallback => render(&self.escape(text)),
            // A platform with a fallback reads no markup unless it is asked to.
            _ => text.to_owned(),
        }
    }

    pub(crate) fn length(&self, text: &str) -> usize {
        self.unit.measure(text, self.limit)
    }
}
