//! Names the mistakes in an application's set-up that keep messages from the bot.

use http::Method;

use super::{
    Discord,
    api::Api,
    json::{id, words},
};
use crate::{channel::api::unrecognised, message::SendError};

/// The bot's application, as the developer portal has it.
pub(super) struct Application {
    pub(super) id: String,
    has_content_intent: bool,
    /// Discord then posts every interaction there, and none comes over the gateway.
    pub(super) has_interactions_url: bool,
}

impl Application {
    pub(super) async fn get(api: &Api) -> Result<Self, SendError> {
        /// One flag is for a verified application, and one for any other.
        const MESSAGE_CONTENT: u64 = 1 << 18 | 1 << 19;
        let answer = api.call(Method::GET, "/applications/@me", None).await?;
        let (id, flags) = (id(&answer["id"]).zip(answer["flags"].as_u64()))
            .ok_or_else(|| unrecognised("Discord's answer names no application"))?;
        Ok(Self {
            id: id.to_owned(),
            has_content_intent: flags & MESSAGE_CONTENT != 0,
            has_interactions_url: words(&answer["interactions_endpoint_url"]).is_some(),
        })
    }
}

impl Discord {
    /// Asks Discord what in the application's set-up keeps messages from the bot. Each sentence names
    /// a mistake and its fix.
    pub async fn setup_problems(&self) -> Result<Vec<String>, SendError> {
        let application = Application::get(&self.api).await?;
        let content = match (application.has_content_intent, self.message_content) {
            (true, true) => None,
            (false, true) => Some(
                "The Message Content intent is off, so Discord refuses the connection. Turn it on \
                 under Bot in the developer portal, or set `message_content = false`.",
            ),
            (false, false) => Some(
                "The Message Content intent is off, so in a server the bot cannot read a quoted \
                 message, a thread, or a message that does not ping it. Turn it on under Bot in the \
                 developer portal, and set `message_content = true`.",
            ),
            (true, false) => Some(
                "The bot does not ask for its Message Content intent, so in a server it cannot read a \
                 quoted message, or one that does not ping it. Set `message_content = true`.",
            ),
        };
        let commands = application.has_interactions_url.then_some(
            "The application has an Interactions Endpoint URL, which takes every slash command and \
             every tap on a button, so the bot gets neither. Clear it in the developer portal.",
        );
        Ok(content
            .into_iter()
            .chain(commands)
            .map(Into::into)
            .collect())
    }
}
