use crate::{message::Inbound, util::DedupeKey};

/// Gives the key of a request. Closures of the shape `Fn(&R) -> Option<impl Into<DedupeKey>>` do.
#[diagnostic::on_unimplemented(
    message = "`{Self}` gives no dedupe key for `{R}`",
    note = "around an HTTP handler, use `DedupeLayer::default().for_header(...)` or `.for_json(...)`",
    note = "for a request other than `Inbound`, use `DedupeLayer::default().with_key(|request: &{R}| ...)`"
)]
pub trait KeySource<R> {
    /// The key, or `None` for a request that always passes.
    fn key(&self, request: &R) -> Option<DedupeKey>;

    /// For a request that is a merge of several, the keys of those that [`key`](Self::key) does
    /// not stand for. It is a duplicate only if all of them have been seen too.
    fn merged_keys(&self, request: &R) -> Vec<DedupeKey> {
        let _ = request;
        Vec::new()
    }
}

#[diagnostic::do_not_recommend]
impl<R, F, K> KeySource<R> for F
where
    F: Fn(&R) -> Option<K>,
    K: Into<DedupeKey>,
{
    fn key(&self, request: &R) -> Option<DedupeKey> {
        self(request).map(Into::into)
    }
}

/// Keys an [`Inbound`] on its channel, account, session, chat, thread and id.
///
/// The id is that of the event where there is one, else that of the message. A message with
/// neither always passes.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ByMessage;

impl KeySource<Inbound> for ByMessage {
    fn key(&self, message: &Inbound) -> Option<DedupeKey> {
        DedupeKey::of(message)
    }

    fn merged_keys(&self, message: &Inbound) -> Vec<DedupeKey> {
        let earlier = message.earlier_ids().iter();
        earlier
            .filter_map(|ids| DedupeKey::within(message, ids))
            .collect()
    }
}
