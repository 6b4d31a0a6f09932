use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use tokio::sync::OnceCell;

use super::api::Api;
use crate::message::{Address, SendError, SendErrorKind};

/// A webhook request may be waiting for the answer.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Who the bot is, asked of Slack when it is first needed.
#[derive(Default)]
pub(super) struct Identity(OnceCell<Bot>);

#[derive(Deserialize)]
pub(super) struct Bot {
    pub(super) user_id: String,
    pub(super) bot_id: Option<String>,
    #[serde(rename = "user")]
    pub(super) name: Arc<str>,
}

impl Identity {
    pub(super) async fn get(&self, api: &Api) -> Result<&Bot, SendError> {
        let lookup = self.0.get_or_try_init(|| look_up(api));
        // Callers take turns at a failing lookup, so each bounds its own wait.
        let late = |_| SendError::new(SendErrorKind::Timeout, "Slack's auth.test did not answer");
        tokio::time::timeout(LOOKUP_TIMEOUT, lookup)
            .await
            .map_err(late)?
    }

    /// Asks Slack even if the answer is known, which shows that the token still works.
    pub(super) async fn prove(&self, api: &Api) -> Result<&Bot, SendError> {
        if self.0.initialized() {
            look_up(api).await?;
        }
        self.get(api).await
    }
}

async fn look_up(api: &Api) -> Result<Bot, SendError> {
    let answer = api.call_with_form("auth.test", &[]).await?;
    Bot::deserialize(answer)
        .map_err(|_| SendError::new(SendErrorKind::Rejected, "Slack's auth.test named no user"))
}

impl Bot {
    pub(super) fn address(&self, channel_id: &str) -> Address {
        Address::new("slack", channel_id).with_account(&self.user_id)
    }
}
