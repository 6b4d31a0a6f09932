use serde::{Deserialize, Serialize};

use super::lines::{CUT_SHORT, FAILED, TOKEN_LIMIT};
use crate::message::Lines;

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
    /// What the chat is told when a reply fails or is incomplete.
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

/// The three commonest of Deliver's [lines](super::lines), as fields. [`Lines`] rewords any line.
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
}

impl Default for Notices {
    fn default() -> Self {
        Self {
            failed: FAILED.default_text().into(),
            cut_short: CUT_SHORT.default_text().into(),
            token_limit: TOKEN_LIMIT.default_text().into(),
        }
    }
}

impl From<Notices> for Lines {
    fn from(notices: Notices) -> Self {
        let all = [
            (FAILED, notices.failed),
            (CUT_SHORT, notices.cut_short),
            (TOKEN_LIMIT, notices.token_limit),
        ];
        all.into_iter()
            .filter(|(line, text)| line.default_text() != text)
            .map(|(line, text)| (line.key(), text))
            .collect()
    }
}
