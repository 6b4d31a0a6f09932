//! The welcome for a new follower, and for somebody who comes by a link.

use std::{pin::pin, sync::Arc};

use tower::Service;

use super::LOG;
use crate::{
    message::{
        Address, BoxError, Delivery, Error, Inbound, InboundKind, Intent, SendError,
        common_lines::WELCOME,
    },
    turn::{Turn, while_leased},
    util::{call_ready, catch_panic},
};

const CHECKPOINT: &str = "welcome";
const MAY_HAVE_ARRIVED: &str = "sent";

/// The whole reply to `message`, if it tells of a new follower.
pub(super) fn for_follower(message: &Inbound) -> Option<String> {
    let is_follower = *message.kind() == InboundKind::Followed;
    is_follower.then(|| text(message.turn())).flatten()
}

/// The default greeting is left out: a platform has its own for a follower, and the model answers a link.
fn text(turn: &Turn) -> Option<String> {
    let text = turn.lines().reworded(&WELCOME, &[]);
    text.filter(|text| !text.is_empty())
}

/// The welcome that comes before the model's answer to a link's payload.
///
/// It is no part of the reply, so the turn can still fail over, and wait for a model that is down.
pub(super) struct LinkWelcome {
    text: String,
    id: Option<Arc<str>>,
}

impl LinkWelcome {
    /// `None` if `message` needs none, or an earlier run may have sent it.
    pub(super) fn of(message: &Inbound) -> Option<Box<Self>> {
        let turn = message.turn();
        if message.intent() != Intent::Start
            || turn.is_resumed()
            || turn.is_continued()
            || (turn.checkpoint(CHECKPOINT)).is_some_and(|state| state == MAY_HAVE_ARRIVED)
        {
            return None;
        }
        let id = message.delivery_id();
        Some(Box::new(Self {
            text: text(turn)?,
            id: id.map(|id| format!("{id}/welcome").into()),
        }))
    }

    /// Fails only if an inbox will run the message again. Any other failure is logged, since the
    /// answer matters more.
    pub(super) async fn send<K>(self, sink: &mut K, to: Address, turn: &Turn) -> Result<(), Error>
    where
        K: Service<Delivery, Error: Into<BoxError>>,
    {
        match self.send_once(sink, to, turn).await {
            Err(error) if turn.will_retry(&error) => return Err(error),
            Err(error) => {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "could not send the welcome");
            }
            Ok(()) => {}
        }
        Ok(())
    }

    async fn send_once<K>(self, sink: &mut K, to: Address, turn: &Turn) -> Result<(), Error>
    where
        K: Service<Delivery, Error: Into<BoxError>>,
    {
        let mut delivery = Delivery::markdown(to, self.text).with_lines(&turn.lines());
        if let Some(id) = self.id {
            delivery = delivery.with_id(id);
        }
        turn.save_checkpoint(CHECKPOINT, MAY_HAVE_ARRIVED).await?;
        let own_turn = delivery.turn().clone();
        let call = pin!(catch_panic(async {
            call_ready(sink, delivery).await.map(drop)
        }));
        let Err(error) = while_leased(turn.journal(), call).await else {
            return Ok(());
        };
        let is_refused = (error.find::<SendError>()).is_some_and(|it| !it.is_outcome_unknown());
        if is_refused && own_turn.delivered().is_empty() {
            turn.save_checkpoint(CHECKPOINT, "").await?;
        }
        Err(error)
    }
}
