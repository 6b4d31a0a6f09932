use std::{fmt, sync::Arc, time::Duration};

use super::{
    discord::Discord,
    escape, layout,
    length::{self, Unit},
    plain::Plain,
    slack::Slack,
    style::Style,
    telegram,
    whatsapp::WhatsApp,
};

/// What a platform accepts as one message: its limit, its unit of length and its markup.
///
/// Start from a preset. For a platform that has none, change the nearest:
///
/// ```
/// use tower_reply::markup::Format;
///
/// let irc = Format::plain().with_limit(400).with_length(str::len);
/// assert_eq!(irc.render("a **bold** move"), "a bold move");
/// ```
#[derive(Clone)]
pub struct Format {
    dialect: Dialect,
    unit: Unit,
    limit: usize,
    edit_interval: Option<Duration>,
    batch: usize,
    whole_replies: bool,
    max_messages: Option<usize>,
    shortened_notice: Option<Arc<str>>,
}

#[derive(Clone)]
enum Dialect {
    Markdown,
    Telegram,
    Styled(&'static dyn Style),
    Custom(Arc<dyn Fn(&str) -> String + Send + Sync>),
}

/// A text as the platform is to receive it.
#[derive(Clone, Debug)]
pub(crate) struct Rendered {
    pub(crate) text: String,
    pub(crate) fallback: Option<String>,
}

impl Format {
    fn new(dialect: Dialect, unit: Unit, limit: usize) -> Self {
        Self {
            dialect,
            unit,
            limit,
            edit_interval: None,
            batch: 1,
            whole_replies: false,
            max_messages: None,
            shortened_notice: None,
        }
    }

    /// Markdown in and out, in messages of 4,096 UTF-16 units.
    pub fn markdown() -> Self {
        Self::new(Dialect::Markdown, Unit::Utf16, 4096)
    }

    /// Text without markup, in messages of 4,096 UTF-16 units.
    pub fn plain() -> Self {
        Self::new(Dialect::Styled(&Plain::UNICODE), Unit::Utf16, 4096)
    }

    /// Telegram: HTML, 4,096 UTF-16 units once the tags are parsed, and an edit a second.
    pub fn telegram() -> Self {
        Self::new(Dialect::Telegram, Unit::Utf16, 4096).with_edits(Duration::from_secs(1))
    }

    /// Discord: its subset of Markdown, 2,000 code points, and an edit a second.
    pub fn discord() -> Self {
        Self::new(Dialect::Styled(&Discord), Unit::CodePoints, 2000)
            .with_edits(Duration::from_secs(1))
    }

    /// LINE: plain text, 5,000 UTF-16 units, five texts in a request, and whole replies.
    pub fn line() -> Self {
        Self::plain()
            .with_limit(5000)
            .with_batch(5)
            .with_whole_replies(true)
    }

    /// WhatsApp: its own marks, 4,096 UTF-16 units, and whole replies.
    pub fn whatsapp() -> Self {
        Self::new(Dialect::Styled(&WhatsApp), Unit::Utf16, 4096).with_whole_replies(true)
    }

    /// Slack: mrkdwn, 4,000 UTF-16 units with escapes counted, and 50 edits a minute.
    pub fn slack() -> Self {
        Self::new(Dialect::Styled(&Slack), Unit::Utf16, 4000)
            .with_edits(Duration::from_millis(1200))
    }

    /// SMS: plain text in one segment, which holds 160 septets, or 70 UTF-16 units once any
    /// character is outside the GSM alphabet.
    ///
    /// Typographic quotes, dashes and spaces become plain in a message where that avoids UCS-2.
    /// A message with a link that is too long for it grows to the segments that the link needs.
    pub fn sms() -> Self {
        Self::sms_segments(1)
    }

    /// SMS in messages of up to `max_segments` segments, and at most 1,600 characters.
    ///
    /// Joined segments hold 153 septets or 67 UTF-16 units each. The [limit](Self::limit) is in
    /// septets.
    pub fn sms_segments(max_segments: usize) -> Self {
        let limit = length::sms_limit(max_segments);
        Self::new(Dialect::Styled(&Plain::GSM), Unit::Septets, limit)
    }

    /// Sets the greatest length of a message, in this format's unit.
    #[must_use]
    pub fn with_limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    /// Sets how the platform measures a rendered message.
    #[must_use]
    pub fn with_length(mut self, length: impl Fn(&str) -> usize + Send + Sync + 'static) -> Self {
        self.unit = Unit::Custom(Arc::new(length));
        self
    }

    /// Sets how Markdown becomes the platform's markup.
    ///
    /// `render` is given one message's worth of Markdown, complete in itself. It is called
    /// several times a message, to find what fits, and must answer alike each time.
    #[must_use]
    pub fn with_renderer(
        mut self,
        render: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Self {
        self.dialect = Dialect::Custom(Arc::new(render));
        self
    }

    /// Declares that the platform can edit a message, once every `interval`.
    #[must_use]
    pub fn with_edits(mut self, interval: Duration) -> Self {
        self.edit_interval = Some(interval);
        self
    }

    /// Sets how many texts one request may carry. Zero counts as one.
    #[must_use]
    pub fn with_batch(mut self, texts: usize) -> Self {
        self.batch = texts.max(1);
        self
    }

    /// With `true`, a reply is by default sent when it is complete, in as few messages as it takes.
    /// That suits a platform where each message costs.
    #[must_use]
    pub fn with_whole_replies(mut self, whole: bool) -> Self {
        self.whole_replies = whole;
        self
    }

    /// Whether a reply is by default sent when it is complete.
    pub fn whole_replies(&self) -> bool {
        self.whole_replies
    }

    /// Caps the messages of one reply, for a platform that charges for each.
    ///
    /// In a longer reply the last of them is a [notice](Self::with_shortened_notice), so fewer than
    /// two count as two. [`ChunkLayer`](crate::ChunkLayer) applies the cap.
    #[must_use]
    pub fn with_max_messages(mut self, messages: usize) -> Self {
        self.max_messages = Some(messages.max(2));
        self
    }

    /// Sets the Markdown that ends a reply past the cap. It has to fit in one message.
    #[must_use]
    pub fn with_shortened_notice(mut self, notice: impl Into<Arc<str>>) -> Self {
        self.shortened_notice = Some(notice.into());
        self
    }

    /// The most messages that one reply may take, if there is a cap.
    pub fn max_messages(&self) -> Option<usize> {
        self.max_messages
    }

    pub(crate) fn shortened_notice(&self) -> &str {
        let usual = "(This reply was shortened. Ask me to go on for the rest.)";
        self.shortened_notice.as_deref().unwrap_or(usual)
    }

    /// The greatest length of a message, in this format's unit.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The time between two edits of a message, or `None` if the platform has no edits.
    pub fn edit_interval(&self) -> Option<Duration> {
        self.edit_interval
    }

    /// How many texts one request may carry.
    pub fn batch(&self) -> usize {
        self.batch
    }

    /// Renders Markdown for the platform, whatever its length.
    pub fn render(&self, markdown: &str) -> String {
        match &self.dialect {
            Dialect::Markdown => markdown.to_owned(),
            Dialect::Telegram => layout::render(markdown, &telegram::Html),
            Dialect::Styled(style) => style.finish(layout::render(markdown, *style)),
            Dialect::Custom(render) => render(markdown),
        }
    }

    /// Whether a message is its Markdown, measured in UTF-16 units.
    pub(crate) fn is_verbatim(&self) -> bool {
        matches!(
            (&self.dialect, &self.unit),
            (Dialect::Markdown, Unit::Utf16)
        )
    }

    /// Whether this crate reads the Markdown, and does not just pass it on.
    pub(crate) fn is_rendered(&self) -> bool {
        matches!(self.dialect, Dialect::Telegram | Dialect::Styled(_))
    }

    /// The least limit under which any one character can be sent, and in Markdown as code too, if
    /// that is more than `limit`.
    pub(crate) fn needs_more_than(&self, limit: usize, is_markdown: bool) -> Option<usize> {
        // Each reply asks, and rendering is slow. No preset needs this much.
        const AMPLE: usize = 32;
        let is_custom =
            matches!(self.dialect, Dialect::Custom(_)) || matches!(self.unit, Unit::Custom(_));
        if limit >= AMPLE && !is_custom {
            return None;
        }
        let as_code = |widest: &str| {
            let span = if widest == "`" {
                "`` ` ``".into()
            } else {
                format!("`{widest}`")
            };
            let forms = [span, format!("    {widest}")];
            let [span, block] = forms.map(|code| self.rendered_length(&code, true));
            span.min(block)
        };
        let widest = ["&", "<", "*", "`", "\u{10000}"].into_iter();
        let as_text = widest.clone().map(|text| self.rendered_length(text, false));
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

    /// How long a message `text` would make.
    fn rendered_length(&self, text: &str, is_markdown: bool) -> usize {
        self.length(&self.counted(text, is_markdown))
    }

    /// Whether `text` would make one message under `limit`.
    pub(crate) fn fits(&self, text: &str, is_markdown: bool, limit: usize) -> bool {
        self.holds(&self.counted(text, is_markdown), limit)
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
        match self.dialect {
            _ if !is_markdown => self.literal(text),
            Dialect::Telegram => telegram::shown_text(&self.render(text)),
            _ => self.render(text),
        }
    }

    /// Renders Markdown as one message, unless it would be longer than `limit`.
    pub(crate) fn fit_markdown(&self, markdown: &str, limit: usize) -> Option<Rendered> {
        if matches!(self.dialect, Dialect::Telegram) {
            return self.fit_html(markdown, limit);
        }
        match self.render(markdown) {
            // Markup around nothing, such as a lone `#`, is shown as it was written.
            text if text.chars().all(is_invisible) => self.fit_literal(markdown.trim(), limit),
            text => self.fit(text, limit),
        }
    }

    /// Makes one message that shows `text` as it is, unless it would be longer than `limit`.
    pub(crate) fn fit_literal(&self, text: &str, limit: usize) -> Option<Rendered> {
        self.fit(self.literal(text), limit)
    }

    fn fit_html(&self, markdown: &str, limit: usize) -> Option<Rendered> {
        let html = self.render(markdown);
        let shown = telegram::shown_text(&html);
        if shown.chars().all(is_invisible) {
            return self.fit_literal(markdown.trim(), limit);
        }
        if html.len() > telegram::MAX_BYTES || self.length(&shown) > limit {
            return None;
        }
        // The limit does not count a link's address, so spelling them out may not fit.
        let plain = layout::render(markdown, &Plain::UNICODE);
        let usable = !plain.chars().all(is_invisible) && self.length(&plain) <= limit;
        Some(Rendered {
            text: html,
            fallback: Some(if usable { plain } else { shown }),
        })
    }

    fn fit(&self, text: String, limit: usize) -> Option<Rendered> {
        self.holds(&text, limit).then_some(Rendered {
            text,
            fallback: None,
        })
    }

    fn literal(&self, text: &str) -> String {
        match &self.dialect {
            // Telegram reads no markup unless it is asked to.
            Dialect::Markdown | Dialect::Telegram => text.to_owned(),
            Dialect::Styled(style) => {
                let mut out = String::with_capacity(text.len());
                style.text(&mut out, text);
                style.finish(out)
            }
            Dialect::Custom(render) => render(&escape(text)),
        }
    }

    pub(crate) fn length(&self, text: &str) -> usize {
        self.unit.measure(text, self.limit)
    }
}

/// A message of only these looks empty, and a platform may refuse it.
pub(crate) fn is_invisible(c: char) -> bool {
    c.is_whitespace()
        || matches!(
            c,
            '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{2060}' | '\u{FEFF}'
        )
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dialect: &dyn fmt::Debug = match &self.dialect {
            Dialect::Markdown => &format_args!("Markdown"),
            Dialect::Telegram => &telegram::Html,
            Dialect::Styled(style) => style,
            Dialect::Custom(_) => &format_args!("Custom"),
        };
        f.debug_struct("Format")
            .field("dialect", dialect)
            .field("limit", &self.limit)
            .field("edit_interval", &self.edit_interval)
            .field("batch", &self.batch)
            .field("whole_replies", &self.whole_replies)
            .field("max_messages", &self.max_messages)
            .finish_non_exhaustive()
    }
}
