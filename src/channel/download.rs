use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use tower::{Layer, Service};

use crate::{
    message::{Attachment, BoxError, Error, Inbound, MediaKind, MediaSource},
    util::{boxed_future, inner_accessors, ready, take_ready},
};

const DEADLINE: Duration = Duration::from_secs(60);

/// Fetches a file from one platform. Each platform offers one, as `downloader()`.
#[derive(Clone)]
pub struct Downloader(Arc<Fetch>);

type Fetch = dyn Fn(String, usize) -> BoxFuture<'static, Result<Bytes, Error>> + Send + Sync;

impl Downloader {
    /// `fetch` gets the reference from [`MediaSource::Platform`] and the most bytes to read.
    ///
    /// The reference came from outside: fetch only from the platform's own hosts.
    pub fn new<F, E>(fetch: impl Fn(String, usize) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Bytes, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self(Arc::new(move |reference, cap| {
            fetch(reference, cap).map_err(Error::new).boxed()
        }))
    }

    /// Fetches a file of at most `max_bytes`, within a minute.
    pub async fn fetch(&self, reference: &str, max_bytes: usize) -> Result<Bytes, Error> {
        let late = |_| Error::new(format!("the download took more than {DEADLINE:?}"));
        let file = tokio::time::timeout(DEADLINE, (self.0)(reference.to_owned(), max_bytes))
            .await
            .map_err(late)??;
        if file.len() > max_bytes {
            Err(Error::new(format!(
                "the file is larger than {max_bytes} bytes"
            )))
        } else {
            Ok(file)
        }
    }
}

impl fmt::Debug for Downloader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Downloader").finish_non_exhaustive()
    }
}

/// Downloads a message's images, so that a model can see them.
///
/// It goes just above [`SessionLayer`](crate::SessionLayer): by then the message is acknowledged,
/// admitted and in its turn, and typing shows. An image that is too large, cannot be fetched, or is
/// not PNG, JPEG, GIF or WebP stays a reference, which the model reads as a short description.
#[derive(Clone, Debug)]
pub struct DownloadLayer {
    downloader: Downloader,
    max_bytes: usize,
    max_images: usize,
}

impl DownloadLayer {
    /// Fetches up to 10 images of a message, each of up to 3.5 MB. A provider leaves out those
    /// that would take a request past its API's limits.
    pub fn new(downloader: Downloader) -> Self {
        Self {
            downloader,
            max_bytes: 3_500_000,
            max_images: 10,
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

    async fn fill(&self, attachment: &mut Attachment) {
        let Some(reference) = image_reference(attachment) else {
            return;
        };
        let image = self
            .downloader
            .fetch(reference, self.max_bytes)
            .await
            .and_then(|data| {
                let media_type = Attachment::image_type(&data)
                    .ok_or_else(|| Error::new("it is not PNG, JPEG, GIF or WebP"))?;
                Ok(Attachment::image(media_type, data))
            });
        match image {
            Ok(image) => {
                *attachment = attachment
                    .name()
                    .into_iter()
                    .fold(image, Attachment::with_name)
            }
            Err(error) => tracing::warn!(
                error = format_args!("{error:#}"),
                "an image was not downloaded"
            ),
        }
    }
}

fn image_reference(attachment: &Attachment) -> Option<&str> {
    match attachment.source() {
        MediaSource::Platform(reference) if attachment.kind() == MediaKind::Image => {
            Some(reference)
        }
        _ => None,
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
        if message
            .attachments()
            .iter()
            .all(|attachment| image_reference(attachment).is_none())
        {
            let call = self.inner.call(message);
            return DownloadFuture::new(async { call.await.map_err(Error::new) });
        }
        drop(take_ready(&mut self.inner));
        let (mut inner, layer) = (self.inner.clone(), self.layer.clone());
        let shield = message.turn().shield();
        DownloadFuture::new(async move {
            let images = message
                .attachments_mut()
                .iter_mut()
                .filter(|attachment| image_reference(attachment).is_some());
            let downloads: Vec<_> = images
                .take(layer.max_images)
                .map(|image| layer.fill(image))
                .collect();
            futures::future::join_all(downloads).await;
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(shield);
            call.await.map_err(Error::new)
        })
    }
}
