//! A Chunk and a Deliver written as a user would, on the public API alone.

use futures::TryStreamExt;
use tower::{ServiceExt, service_fn};
use tower_reply::{
    Delivery, Error, Inbound, Outcome, Receipts, Reply,
    message::{
        Action, BoxAnswer, BoxBot, BoxDeliverySink, BoxSink, Content, Event, FinishReason,
        PieceKind, Text,
    },
    turn::{Ending, PieceSender, PlannedPiece, TurnRun},
};

use super::{CUT_SHORT, FAILED};

/// Sends the replies of `inner` to `sink`, a paragraph at a time.
pub fn own_layers(inner: BoxAnswer, sink: BoxSink) -> BoxBot {
    let chunk = service_fn(move |delivery| chunk(delivery, sink.clone()));
    let sink = BoxDeliverySink::new(chunk);
    BoxBot::new(service_fn(move |message| {
        deliver(message, inner.clone(), sink.clone())
    }))
}

async fn chunk(delivery: Delivery, mut sink: BoxSink) -> Result<Receipts, Error> {
    let (mut sender, turn) = (PieceSender::new(&delivery), delivery.turn().clone());
    let reply = match delivery.into_content() {
        Content::Reply(reply) => reply,
        Content::Markdown(text) => Reply::text(text),
        _ => Reply::empty(),
    };
    sender.flush(&mut sink).await?;
    let Some(mut reply) = sender.rest_of(reply) else {
        return Ok(sender.into_receipts());
    };
    let (mut text, mut reason, mut sent) = (String::new(), None, Ok(()));
    // After a failed send it reads on, so that the next run has the whole reply.
    while let Some(event) = turn.unless_stopped(reply.try_next()).await {
        let has_ended = matches!(event, Ok(None));
        match event {
            Ok(Some(Event::Text(delta))) => text.push_str(&delta),
            Ok(Some(Event::Note(note))) => {
                let action = Action::Text(Text::new(note));
                sender.push(PlannedPiece::new(action, PieceKind::Tool, None));
                // Sent with what follows, so that a crash cannot cut a command's answer short.
                continue;
            }
            Ok(Some(Event::EndOfPart)) => {
                if !text.is_empty() {
                    sender.push(piece(text.split_off(0) + "\n\n"));
                }
                sender.end_part();
            }
            Ok(Some(Event::Finish(why))) => reason = Some(why),
            Ok(_) => {}
            Err(error) => return sent.and(Err(error)),
        }
        while let Some(end) = text.find("\n\n") {
            sender.push(piece(text.drain(..end + 2).collect()));
        }
        if has_ended {
            if !text.is_empty() {
                sender.push(piece(text.split_off(0)));
            }
            sender.complete(reason);
        }
        if sent.is_ok() {
            sent = sender.flush(&mut sink).await;
        }
        if has_ended {
            break;
        }
    }
    sent.map(|()| sender.into_receipts())
}

fn piece(paragraph: String) -> PlannedPiece {
    let action = Action::Text(Text::new(paragraph.trim_end()));
    PlannedPiece::new(action, PieceKind::Block, Some(paragraph))
}

async fn deliver(
    message: Inbound,
    mut inner: BoxAnswer,
    mut sink: BoxDeliverySink,
) -> Result<Outcome, Error> {
    let (mut run, delivery) = TurnRun::start(inner.ready().await?, message);
    let sent = match run.turn().unless_stopped(delivery).await {
        Some(Ok(delivery)) => sink.clone().oneshot(delivery).await,
        Some(Err(error)) => Err(error),
        None => Ok(Receipts::default()),
    };
    if run.end(sent.as_ref().err()).await? == Ending::Stopped {
        return Ok(Outcome::Cancelled);
    }
    let notice = match &sent {
        Ok(receipts) if receipts.finish_reason() != Some(FinishReason::Other) => {
            return Ok(Outcome::Answered);
        }
        Err(_) if run.turn().delivered().is_empty() => FAILED,
        _ => CUT_SHORT,
    };
    run.notify(&mut sink, notice).await?;
    sent.map(|_| Outcome::Answered)
}
