//! The stored forms that the inbox and the sessions have in common.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::message::{Attachment, MediaKind, MediaSource};

/// Whole milliseconds, few enough that adding the time overflows in no store.
pub(crate) fn millis(span: Duration) -> u64 {
    const THOUSAND_YEARS: u64 = 1_000 * 365 * 86_400_000;
    u64::try_from(span.as_millis()).map_or(THOUSAND_YEARS, |millis| millis.min(THOUSAND_YEARS))
}

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct TimeV1(u64);

impl From<SystemTime> for TimeV1 {
    fn from(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
        Self(millis(since_epoch.unwrap_or_default()))
    }
}

impl From<TimeV1> for SystemTime {
    fn from(time: TimeV1) -> Self {
        let epoch = Self::UNIX_EPOCH;
        epoch
            .checked_add(Duration::from_millis(time.0))
            .unwrap_or(epoch)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AttachmentV1 {
    #[serde(with = "KindV1")]
    kind: MediaKind,
    #[serde(with = "SourceV1")]
    pub(crate) source: MediaSource,
    media_type: Option<String>,
    name: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    smaller_sizes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stated_size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pages: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "MediaKind", rename_all = "snake_case")]
enum KindV1 {
    Image,
    Audio,
    Video,
    Sticker,
    #[serde(other)]
    File,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "MediaSource", rename_all = "snake_case")]
enum SourceV1 {
    #[serde(rename = "base64", with = "super::base64")]
    Bytes(bytes::Bytes),
    Url(String),
    Platform(String),
}

impl From<&Attachment> for AttachmentV1 {
    fn from(attachment: &Attachment) -> Self {
        Self {
            kind: attachment.kind(),
            source: attachment.source().clone(),
            media_type: attachment.media_type().map(Into::into),
            name: attachment.name().map(Into::into),
            smaller_sizes: attachment.smaller_sizes().to_vec(),
            stated_size: attachment.stated_size(),
            duration_ms: attachment.duration().map(millis),
            pages: attachment.pages(),
            author: attachment.author().map(Into::into),
            text: attachment.text().map(Into::into),
        }
    }
}

impl From<AttachmentV1> for Attachment {
    fn from(stored: AttachmentV1) -> Self {
        let mut attachment =
            Self::new(stored.kind, stored.source).with_smaller_sizes(stored.smaller_sizes);
        if let Some(media_type) = stored.media_type {
            attachment = attachment.with_media_type(media_type);
        }
        if let Some(name) = stored.name {
            attachment = attachment.with_name(name);
        }
        if let Some(bytes) = stored.stated_size {
            attachment = attachment.with_stated_size(bytes);
        }
        if let Some(millis) = stored.duration_ms {
            attachment = attachment.with_duration(Duration::from_millis(millis));
        }
        if let Some(pages) = stored.pages {
            attachment = attachment.with_pages(pages);
        }
        if let Some(author) = stored.author {
            attachment = attachment.with_author(author);
        }
        if let Some(text) = stored.text {
            attachment = attachment.with_text(text);
        }
        attachment
    }
}
