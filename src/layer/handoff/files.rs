//! Carries files from one platform to another.

use super::{LOG, shared::Shared};
use crate::message::{Attachment, Error, MediaSource};

impl Shared {
    /// `file`, which came in on the channel `from`, in a form that the channel `to` can post. It
    /// takes its bytes from `room`.
    pub(super) async fn carry(
        &self,
        file: &Attachment,
        (from, to): (&str, &str),
        room: &mut usize,
    ) -> Option<Attachment> {
        let fetched = match file.source() {
            MediaSource::Url(_) => return Some(file.clone()),
            _ if !self.channels.takes_files(to) => return None,
            MediaSource::Bytes(bytes) => Ok(bytes.clone()),
            _ if file.stated_size().is_some_and(|size| size > *room as u64) => return None,
            MediaSource::Platform(reference) => {
                self.channels.download(from, reference, *room).await
            }
        };
        let warn = |error: &Error| {
            tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not fetch a file to pass on");
        };
        let bytes = fetched.inspect_err(warn).ok()?;
        *room = room.checked_sub(bytes.len())?;
        let mut file = file.clone();
        if let (None, Some(media_type)) = (file.media_type(), Attachment::image_type(&bytes)) {
            file = file.with_media_type(media_type);
        }
        Some(file.with_source(MediaSource::Bytes(bytes)))
    }
}
