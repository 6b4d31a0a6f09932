use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use tokio::time::{Instant, sleep};

use super::{
    LOG,
    lookup::{Lookup, complete},
};
use crate::{
    message::{BoxError, Error, Inbound, SendError, SendErrorKind},
    util::{Backoff, debug_fields},
};

pub(super) const DEADLINE: Duration = Duration::from_secs(60);

/// How long after the first failure a download is still tried again. The sender is waiting.
const RETRY_WINDOW: Duration = Duration::from_secs(20);

/// For an error that does not say whether it is transient.
const TRIES_IF_UNKNOWN: u32 = 3;

/// A file is past the cap of its download, which is this many bytes.
///
/// If a [`Downloader`]'s error is or wraps this, a smaller size is tried.
#[derive(Debug, thiserror::Error)]
#[error("the file is larger than {0} bytes")]
pub struct TooLarge(pub usize);

/// Fetches a file from one platform. Each platform offers one, as `downloader()`.
#[derive(Clone)]
pub struct Downloader {
    fetch: Arc<Fetch>,
    pub(super) lookup: Option<Lookup>,
}

type Fetch = dyn Fn(String, usize) -> BoxFuture<'static, Result<Bytes, Error>> + Send + Sync;

impl Downloader {
    /// `fetch` gets the reference from [`MediaSource::Platform`](crate::message::MediaSource) and
    /// the most bytes to read.
    ///
    /// The reference came from outside: fetch only from the platform's own hosts. An error that
    /// is a [`SendError`] tells [`DownloadLayer`](super::DownloadLayer) whether to try again.
    pub fn new<F, E>(fetch: impl Fn(String, usize) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Bytes, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self {
            fetch: Arc::new(move |reference, cap| {
                fetch(reference, cap).map_err(Error::new).boxed()
            }),
            lookup: None,
        }
    }

    /// Has `lookup` add to each message what the platform's event left out, such as people's names or
    /// the thread so far. Write it as `|message| Box::pin(async move { .. })`.
    ///
    /// It runs before the downloads, and only for a message that the model is to answer. It has ten
    /// seconds. If it fails, the turn goes on with what it has added.
    #[must_use]
    pub fn with_lookup(
        mut self,
        lookup: impl for<'a> Fn(&'a mut Inbound) -> BoxFuture<'a, Result<(), Error>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.lookup = Some(Arc::new(lookup));
        self
    }

    /// Fetches a file of at most `max_bytes`, within a minute.
    pub async fn fetch(&self, reference: &str, max_bytes: usize) -> Result<Bytes, Error> {
        let late = |_| Error::new(format!("the download took more than {DEADLINE:?}"));
        let file = tokio::time::timeout(DEADLINE, (self.fetch)(reference.to_owned(), max_bytes))
            .await
            .map_err(late)??;
        if file.len() > max_bytes {
            Err(Error::new(TooLarge(max_bytes)))
        } else {
            Ok(file)
        }
    }

    /// Runs the [lookup](Self::with_lookup), if there is one. A failure is logged.
    pub async fn look_up(&self, message: &mut Inbound) {
        if let Some(lookup) = &self.lookup {
            complete(lookup, message).await;
        }
    }

    /// Repeats [`fetch`](Self::fetch) while its error is transient, for about 20 seconds.
    pub async fn fetch_with_retries(
        &self,
        reference: &str,
        max_bytes: usize,
    ) -> Result<Bytes, Error> {
        let backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(4));
        let (backoff, mut tries, mut first_failure) = (backoff.with_jitter(0.1), 0, None);
        loop {
            let error = match self.fetch(reference, max_bytes).await {
                Ok(file) => return Ok(file),
                Err(error) => error,
            };
            tries += 1;
            let typed = error.find::<SendError>();
            let is_transient = error.find::<TooLarge>().is_none()
                && typed.map_or(tries < TRIES_IF_UNKNOWN, |error| {
                    !error.is_permanent() && error.kind() != SendErrorKind::BadCredentials
                });
            let retry_after = typed.and_then(SendError::retry_after).unwrap_or_default();
            let wait = backoff.delay(tries, fastrand::f64()).max(retry_after);
            let spent = first_failure.get_or_insert_with(Instant::now).elapsed();
            if !is_transient || spent.saturating_add(wait) > RETRY_WINDOW {
                return Err(error);
            }
            tracing::debug!(target: LOG, %error, ?wait, "a download failed, and will be repeated");
            sleep(wait).await;
        }
    }
}

debug_fields!(Downloader);
