//! Carries HTTP requests through [`Debounce`](crate::debounce::Debounce) as messages.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::Full;
use tower::Service;

use super::{Handler, ResponseBody, Served, json::TextField};
use crate::{
    message::{Address, Error, Inbound},
    web::slot::Slot,
};

/// The request behind a message. A merge keeps the later extensions, and so the last request.
struct Origin<T> {
    request: Request<Bytes>,
    field: TextField,
    answer: Slot<T>,
}

/// The message for a request, and where its answer will be if it is the last of its burst.
pub(super) fn message<S: Handler>(
    request: Request<Bytes>,
    field: TextField,
    key: String,
) -> (Inbound, Slot<Served<S>>) {
    let mut message = Inbound::new(Address::new("http", key), "", field.text.as_str());
    let (origin, answer) = (Slot::empty(), Slot::empty());
    origin.put(Origin {
        request,
        field,
        answer: answer.clone(),
    });
    message.extensions_mut().insert(origin);
    (message, answer)
}

/// Hands a burst to the handler. It fails on any answer but a 2xx, so every caller learns of that.
pub(super) struct BurstHandler<S: Handler> {
    handler: S,
    /// Kept for the call, which knows whose error it is.
    unready: Option<S::Error>,
}

impl<S: Handler> BurstHandler<S> {
    pub(super) fn new(handler: S) -> Self {
        Self {
            handler,
            unready: None,
        }
    }
}

impl<S: Handler> Clone for BurstHandler<S> {
    fn clone(&self) -> Self {
        Self::new(self.handler.clone())
    }
}

impl<S: Handler> Service<Inbound> for BurstHandler<S> {
    type Response = ();
    type Error = Error;
    type Future = BoxFuture<'static, Result<(), Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.unready.is_none() {
            self.unready = ready!(self.handler.poll_ready(cx)).err();
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, burst: Inbound) -> Self::Future {
        let origin = burst.extensions().get::<Slot<Origin<Served<S>>>>();
        let Some(Origin {
            mut request,
            field,
            answer,
        }) = origin.and_then(Slot::take)
        else {
            return Box::pin(async { Err(Error::new("the merge dropped the burst's extensions")) });
        };
        field.replace(&mut request, burst.text());
        let call = match self.unready.take() {
            Some(error) => Err(error),
            None => Ok(self.handler.call(request.map(Full::new))),
        };
        Box::pin(async move {
            let result = async { call?.await }.await;
            let verdict = match result.as_ref().map(Response::status) {
                Ok(status) if status.is_success() => Ok(()),
                Ok(status) => Err(Error::new(format!("the handler answered {status}"))),
                Err(_) => Err(Error::new("the handler failed")),
            };
            answer.put(result.map(|response| response.map(ResponseBody::inner)));
            verdict
        })
    }
}
