use std::{iter, num::NonZeroUsize};

use serde::{Deserialize, Serialize};

use super::{
    Sms,
    number::{NUMBER_FORM, as_twilio_writes},
};
use crate::{
    channel::{BuildContext, ChannelConfig, api::missing_webhook_path},
    chunker::{ChunkOptions, Chunker},
    config::{InvalidValue, Secret, Url},
    markup::Format,
    message::BoxError,
};

/// The keys of `[channels.sms]`, which build a [`Sms`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SmsConfig {
    account_sid: String,
    auth_token: Secret,
    public_url: Url,
    from: Option<String>,
    max_segments: Option<NonZeroUsize>,
    max_messages: Option<usize>,
    shortened_notice: Option<String>,
    receipts: Option<bool>,
    keywords: Option<Vec<String>>,
}

impl ChannelConfig for SmsConfig {
    type Channel = Sms;
    const NAME: &str = "sms";
    const HAS_THREADS: bool = false;
    const VARIABLES: &[(&str, &str)] = &[
        ("account_sid", "TWILIO_ACCOUNT_SID"),
        ("auth_token", "TWILIO_AUTH_TOKEN"),
        ("public_url", "TWILIO_PUBLIC_URL"),
    ];
    const HINTS: &[(&str, &str)] = &[
        ("account_sid", "Twilio's console, under Account Info"),
        ("auth_token", "beside it"),
        (
            "public_url",
            "the number's webhook, as in https://bot.example.com/webhooks/sms",
        ),
    ];
    const WEBHOOK_KEYS: &[&str] = &["auth_token", "public_url"];

    fn build(&self, context: &BuildContext) -> Result<Sms, BoxError> {
        let (http, token) = (context.http.clone(), self.auth_token.expose());
        let mut sms =
            Sms::new(http, &self.account_sid, token)?.with_public_url(&self.public_url.0)?;
        if let Some(url) = &context.base_url {
            sms = sms.with_base_url(&url.0)?;
        }
        if let Some(number) = &self.from {
            sms = sms.with_from(number)?;
        }
        if let Some(segments) = self.max_segments {
            sms = sms.with_max_segments(segments.get());
        }
        if let Some(wanted) = self.receipts {
            sms = sms.with_receipts(wanted);
        }
        if let Some(words) = &self.keywords {
            sms = sms.with_keywords(words);
        }
        sms.max_messages = self.max_messages.unwrap_or(sms.max_messages);
        if sms.max_messages < 2 {
            let problem = "must be at least 2, since the notice of a shortened reply takes one";
            return Err(InvalidValue::new("max_messages", problem).into());
        }
        sms.shortened_notice = self.shortened_notice.clone();
        if let Some(notice) = &self.shortened_notice
            && !fits_in_one_message(notice, sms.format())
        {
            return Err(InvalidValue::new("shortened_notice", "must fit in one message").into());
        }
        Ok(sms)
    }

    /// Twilio writes a number with its plus. Without quotes, the plus is read as a sign and lost.
    fn sender_id(id: &str) -> Result<String, &'static str> {
        const LONGEST_SHORT_CODE: usize = 8;
        let bare = id.trim();
        if bare.len() > LONGEST_SHORT_CODE && bare.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("write a number in quotes, with `+` and its country code");
        }
        Ok(id.to_owned())
    }

    fn chat_id(id: &str) -> Result<String, &'static str> {
        // TOML drops the `+` of a number that has no quotes.
        as_twilio_writes(&Self::sender_id(id)?.replace("(0)", "")).ok_or(NUMBER_FORM)
    }

    fn id_warning(id: &str) -> Option<&'static str> {
        // Another of Twilio's channels puts its name first, and may have ids that are no numbers.
        let is_other_channel = id
            .split_once(':')
            .is_some_and(|(channel, _)| channel != "tel");
        let digits = id.strip_prefix('+').unwrap_or(id);
        let is_number =
            !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit());
        (!is_number && !is_other_channel).then_some(
            "Twilio writes a number as `+`, its country code and nothing but digits, as in +15551234567, so this matches nobody",
        )
    }

    fn warnings(&self) -> Vec<InvalidValue> {
        let uri = self.public_url.0.trim().parse::<http::Uri>().ok();
        let problem = uri.and_then(|uri| match uri.host()? {
            "localhost" | "127.0.0.1" | "[::1]" | "0.0.0.0" => Some(
                "Twilio cannot reach this host; give the URL that is in Twilio's console".into(),
            ),
            _ => missing_webhook_path(&uri, Self::NAME),
        });
        Vec::from_iter(problem.map(|problem| InvalidValue::new("public_url", problem)))
    }
}

fn fits_in_one_message(text: &str, format: Format) -> bool {
    Chunker::whole(format, &ChunkOptions::default()).is_ok_and(|mut chunker| {
        chunker.push(text);
        chunker.finish();
        iter::from_fn(|| chunker.next_piece()).nth(1).is_none()
    })
}
