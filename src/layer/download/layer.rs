use std::sync::Arc;

use tower::Layer;

use super::{Download, DownloadBudget, DownloadConfig, Downloader, files::Files};
use crate::turn::{FileReader, FileReaderLink};

/// Downloads a message's images, and the other files that a layer below it can read.
///
/// A receiver only notes which files came. Use this layer with the channel's [`Downloader`] if the
/// model reads images. It goes just above [`SessionLayer`](crate::SessionLayer): by then the message
/// is acknowledged, admitted and in its turn, and typing shows.
///
/// A `MediaLayer` below it, or any other [`FileReader`], says which recordings and documents are
/// worth fetching, and may take larger images. A file whose stated size is past its limit is not
/// fetched.
///
/// After a transient error a download is tried again for 20 seconds. An image that is too large, or
/// is not PNG, JPEG, GIF or WebP, gives way to one of its
/// [smaller sizes](crate::message::Attachment::smaller_sizes). Failing that it stays a reference, as
/// any unread file does. A line at the end of the message then tells the model so, and a note before
/// the reply tells the sender. A sticker gets neither, since its name says what it shows.
///
/// The files of all running turns share a [`DownloadBudget`]. While that is full a message with
/// files waits, and the time for its downloads starts only after that. No other message waits.
///
/// Under an inbox, a reader may store what it has read. Without one, each retry of a turn fetches
/// the images again, and so does a resumed turn when its reply has ended, for the history.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// use bytes::Bytes;
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_reply::download::{DownloadLayer, Downloader};
/// use tower_reply::message::{Attachment, MediaKind, MediaSource};
/// use tower_reply::{Address, BoxError, Inbound, Reply};
///
/// // A platform gives one as `downloader()`.
/// let downloader = Downloader::new(async |_, _| Ok::<_, BoxError>(Bytes::from_static(b"\x89PNG")));
/// let bot = ServiceBuilder::new()
///     .layer(DownloadLayer::new(downloader).with_max_images(4))
///     .service_fn(async |message: Inbound| {
///         assert_eq!(message.attachments()[0].media_type(), Some("image/png"));
///         Ok::<_, BoxError>(Reply::text("A cat."))
///     });
///
/// let photo = Attachment::new(MediaKind::Image, MediaSource::Platform("file-7".into()));
/// let message = Inbound::new(Address::new("pager", "7"), "ann", "What is this?");
/// let _reply = bot.oneshot(message.with_attachment(photo)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DownloadLayer(Files);

impl DownloadLayer {
    /// Fetches with `downloader`, by the default [`DownloadConfig`].
    pub fn new(downloader: Downloader) -> Self {
        Self::from_config(downloader, DownloadConfig::default())
    }

    /// Fetches with `downloader`, by `config`.
    pub fn from_config(downloader: Downloader, config: DownloadConfig) -> Self {
        let budget = DownloadBudget::new(config.max_total_image_bytes);
        Self(Files {
            downloader,
            config,
            budget,
            link: FileReaderLink::default(),
        })
    }

    /// Shares `budget` with other layers, in place of a
    /// [`max_total_image_bytes`](DownloadConfig::max_total_image_bytes) of its own.
    pub fn with_budget(mut self, budget: DownloadBudget) -> Self {
        self.0.budget = budget;
        self
    }

    /// Sets [`max_image_bytes`](DownloadConfig::max_image_bytes).
    pub fn with_max_bytes(mut self, bytes: usize) -> Self {
        self.0.config.max_image_bytes = bytes;
        self
    }

    /// Sets [`max_images`](DownloadConfig::max_images).
    pub fn with_max_images(mut self, images: usize) -> Self {
        self.0.config.max_images = images;
        self
    }

    /// Sets [`max_files`](DownloadConfig::max_files).
    pub fn with_max_files(mut self, files: usize) -> Self {
        self.0.config.max_files = files;
        self
    }

    /// Names the reader below it. That is needed only if a layer in between keeps `poll_ready`
    /// from reaching the reader, as a `Buffer` does.
    pub fn with_reader(mut self, reader: Arc<dyn FileReader>) -> Self {
        self.0.link = FileReaderLink::to(reader);
        self
    }

    /// Sets [`notices`](DownloadConfig::notices).
    pub fn with_notices(mut self, notices: bool) -> Self {
        self.0.config.notices = notices;
        self
    }
}

impl<S> Layer<S> for DownloadLayer {
    type Service = Download<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let mut files = self.0.clone();
        if files.link.reader().is_none() {
            // Each service has its own stack below it.
            files.link = FileReaderLink::default();
        }
        let files = Arc::new(files);
        Download { inner, files }
    }
}
