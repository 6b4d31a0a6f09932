//! Hands a burst to the handler as one request, and answers each of its callers.

use std::{
    any::Any,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use http::Request;
use tokio::sync::oneshot;
use tower::{Service, ServiceExt};

use crate::{
    layer::debounce::{Handling, rules::Rules},
    message::{Address, Error, Inbound},
    turn::{MergedCall, MergedCallGuard},
    util::{Ticket, Tickets, take_ready},
    web::{
        Burst, Handler, OrderGuard, ResponseBody,
        server::{Served, TextField, after_first_poll, is_success},
    },
};

/// The requests of one sender that wait in [`Debounce`](crate::debounce::Debounce).
pub(super) struct Waiting {
    pub(super) key: String,
    pub(super) shape: u128,
    pub(super) size: usize,
    pub(super) handling: Handling,
    pub(super) parts: Vec<Part>,
}

/// One request, and the way back to its caller.
pub(super) struct Part {
    pub(super) request: Request<Bytes>,
    pub(super) field: Option<TextField>,
    pub(super) caller: oneshot::Sender<PartResult>,
}

/// How the call that had a request ended.
pub(super) struct PartResult {
    pub(super) status: Result<(), Error>,
    /// For the last caller, the handler's [`Served`]. One layer may wrap handlers of several types.
    pub(super) served: Option<Box<dyn Any + Send>>,
}

impl From<Result<(), Error>> for PartResult {
    fn from(status: Result<(), Error>) -> Self {
        let served = None;
        Self { status, served }
    }
}

/// A text in the form that the closures of a `DebounceLayer` take.
pub(super) fn as_message(key: &str, field: &TextField) -> Inbound {
    Inbound::new(Address::new("http", key), "", field.text.as_str())
}

/// The service below `Debounce`. Each request has one of its own.
pub(super) struct Merger<S: Handler<Bytes>> {
    call: Call<S>,
    tickets: Tickets<String>,
    ticket: Option<Ticket<String>>,
    /// The handler's readiness error. `call` hands it to the last caller, as any other error.
    unready: Option<S::Error>,
}

impl<S: Handler<Bytes>> Merger<S> {
    pub(super) fn new(call: Call<S>, tickets: Tickets<String>) -> Self {
        Self {
            call,
            tickets,
            ticket: None,
            unready: None,
        }
    }
}

impl<S: Handler<Bytes>> Clone for Merger<S> {
    fn clone(&self) -> Self {
        Self::new(self.call.clone(), self.tickets.clone())
    }
}

impl<S: Handler<Bytes>> Service<Waiting> for Merger<S> {
    type Response = ();
    type Error = Error;
    type Future = BoxFuture<'static, Result<(), Error>>;

    /// Waits until the handler has started on the sender's earlier bursts, and then for the handler.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let take = || self.tickets.take(self.call.key.clone());
        ready!(pin!(self.ticket.get_or_insert_with(take).wait()).poll(cx));
        if self.unready.is_none() {
            self.unready = ready!(self.call.handler.poll_ready(cx)).err();
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, burst: Waiting) -> Self::Future {
        let handler = take_ready(&mut self.call.handler);
        let handler = self.unready.take().map_or(Ok(handler), Err);
        let order = self.ticket.take().map(OrderGuard::new);
        let call = self.call.clone().run(handler, burst.parts, order);
        call.map(Ok).boxed()
    }
}

/// What one call of the handler needs.
#[derive(Clone)]
pub(super) struct Call<S> {
    pub(super) handler: S,
    pub(super) rules: Arc<Rules<Inbound>>,
    pub(super) key: String,
}

impl<S: Handler<Bytes>> Call<S> {
    async fn run(self, ready: Result<S, S::Error>, parts: Vec<Part>, order: Option<OrderGuard>) {
        // Started before the check, so that a request is either withdrawn or handled by this call.
        let start = |part: Part| (MergedCall::start(part.request.extensions().get()), part);
        let started = parts.into_iter().map(start);
        let (calls, parts): (Vec<_>, Vec<_>) =
            started.filter(|(_, part)| !part.caller.is_closed()).unzip();
        let Some(mut request) = self.merge(&parts) else {
            return;
        };
        let originals = parts.iter().map(|part| part.request.clone());
        let burst = Burst::new(originals.collect(), order);
        request.extensions_mut().insert(burst.clone());

        let call = async move { ready?.call(request).await };
        let result = after_first_poll(call, || burst.release_order()).await;
        if let Some((goes_alone, order)) = burst.take_split() {
            drop((result, calls));
            return self.run_apart(parts, goes_alone, order).await;
        }

        let status = match &result {
            _ if is_success(&result) => Ok(()),
            Ok(response) => Err(format!("the handler answered {}", response.status())),
            Err(_) => Err("the handler failed".to_owned()),
        };
        let status = status.map_err(Error::new);
        // Each call ends here, before its caller is answered.
        let succeeded = calls.into_iter().filter(|_| status.is_ok());
        succeeded.for_each(MergedCallGuard::succeed);
        let served: Served<S> = result.map(|response| response.map(ResponseBody::inner));
        let mut served = Some(Box::new(served) as Box<dyn Any + Send>);
        for part in parts.into_iter().rev() {
            let (status, served) = (status.clone(), served.take());
            // The caller may have gone.
            let _ = part.caller.send(PartResult { status, served });
        }
    }

    /// The last request, with the text of all.
    fn merge(&self, parts: &[Part]) -> Option<Request<Bytes>> {
        let last = parts.last()?;
        let mut request = last.request.clone();
        let fields = parts.iter().filter_map(|part| part.field.as_ref());
        let merged = fields
            .map(|field| as_message(&self.key, field))
            .reduce(|mut all, later| {
                (self.rules.merge)(&mut all, later);
                all
            });
        if let Some((field, merged)) = last.field.as_ref().zip(merged) {
            field.replace(&mut request, merged.text());
        }
        Some(request)
    }

    /// Makes a call for each request that goes alone, and one for all the others.
    fn run_apart(
        self,
        parts: Vec<Part>,
        goes_alone: Vec<bool>,
        order: Option<OrderGuard>,
    ) -> BoxFuture<'static, ()> {
        let (mut groups, mut together) = (Vec::<Vec<Part>>::new(), None);
        for (part, is_alone) in parts.into_iter().zip(goes_alone) {
            if is_alone {
                groups.push(vec![part]);
            } else if let Some(index) = together {
                Vec::push(&mut groups[index], part);
            } else {
                together = Some(groups.len());
                groups.push(vec![part]);
            }
        }
        let calls = groups.into_iter().map(|parts| {
            let (call, ready, order) = (
                self.clone(),
                self.handler.clone().ready_oneshot(),
                order.clone(),
            );
            async move { call.run(ready.await, parts, order).await }
        });
        join_all(calls).map(drop).boxed()
    }
}
