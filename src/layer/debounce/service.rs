use std::{
    any::Any,
    hash::Hash,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;
use tower::Service;

use super::{
    DebounceLayer, Handling, LOG, SenderKey,
    backlog::{Burst, Listing, Timer},
    window::Window,
};
use crate::{
    message::{BoxError, Error, FromOutcome, Inbound, Overloaded},
    turn::StoppedSomething,
    util::{
        Batch, Membership, Millis, Ticket, boxed_future, debug_fields, inner_accessors, lock, ready,
    },
};

/// The parts of an album arrive one by one, well within this of each other.
const ALBUM_WINDOW: Duration = Duration::from_millis(500);

/// The service of [`DebounceLayer`].
pub struct Debounce<S, R = Inbound, K = SenderKey> {
    pub(super) inner: S,
    pub(super) layer: DebounceLayer<R, K>,
}

boxed_future! {
    /// The future of [`Debounce`].
    ResponseFuture<T> => Result<T, Error>
}

impl<S, R, K> Debounce<S, R, K> {
    inner_accessors!();
}

impl<S, R, K> Debounce<S, R, K>
where
    S: Service<R, Response: Send + 'static, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
    R: Send + 'static,
    K: Clone + Eq + Hash + Send + 'static,
{
    /// The ticket keeps later requests from getting ahead, where the cancel would reach them too.
    fn cancel(&self, request: &mut R) -> Ticket<K> {
        let key = (self.layer.key)(request);
        let backlog = lock(&self.layer.backlog);
        let message = (request as &mut dyn Any).downcast_mut::<Inbound>();
        // An owner may stop anyone in a group. That is rare, so it can afford to look at every key.
        let group = message
            .as_deref()
            .filter(|message| message.is_group() && message.is_from_owner());
        let of_group = group.iter().flat_map(|message| {
            let all = backlog.bursts.values().flatten();
            all.filter(|burst| burst.chat.as_ref() == Some(message.address()))
        });
        let mut stopped_any = false;
        for burst in backlog
            .bursts
            .get(&key)
            .into_iter()
            .flatten()
            .chain(of_group)
        {
            burst.cancel();
            stopped_any = true;
        }
        if stopped_any {
            let chat = message.as_deref().map(Inbound::address);
            tracing::debug!(target: LOG, chat = chat.map(display), "cancelled the waiting messages");
        }
        if let Some(message) = message.filter(|_| stopped_any) {
            message.turn().insert(StoppedSomething);
        }
        backlog.order.take(key)
    }

    /// Puts a request in line. One that is not held makes a burst of its own that is over at once.
    fn enqueue(
        &self,
        mut request: R,
        hold: bool,
    ) -> Result<Membership<R, S::Response>, Overloaded> {
        let rules = &self.layer.rules;
        let (key, bytes, now) = (
            (self.layer.key)(&request),
            (rules.size)(&request),
            Instant::now(),
        );
        let shape = (rules.shape)(&request);
        let message = (&request as &dyn Any).downcast_ref::<Inbound>();
        let turn = message.map(|message| message.turn().clone());
        let chat = message.map(|message| message.address().clone());
        let mut limits = rules.limits;
        let in_album = message.is_some_and(Inbound::is_in_album);
        if in_album {
            limits.window = limits.window.max(ALBUM_WINDOW);
        }
        let backlog = &mut *lock(&self.layer.backlog);
        if backlog.messages >= rules.max_backlog {
            let full = Overloaded::new("the debounce backlog", rules.max_backlog);
            tracing::debug!(target: LOG, chat = chat.map(display), "refused: {full}");
            return Err(full);
        }
        backlog.messages += 1;

        let bursts = backlog.bursts.entry(key.clone()).or_default();
        if let Some(burst) = bursts.last_mut() {
            if hold
                && burst.shape == shape
                && burst
                    .timer
                    .update(now, |window| window.admits(&limits, bytes, now))
            {
                match burst.batch.join(request, self.inner.clone()) {
                    Ok(membership) => {
                        burst.messages += 1;
                        burst.turn = turn;
                        burst
                            .timer
                            .update(now, |window| window.add(&limits, bytes, now));
                        tracing::debug!(
                            target: LOG,
                            chat = chat.map(display),
                            messages = burst.messages,
                            "merged into a burst"
                        );
                        return Ok(membership);
                    }
                    Err(returned) => request = returned,
                }
            }
            burst.timer.update(now, Window::close);
        }

        let mut window = Window::open(&limits, bytes, now);
        // A directive in an album's caption is for all of its parts.
        if !hold && !in_album {
            window.close();
        }
        if window.closes_at(now).is_some() {
            let chat = chat.as_ref();
            tracing::debug!(target: LOG, chat = chat.map(display), window = %Millis(limits.window), "held");
        }
        let timer = Timer::new(window);
        let mut ticket = backlog.order.take(key.clone());
        let listing = Listing {
            backlog: self.layer.backlog.clone(),
            key,
            timer: timer.clone(),
        };
        let gate = async move {
            listing.window_closed().await;
            ticket.wait().await;
            listing.log_release();
            (listing, ticket)
        };
        let merge = rules.merge.clone();
        let (batch, membership) = Batch::start(
            request,
            self.inner.clone(),
            gate,
            move |all, later| merge(all, later),
            drop,
        );
        bursts.push(Burst {
            batch,
            timer,
            messages: 1,
            shape,
            turn,
            chat,
        });
        Ok(membership)
    }
}

impl<S, R, K> Service<R> for Debounce<S, R, K>
where
    S: Service<
            R,
            Response: FromOutcome + Send + 'static,
            Error: Into<BoxError>,
            Future: Send + 'static,
        > + Clone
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

    fn call(&mut self, mut request: R) -> Self::Future {
        let handling = self.layer.handling(&request);
        if matches!(handling, Handling::Hold | Handling::Flush) {
            return match self.enqueue(request, handling == Handling::Hold) {
                Ok(membership) => ResponseFuture::new(membership),
                Err(full) => ResponseFuture::new(async { Err(Error::new(full)) }),
            };
        }
        let ticket = (handling == Handling::Cancel).then(|| self.cancel(&mut request));
        let message = (&request as &dyn Any).downcast_ref::<Inbound>();
        tracing::debug!(
            target: LOG,
            chat = message.map(|message| display(message.address())),
            "passed ahead of any burst"
        );
        let mut inner = self.inner.clone();
        ResponseFuture::new(async move {
            ready(&mut inner).await?;
            let call = inner.call(request);
            drop(ticket);
            call.await.map_err(Error::new)
        })
    }
}

impl<S: Clone, R, K> Clone for Debounce<S, R, K> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            layer: self.layer.clone(),
        }
    }
}

debug_fields!(Debounce<S: Debug, R, K>, inner, layer);
