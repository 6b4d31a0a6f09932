//! The places where a layer can be added.

use super::slot::Slot;
use crate::{
    message::{BoxAnswer, BoxBot, BoxDeliverySink, BoxLlm, BoxSink},
    util::debug_fields,
};

/// A place in a [`DefaultStack`](super::DefaultStack) where layers can be added. `S` is the service
/// that they wrap.
///
/// | Service | Stages and layers, outermost first |
/// | --- | --- |
/// | `Inbound` to `Outcome` | [`RECEIVE`](Self::RECEIVE), Access, [`ADMIT`](Self::ADMIT), Inbox, [`STORED`](Self::STORED), Dedupe, [`DEDUPED`](Self::DEDUPED), Staff, Debounce, Directive, GroupContext, Mention, Queue, Handoff, [`TURN`](Self::TURN), Deliver |
/// | `Inbound` to `Reply` | [`REPLY`](Self::REPLY), Approval, Command, [`ANSWER`](Self::ANSWER), Download, Media, [`DOWNLOADED`](Self::DOWNLOADED), Session |
/// | `Prompt` to `Reply` | Tools, [`MODEL`](Self::MODEL), Failover, Retry, [`MODEL_ATTEMPT`](Self::MODEL_ATTEMPT), EmptyReply, the model |
/// | `Delivery` to `Receipts` | [`SHAPE`](Self::SHAPE), Chunk |
/// | `Outbound` to `Receipt` | [`SEND`](Self::SEND), HumanDelay, Retry, RateLimit, [`SEND_ATTEMPT`](Self::SEND_ATTEMPT), the sink |
pub struct Stage<S> {
    name: &'static str,
    pub(super) layers: fn(&mut Added) -> &mut Vec<Slot<S>>,
}

macro_rules! stages {
    ($($(#[$doc:meta])* $name:ident($field:ident): $service:ty;)*) => {
        /// The layers that were added at each stage, outermost first.
        #[derive(Default)]
        pub(super) struct Added {
            $(pub(super) $field: Vec<Slot<$service>>,)*
        }

        $(impl Stage<$service> {
            $(#[$doc])*
            pub const $name: Self = Self {
                name: stringify!($name),
                layers: |added| &mut added.$field,
            };
        })*
    };
}

stages! {
    /// Above Access: every message that arrives, from any sender. The place to rewrite a message.
    RECEIVE(receive): BoxBot;
    /// Above the inbox: each message of an admitted sender, before it is stored. The platform
    /// waits for a layer here, and what the layer refuses is never stored. Refuse with
    /// `Ok(Outcome::Refused)`: an error has the platform send the message again. Access checks a
    /// stored message again, so change a sender's trust at [`DEDUPED`](Self::DEDUPED).
    ADMIT(admit): BoxBot;
    /// Below the inbox: each stored message, again at each retry and after a crash. A layer here
    /// sees the turn's own outcome, where one above the inbox sees `Stored`.
    STORED(stored): BoxBot;
    /// Below Dedupe: each distinct message, before a burst is merged or a group's talk is ignored.
    DEDUPED(deduped): BoxBot;
    /// Below Queue: each turn as it begins, with its messages merged.
    TURN(turn): BoxBot;
    /// Above Command: every reply, those to commands too.
    REPLY(reply): BoxAnswer;
    /// Below Command: each message for the model. The place for a quota or a canned answer.
    /// Commands skip it, so a layer that changes the address or the session name goes higher up.
    /// They do wait for its `poll_ready`, so a concurrency limit goes at [`MODEL`](Self::MODEL).
    ANSWER(answer): BoxAnswer;
    /// Below Download and Media: each message for the model, with its images, its transcripts and
    /// the text of its files.
    DOWNLOADED(downloaded): BoxAnswer;
    /// Above Failover: each prompt once, with its history. With tools, each round is a prompt.
    MODEL(model): BoxLlm;
    /// Below Failover and Retry: each call of a provider, with its target.
    MODEL_ATTEMPT(model_attempt): BoxLlm;
    /// Above Chunk: each whole reply or notice on its way to the chat.
    SHAPE(shape): BoxDeliverySink;
    /// Below Chunk: each piece, edit or typing sign, once.
    SEND(send): BoxSink;
    /// Below Retry and RateLimit: each request to the platform.
    SEND_ATTEMPT(send_attempt): BoxSink;
}

impl<S> Clone for Stage<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Stage<S> {}

debug_fields!(Stage<S>, name);
