//! The service below the inbox of failed messages. By its error the inbox waits, or gives up.

use std::sync::{Arc, Weak};

use tower::{ServiceExt, service_fn};

use super::{
    format::{Failed, Sent},
    service::Shared,
};
use crate::{
    inbox::Attempt,
    message::{BoxBot, Error, Inbound, Outcome, SendError, SendErrorKind},
    util::{Quotable, Secrets, Tickets},
};

/// `shared` owns the inbox, which ends when it is dropped.
pub(super) fn new(shared: Weak<Shared>) -> BoxBot {
    let order = Tickets::default();
    BoxBot::new(service_fn(move |entry: Inbound| {
        let (shared, mut ticket) = (shared.clone(), order.take(entry.address().clone()));
        async move {
            // The inbox runs several of a chat's entries at once, and takes all back if one fails.
            ticket.wait().await;
            resend(shared, entry).await
        }
    }))
}

async fn resend(shared: Weak<Shared>, entry: Inbound) -> Result<Outcome, Error> {
    let ended = || passing("the channel is shutting down".into());
    let shared = shared.upgrade().ok_or_else(|| Error::new(ended()))?;
    let failed = Failed::read(&entry)?;
    // A platform may quote the piece, and the error ends up in logs and dead letters.
    let words = Secrets::default().with_words(Quotable::Piece(failed.piece.clone().into()));
    let sent = send_if_due(shared, &entry, failed).await;
    sent.map_err(|error| words.redact(error))
}

async fn send_if_due(
    shared: Arc<Shared>,
    entry: &Inbound,
    failed: Failed,
) -> Result<Outcome, Error> {
    let Failed {
        piece,
        failure,
        mut resends,
    } = failed;
    let id = entry.id().unwrap_or_default();
    if shared.layer.ledger.is_delivered(id).await? {
        return Ok(Outcome::Silent);
    }
    match entry.extensions().get::<Attempt>() {
        Some(Attempt {
            replays: 0, age, ..
        }) => {
            let wait = match shared.layer.waits.get(resends) {
                Some(wait) if !failure.is_permanent => failure.retry_after.max(*wait),
                _ if resends == 0 => return Err(Error::new(failure.reason)),
                _ => {
                    let reason = format!("{} (sent {} times)", failure.reason, resends + 1);
                    return Err(Error::new(reason));
                }
            };
            if *age < wait {
                let error = passing(failure.reason).with_retry_after(wait - *age);
                return Err(Error::new(error));
            }
            resends += 1;
        }
        // An operator's replay goes out at once, and starts the count anew.
        _ => resends = 0,
    }
    let sent = Sent::of(&piece, resends);
    let receipt = shared
        .sink
        .clone()
        .oneshot(piece)
        .await
        .map_err(Error::new)?;
    shared.keep(sent, &receipt).await;
    Ok(Outcome::Answered)
}

fn passing(reason: String) -> SendError {
    SendError::new(SendErrorKind::Server, reason).with_outcome_unknown(false)
}
