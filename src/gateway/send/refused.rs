//! What a platform refuses after it has accepted it.

use crate::{
    Inbound,
    channel::resend::ResendLayer,
    gateway::directory::Directory,
    message::{InboundKind, Sender},
};

/// Takes a send out of the history if its platform accepts it and later refuses it, as WhatsApp does
/// outside its 24 hours. The unsend waits behind the send's turn, so it cannot come too early.
pub(in crate::gateway) fn forget_refused(
    resend: ResendLayer,
    directory: &Directory,
    label: &str,
) -> ResendLayer {
    let (directory, label) = (directory.clone(), label.to_owned());
    resend.on_refused(move |chat, id| {
        let unsend = Inbound::new(chat, Sender::program(), "");
        let unsend = unsend.with_kind(InboundKind::Unsent(id.into()));
        let listing = directory.channel(&label);
        async move {
            if let Ok(listing) = listing
                && let Err(error) = listing.submit(unsend).await
            {
                let error = format_args!("{error:#}");
                tracing::warn!(
                    error,
                    "a message that was not delivered may stay in the history"
                );
            }
        }
    })
}
