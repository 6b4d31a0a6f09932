use std::{fmt, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use super::{
    error,
    keywords::DEFAULT_KEYWORDS,
    lookup::Lookup,
    number::{NUMBER_FORM, as_twilio_writes},
    public_url::PublicUrl,
};
use crate::{
    channel::{
        Channel, ChannelFuture, Downloader, Intake, InvalidSetting, Webhook,
        api::{base_url, unrecognised},
        macros::{forward_to_inherent, setters},
        resend::ResendLayer,
        rest::{Rest, is_path_safe, is_under},
        signature::SigningKey,
    },
    markup::Format,
    message::{Address, SendError},
    rate_limit::{Rate, RateLimitLayer},
    transport::HttpService,
    util::debug_fields,
};

const BASE_URL: &str = "https://api.twilio.com";

/// Where the API redirects a request for a file.
const MEDIA_ORIGINS: [&str; 3] = [
    "https://mms.twiliocdn.com",
    "https://media.twiliocdn.com",
    "https://s3-external-1.amazonaws.com/media.twiliocdn.com",
];

/// One Twilio account. Cloning is cheap.
#[derive(Clone)]
#[must_use]
pub struct Sms {
    pub(super) api: Rest,
    pub(super) account_sid: Arc<str>,
    pub(super) auth_token: SigningKey,
    pub(super) public_url: Option<Arc<PublicUrl>>,
    pub(super) from: Option<Arc<str>>,
    pub(super) wants_receipts: bool,
    pub(super) keywords: Arc<[String]>,
    pub(super) resend: ResendLayer,
    pub(super) max_segments: usize,
    pub(super) max_messages: usize,
    pub(super) shortened_notice: Option<String>,
}

impl Sms {
    /// The account with this SID and auth token, reached through `http`.
    pub fn new(
        http: impl HttpService,
        account_sid: &str,
        auth_token: &str,
    ) -> Result<Self, InvalidSetting> {
        let (account_sid, auth_token) = (account_sid.trim(), auth_token.trim());
        if !is_path_safe(account_sid) {
            return Err(InvalidSetting::new(
                "account_sid",
                "must be the account's SID, which is `AC` and then letters and digits",
            ));
        }
        let login = BASE64_STANDARD.encode(format!("{account_sid}:{auth_token}"));
        Ok(Self {
            api: Rest::new(http, BASE_URL, "Basic", "auth_token", &login)?.with_secret(auth_token),
            account_sid: account_sid.into(),
            auth_token: SigningKey::new("auth_token", auth_token)?,
            public_url: None,
            from: None,
            wants_receipts: true,
            keywords: DEFAULT_KEYWORDS.map(String::from).into(),
            resend: ResendLayer::default(),
            max_segments: 1,
            max_messages: 10,
            shortened_notice: None,
        })
    }

    /// Uses another server than `https://api.twilio.com`.
    pub fn with_base_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
        self.api.base_url = base_url(url)?;
        Ok(self)
    }

    /// Sets the webhook's whole URL, exactly as Twilio has it. Twilio signs that URL, and behind a
    /// proxy a request does not show it.
    pub fn with_public_url(mut self, url: &str) -> Result<Self, InvalidSetting> {
        let problem = "must be the webhook's whole http:// or https:// URL";
        let url = PublicUrl::parse(url.trim()).ok_or(InvalidSetting::new("public_url", problem))?;
        self.public_url = Some(Arc::new(url));
        Ok(self)
    }

    /// Sets the bot's own number, for a chat that is [named](Channel::complete_address) only by the
    /// person's. A reply always comes from the number that was written to.
    pub fn with_from(mut self, number: &str) -> Result<Self, InvalidSetting> {
        let number = as_twilio_writes(number.trim());
        self.from = Some(
            number
                .ok_or(InvalidSetting::new("from", NUMBER_FORM))?
                .into(),
        );
        Ok(self)
    }

    setters! {
        /// With `false`, does not ask Twilio to report each message's status to the public URL. A message
        /// that a carrier drops is then lost without a trace.
        with_receipts(wants_receipts: bool);

        /// Sets where a message is kept until its receipt, to send it again if that says it failed. By
        /// default it is kept [in memory](ResendLayer::default).
        with_resend(resend: ResendLayer);
    }

    /// Sets the words that Twilio answers itself. A message of only such a word, in any letter case,
    /// starts no turn. By default they are Twilio's own, such as `STOP`, `START` and `HELP`.
    ///
    /// With Advanced Opt-Out, Twilio marks the messages that it has answered, so give no words.
    pub fn with_keywords(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keywords = words.into_iter().map(Into::into).collect();
        self
    }

    /// Lets one message of the [format](Self::format) span this many segments. Each is billed.
    pub fn with_max_segments(mut self, segments: usize) -> Self {
        self.max_segments = segments.max(1);
        self
    }

    /// Plain text, one segment to a message by default, and at most ten messages to a reply.
    pub fn format(&self) -> Format {
        let format = Format::sms_segments(self.max_segments).with_max_messages(self.max_messages);
        match &self.shortened_notice {
            Some(notice) => format.with_shortened_notice(&**notice),
            None => format,
        }
    }

    /// The address to write to `to` unprompted. `from` is one of the account's numbers, or the SID
    /// of a messaging service.
    pub fn address(&self, from: impl fmt::Display, to: impl fmt::Display) -> Address {
        Address::new("sms", to.to_string()).with_account(from.to_string())
    }

    /// The pace of one long code: a message a second overall after a burst of three, which Twilio
    /// queues. For a faster sender, [replace it](RateLimitLayer::with_overall_rate).
    ///
    /// A typing request counts against it though SMS has none, so
    /// [turn typing off](crate::DeliverLayer::with_typing).
    pub fn rate_limit(&self) -> RateLimitLayer {
        RateLimitLayer::per_chat().with_overall_rate(Rate::per_second(1).with_burst(3))
    }

    /// Fetches the files of an MMS, from Twilio's own servers, and the words of a message that is
    /// replied to.
    pub fn downloader(&self) -> Downloader {
        let sms = self.clone();
        let lookup = Lookup::new(self.api.clone(), self.path("/Messages"));
        Downloader::new(move |url, cap| sms.clone().download(url, cap))
            .with_lookup(move |message| Box::pin(lookup.clone().complete(message)))
    }

    /// How many [receipts](Self::with_receipts) have told the webhook that a message was not
    /// delivered.
    pub fn failed_receipts(&self) -> u64 {
        self.resend.failed_reports()
    }

    /// Asks Twilio for the account's name, which proves the token. The answer is for people to read.
    pub async fn identify(&self) -> Result<String, SendError> {
        let account = error::outcome(&self.api, self.api.get(&self.path(".json")).await?)?;
        let name = account["friendly_name"].as_str().map(str::to_owned);
        name.ok_or_else(|| unrecognised("Twilio's answer names no account"))
    }

    async fn download(self, url: String, cap: usize) -> Result<Bytes, SendError> {
        let url = match url.strip_prefix(BASE_URL) {
            Some(path) => format!("{}{path}", self.api.base_url),
            None => url,
        };
        if is_under(&url, &self.api.base_url) {
            self.api.download(&url, &MEDIA_ORIGINS, cap).await
        } else {
            self.api.download_signed(&url, &MEDIA_ORIGINS, cap).await
        }
    }

    /// Where Twilio is to send receipts, if it is to send any.
    pub(super) fn receipts_url(&self) -> Option<&str> {
        let url = self.public_url.as_ref().filter(|_| self.wants_receipts)?;
        Some(&url.as_given)
    }

    /// The path of the account's resource, and then `rest`.
    pub(super) fn path(&self, rest: &str) -> String {
        format!("/2010-04-01/Accounts/{}{rest}", self.account_sid)
    }
}

impl Channel for Sms {
    forward_to_inherent!(api);

    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        Some(self.webhook(intake))
    }

    fn setup_problems(&self) -> ChannelFuture<'_, Vec<String>> {
        Box::pin(self.find_setup_problems())
    }

    fn bot_id(&self) -> Option<String> {
        Some(self.account_sid.to_string())
    }

    fn account(&self) -> ChannelFuture<'_, Option<String>> {
        Box::pin(async { Ok(self.from.as_deref().map(Into::into)) })
    }

    fn shares_bot_id(&self) -> bool {
        true
    }

    fn resend_mut(&mut self) -> Option<&mut ResendLayer> {
        Some(&mut self.resend)
    }
}

debug_fields!(Sms, account_sid);
