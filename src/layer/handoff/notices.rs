//! What the bot says in the staff chat in its own words. A reply to that reaches no guest.

use super::{LOG, shared::Shared};
use crate::message::{Delivery, Error, Inbound, Line};

impl Shared {
    /// An answer to a message of the staff chat, past its model and its history.
    pub(super) fn reply_to(&self, message: &Inbound, line: &Line, guest: &str) -> Option<Delivery> {
        let text = self.staff_lines.say(line, &[("chat", &guest)]);
        let mut delivery = Delivery::markdown(message.address().clone(), &text);
        if let Some(id) = message.delivery_id() {
            delivery = delivery.with_id(format!("{id}/notice"));
        }
        if let Some(id) = message.id() {
            delivery = delivery.with_reply_to(id);
        }
        (!text.is_empty()).then_some(delivery)
    }

    pub(super) async fn notify(&self, text: String) {
        match self.staff_chat().await {
            Ok(_) if text.is_empty() => {}
            Ok(staff) => {
                self.post_notice(Some(Delivery::markdown(staff, text)))
                    .await
            }
            Err(error) => log_failure(&error),
        }
    }

    pub(super) async fn post_notice(&self, notice: Option<Delivery>) {
        if let Some(notice) = notice
            && let Err(error) = self.channels.post(notice).await
        {
            log_failure(&error);
        }
    }
}

fn log_failure(error: &Error) {
    let error = format_args!("{error:#}");
    tracing::warn!(target: LOG, error, "could not send a notice to the staff chat");
}
