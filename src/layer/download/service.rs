use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    images::{Images, reference},
    lookup::complete,
};
use crate::{
    message::{BoxError, Error, Inbound, Reply},
    turn::needs_answer,
    util::{boxed_future, inner_accessors, ready, take_ready},
};

/// The service of [`DownloadLayer`](super::DownloadLayer).
#[derive(Clone, Debug)]
pub struct Download<S> {
    pub(super) inner: S,
    pub(super) images: Arc<Images>,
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
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> Self::Future {
        let has_files = message
            .attachments()
            .iter()
            .any(|it| reference(it).is_some());
        let has_work = has_files || self.images.downloader.lookup.is_some();
        // A resumed message comes once, and its images belong in the history.
        if !has_work || !(needs_answer(&message) || message.turn().is_resumed()) {
            let call = self.inner.call(message);
            return DownloadFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation is held during the download.
        drop(take_ready(&mut self.inner));
        let (mut inner, images) = (self.inner.clone(), self.images.clone());
        let interrupts = message.turn().defer_interrupts();
        DownloadFuture::new(async move {
            if let Some(lookup) = &images.downloader.lookup {
                complete(lookup, &mut message).await;
            }
            let (omitted, reservation) = images.fill_all(&mut message).await;
            if let Some(files) = &omitted {
                let gap = if message.text().is_empty() { "" } else { "\n" };
                *message.text_mut() += &format!("{gap}[Not shown to you: {files}]");
            }
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(interrupts);
            let reply = reservation.keep_for(call.await.map_err(Error::new)?);
            Ok(match omitted {
                Some(files) => reply.after_note(format!("I could not open {files}.")),
                None => reply,
            })
        })
    }
}
