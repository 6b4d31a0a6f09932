//! Who can approve a call, and how often it then runs.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tower::ServiceExt;
use tower_reply::{
    Inbound, QueueLayer, ToolLayer,
    message::{
        Action, BoxBot, Button, CallStatus, CommandStyle, InboundKind, Part, SendErrorKind, Trust,
    },
    queue::QueueMode,
    stack::approval_commands,
    store::MemoryRecords,
    testing::{RecordingSink, Script, ScriptedModel},
    tools::Permission,
};

use super::{Ledger, bot, obedient, results_of, stack};
use crate::support::{call_at, chat, direct, in_group, ms, play, send_error};

const NOTHING: &str = "Nothing is waiting for your approval.";
const NOT_YOURS: &str = "Only the person who asked, or an owner, can answer that.";

struct Hotel {
    ledger: Ledger,
    tools: ToolLayer,
    model: ScriptedModel,
    sink: RecordingSink,
    bot: BoxBot,
}

impl Hotel {
    fn new() -> Self {
        Self::with(obedient(), RecordingSink::new())
    }

    fn with(model: ScriptedModel, sink: RecordingSink) -> Self {
        let ledger = Ledger::default();
        let tools = ToolLayer::new()
            .with_store(Arc::new(MemoryRecords::default()))
            .with_tool(ledger.tool("look", 0))
            .with_tool(ledger.tool("book", 10).with_permission(Permission::Confirm))
            .with_tool(
                ledger
                    .tool("refund", 10)
                    .with_permission(Permission::Elevated),
            );
        Self {
            bot: bot(tools.clone(), &model, &sink),
            ledger,
            tools,
            model,
            sink,
        }
    }

    /// The last text that the chat sees afterwards.
    async fn send(&self, message: Inbound) -> String {
        self.bot.clone().oneshot(message).await.unwrap();
        self.sink.texts().pop().unwrap_or_default()
    }

    fn buttons(&self) -> Vec<Button> {
        let mut sent = self.sink.sent().into_iter().rev();
        let buttons = sent.find_map(|sent| match sent.outbound.action() {
            Action::Buttons { buttons, .. } => Some(buttons.clone()),
            _ => None,
        });
        buttons.expect("a question")
    }

    /// Makes `message` a tap on a button of the last question.
    fn tap(&self, message: Inbound, button: usize) -> Inbound {
        message.with_kind(InboundKind::Tap(self.buttons()[button].payload.clone()))
    }

    fn runs(&self) -> usize {
        self.ledger.requests().len()
    }
}

fn to_bot(sender: &str, text: &str) -> Inbound {
    in_group(sender, text).with_mention(true)
}

fn from_owner(text: &str) -> Inbound {
    Inbound::new(chat(), "olga", text)
}

#[tokio::test(start_paused = true)]
async fn a_call_is_shown_and_runs_once_however_often_it_is_approved() {
    let hotel = Hotel::new();
    let question = hotel
        .send(direct(r#"book {"room": 12, "name": "Ann"}"#))
        .await;
    let expected =
        "May I do this?\n\nbook\n\"name\": \"Ann\"\n\"room\": 12\n\nAnswer /approve or /deny.";
    assert_eq!((question.as_str(), hotel.runs()), (expected, 0));
    assert_eq!(
        Vec::from_iter(hotel.buttons().into_iter().map(|it| it.label)),
        ["Approve", "Deny"]
    );

    let answers = [
        hotel.tap(direct(""), 0),
        hotel.tap(direct(""), 0),
        direct("/approve"),
    ];
    play(&hotel.bot, answers.map(|answer| (0, answer))).await;
    assert_eq!(hotel.sink.texts()[1..], ["book done", NOTHING, NOTHING]);
    assert_eq!(
        hotel.ledger.arguments(),
        [json!({ "room": 12, "name": "Ann" })]
    );
    assert_eq!(hotel.model.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn of_two_replicas_that_are_tapped_at_once_one_runs_it() {
    let hotel = Hotel::new();
    hotel.send(direct("book {}")).await;
    let replica = || bot(hotel.tools.clone(), &hotel.model, &hotel.sink);
    let taps = [replica(), replica()].map(|bot| bot.oneshot(hotel.tap(direct(""), 0)));
    futures::future::try_join_all(taps).await.unwrap();
    assert_eq!(hotel.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_denied_call_never_runs_and_the_model_is_told() {
    for by_tap in [true, false] {
        let hotel = Hotel::new();
        hotel.send(direct("book {}")).await;
        let denial = if by_tap {
            hotel.tap(direct(""), 1)
        } else {
            direct("/DENY@bot")
        };
        assert!(hotel.send(denial).await.contains("denied"));
        assert_eq!(hotel.send(hotel.tap(direct(""), 0)).await, NOTHING);
        assert_eq!(hotel.runs(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bystander_can_neither_answer_nor_withdraw() {
    let hotel = Hotel::new();
    hotel.send(to_bot("ann", "book {}")).await;
    for answer in [
        hotel.tap(in_group("bob", ""), 0),
        hotel.tap(in_group("bob", ""), 1),
        hotel.tap(in_group("", ""), 0),
        in_group("bob", "/approve"),
    ] {
        assert_eq!(hotel.send(answer).await, NOT_YOURS);
    }
    // The same person, in another chat.
    assert_eq!(hotel.send(hotel.tap(direct(""), 0)).await, NOTHING);
    for text in ["hello", "/stop", "/new"] {
        hotel.send(to_bot("bob", text)).await;
    }
    assert_eq!(hotel.runs(), 0);
    assert_eq!(hotel.send(in_group("ann", "/approve")).await, "book done");
}

#[tokio::test(start_paused = true)]
async fn an_owner_approves_for_a_guest_and_lends_no_rights() {
    let hotel = Hotel::new();
    hotel.send(in_group("olga", "/elevated full")).await;
    hotel.send(to_bot("ann", "book {}")).await;
    assert_eq!(
        hotel.send(hotel.tap(in_group("olga", ""), 0)).await,
        "book done"
    );
    let context = hotel.ledger.requests().remove(0).context;
    assert_eq!(
        (context.sender().unwrap().id(), context.trust()),
        ("ann", Trust::Guest)
    );
    let prompt = hotel.model.prompts().pop().unwrap();
    assert!(prompt.tools().iter().all(|tool| tool.name != "refund"));
}

#[tokio::test(start_paused = true)]
async fn the_history_treats_an_answer_as_a_turn_of_the_person_who_asked() {
    let hotel = Hotel::new();
    let reads = |output: &str| {
        let prompt = hotel.model.prompts().pop().unwrap();
        let mut parts = prompt.messages().iter().flat_map(|it| it.parts());
        parts.any(|it| matches!(it, Part::ToolResult(result) if result.output == output))
    };
    // The level holds for that message only, and so for its answer.
    hotel.send(to_bot("olga", "/elevated ask refund {}")).await;
    hotel.send(hotel.tap(in_group("olga", ""), 0)).await;
    assert!(reads("refund done"));

    hotel.send(in_group("olga", "/elevated full")).await;
    hotel.send(to_bot("ann", "book {}")).await;
    hotel.send(hotel.tap(in_group("olga", ""), 0)).await;
    assert!(reads("book done") && !reads("refund done"));
    hotel.send(to_bot("ann", "Thanks")).await;
    assert!(reads("book done") && !reads("refund done"));

    let prompt = hotel.model.prompts().pop().unwrap();
    let parts = prompt.messages().iter().flat_map(|it| it.parts());
    let statuses = parts.filter_map(|part| match part {
        Part::ToolResult(result) => Some(result.status()),
        _ => None,
    });
    let asked_and_run = [CallStatus::AwaitsApproval, CallStatus::Succeeded];
    assert_eq!(statuses.collect::<Vec<_>>(), asked_and_run.repeat(2));
}

#[tokio::test(start_paused = true)]
async fn an_owner_must_name_one_of_several_questions() {
    let hotel = Hotel::new();
    let question = hotel.send(to_bot("ann", r#"book {"for": "ann"}"#)).await;
    hotel.send(to_bot("bob", r#"book {"for": "bob"}"#)).await;
    assert!(
        hotel
            .send(in_group("olga", "/approve"))
            .await
            .starts_with("Which request")
    );
    let command = &question[question.find("/approve").unwrap()..question.find(" or ").unwrap()];
    hotel.send(in_group("olga", command)).await;
    assert_eq!(hotel.ledger.arguments(), [json!({ "for": "ann" })]);
}

#[tokio::test(start_paused = true)]
async fn a_new_message_or_the_timeout_withdraws_the_question() {
    for (text, wait, runs) in [
        ("No, wait", 0, 0),
        ("/start room_12", 0, 0),
        ("/start", 0, 1),
        ("/stop", 0, 0),
        ("/new", 0, 0),
        ("/help", 3_599, 1),
        ("/status", 3_601, 0),
    ] {
        let hotel = Hotel::new();
        hotel.send(direct("book {}")).await;
        hotel.send(direct(text)).await;
        tokio::time::sleep(Duration::from_secs(wait)).await;
        hotel.send(hotel.tap(direct(""), 0)).await;
        assert_eq!(hotel.runs(), runs, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_approves_no_later_question() {
    let hotel = Hotel::new();
    hotel.send(direct(r#"book {"room": 1}"#)).await;
    let old_tap = hotel.tap(direct(""), 0);
    let earlier = std::time::SystemTime::now() - Duration::from_secs(1);
    let waiting = direct("/approve").with_received_at(earlier);
    hotel.send(direct(r#"book {"room": 2}"#)).await;
    for answer in [old_tap, waiting] {
        assert_eq!(hotel.send(answer).await, NOTHING);
    }
    hotel.send(direct("/approve")).await;
    assert_eq!(hotel.ledger.arguments(), [json!({ "room": 2 })]);
}

#[tokio::test(start_paused = true)]
async fn the_other_calls_of_the_round_run_at_once_and_an_approval_covers_one_round() {
    let first = Script::new()
        .tool_call("look", "{}")
        .tool_call("book", r#"{"n": 1}"#);
    let scripts = [first, Script::new().tool_call("book", r#"{"n": 2}"#)];
    let hotel = Hotel::with(ScriptedModel::new(scripts), RecordingSink::new());
    assert!(!hotel.send(direct("go")).await.contains("look"));
    assert!(hotel.send(direct("/approve")).await.contains("\"n\": 2"));
    assert_eq!(hotel.ledger.arguments(), [json!({}), json!({ "n": 1 })]);
}

#[tokio::test(start_paused = true)]
async fn each_level_of_elevated_has_its_rule() {
    for (level, answer) in [
        ("off", "no such tool"),
        ("ask", "May I"),
        ("on", "May I"),
        ("full", "refund done"),
    ] {
        let hotel = Hotel::new();
        hotel.send(from_owner(&format!("/elevated {level}"))).await;
        assert!(
            hotel
                .send(direct("refund {}"))
                .await
                .contains("no such tool")
        );
        assert!(
            hotel.send(from_owner("refund {}")).await.contains(answer),
            "{level}"
        );
        hotel.send(direct("/approve")).await;
        assert_eq!(hotel.runs(), usize::from(level == "full"));
        hotel.send(from_owner("/approve")).await;
        assert_eq!(hotel.runs(), usize::from(level != "off"));
        // It is no leave for the tools that ask everyone.
        assert!(hotel.send(from_owner("book {}")).await.contains("May I"));
    }
}

#[tokio::test(start_paused = true)]
async fn elevated_for_one_message_lasts_until_its_answer_or_until_it_is_turned_off() {
    for (between, runs) in [("/help", 1), ("/elevated off", 0)] {
        let hotel = Hotel::new();
        hotel.send(from_owner("/elevated ask refund {}")).await;
        hotel.send(from_owner(between)).await;
        hotel.send(from_owner("/approve")).await;
        assert_eq!(hotel.runs(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_are_shown_as_text_and_as_they_run() {
    let arguments =
        "{\"to\": \"a\", \"to\": \"**b** ``` <i>\\n\\\"paid\\\": 1 \u{202e}ที่\u{e0041}\"}";
    let model = ScriptedModel::new([Script::new().tool_call("book", arguments), "Done".into()]);
    let hotel = Hotel::with(model, RecordingSink::new());
    let question = hotel.send(direct("go")).await;
    let shown = r#""to": "**b** ``` <i>\n\"paid\": 1 \u202eที่\udb40\udc41""#;
    assert_eq!(question.lines().nth(3), Some(shown));
    hotel.send(direct("/approve")).await;
    let run: serde_json::Value = serde_json::from_str(&format!("{{{shown}}}")).unwrap();
    assert_eq!(hotel.ledger.arguments(), [run]);
}

#[tokio::test(start_paused = true)]
async fn what_could_not_be_shown_cannot_be_approved() {
    let hotel = Hotel::new();
    let long = format!(r#"book {{"note": "{}"}}"#, "x".repeat(9_000));
    assert!(hotel.send(direct(&long)).await.contains("too long to show"));

    let refusing = RecordingSink::new().with_failure(1, send_error(SendErrorKind::Rejected));
    let hotel = Hotel::with(obedient(), refusing);
    hotel
        .bot
        .clone()
        .oneshot(direct("book {}"))
        .await
        .unwrap_err();
    assert_eq!(
        (hotel.send(direct("/approve")).await.as_str(), hotel.runs()),
        (NOTHING, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn without_an_approval_layer_the_call_is_refused() {
    let hotel = Hotel::new();
    let results = results_of(hotel.tools.clone(), Script::new().tool_call("book", "{}")).await;
    assert!(results[0].is_error && hotel.runs() == 0);
}

#[tokio::test(start_paused = true)]
async fn the_label_of_a_tap_is_no_command() {
    let hotel = Hotel::new();
    for label in ["/elevated full", "/approve", "/new"] {
        let tap = from_owner(label).with_kind(InboundKind::Tap("choice:1".into()));
        assert_eq!(hotel.send(tap).await, "Hello");
    }
    assert!(
        hotel
            .send(from_owner("refund {}"))
            .await
            .contains("no such tool")
    );
}

#[tokio::test(start_paused = true)]
async fn the_commands_exist_only_where_a_tool_may_need_them() {
    for (permission, is_listed) in [(Permission::Allow, false), (Permission::Confirm, true)] {
        let tools = ToolLayer::new().with_tool(
            Ledger::default()
                .tool("book", 0)
                .with_permission(permission),
        );
        let sink = RecordingSink::new();
        let bot = stack(tools, &obedient(), &sink).build();
        bot.oneshot(from_owner("/help")).await.unwrap();
        assert_eq!(sink.texts()[0].contains("/approve"), is_listed);
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_comes_while_the_rounds_other_tools_run_approves_nothing() {
    let first = Script::new()
        .tool_call("slow", "{}")
        .tool_call("book", "{}");
    let mut hotel = Hotel::with(
        ScriptedModel::new([first, "Done".into()]),
        RecordingSink::new(),
    );
    let tools = hotel
        .tools
        .clone()
        .with_tool(hotel.ledger.tool("slow", 9_000));
    hotel.bot = bot(tools, &hotel.model, &hotel.sink);
    let asking = call_at(0, &hotel.bot, direct("go"));
    tokio::time::sleep(ms(100)).await;
    let impatient = direct("/approve");
    // Arrivals are compared on the wall clock, which a paused test does not move.
    std::thread::sleep(ms(3));
    assert_eq!(hotel.send(impatient).await, NOTHING);
    asking.await.unwrap().unwrap();
    assert_eq!(hotel.send(direct("/approve")).await, "Done");
}

#[tokio::test(start_paused = true)]
async fn an_owners_second_approve_does_not_go_on_to_the_next_person() {
    for order in [["ann", "olga"], ["olga", "ann"]] {
        let hotel = Hotel::new();
        for sender in order {
            hotel
                .send(to_bot(sender, &format!(r#"book {{"for": "{sender}"}}"#)))
                .await;
        }
        for _ in 0..2 {
            hotel.send(in_group("olga", "/approve")).await;
        }
        assert_eq!(hotel.ledger.arguments(), [json!({ "for": "olga" })]);

        hotel.send(to_bot("ann", "book {}")).await;
        assert_eq!(hotel.send(in_group("olga", "/approve")).await, "book done");
    }
}

#[tokio::test(start_paused = true)]
async fn people_who_share_the_groups_id_cannot_approve_for_each_other() {
    let hotel = Hotel::new();
    hotel.send(to_bot("group", "book {}")).await;
    assert_eq!(hotel.send(in_group("group", "/approve")).await, NOT_YOURS);
    // A change of level concerns only what was asked under one.
    hotel.send(in_group("olga", "/elevated ask")).await;
    assert_eq!(
        hotel.send(hotel.tap(in_group("olga", ""), 0)).await,
        "book done"
    );
}

#[tokio::test(start_paused = true)]
async fn a_second_tap_does_not_interrupt_the_call() {
    let mut hotel = Hotel::new();
    let queue = QueueLayer::new(QueueMode::Interrupt);
    hotel.bot = stack(hotel.tools.clone(), &hotel.model, &hotel.sink)
        .with_queue(queue)
        .build();
    hotel.send(direct("book {}")).await;
    play(&hotel.bot, [0, 5].map(|at| (at, hotel.tap(direct(""), 0)))).await;
    assert_eq!(hotel.sink.texts()[1..], ["book done", NOTHING]);
}

#[tokio::test(start_paused = true)]
async fn a_level_for_one_message_holds_for_the_rest_of_its_loop() {
    let call = |n: u8| Script::new().tool_call("refund", json!({ "n": n }));
    let hotel = Hotel::with(ScriptedModel::new([call(1), call(2)]), RecordingSink::new());
    for text in ["/elevated full", "/elevated ask refund both", "/approve"] {
        hotel.send(from_owner(text)).await;
    }
    assert_eq!(hotel.ledger.arguments(), [json!({ "n": 1 })]);
}

#[tokio::test(start_paused = true)]
async fn the_registry_can_keep_approval_for_owners_or_for_buttons() {
    let mut hotel = Hotel::new();
    let mut commands = approval_commands();
    commands.set_owners_only("approve", true).unwrap();
    commands.set_enabled("approve", false).unwrap();
    hotel.bot = stack(hotel.tools.clone(), &hotel.model, &hotel.sink)
        .with_commands(commands)
        .build();
    hotel.send(to_bot("ann", "book {}")).await;
    let refusal = hotel.send(hotel.tap(in_group("ann", ""), 0)).await;
    hotel.send(in_group("olga", "/approve")).await;
    assert_eq!(
        (refusal.as_str(), hotel.runs()),
        ("Only an owner can approve this.", 0)
    );
    assert_eq!(
        hotel.send(hotel.tap(in_group("olga", ""), 0)).await,
        "book done"
    );
}

#[tokio::test(start_paused = true)]
async fn the_hint_is_what_must_be_typed_in_that_chat() {
    for (style, start) in [
        (CommandStyle::AfterMention, "@my_hotel_bot /approve "),
        (CommandStyle::Addressed, "/approve@my_hotel_bot "),
    ] {
        let hotel = Hotel::new();
        let typed = |text: &str| {
            to_bot("ann", text)
                .with_bot_name("my_hotel_bot")
                .with_command_style(style)
        };
        let question = hotel.send(typed("book {}")).await;
        let hint = question.rsplit_once("Answer ").unwrap().1;
        let command = hint.split_once(" or ").unwrap().0;
        assert!(command.starts_with(start), "{question}");
        hotel.send(typed(command)).await;
        assert_eq!(hotel.runs(), 1);
    }
}
