use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;

use super::forged_header::disarm;
use crate::util::fenced;

/// A file that comes with a message, in either direction.
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct Attachment(Box<Parts>);

// Boxed, because each piece of a reply and each part of a message has room for one.
#[derive(Clone, PartialEq, Eq)]
struct Parts {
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
        Self(Box::new(Parts {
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
        }))
    }

    /// An image held in memory, with a media type such as `image/png`.
    pub fn image(media_type: &str, data: impl Into<Bytes>) -> Self {
        Self::new(MediaKind::Image, MediaSource::Bytes(data.into())).with_media_type(media_type)
    }

    /// Sets the media type.
    pub fn with_media_type(mut self, media_type: impl Into<Arc<str>>) -> Self {
        self.0.media_type = Some(media_type.into());
        self
    }

    /// Sets the file name.
    pub fn with_name(mut self, name: impl Into<Arc<str>>) -> Self {
        self.0.name = Some(name.into());
        self
    }

    /// Sets the platform's references to smaller copies of an image, the largest first.
    pub fn with_smaller_sizes(mut self, references: impl IntoIterator<Item = String>) -> Self {
        self.0.smaller_sizes = references.into_iter().collect();
        self
    }

    /// Replaces its content, and keeps all else that is known of it.
    pub fn with_source(mut self, source: MediaSource) -> Self {
        self.0.source = source;
        self
    }

    /// Sets the bytes that the platform says it has, so that one past a limit is not fetched.
    pub fn with_stated_size(mut self, bytes: u64) -> Self {
        self.0.stated_size = Some(bytes);
        self
    }

    /// Sets how long the platform says that a recording plays.
    pub fn with_duration(mut self, duration: Duration) -> Self {
        self.0.duration = Some(duration);
        self
    }

    /// Sets how many pages a document has.
    pub fn with_pages(mut self, pages: u32) -> Self {
        self.0.pages = Some(pages);
        self
    }

    /// Says that it is not the sender's own, but came with a [quote](super::Quote) of `author`.
    /// The name is empty if the platform does not tell it.
    pub fn with_author(mut self, author: impl Into<Arc<str>>) -> Self {
        self.0.author = Some(author.into());
        self
    }

    /// Sets its content in words: a recording's transcript, or a file's text.
    pub fn with_text(mut self, text: impl Into<Arc<str>>) -> Self {
        self.0.text = Some(text.into());
        self
    }

    /// The bytes that the platform says it has.
    pub fn stated_size(&self) -> Option<u64> {
        self.0.stated_size
    }

    /// How long the platform says that a recording plays.
    pub fn duration(&self) -> Option<Duration> {
        self.0.duration
    }

    /// How many pages a document has.
    pub fn pages(&self) -> Option<u32> {
        self.0.pages
    }

    /// Whose it is, if it is not the sender's own.
    pub fn author(&self) -> Option<&str> {
        self.0.author.as_deref()
    }

    /// Its content in words, once a layer has read it.
    pub fn text(&self) -> Option<&str> {
        self.0.text.as_deref()
    }

    /// Its [text](Self::text) for a prompt, in a fence that nothing in it can close. What looks like a
    /// message's header has parentheses for its brackets.
    pub fn quoted_text(&self) -> Option<String> {
        let text = disarm(self.text()?, |_, _| false);
        Some(fenced(text.strip_suffix('\n').unwrap_or(&text)))
    }

    /// The platform's references to smaller copies of an image, the largest first.
    pub fn smaller_sizes(&self) -> &[String] {
        &self.0.smaller_sizes
    }

    /// What it holds.
    pub fn kind(&self) -> MediaKind {
        self.0.kind
    }

    /// Where its content is.
    pub fn source(&self) -> &MediaSource {
        &self.0.source
    }

    /// The media type, if known.
    pub fn media_type(&self) -> Option<&str> {
        self.0.media_type.as_deref()
    }

    /// The file name, if known.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// A name to upload it under. Chats show a picture in place only if it has the extension of one.
    pub fn name_or_default(&self) -> String {
        let subtype = self
            .media_type()
            .and_then(|name| name.strip_prefix("image/"));
        match (self.name().filter(|name| !name.is_empty()), subtype) {
            (Some(name), _) => name.to_owned(),
            (None, Some(subtype)) => format!("image.{subtype}"),
            (None, None) => self.0.kind.to_string(),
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
        let source = match &self.0.source {
            MediaSource::Bytes(data) => data.len(),
            MediaSource::Url(text) | MediaSource::Platform(text) => text.len(),
        };
        let smaller_sizes: usize = self.0.smaller_sizes.iter().map(String::len).sum();
        source + smaller_sizes + self.text().map_or(0, str::len)
    }
}

/// Its text is left out: that can be long, and is the sender's.
impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment")
            .field("kind", &self.0.kind)
            .field("source", &self.0.source)
            .field("media_type", &self.0.media_type)
            .field("name", &self.0.name)
            .field("smaller_sizes", &self.0.smaller_sizes)
            .field("stated_size", &self.0.stated_size)
            .field("duration", &self.0.duration)
            .field("pages", &self.0.pages)
            .field("author", &self.0.author)
            .finish_non_exhaustive()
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
