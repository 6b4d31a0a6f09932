use std::{fmt::Write, time::SystemTime};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{
    names::{Names, push_label},
    question::{HeaderForm, question},
};
use crate::{
    message::{Inbound, Message},
    util::Rounded,
};

/// Tells the model who wrote a message, where and when:
///
/// ```text
/// [LINE Ann +2m Tue 2026-02-03 14:30 ICT] How much is the room?
/// ```
///
/// That is the channel, the sender, the time since the previous message, the weekday, the time and
/// its zone. In a group each name has a tag, as in `Ann #5f2a90c1`, which tells namesakes apart.
/// Quotes and attachments follow the text.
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
    pub(super) fn wrap(&self, header: &str, message: &Inbound) -> Message {
        let channel = || message.address().channel().to_uppercase();
        let form = HeaderForm {
            channel: self.parts.channel.then(channel),
            is_bare: !self.parts.channel && !self.parts.timestamp,
        };
        question(header, &form, message)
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
        if self.parts.sender && !message.is_send() {
            header.push(' ');
            Names::of(message).push_sender(&mut header);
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
