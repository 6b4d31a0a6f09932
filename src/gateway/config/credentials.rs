//! The usual environment variables of the channels' credentials.

use serde_json::Value;

use super::{ConfigError, reader::spelled, variables::Lookup};

/// The platform, the key and the variable. Telegram's `webhook_secret` has none, since a stray one
/// would end polling.
const VARIABLES: &[(&str, &str, &str)] = &[
    ("discord", "bot_token", "DISCORD_BOT_TOKEN"),
    ("line", "access_token", "LINE_ACCESS_TOKEN"),
    ("line", "access_token", "LINE_CHANNEL_ACCESS_TOKEN"),
    ("line", "channel_secret", "LINE_CHANNEL_SECRET"),
    ("slack", "bot_token", "SLACK_BOT_TOKEN"),
    ("slack", "app_token", "SLACK_APP_TOKEN"),
    ("slack", "signing_secret", "SLACK_SIGNING_SECRET"),
    ("sms", "account_sid", "TWILIO_ACCOUNT_SID"),
    ("sms", "auth_token", "TWILIO_AUTH_TOKEN"),
    ("telegram", "bot_token", "TELEGRAM_BOT_TOKEN"),
    ("whatsapp", "access_token", "WHATSAPP_ACCESS_TOKEN"),
    ("whatsapp", "app_secret", "WHATSAPP_APP_SECRET"),
    ("whatsapp", "verify_token", "WHATSAPP_VERIFY_TOKEN"),
];

/// Each chooses how Slack receives, so one stands for both.
const SLACK_RECEIVERS: &[&str] = &["app_token", "signing_secret"];

/// Adds the credentials that `account` lacks and the environment has.
pub(super) fn fill(kind: &str, account: &mut Value, lookup: Lookup<'_>) {
    let Some(account) = account.as_object_mut() else {
        return;
    };
    for (_, key, variable) in VARIABLES.iter().filter(|(of, ..)| *of == kind) {
        let settled_by = match SLACK_RECEIVERS.contains(key) {
            true => SLACK_RECEIVERS,
            false => std::slice::from_ref(key),
        };
        let is_settled = account
            .iter()
            .any(|(written, value)| !value.is_null() && spelled(written, settled_by).is_some());
        if !is_settled && let Some(value) = lookup(variable) {
            account.insert((*key).into(), value.into());
        }
    }
}

/// Adds to the error for a missing key which variable would do as well.
pub(super) fn name_variable(kind: &str, error: ConfigError) -> ConfigError {
    let is_missing = |(of, key, _): &&(&str, &str, &str)| *of == kind && error.is_missing(key);
    match VARIABLES.iter().find(is_missing) {
        Some((_, key, variable)) => {
            ConfigError::at(key, format!("this key is required, or else {variable}"))
        }
        None => error,
    }
}
