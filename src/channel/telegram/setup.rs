//! Finds the settings at Telegram that keep messages from the bot.

use serde_json::{Value, json};

use super::Telegram;
use crate::message::SendError;

const PRIVACY_MODE: &str = "Privacy mode is on, so in a group the bot gets only commands and \
    replies to it, and may miss mentions. Send /setprivacy to @BotFather, choose Disable, and add \
    the bot to each group again; or make it an admin there. If it is not for groups, turn them off \
    with /setjoingroups.";

const NO_WEBHOOK: &str = "With `webhook_secret` the bot waits for a webhook, but Telegram has none \
    registered. Set `webhook_url`, or remove `webhook_secret` to poll.";

/// What `getMe` says that the bot offers, though this channel does not serve it.
const UNSERVED_MODES: [(&str, &str); 3] = [
    ("supports_guest_queries", "Guest mode"),
    ("supports_inline_queries", "Inline mode"),
    ("can_connect_to_business", "Business mode"),
];

impl Telegram {
    pub(super) async fn find_setup_problems(&self) -> Result<Vec<String>, SendError> {
        let me = self.api.call("getMe", &json!({})).await?;
        let mut problems = Vec::new();
        if me["can_read_all_group_messages"] == false && me["can_join_groups"] != false {
            problems.push(PRIVACY_MODE.to_owned());
        }
        for (_, mode) in UNSERVED_MODES.iter().filter(|(key, _)| me[key] == true) {
            problems.push(format!(
                "{mode} is on, but the bot does not answer there. Turn it off in @BotFather."
            ));
        }
        if self.webhook_secret.is_some() {
            let webhook = self.api.read_setting("getWebhookInfo", &json!({})).await?;
            if !self.will_register(&webhook) {
                problems.extend(self.registration_problem(&webhook));
            }
            problems.extend(self.delivery_problem(&webhook));
        }
        Ok(problems)
    }

    /// Whether start-up sets the webhook, with the right updates. It leaves one that has its own
    /// certificate alone.
    fn will_register(&self, webhook: &Value) -> bool {
        let is_kept = webhook["has_custom_certificate"] == true && !self.replaces_webhook;
        self.webhook_url.is_some() && !is_kept
    }

    fn registration_problem(&self, webhook: &Value) -> Option<String> {
        if webhook["url"] == "" {
            return Some(NO_WEBHOOK.to_owned());
        }
        // No list, or an empty one, means Telegram's default, which has all that is wanted.
        let allowed = webhook["allowed_updates"].as_array();
        let allowed = allowed.filter(|allowed| !allowed.is_empty())?;
        let wanted = self.wanted_updates().iter().copied();
        let missing: Vec<_> = wanted
            .filter(|kind| !allowed.iter().any(|it| it == kind))
            .collect();
        let fix = match webhook["has_custom_certificate"] == true {
            true => " and with its certificate",
            false => ", or set `webhook_url`",
        };
        (!missing.is_empty()).then(|| {
            format!(
                "The webhook's `allowed_updates` lacks {}, so those never arrive. Call \
                `setWebhook` again with them{fix}.",
                missing.join(" and ")
            )
        })
    }

    fn delivery_problem(&self, webhook: &Value) -> Option<String> {
        // Telegram keeps its last error long after the fix, so only a backlog makes it news.
        let waiting = webhook["pending_update_count"].as_u64();
        let waiting = waiting.filter(|waiting| *waiting > 0)?;
        let error = self.api.rest.quote([webhook.get("last_error_message")?]);
        Some(format!(
            "Telegram has updates that the webhook has not taken ({waiting}), and its last error \
            was: {error}. If the bot was running then, check the webhook's address, certificate \
            and secret."
        ))
    }
}
