use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// Logs each cause once, since it recurs with every message. Clones share that.
#[derive(Clone, Default)]
pub(super) struct Warnings(Arc<[AtomicBool; 2]>);

impl Warnings {
    pub(super) fn content_is_withheld(&self) {
        if !self.0[0].swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "Discord withheld a message that the bot was asked about; turn on the Message \
                 Content intent in the developer portal, and set `message_content = true`"
            );
        }
    }

    pub(super) fn history_is_closed(&self) {
        if !self.0[1].swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "Discord shows the bot no earlier messages of a channel; if it has some, give the bot \
                 the permission Read Message History there"
            );
        }
    }
}
