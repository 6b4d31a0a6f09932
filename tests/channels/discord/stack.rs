//! A whole bot on a gateway session, to see what its model reads and what it sends.

use std::time::Duration;

use serde_json::{Value, json};
use tower_reply::{
    AccessLayer, DefaultStack, InboxLayer, Prompt,
    channel::{DownloadLayer, Intake, Menus, discord::Discord},
    inbox::MemoryInbox,
    message::Part,
    testing::ScriptedModel,
};

use super::{
    discord, message,
    session::{Listening, dispatch, keep_alive},
    success,
};
use crate::support::{FakeHttp, Peer, Recorded, Reply, Sockets};

pub struct Bot {
    pub http: FakeHttp,
    pub model: ScriptedModel,
    pub peer: Peer,
    sequence: u64,
    _listening: Listening,
}

/// Admits Ann alone.
pub fn stack(discord: &Discord, model: &ScriptedModel) -> DefaultStack {
    DefaultStack::new(model.clone(), discord.sink(), discord.format())
        .with_access(AccessLayer::new().with_owners(["11"]))
        .with_inbox(InboxLayer::new(MemoryInbox::default(), "bot"))
        .with_download(DownloadLayer::new(discord.downloader()))
}

pub fn menus() -> Menus {
    Menus::new([("status", "Show the status"), ("think", "Think harder")])
}

impl Bot {
    pub async fn start() -> Self {
        Self::answering(|_| None).await
    }

    /// Discord answers by `answer`, or else with a success.
    pub async fn answering(
        answer: impl FnMut(&Recorded) -> Option<Reply> + Send + 'static,
    ) -> Self {
        let build = |discord: &Discord, model: &_| stack(discord, model).build().into();
        Self::with(answer, ScriptedModel::always("An answer."), build).await
    }

    pub async fn with(
        mut answer: impl FnMut(&Recorded) -> Option<Reply> + Send + 'static,
        model: ScriptedModel,
        build: impl FnOnce(&Discord, &ScriptedModel) -> Intake,
    ) -> Self {
        let http = FakeHttp::new(move |it| answer(it).unwrap_or_else(|| success(it)));
        let (client, sockets) = Sockets::over(&http);
        let discord = discord(client).with_menus(menus());
        let mut listening = Listening {
            sockets,
            health: discord.health(),
            task: tokio::spawn(discord.listen(build(&discord, &model))),
        };
        Self {
            http,
            model,
            peer: listening.ready().await,
            sequence: 1,
            _listening: listening,
        }
    }

    /// Sends an event, and waits out its turn.
    pub async fn hear(&mut self, name: &str, event: Value) {
        self.sequence += 1;
        dispatch(&mut self.peer, self.sequence, name, event).await;
        keep_alive(&mut self.peer, Duration::from_secs(30)).await;
    }

    /// The prompt that a new message with these fields causes.
    pub async fn prompt(&mut self, fields: Value) -> Option<Prompt> {
        let (calls, mut event) = (self.model.calls(), message(fields));
        event["id"] = (1_000 + self.sequence).to_string().into();
        self.hear("MESSAGE_CREATE", event).await;
        self.model.prompts().get(calls).cloned()
    }

    /// What the model reads of such a message.
    pub async fn reads(&mut self, fields: Value) -> String {
        let prompt = self.prompt(fields).await;
        prompt.expect("the model is asked").last_user_text()
    }

    /// The paths and queries of what was asked about channels, servers and users.
    pub fn lookups(&self) -> Vec<String> {
        let requests = self.http.requests().into_iter();
        let gets = requests.filter(|request| request.method == "GET");
        gets.filter_map(|it| Some(it.uri.to_string().split_once("/api/v10")?.1.to_owned()))
            .filter(|path| !path.starts_with("/gateway") && !path.starts_with("/applications"))
            .collect()
    }

    /// The texts of the ordinary messages that the bot has posted.
    pub fn posts(&self) -> Vec<String> {
        let requests = self.http.requests_to("/messages").into_iter();
        requests
            .filter_map(|post| Some(post.json()["content"].as_str()?.to_owned()))
            .collect()
    }
}

/// The fields of a message that mentions the bot in an ordinary channel, with `fields` on top.
pub fn asking(text: &str, fields: Value) -> Value {
    let content = format!("<@99> {text}");
    let mut all = json!({ "content": content, "mentions": [{ "id": "99" }], "channel_type": 0 });
    for (name, value) in fields.as_object().unwrap() {
        all[name] = value.clone();
    }
    all
}

pub fn picture(name: &str) -> Value {
    let url = format!("https://cdn.discordapp.com/attachments/1/2/{name}");
    json!({ "url": url, "filename": name, "content_type": "image/png" })
}

pub fn images(prompt: &Prompt) -> usize {
    let parts = prompt.messages().last().unwrap().parts().iter();
    parts.filter(|part| matches!(part, Part::Image(_))).count()
}

#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let found = rest.split_once(part);
        rest = found.unwrap_or_else(|| panic!("{part:?} in {text}")).1;
    }
}
