use serde::{Deserialize, Serialize};

use super::Slack;
use crate::{
    channel::{BuildContext, ChannelConfig},
    config::{InvalidValue, Secret},
    message::BoxError,
};

/// The keys of `[channels.slack]`, which build a [`Slack`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlackConfig {
    bot_token: Secret,
    /// For events over HTTP.
    signing_secret: Option<Secret>,
    /// For Socket Mode.
    app_token: Option<Secret>,
    slash_command: Option<String>,
    reply_in_thread: Option<bool>,
    #[serde(default)]
    answer_edits: bool,
}

impl ChannelConfig for SlackConfig {
    type Channel = Slack;
    const NAME: &str = "slack";
    const VARIABLES: &[(&str, &str)] = &[
        ("bot_token", "SLACK_BOT_TOKEN"),
        ("app_token", "SLACK_APP_TOKEN"),
        ("signing_secret", "SLACK_SIGNING_SECRET"),
    ];
    const ALTERNATIVES: &[&str] = &["app_token", "signing_secret"];

    fn build(&self, context: &BuildContext) -> Result<Slack, BoxError> {
        let mut slack = Slack::new(context.http.clone(), self.bot_token.expose())?
            .with_answer_edits(self.answer_edits)
            .with_link_previews(context.link_previews);
        if let Some(url) = &context.base_url {
            slack = slack.with_base_url(&url.0)?;
        }
        if let Some(secret) = &self.signing_secret {
            slack = slack.with_signing_secret(secret.expose())?;
        }
        if let Some(token) = &self.app_token {
            slack = slack.with_app_token(token.expose())?;
        } else if self.signing_secret.is_none() {
            let problem = "this key is required, or `app_token` for Socket Mode";
            return Err(InvalidValue::new("signing_secret", problem).into());
        }
        if let Some(name) = &self.slash_command {
            slack = slack.with_slash_command(name);
        }
        if let Some(in_thread) = self.reply_in_thread {
            slack = slack.with_reply_in_thread(in_thread);
        }
        Ok(slack)
    }
}
