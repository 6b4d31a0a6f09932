use serde::{Deserialize, Serialize};

use super::WhatsApp;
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
    const VARIABLES: &[(&str, &str)] = &[
        ("access_token", "WHATSAPP_ACCESS_TOKEN"),
        ("app_secret", "WHATSAPP_APP_SECRET"),
        ("verify_token", "WHATSAPP_VERIFY_TOKEN"),
    ];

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
}
