//! Says at start-up what would otherwise look like a bot that does not work.

use super::{Gateway, routes, webhooks::Webhooks};
use crate::config::AccessConfig;

/// Of each list.
const IDS_SHOWN: usize = 10;

impl Gateway {
    pub(super) fn announce(&self, webhooks: &Webhooks) {
        tracing::info!(store = %self.assembly.location.shown, "keeping the state in");
        for entry in &self.config.channels {
            let access = &entry.common.access;
            tracing::info!(channel = entry.label, who = admitted(access), "admitting");
            if access.allow_from.is_empty() && !access.owners.is_empty() {
                let key = &entry.key;
                tracing::info!("{key} has no `allow_from`, so only owners may talk to the bot");
            }
        }
        for channel in webhooks.channels() {
            let path = routes::webhook(channel);
            tracing::info!(channel, path, "receiving by webhook");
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
