//! Says at start-up what would otherwise look like a bot that does not work.

use super::Gateway;
use crate::config::AccessConfig;

/// Of each list.
const IDS_SHOWN: usize = 10;

impl Gateway {
    /// The [config's warnings](super::Config::warnings), and those about its store and its
    /// channels as a whole. [`serve`](Self::serve) logs them.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.config.warnings();
        warnings.extend(self.assembly.location.warning.clone());
        if self.channels.is_empty() {
            let warning = "no channel is configured, so no message will arrive; add a table under \
                [channels], or start a config with one, as in `tower-reply init telegram`";
            warnings.push(warning.into());
        }
        warnings
    }

    pub(super) fn announce(&self) {
        tracing::info!(store = %self.assembly.location.shown, "keeping the state in");
        for entry in &self.config.channels {
            let access = &entry.common.access;
            tracing::info!(channel = entry.label, who = admitted(access), "admitting");
            if access.allow_from.is_empty() && !access.owners.is_empty() {
                let key = &entry.key;
                tracing::info!("{key} has no `allow_from`, so only owners may talk to the bot");
            }
        }
    }
}

fn admitted(access: &AccessConfig) -> String {
    let is_anyone = |id: &String| id.trim() == "*";
    let mut parts = Vec::new();
    for (role, ids) in [("owners", &access.owners), ("members", &access.allow_from)] {
        let ids = ids.iter().filter(|id| !is_anyone(id));
        let ids: Vec<_> = ids.map(|id| id.trim()).collect();
        match ids.split_at(ids.len().min(IDS_SHOWN)) {
            ([], _) => {}
            (all, []) => parts.push(format!("{role} {}", all.join(", "))),
            (first, rest) => parts.push(format!(
                "{role} {} and {} more",
                first.join(", "),
                rest.len()
            )),
        }
    }
    match (parts.is_empty(), access.allow_from.iter().any(is_anyone)) {
        (true, false) => "nobody".into(),
        (true, true) => "anyone, as a guest".into(),
        (false, false) => parts.join("; "),
        (false, true) => parts.join("; ") + "; anyone else, as a guest",
    }
}
