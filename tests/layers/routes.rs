//! `RouteLayer`, and what Session and `ToolLayer` make of a `Route`.

use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use serde_json::json;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, layer::util::Identity, service_fn, util::MapRequestLayer};
use tower_reply::{
    AccessLayer, Address, BoxError, DefaultStack, DirectiveLayer, Error, FailoverLayer, Inbound,
    Prompt, Stage, ToolLayer, Turn,
    directive::Models,
    failover::Profile,
    markup::Format,
    message::{
        BoxBot, ErrorClass, Event, InboundKind, Message, ModelRef, Part, Role, Sender, Tool,
        ToolCall, ToolResult,
    },
    session::RouteLayer,
    testing::{Contract, RecordingSink, Script, ScriptedModel},
    tools::{Permission, ToolHandler},
    turn::{ParentLookup, Route},
};

use crate::support::{asks_for_summary, bare_sessions, heap_growth, llm_error, ms};

fn model(name: &str) -> ModelRef {
    ModelRef::new("main", name)
}

fn prompt(text: &str) -> Route {
    Route::new().with_system_prompt(text)
}

fn place(chat: &str) -> Address {
    let (chat, thread) = chat
        .split_once('#')
        .map_or((chat, None), |it| (it.0, Some(it.1)));
    (thread.into_iter()).fold(Address::new("test", chat), Address::with_thread)
}

fn from(sender: &str, chat: &str, text: &str) -> Inbound {
    Inbound::new(place(chat), sender, text)
}

fn in_group(sender: &str, chat: &str, text: &str) -> Inbound {
    from(sender, chat, text).with_group(true).with_mention(true)
}

fn outputs(prompt: &Prompt) -> Vec<&str> {
    let parts = prompt.messages().last().unwrap().parts().iter();
    Vec::from_iter(parts.filter_map(|part| match part {
        Part::ToolResult(result) => Some(result.output.as_str()),
        _ => None,
    }))
}

/// Olga owns it. Its model calls the tool after `call`, and else says its name, prompt and tools.
struct Hotel {
    model: ScriptedModel,
    sink: RecordingSink,
    tools: ToolLayer,
    ran: Arc<Mutex<Vec<&'static str>>>,
}

impl Hotel {
    fn new() -> Self {
        let model = ScriptedModel::from_fn(|prompt| {
            let name = prompt.target().unwrap().model().model();
            let tools = Vec::from_iter(prompt.tools().iter().map(|it| it.name.as_str())).join(",");
            match prompt.last_user_text().strip_prefix("call ") {
                _ if name == "down" => Script::new().fail(llm_error(ErrorClass::ModelNotFound)),
                _ if prompt.follows_tool_results() => Script::new().text(outputs(prompt).join(";")),
                Some(tool) => Script::new().tool_call(tool, "{}"),
                None => Script::new().text(format!(
                    "{name} {} ({tools})",
                    prompt.system().unwrap_or("-")
                )),
            }
        });
        let ran = Arc::new(Mutex::new(Vec::new()));
        let tool = |name: &'static str| {
            let ran = ran.clone();
            let run = service_fn(move |_| {
                ran.lock().unwrap().push(name);
                async move { Ok::<_, BoxError>(format!("{name} done")) }
            });
            ToolHandler::new(schema(name), run)
        };
        let tools = ToolLayer::new()
            .with_tool(tool("look").with_origin("inn", "look.up"))
            .with_tool(tool("book").with_permission(Permission::Confirm))
            .with_tool(
                (tool("refund").with_permission(Permission::Elevated)).with_origin("inn", "refund"),
            );
        let sink = RecordingSink::new();
        Self {
            model,
            sink,
            tools,
            ran,
        }
    }

    fn stack(&self) -> DefaultStack {
        let failover = FailoverLayer::new([Profile::api_key("a", "key").with_provider("main")]);
        let menu = Models::new()
            .with_model(model("usual"))
            .with_model(model("other"));
        DefaultStack::new(self.model.clone(), self.sink.clone(), Format::plain())
            .with_access(AccessLayer::new().with_owners(["olga"]).with_allowed(["*"]))
            .with_debounce(Identity::new())
            .with_human_delay(Identity::new())
            .with_directives(DirectiveLayer::default().with_models(menu))
            .with_session(bare_sessions().with_system_prompt("general"))
            .with_failover(
                failover
                    .with_model(model("usual"))
                    .with_fallbacks([model("spare")]),
            )
            .with_tools(self.tools.clone())
    }

    fn bot(&self, routes: RouteLayer) -> BoxBot {
        self.stack().with_layer(Stage::REPLY, routes).build()
    }

    /// The last text that the chat sees afterwards.
    async fn send(&self, bot: &BoxBot, message: Inbound) -> String {
        bot.clone().oneshot(message).await.unwrap();
        self.sink.texts().pop().unwrap_or_default()
    }

    fn ran(&self) -> Vec<&str> {
        self.ran.lock().unwrap().clone()
    }
}

fn schema(name: &str) -> Tool {
    Tool::new(name, "", json!({ "type": "object" }))
}

/// Chat 20 is a thread of chat 1, and chat 99 cannot be looked up.
fn parents() -> ParentLookup {
    ParentLookup::new(service_fn(async |chat: Address| {
        sleep(ms(5)).await;
        match chat.chat() {
            "99" => Err(Error::new("the platform is down")),
            chat => Ok(chat.starts_with('2').then(|| "1".to_owned())),
        }
    }))
}

#[test]
fn it_keeps_the_contract() {
    let layer = || RouteLayer::new().with_chat("1", prompt("chat"));
    Contract::answer()
        .with_memory_gauge(heap_growth)
        .check(layer);
    let as_group = MapRequestLayer::new(|message: Inbound| message.with_group(true));
    let contract = Contract::answer().with_memory_gauge(heap_growth);
    contract.check(|| (as_group.clone(), layer().with_parent_lookup(parents())));
}

#[tokio::test(start_paused = true)]
async fn the_most_specific_route_wins_key_by_key() {
    let hotel = Hotel::new();
    let routes = RouteLayer::new()
        .with_thread("1", "7", Route::new().with_model(model("tiny")))
        .with_chat("1", prompt("chat"))
        .with_chat("1", Route::new().with_model(model("small")))
        .with_chat("3", prompt(" ").with_tools(["*"]))
        .with_channel(prompt("channel").with_tools(["look"]));
    let bot = hotel.bot(routes);
    for (chat, answer) in [
        ("1#7", "tiny chat (look)"),
        ("1#8", "small chat (look)"),
        ("1", "small chat (look)"),
        ("2#7", "usual channel (look)"),
        ("3", "usual - (look,book)"),
    ] {
        assert_eq!(hotel.send(&bot, from("ann", chat, "hi")).await, answer);
    }
    let bot = hotel.bot(RouteLayer::new().with_chat("1", prompt("chat")));
    let answer = hotel.send(&bot, from("ann", "2", "hi")).await;
    assert_eq!(answer, "usual general (look,book)");
}

#[tokio::test(start_paused = true)]
async fn a_route_from_a_layer_above_wins() {
    let hotel = Hotel::new();
    let own = MapRequestLayer::new(|message: Inbound| {
        message.turn().insert(prompt("own"));
        message
    });
    let routes = RouteLayer::new().with_chat("1", prompt("chat").without_tools());
    let stack = hotel.stack().with_layer(Stage::TURN, own);
    let bot = stack.with_layer(Stage::REPLY, routes).build();
    assert_eq!(
        hotel.send(&bot, from("ann", "1", "hi")).await,
        "usual own ()"
    );
}

#[tokio::test(start_paused = true)]
async fn a_direct_chat_is_known_by_either_id_of_its_person() {
    let hotel = Hotel::new();
    let bot = hotel.bot(RouteLayer::new().with_chat("66812345678", prompt("vip").without_tools()));
    let ann = || Sender::new("TH.1").with_other_id("66812345678");
    let direct = Inbound::new(place("TH.1"), ann(), "hi");
    assert_eq!(hotel.send(&bot, direct).await, "usual vip ()");
    let in_group = Inbound::new(place("g"), ann(), "hi")
        .with_group(true)
        .with_mention(true);
    assert_eq!(
        hotel.send(&bot, in_group).await,
        "usual general (look,book)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_thread_that_is_a_chat_of_its_own_gets_its_parents_route_or_no_answer() {
    let hotel = Hotel::new();
    let routes = RouteLayer::new()
        .with_chat("1", prompt("chat").without_tools())
        .with_thread("1", "21", prompt("thread"))
        .with_chat("22", prompt("by id"))
        .with_parent_lookup(parents());
    let bot = hotel.bot(routes);
    for (chat, answer) in [
        ("20", "usual chat ()"),
        ("21", "usual thread ()"),
        ("22", "usual by id ()"),
        ("3", "usual general (look,book)"),
    ] {
        assert_eq!(hotel.send(&bot, in_group("ann", chat, "hi")).await, answer);
    }
    _ = bot
        .clone()
        .oneshot(in_group("ann", "99", "call look"))
        .await;
    assert_eq!((hotel.model.calls(), hotel.ran()), (4, vec![]));
    assert_eq!(
        hotel.send(&bot, from("ann", "99", "call look")).await,
        "look done"
    );
}

#[tokio::test(start_paused = true)]
async fn while_the_lookup_fails_only_what_asks_no_model_goes_on() {
    let hotel = Hotel::new();
    let routes = RouteLayer::new().with_chat("1", Route::new().without_tools());
    let bot = hotel.bot(routes.with_parent_lookup(parents()));
    let send = |text| bot.clone().oneshot(in_group("olga", "99", text));
    for text in ["/new", "/help", "/whoami", "/status", "/stop"] {
        assert!(send(text).await.is_ok(), "{text}");
    }
    let text = Inbound::send_text(place("99"), "See you.");
    assert_eq!(hotel.send(&bot, text).await, "See you.");
    for text in ["/new call look", "/compact", "/think low hi", "/approve"] {
        assert!(send(text).await.is_err(), "{text}");
    }
    assert_eq!(hotel.model.calls(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_routes_model_is_the_chats_default_for_every_command() {
    let hotel = Hotel::new();
    let route = prompt("p").with_model(model("small")).without_tools();
    let bot = hotel.bot(RouteLayer::new().with_chat("1", route));
    let say = async |text| hotel.send(&bot, from("olga", "1", text)).await;
    assert!(say("/status").await.contains("Model: main/small"));
    assert!(say("/model").await.contains("main/small"));
    assert_eq!(say("/model other hi").await, "other p ()");
    assert_eq!(say("hi").await, "small p ()");
    for back in ["/new", "/model default", "/new /model Default"] {
        say("/model other").await;
        assert_eq!(say("hi").await, "other p ()");
        assert_eq!(say("/model default hi").await, "small p ()");
        assert!(say("/status").await.contains("Model: main/other"));
        say(back).await;
        assert_eq!(say("hi").await, "small p ()", "{back}");
    }
    say("Is /model default a command?").await;
    let asked = hotel.model.prompts().pop().unwrap();
    assert_eq!(asked.last_user_text(), "Is /model default a command?");

    say("/compact").await;
    let summary = hotel.model.prompts().pop().unwrap();
    assert!(asks_for_summary(&summary));
    assert_eq!(*summary.target().unwrap().model(), model("small"));
}

#[tokio::test(start_paused = true)]
async fn model_default_works_without_a_route_and_only_for_those_who_may_choose() {
    let hotel = Hotel::new();
    let bot = hotel.stack().build();
    let say = async |sender, text| hotel.send(&bot, in_group(sender, "1", text)).await;
    say("olga", "/model other").await;
    say("ann", "/model default").await;
    assert!(say("ann", "hi").await.starts_with("other "));
    say("olga", "/model default").await;
    assert!(say("ann", "hi").await.starts_with("usual "));
}

#[tokio::test(start_paused = true)]
async fn the_routes_model_keeps_the_fallbacks_and_writes_the_summaries() {
    let hotel = Hotel::new();
    let routes = RouteLayer::new()
        .with_chat("1", Route::new().with_model(model("down")))
        .with_chat("2", Route::new().with_model(model("small")));
    let stack = hotel
        .stack()
        .with_session(bare_sessions().with_max_exchanges(2));
    let bot = stack.with_layer(Stage::REPLY, routes).build();
    assert!(
        hotel
            .send(&bot, from("ann", "1", "hi"))
            .await
            .starts_with("spare ")
    );
    for _ in 0..5 {
        hotel.send(&bot, from("ann", "2", "hi")).await;
    }
    let summary = hotel.model.prompts().into_iter().find(asks_for_summary);
    assert_eq!(*summary.unwrap().target().unwrap().model(), model("small"));
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_named_as_the_model_knows_it_or_by_its_origin() {
    for (entry, offered) in [
        ("look", "look"),
        ("inn.look.up", "look"),
        ("inn.*", "look,refund"),
        ("*", "look,book,refund"),
        ("inn", ""),
        ("in.*", ""),
        ("inn.book", ""),
    ] {
        let hotel = Hotel::new();
        let bot = hotel.bot(RouteLayer::new().with_channel(Route::new().with_tools([entry])));
        let answer = hotel
            .send(&bot, from("olga", "1", "/elevated full hi"))
            .await;
        assert_eq!(answer, format!("usual general ({offered})"), "{entry}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_lifts_no_permission_and_what_it_leaves_out_never_runs() {
    let hotel = Hotel::new();
    let route = Route::new().with_tools(["book", "refund"]);
    let bot = hotel.bot(RouteLayer::new().with_channel(route));
    for text in ["call look", "call refund"] {
        let answer = hotel.send(&bot, from("ann", "1", text)).await;
        assert_eq!(answer, "There is no such tool.");
    }
    hotel
        .send(&bot, from("olga", "1", "/elevated full call look"))
        .await;
    let question = hotel.send(&bot, from("ann", "1", "call book")).await;
    assert!(question.contains("May I do this?"), "{question}");
    assert!(hotel.ran().is_empty());
    assert_eq!(
        hotel.send(&bot, from("ann", "1", "/approve")).await,
        "book done"
    );
}

#[tokio::test(start_paused = true)]
async fn an_approval_runs_nothing_that_the_route_has_since_left_out() {
    for approver in ["ann", "olga"] {
        let hotel = Hotel::new();
        let before = hotel.stack().build();
        hotel.send(&before, in_group("ann", "1", "call book")).await;
        let after = hotel.bot(RouteLayer::new().with_chat("1", Route::new().with_tools(["look"])));
        let answer = hotel
            .send(&after, in_group(approver, "1", "/approve"))
            .await;
        assert_eq!(
            (answer.as_str(), hotel.ran()),
            ("There is no such tool.", vec![])
        );
    }
}

/// The events of a reply to `prompt`, which has a tool `paint` of the caller's.
async fn ask(hotel: &Hotel, model: &ScriptedModel, prompt: &Prompt) -> Vec<Event> {
    let prompt = prompt.clone().with_tool(schema("paint"));
    let reply = hotel.tools.layer(model.clone()).oneshot(prompt).await;
    reply.unwrap().try_collect().await.unwrap()
}

fn calls_in(events: &[Event]) -> Vec<ToolCall> {
    Vec::from_iter(events.iter().filter_map(|event| match event {
        Event::ToolCall(call) => Some(call.clone()),
        _ => None,
    }))
}

#[tokio::test(start_paused = true)]
async fn a_call_of_the_callers_tool_is_passed_up_as_without_the_layer() {
    let (hotel, prompt) = (Hotel::new(), Prompt::user("go"));
    let call = Event::ToolCall(ToolCall::new("1", "paint", "{}"));
    let model = ScriptedModel::always(Script::new().text("Wait.").event(call));
    let events = ask(&hotel, &model, &prompt).await;
    assert_eq!(model.calls(), 1);
    let bare = model.oneshot(prompt).await.unwrap();
    assert_eq!(events, bare.try_collect::<Vec<_>>().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_callers_tool_keeps_its_name() {
    let hotel = Hotel::new();
    let model = ScriptedModel::always(Script::new().tool_call("look", "{}"));
    let events = ask(
        &hotel,
        &model,
        &Prompt::user("go").with_tool(schema("look")),
    )
    .await;
    let offered = Vec::from_iter(model.prompts()[0].tools().iter().map(|it| it.name.clone()));
    assert_eq!(offered, ["look", "paint", "book"]);
    assert_eq!((calls_in(&events).len(), hotel.ran()), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_caller_can_answer_its_call_after_a_round_of_ours() {
    for keeps_our_round in [false, true] {
        let hotel = Hotel::new();
        let model = ScriptedModel::new([
            Script::new()
                .text("Looking.")
                .tool_call("look", "{}")
                .tool_call("paint", "{}"),
            Script::new().tool_call("paint", r#"{"in": "red"}"#),
            Script::new().text("Painted."),
        ]);
        let mut prompt = Prompt::user("go").with_turn(Turn::new());
        let call = calls_in(&ask(&hotel, &model, &prompt).await).pop().unwrap();
        let second = model.prompts().pop().unwrap();
        assert_eq!(outputs(&second)[0], "look done");
        assert!(outputs(&second)[1].contains("by itself"));

        if keeps_our_round {
            *prompt.messages_mut() = second.messages().to_vec();
        }
        let result = Part::ToolResult(ToolResult::new(&call, "red now"));
        let answered = [
            Message::new(Role::Assistant, [Part::ToolCall(call)]),
            Message::new(Role::User, [result]),
        ];
        prompt.messages_mut().extend(answered.clone());
        let events = ask(&hotel, &model, &prompt).await;
        assert_eq!(events[0], Event::text("Painted."));
        let whole = [second.messages(), &answered].concat();
        assert_eq!(model.prompts()[2].messages(), whole);
        assert_eq!(hotel.ran(), ["look"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_of_the_program_follows_the_route_and_asks_for_no_approval() {
    let hotel = Hotel::new();
    let route = prompt("chat").with_model(model("small"));
    let bot = hotel.bot(
        RouteLayer::new()
            .with_chat("1", route)
            .with_parent_lookup(parents()),
    );
    for chat in ["1", "20"] {
        let answer = hotel
            .send(&bot, Inbound::send_prompt(place(chat), "Remind her."))
            .await;
        assert_eq!(answer, "small chat (look)");
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_program_sends_neither_answers_a_question_nor_withdraws_it() {
    for kind in [InboundKind::SendText, InboundKind::SendPrompt] {
        let hotel = Hotel::new();
        let bot = hotel.stack().build();
        hotel.send(&bot, from("ann", "1", "call book")).await;
        for sender in ["ann", "olga"] {
            hotel
                .send(&bot, from(sender, "1", "/approve").with_kind(kind.clone()))
                .await;
        }
        assert!(hotel.ran().is_empty());
        assert_eq!(
            hotel.send(&bot, from("ann", "1", "/approve")).await,
            "book done"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_askers_message_for_the_history_withdraws_the_question() {
    let hotel = Hotel::new();
    let bot = hotel.stack().build();
    hotel.send(&bot, from("ann", "1", "call book")).await;
    hotel
        .send(
            &bot,
            from("ann", "1", "/approve").with_kind(InboundKind::HistoryOnly),
        )
        .await;
    let answer = hotel.send(&bot, from("ann", "1", "/approve")).await;
    assert_eq!(
        (answer.as_str(), hotel.ran()),
        ("Nothing is waiting for your approval.", vec![])
    );
}
