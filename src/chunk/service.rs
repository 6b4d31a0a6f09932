use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    Streaming,
    layer::Config,
    reader::Reader,
    sender::{Sender, Stamp},
    shaper::Shaper,
};
use crate::{
    message::{Action, BoxError, Content, Delivery, Error, Outbound, Receipt, Receipts},
    util::{boxed_future, inner_accessors, take_ready},
};

/// With streaming off, a reply longer than this starts to go out before it is complete.
const LONGEST_HELD_REPLY: usize = 1 << 20;

/// The service of [`ChunkLayer`](super::ChunkLayer).
#[derive(Clone, Debug)]
pub struct Chunk<S> {
    pub(super) inner: S,
    pub(super) config: Arc<Config>,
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
        let stamp = Stamp {
            address: delivery.address().clone(),
            delivery_id: delivery
                .id()
                .map_or_else(Outbound::random_delivery_id, Into::into),
            reply_to: delivery.reply_to().map(Into::into),
            turn: delivery.turn().clone(),
        };
        let (reply, markdown) = match delivery.into_content() {
            Content::Action(action) => return self.pass_on(action, stamp),
            Content::Reply(reply) => (Some(reply), None),
            Content::Markdown(markdown) => (None, Some(markdown)),
        };
        let streaming = if reply.is_some() {
            self.config.streaming()
        } else {
            Streaming::Off
        };
        let mut shaper = match Shaper::new(self.config.clone(), streaming, stamp.turn.clone()) {
            Ok(shaper) => shaper,
            Err(error) => return ResponseFuture::new(async { Err(Error::new(error)) }),
        };
        if let Some(markdown) = markdown {
            shaper.feed_verbatim(&markdown);
            shaper.finish();
        }
        let held = if streaming == Streaming::Off {
            LONGEST_HELD_REPLY
        } else {
            0
        };
        let reader = Reader::new(
            reply,
            shaper,
            stamp.turn.clone(),
            self.config.read_ahead.max(held),
        );

        // A reservation held while the model writes would hold up other chats.
        drop(take_ready(&mut self.inner));
        ResponseFuture::new(
            Sender::new(self.inner.clone(), reader, stamp, streaming, &self.config).run(),
        )
    }
}

impl<S> Chunk<S>
where
    S: Service<Outbound, Response = Receipt, Error: Into<BoxError>, Future: Send + 'static>,
{
    fn pass_on(&mut self, action: Action, stamp: Stamp) -> ResponseFuture {
        if stamp.turn.is_stopped() {
            return ResponseFuture::new(async { Ok(Receipts::default()) });
        }
        if action != Action::Typing {
            stamp.turn.mark_visible();
        }
        let mut request = stamp.outbound(action);
        if let Some(quoted) = stamp.reply_to {
            request = request.with_reply_to(quoted);
        }
        let call = self.inner.call(request);
        ResponseFuture::new(async { Ok(vec![call.await.map_err(Error::new)?].into()) })
    }
}
