//! The `[admin]` section.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ConfigError,
    listen::{check_address, is_loopback},
    reader::read,
};
use crate::config::Secret;

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct AdminSection {
    /// `None` turns the API off.
    #[serde(flatten)]
    pub(crate) api: Option<AdminConfig>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AdminConfig {
    #[serde(default = "default_listen")]
    pub(crate) listen: String,
    pub(crate) token: Secret,
}

fn default_listen() -> String {
    "127.0.0.1:8081".into()
}

impl AdminSection {
    pub(super) fn read(table: &Value) -> Result<Self, ConfigError> {
        let mut api: Option<AdminConfig> = read(table).map_err(|error| error.under("admin"))?;
        if let Some(api) = &mut api {
            check_address("admin.listen", &mut api.listen)?;
            check_token(api.token.expose())?;
        }
        Ok(Self { api })
    }

    pub(super) fn listen(&self) -> Option<&str> {
        self.api.as_ref().map(|api| &*api.listen)
    }

    pub(super) fn warning(&self) -> Option<ConfigError> {
        let problem = "other machines may reach the admin API, which has no TLS; keep it on a \
                       private network, or behind a proxy that adds TLS";
        (!is_loopback(self.listen()?)).then(|| ConfigError::at("admin.listen", problem))
    }
}

/// Clients disagree on how to put anything but ASCII in a header.
fn check_token(token: &str) -> Result<(), ConfigError> {
    if token.len() >= SHORTEST_TOKEN && token.is_ascii() {
        return Ok(());
    }
    let problem = format!(
        "needs at least {SHORTEST_TOKEN} characters, all ASCII; `openssl rand -hex 32` makes such a token"
    );
    Err(ConfigError::at("admin.token", problem))
}
