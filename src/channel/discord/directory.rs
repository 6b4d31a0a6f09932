//! The names of roles, channels and users, which a message gives only by id.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::Method;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{
    api::Api,
    json::{display_name, id, owned},
    mentions::user_label,
};
use crate::channel::{Recent, inbound::items};

/// How long a name is used, and a refusal stands.
pub(super) const LIFETIME: Duration = Duration::from_secs(600);
/// How long an outage is not asked again.
const AFTER_FAILURE: Duration = Duration::from_secs(10);
/// A message waits for the answer.
const DEADLINE: Duration = Duration::from_secs(3);

/// Asks Discord, and caches its answers. Clones share the cache.
#[derive(Clone)]
pub(super) struct Directory {
    roles: Cache<Roles>,
    channels: Cache<ChannelInfo>,
    users: Cache<UserInfo>,
    places: Recent<String, Place>,
    /// The bot's role in each server, or that it has none. The gateway tells of any change.
    own_roles: Recent<String, Option<String>>,
}

/// Why Discord has not told something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unknown {
    Refused,
    /// Another try may succeed.
    Failed,
}

/// What never changes about a channel.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) server: Option<String>,
    pub(super) is_thread: bool,
    /// A thread's channel. A message's event does not tell it.
    parent: Option<String>,
}

pub(super) struct ChannelInfo {
    pub(super) name: Option<String>,
    pub(super) place: Place,
}

pub(super) struct UserInfo {
    pub(super) name: Option<String>,
    /// As a mention is written.
    pub(super) label: Option<String>,
}

/// A server's roles by their ids.
type Roles = HashMap<String, Role>;

struct Role {
    name: Option<String>,
    bot: Option<String>,
}

impl Place {
    fn new(server: &Value, channel_type: &Value, parent: &Value) -> Self {
        let is_thread = matches!(channel_type.as_u64(), Some(10..=12));
        Self {
            server: id(server).map(Into::into),
            is_thread,
            // The parent of any other channel is its category.
            parent: id(parent).filter(|_| is_thread).map(Into::into),
        }
    }
}

impl Directory {
    pub(super) fn new() -> Self {
        Self {
            roles: Recent::new(LIFETIME),
            channels: Recent::new(LIFETIME),
            users: Recent::new(LIFETIME),
            places: Recent::new(LIFETIME),
            own_roles: Recent::new(Duration::MAX),
        }
    }

    /// Keeps what a message's or an interaction's event tells of its channel, which saves a request.
    pub(super) fn note(&self, event: &Value) {
        let types = [&event["channel_type"], &event["channel"]["type"]];
        let channel_type = types.into_iter().find(|it| it.is_u64());
        if let (Some(channel), Some(kind)) = (id(&event["channel_id"]), channel_type) {
            let place = Place::new(&event["guild_id"], kind, &event["channel"]["parent_id"]);
            self.places.set(channel.to_owned(), Some(place));
        }
    }

    /// Keeps the role of `bot`, if the gateway's event `name` tells it.
    pub(super) fn note_role(&self, name: &str, event: &Value, bot: &str) {
        let own = |role: &Value| owned(&role["id"]).filter(|_| role["tags"]["bot_id"] == bot);
        let (server, role) = match name {
            "GUILD_CREATE" | "GUILD_UPDATE" if event["roles"].is_array() => {
                (&event["id"], items(&event["roles"]).iter().find_map(own))
            }
            "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE" => match own(&event["role"]) {
                None => return,
                role => (&event["guild_id"], role),
            },
            _ => return,
        };
        if let Some(server) = id(server) {
            self.own_roles.set(server.to_owned(), Some(role));
        }
    }

    pub(super) async fn place(&self, api: &Api, channel: &str) -> Option<Place> {
        match self.places.get(channel.to_owned()) {
            Some(place) => Some(place),
            None => Some(self.channel(api, channel).await?.place.clone()),
        }
    }

    /// The channel that `channel` is a thread of, if it is one.
    pub(super) async fn parent(&self, api: &Api, channel: &str) -> Result<Option<String>, Unknown> {
        match self.places.get(channel.to_owned()) {
            Some(place) if !place.is_thread || place.parent.is_some() => Ok(place.parent),
            _ => Ok(self.ask_channel(api, channel).await?.place.parent.clone()),
        }
    }

    pub(super) async fn channel(&self, api: &Api, id: &str) -> Option<Arc<ChannelInfo>> {
        self.ask_channel(api, id).await.ok()
    }

    async fn ask_channel(&self, api: &Api, id: &str) -> Result<Arc<ChannelInfo>, Unknown> {
        let read = |it: &Value| ChannelInfo {
            name: owned(&it["name"]),
            place: Place::new(&it["guild_id"], &it["type"], &it["parent_id"]),
        };
        cached(&self.channels, api, format!("/channels/{id}"), read).await
    }

    pub(super) async fn user(&self, api: &Api, id: &str) -> Option<Arc<UserInfo>> {
        let read = |user: &Value| UserInfo {
            name: display_name(user, &Value::Null).map(Into::into),
            label: user_label(user, &Value::Null),
        };
        cached(&self.users, api, format!("/users/{id}"), read)
            .await
            .ok()
    }

    pub(super) async fn role_name(&self, api: &Api, server: &str, id: &str) -> Option<String> {
        self.roles(api, server).await.ok()?.get(id)?.name.clone()
    }

    /// The id of the role that Discord made for a bot when it joined. A resumed session is not told
    /// of its servers again, so it may have to ask.
    pub(super) async fn role_of_bot(
        &self,
        api: &Api,
        server: &str,
        bot: &str,
    ) -> Result<Option<String>, Unknown> {
        if let Some(known) = self.own_roles.get(server.to_owned()) {
            return Ok(known);
        }
        // More than a name depends on it, so a recent failure does not stand.
        self.roles.update(roles_path(server), |entry| {
            entry.take_if(|(_, known)| matches!(known, Err(Unknown::Failed)));
        });
        let roles = self.roles(api, server).await?;
        let own = roles.iter().find(|(_, it)| it.bot.as_deref() == Some(bot));
        let own = own.map(|(id, _)| id.clone());
        // An event that came meanwhile is newer.
        Ok((self.own_roles).update(server.to_owned(), |it| it.get_or_insert(own).clone()))
    }

    async fn roles(&self, api: &Api, server: &str) -> Result<Arc<Roles>, Unknown> {
        let entry = |role: &Value| {
            let (name, bot) = (owned(&role["name"]), owned(&role["tags"]["bot_id"]));
            Some((owned(&role["id"])?, Role { name, bot }))
        };
        let read = |roles: &Value| items(roles).iter().filter_map(entry).collect();
        cached(&self.roles, api, roles_path(server), read).await
    }
}

fn roles_path(server: &str) -> String {
    format!("/guilds/{server}/roles")
}

/// By its path, when each answer is to be asked for again. Use alone does not keep it fresh.
type Cache<T> = Recent<String, (Instant, Result<Arc<T>, Unknown>)>;

async fn cached<T>(
    cache: &Cache<T>,
    api: &Api,
    path: String,
    read: impl FnOnce(&Value) -> T,
) -> Result<Arc<T>, Unknown> {
    let stale = match cache.get(path.clone()) {
        Some((until, known)) if Instant::now() < until => return known,
        entry => entry.and_then(|(_, known)| known.ok()),
    };
    let (lifetime, known) = match timeout(DEADLINE, api.call(Method::GET, &path, None)).await {
        Ok(Ok(answer)) => (LIFETIME, Ok(Arc::new(read(&answer)))),
        Ok(Err(refusal)) if refusal.error.is_permanent() => {
            tracing::debug!(path, error = %refusal.error, "Discord does not tell a name");
            (LIFETIME, Err(Unknown::Refused))
        }
        failure => {
            let error = failure.ok().and_then(Result::err);
            let error = error.map_or("no answer in time".into(), |it| it.error.to_string());
            tracing::warn!(path, error, "could not ask Discord for a name");
            (AFTER_FAILURE, stale.ok_or(Unknown::Failed))
        }
    };
    cache.set(path, Some((Instant::now() + lifetime, known.clone())));
    known
}
