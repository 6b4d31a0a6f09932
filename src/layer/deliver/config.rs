use serde::{Deserialize, Serialize};

/// The settings of a [`DeliverLayer`](super::DeliverLayer).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DeliverConfig {
    /// Whether to show the typing sign. The default is `true`.
    pub typing: bool,
    /// The [time](crate::turn::with_time_limit) for the model's part of a turn: half an hour by
    /// default. Zero is no limit.
    #[serde(alias = "timeLimitMs")]
    pub time_limit_ms: u64,
    /// What the chat is told when a reply is late, fails or is incomplete.
    pub notices: Notices,
}

impl Default for DeliverConfig {
    fn default() -> Self {
        Self {
            typing: true,
            time_limit_ms: 1_800_000,
            notices: Notices::default(),
        }
    }
}

/// What the chat is told when a reply is late, fails or is incomplete, in Markdown. An empty one is not sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The model reached the time limit of a turn.
    #[serde(alias = "timeLimit")]
    pub time_limit: String,
    /// A stored message has waited 30 s for a model that fails or does not respond.
    pub delayed: String,
    /// The sender has more messages waiting than an inbox keeps for one.
    pub flooded: String,
}

impl Default for Notices {
    fn default() -> Self {
        Self {
            failed: "Sorry, I couldn't answer that. Please try again.".into(),
            cut_short: "(The reply was cut short.)".into(),
            token_limit: "(The reply reached its length limit.)".into(),
            time_limit: "(The reply took too long, and was stopped.)".into(),
            delayed: "This is taking longer than usual. I have your message, and will answer as soon as I can.".into(),
            flooded: "You have too many messages waiting, so I am dropping new ones. Send /stop to clear them.".into(),
        }
    }
}
