use std::sync::Arc;

use tower::Layer;

use super::{Download, DownloadBudget, DownloadConfig, Downloader, images::Images};

/// Downloads a message's images, so that a model can see them.
///
/// A receiver only notes which files came. Use this layer with the channel's [`Downloader`] if the
/// model reads images. It goes just above [`SessionLayer`](crate::SessionLayer): by then the message
/// is acknowledged, admitted and in its turn, and typing shows.
///
/// After a transient error a download is tried again for 20 seconds. An image that is too large, or
/// is not PNG, JPEG, GIF or WebP, gives way to one of its
/// [smaller sizes](crate::message::Attachment::smaller_sizes). Failing that it stays a reference, as
/// any other file does. A line at the end of the message then tells the model so, and a note before
/// the reply tells the sender. A sticker gets neither, since its name says what it shows.
///
/// The images of all running turns share a [`DownloadBudget`]. While that is full a message with
/// images waits, and the time for its downloads starts only after that. No other message waits.
///
/// For a turn that an inbox resumes, the images are fetched once more when the reply has ended, so
/// that the history has them.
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
pub struct DownloadLayer(Images);

impl DownloadLayer {
    /// Fetches with `downloader`, by the default [`DownloadConfig`].
    pub fn new(downloader: Downloader) -> Self {
        Self::from_config(downloader, DownloadConfig::default())
    }

    /// Fetches with `downloader`, by `config`.
    pub fn from_config(downloader: Downloader, config: DownloadConfig) -> Self {
        let budget = DownloadBudget::new(config.max_total_image_bytes);
        Self(Images {
            downloader,
            config,
            budget,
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

    /// Sets [`notices`](DownloadConfig::notices).
    pub fn with_notices(mut self, notices: bool) -> Self {
        self.0.config.notices = notices;
        self
    }
}

impl<S> Layer<S> for DownloadLayer {
    type Service = Download<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let images = Arc::new(self.0.clone());
        Download { inner, images }
    }
}
