use std::{fmt, sync::Arc};

use http::HeaderValue;

use super::{api::Api, buttons, lookup::Lookup, response_url::ResponseUrls, status::Statuses};
use crate::{
    channel::{
        Downloader, Health, InvalidSetting, api::base_url, macros::setters, rest::authorization,
        signature::SigningKey,
    },
    markup::Format,
    message::{Address, Outbound, PieceKind, SendError},
    rate_limit::{Rate, RateLimitLayer},
    transport::HttpService,
    util::debug_fields,
};

/// One Slack app in one workspace. Cloning is cheap.
#[derive(Clone)]
#[must_use]
pub struct Slack {
    pub(super) api: Api,
    pub(super) signing_key: Option<SigningKey>,
    pub(super) app_token: Option<HeaderValue>,
    pub(super) slash_command: Option<Arc<str>>,
    pub(super) reply_in_thread: bool,
    pub(super) answers_edits: bool,
    pub(super) link_previews: bool,
    pub(super) health: Health,
    pub(super) response_urls: ResponseUrls,
    pub(super) statuses: Statuses,
}

impl Slack {
    /// The bot with this token, reached through `http`.
    pub fn new(http: impl HttpService, bot_token: &str) -> Result<Self, InvalidSetting> {
        Ok(Self {
            api: Api::new(http, bot_token)?,
            signing_key: None,
            app_token: None,
            slash_command: None,
            reply_in_thread: true,
            answers_edits: false,
            link_previews: false,
            health: Health::default(),
            response_urls: ResponseUrls::new(),
            statuses: Statuses::default(),
        })
    }

    /// Uses another server than `https://slack.com`.
    pub fn with_base_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
        self.api.rest.base_url = base_url(url)?;
        Ok(self)
    }

    /// Sets the secret that Slack signs its requests with, which [`webhook`](Self::webhook) needs.
    pub fn with_signing_secret(mut self, secret: &str) -> Result<Self, InvalidSetting> {
        self.signing_key = Some(SigningKey::new("signing_secret", secret)?);
        Ok(self)
    }

    /// Sets the app-level token, which [`listen`](Self::listen) needs.
    pub fn with_app_token(mut self, token: &str) -> Result<Self, InvalidSetting> {
        self.app_token = Some(authorization("Bearer", "app_token", token)?);
        self.api.rest = self.api.rest.with_secret(token);
        Ok(self)
    }

    /// Names one slash command that stands for all of the bot's: with `/bot`, `/bot status` arrives
    /// as `/status`, a name that Slack keeps for itself. Any other arrives as it was typed.
    pub fn with_slash_command(mut self, name: &str) -> Self {
        self.slash_command = Some(name.trim().trim_start_matches('/').into());
        self
    }

    setters! {
        /// With `false`, a message in a channel is answered there, and not in a new thread under it.
        with_reply_in_thread(reply_in_thread: bool);

        /// With `true`, an edit of an old message is answered as a new one. An unfurl is no edit.
        with_answer_edits(answers_edits: bool);

        /// With `true`, Slack fetches a link in a text to show a preview. A model can be talked into
        /// writing a link that carries the conversation away, so the default is `false`.
        with_link_previews(link_previews: bool);
    }

    /// Slack's mrkdwn, 4,000 characters to a message, or 3,000 with up to 25 buttons.
    pub fn format(&self) -> Format {
        Format::slack().with_buttons(buttons::MOST_BUTTONS, buttons::LONGEST_TEXT)
    }

    /// Slack's pace in a channel: a message a second, and 50 edits a minute, after a short burst.
    pub fn rate_limit(&self) -> RateLimitLayer {
        let is_edit = |request: &Outbound| request.kind() == PieceKind::Edit;
        RateLimitLayer::per_chat()
            .with_rate(Rate::per_second(1).with_burst(3))
            .with_rate_when(Rate::per_minute(50).with_burst(3), is_edit)
    }

    /// Fetches the files that people send, from Slack's own hosts. It also looks up the names in a
    /// message, and the thread before it.
    pub fn downloader(&self) -> Downloader {
        let (api, lookup) = (self.api.clone(), Arc::new(Lookup::new(self.api.clone())));
        Downloader::new(move |url, cap| api.clone().download(url, cap)).with_lookup(
            move |message| {
                let lookup = lookup.clone();
                Box::pin(async move { lookup.complete(message).await })
            },
        )
    }

    /// The address of a channel, to write to it unprompted. It holds the bot's user id, which is
    /// asked of Slack once.
    pub async fn address(&self, channel_id: impl fmt::Display) -> Result<Address, SendError> {
        let bot = self.api.bot().await?;
        Ok(bot.address(&channel_id.to_string()))
    }

    /// Whether the socket is connected, and the bot is taking its messages.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Asks Slack who the bot is, which proves the bot token. The answer is for people to read.
    pub async fn identify(&self) -> Result<String, SendError> {
        Ok(format!("@{}", self.api.prove_token().await?.name))
    }
}

debug_fields!(Slack);
