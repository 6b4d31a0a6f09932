use std::{sync::Arc, time::Duration};

use tower::{Layer, Service};

use super::Deliver;
use crate::message::{DeliverySink, Inbound, Reply};

/// Sends replies to a sink stack. See the [module](super) for what else it does.
#[derive(Clone, Debug)]
pub struct DeliverLayer<K> {
    pub(super) sink: K,
    pub(super) typing: Option<Duration>,
    pub(super) notices: Arc<Notices>,
}

impl<K> DeliverLayer<K> {
    /// Delivers to `sink`, a service from [`Delivery`](crate::Delivery) to
    /// [`Receipts`](crate::Receipts): usually [`ChunkLayer`](crate::ChunkLayer) over a
    /// [`ChannelSink`](crate::ChannelSink).
    pub fn new(sink: K) -> Self
    where
        K: DeliverySink,
    {
        Self {
            sink,
            typing: Some(Duration::from_secs(4)),
            notices: Arc::default(),
        }
    }

    /// Renews the typing sign at this pace: every 4 s by default. `None` or zero shows none.
    #[must_use]
    pub fn with_typing(mut self, interval: impl Into<Option<Duration>>) -> Self {
        self.typing = interval.into().filter(|interval| !interval.is_zero());
        self
    }

    /// Replaces the lines that the chat gets when a reply fails or is incomplete.
    #[must_use]
    pub fn with_notices(mut self, notices: Notices) -> Self {
        self.notices = Arc::new(notices);
        self
    }
}

impl<S, K: Clone> Layer<S> for DeliverLayer<K>
where
    S: Service<Inbound, Response = Reply>,
{
    type Service = Deliver<S, K>;

    fn layer(&self, inner: S) -> Self::Service {
        Deliver {
            inner,
            layer: self.clone(),
        }
    }
}

/// What the chat is told when a reply fails or is incomplete, in Markdown. An empty one is not sent.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Notices {
    /// Nothing of the answer arrived.
    pub failed: String,
    /// The answer broke off after some of it had arrived, or the provider ended it early.
    #[serde(alias = "cutShort")]
    pub cut_short: String,
    /// The model reached its token limit.
    #[serde(alias = "tokenLimit")]
    pub token_limit: String,
}

impl Default for Notices {
    fn default() -> Self {
        Self {
            failed: "Sorry, I couldn't answer that. Please try again.".into(),
            cut_short: "(The reply was cut short.)".into(),
            token_limit: "(The reply reached its length limit.)".into(),
        }
    }
}
