use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;

use super::forged_header::disarm;

/// A file that comes with a message, in either direction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Attachment {
    kind: MediaKind,
    source: MediaSource,
    media_type: Option<Arc<str>>,
    name: Option<Arc<str>>,
    smaller_sizes: Box<[String]>,
    stated_size: Option<u64>,
    duration: Option<Duration>,
    pages: Option<u32>,
    author: Option<Arc<str>>,
    text: Option<Arc<str>>,
}

/// What an [`Attachment`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MediaKind {
    /// A picture.
    Image,
    /// A voice message or other sound.
    Audio,
    /// A video or an animation.
    Video,
    /// A sticker.
    Sticker,
    /// Anything else.
    File,
}

/// Where the content of an [`Attachment`] is.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum MediaSource {
    /// In memory.
    Bytes(Bytes),
    /// At a public URL.
    Url(String),
    /// On the chat platform, under this id.
    Platform(String),
}

impl Attachment {
    /// An attachment of the given kind.
    pub fn new(kind: MediaKind, source: MediaSource) -> Self {
        Self {
            kind,
            source,
            media_type: None,
            name: None,
            smaller_sizes: Box::default(),
            stated_size: None,
            duration: None,
            pages: None,
            author: None,
            text: None,
        }
    }

    /// An image held in memory, with a media type such as `image/png`.
    pub fn image(media_type: &str, data: impl Into<Bytes>) -> Self {
        Self::new(MediaKind::Image, MediaSource::Bytes(data.into())).with_media_type(media_type)
    }

    /// Sets the media type.
    pub fn with_media_type(mut self, media_type: impl Into<Arc<str>>) -> Self {
        self.media_type = Some(media_type.into());
        self
    }

    /// Sets the file name.
    pub fn with_name(mut self, name: impl Into<Arc<str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the platform's references to smaller copies of an image, the largest first.
    pub fn with_smaller_sizes(mut self, references: impl IntoIterator<Item = String>) -> Self {
        self.smaller_sizes = references.into_iter().collect();
        self
    }

    /// Replaces its content, and keeps all else that is known of it.
    pub fn with_source(mut self, source: MediaSource) -> Self {
        self.source = source;
        self
    }

    /// Sets the bytes that the platform says it has, so that one past a limit is not fetched.
    pub fn with_stated_size(mut self, bytes: u64) -> Self {
        self.stated_size = Some(bytes);
        self
    }

    /// Sets how long the platform says that a recording plays.
    pub fn with_duration(mut self, duration: Duration) -> Self {
        self.duration = Some(duration);
        self
    }

    /// Sets how many pages a document has.
    pub fn with_pages(mut self, pages: u32) -> Self {
        self.pages = Some(pages);
        self
    }

    /// Says that it is not the sender's own, but came with a [quote](super::Quote) of `author`.
    /// The name is empty if the platform does not tell it.
    pub fn with_author(mut self, author: impl Into<Arc<str>>) -> Self {
        self.author = Some(author.into());
        self
    }

    /// Sets its content in words: a recording's transcript, or a file's text.
    pub fn with_text(mut self, text: impl Into<Arc<str>>) -> Self {
        self.text = Some(text.into());
        self
    }

    /// The bytes that the platform says it has.
    pub fn stated_size(&self) -> Option<u64> {
        self.stated_size
    }

    /// How long the platform says that a recording plays.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// How many pages a document has.
    pub fn pages(&self) -> Option<u32> {
        self.pages
    }

    /// Whose it is, if it is not the sender's own.
    pub fn author(&self) -> Option<&str> {
        self.author.as_deref()
    }

    /// Its content in words, once a layer has read it.
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// Its [text](Self::text) for a prompt, in a fence that nothing in it can close. What looks like a
    /// message's header has parentheses for its brackets.
    pub fn quoted_text(&self) -> Option<String> {
        let text = disarm(self.text()?, |_, _| false);
        let longest_run = text.split(|c| c != '`').map(str::len).max();
        let fence = "`".repeat(longest_run.unwrap_or(0).max(2) + 1);
        let text = text.strip_suffix('\n').unwrap_or(&text);
        Some(format!("{fence}\n{text}\n{fence}"))
    }

    /// The platform's references to smaller copies of an image, the largest first.
    pub fn smaller_sizes(&self) -> &[String] {
        &self.smaller_sizes
    }

    /// What it holds.
    pub fn kind(&self) -> MediaKind {
        self.kind
    }

    /// Where its content is.
    pub fn source(&self) -> &MediaSource {
        &self.source
    }

    /// The media type, if known.
    pub fn media_type(&self) -> Option<&str> {
        self.media_type.as_deref()
    }

    /// The file name, if known.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// A name to upload it under. Chats show a picture in place only if it has the extension of one.
    pub fn name_or_default(&self) -> String {
        let subtype = self
            .media_type()
            .and_then(|name| name.strip_prefix("image/"));
        match (self.name().filter(|name| !name.is_empty()), subtype) {
            (Some(name), _) => name.to_owned(),
            (None, Some(subtype)) => format!("image.{subtype}"),
            (None, None) => self.kind.to_string(),
        }
    }

    /// The media type of an image, read from its bytes. Providers reject one whose declared type is wrong.
    pub fn image_type(data: &[u8]) -> Option<&'static str> {
        match data {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
            _ if data.starts_with(b"GIF8") => Some("image/gif"),
            _ if data.starts_with(b"RIFF") && data.get(8..12) == Some(b"WEBP") => {
                Some("image/webp")
            }
            _ => None,
        }
    }

    /// The bytes that it keeps in memory, which count against size caps.
    pub fn size(&self) -> usize {
        let source = match &self.source {
            MediaSource::Bytes(data) => data.len(),
            MediaSource::Url(text) | MediaSource::Platform(text) => text.len(),
        };
        let smaller_sizes: usize = self.smaller_sizes.iter().map(String::len).sum();
        source + smaller_sizes + self.text().map_or(0, str::len)
    }
}

impl MediaKind {
    /// The kind of a file with a media type such as `image/png`.
    pub fn of_media_type(media_type: &str) -> Self {
        match media_type.split('/').next() {
            Some("image") => Self::Image,
            Some("audio") => Self::Audio,
            Some("video") => Self::Video,
            _ => Self::File,
        }
    }
}

impl fmt::Display for MediaKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Image => "image",
            Self::Audio => "audio",
            Self::Video => "video",
            Self::Sticker => "sticker",
            Self::File => "file",
        })
    }
}

impl fmt::Debug for MediaSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(data) => write!(f, "Bytes({} bytes)", data.len()),
            // A download link often has a token in it.
            Self::Url(_) => f.write_str("Url(..)"),
            Self::Platform(id) => f.debug_tuple("Platform").field(id).finish(),
        }
    }
}
