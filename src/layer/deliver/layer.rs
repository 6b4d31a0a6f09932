use std::time::Duration;

use tower::{Layer, Service};

use super::{Deliver, DeliverConfig, Notices, output::Output};
use crate::{
    message::{DeliverySink, Inbound, Lines, Reply},
    util::config::{InvalidValue, unless_zero},
};

const TYPING_INTERVAL: Duration = Duration::from_secs(4);

/// Sends replies to a sink stack. See the [module](super) for what else it does.
#[derive(Clone, Debug)]
#[must_use]
pub struct DeliverLayer<K>(Output<K>);

impl DeliverConfig {
    /// The layer, delivering to `sink`.
    pub fn layer<K: DeliverySink>(&self, sink: K) -> Result<DeliverLayer<K>, InvalidValue> {
        Ok(DeliverLayer::from_config(self.clone(), sink))
    }
}

impl<K> DeliverLayer<K> {
    /// Delivers to `sink`, a service from [`Delivery`](crate::Delivery) to
    /// [`Receipts`](crate::Receipts): usually [`ChunkLayer`](crate::ChunkLayer) over a
    /// [`ChannelSink`](crate::ChannelSink).
    pub fn new(sink: K) -> Self
    where
        K: DeliverySink,
    {
        Self::from_config(DeliverConfig::default(), sink)
    }

    fn from_config(config: DeliverConfig, sink: K) -> Self {
        Self(Output {
            sink,
            typing: config.typing.then_some(TYPING_INTERVAL),
            time_limit: unless_zero(config.time_limit_ms).unwrap_or(Duration::MAX),
            lines: config.notices.into(),
        })
    }

    /// Renews the typing sign at this pace: every 4 s by default. `None` or zero shows none.
    pub fn with_typing(mut self, interval: impl Into<Option<Duration>>) -> Self {
        self.0.typing = interval.into().filter(|interval| !interval.is_zero());
        self
    }

    /// Limits the [model's part](crate::turn::with_time_limit) of a turn: half an hour by default.
    /// `None` lifts the limit.
    pub fn with_time_limit(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.0.time_limit = limit.into().unwrap_or(Duration::MAX);
        self
    }

    /// Replaces the lines that the chat gets when a reply fails or is incomplete.
    pub fn with_notices(self, notices: Notices) -> Self {
        self.with_lines(notices.into())
    }

    /// Rewords what this layer says, and every layer below it and in its sink. A replacement that
    /// is on the turn already wins. Each call adds to the earlier ones.
    pub fn with_lines(mut self, lines: Lines) -> Self {
        self.0.lines = self.0.lines.merge(&lines);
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
            output: self.0.clone(),
        }
    }
}
