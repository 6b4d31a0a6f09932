//! Finds settings that parse, and cannot work.

use std::path::Path;

use super::{ChannelEntry, Config, ConfigError, ProviderConfig, under};

impl Config {
    /// What is valid and yet will not do what it seems to, each with its key and its fix.
    pub fn warnings(&self) -> Vec<String> {
        let shown = |warning: &ConfigError| self.secrets.hidden_in(&warning.to_string());
        self.find_warnings().iter().map(shown).collect()
    }

    pub(super) fn find_warnings(&self) -> Vec<ConfigError> {
        let mut warnings = self.environment_warnings.clone();
        let routes = self.routes.0.iter().enumerate();
        let prompts = routes.map(|(index, it)| (format!("routes[{index}]"), &it.system_prompt));
        for (table, prompt) in prompts.chain([("session".into(), &self.session.system_prompt)]) {
            if prompt.as_deref().is_some_and(is_file_name) {
                let problem = "this is a file's name, and is sent as it is; write `${file:NAME}` to send the file's text";
                warnings.push(ConfigError::at("system_prompt", problem).under(&table));
            }
        }
        for (name, provider) in &self.providers {
            warnings.extend(expired(provider).map(|it| it.under(name).under("providers")));
        }
        for entry in &self.channels {
            warnings.extend(of_channel(entry));
        }
        let access = self.channels.iter().map(|entry| &entry.common.access);
        warnings.extend(self.budget.warning(access));
        #[cfg(feature = "proxy")]
        warnings.extend(self.proxy_warnings());
        #[cfg(feature = "admin")]
        warnings.extend(self.admin.warning());
        #[cfg(feature = "mcp")]
        warnings.extend(self.elevated_without_owner());
        warnings
    }

    /// Without a channel there is only the terminal, whose user is an owner.
    #[cfg(feature = "mcp")]
    fn elevated_without_owner(&self) -> Option<ConfigError> {
        let is_ownerless = |entry: &ChannelEntry| entry.common.access.owners.is_empty();
        let has_no_owner = !self.channels.is_empty() && self.channels.iter().all(is_ownerless);
        let mut servers = self.tools.own.mcp.iter();
        let (name, _) = servers.find(|(_, server)| has_no_owner && !server.elevated.is_empty())?;
        let problem = "these tools are only for owners, and no channel has any in `owners`";
        Some(ConfigError::at(
            &format!("tools.mcp.{name}.elevated"),
            problem,
        ))
    }
}

fn is_file_name(prompt: &str) -> bool {
    let extension = Path::new(prompt.trim()).extension().unwrap_or_default();
    !prompt.trim().contains(char::is_whitespace)
        && ["md", "txt"]
            .iter()
            .any(|it| extension.eq_ignore_ascii_case(it))
}

/// An OAuth login outlives its access token.
fn expired(provider: &ProviderConfig) -> impl Iterator<Item = ConfigError> {
    let profiles = provider.profiles.iter().enumerate();
    profiles.filter_map(|(index, profile)| {
        let expiry: jiff::Timestamp = profile.expires_at.as_ref()?.parse().ok()?;
        let problem = "this time has passed, so the profile is never used; give it a new token";
        (profile.oauth.is_none() && expiry <= jiff::Timestamp::now())
            .then(|| ConfigError::at(&format!("profiles[{index}].expires_at"), problem))
    })
}

fn of_channel(entry: &ChannelEntry) -> Vec<ConfigError> {
    let access = &entry.common.access;
    let mut warnings = Vec::new();
    if access.owners.is_empty() && access.allow_from.is_empty() {
        let warning = ConfigError::new(
            "`owners` and `allow_from` are empty, so nobody may talk to the bot; write to it while \
             `serve` runs, and add the id that the log shows to `owners`",
        );
        warnings.push(
            warning
                .with_related("owners")
                .with_related("allow_from")
                .under(&entry.key),
        );
    }
    let Some(own) = &entry.own else {
        return warnings;
    };
    for (key, ids) in [
        ("owners", &access.owners),
        ("allow_from", &access.allow_from),
    ] {
        for (index, id) in ids.iter().map(|id| id.trim()).enumerate() {
            if let Some(problem) = own.id_warning(id).filter(|_| id != "*") {
                let problem =
                    format!("{problem}; `serve` logs the id of each sender whom it refuses");
                warnings
                    .push(ConfigError::at(&format!("{key}[{index}]"), problem).under(&entry.key));
            }
        }
    }
    warnings.extend(own.warnings().into_iter().map(under(&entry.key)));
    warnings
}
