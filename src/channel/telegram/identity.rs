use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::sync::OnceCell;

use super::api::Api;
use crate::message::{Address, SendError, SendErrorKind};

/// A webhook request may be waiting for the answer.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Who the bot is.
pub(super) struct Identity {
    pub(super) id: String,
    username: OnceCell<Arc<str>>,
}

impl Identity {
    pub(super) fn new(id: String) -> Self {
        Self {
            id,
            username: OnceCell::new(),
        }
    }

    pub(super) fn named(self, username: &str) -> Self {
        Self {
            username: OnceCell::from(Arc::from(username)),
            ..self
        }
    }

    pub(super) fn address(&self, chat_id: String) -> Address {
        Address::new("telegram", chat_id).with_account(&self.id)
    }

    pub(super) fn known_username(&self) -> Option<&Arc<str>> {
        self.username.get()
    }

    pub(super) async fn username(&self, api: &Api) -> Result<Arc<str>, SendError> {
        let lookup = self.username.get_or_try_init(|| ask_username(api));
        // Callers take turns at a failing lookup, so each bounds its own wait.
        let late = |_| SendError::new(SendErrorKind::Timeout, "Telegram's getMe did not answer");
        tokio::time::timeout(LOOKUP_TIMEOUT, lookup)
            .await
            .map_err(late)?
            .cloned()
    }

    /// Asks Telegram even if the answer is known, which shows that the token still works.
    pub(super) async fn prove(&self, api: &Api) -> Result<Arc<str>, SendError> {
        let username = ask_username(api).await?;
        let _already_known = self.username.set(username.clone());
        Ok(username)
    }
}

async fn ask_username(api: &Api) -> Result<Arc<str>, SendError> {
    let me = api.call_within("getMe", &json!({}), LOOKUP_TIMEOUT).await?;
    let nameless = || SendError::new(SendErrorKind::Rejected, "Telegram's getMe gave no username");
    me["username"].as_str().map(Arc::from).ok_or_else(nameless)
}
