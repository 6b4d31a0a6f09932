use std::{iter, num::NonZeroUsize};

use serde::{Deserialize, Serialize};

use super::Sms;
use crate::{
    channel::{BuildContext, ChannelConfig},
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
    max_segments: Option<NonZeroUsize>,
    max_messages: Option<usize>,
    shortened_notice: Option<String>,
    receipts: Option<bool>,
    keywords: Option<Vec<String>>,
}

impl ChannelConfig for SmsConfig {
    type Channel = Sms;
    const NAME: &str = "sms";
    const VARIABLES: &[(&str, &str)] = &[
        ("account_sid", "TWILIO_ACCOUNT_SID"),
        ("auth_token", "TWILIO_AUTH_TOKEN"),
    ];

    fn build(&self, context: &BuildContext) -> Result<Sms, BoxError> {
        let (http, token) = (context.http.clone(), self.auth_token.expose());
        let mut sms =
            Sms::new(http, &self.account_sid, token)?.with_public_url(&self.public_url.0)?;
        if let Some(url) = &context.base_url {
            sms = sms.with_base_url(&url.0)?;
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
}

fn fits_in_one_message(text: &str, format: Format) -> bool {
    Chunker::whole(format, &ChunkOptions::default()).is_ok_and(|mut chunker| {
        chunker.push(text);
        chunker.finish();
        iter::from_fn(|| chunker.next_piece()).nth(1).is_none()
    })
}
