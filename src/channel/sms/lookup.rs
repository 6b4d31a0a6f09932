//! Asks Twilio for the words of a message that is replied to.

use std::time::Duration;

use super::error;
use crate::{
    channel::{
        Recent,
        inbound::unread_quote,
        rest::{Rest, is_path_safe},
    },
    message::{Error, Inbound, SendError},
};

const LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct Lookup {
    api: Rest,
    /// The path of the account's messages.
    path: String,
    /// By the message's id. `None` if Twilio has no words for it.
    bodies: Recent<String, Option<String>>,
}

impl Lookup {
    pub(super) fn new(api: Rest, path: String) -> Self {
        let bodies = Recent::new(LIFETIME);
        Self { api, path, bodies }
    }

    pub(super) async fn complete(self, message: &mut Inbound) -> Result<(), Error> {
        for quote in message.quotes_mut() {
            let id = quote.message_id.clone().filter(|id| is_path_safe(id));
            if let Some(id) = id.filter(|_| quote.text == unread_quote().text)
                && let Some(body) = self.body(id).await.map_err(Error::new)?
            {
                quote.text = body;
            }
        }
        Ok(())
    }

    async fn body(&self, id: String) -> Result<Option<String>, SendError> {
        if let Some(known) = self.bodies.get(id.clone()) {
            return Ok(known);
        }
        let answer = self.api.get(&format!("{}/{id}.json", self.path)).await?;
        let found = error::outcome(&self.api, answer).map(|message| {
            let body = message["body"].as_str().filter(|body| !body.is_empty());
            body.map(str::to_owned)
        });
        match &found {
            Ok(body) => self.bodies.set(id, Some(body.clone())),
            Err(error) if error.is_permanent() => self.bodies.set(id, Some(None)),
            Err(_) => {}
        }
        found
    }
}
