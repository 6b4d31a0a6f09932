//! What has come of reading one file.

use bytes::Bytes;

use super::{file_type::PDF, notices::Problem};
use crate::{
    message::{Attachment, MediaKind, MediaSource},
    util::prefix,
};

#[derive(Default)]
pub(super) struct Reading {
    pub(super) text: Option<String>,
    /// An image or a PDF that is fit to go to the model.
    pub(super) data: Option<Bytes>,
    pub(super) pages: Option<u32>,
    pub(super) problem: Option<Problem>,
    /// What is missing from the part that was read.
    pub(super) loss: Option<Problem>,
}

impl From<Problem> for Reading {
    fn from(problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            ..Self::default()
        }
    }
}

impl Reading {
    pub(super) fn of_data(data: Bytes) -> Self {
        Self {
            data: Some(data),
            ..Self::default()
        }
    }

    /// Of `text`, as much as fits in `room` bytes.
    pub(super) fn of_text(text: &str, room: usize) -> Self {
        Self {
            text: Some(prefix(text, room).to_owned()),
            problem: (text.len() > room).then_some(Problem::Cut),
            ..Self::default()
        }
    }

    /// `file` as the model is to get it. Without data it is an empty reference, so that no
    /// provider is sent bytes that it would refuse.
    pub(super) fn into_attachment(self, file: &Attachment) -> Attachment {
        let mut read = match self.data {
            Some(data) => match Attachment::image_type(&data) {
                Some(media_type) => with_kind(file, MediaKind::Image).with_media_type(media_type),
                None => with_kind(file, MediaKind::File).with_media_type(PDF),
            }
            .with_source(MediaSource::Bytes(data)),
            None => (file.clone()).with_source(MediaSource::Platform(String::new())),
        };
        if let Some(pages) = self.pages {
            read = read.with_pages(pages);
        }
        match self.text {
            Some(text) => read.with_text(text),
            None => read,
        }
    }
}

/// For a file that has turned out to be of another kind than its platform said.
pub(super) fn with_kind(file: &Attachment, kind: MediaKind) -> Attachment {
    if file.kind() == kind {
        return file.clone();
    }
    let mut other = Attachment::new(kind, file.source().clone());
    if let Some(name) = file.name() {
        other = other.with_name(name);
    }
    if let Some(author) = file.author() {
        other = other.with_author(author);
    }
    other
}
