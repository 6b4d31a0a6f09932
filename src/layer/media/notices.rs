//! What the sender and the model are told of a file that is not read, or not all of it.

use serde::{Deserialize, Serialize};

use super::lines;
use crate::message::{Line, common_lines};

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
    pub(super) fn for_sender(self) -> &'static Line {
        match self {
            Self::TooLarge => &common_lines::FILE_TOO_LARGE,
            Self::ImageFormat => &common_lines::IMAGE_FORMAT,
            Self::CannotListen => &lines::CANNOT_LISTEN,
            Self::TooLong => &lines::RECORDING_TOO_LONG,
            Self::NotTranscribed => &lines::NOT_TRANSCRIBED,
            Self::NoSpeech => &lines::NO_SPEECH,
            Self::NotText => &lines::FILE_NOT_TEXT,
            Self::Broken => &lines::FILE_BROKEN,
            Self::Encrypted => &lines::PDF_ENCRYPTED,
            Self::NoText => &lines::PDF_NO_TEXT,
            Self::Cut => &lines::PARTLY_READ,
            Self::PagesMissing => &lines::PDF_PAGES_MISSING,
            Self::NotUtf8 => &lines::FILE_NOT_UTF8,
            Self::Shrunk => &lines::IMAGE_SHRUNK,
            Self::FirstFrame => &lines::FIRST_FRAME,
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
