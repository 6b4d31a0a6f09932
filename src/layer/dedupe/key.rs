use crate::{message::Inbound, util::DedupeKey};

/// How Dedupe reads a request. Closures of the shape `Fn(&R) -> Option<impl Into<DedupeKey>>`
/// implement it, and find the message with [`Inbound::from_request`].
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

    /// The message that the request is or wraps. By it Dedupe keeps a chat's order, knows whether a
    /// reply was sent before a failure, and follows a request into a merged call.
    ///
    /// With `None`, a failure releases the key. But if the inner service
    /// [may post](crate::message::FromOutcome::MAY_POST), as one that responds with an `Outcome`
    /// may, the key is kept and a warning is logged: a redelivery could post twice.
    fn message<'a>(&self, request: &'a R) -> Option<&'a Inbound>;
}

#[diagnostic::do_not_recommend]
impl<R: 'static, F, K> KeySource<R> for F
where
    F: Fn(&R) -> Option<K>,
    K: Into<DedupeKey>,
{
    fn key(&self, request: &R) -> Option<DedupeKey> {
        self(request).map(Into::into)
    }

    fn message<'a>(&self, request: &'a R) -> Option<&'a Inbound> {
        Inbound::from_request(request)
    }
}

/// The [`KeySource`] of [`with_message`](super::DedupeLayer::with_message).
#[derive(Clone, Copy, Debug)]
pub struct WithMessage<K, F>(pub(super) K, pub(super) F);

impl<R, K: KeySource<R>, F: Fn(&R) -> Option<&Inbound>> KeySource<R> for WithMessage<K, F> {
    fn key(&self, request: &R) -> Option<DedupeKey> {
        self.0.key(request)
    }

    fn merged_keys(&self, request: &R) -> Vec<DedupeKey> {
        self.0.merged_keys(request)
    }

    fn message<'a>(&self, request: &'a R) -> Option<&'a Inbound> {
        self.1(request)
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
        let earlier = message.merged().iter().rev().skip(1).rev();
        earlier
            .filter_map(|part| DedupeKey::of_part(message, part))
            .collect()
    }

    fn message<'a>(&self, message: &'a Inbound) -> Option<&'a Inbound> {
        Some(message)
    }
}
