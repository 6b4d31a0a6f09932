//! Registers slash commands, beside those that the application has for other purposes.
//!
//! Discord's bulk call replaces every command, so each of ours is written and deleted by itself.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    sync::Mutex,
    time::Duration,
};

use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    api::Api,
    json::{id, words},
    setup::Application,
};
use crate::{
    channel::{
        Menus,
        api::unrecognised,
        inbound::items,
        lines::{DISCORD_OPTION, DISCORD_OPTION_HELP},
    },
    message::{Line, Lines, SendError, SendErrorKind},
    util::lock,
};

const MOST_COMMANDS: usize = 100;
const LONGEST_NAME: usize = 32;
const LONGEST_DESCRIPTION: usize = 100;

/// The commands are read again for the operator's later changes.
const INTERVAL: Duration = Duration::from_secs(3_600);
const RETRY: Duration = Duration::from_secs(60);

/// The type of a command that is typed after a slash.
const SLASH: u64 = 1;
const IN_SERVERS: u64 = 0;
const IN_DIRECT_MESSAGES: u64 = 1;

/// The `max_length` of each command's one option. By it any later start, on any machine and in any
/// language, knows a command as ours.
const MARK: u64 = 5_987;

/// The slash commands that one run of the receiver offers.
pub(super) struct Commands {
    wanted: BTreeMap<String, Command>,
    option: Argument,
    /// The names that the operator's own commands have.
    taken: Mutex<HashSet<String>>,
}

struct Command {
    description: String,
    contexts: Vec<u64>,
}

/// The option that takes what follows a command.
struct Argument {
    name: String,
    description: String,
}

impl Argument {
    fn new(lines: &Lines) -> Self {
        // One refused option would keep every command from being registered.
        let say = |line: &Line| {
            let text = lines.say(line, &[]);
            let Err(error) = line.check(&text) else {
                return text;
            };
            tracing::warn!(%error, "a line of Discord's slash commands keeps its default");
            line.default_text().to_owned()
        };
        // Discord takes only one word in lower case.
        let name = say(&DISCORD_OPTION).to_lowercase();
        Self {
            name: name.split_whitespace().collect::<Vec<_>>().join("_"),
            description: say(&DISCORD_OPTION_HELP).trim().to_owned(),
        }
    }
}

impl Commands {
    /// Discord has no menu for one user, so it lists what everybody is offered.
    pub(super) fn new(menus: &Menus) -> Self {
        let mut wanted = BTreeMap::new();
        let places = [
            (&menus.groups, IN_SERVERS),
            (&menus.direct, IN_DIRECT_MESSAGES),
        ];
        for (menu, context) in places {
            for (name, help) in menu {
                let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
                if !(1..=LONGEST_NAME).contains(&name.len()) || !name.chars().all(is_allowed) {
                    tracing::warn!(name, "Discord takes no slash command of this name");
                    continue;
                }
                let help = if help.trim().is_empty() { name } else { help };
                let help: String = help.trim().chars().take(LONGEST_DESCRIPTION).collect();
                let command = wanted.entry(name.to_lowercase()).or_insert(Command {
                    description: help.trim_end().to_owned(),
                    contexts: Vec::new(),
                });
                if !command.contexts.contains(&context) {
                    command.contexts.push(context);
                }
            }
        }
        let taken = Mutex::default();
        Self {
            wanted,
            option: Argument::new(&menus.lines),
            taken,
        }
    }

    /// The name and the arguments, if an interaction's `data` is of one of these commands. Another
    /// program with the same token may be there to answer the others.
    pub(super) fn used_in<'a>(&self, data: &'a Value) -> Option<(&'a str, &'a str)> {
        let name = words(&data["name"])?;
        let arguments = match items(&data["options"]) {
            [] => "",
            [option] if option["name"] == self.option.name => option["value"].as_str()?,
            _ => return None,
        };
        let is_global = data["type"] == SLASH && data["guild_id"].is_null();
        let is_ours = self.wanted.contains_key(name) && !lock(&self.taken).contains(name);
        (is_global && is_ours).then_some((name, arguments))
    }

    pub(super) async fn keep_registered(&self, api: &Api) -> Infallible {
        loop {
            let wait = match self.register(api).await {
                Ok(()) => INTERVAL,
                // Discord takes only a few commands at a time.
                Err(error) if error.kind() == SendErrorKind::RateLimited => {
                    tracing::debug!(%error, "the rest of Discord's slash commands must wait");
                    let wait = error.retry_after().unwrap_or(RETRY);
                    wait.clamp(Duration::from_secs(5), INTERVAL)
                }
                Err(error) => {
                    tracing::warn!(%error, "could not register Discord's slash commands");
                    if error.is_permanent() {
                        INTERVAL
                    } else {
                        RETRY
                    }
                }
            };
            sleep(wait).await;
        }
    }

    /// Writes only what differs.
    async fn register(&self, api: &Api) -> Result<(), SendError> {
        let application = Application::get(api).await?;
        let path = format!("/applications/{}/commands", application.id);
        let Value::Array(listed) = api.call(Method::GET, &path, None).await? else {
            return Err(unrecognised("Discord's answer lists no commands"));
        };
        let listed = listed.iter().filter(|command| command["type"] == SLASH);
        let (ours, theirs): (Vec<_>, Vec<_>) = listed.partition(|command| is_ours(command));
        let taken = theirs.iter().filter_map(|command| words(&command["name"]));
        let taken: HashSet<String> = taken.map(Into::into).collect();
        lock(&self.taken).clone_from(&taken);

        let is_free = |name: &String| !taken.contains(name) && !application.has_interactions_url;
        let mut wanted: Vec<_> = self.wanted.iter().filter(|it| is_free(it.0)).collect();
        let room = MOST_COMMANDS.saturating_sub(theirs.len());
        if wanted.len() > room {
            tracing::warn!("Discord's list of slash commands is full, so some are not in it");
            wanted.truncate(room);
        }
        for old in &ours {
            let is_wanted = wanted.iter().any(|(name, _)| old["name"] == **name);
            if let (false, Some(id)) = (is_wanted, id(&old["id"])) {
                (api.call(Method::DELETE, &format!("{path}/{id}"), None)).await?;
            }
        }
        let mut result = Ok(());
        for (name, command) in wanted {
            if ours
                .iter()
                .any(|it| it["name"] == *name && command.is(it, &self.option))
            {
                continue;
            }
            // This replaces a command of the same name, which keeps its id and so its permissions.
            match api
                .call(Method::POST, &path, Some(&command.body(name, &self.option)))
                .await
            {
                Ok(_) => {}
                Err(refusal) if refusal.error.is_permanent() => result = Err(refusal.error),
                Err(failure) => return Err(failure.error),
            }
        }
        result
    }
}

impl Command {
    fn body(&self, name: &str, option: &Argument) -> Value {
        const TEXT: u64 = 3;
        const INSTALLED_IN_A_SERVER: u64 = 0;
        json!({
            "type": SLASH, "name": name, "description": self.description,
            "contexts": self.contexts, "integration_types": [INSTALLED_IN_A_SERVER],
            "options": [{
                "type": TEXT, "name": option.name, "description": option.description,
                "max_length": MARK,
            }],
        })
    }

    fn is(&self, registered: &Value, option: &Argument) -> bool {
        let contexts = items(&registered["contexts"]).iter();
        let mut contexts: Vec<_> = contexts.filter_map(Value::as_u64).collect();
        contexts.sort_unstable();
        let shown = &registered["options"][0];
        registered["description"] == self.description
            && contexts == self.contexts
            && shown["name"] == option.name
            && shown["description"] == option.description
    }
}

fn is_ours(command: &Value) -> bool {
    matches!(items(&command["options"]), [option] if option["max_length"] == MARK)
}
