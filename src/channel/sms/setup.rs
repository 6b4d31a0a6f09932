//! Finds the settings at Twilio that keep messages from the bot.

use serde_json::Value;

use super::{Sms, error, public_url::PublicUrl};
use crate::message::SendError;

const NO_NUMBER: &str = "None of the account's numbers has `public_url` as its webhook for \
    incoming messages. Set it in Twilio's console, unless messages come by a Messaging Service, a \
    TwiML app, a short code or another kind of sender.";

impl Sms {
    pub(super) async fn find_setup_problems(&self) -> Result<Vec<String>, SendError> {
        let Some(own_url) = &self.public_url else {
            return Ok(Vec::new());
        };
        let path = self.path("/IncomingPhoneNumbers.json?PageSize=100");
        let answer = self.api.get(&path).await?;
        // A stand-in may lack the list.
        if answer.status == 404 {
            return Ok(Vec::new());
        }
        let page = error::outcome(&self.api, answer)?;
        let Some(numbers) = page["incoming_phone_numbers"].as_array() else {
            return Ok(Vec::new());
        };
        let posts_here = |number: &&Value| {
            let url = number["sms_url"].as_str().and_then(PublicUrl::parse);
            url.is_some_and(|url| url.as_signed[0] == own_url.as_signed[0])
        };
        let own: Vec<_> = numbers.iter().filter(posts_here).collect();
        if own.is_empty() && page["next_page_uri"].is_null() {
            return Ok(vec![NO_NUMBER.to_owned()]);
        }
        let by_get = own.into_iter().filter(|it| it["sms_method"] == "GET");
        let problem = |number: &Value| {
            format!(
                "The webhook of {} uses GET, which the bot refuses. Choose HTTP POST in Twilio's \
                console.",
                self.api.quote([&number["phone_number"]])
            )
        };
        Ok(by_get.map(problem).collect())
    }
}
