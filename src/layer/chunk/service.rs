use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    Streaming, edit_stream::EditStream, event_router::EventRouter, plan::Plan, reader::Reader,
    sender::Sender, settings::Settings,
};
use crate::{
    message::{
        Action, BoxError, Content, Delivery, Error, Outbound, OutboundBuilder, Receipt, Receipts,
    },
    turn::PieceSender,
    util::{boxed_future, inner_accessors, take_ready},
};

/// With streaming off, a reply longer than this starts to go out before it is complete.
const LONGEST_HELD_REPLY: usize = 1 << 20;

/// The service of [`ChunkLayer`](super::ChunkLayer).
#[derive(Clone, Debug)]
pub struct Chunk<S> {
    pub(super) inner: S,
    pub(super) config: Arc<Settings>,
}

boxed_future! {
    /// The future of [`Chunk`].
    ResponseFuture => Result<Receipts, Error>
}

impl<S> Chunk<S> {
    inner_accessors!();
}

impl<S> Service<Delivery> for Chunk<S>
where
    S: Service<Outbound, Response = Receipt, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Receipts;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, delivery: Delivery) -> ResponseFuture {
        let config = &self.config;
        let streaming = match delivery.content() {
            Content::Reply(_) if delivery.turn().is_resumed() => {
                let (mut rest, mut sink) =
                    (PieceSender::new(&delivery), take_ready(&mut self.inner));
                return ResponseFuture::new(async move {
                    rest.flush(&mut sink).await?;
                    Ok(rest.into_receipts())
                });
            }
            Content::Reply(_) => config.streaming(),
            _ => Streaming::Off,
        };
        let requests =
            OutboundBuilder::new(&delivery).with_paced_blocks(streaming != Streaming::Edit);
        let (reply, markdown) = match delivery.into_content() {
            Content::Action(action) => return self.pass_on(action, &requests),
            Content::Reply(reply) => (Some(reply), None),
            Content::Markdown(markdown) => (None, Some(markdown)),
        };
        let mut plan = match Plan::new(config.clone(), streaming, requests.turn()) {
            Ok(plan) => plan,
            Err(error) => return ResponseFuture::new(async { Err(Error::new(error)) }),
        };
        if let Some(markdown) = markdown {
            plan.push_verbatim(&markdown);
            plan.finish();
        }
        let hold = streaming == Streaming::Off;
        let read_ahead = config
            .read_ahead
            .max(if hold { LONGEST_HELD_REPLY } else { 0 });
        let router = EventRouter::new(config, requests.turn(), plan);
        let reader = Reader::new(reply, router, requests.turn().clone(), read_ahead);
        let edits = config
            .format
            .edit_interval()
            .filter(|_| streaming == Streaming::Edit);

        let mut sender = Sender::new(take_ready(&mut self.inner), reader, requests);
        sender.give_up_readiness();
        ResponseFuture::new(async move {
            let sent = match edits {
                // Boxed, so that the other modes do not carry room for it.
                Some(interval) => Box::pin(EditStream::new(interval).send_all(&mut sender)).await,
                None => sender.post_all(hold).await,
            };
            sender.conclude(sent).await
        })
    }
}

impl<S> Chunk<S>
where
    S: Service<Outbound, Response = Receipt, Error: Into<BoxError>, Future: Send + 'static>,
{
    fn pass_on(&mut self, action: Action, requests: &OutboundBuilder) -> ResponseFuture {
        if requests.turn().is_stopped() {
            return ResponseFuture::new(async { Ok(Receipts::default()) });
        }
        if action != Action::Typing {
            requests.turn().mark_visible();
        }
        let call = self.inner.call(requests.only(action));
        ResponseFuture::new(async { Ok(vec![call.await.map_err(Error::new)?].into()) })
    }
}
