use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures::TryFutureExt;
use tower::Service;

use super::{
    Streaming,
    edit_stream::EditStream,
    plan::Plan,
    reader::Reader,
    sender::{Sender, Sink},
    settings::Settings,
};
use crate::{
    chunker::ChunkError,
    message::{
        Action, BoxError, Content, Delivery, Error, Outbound, OutboundBuilder, Receipt, Receipts,
        Reply,
    },
    turn::{PieceSender, Presentation, Turn},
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
            Content::Reply(_) => settings.streaming(),
            _ => Streaming::Off,
        };
        let requests =
            OutboundBuilder::new(&delivery).with_paced_blocks(streaming != Streaming::Edit);
        let turn = delivery.turn();
        let earlier =
            (turn.is_resumed() || turn.is_continued()).then(|| PieceSender::new(&delivery));
        let earlier = earlier.filter(PieceSender::is_resumed);
        let reader = match (delivery.into_content(), earlier) {
            (Content::Action(_), _) if requests.turn().is_stopped() => {
                return ResponseFuture::new(async { Ok(Receipts::default()) });
            }
            (Content::Action(action), _) => {
                if action != Action::Typing {
                    requests.turn().mark_visible();
                }
                let call = self.inner.call(requests.only(action));
                return ResponseFuture::new(call.map_ok(|it| vec![it].into()).map_err(Error::new));
            }
            (Content::Reply(reply), Some(earlier)) => {
                let sink = take_ready(&mut self.inner);
                return ResponseFuture::new(go_on(
                    settings.clone(),
                    sink,
                    earlier,
                    reply,
                    requests,
                ));
            }
            (Content::Reply(reply), None) => read_reply(settings, reply, &requests),
            (Content::Markdown(text), _) => read_markdown(settings, &text, requests.turn()),
        };
        let mut sender = match reader {
            Ok(reader) => Sender::new(take_ready(&mut self.inner), reader, requests),
            Err(error) => return ResponseFuture::new(async { Err(Error::new(error)) }),
        };
        sender.give_up_readiness();
        ResponseFuture::new(async move { send_all(&mut sender).await })
    }
}

fn read_reply(
    settings: &Arc<Settings>,
    reply: Reply,
    requests: &OutboundBuilder,
) -> Result<Reader, ChunkError> {
    let (streaming, turn) = (settings.streaming(), requests.turn());
    let mut plan = Plan::new(settings.clone(), streaming, settings.max_messages(), turn)?;
    plan.has_buttons = settings.format.has_buttons_in(requests.address().chat());
    // A text that is whole already is stored whole, so that no crash cuts it short.
    let is_verbatim = turn.get().is_some_and(|it: Presentation| it.is_verbatim);
    let read_ahead = match streaming == Streaming::Off || is_verbatim {
        true => settings.read_ahead.max(LONGEST_HELD_REPLY),
        false => settings.read_ahead,
    };
    Ok(Reader::new(Some(reply), plan, turn.clone(), read_ahead))
}

fn read_markdown(settings: &Arc<Settings>, text: &str, turn: &Turn) -> Result<Reader, ChunkError> {
    // A complete text has an end, so only a platform's own cap applies.
    let max_messages = settings.format.max_messages().unwrap_or(usize::MAX);
    let mut plan = Plan::new(settings.clone(), Streaming::Off, max_messages, turn)?;
    plan.answer.push_verbatim(text);
    plan.finish();
    Ok(Reader::new(None, plan, turn.clone(), settings.read_ahead))
}

/// Sends the pieces that earlier runs have left, and then what is left of the reply, if anything.
async fn go_on(
    settings: Arc<Settings>,
    mut sink: impl Sink,
    mut earlier: PieceSender,
    reply: Reply,
    mut requests: OutboundBuilder,
) -> Result<Receipts, Error> {
    earlier.flush(&mut sink).await?;
    let sent = earlier.transcript();
    let Some((rest, id)) = earlier.rest_of(reply).zip(sent.delivery_id.clone()) else {
        return Ok(earlier.into_receipts());
    };
    requests.resume(id, sent.posted);
    let mut reader = read_reply(&settings, rest, &requests).map_err(Error::new)?;
    reader.plan.resume(sent.messages);
    let mut sender = Sender::new(sink, reader, requests);
    sender.receipts = earlier.into_receipts().sent().to_vec();
    sender.give_up_readiness();
    send_all(&mut sender).await
}

async fn send_all(sender: &mut Sender<impl Sink>) -> Result<Receipts, Error> {
    let plan = &sender.reader.plan;
    let sent = match (plan.streaming, plan.settings.format.edit_interval()) {
        // Boxed, so that the other modes do not carry room for it.
        (Streaming::Edit, Some(interval)) => {
            Box::pin(EditStream::new(interval).send_all(sender)).await
        }
        (streaming, _) => sender.post_all(streaming == Streaming::Off).await,
    };
    sender.conclude(sent).await
}
