use std::{fmt::Write, time::SystemTime};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::{
    message::{Attachment, Inbound, MediaKind, MediaSource, Message, Part, Role},
    util::Rounded,
};

const LONGEST_NAME: usize = 64;
const LINE_BREAKS: &[char] = &[
    '\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}',
];

/// Tells the model who wrote a message, where and when:
///
/// ```text
/// [LINE Ann +2m Tue 2026-02-03 14:30 ICT] How much is the room?
/// ```
///
/// That is the channel, the sender, the time since the previous message, the weekday, the time and
/// its zone. A quoted message and attachments other than images follow the text.
#[derive(Clone, Debug)]
#[must_use]
pub struct Envelope {
    parts: EnvelopeConfig,
    zone: TimeZone,
}

/// A name that is not in the system's time zone database.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown time zone `{0}`; expected `UTC`, `local` or a name such as `Asia/Bangkok`")]
pub struct UnknownZone(String);

/// Which parts an [`Envelope`] has. By default it has all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EnvelopeConfig {
    /// The channel.
    pub channel: bool,
    /// The sender.
    pub sender: bool,
    /// The time since the previous message.
    pub elapsed: bool,
    /// The weekday.
    pub weekday: bool,
    /// The time.
    pub timestamp: bool,
    /// The name of its zone.
    pub zone: bool,
}

impl Default for EnvelopeConfig {
    fn default() -> Self {
        Self {
            channel: true,
            sender: true,
            elapsed: true,
            weekday: true,
            timestamp: true,
            zone: true,
        }
    }
}

/// Every part, in UTC.
impl Default for Envelope {
    fn default() -> Self {
        Self::new(EnvelopeConfig::default())
    }
}

impl Envelope {
    pub(super) fn new(parts: EnvelopeConfig) -> Self {
        let zone = TimeZone::UTC;
        Self { parts, zone }
    }

    /// No envelope: the model gets the bare text.
    pub fn off() -> Self {
        let envelope = Self::default().with_channel(false).with_sender(false);
        envelope.with_elapsed(false).with_timestamp(false)
    }

    /// Shows times in `UTC`, `local`, an IANA zone such as `Asia/Bangkok`, or a POSIX zone such as
    /// `ICT-7`.
    pub fn with_zone(mut self, name: &str) -> Result<Self, UnknownZone> {
        let zone = match name {
            _ if name.eq_ignore_ascii_case("utc") => Ok(TimeZone::UTC),
            _ if name.eq_ignore_ascii_case("local") => TimeZone::try_system(),
            _ => TimeZone::get(name).or_else(|_| TimeZone::posix(name)),
        };
        self.zone = zone.map_err(|_| UnknownZone(name.to_owned()))?;
        Ok(self)
    }

    /// Shows or hides the channel.
    pub fn with_channel(mut self, show: bool) -> Self {
        self.parts.channel = show;
        self
    }

    /// Shows or hides the sender.
    pub fn with_sender(mut self, show: bool) -> Self {
        self.parts.sender = show;
        self
    }

    /// Shows or hides the time since the previous message.
    pub fn with_elapsed(mut self, show: bool) -> Self {
        self.parts.elapsed = show;
        self
    }

    /// Shows or hides the weekday.
    pub fn with_weekday(mut self, show: bool) -> Self {
        self.parts.weekday = show;
        self
    }

    /// Shows or hides the time, and its weekday and zone with it.
    pub fn with_timestamp(mut self, show: bool) -> Self {
        self.parts.timestamp = show;
        self
    }

    /// Shows or hides the name of the zone.
    pub fn with_zone_name(mut self, show: bool) -> Self {
        self.parts.zone = show;
        self
    }

    /// The message as the model reads it, starting with its [`header`](Self::header).
    pub(super) fn wrap(header: &str, message: &Inbound) -> Message {
        let (mut text, body) = (header.to_owned(), message.text());
        if !text.is_empty() && !body.is_empty() {
            // A fence or indentation means something only at the start of a line.
            let is_block =
                body.starts_with([' ', '\t']) || body.starts_with("```") || body.starts_with("~~~");
            text.push(if is_block { '\n' } else { ' ' });
        }
        text.push_str(body);
        for quote in message.quotes() {
            start_line(&mut text, "\n\n");
            text.push_str("[In reply to ");
            let author = quote.author.as_deref();
            push_label(&mut text, author.unwrap_or("an earlier message"));
            text.push(']');
            let lines = quote.text.split(LINE_BREAKS);
            for line in lines.filter(|line| !line.is_empty()) {
                text.extend(["\n> ", line]);
            }
        }
        let (images, others): (Vec<_>, Vec<_>) = message
            .attachments()
            .iter()
            .partition(|file| is_readable_image(file));
        for attachment in others {
            start_line(&mut text, "\n");
            let _ = write!(text, "[Attached {}", attachment.kind());
            if let Some(name) = attachment.name() {
                text.push_str(": ");
                push_label(&mut text, name);
            }
            text.push(']');
        }
        let text = (!text.is_empty() || images.is_empty()).then_some(Part::Text(text));
        let images = images.into_iter().cloned().map(Part::Image);
        Message::new(Role::User, text.into_iter().chain(images))
    }

    /// Empty if every part is off. `previous` is the time of the message before.
    pub(super) fn header(
        &self,
        message: &Inbound,
        at: SystemTime,
        previous: Option<SystemTime>,
    ) -> String {
        let mut header = String::new();
        if self.parts.channel {
            header.push(' ');
            push_label(&mut header, &message.address().channel().to_uppercase());
        }
        if self.parts.sender {
            let sender = message.sender();
            header.push(' ');
            let name = sender.name().filter(|name| !name.trim().is_empty());
            push_label(&mut header, name.unwrap_or(sender.id()));
        }
        let elapsed = previous.and_then(|previous| at.duration_since(previous).ok());
        if let Some(elapsed) = elapsed.filter(|_| self.parts.elapsed) {
            let _ = write!(header, " +{}", Rounded(elapsed));
        }
        if let (true, Ok(time)) = (self.parts.timestamp, Timestamp::try_from(at)) {
            let offset = self.zone.to_offset_info(time);
            let local = offset.offset().to_datetime(time);
            if self.parts.weekday {
                let _ = write!(header, " {}", local.strftime("%a"));
            }
            let _ = write!(header, " {} {}", local.date(), local.strftime("%H:%M"));
            if self.parts.zone {
                let _ = write!(header, " {}", offset.abbreviation());
            }
        }
        if !header.is_empty() {
            header.replace_range(..1, "[");
            header.push(']');
        }
        header
    }
}

fn is_readable_image(attachment: &Attachment) -> bool {
    attachment.kind() == MediaKind::Image
        && !matches!(attachment.source(), MediaSource::Platform(_))
}

fn start_line(text: &mut String, separator: &str) {
    if !text.is_empty() {
        text.push_str(separator);
    }
}

/// Appends a name that a user chose, cleaned so that it can neither end this envelope nor start another.
fn push_label(text: &mut String, name: &str) {
    let is_gap = |c: char| c.is_whitespace() || c.is_control();
    let is_direction_mark =
        |c: &char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let words = name.split(is_gap).filter(|word| !word.is_empty());
    let spaced = words
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1);
    text.extend(
        spaced
            .filter(|c| !is_direction_mark(c))
            .take(LONGEST_NAME)
            .map(|c| match c {
                '[' | '［' | '【' | '⟦' | '〔' => '(',
                ']' | '］' | '】' | '⟧' | '〕' => ')',
                other => other,
            }),
    );
}
