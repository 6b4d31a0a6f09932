mod fit;

use std::{sync::Arc, time::Duration};

use super::{
    discord::Discord,
    html::{Html, html_text},
    layout,
    length::{self, Unit},
    plain::Plain,
    slack::Slack,
    style::Style,
    telegram,
    whatsapp::WhatsApp,
};
use crate::util::debug_fields;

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
#[must_use]
pub struct Format {
    dialect: Dialect,
    /// Gives what the platform counts of a rendered message, if that is not the message itself.
    parse: Option<Convert>,
    has_fallback: bool,
    unit: Unit,
    /// Whether a user's code renders or measures, so that nothing is known of a character's length.
    is_custom: bool,
    limit: usize,
    max_bytes: usize,
    max_edit_bytes: usize,
    max_entities: Option<usize>,
    edit_interval: Option<Duration>,
    batch: usize,
    buttons: Option<(usize, usize)>,
    shows_buttons: fn(&str) -> bool,
    whole_replies: bool,
    max_messages: Option<usize>,
    shortened_notice: Option<Arc<str>>,
}

#[derive(Clone)]
enum Dialect {
    Markdown,
    Styled(Arc<dyn Style>),
    Custom(Convert),
}

type Convert = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// A text as the platform is to receive it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rendered {
    pub(crate) text: String,
    pub(crate) fallback: Option<String>,
}

impl Format {
    fn new(dialect: Dialect, unit: Unit, limit: usize) -> Self {
        Self {
            dialect,
            parse: None,
            has_fallback: false,
            unit,
            is_custom: false,
            limit,
            max_bytes: usize::MAX,
            max_edit_bytes: usize::MAX,
            max_entities: None,
            edit_interval: None,
            batch: 1,
            buttons: None,
            shows_buttons: |_| true,
            whole_replies: false,
            max_messages: None,
            shortened_notice: None,
        }
    }

    fn styled(style: impl Style, unit: Unit, limit: usize) -> Self {
        Self::new(Dialect::Styled(Arc::new(style)), unit, limit)
    }

    /// Markdown in and out, in messages of 4,096 UTF-16 units.
    pub fn markdown() -> Self {
        Self::new(Dialect::Markdown, Unit::Utf16, 4096)
    }

    /// Text without markup, in messages of 4,096 UTF-16 units.
    pub fn plain() -> Self {
        Self::styled(Plain::UNICODE, Unit::Utf16, 4096)
    }

    /// [`Html`] with a [plain fallback](Self::with_plain_fallback), in messages of 4,096 UTF-16
    /// units, tags included.
    pub fn html() -> Self {
        Self::styled(Html, Unit::Utf16, 4096).with_plain_fallback(true)
    }

    /// Telegram: HTML, 4,096 UTF-16 units once the tags are parsed, 100 entities, and an edit a second.
    pub fn telegram() -> Self {
        Self {
            parse: Some(Arc::new(html_text)),
            max_bytes: 32_768,
            max_entities: Some(telegram::MAX_ENTITIES),
            edit_interval: Some(Duration::from_secs(1)),
            ..Self::html()
        }
    }

    /// Discord: its subset of Markdown, 2,000 code points, and an edit a second.
    pub fn discord() -> Self {
        Self::styled(Discord, Unit::CodePoints, 2000).with_edits(Duration::from_secs(1))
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
        Self::styled(WhatsApp, Unit::Utf16, 4096).with_whole_replies(true)
    }

    /// Slack: mrkdwn, 4,000 UTF-16 units with escapes counted, and 50 edits a minute of at
    /// most 4,000 bytes.
    pub fn slack() -> Self {
        Self::styled(Slack, Unit::Utf16, 4000)
            .with_edits(Duration::from_millis(1200))
            .with_max_edit_bytes(4000)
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
        Self::styled(Plain::GSM, Unit::Septets, limit)
    }

    /// Sets the greatest length of a message, in this format's unit.
    pub fn with_limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    /// Sets how the platform measures a rendered message.
    pub fn with_length(mut self, length: impl Fn(&str) -> usize + Send + Sync + 'static) -> Self {
        self.unit = Unit::Custom(Arc::new(length));
        self.is_custom = true;
        self
    }

    /// Measures what `parse` gives for a rendered message, for a platform that counts the text
    /// which it shows and not the markup. For HTML, pass [`html_text`].
    pub fn with_parsed_length(
        mut self,
        parse: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Self {
        self.parse = Some(Arc::new(parse));
        self.is_custom = true;
        self
    }

    /// Also caps the bytes of a message with markup, the markup included. Leave room for the
    /// markup around one character.
    pub fn with_max_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// Also caps the entities of a message in [`Html`], counted as Telegram does: one for each
    /// element, and one more where an emphasis goes on after an element inside it.
    pub fn with_max_entities(mut self, entities: usize) -> Self {
        self.max_entities = Some(entities);
        self
    }

    /// With `true`, each message with markup also has a [plain form](crate::message::Text::plain)
    /// within the limit, which is sent if the platform refuses the markup.
    ///
    /// That is for a platform which reads markup only when asked to. A text without markup is then
    /// not escaped, so the sink must check [`is_markup`](crate::message::Text::is_markup).
    pub fn with_plain_fallback(mut self, fallback: bool) -> Self {
        self.has_fallback = fallback;
        self
    }

    /// Sets how each element of Markdown is written, in place of any [renderer](Self::with_renderer).
    pub fn with_style(mut self, style: impl Style) -> Self {
        self.dialect = Dialect::Styled(Arc::new(style));
        self.is_custom = true;
        self
    }

    /// Sets how Markdown becomes the platform's markup, in place of any [style](Self::with_style).
    ///
    /// `render` is given one message's worth of Markdown, complete in itself. It is called
    /// several times a message, to find what fits, and must answer alike each time.
    pub fn with_renderer(
        mut self,
        render: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Self {
        self.dialect = Dialect::Custom(Arc::new(render));
        self.is_custom = true;
        self
    }

    /// Declares that the platform can edit a message, once every `interval`.
    pub fn with_edits(mut self, interval: Duration) -> Self {
        self.edit_interval = Some(interval);
        self
    }

    /// Caps the bytes of a message that grows by edits, for a platform that takes less in an edit
    /// than in a new message.
    pub fn with_max_edit_bytes(mut self, bytes: usize) -> Self {
        self.max_edit_bytes = bytes;
        self
    }

    /// The format of messages that grow by edits, which has the
    /// [cap on their bytes](Self::with_max_edit_bytes).
    pub fn for_edits(&self) -> Self {
        let bytes = self.max_bytes.min(self.max_edit_bytes);
        self.clone().with_max_bytes(bytes)
    }

    /// Sets how many texts one request may carry. Zero counts as one.
    pub fn with_batch(mut self, texts: usize) -> Self {
        self.batch = texts.max(1);
        self
    }

    /// Declares that a message can have up to `most` buttons, under a text of up to `longest_text`
    /// in this format's unit. [`ChunkLayer`](crate::ChunkLayer) cuts a longer text to that length,
    /// and puts the buttons under its last piece.
    pub fn with_buttons(mut self, most: usize, longest_text: usize) -> Self {
        self.buttons = (most > 0).then_some((most, longest_text));
        self
    }

    /// The most buttons of a message and the greatest length of its text, or `None` if the
    /// platform has no buttons.
    pub fn buttons(&self) -> Option<(usize, usize)> {
        self.buttons
    }

    /// Limits [buttons](Self::with_buttons) to the chats whose id passes `test`. The others get text.
    pub fn with_buttons_in(mut self, test: fn(&str) -> bool) -> Self {
        self.shows_buttons = test;
        self
    }

    /// Whether the chat with this id can show buttons.
    pub fn has_buttons_in(&self, chat: &str) -> bool {
        self.buttons.is_some() && (self.shows_buttons)(chat)
    }

    /// With `true`, a reply is by default sent when it is complete, in as few messages as it takes.
    /// That suits a platform where each message costs.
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
    pub fn with_max_messages(mut self, messages: usize) -> Self {
        self.max_messages = Some(messages.max(2));
        self
    }

    /// Sets the Markdown that ends a reply past the cap. It has to fit in one message.
    pub fn with_shortened_notice(mut self, notice: impl Into<Arc<str>>) -> Self {
        self.shortened_notice = Some(notice.into());
        self
    }

    /// The most messages that one reply may take, if there is a cap.
    pub fn max_messages(&self) -> Option<usize> {
        self.max_messages
    }

    /// The line that ends a reply which has more than [`max_messages`](Self::max_messages).
    pub fn shortened_notice(&self) -> &str {
        let usual = crate::message::common_lines::SHORTENED.default_text();
        self.shortened_notice.as_deref().unwrap_or(usual)
    }

    /// The greatest length of a message, in this format's unit.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The most bytes of a message with markup.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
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
            Dialect::Styled(style) => layout::render(markdown, &**style),
            Dialect::Custom(render) => render(markdown),
        }
    }

    /// Whether a message is its Markdown, measured in UTF-16 units.
    pub(crate) fn is_verbatim(&self) -> bool {
        matches!(self.dialect, Dialect::Markdown)
            && !self.is_custom
            && !self.has_fallback
            && self.max_bytes == usize::MAX
    }

    /// Whether this crate reads the Markdown, and does not just pass it on.
    pub(crate) fn is_rendered(&self) -> bool {
        matches!(self.dialect, Dialect::Styled(_))
    }
}

debug_fields!(
    Format,
    limit,
    edit_interval,
    batch,
    buttons,
    whole_replies,
    max_messages
);
