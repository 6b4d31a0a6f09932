use std::{
    task::{Context, Poll},
    time::Duration,
};

use futures::future::{self, Either};
use tower::{Service, service_fn};
use tracing::Instrument;

use super::{
    LOG,
    output::Output,
    welcome::{self, LinkWelcome},
};
use crate::{
    message::{BoxError, Delivery, Error, Event, Inbound, InboundKind, Outcome, Receipts, Reply},
    turn::TurnRun,
    util::{boxed_future, inner_accessors, take_ready},
};

/// Most commands are answered at once, and need no typing sign.
const TYPING_DELAY_FOR_COMMANDS: Duration = Duration::from_secs(1);

/// The service of [`DeliverLayer`](super::DeliverLayer).
#[derive(Clone, Debug)]
pub struct Deliver<S, K> {
    pub(super) inner: S,
    pub(super) output: Output<K>,
}

boxed_future! {
    /// The future of [`Deliver`].
    ResponseFuture => Result<Outcome, Error>
}

impl<S, K> Deliver<S, K> {
    inner_accessors!();
}

impl<S, K> Service<Inbound> for Deliver<S, K>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
    K: Service<Delivery, Response = Receipts, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = Outcome;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, message: Inbound) -> ResponseFuture {
        if message.turn().is_stopped() {
            return ResponseFuture::new(async { Ok(Outcome::Cancelled) });
        }
        message.turn().add_lines(&self.output.lines);
        if let InboundKind::Notice(notice) = message.kind() {
            message.turn().acknowledge();
            // Readiness is a reservation, which must not be held through the send.
            drop(take_ready(&mut self.inner));
            let (output, address) = (self.output.clone(), message.address().clone());
            return ResponseFuture::new(output.tell(address, *notice, message.turn().lines()));
        }
        let welcome = welcome::for_follower(&message);
        if !message.expects_reply() && !message.is_send() && welcome.is_none() {
            message.turn().acknowledge();
            let call = self.inner.call(message);
            return ResponseFuture::new(async {
                call.await
                    .map(|_unread| Outcome::Silent)
                    .map_err(Error::new)
            });
        }
        let span =
            tracing::info_span!(target: LOG, "turn", chat = %message.address(), id = message.id());
        if message.is_send() {
            let is_text = !message.asks_model();
            let (run, delivery) = span.in_scope(|| TurnRun::start(&mut self.inner, message));
            let send = self.output.clone().send_unasked(run, delivery, is_text);
            return ResponseFuture::new(send.instrument(span));
        }
        let typing_delay = if message.is_talk() {
            Duration::ZERO
        } else {
            TYPING_DELAY_FOR_COMMANDS
        };
        let (output, address) = (self.output.clone(), message.address().clone());
        let link_welcome = LinkWelcome::of(&message);
        let (run, delivery) = span.in_scope(|| match welcome {
            // As a turn, so that a redelivery or a crash does not have it sent twice.
            Some(welcome) => {
                drop(take_ready(&mut self.inner));
                let mut greet = service_fn(move |_: Inbound| {
                    future::ok::<_, Error>(Reply::from_events([Event::Note(welcome.clone())]))
                });
                let (run, delivery) = TurnRun::start(&mut greet, message);
                (run, Either::Left(delivery))
            }
            None => {
                let (run, delivery) = TurnRun::start(&mut self.inner, message);
                (run, Either::Right(delivery))
            }
        });
        // Boxed, so that a turn does not keep room for it while its reply streams.
        let delivery = Box::pin(delivery);
        let turn = output.run(run, link_welcome, delivery, address, typing_delay);
        ResponseFuture::new(turn.instrument(span))
    }
}
