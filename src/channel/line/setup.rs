//! Finds the account's settings that keep messages from the bot.

use super::api;
use crate::{channel::rest::Rest, message::SendError};

const NO_WEBHOOK: &str = "LINE has no webhook URL for this account, so no message arrives. Set it \
    under Messaging API in the LINE Developers console, and turn on \"Use webhook\".";
const WEBHOOK_OFF: &str = "The webhook is off, so no message arrives. Turn on \"Use webhook\" under \
    Messaging API in the LINE Developers console.";
const CHAT_ON: &str = "Chat is on, so staff and automatic responses can answer beside the bot, which \
    does not see what they say. Unless that is intended, turn off Chat under Response settings in the \
    LINE Official Account Manager.";

pub(super) async fn problems(api: &Rest) -> Result<Vec<String>, SendError> {
    let endpoint = api.get("/v2/bot/channel/webhook/endpoint").await?;
    let webhook = match api::is_missing(&endpoint) {
        true => Some(NO_WEBHOOK),
        false => (api::outcome(api, endpoint)?["active"] == false).then_some(WEBHOOK_OFF),
    };
    let info = api::outcome(api, api.get("/v2/bot/info").await?)?;
    let chat = (info["chatMode"] == "chat").then_some(CHAT_ON);
    Ok(webhook.into_iter().chain(chat).map(Into::into).collect())
}
