use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    files::{Files, reference},
    lookup::complete,
    notice::{for_model, for_sender},
};
use crate::{
    message::{BoxError, Error, Inbound, Reply},
    turn::needs_answer,
    util::{boxed_future, inner_accessors, ready, release_if_waiting, take_ready},
};

/// The service of [`DownloadLayer`](super::DownloadLayer).
#[derive(Clone, Debug)]
pub struct Download<S> {
    pub(super) inner: S,
    pub(super) files: Arc<Files>,
}

impl<S> Download<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`Download`].
    DownloadFuture => Result<Reply, Error>
}

impl<S> Service<Inbound> for Download<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = DownloadFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let poll_ready = || self.inner.poll_ready(cx);
        self.files.link.discover(poll_ready).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> Self::Future {
        // The platform knows nothing of a send, or of its sender.
        let looks_up = self.files.downloader.lookup.is_some() && !message.is_send();
        let has_work = message.asks_model() && (has_references(&message) || looks_up);
        // A resumed message comes once, and its files belong in the history.
        if !has_work || !(needs_answer(&message) || message.turn().is_resumed()) {
            let call = self.inner.call(message);
            return DownloadFuture::new(async { call.await.map_err(Error::new) });
        }
        let (mut inner, files) = (take_ready(&mut self.inner), self.files.clone());
        let interrupts = message.turn().defer_interrupts();
        DownloadFuture::new(async move {
            let work = async {
                if let Some(lookup) = &files.downloader.lookup {
                    complete(lookup, &mut message).await;
                }
                // Boxed, so that a message with no files does not carry room for the downloads.
                match has_references(&message) {
                    true => Some(Box::pin(files.fill_all(&mut message)).await),
                    false => None,
                }
            };
            let release = || drop(take_ready(&mut inner));
            let (omitted, reservation) = release_if_waiting(work, release).await.unzip();
            let omitted = omitted.unwrap_or_default();
            let notes = for_sender(&omitted, &message.turn().lines());
            if let Some(files) = for_model(&omitted) {
                let gap = if message.text().is_empty() { "" } else { "\n" };
                *message.text_mut() += &format!("{gap}[Not shown to you: {files}]");
            }
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(interrupts);
            let mut reply = call.await.map_err(Error::new)?;
            if let Some(reservation) = reservation {
                reply = reservation.keep_for(reply);
            }
            Ok(notes.into_iter().rfold(reply, Reply::after_note))
        })
    }
}

fn has_references(message: &Inbound) -> bool {
    let mut files = message.attachments().iter();
    files.any(|file| reference(file).is_some())
}
