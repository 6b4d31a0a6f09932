//! Asks Twilio for the words of a message that is replied to.

use std::time::Duration;

use serde_json::Value;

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
    /// By the message's id. `None` if Twilio tells nothing of it.
    bodies: Recent<String, Option<Body>>,
}

/// A message as it is quoted.
#[derive(Clone)]
struct Body {
    text: String,
    has_files: bool,
}

impl Body {
    fn of(message: &Value) -> Option<Self> {
        let has_files = message["num_media"].as_str().is_some_and(|it| it != "0");
        let words = message["body"].as_str().filter(|body| !body.is_empty());
        let files = has_files.then_some("[Not shown to you: its files]");
        let text = words
            .into_iter()
            .chain(files)
            .collect::<Vec<_>>()
            .join("\n");
        (!text.is_empty()).then_some(Self { text, has_files })
    }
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
                quote.text = body.text;
                quote.is_incomplete = body.has_files;
            }
        }
        Ok(())
    }

    async fn body(&self, id: String) -> Result<Option<Body>, SendError> {
        if let Some(known) = self.bodies.get(id.clone()) {
            return Ok(known);
        }
        let answer = self.api.get(&format!("{}/{id}.json", self.path)).await?;
        let found = error::outcome(&self.api, answer).map(|message| Body::of(&message));
        match &found {
            Ok(body) => self.bodies.set(id, Some(body.clone())),
            Err(error) if error.is_permanent() => self.bodies.set(id, Some(None)),
            Err(_) => {}
        }
        found
    }
}
