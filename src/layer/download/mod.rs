//! Downloads the images of a message: see [`DownloadLayer`].

mod downloader;
mod unseen;

use std::{
    any::Any,
    mem,
    task::{Context, Poll},
};

use futures::future::join_all;
use tokio::time::timeout;
use tower::{Layer, Service};

pub use self::downloader::Downloader;
pub(crate) use self::downloader::TooLarge;
use self::{
    downloader::DEADLINE,
    unseen::{Notice, Unseen},
};
use crate::{
    message::{Attachment, BoxError, Error, Inbound, MediaKind, MediaSource, Reply},
    turn::needs_answer,
    util::{boxed_future, inner_accessors, ready, take_ready},
};

/// Downloads a message's images, so that a model can see them.
///
/// It goes just above [`SessionLayer`](crate::SessionLayer): by then the message is acknowledged,
/// admitted and in its turn, and typing shows.
///
/// A download that fails for a passing reason is tried again for 20 seconds. An image that is too
/// large, or is not PNG, JPEG, GIF or WebP, gives way to one of its
/// [smaller sizes](Attachment::smaller_sizes). Failing that it stays a reference, as any other file
/// does. A line at the end of the message then tells the model so, and a note before the [`Reply`]
/// tells the sender. A sticker gets neither, since its name says what it shows.
#[derive(Clone, Debug)]
pub struct DownloadLayer {
    downloader: Downloader,
    max_bytes: usize,
    max_images: usize,
    notices: bool,
}

impl DownloadLayer {
    /// Fetches up to 10 images of a message, each of up to 3.5 MB. A provider leaves out those
    /// that would take a request past its API's limits.
    pub fn new(downloader: Downloader) -> Self {
        Self {
            downloader,
            max_bytes: 3_500_000,
            max_images: 10,
            notices: true,
        }
    }

    /// Sets the size of the largest image.
    #[must_use]
    pub fn with_max_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// Sets how many images of one message are fetched.
    #[must_use]
    pub fn with_max_images(mut self, images: usize) -> Self {
        self.max_images = images;
        self
    }

    /// With `false`, nobody is told of the files that stay references. That is for an inner service
    /// that reads them itself.
    #[must_use]
    pub fn with_notices(mut self, notices: bool) -> Self {
        self.notices = notices;
        self
    }

    /// Fills in what it can, and says what it could not.
    async fn fill_all(&self, attachments: &mut [Attachment]) -> Option<Notice> {
        let (mut downloads, mut unseen) = (Vec::new(), Vec::new());
        for file in attachments.iter_mut().filter(|it| reference(it).is_some()) {
            match file.kind() {
                MediaKind::Image if downloads.len() < self.max_images => {
                    downloads.push(self.fill(file));
                }
                MediaKind::Image => unseen.push(Unseen::TooMany(self.max_images)),
                kind => unseen.push(Unseen::Kind(kind)),
            }
        }
        let failed = join_all(downloads).await.into_iter();
        Notice::of(failed.filter_map(Result::err).chain(unseen)).filter(|_| self.notices)
    }

    async fn fill(&self, attachment: &mut Attachment) -> Result<(), Unseen> {
        let image = timeout(DEADLINE, self.fetch_a_size(attachment)).await;
        let image = image
            .unwrap_or(Err(Unseen::NotDownloaded))
            .inspect_err(|reason| tracing::warn!(?reason, "the model is not shown an image"))?;
        *attachment = attachment
            .name()
            .into_iter()
            .fold(image, Attachment::with_name);
        Ok(())
    }

    /// The largest size that will do. The error is that of the image as it was sent.
    async fn fetch_a_size(&self, attachment: &Attachment) -> Result<Attachment, Unseen> {
        let smaller = attachment.smaller_sizes().iter().map(String::as_str);
        let mut first_reason = None;
        for reference in reference(attachment).into_iter().chain(smaller) {
            let reason = match self.fetch(reference).await {
                Ok(image) => return Ok(image),
                Err(reason) => reason,
            };
            first_reason.get_or_insert(reason);
            if reason == Unseen::NotDownloaded {
                break;
            }
        }
        Err(first_reason.unwrap_or(Unseen::NotDownloaded))
    }

    async fn fetch(&self, reference: &str) -> Result<Attachment, Unseen> {
        let download = self
            .downloader
            .fetch_with_retries(reference, self.max_bytes);
        match download.await {
            Ok(data) => Attachment::image_type(&data)
                .map(|media_type| Attachment::image(media_type, data))
                .ok_or(Unseen::UnknownFormat),
            Err(error) if error.find::<TooLarge>().is_some() => Err(Unseen::TooLarge),
            Err(error) => {
                let error = format_args!("{error:#}");
                tracing::warn!(error, "an image was not downloaded");
                Err(Unseen::NotDownloaded)
            }
        }
    }
}

/// Where a file is that the model cannot read as it stands.
fn reference(attachment: &Attachment) -> Option<&str> {
    match attachment.source() {
        MediaSource::Platform(reference) if attachment.kind() != MediaKind::Sticker => {
            Some(reference)
        }
        _ => None,
    }
}

/// The layer passes on any response, but only a [`Reply`] can carry a note.
fn add_note(response: &mut dyn Any, note: String) {
    if let Some(reply) = response.downcast_mut::<Reply>() {
        *reply = mem::replace(reply, Reply::empty()).after_note(note);
    }
}

impl<S> Layer<S> for DownloadLayer {
    type Service = Download<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Download {
            inner,
            layer: self.clone(),
        }
    }
}

/// The service of [`DownloadLayer`].
#[derive(Clone, Debug)]
pub struct Download<S> {
    inner: S,
    layer: DownloadLayer,
}

impl<S> Download<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`Download`].
    DownloadFuture<T> => Result<T, Error>
}

impl<S> Service<Inbound> for Download<S>
where
    S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = DownloadFuture<S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> Self::Future {
        if !needs_answer(&message)
            || !message
                .attachments()
                .iter()
                .any(|it| reference(it).is_some())
        {
            let call = self.inner.call(message);
            return DownloadFuture::new(async { call.await.map_err(Error::new) });
        }
        drop(take_ready(&mut self.inner));
        let (mut inner, layer) = (self.inner.clone(), self.layer.clone());
        let shield = message.turn().defer_interrupts();
        DownloadFuture::new(async move {
            let notice = layer.fill_all(message.attachments_mut()).await;
            if let Some(notice) = &notice {
                let gap = if message.text().is_empty() { "" } else { "\n" };
                message.text_mut().extend([gap, &notice.for_model]);
            }
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(shield);
            let mut response = call.await.map_err(Error::new)?;
            if let Some(notice) = notice {
                add_note(&mut response, notice.for_sender);
            }
            Ok(response)
        })
    }
}
