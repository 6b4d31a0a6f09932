use std::task::{Context, Poll};

use serde::{Deserialize, Serialize};
use tower::{Layer, Service};

use super::{LOG, ResponseFuture};
use crate::{
    message::{FromOutcome, Inbound, Intent, Outcome},
    util::{config::InvalidValue, inner_accessors},
};

/// In a group, admits only what is meant for the bot. The [module](super) says where it goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct MentionLayer(MentionConfig);

impl MentionLayer {
    /// With `false`, the bot answers everything that is said in a group.
    #[must_use]
    pub fn with_required(mut self, required: bool) -> Self {
        self.0.require_mention = required;
        self
    }

    fn admits(self, message: &Inbound) -> bool {
        let is_command = match message.command() {
            Some(command) if command.is_for_another_bot() => return false,
            Some(_) => message.intent() != Intent::Chat,
            None => !message.is_message(),
        };
        is_command || !self.0.require_mention || !message.is_group() || message.mentions_bot()
    }
}

impl<S> Layer<S> for MentionLayer {
    type Service = Mention<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Mention {
            inner,
            layer: *self,
        }
    }
}

/// The service of [`MentionLayer`]. It keeps the inner service's response and error types.
#[derive(Clone, Debug)]
pub struct Mention<S> {
    inner: S,
    layer: MentionLayer,
}

impl<S> Mention<S> {
    inner_accessors!();
}

impl<S: Service<Inbound, Response: FromOutcome>> Service<Inbound> for Mention<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let chat = message.address();
        if self.layer.admits(&message) {
            tracing::debug!(target: LOG, %chat, "passed");
            return ResponseFuture::admitted(self.inner.call(message));
        }
        tracing::debug!(target: LOG, %chat, "ignored: not meant for the bot");
        ResponseFuture::turned_away(Outcome::Ignored)
    }
}

/// The settings of a [`MentionLayer`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MentionConfig {
    /// With `false`, everything in a group is answered. The default is `true`.
    #[serde(alias = "requireMention")]
    pub require_mention: bool,
}

impl Default for MentionConfig {
    fn default() -> Self {
        Self {
            require_mention: true,
        }
    }
}

impl MentionConfig {
    /// The layer.
    pub fn layer(&self) -> Result<MentionLayer, InvalidValue> {
        Ok(MentionLayer(*self))
    }
}
