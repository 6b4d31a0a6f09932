//! A bot with tools, the platform that it talks to, and what outlives its processes.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Error, Outbound, Prompt, Receipt, Reply, ToolLayer,
    message::{
        Action, BoxAnswer, BoxLlm, BoxSink, Button, IdempotencyKey, Message, Part, Role, Tool,
        ToolCall, ToolResult,
    },
    session::SessionStore,
    store::MemoryRecords,
    testing::{RecordingSink, Script, ScriptedModel},
    tools::{Permission, ToolHandler, ToolRequest},
};

use crate::support::*;

/// The model's words in each round, and the tools that it then calls.
pub type Rounds = &'static [(&'static str, &'static [&'static str])];

pub const ANSWER: [&str; 2] = ["Done.", "Bye."];
pub const RESULT: &str = "ok";

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// How many rounds of calls follow the latest message of the user.
pub fn rounds_in(prompt: &Prompt) -> usize {
    let latest_first = prompt.messages().iter().rev();
    let of_turn = latest_first.take_while(|it| it.role() != Role::User || it.text().is_empty());
    of_turn.filter(|it| it.role() == Role::Assistant).count()
}

/// Plays `rounds` for a message that ends in `go`, and then gives the [`ANSWER`]. Each call has a
/// number of its own as its argument.
pub fn script(rounds: Rounds, prompt: &Prompt) -> Script {
    let mut texts = prompt
        .messages()
        .iter()
        .filter(|it| it.role() == Role::User);
    let question = texts.rfind(|it| !it.text().is_empty()).unwrap().text();
    let (round, script) = (rounds_in(prompt), Script::new().pause(ms(20)));
    let Some((words, tools)) = rounds.get(round).filter(|_| question.ends_with("go")) else {
        return script.text("Done.\n\nBye").pause(ms(50)).text(".");
    };
    let calls = tools.iter().zip(round * 10..);
    calls.fold(script.text(*words).pause(ms(50)), |script, (tool, n)| {
        script.tool_call(tool, json!({ "n": n }))
    })
}

/// A call that has taken effect.
#[derive(Clone, Debug)]
pub struct Effect {
    pub tool: &'static str,
    pub arguments: String,
    pub id: Arc<str>,
}

/// A message, on a platform that recognises a repeated request by its key.
#[derive(Clone, Debug)]
pub struct Post {
    key: IdempotencyKey,
    first: Action,
    pub index: usize,
    pub text: String,
    pub buttons: Vec<Button>,
    pub repeats: usize,
}

#[derive(Clone)]
pub struct Rig {
    /// Its model and its sink are replaced for each process.
    pub world: World,
    pub model: ScriptedModel,
    pub tool_time: Duration,
    /// Takes the place of the platform that keeps the [posts](Self::posts).
    pub platform: Option<BoxSink>,
    records: MemoryRecords,
    effects: Arc<Mutex<Vec<Effect>>>,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Rig {
    pub fn new(rounds: Rounds) -> Self {
        Self::with_model(move |prompt| script(rounds, prompt))
    }

    pub fn with_model(script: impl Fn(&Prompt) -> Script + Send + Sync + 'static) -> Self {
        let model = ScriptedModel::from_fn(script);
        let mut world = World::new(&model, &RecordingSink::new());
        world.tune = |inbox| inbox.with_lease(secs(1)).with_poll_interval(ms(500));
        Self {
            world,
            model,
            tool_time: ms(100),
            platform: None,
            records: MemoryRecords::default(),
            effects: Arc::default(),
            posts: Arc::default(),
        }
    }

    /// A process that dies when `fuse` blows. `seed` varies how long its stores take.
    pub fn start_with(&self, fuse: &Fuse, seed: u64) -> Process {
        let tools = ToolLayer::new()
            .with_tool(self.tool("book", fuse))
            .with_tool(self.tool("look", fuse).with_repeatable(true))
            .with_tool(self.tool("pay", fuse).with_permission(Permission::Confirm))
            .with_store(Flaky::new(&self.records, seed).with_fuse(fuse));
        let mut world = self.world.clone();
        world.model = BoxLlm::new(tools.layer(self.model(fuse)));
        world.sink = self.platform.clone().unwrap_or_else(|| self.sink(fuse));
        let own = world.below_deliver;
        world.below_deliver =
            Arc::new(move |answer| own(BoxAnswer::new(tools.approvals().layer(answer))));
        let link = Flaky::new(&world.store, seed).with_fuse(fuse);
        world.start_with(link, Flaky::new(&world.sessions, seed).with_fuse(fuse))
    }

    pub fn start(&self) -> Process {
        self.start_with(&Fuse::default(), 0)
    }

    fn tool(&self, tool: &'static str, fuse: &Fuse) -> ToolHandler {
        let (effects, fuse, time) = (self.effects.clone(), fuse.clone(), self.tool_time);
        let service = service_fn(move |request: ToolRequest| {
            let (effects, fuse) = (effects.clone(), fuse.clone());
            async move {
                fuse.step("before", "tool").await;
                request.context.turn().mark_effect();
                let (arguments, id) = (
                    request.arguments.to_string(),
                    request.context.call_id().into(),
                );
                effects.lock().unwrap().push(Effect {
                    tool,
                    arguments,
                    id,
                });
                sleep(time).await;
                fuse.step("after", "tool").await;
                Ok::<_, Error>(RESULT)
            }
        });
        ToolHandler::new(Tool::new(tool, "", json!({ "type": "object" })), service)
    }

    fn model(&self, fuse: &Fuse) -> BoxLlm {
        let (model, fuse) = (self.model.clone(), fuse.clone());
        BoxLlm::new(service_fn(move |prompt: Prompt| {
            let (model, fuse) = (model.clone(), fuse.clone());
            async move {
                fuse.step("before", "model").await;
                let reply = model.oneshot(prompt).await?;
                let end = stream::once(async move { fuse.step("after", "model").await });
                Ok::<_, Error>(Reply::new(reply.chain(end.filter_map(async |()| None))))
            }
        }))
    }

    fn sink(&self, fuse: &Fuse) -> BoxSink {
        let (posts, fuse) = (self.posts.clone(), fuse.clone());
        BoxSink::new(service_fn(move |request: Outbound| {
            let (posts, fuse) = (posts.clone(), fuse.clone());
            async move {
                let send = async {
                    let receipt = take(&mut posts.lock().unwrap(), &request);
                    sleep(ms(5)).await;
                    Ok::<_, Error>(receipt)
                };
                fuse.around("send", send).await
            }
        }))
    }

    pub fn effects(&self) -> Vec<Effect> {
        self.effects.lock().unwrap().clone()
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }

    /// What the chat shows.
    pub fn texts(&self) -> Vec<String> {
        self.posts().into_iter().map(|post| post.text).collect()
    }

    pub async fn history(&self) -> Vec<Message> {
        let state = self.world.sessions.load(&chat().into()).await.unwrap();
        state.unwrap_or_default().messages().collect()
    }
}

fn take(posts: &mut Vec<Post>, request: &Outbound) -> Receipt {
    let (key, action) = (request.idempotency_key(), request.action());
    let text = request.text().unwrap().to_owned();
    if let Action::Edit { message_id, .. } = action {
        posts[message_id.parse::<usize>().unwrap()].text = text;
        return Receipt::default();
    }
    if let Some(known) = posts.iter().position(|post| post.key == key) {
        // It is shown, so that a test which expects the chat's texts fails.
        if posts[known].first != *action {
            posts[known].text = format!("{text} has the key of {}", posts[known].text);
        }
        posts[known].repeats += 1;
        return Receipt::new(known.to_string());
    }
    posts.push(Post {
        key,
        first: action.clone(),
        index: request.index(),
        text,
        buttons: match action {
            Action::Buttons { buttons, .. } => buttons.clone(),
            _ => Vec::new(),
        },
        repeats: 0,
    });
    Receipt::new((posts.len() - 1).to_string())
}

/// The calls in `messages` with their results. It panics unless the message after each call has its
/// result, and no id comes twice.
pub fn calls_in(messages: &[Message]) -> Vec<(ToolCall, ToolResult)> {
    let (mut settled, mut open) = (Vec::<(ToolCall, _)>::new(), Vec::<ToolCall>::new());
    for message in messages {
        let mut awaited = std::mem::take(&mut open);
        for part in message.parts() {
            match part {
                Part::ToolCall(call) => open.push(call.clone()),
                Part::ToolResult(result) => {
                    let call = awaited.iter().position(|call| call.id == result.call_id);
                    let call = awaited.remove(call.expect("a result has no call"));
                    assert!(settled.iter().all(|(other, _)| other.id != call.id));
                    settled.push((call, result.clone()));
                }
                _ => {}
            }
        }
        assert_eq!(awaited, [], "calls have no result");
    }
    assert_eq!(open, [], "calls have no result");
    settled
}

/// The paragraphs that `role` has in `messages`.
pub fn paragraphs(messages: &[Message], role: Role) -> Vec<String> {
    let texts = messages.iter().filter(|it| it.role() == role);
    let all = texts.map(Message::text).collect::<Vec<_>>().join("\n\n");
    let paragraphs = all.split("\n\n").map(str::trim).filter(|it| !it.is_empty());
    paragraphs.map(str::to_owned).collect()
}
