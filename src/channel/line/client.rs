use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;

use super::{api, buttons::MOST_BUTTONS, names::Names, routes::Routes, setup};
use crate::{
    channel::{
        Capability, Channel, ChannelFuture, Downloader, Intake, InvalidSetting, Recent, Webhook,
        api::{base_url, unrecognised},
        macros::{forward_to_inherent, setters},
        quotes::Quotes,
        rest::{Rest, file_id},
        signature::SigningKey,
    },
    markup::Format,
    message::{Address, Error, SendError},
    rate_limit::{Rate, RateLimitLayer},
    state::RecordStore,
    transport::HttpService,
    util::debug_fields,
};

const HOUR: Duration = Duration::from_secs(3_600);

/// One LINE official account. Cloning is cheap, and clones share their reply tokens.
#[derive(Clone)]
#[must_use]
pub struct Line {
    pub(super) api: Rest,
    pub(super) data_url: Arc<str>,
    pub(super) channel_secret: Option<SigningKey>,
    pub(super) bot_id: Arc<OnceLock<String>>,
    pub(super) routes: Routes,
    /// What it takes to quote a group's message, by the message's id.
    pub(super) quote_tokens: Recent<String, String>,
    pub(super) quotes: Quotes,
    names: Names,
}

impl Line {
    /// The account with this channel access token, reached through `http`.
    pub fn new(http: impl HttpService, access_token: &str) -> Result<Self, InvalidSetting> {
        Ok(Self {
            api: Rest::new(http, api::BASE_URL, "Bearer", "access_token", access_token)?,
            data_url: api::DATA_URL.into(),
            channel_secret: None,
            bot_id: Arc::default(),
            routes: Routes::new(),
            quote_tokens: Recent::new(HOUR),
            quotes: Quotes::new(),
            names: Names::new(),
        })
    }

    /// Uses one other server in place of `https://api.line.me` and `https://api-data.line.me`.
    pub fn with_base_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
        self.api.base_url = base_url(url)?;
        self.data_url = self.api.base_url.clone();
        Ok(self)
    }

    /// Sets the secret that LINE signs each webhook request with.
    pub fn with_channel_secret(mut self, secret: &str) -> Result<Self, InvalidSetting> {
        self.channel_secret = Some(SigningKey::new("channel_secret", secret)?);
        self.api = self.api.with_secret(secret);
        Ok(self)
    }

    /// Keeps in `store` what a quote needs after a restart: which messages are the bot's, and the files
    /// of those that it answers. By default all is kept in memory.
    pub fn with_records(mut self, store: impl RecordStore) -> Self {
        self.quotes.use_store(store);
        self
    }

    setters! {
        /// With `true`, the [store](Self::with_records) also keeps the text of what the bot sends and
        /// answers, for 7 days, so that a quote gives it after a restart or on another replica. That is
        /// off by default, since `/new` does not delete it.
        with_store_quotes(quotes.stores_text: bool);

        /// Sets how long after its arrival a reply token is tried: 50 s by default, since LINE promises
        /// a minute. With zero, everything is pushed.
        with_reply_window(routes.reply_window: Duration);
    }

    /// Plain text, 5,000 UTF-16 units to a message, five messages to a request, 16 buttons under one,
    /// and whole replies.
    pub fn format(&self) -> Format {
        let format = Format::line();
        let longest_text = format.limit();
        format.with_buttons(MOST_BUTTONS, longest_text)
    }

    /// The address of a user, a group or a room, to write to it unprompted.
    ///
    /// Its account is the bot's user id, once an event or [`identify`](Self::identify) has told it.
    pub fn address(&self, chat_id: impl fmt::Display) -> Address {
        let address = Address::new("line", chat_id.to_string());
        match self.bot_id.get() {
            Some(id) => address.with_account(id),
            None => address,
        }
    }

    /// LINE's pace: 2,000 requests a second overall, a burst included.
    pub fn rate_limit(&self) -> RateLimitLayer {
        RateLimitLayer::per_chat().with_overall_rate(Rate::per_second(1_900).with_burst(100))
    }

    /// Fetches the files that people send, from LINE's own server. It also looks up people's names, and
    /// completes quotes.
    pub fn downloader(&self) -> Downloader {
        let (line, shared) = (self.clone(), Arc::new(self.clone()));
        let fetch = move |message_id, cap| line.clone().download(message_id, cap);
        Downloader::new(fetch).with_lookup(move |message| {
            let line = shared.clone();
            Box::pin(async move {
                let completed = line.quotes.complete(message).await;
                line.names.add_to(&line.api, message).await;
                completed
            })
        })
    }

    /// Asks LINE who the bot is, which proves the token. The answer is for people to read.
    pub async fn identify(&self) -> Result<String, SendError> {
        let info = api::outcome(&self.api, self.api.get("/v2/bot/info").await?)?;
        let name = info["basicId"].as_str().or(info["userId"].as_str());
        let name = name.ok_or_else(|| unrecognised("LINE's answer names no bot"))?;
        self.learn_bot_id(&info["userId"]);
        Ok(name.to_owned())
    }

    async fn download(self, message_id: String, cap: usize) -> Result<Bytes, SendError> {
        let url = format!(
            "{}/v2/bot/message/{}/content",
            self.data_url,
            file_id(&message_id)?
        );
        self.api.download(&url, &[&self.data_url], cap).await
    }

    pub(super) fn learn_bot_id(&self, id: &serde_json::Value) {
        if let Some(id) = id.as_str() {
            self.bot_id.get_or_init(|| id.to_owned());
        }
    }
}

impl Channel for Line {
    forward_to_inherent!(api);

    fn capabilities(&self) -> &[Capability] {
        use Capability::*;
        &[Typing, Buttons, Stickers, Emoji]
    }

    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        Some(self.webhook(intake))
    }

    fn setup_problems(&self) -> ChannelFuture<'_, Vec<String>> {
        Box::pin(setup::problems(&self.api))
    }

    fn use_records(&mut self, records: Arc<dyn RecordStore>) {
        *self = self.clone().with_records(records);
    }

    fn erase<'a>(&'a self, chat: &'a Address) -> ChannelFuture<'a, (), Error> {
        let is_anothers = self
            .bot_id
            .get()
            .is_some_and(|id| chat.account() != Some(id));
        match is_anothers {
            true => Box::pin(async { Ok(()) }),
            false => Box::pin(self.quotes.erase(chat)),
        }
    }

    fn look_up_bot_id(&self) -> Option<ChannelFuture<'_, Option<String>>> {
        Some(Box::pin(async {
            self.identify().await?;
            Ok(self.bot_id.get().cloned())
        }))
    }
}

debug_fields!(Line, bot_id);
