//! Sends the rest of a reply that an earlier run cut and recorded.

use std::{pin::pin, sync::Arc};

use tower::Service;

use super::{
    edit_stream::is_refusal_to_edit,
    stamp::{OutboundBuilder, Posted},
};
use crate::{
    message::{BoxError, Error, FinishReason, Outbound, Receipt, Receipts},
    turn::{Journal, Transcript, while_leased},
    util::{Quotable, Secrets, ready},
};

pub(super) async fn send_rest<S>(
    mut sink: S,
    mut stamp: OutboundBuilder,
    journal: Arc<Journal>,
) -> Result<Receipts, Error>
where
    S: Service<Outbound, Response = Receipt, Error: Into<BoxError>>,
{
    let (turn, mut receipts) = (stamp.turn().clone(), Vec::new());
    turn.mark_visible();
    while let Some(readiness) = turn.unless_stopped(ready(&mut sink)).await {
        readiness.inspect_err(|error| journal.send_failed(error))?;
        let Some(request) = journal.update(|rest| next(rest, &mut stamp)).flatten() else {
            break;
        };
        journal.commit().await?;
        let is_edit = !request.kind().keeps_order();
        let words = Secrets::default().with_words(Quotable::Piece(request.clone().into()));
        let call = pin!(async { sink.call(request).await.map_err(Error::new) });
        match while_leased(Some(journal.clone()), call).await {
            Ok(receipt) => {
                let source = journal.update(|rest| {
                    let source = rest.current.as_ref().and_then(|piece| piece.source.clone());
                    rest.arrived(&receipt);
                    source
                });
                turn.record_delivered(&source.flatten().unwrap_or_default());
                receipts.extend((!is_edit).then_some(receipt));
            }
            Err(_) if turn.is_stopped() => break,
            // The text still has to arrive, as a message of its own.
            Err(error) if is_edit && is_refusal_to_edit(error.find()) => {
                journal.update(|rest| rest.draft = None);
            }
            Err(error) => {
                journal.send_failed(&error);
                return Err(words.redact(error));
            }
        }
    }
    let reason = journal.read(|record| match record.transcript.as_ref()? {
        rest if rest.at_token_limit => Some(FinishReason::Length),
        rest => rest.ended_early.then_some(FinishReason::Other),
    });
    Ok(Receipts::from(receipts).with_finish_reason(reason))
}

/// The request for the first piece without a receipt. It is never batched with later ones, since
/// the platform may know its key already.
fn next(rest: &mut Transcript, stamp: &mut OutboundBuilder) -> Option<Outbound> {
    let piece = rest.current.take().or_else(|| rest.waiting.pop_front())?;
    let (action, kind) = (piece.action.clone(), piece.kind);
    (rest.current, rest.may_have_arrived) = (Some(piece), true);
    stamp.go_on(rest.delivery_id.clone(), rest.posted);
    Some(match rest.edit() {
        Some((message_id, text)) => {
            let draft = Posted {
                message_id: message_id.clone(),
                index: rest.posted.saturating_sub(1),
            };
            stamp.edit(&draft, text.clone())
        }
        None => stamp.post(action, kind),
    })
}
