use std::{
    fmt::Write,
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{notices::Problem, reader::Reader};
use crate::{
    message::{BoxError, Error, Inbound, Reply},
    turn::{FileReaderLink, needs_answer},
    util::{boxed_future, inner_accessors, ready, take_ready},
};

/// The service of [`MediaLayer`](super::MediaLayer).
#[derive(Clone, Debug)]
pub struct Media<S> {
    pub(super) inner: S,
    pub(super) reader: Arc<Reader>,
}

impl<S> Media<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`Media`].
    MediaFuture => Result<Reply, Error>
}

impl<S> Service<Inbound> for Media<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = MediaFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        FileReaderLink::announce(&self.reader);
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> Self::Future {
        // A resumed message comes once, and its files belong in the history.
        if message.attachments().is_empty()
            || !message.asks_model()
            || !(needs_answer(&message) || message.turn().is_resumed())
        {
            let call = self.inner.call(message);
            return MediaFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation is held while the files are read.
        drop(take_ready(&mut self.inner));
        let (mut inner, reader) = (self.inner.clone(), self.reader.clone());
        let interrupts = message.turn().defer_interrupts();
        MediaFuture::new(async move {
            let problems = reader.read_all(&mut message).await?;
            tell_model(&mut message, &problems);
            let lines = message.turn().lines();
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(interrupts);
            let reply = call.await.map_err(Error::new)?;
            let mut notes = Vec::new();
            for (_, problem) in problems {
                let note = lines.say(problem.for_sender(), &[]);
                if !notes.contains(&note) {
                    notes.push(note);
                }
            }
            Ok(notes.into_iter().rfold(reply, Reply::after_note))
        })
    }
}

/// A file goes by its number, since someone other than the sender may have chosen its name.
fn tell_model(message: &mut Inbound, problems: &[(usize, Problem)]) {
    let files = message.attachments().len();
    let text = message.text_mut();
    for (index, problem) in problems {
        let gap = if text.is_empty() { "" } else { "\n" };
        _ = write!(text, "{gap}[Not shown to you: {}", problem.for_model());
        if files > 1 {
            _ = write!(text, ", attachment {} of {files}", index + 1);
        }
        text.push(']');
    }
}
