use std::{
    hash::Hash,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use futures::{TryFutureExt, future};
use tokio::{sync::Notify, time::Instant};
use tower::{Layer, Service};

use super::{
    DebounceLayer, Handling, LOG, SenderKey,
    backlog::{Burst, BurstGuard},
    window::Window,
};
use crate::{
    message::{BoxError, Error, FromOutcome, Inbound, NotReady, Overloaded},
    turn::StoppedSomething,
    util::{
        Batch, BatchFuture, BatchService, Ticket, boxed_future, catch_panic, debug_fields,
        inner_accessors, lock, ready, take_ready,
    },
};

/// The parts of an album arrive one by one, well within this of each other.
const ALBUM_WINDOW_MS: u64 = 500;

/// The service of [`DebounceLayer`].
pub struct Debounce<S, R = Inbound, K = SenderKey> {
    inner: S,
    layer: DebounceLayer<R, K>,
}

boxed_future! {
    /// The future of [`Debounce`].
    ResponseFuture<T> => Result<T, Error>
}

impl<S, R, K> Debounce<S, R, K> {
    inner_accessors!();
}

impl<S, R, K> Layer<S> for DebounceLayer<R, K> {
    type Service = Debounce<S, R, K>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        Debounce { inner, layer }
    }
}

impl<R: Send + 'static, K: Clone + Eq + Hash + Send + 'static> DebounceLayer<R, K> {
    /// Cancels the bursts that a stop applies to. The ticket keeps later requests from overtaking
    /// the stop, which would then cancel them in the layers below.
    fn cancel(&self, key: K, message: Option<&Inbound>) -> Ticket<K> {
        let backlog = lock(&self.backlog);
        let mut bursts: Vec<_> = backlog.bursts.get(&key).into_iter().flatten().collect();
        let chat = message.map(Inbound::address);
        // An owner may stop anyone in a group. That is rare, so it can afford to look at every key.
        if message.is_some_and(|message| message.is_group() && message.is_from_owner()) {
            let all = backlog.bursts.values().flatten();
            bursts.extend(all.filter(|burst| burst.chat.as_ref() == chat));
        }
        bursts.iter().for_each(|burst| burst.cancel());
        if !bursts.is_empty() {
            tracing::debug!(target: LOG, chat = chat.map(display), "cancelled the waiting messages");
            if let Some(message) = message {
                message.turn().insert(StoppedSomething);
            }
        }
        backlog.order.take(key)
    }

    /// Whether nothing of `key` waits, and the backlog has room.
    fn is_idle(&self, key: &K) -> bool {
        let backlog = lock(&self.backlog);
        backlog.messages < self.rules.config.max_backlog && backlog.order.is_free(key)
    }

    /// Adds a request to the open burst of its key, or starts a burst. Without `hold`, the request
    /// ends the open burst, and its own is over at once.
    fn enqueue<S: BatchService<R> + Clone>(
        &self,
        inner: &S,
        key: K,
        mut request: R,
        hold: bool,
    ) -> Result<BatchFuture<R, S::Response>, Overloaded> {
        let rules = self.rules.clone();
        let (bytes, shape) = (rules.size(&request), (rules.shape)(&request));
        let message = (rules.message)(&request);
        let turn = message.map(|message| message.turn().clone());
        let chat = message.map(|message| message.address().clone());
        let (mut config, now) = (rules.config.clone(), Instant::now());
        let in_album = message.is_some_and(Inbound::is_in_album);
        if in_album {
            config.window_ms = config.window_ms.max(ALBUM_WINDOW_MS);
        }
        let backlog = &mut *lock(&self.backlog);
        if backlog.messages >= config.max_backlog {
            let full = Overloaded::new("the debounce backlog", config.max_backlog);
            tracing::debug!(target: LOG, chat = chat.map(display), "refused: {full}");
            return Err(full);
        }
        backlog.messages += 1;

        let bursts = backlog.bursts.entry(key.clone()).or_default();
        if let Some(burst) = bursts.last_mut() {
            if hold && burst.shape == shape && burst.window.admits(&config, bytes, now) {
                match burst.batch.join(request, inner.clone()) {
                    Ok(future) => {
                        burst.turn = turn;
                        burst.window.add(&config, bytes, now);
                        if burst.window.closes_at(now).is_none() {
                            burst.closed.notify_one();
                        }
                        let messages = burst.window.messages;
                        tracing::debug!(target: LOG, chat = chat.map(display), messages, "merged into a burst");
                        return Ok(future);
                    }
                    Err(returned) => request = returned,
                }
            }
            burst.window.close();
            burst.closed.notify_one();
        }

        let mut window = Window::open(&config, bytes, now);
        // A directive in an album's caption is for all of its parts.
        if !hold && !in_album {
            window.close();
        }
        if window.closes_at(now).is_some() {
            let window = format_args!("{}ms", config.window_ms);
            tracing::debug!(target: LOG, chat = chat.as_ref().map(display), %window, "held");
        }
        let (ticket, closed) = (backlog.order.take(key.clone()), Arc::new(Notify::new()));
        let guard = BurstGuard {
            backlog: self.backlog.clone(),
            key,
            closed: closed.clone(),
        };
        let (gate, message) = (guard.wait(ticket), rules.message);
        let merge = move |all: &mut R, later| (rules.merge)(all, later);
        let (batch, future) = Batch::start(request, inner.clone(), gate, merge, message, drop);
        bursts.push(Burst {
            batch,
            window,
            closed,
            shape,
            turn,
            chat,
        });
        Ok(future)
    }
}

impl<S, R, K> Service<R> for Debounce<S, R, K>
where
    S: Service<R, Response: FromOutcome + Send, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
    R: Send + 'static,
    K: Clone + Eq + Hash + Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        let Self { inner, layer } = self;
        let (handling, key) = (layer.rules.handling(&request), (layer.key)(&request));
        let message = (layer.rules.message)(&request);
        // The caller of a send must learn if the queue below has no room for it.
        if let Some(message) = message.filter(|message| !message.is_send()) {
            message.turn().acknowledge();
        }
        let chat = message.map(|message| tracing::field::display(message.address()));
        if matches!(handling, Handling::Pass | Handling::Cancel) {
            let ticket = (handling == Handling::Cancel).then(|| layer.cancel(key, message));
            tracing::debug!(target: LOG, chat, "passed ahead of any burst");
            let mut inner = inner.clone();
            return ResponseFuture::new(async move {
                ready(&mut inner).await.map_err(NotReady::wrap)?;
                let call = inner.call(request);
                drop(ticket);
                call.await.map_err(Error::new)
            });
        }

        let hold = handling == Handling::Hold;
        let has_window =
            (hold && layer.rules.config.window_ms > 0) || message.is_some_and(Inbound::is_in_album);
        // A request that has nothing to wait for needs no burst, and no clone of the service.
        if !has_window && layer.is_idle(&key) {
            match inner.poll_ready(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(())) => {
                    tracing::debug!(target: LOG, chat, messages = 1, waited = %"0ms", "passed");
                    return ResponseFuture::new(catch_panic(
                        inner.call(request).map_err(Error::new),
                    ));
                }
                Poll::Ready(Err(error)) => {
                    drop(take_ready(inner));
                    return ResponseFuture::new(future::err(NotReady::wrap(Error::new(error))));
                }
                // Gives up its place in the queue for a permit, since a clone will do the waiting.
                Poll::Pending => drop(take_ready(inner)),
            }
        }
        match layer.enqueue(inner, key, request, hold) {
            Ok(future) => ResponseFuture::new(future),
            Err(full) => ResponseFuture::new(future::err(Error::new(full))),
        }
    }
}

impl<S: Clone, R, K> Clone for Debounce<S, R, K> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

debug_fields!(Debounce<S: Debug, R, K>, inner, layer);
