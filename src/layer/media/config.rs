use serde::{Deserialize, Serialize};

use crate::util::config::{InvalidValue, at_least};

/// The settings of a [`MediaLayer`](super::MediaLayer).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MediaConfig {
    /// The size of the largest document, or photo before it is scaled: 32 MB by default.
    #[serde(alias = "maxFileBytes")]
    pub max_file_bytes: usize,
    /// The size of the largest recording: 25 MB by default, which is OpenAI's limit.
    #[serde(alias = "maxRecordingBytes")]
    pub max_recording_bytes: usize,
    /// The longest recording, where the platform states a duration: an hour by default.
    #[serde(alias = "maxRecordingMs")]
    pub max_recording_ms: u64,
    /// The text of all the files of one message: 400 KB by default, or about 100,000 tokens. The
    /// rest is left out, and the sender and the model are told.
    #[serde(alias = "maxTextBytes")]
    pub max_text_bytes: usize,
    /// How many pages of a PDF are read: 1,000 by default.
    #[serde(alias = "maxPages")]
    pub max_pages: u32,
    /// The pixels of the largest photo that is decoded: 70 million by default. Decoding may take
    /// four bytes for each.
    #[serde(alias = "maxPixels")]
    pub max_pixels: u64,
    /// A photo is scaled down until neither side has more pixels than this: 2,000 by default.
    #[serde(alias = "maxImageSide")]
    pub max_image_side: u32,
    /// How many files are decoded at once: 2 by default.
    #[serde(alias = "maxDecoders")]
    pub max_decoders: usize,
    /// What this process keeps in the store of the photos and PDFs of unfinished turns: 256 MiB by
    /// default. Past it, a retry fetches the file again.
    #[serde(alias = "maxStoredBytes")]
    pub max_stored_bytes: usize,
}

impl Default for MediaConfig {
    fn default() -> Self {
        Self {
            max_file_bytes: 32_000_000,
            max_recording_bytes: 25_000_000,
            max_recording_ms: 3_600_000,
            max_text_bytes: 400_000,
            max_pages: 1_000,
            max_pixels: 70_000_000,
            max_image_side: 2_000,
            max_decoders: 2,
            max_stored_bytes: 256 << 20,
        }
    }
}

impl MediaConfig {
    pub(super) fn check(&self) -> Result<(), InvalidValue> {
        at_least("max_text_bytes", self.max_text_bytes as u64, 1)?;
        at_least("max_pages", self.max_pages.into(), 1)?;
        at_least("max_image_side", self.max_image_side.into(), 1)?;
        at_least("max_decoders", self.max_decoders as u64, 1)
    }
}
