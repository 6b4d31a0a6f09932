//! Chooses the PDFs that a request carries, and puts their text in the place of the others.

use bytes::Bytes;

use super::{
    Limits,
    heal::Adjustments,
    images::Selection,
    usage::{BYTES_PER_TOKEN, TOKENS_PER_IMAGE},
};
use crate::{
    llm::lines::MODEL_READS_NO_FILE,
    message::{Attachment, MediaSource, Message, Part, Role},
};

/// What the files of one request may take up, or what one of them does.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// In base64.
    bytes: usize,
    pages: usize,
    tokens: usize,
}

impl Room {
    /// What is left beside `images`, which go first since they have no text to fall back on.
    pub(super) fn new(limits: &Limits, context_size: Option<u32>, images: &Selection) -> Self {
        Self {
            bytes: limits.media_bytes.saturating_sub(images.bytes),
            pages: (limits.pdf_pages)(context_size),
            // With more, the files alone would soon have a session summarised.
            tokens: context_size.map_or(usize::MAX, |tokens| tokens as usize / 2),
        }
    }

    fn without(self, file: &Attachment, data: &Bytes) -> Option<Self> {
        let pictures = pages(file).saturating_mul(TOKENS_PER_IMAGE);
        let tokens = match file.text() {
            Some(text) => self
                .tokens
                .checked_sub(pictures.saturating_add(text.len() / BYTES_PER_TOKEN))?,
            // A scan has no cheaper form, so the server judges whether it fits.
            None => self.tokens.saturating_sub(pictures),
        };
        Some(Self {
            bytes: self.bytes.checked_sub(data.len().div_ceil(3) * 4)?,
            pages: self.pages.checked_sub(pages(file))?,
            tokens,
        })
    }
}

/// Replaces each file that the model will not take with its text. Without `room` it takes none.
///
/// The newest go in. Once one is crowded out, all older ones are too: a file that came back into a
/// later prompt would change its start, and so miss the cache.
pub(super) fn select(
    messages: &mut [Message],
    room: Option<Room>,
    adjustments: &Adjustments,
) -> Selection {
    let whole = room.filter(|_| !adjustments.takes_no_files);
    let (mut left, mut selection) = (whole, Selection::default());
    for (age, message) in messages.iter_mut().rev().enumerate() {
        if !message.parts().iter().any(|it| matches!(it, Part::File(_))) {
            continue;
        }
        let mut parts = message.parts().to_vec();
        for part in &mut parts {
            let Part::File(file) = &*part else { continue };
            if let Some((data, whole)) = pdf_data(file).zip(whole)
                && message.role() == Role::User
                && whole.without(file, data).is_some()
                && !adjustments.refuses(file)
            {
                left = left.and_then(|left| left.without(file, data));
                if left.is_some() {
                    selection.sent.push(file.clone());
                    selection.latest += usize::from(age == 0);
                    continue;
                }
            }
            if file.text().is_none() && (age == 0 || adjustments.suspects(file)) {
                selection.notes = vec![&MODEL_READS_NO_FILE];
            }
            *part = Part::Text(part.text().unwrap_or_default().into_owned());
        }
        *message = Message::new(message.role(), parts);
    }
    selection
}

/// A model reads each page as a picture, besides its text.
pub(super) fn pages(file: &Attachment) -> usize {
    file.pages().map_or(1, |pages| pages as usize)
}

/// The bytes of a PDF. Platforms mislabel files, so the media type is no guide.
pub(super) fn pdf_data(file: &Attachment) -> Option<&Bytes> {
    match file.source() {
        MediaSource::Bytes(data) if data.starts_with(b"%PDF-") => Some(data),
        _ => None,
    }
}
