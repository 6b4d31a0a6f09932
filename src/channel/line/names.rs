//! Looks up people's names, which no event has.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::api;
use crate::{
    channel::{
        Recent,
        api::unrecognised,
        rest::{Rest, is_path_safe},
    },
    message::{Inbound, MediaSource, SendError},
};

/// How long a name, or LINE's refusal to tell it, is used.
const LIFETIME: Duration = Duration::from_secs(3_600);
const LIFETIME_OF_FAILURE: Duration = Duration::from_secs(60);
/// The reply token is ageing.
const DEADLINE: Duration = Duration::from_secs(2);
const MOST_PEOPLE: usize = 50;
/// Far above LINE's own limit.
const LONGEST_NAME: usize = 100;

/// Each name and its expiry, by the path that gave it. Clones share them.
#[derive(Clone)]
pub(super) struct Names(Recent<String, (Option<String>, Instant)>);

impl Names {
    pub(super) fn new() -> Self {
        Self(Recent::new(LIFETIME))
    }

    /// Names the sender, and the authors of the quotes.
    pub(super) async fn add_to(&self, api: &Rest, message: &mut Inbound) {
        let (chat, sender) = (message.address().clone(), message.sender().clone());
        let unnamed = message.quotes().iter().filter(|it| it.author.is_none());
        let mut people = Vec::from_iter(sender.name().is_none().then(|| sender.id().to_owned()));
        for id in unnamed.rev().filter_map(|quote| quote.author_id.clone()) {
            if people.len() < MOST_PEOPLE && !people.contains(&id) {
                people.push(id);
            }
        }
        let chat = chat.chat();
        let lookups = people.into_iter().map(|id| async move {
            let name = self.name_at(api, profile_path(chat, &id)?).await?;
            Some((id, name))
        });
        let names: HashMap<_, _> = join_all(lookups).await.into_iter().flatten().collect();

        if let Some(name) = names.get(sender.id()) {
            *message.sender_mut() = sender.with_name(name.as_str());
        }
        // A file's reference is the id of its message.
        let mut authors_of_files = HashMap::new();
        for quote in message.quotes_mut() {
            if let Some(name) = quote.author_id.as_ref().and_then(|id| names.get(id)) {
                quote.author = Some(name.clone());
                authors_of_files.extend(quote.message_id.clone().map(|id| (id, name)));
            }
        }
        for file in message.attachments_mut() {
            if let (MediaSource::Platform(id), Some("")) = (file.source(), file.author())
                && let Some(name) = authors_of_files.get(id)
            {
                *file = file.clone().with_author(name.as_str());
            }
        }
    }

    async fn name_at(&self, api: &Rest, path: String) -> Option<String> {
        let old = match self.0.get(path.clone()) {
            Some((name, expiry)) if Instant::now() < expiry => return name,
            expired => expired.and_then(|(name, _)| name),
        };
        let late = |_| Err(unrecognised("LINE did not answer in time"));
        let asked = timeout(DEADLINE, ask(api, &path)).await;
        let (name, lifetime) = match asked.unwrap_or_else(late) {
            Ok(name) => (name, LIFETIME),
            Err(error) => {
                tracing::warn!(%error, "could not look up a name on LINE");
                match error.is_permanent() {
                    true => (old, LIFETIME),
                    false => (old, LIFETIME_OF_FAILURE),
                }
            }
        };
        let entry = (name.clone(), Instant::now() + lifetime);
        self.0.set(path, Some(entry));
        name
    }
}

async fn ask(api: &Rest, path: &str) -> Result<Option<String>, SendError> {
    let answer = api.get(path).await?;
    // The person has left, has blocked the bot, or has not agreed to be named.
    if answer.status == 404 {
        return Ok(None);
    }
    let profile = api::outcome(api, answer)?;
    let name = profile["displayName"].as_str();
    Ok(name.map(|name| name.chars().take(LONGEST_NAME).collect()))
}

/// The plain profile is only there for the bot's friends, which a group's members need not be.
fn profile_path(chat: &str, user: &str) -> Option<String> {
    // A member without an id stands as the group.
    let is_user = user.starts_with('U') && is_path_safe(user);
    (is_user && is_path_safe(chat)).then(|| match chat.chars().next() {
        Some('C') => format!("/v2/bot/group/{chat}/member/{user}"),
        Some('R') => format!("/v2/bot/room/{chat}/member/{user}"),
        _ => format!("/v2/bot/profile/{user}"),
    })
}
