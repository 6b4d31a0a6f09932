use serde::{Deserialize, Serialize};

use super::{WhatsApp, people::is_phone_number};
use crate::{
    channel::{BuildContext, ChannelConfig},
    config::Secret,
    message::BoxError,
};

/// The keys of `[channels.whatsapp]`, which build a [`WhatsApp`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WhatsAppConfig {
    access_token: Secret,
    app_secret: Secret,
    verify_token: Secret,
    phone_number_id: String,
    api_version: Option<String>,
    store_quotes: Option<bool>,
}

impl ChannelConfig for WhatsAppConfig {
    type Channel = WhatsApp;
    const NAME: &str = "whatsapp";
    const HAS_THREADS: bool = false;
    const VARIABLES: &[(&str, &str)] = &[
        ("access_token", "WHATSAPP_ACCESS_TOKEN"),
        ("app_secret", "WHATSAPP_APP_SECRET"),
        ("verify_token", "WHATSAPP_VERIFY_TOKEN"),
        ("phone_number_id", "WHATSAPP_PHONE_NUMBER_ID"),
    ];
    const HINTS: &[(&str, &str)] = &[
        (
            "access_token",
            "a system user's token, from Meta's business settings",
        ),
        ("app_secret", "the app's settings, under Basic"),
        (
            "verify_token",
            "make one up, and give it to Meta with the webhook",
        ),
        (
            "phone_number_id",
            "the number's id under WhatsApp, API Setup",
        ),
    ];
    const WEBHOOK_KEYS: &[&str] = &["app_secret", "verify_token"];

    fn build(&self, context: &BuildContext) -> Result<WhatsApp, BoxError> {
        let (http, token) = (context.http.clone(), self.access_token.expose());
        let mut whatsapp = WhatsApp::new(http, &self.phone_number_id, token)?
            .with_store_quotes(self.store_quotes.unwrap_or_default())
            .with_link_previews(context.link_previews)
            .with_app_secret(self.app_secret.expose())?
            .with_verify_token(self.verify_token.expose())?;
        if let Some(url) = &context.base_url {
            whatsapp = whatsapp.with_base_url(&url.0)?;
        }
        if let Some(version) = &self.api_version {
            whatsapp = whatsapp.with_api_version(version)?;
        }
        Ok(whatsapp)
    }

    /// WhatsApp writes a number without its plus.
    fn sender_id(id: &str) -> Result<String, &'static str> {
        Ok(id.trim().trim_start_matches('+').to_owned())
    }

    fn chat_id(id: &str) -> Result<String, &'static str> {
        if !is_phone_number(id) {
            return Ok(id.to_owned());
        }
        // The zero in `+44 (0)20` is dialled only within the country.
        let mut digits = id.replace("(0)", "");
        digits.retain(|it| it.is_ascii_digit());
        match digits.starts_with(|it| it != '0') {
            true => Ok(digits),
            false => Err("write a number with its country code"),
        }
    }

    fn id_warning(id: &str) -> Option<&'static str> {
        let is_number = (7..=15).contains(&id.len())
            && !id.starts_with('0')
            && id.bytes().all(|byte| byte.is_ascii_digit());
        let is_user_id = id.split_once('.').is_some_and(|(country, _)| {
            country.len() == 2 && country.bytes().all(|byte| byte.is_ascii_uppercase())
        });
        (!is_number && !is_user_id).then_some(
            "WhatsApp's id is the number with its country code and nothing but digits, as in 66812345678, so this matches nobody",
        )
    }
}
