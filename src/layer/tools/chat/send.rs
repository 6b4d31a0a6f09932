//! Makes a chat tool's one request.

use std::{pin::pin, sync::Arc};

use futures::future::{self, Either};
use tokio::sync::Mutex;
use tower::ServiceExt;

use crate::{
    layer::tools::LOG,
    message::{BoxDeliverySink, Delivery, Error, SendError},
    turn::{Turn, while_leased},
};

/// How many sends a turn has made. Its lock keeps those of one round in order.
#[derive(Clone, Default)]
struct Sends(Arc<Mutex<usize>>);

/// Why a chat tool failed, in words for the model.
pub(super) enum Failure {
    NotSent(String),
    MayHaveArrived(&'static str),
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self::NotSent(reason)
    }
}

/// Sends `delivery` for `turn`.
pub(super) async fn send(
    sink: BoxDeliverySink,
    delivery: Delivery,
    turn: &Turn,
    max_sends: usize,
) -> Result<(), Failure> {
    let Sends(sends) = turn.update(|sends: &mut Sends| sends.clone());
    let mut sends = sends.lock().await;
    if *sends >= max_sends {
        return Err(Failure::NotSent(format!(
            "Not sent: a turn can send only {max_sends} such things. Say the rest in words."
        )));
    }
    *sends += 1;
    turn.parts_sent().await;
    if turn.is_stopped() {
        return Err(Failure::NotSent("Not sent: the turn was stopped.".into()));
    }

    // The turn's journal, and its record of what the chat saw, are about the reply alone.
    let own_turn = Turn::new();
    own_turn.insert(turn.lines());
    let request = pin!(sink.oneshot(delivery.with_turn(own_turn.clone())));
    match future::select(turn.stopped(), while_leased(turn.journal(), request)).await {
        Either::Right((Ok(_), _)) => {
            turn.mark_shown_by_tool();
            Ok(())
        }
        Either::Right((Err(error), _)) => Err(explain(&error)),
        Either::Left(((), request)) => {
            own_turn.stop();
            _ = request.await;
            Err(Failure::MayHaveArrived(
                "the turn was stopped, and it may have arrived.",
            ))
        }
    }
}

fn explain(error: &Error) -> Failure {
    let failure = error.find::<SendError>();
    // A platform's words may quote the request, so they stay out of the log.
    let kind = failure.map(|it| tracing::field::debug(it.kind()));
    tracing::warn!(target: LOG, kind, "a chat tool could not send");
    match failure {
        Some(refusal) if refusal.is_refusal() => {
            Failure::NotSent(format!("The platform refused it: {refusal}"))
        }
        Some(failure) if !failure.is_outcome_unknown() => Failure::NotSent(
            "Not sent: the platform is not taking it now. Do not try again in this turn.".into(),
        ),
        _ => Failure::MayHaveArrived(
            "the platform did not confirm it, and it may have arrived. Do not repeat it.",
        ),
    }
}
