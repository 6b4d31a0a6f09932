use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use http::Method;
use tokio::time::Instant;

use super::{
    api::Api,
    buttons::MOST_BUTTONS,
    directory::{self, Directory},
    identify::Pace,
    responses::Responses,
    warnings::Warnings,
};
use crate::{
    channel::{
        Cursor, Health, InvalidSetting, Menus, Recent,
        api::{base_url, unrecognised},
        macros::setters,
    },
    markup::Format,
    message::{Address, SendError},
    rate_limit::{Rate, RateLimitLayer},
    transport::HttpService,
    util::debug_fields,
};

/// One Discord bot. Cloning is cheap.
#[derive(Clone)]
#[must_use]
pub struct Discord {
    pub(super) api: Api,
    pub(super) message_content: bool,
    pub(super) answers_edits: bool,
    pub(super) link_previews: bool,
    pub(super) slash_commands: bool,
    /// `None` leaves the application's commands alone.
    pub(super) menus: Option<Menus>,
    pub(super) health: Health,
    pub(super) cursor: Cursor,
    /// Shared, so that it holds across the restarts of a receiver.
    pub(super) pace: Arc<Mutex<Pace>>,
    pub(super) directory: Directory,
    /// When Discord last refused each channel's earlier messages.
    pub(super) closed_histories: Recent<String, Instant>,
    pub(super) responses: Responses,
    pub(super) warnings: Warnings,
}

impl Discord {
    /// The bot with this token, reached through `http`.
    pub fn new(http: impl HttpService, bot_token: &str) -> Result<Self, InvalidSetting> {
        Ok(Self {
            api: Api::new(http, bot_token)?,
            message_content: false,
            answers_edits: false,
            link_previews: false,
            slash_commands: true,
            menus: None,
            health: Health::default(),
            cursor: Cursor::default(),
            pace: Arc::new(Mutex::new(Pace::new(Instant::now()))),
            directory: Directory::new(),
            closed_histories: Recent::new(directory::LIFETIME),
            responses: Responses::new(),
            warnings: Warnings::default(),
        })
    }

    /// Uses another server than `https://discord.com`.
    pub fn with_base_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
        self.api.rest.base_url = base_url(url)?;
        Ok(self)
    }

    /// Has [`listen`](Self::listen) register these as slash commands, in place of those from an earlier
    /// run, and hand each use to the bot as the text `/name arguments`. The application's other commands
    /// stay. Discord has no menu for one user, so [`Menus::users`] is not used.
    pub fn with_menus(mut self, menus: Menus) -> Self {
        self.menus = Some(menus);
        self
    }

    setters! {
        /// With `false`, the bot offers no slash commands, and removes those that it has registered.
        with_slash_commands(slash_commands: bool);

        /// Asks for the text of every message. Without it the bot reads only direct messages and
        /// those that mention it.
        ///
        /// Discord refuses the connection unless the application has the Message Content intent.
        with_message_content(message_content: bool);

        /// With `true`, an edit of an old message is answered as a new one. Discord reports an edit
        /// again when it adds a link's preview, so the bot needs a [`DedupeLayer`](crate::DedupeLayer).
        with_answer_edits(answers_edits: bool);

        /// With `true`, Discord fetches a link in a text to show a preview. A model can be talked into
        /// writing a link that carries the conversation away, so the default is `false`.
        with_link_previews(link_previews: bool);

        /// Sets where [`listen`](Self::listen) keeps its session, so that the next process resumes it
        /// and gets what was written meanwhile. By default it is in memory. The last second's messages
        /// may come again, so the bot needs an [`InboxLayer`](crate::InboxLayer) in the same store.
        with_cursor(cursor: Cursor);
    }

    /// Discord's Markdown, 2,000 characters to a message, and 25 buttons under one.
    pub fn format(&self) -> Format {
        let format = Format::discord();
        let longest_text = format.limit();
        format.with_buttons(MOST_BUTTONS, longest_text)
    }

    /// Discord's pace: five messages in five seconds in a channel, and 50 requests a second overall.
    /// Both hold with a burst included.
    pub fn rate_limit(&self) -> RateLimitLayer {
        RateLimitLayer::per_chat()
            .with_rate(Rate::every(Duration::from_millis(1_250)).with_burst(2))
            .with_overall_rate(Rate::per_second(45).with_burst(5))
    }

    /// The address of a channel or thread, to write to it unprompted.
    pub fn address(&self, channel_id: impl fmt::Display) -> Address {
        Address::new("discord", channel_id.to_string()).with_account(&*self.api.account)
    }

    /// Whether the gateway is connected, and the bot is taking its messages.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Asks Discord who the bot is, which proves the token. The answer is for people to read.
    pub async fn identify(&self) -> Result<String, SendError> {
        let me = self.api.call(Method::GET, "/users/@me", None).await?;
        let name = me["username"].as_str().map(|name| format!("@{name}"));
        name.ok_or_else(|| unrecognised("Discord gave no username"))
    }
}

debug_fields!(Discord, api.account);
