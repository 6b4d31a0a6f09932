//! Replaces a message's references to images with the images.

use futures::future::join_all;
use tokio::time::timeout;

use super::{
    DownloadBudget, DownloadConfig, Downloader, LOG, TooLarge,
    budget::Reservation,
    downloader::DEADLINE,
    notice::{Omission, list},
};
use crate::message::{Attachment, Inbound, MediaKind, MediaSource};

#[derive(Clone, Debug)]
pub(super) struct Images {
    pub(super) downloader: Downloader,
    pub(super) config: DownloadConfig,
    pub(super) budget: DownloadBudget,
}

impl Images {
    /// Downloads the images once there is room, and lists the files that stay references.
    pub(super) async fn fill_all(&self, message: &mut Inbound) -> (Option<String>, Reservation) {
        let (turn, attachments) = (message.turn().clone(), message.attachments_mut());
        let (mut downloads, mut omitted) = (Vec::new(), Vec::new());
        for file in attachments.iter_mut().filter(|it| reference(it).is_some()) {
            match file.kind() {
                MediaKind::Image if downloads.len() < self.config.max_images => {
                    downloads.push(self.fill(file));
                }
                MediaKind::Image => omitted.push(Omission::TooMany(self.config.max_images)),
                kind => omitted.push(Omission::Kind(kind)),
            }
        }
        let most = downloads.len().saturating_mul(self.config.max_image_bytes);
        let reservation = self.budget.reserve(most, &turn).await;
        let sizes = join_all(downloads).await;
        reservation.shrink_to(sizes.iter().flatten().sum());
        let omitted = list(sizes.into_iter().filter_map(Result::err).chain(omitted));
        (omitted.filter(|_| self.config.notices), reservation)
    }

    /// Gives the size of the image.
    async fn fill(&self, attachment: &mut Attachment) -> Result<usize, Omission> {
        let image = timeout(DEADLINE, self.fetch_a_size(attachment)).await;
        let image = image
            .unwrap_or(Err(Omission::NotDownloaded))
            .inspect_err(|reason| {
                tracing::warn!(target: LOG, ?reason, "the model is not shown an image");
            })?;
        *attachment = match attachment.name() {
            Some(name) => image.with_name(name),
            None => image,
        };
        Ok(attachment.size())
    }

    /// The largest size that is within the cap and readable. The error is that of the image as it was sent.
    async fn fetch_a_size(&self, attachment: &Attachment) -> Result<Attachment, Omission> {
        let smaller = attachment.smaller_sizes().iter().map(String::as_str);
        let mut first_reason = None;
        for reference in reference(attachment).into_iter().chain(smaller) {
            let reason = match self.fetch(reference).await {
                Ok(image) => return Ok(image),
                Err(reason) => reason,
            };
            first_reason.get_or_insert(reason);
            if reason == Omission::NotDownloaded {
                break;
            }
        }
        Err(first_reason.unwrap_or(Omission::NotDownloaded))
    }

    async fn fetch(&self, reference: &str) -> Result<Attachment, Omission> {
        let download = self
            .downloader
            .fetch_with_retries(reference, self.config.max_image_bytes);
        match download.await {
            Ok(data) => Attachment::image_type(&data)
                .map(|media_type| Attachment::image(media_type, data))
                .ok_or(Omission::UnknownFormat),
            Err(error) if error.find::<TooLarge>().is_some() => Err(Omission::TooLarge),
            Err(error) => {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "an image was not downloaded");
                Err(Omission::NotDownloaded)
            }
        }
    }
}

/// The platform's reference to a file that is not downloaded. A sticker needs no download.
pub(super) fn reference(attachment: &Attachment) -> Option<&str> {
    match attachment.source() {
        MediaSource::Platform(reference) if attachment.kind() != MediaKind::Sticker => {
            Some(reference)
        }
        _ => None,
    }
}
