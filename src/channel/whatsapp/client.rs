use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use secrecy::SecretString;

use super::{
    buttons,
    error::{self, RECIPIENT_GAP},
    people::{People, is_group},
    setup,
    throttle::Throttle,
};
use crate::{
    channel::{
        Capability, Channel, ChannelFuture, Downloader, Intake, InvalidSetting, Recent, Webhook,
        api::{base_url, unrecognised},
        macros::{forward_to_inherent, setters},
        quotes::Quotes,
        resend::ResendLayer,
        rest::{Rest, file_id, is_path_safe},
        signature::SigningKey,
    },
    markup::Format,
    message::{Address, Error, SendError},
    rate_limit::{Rate, RateLimitLayer},
    state::RecordStore,
    transport::HttpService,
    util::debug_fields,
};

/// One business phone number. Cloning is cheap.
#[derive(Clone)]
#[must_use]
pub struct WhatsApp {
    pub(super) api: Rest,
    pub(super) api_version: Arc<str>,
    pub(super) phone_number_id: Arc<str>,
    pub(super) app_secret: Option<SigningKey>,
    pub(super) verify_token: Option<Arc<SecretString>>,
    /// The id of each chat's latest message, which a typing sign must name.
    pub(super) latest_messages: Recent<String, String>,
    pub(super) link_previews: bool,
    pub(super) resend: ResendLayer,
    pub(super) quotes: Quotes,
    pub(super) people: People,
    pub(super) throttle: Throttle,
}

impl WhatsApp {
    /// The number with this id, which is not the phone number itself, reached through `http`.
    pub fn new(
        http: impl HttpService,
        phone_number_id: &str,
        access_token: &str,
    ) -> Result<Self, InvalidSetting> {
        const BASE_URL: &str = "https://graph.facebook.com";
        let phone_number_id = phone_number_id.trim();
        if !is_path_safe(phone_number_id) {
            return Err(InvalidSetting::new(
                "phone_number_id",
                "must be the id that Meta gave the number, not the number itself",
            ));
        }
        Ok(Self {
            api: Rest::new(http, BASE_URL, "Bearer", "access_token", access_token)?,
            api_version: "v23.0".into(),
            phone_number_id: phone_number_id.into(),
            app_secret: None,
            verify_token: None,
            latest_messages: Recent::new(Duration::from_secs(3_600)),
            link_previews: false,
            resend: ResendLayer::default(),
            quotes: Quotes::new(),
            people: People::new(phone_number_id),
            throttle: Throttle::new(),
        })
    }

    /// Uses another server than `https://graph.facebook.com`.
    pub fn with_base_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
        self.api.base_url = base_url(url)?;
        Ok(self)
    }

    /// Uses another version of the Graph API than `v23.0`.
    pub fn with_api_version(mut self, version: &str) -> Result<Self, InvalidSetting> {
        let is_number = |part: &str| part.bytes().all(|b| b.is_ascii_digit()) && !part.is_empty();
        let version = version.trim();
        if !version
            .strip_prefix('v')
            .is_some_and(|number| number.split('.').all(is_number))
        {
            return Err(InvalidSetting::new("api_version", "must look like `v23.0`"));
        }
        self.api_version = version.into();
        Ok(self)
    }

    /// Sets the secret of the Meta app, which signs each webhook request.
    pub fn with_app_secret(mut self, secret: &str) -> Result<Self, InvalidSetting> {
        self.app_secret = Some(SigningKey::new("app_secret", secret)?);
        self.api = self.api.with_secret(secret);
        Ok(self)
    }

    /// Sets the phrase that Meta repeats in the handshake, when the webhook is registered.
    pub fn with_verify_token(mut self, token: &str) -> Result<Self, InvalidSetting> {
        match token.trim() {
            "" => return Err(InvalidSetting::new("verify_token", "must not be empty")),
            token => self.verify_token = Some(Arc::new(token.into())),
        }
        Ok(self)
    }

    /// Keeps in `store` what must outlive the process: which number and user id are one person, and
    /// the files of the messages that the bot answers, for quotes. By default all is kept in memory.
    pub fn with_records(mut self, store: impl RecordStore) -> Self {
        let store = Arc::new(store);
        self.people.use_store(store.clone());
        self.quotes.use_store(store);
        self
    }

    setters! {
        /// With `true`, the [store](Self::with_records) also keeps the text of what the bot sends and
        /// answers, for 7 days, so that a quote gives it after a restart or on another replica. That is
        /// off by default, since `/new` does not delete it.
        with_store_quotes(quotes.stores_text: bool);

        /// With `true`, WhatsApp fetches the first link of a text, to show a preview. That is off by
        /// default, since a model can be led to put a conversation's secrets in an address.
        with_link_previews(link_previews: bool);

        /// Sets where a message is kept until its receipt, to send it again if that says it failed. By
        /// default it is kept [in memory](ResendLayer::default).
        with_resend(resend: ResendLayer);
    }

    /// WhatsApp's marks, 4,096 UTF-16 units to a message or 1,024 with up to ten buttons, and whole
    /// replies. A group has no buttons.
    pub fn format(&self) -> Format {
        Format::whatsapp()
            .with_buttons(buttons::MOST_BUTTONS, buttons::LONGEST_TEXT)
            .with_buttons_in(|chat| !is_group(chat))
    }

    /// The address of a phone number, a user id or a group id, to write to it unprompted.
    pub fn address(&self, chat_id: impl fmt::Display) -> Address {
        Address::new("whatsapp", chat_id.to_string()).with_account(&*self.phone_number_id)
    }

    /// WhatsApp's reported pace: a message in 6 s to one person after a burst of 40, and 80 a second
    /// overall, a burst included.
    pub fn rate_limit(&self) -> RateLimitLayer {
        RateLimitLayer::per_chat()
            .with_rate(Rate::every(RECIPIENT_GAP).with_burst(40))
            .with_overall_rate(Rate::per_second(70).with_burst(10))
    }

    /// Fetches the files that people send, from Meta's own servers, and completes quotes.
    pub fn downloader(&self) -> Downloader {
        let (whatsapp, shared) = (self.clone(), Arc::new(self.clone()));
        let fetch = move |media_id, cap| whatsapp.clone().download(media_id, cap);
        Downloader::new(fetch).with_lookup(move |message| {
            let whatsapp = shared.clone();
            Box::pin(async move {
                let completed = whatsapp.quotes.complete(message).await;
                completed.and(whatsapp.people.keep(message.sender()).await)
            })
        })
    }

    /// How many receipts have told the webhook that an accepted message was not delivered.
    pub fn failed_receipts(&self) -> u64 {
        self.resend.failed_reports()
    }

    /// Asks Meta for the phone number, which proves the token. The answer is for people to read.
    pub async fn identify(&self) -> Result<String, SendError> {
        let answer = self
            .api
            .get(&self.path("?fields=display_phone_number"))
            .await?;
        let number = &error::outcome(&self.api, answer)?["display_phone_number"];
        let number = number.as_str().map(str::to_owned);
        number.ok_or_else(|| unrecognised("WhatsApp's answer names no number"))
    }

    async fn download(self, media_id: String, cap: usize) -> Result<Bytes, SendError> {
        let path = format!("/{}/{}", self.api_version, file_id(&media_id)?);
        let media = error::outcome(&self.api, self.api.get(&path).await?)?;
        let url = media["url"].as_str();
        let url = url.ok_or_else(|| unrecognised("WhatsApp gave no URL for the file"))?;
        self.api
            .download(url, &["https://lookaside.fbsbx.com"], cap)
            .await
    }

    /// The path of the number's resource, and then `rest`.
    pub(super) fn path(&self, rest: &str) -> String {
        format!("/{}/{}{rest}", self.api_version, self.phone_number_id)
    }
}

impl Channel for WhatsApp {
    forward_to_inherent!(api);

    fn capabilities(&self) -> &[Capability] {
        use Capability::*;
        &[Typing, Reactions, Buttons, Uploads, Emoji]
    }

    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        Some(self.webhook(intake))
    }

    fn setup_problems(&self) -> ChannelFuture<'_, Vec<String>> {
        Box::pin(setup::problems(
            &self.api,
            &self.api_version,
            &self.phone_number_id,
        ))
    }

    fn use_records(&mut self, records: Arc<dyn RecordStore>) {
        *self = self.clone().with_records(records);
    }

    fn all_addresses(&self, given: Address) -> ChannelFuture<'_, Vec<Address>> {
        Box::pin(async move { self.addresses_of(&given).await })
    }

    fn erase<'a>(&'a self, chat: &'a Address) -> ChannelFuture<'a, (), Error> {
        Box::pin(async move {
            if chat.account() != Some(&*self.phone_number_id) {
                return Ok(());
            }
            self.latest_messages.set(chat.chat().into(), None);
            self.quotes.erase(chat).await?;
            self.people.erase(chat.chat()).await
        })
    }

    fn bot_id(&self) -> Option<String> {
        Some(self.phone_number_id.to_string())
    }

    fn resend_mut(&mut self) -> Option<&mut ResendLayer> {
        Some(&mut self.resend)
    }
}

debug_fields!(WhatsApp, phone_number_id);
