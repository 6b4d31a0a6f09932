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
    const HINTS: &[(&str, &str)] = &[
        ("bot_token", "xoxb-..., under the app's OAuth & Permissions"),
        (
            "app_token",
            "xapp-..., under Basic Information; turn on Socket Mode and Interactivity",
        ),
    ];
    const WEBHOOK_KEYS: &[&str] = &["signing_secret"];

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
            return Err(InvalidValue::new("signing_secret", problem)
                .with_related("app_token")
                .into());
        }
        if let Some(name) = &self.slash_command {
            slack = slack.with_slash_command(name);
        }
        if let Some(in_thread) = self.reply_in_thread {
            slack = slack.with_reply_in_thread(in_thread);
        }
        Ok(slack)
    }

    fn chat_id(id: &str) -> Result<String, &'static str> {
        let is_plain = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
        match !id.starts_with(['U', 'W']) && id.bytes().all(is_plain) {
            true => Ok(id.to_owned()),
            false => Err("Slack's id of a chat starts with C, D or G, as in C012AB3CDE"),
        }
    }

    fn thread_id(id: &str) -> Result<String, &'static str> {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
        match id.split_once('.') {
            Some((seconds, rest)) if is_number(seconds) && is_number(rest) && rest.len() == 6 => {
                Ok(id.to_owned())
            }
            _ => Err("Slack's id of a thread is its first message's `ts`, as in 1712345678.000100"),
        }
    }

    fn id_warning(id: &str) -> Option<&'static str> {
        let is_plain = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
        let is_member = id.starts_with(['U', 'W']) && id.bytes().all(is_plain);
        (!is_member).then_some("Slack's member id starts with U or W, as in U012AB3CDE, so a name or a channel matches nobody")
    }

    fn warnings(&self) -> Vec<InvalidValue> {
        // Each key, and how the tokens of another kind start.
        let secrets = [
            (
                "bot_token",
                Some(&self.bot_token),
                &["xapp-"][..],
                "the bot's token, which starts with `xoxb-`",
            ),
            (
                "app_token",
                self.app_token.as_ref(),
                &["xox"],
                "the app-level token, which starts with `xapp-`",
            ),
            (
                "signing_secret",
                self.signing_secret.as_ref(),
                &["xox", "xapp-"],
                "the Signing Secret under Basic Information",
            ),
        ];
        let mixed_up = secrets.into_iter().filter(|(_, secret, others, _)| {
            secret.is_some_and(|it| others.iter().any(|start| it.expose().starts_with(start)))
        });
        let warning = |(key, _, _, wanted)| {
            InvalidValue::new(key, format!("this is another kind of token; give {wanted}"))
        };
        mixed_up.map(warning).collect()
    }
}
