use std::{
    fmt,
    sync::{Arc, atomic::AtomicBool},
};

use secrecy::SecretString;
use tokio::sync::OnceCell;

use super::{
    api::Api,
    buttons::{MOST_BUTTONS, TAP},
};
use crate::{
    channel::{
        Downloader, Health, InvalidSetting, api::base_url, buttons::Acknowledgements,
        macros::setters, rest::is_path_safe,
    },
    markup::Format,
    message::{Address, Outbound, SendError},
    rate_limit::{Rate, RateLimitLayer},
    transport::HttpService,
    util::debug_fields,
};

/// One Telegram bot. Cloning is cheap.
#[derive(Clone)]
#[must_use]
pub struct Telegram {
    pub(super) api: Api,
    pub(super) webhook_secret: Option<Arc<SecretString>>,
    pub(super) webhook_url: Option<Arc<str>>,
    pub(super) answers_edits: bool,
    pub(super) link_previews: bool,
    pub(super) mentions: bool,
    pub(super) replaces_webhook: bool,
    pub(super) health: Health,
    pub(super) acknowledgements: Acknowledgements,
    /// Whether a request with the secret has come, which shows that the registered webhook is ours.
    pub(super) has_been_called: Arc<AtomicBool>,
    /// Set once the webhook has been checked for taps.
    pub(super) asked_for_taps: Arc<OnceCell<()>>,
}

impl Telegram {
    /// The bot with this token, reached through `http`.
    pub fn new(http: impl HttpService, bot_token: &str) -> Result<Self, InvalidSetting> {
        Ok(Self {
            api: Api::new(http, bot_token)?,
            webhook_secret: None,
            webhook_url: None,
            answers_edits: false,
            link_previews: false,
            mentions: false,
            replaces_webhook: false,
            health: Health::default(),
            acknowledgements: Acknowledgements::default(),
            has_been_called: Arc::default(),
            asked_for_taps: Arc::default(),
        })
    }

    /// Uses another server than `https://api.telegram.org`.
    pub fn with_base_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
        self.api.rest.base_url = base_url(url)?;
        Ok(self)
    }

    /// Sets the secret that Telegram repeats on each webhook request.
    pub fn with_webhook_secret(mut self, secret: &str) -> Result<Self, InvalidSetting> {
        if secret.len() > 256 || !is_path_safe(secret) {
            let problem = "must be 1 to 256 letters, digits, `_` or `-`";
            return Err(InvalidSetting::new("webhook_secret", problem));
        }
        self.api.rest = self.api.rest.with_secret(secret);
        self.webhook_secret = Some(Arc::new(secret.into()));
        Ok(self)
    }

    /// Sets the URL that [`Channel::run`](crate::channel::Channel::run) registers as the webhook. It
    /// needs a [secret](Self::with_webhook_secret) too.
    pub fn with_webhook_url(mut self, url: &str) -> Self {
        self.webhook_url = Some(url.into());
        self
    }

    /// Sets the bot's username, which is otherwise asked of Telegram when it is first needed.
    pub fn with_username(mut self, username: &str) -> Self {
        let username = Arc::<str>::from(username.trim_start_matches('@'));
        self.api.username = Arc::new(username.into());
        self
    }

    setters! {
        /// With `true`, an edit of an old message is answered as a new one.
        with_answer_edits(answers_edits: bool);

        /// With `true`, Telegram fetches a link in a text to show a preview. A model can be talked into
        /// writing a link that carries the conversation away, so the default is `false`.
        with_link_previews(link_previews: bool);

        /// With `true`, an `@username` in a text to a group notifies that user. By default its `@` is
        /// sent as a fullwidth one, which notifies nobody.
        with_mentions(mentions: bool);

        /// With `true`, [`listen`](Self::listen) removes a webhook that is registered, and
        /// [`set_webhook`](Self::set_webhook) replaces one at another address. By default both fail,
        /// since that webhook's server would get no more messages.
        with_replace_webhook(replaces_webhook: bool);
    }

    /// The kinds of update that start a turn.
    pub(super) fn wanted_updates(&self) -> &'static [&'static str] {
        if self.answers_edits {
            &[
                "message",
                "channel_post",
                "edited_message",
                "edited_channel_post",
                TAP,
            ]
        } else {
            &["message", "channel_post", TAP]
        }
    }

    /// Telegram's HTML, 4,096 characters to a message, and 100 buttons under one.
    pub fn format(&self) -> Format {
        let format = Format::telegram();
        let longest_text = format.limit();
        format.with_buttons(MOST_BUTTONS, longest_text)
    }

    /// The address of a chat, to write to it unprompted.
    pub fn address(&self, chat_id: impl fmt::Display) -> Address {
        Address::new("telegram", chat_id.to_string()).with_account(&*self.api.bot_id)
    }

    /// Telegram's pace: a message a second in a chat, 20 a minute in a group, 30 a second overall.
    /// The last two hold with a burst included.
    pub fn rate_limit(&self) -> RateLimitLayer {
        let is_group = |request: &Outbound| request.address().chat().starts_with('-');
        RateLimitLayer::per_chat()
            .with_rate(Rate::per_second(1).with_burst(3))
            .with_rate_when(Rate::per_minute(17).with_burst(3), is_group)
            .with_overall_rate(Rate::per_second(25).with_burst(5))
    }

    /// Fetches the files that people send, from Telegram's own server.
    pub fn downloader(&self) -> Downloader {
        let api = self.api.clone();
        Downloader::new(move |file_id, cap| api.clone().download(file_id, cap))
    }

    /// Whether the last poll was answered, and the bot took its messages.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Asks Telegram who the bot is, which proves the token. The answer is for people to read.
    pub async fn identify(&self) -> Result<String, SendError> {
        let username = self.api.ask_username().await?;
        let _already_known = self.api.username.set(username.clone());
        Ok(format!("@{username}"))
    }
}

debug_fields!(Telegram, api.bot_id);
