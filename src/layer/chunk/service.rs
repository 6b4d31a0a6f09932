use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures::TryFutureExt;
use tower::Service;

use super::{
    Streaming, edit_stream::EditStream, plan::Plan, reader::Reader, sender::Sender,
    settings::Settings,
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
    pub(super) settings: Arc<Settings>,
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
        let settings = &self.settings;
        let streaming = match delivery.content() {
            Content::Reply(_) if delivery.turn().is_resumed() => {
                let (mut rest, mut sink) =
                    (PieceSender::new(&delivery), take_ready(&mut self.inner));
                return ResponseFuture::new(async move {
                    rest.flush(&mut sink).await?;
                    Ok(rest.into_receipts())
                });
            }
            Content::Reply(_) => settings.streaming(),
            _ => Streaming::Off,
        };
        let requests =
            OutboundBuilder::new(&delivery).with_paced_blocks(streaming != Streaming::Edit);
        let (reply, markdown) = match delivery.into_content() {
            Content::Action(_) if requests.turn().is_stopped() => {
                return ResponseFuture::new(async { Ok(Receipts::default()) });
            }
            Content::Action(action) => {
                if action != Action::Typing {
                    requests.turn().mark_visible();
                }
                let call = self.inner.call(requests.only(action));
                return ResponseFuture::new(call.map_ok(|it| vec![it].into()).map_err(Error::new));
            }
            Content::Reply(reply) => (Some(reply), None),
            Content::Markdown(markdown) => (None, Some(markdown)),
        };
        let max_messages = match reply {
            Some(_) => settings.max_messages(),
            // A complete text has an end, so only a platform's own cap applies.
            None => settings.format.max_messages().unwrap_or(usize::MAX),
        };
        let mut plan = match Plan::new(settings.clone(), streaming, max_messages, requests.turn()) {
            Ok(plan) => plan,
            Err(error) => return ResponseFuture::new(async { Err(Error::new(error)) }),
        };
        if let Some(markdown) = markdown {
            plan.answer.push_verbatim(&markdown);
            plan.finish();
        }
        let hold = streaming == Streaming::Off;
        let read_ahead = settings
            .read_ahead
            .max(if hold { LONGEST_HELD_REPLY } else { 0 });
        let reader = Reader::new(reply, plan, requests.turn().clone(), read_ahead);
        let interval = settings.format.edit_interval();

        let mut sender = Sender::new(take_ready(&mut self.inner), reader, requests);
        sender.give_up_readiness();
        ResponseFuture::new(async move {
            let sent = match interval.filter(|_| streaming == Streaming::Edit) {
                // Boxed, so that the other modes do not carry room for it.
                Some(interval) => Box::pin(EditStream::new(interval).send_all(&mut sender)).await,
                None => sender.post_all(hold).await,
            };
            sender.conclude(sent).await
        })
    }
}
