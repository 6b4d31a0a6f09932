//! What the sender and the model are told of a file that is not read, or not all of it.

use serde::{Deserialize, Serialize};

/// The notes that go before a reply. An empty one is not sent; the model is told all the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MediaNotices {
    /// A recording came, and there is no transcriber.
    #[serde(alias = "cannotListen")]
    pub cannot_listen: String,
    /// A recording is past the longest duration.
    #[serde(alias = "tooLong")]
    pub too_long: String,
    /// The transcriber failed.
    #[serde(alias = "notTranscribed")]
    pub not_transcribed: String,
    /// The transcript is empty.
    #[serde(alias = "noSpeech")]
    pub no_speech: String,
    /// A file has too many bytes or pixels, or takes too much to decode.
    #[serde(alias = "tooLarge")]
    pub too_large: String,
    /// A file is binary.
    #[serde(alias = "notText")]
    pub not_text: String,
    /// An image is in another format, such as HEIC.
    #[serde(alias = "imageFormat")]
    pub image_format: String,
    /// An image cannot be decoded.
    pub broken: String,
    /// A PDF needs a password.
    pub encrypted: String,
    /// A PDF has no text, and cannot go to the model as a file.
    #[serde(alias = "noText")]
    pub no_text: String,
    /// A file is past the limit on text or on pages.
    #[serde(alias = "partlyRead")]
    pub partly_read: String,
    /// Some pages of a PDF are pictures, or their text cannot be decoded.
    #[serde(alias = "pagesMissing")]
    pub pages_missing: String,
    /// A text file has bytes that are not UTF-8.
    #[serde(alias = "notUtf8")]
    pub not_utf8: String,
    /// A long image is scaled down so far that small text is lost.
    pub shrunk: String,
    /// An animation is past the limits, so only its first frame is kept.
    #[serde(alias = "firstFrame")]
    pub first_frame: String,
}

impl Default for MediaNotices {
    fn default() -> Self {
        Self {
            cannot_listen: "I cannot listen to recordings, so please type your message.".into(),
            too_long: "That recording is too long for me to listen to.".into(),
            not_transcribed: "I could not listen to that recording.".into(),
            no_speech: "I heard no words in that recording.".into(),
            too_large: "That file is too large for me to open.".into(),
            not_text: "I could not read that file, since it is not text.".into(),
            image_format: "I can only open images in PNG, JPEG, GIF or WebP.".into(),
            broken: "I could not open that file, which seems to be damaged.".into(),
            encrypted: "I could not open that PDF, since it needs a password.".into(),
            no_text: "I found no text in that PDF.".into(),
            partly_read: "I could read only a part of what you sent.".into(),
            pages_missing:
                "I could not get the text of all the pages of that PDF, so I may miss something."
                    .into(),
            not_utf8: "I could not read some characters of that file, since it is not in UTF-8."
                .into(),
            shrunk:
                "I had to shrink that long image, so please send it in parts if it has small text."
                    .into(),
            first_frame: "I can see only the first frame of that animation.".into(),
        }
    }
}

/// Checkpoints hold these by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Problem {
    CannotListen,
    TooLong,
    NotTranscribed,
    NoSpeech,
    TooLarge,
    NotText,
    ImageFormat,
    Broken,
    Encrypted,
    NoText,
    Cut,
    PagesMissing,
    NotUtf8,
    Shrunk,
    FirstFrame,
}

impl Problem {
    pub(super) fn for_sender(self, notices: &MediaNotices) -> &str {
        match self {
            Self::CannotListen => &notices.cannot_listen,
            Self::TooLong => &notices.too_long,
            Self::NotTranscribed => &notices.not_transcribed,
            Self::NoSpeech => &notices.no_speech,
            Self::TooLarge => &notices.too_large,
            Self::NotText => &notices.not_text,
            Self::ImageFormat => &notices.image_format,
            Self::Broken => &notices.broken,
            Self::Encrypted => &notices.encrypted,
            Self::NoText => &notices.no_text,
            Self::Cut => &notices.partly_read,
            Self::PagesMissing => &notices.pages_missing,
            Self::NotUtf8 => &notices.not_utf8,
            Self::Shrunk => &notices.shrunk,
            Self::FirstFrame => &notices.first_frame,
        }
    }

    pub(super) fn for_model(self) -> &'static str {
        match self {
            Self::CannotListen => "a recording (recordings cannot be heard here)",
            Self::TooLong => "a recording (too long)",
            Self::NotTranscribed => "a recording (the transcription failed)",
            Self::NoSpeech => "a recording (no words were heard)",
            Self::TooLarge => "a file (too large)",
            Self::NotText => "a file (not text)",
            Self::ImageFormat => "an image (not PNG, JPEG, GIF or WebP)",
            Self::Broken => "a file (damaged)",
            Self::Encrypted => "a PDF (it needs a password)",
            Self::NoText => "a PDF (it has no text)",
            Self::Cut => "the rest of a file (too long)",
            Self::PagesMissing => "the text of some pages of a PDF (scanned, or not decodable)",
            Self::NotUtf8 => "some characters of a file (it is not in UTF-8)",
            Self::Shrunk => "the detail of a long image (shrunk, so small text may be illegible)",
            Self::FirstFrame => "all but the first frame of an animation (too large)",
        }
    }
}
