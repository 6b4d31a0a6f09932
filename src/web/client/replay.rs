use std::{
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::task::coop;

use crate::{
    message::{BoxError, Error},
    util::debug_fields,
};

/// The body of a response from a client layer: the bytes that the layer read to classify the response,
/// and then the rest as it comes. Trailers and an error follow in their places.
///
/// Read it as any body, such as with `http_body_util::BodyExt::collect`.
pub struct ReplayBody<B> {
    start: BytesMut,
    /// What came after `start`: the rest of a frame that passed the cap, trailers or an error.
    next: Option<Result<Frame<Bytes>, Error>>,
    /// `None` once it has ended, so that it is not polled again.
    rest: Option<Pin<Box<B>>>,
}

/// What came of reading on.
pub(crate) enum Progress {
    More,
    CapReached,
    End,
    Broken(Error),
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> ReplayBody<B> {
    pub(crate) fn new(body: B) -> Self {
        Self {
            start: BytesMut::new(),
            next: None,
            rest: Some(Box::pin(body)),
        }
    }

    /// The bytes that have been read.
    pub(crate) fn start(&self) -> &[u8] {
        &self.start
    }

    /// Adds a frame to the start, as far as `cap`. Nothing is lost if this is dropped.
    pub(crate) async fn read_more(&mut self, cap: usize) -> Progress {
        if self.start.len() >= cap {
            return Progress::CapReached;
        }
        // Lets a time limit end a body that is always ready with nothing.
        coop::consume_budget().await;
        let frame = match (self.next.take(), &mut self.rest) {
            (None, Some(rest)) => rest.frame().await.map(|frame| frame.map_err(Error::new)),
            (next, _) => next,
        };
        match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(mut data))) => {
                let room = data.len().min(cap - self.start.len());
                self.start.extend_from_slice(&data.split_to(room));
                self.next = (!data.is_empty()).then(|| Ok(Frame::data(data)));
                Progress::More
            }
            Some(Ok(Err(trailers))) => {
                self.next = Some(Ok(trailers));
                Progress::End
            }
            Some(Err(error)) => {
                (self.next, self.rest) = (Some(Err(error.clone())), None);
                Progress::Broken(error)
            }
            None => {
                self.rest = None;
                Progress::End
            }
        }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ReplayBody<B> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.start).freeze()))));
        }
        if let Some(next) = self.next.take() {
            return Poll::Ready(Some(next));
        }
        match &mut self.rest {
            Some(rest) => rest.as_mut().poll_frame(cx).map_err(Error::new),
            None => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty()
            && self.next.is_none()
            && self.rest.as_ref().is_none_or(|rest| rest.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match (&self.next, &self.rest) {
            // With an exact size, a server could send the broken body as a whole one.
            (Some(Err(_)), _) => SizeHint::new(),
            (_, Some(rest)) => rest.size_hint(),
            (_, None) => SizeHint::with_exact(0),
        };
        let next = self.next.iter().flatten().find_map(Frame::data_ref);
        let held = (self.start.len() + next.map_or(0, Bytes::len)) as u64;
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(held));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(held));
        }
        hint
    }
}

debug_fields!(ReplayBody<B>);
