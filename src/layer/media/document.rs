//! Reads a file that is no recording, by what its bytes are.

use bytes::Bytes;

use super::{
    MediaConfig,
    decoders::Decoders,
    file_type::{FileType, is_heif, pdf_start},
    notices::Problem,
    reading::Reading,
};
use crate::message::Attachment;

/// Less text takes about as long to decode as to hand to another thread.
const LARGE_TEXT: usize = 32 << 10;

#[derive(Clone)]
pub(super) struct Documents {
    pub(super) config: MediaConfig,
    pub(super) max_image_bytes: usize,
    pub(super) decoders: Decoders,
}

impl Documents {
    /// `room` is for its text, in bytes.
    pub(super) async fn read(&self, data: Bytes, label: FileType, room: usize) -> Reading {
        if Attachment::image_type(&data).is_some() {
            self.image(data, label).await
        } else if label == FileType::Image || is_heif(&data) {
            Problem::ImageFormat.into()
        } else if let Some(start) = pdf_start(&data) {
            self.pdf(data.slice(start..), room).await
        } else if data.len() < LARGE_TEXT {
            text(&data, room)
        } else {
            self.decoders.run(move || text(&data, room)).await
        }
    }

    #[cfg(feature = "image")]
    async fn image(&self, data: Bytes, _: FileType) -> Reading {
        let limits = super::photo::Limits {
            pixels: self.config.max_pixels,
            side: self.config.max_image_side,
            bytes: self.max_image_bytes,
        };
        let fit = move || super::photo::fit(data, limits);
        (self.decoders)
            .run(|| fit().unwrap_or_else(Reading::from))
            .await
    }

    /// What came as an image has passed the limit of the layer that fetched it.
    #[cfg(not(feature = "image"))]
    async fn image(&self, data: Bytes, label: FileType) -> Reading {
        match label == FileType::Image || data.len() <= self.max_image_bytes {
            true => Reading::of_data(data),
            false => Problem::TooLarge.into(),
        }
    }

    #[cfg(feature = "pdf")]
    async fn pdf(&self, data: Bytes, room: usize) -> Reading {
        let (file, max_pages) = (data.clone(), self.config.max_pages);
        let read = move || super::pdf::read(file, max_pages, room).unwrap_or_else(Reading::from);
        let reading = self.decoders.run(read).await;
        match reading.problem {
            // A provider's own parser may make more of it.
            Some(Problem::Broken) => Reading::of_data(data),
            _ => reading,
        }
    }

    /// A model that takes PDFs needs no text.
    #[cfg(not(feature = "pdf"))]
    async fn pdf(&self, data: Bytes, _: usize) -> Reading {
        Reading::of_data(data)
    }
}

fn text(data: &[u8], room: usize) -> Reading {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(data);
    if text.contains('\0') {
        return Problem::NotText.into();
    }
    let mut reading = Reading::of_text(&text, room);
    let kept = reading.text.as_deref().unwrap_or_default();
    let has_gaps = is_malformed && kept.contains(char::REPLACEMENT_CHARACTER);
    reading.loss = has_gaps.then_some(Problem::NotUtf8);
    reading
}
