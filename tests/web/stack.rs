use tower::{ServiceBuilder, ServiceExt, layer::util::Identity};
use tower_reply::{
    command::{Command, Commands},
    inbox::MemoryInbox,
    markup::Format,
    message::{BoxBot, SendError, SendErrorKind, Sender},
    testing::{RecordingSink, Script, ScriptedModel},
    *,
};

async fn say(bot: &BoxBot, id: &str, text: &str) -> Outcome {
    let message = Inbound::new(Address::new("test", "1"), "ann", text).with_id(id);
    bot.clone().oneshot(message).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_default_stack_dedupes_merges_retries_and_remembers() {
    let model = ScriptedModel::always(Script::new().text("**Hello**"));
    let sink = RecordingSink::new().with_failure(1, SendError::new(SendErrorKind::Connect, "down"));
    let bot = DefaultStack::new(model.clone(), sink.clone(), Format::plain()).build();

    let outcomes = tokio::join!(
        say(&bot, "1", "a"),
        say(&bot, "1", "a"),
        say(&bot, "2", "b")
    );
    assert_eq!(
        outcomes,
        (Outcome::Merged, Outcome::Duplicate, Outcome::Answered)
    );
    say(&bot, "3", "/think high c").await;
    assert_eq!(sink.texts(), ["Hello", "Hello"]);
    let last = &model.prompts()[1];
    assert_eq!(
        (last.messages().len(), last.think()),
        (3, Some(message::Think::High))
    );
}

#[tokio::test(start_paused = true)]
async fn a_layer_can_be_left_out_or_replaced_by_any_other() {
    let (model, sink) = (
        ScriptedModel::from_fn(Prompt::last_user_text),
        RecordingSink::new(),
    );
    let forgetful =
        ServiceBuilder::new().map_request(|message: Inbound| Prompt::user(message.text()));
    let bot = DefaultStack::new(model, sink.clone(), Format::plain())
        .with_dedupe(Identity::new())
        .with_session(forgetful)
        .with_deliver(|sink| DeliverLayer::new(sink).with_typing(None))
        .build();
    say(&bot, "1", "a").await;
    say(&bot, "1", "a").await;
    assert_eq!(sink.texts(), ["a", "a"]);
    assert!(sink.typing().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_command_of_ones_own_is_not_merged_with_talk() {
    let mut commands = Commands::default();
    let ping = Command::new("ping", async |_| Ok::<_, BoxError>(Reply::text("pong")));
    commands.register(ping).unwrap();
    let (model, sink) = (
        ScriptedModel::always(Script::new().text("talk")),
        RecordingSink::new(),
    );
    let stack = DefaultStack::new(model, sink.clone(), Format::plain());
    let bot = stack.with_commands(commands).build();

    tokio::join!(say(&bot, "1", "a"), say(&bot, "2", "/ping"));
    let mut texts = sink.texts();
    texts.sort();
    assert_eq!(texts, ["pong", "talk"]);
}

#[tokio::test(start_paused = true)]
async fn an_inbox_stores_only_what_access_admits() {
    let (model, sink) = (ScriptedModel::always("Hello"), RecordingSink::new());
    let inbox = InboxLayer::new(MemoryInbox::default(), "test");
    let stack = DefaultStack::new(model, sink.clone(), Format::plain());
    let bot = stack.with_inbox(inbox.clone()).build();

    let other_bot = Sender::new("eliza").with_bot(true);
    let message = Inbound::new(Address::new("test", "1"), other_bot, "hi");
    assert_eq!(
        bot.clone().oneshot(message).await.unwrap(),
        Outcome::Ignored
    );
    assert_eq!(say(&bot, "1", "a").await, Outcome::Stored);
    assert_eq!(say(&bot, "1", "a").await, Outcome::Duplicate);
    crate::support::pause(5000).await;
    inbox.handle().drain().await;
    assert_eq!(sink.texts(), ["Hello"]);
}

/// The built-in commands, and one that answers with its name.
fn commands_with(name: &'static str) -> Commands {
    let mut commands = Commands::default();
    let handler = move |_| async move { Ok::<_, BoxError>(Reply::text(name)) };
    commands.register(Command::new(name, handler)).unwrap();
    commands
}

#[tokio::test(start_paused = true)]
async fn no_builder_call_discards_another_in_either_order() {
    type Call = fn(DefaultStack) -> DefaultStack;
    let mut calls: [Call; 6] = [
        |stack| {
            let mut commands = commands_with("one");
            commands.set_enabled("whoami", false).unwrap();
            stack.with_commands(commands)
        },
        |stack| stack.with_commands(commands_with("two")),
        |stack| stack.with_command_layer(CommandLayer::new(commands_with("three"))),
        |stack| stack.with_status(|status, _, _| status.with_cooling("first", "tired", None)),
        |stack| stack.with_status(|status, _, _| status.with_cooling("second", "tired", None)),
        |stack| stack.with_access(AccessLayer::new().with_owners(["ann"])),
    ];
    for _ in 0..2 {
        let sink = RecordingSink::new();
        let stack = DefaultStack::new(ScriptedModel::always("Hi"), sink.clone(), Format::plain());
        let bot = calls.iter().fold(stack, |stack, call| call(stack)).build();
        for command in ["/one", "/two", "/three", "/status", "/help"] {
            say(&bot, command, command).await;
        }
        let texts = sink.texts();
        assert_eq!(texts[..3], ["one", "two", "three"]);
        for figure in ["first", "second", "Queue: collect"] {
            assert!(texts[3].contains(figure), "{texts:?}");
        }
        assert!(texts[4].contains("/three") && !texts[4].contains("/whoami"));
        calls.reverse();
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_layer_of_any_type_keeps_the_commands_that_were_given() {
    let sink = RecordingSink::new();
    let stack = || {
        DefaultStack::new(ScriptedModel::always("Hi"), sink.clone(), Format::plain())
            .with_command_layer(Identity::new())
    };
    say(
        &stack().with_commands(commands_with("one")).build(),
        "1",
        "/one",
    )
    .await;
    say(&stack().build(), "1", "/whoami").await;
    assert_eq!(sink.texts(), ["one", "Hi"]);
}

#[tokio::test(start_paused = true)]
async fn the_overflow_notice_and_the_cooldowns_reach_the_chat() {
    use tower_reply::message::{ErrorClass, LlmError};
    let refused = Script::new().fail(LlmError::new(ErrorClass::Auth, "no"));
    let slow = Script::new()
        .pause(std::time::Duration::from_secs(5))
        .text("Hi");
    let profiles = ["a", "b"].map(|id| failover::Profile::api_key(id, "key"));
    let sink = RecordingSink::new();
    let bot = DefaultStack::new(
        ScriptedModel::new([refused, slow]),
        sink.clone(),
        Format::plain(),
    )
    .with_overflow_notice("Too many.")
    .with_queue(QueueLayer::default().with_max_depth(0))
    .with_failover(FailoverLayer::new(profiles))
    .with_access(AccessLayer::new().with_owners(["ann"]))
    .with_debounce(Identity::new())
    .build();
    let one_too_many = async {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        let message = Inbound::new(Address::new("test", "1"), "ann", "b");
        bot.clone().oneshot(message).await.unwrap_err();
    };
    tokio::join!(say(&bot, "1", "a"), one_too_many);
    say(&bot, "3", "/status").await;
    let texts = sink.texts();
    assert_eq!(texts[0], "Too many.");
    assert!(texts.last().unwrap().contains("Cooling"), "{texts:?}");
}

#[tokio::test(start_paused = true)]
async fn every_layer_can_be_replaced_and_keeps_its_place() {
    let log = crate::support::Log::default();
    macro_rules! mark {
        ($name:literal, $request:ty) => {{
            let log = log.clone();
            ServiceBuilder::new().map_request(move |request: $request| {
                log.push($name);
                request
            })
        }};
    }
    let deliver = mark!("deliver", Inbound);
    let bot = DefaultStack::new(
        ScriptedModel::always("Hi"),
        RecordingSink::new(),
        Format::plain(),
    )
    .with_access(mark!("access", Inbound))
    .with_inbox(mark!("inbox", Inbound))
    .with_dedupe(mark!("dedupe", Inbound))
    .with_debounce(mark!("debounce", Inbound))
    .with_directives(mark!("directives", Inbound))
    .with_mention(mark!("mention", Inbound))
    .with_queue(mark!("queue", Inbound))
    .with_deliver(|sink| deliver.layer(DeliverLayer::new(sink).with_typing(None)))
    .with_command_layer(mark!("command", Inbound))
    .with_download(mark!("download", Inbound))
    .with_session(mark!("session", Inbound).session())
    .with_failover(mark!("failover", Prompt))
    .with_llm_retry(mark!("llm_retry", Prompt))
    .with_empty_reply(mark!("empty_reply", Prompt))
    .with_chunk(mark!("chunk", Delivery).chunk(Format::plain()))
    .with_human_delay(mark!("human_delay", Outbound))
    .with_send_retry(mark!("send_retry", Outbound))
    .with_rate_limit(mark!("rate_limit", Outbound))
    .with_layer(Stage::SEND_ATTEMPT, mark!("SEND_ATTEMPT", Outbound))
    .with_layer(Stage::SEND, mark!("SEND", Outbound))
    .with_layer(Stage::SHAPE, mark!("SHAPE", Delivery))
    .with_layer(Stage::MODEL_ATTEMPT, mark!("MODEL_ATTEMPT", Prompt))
    .with_layer(Stage::MODEL, mark!("MODEL", Prompt))
    .with_layer(Stage::DOWNLOADED, mark!("DOWNLOADED", Inbound))
    .with_layer(Stage::ANSWER, mark!("ANSWER-1", Inbound))
    .with_layer(Stage::ANSWER, mark!("ANSWER-2", Inbound))
    .with_layer(Stage::REPLY, mark!("REPLY", Inbound))
    .with_layer(Stage::TURN, mark!("TURN", Inbound))
    .with_layer(Stage::DEDUPED, mark!("DEDUPED", Inbound))
    .with_layer(Stage::STORED, mark!("STORED", Inbound))
    .with_layer(Stage::ADMIT, mark!("ADMIT", Inbound))
    .with_layer(Stage::RECEIVE, mark!("RECEIVE", Inbound))
    .build();
    assert_eq!(say(&bot, "1", "a").await, Outcome::Answered);
    assert_eq!(
        log.all().join(" "),
        "RECEIVE access ADMIT inbox STORED dedupe DEDUPED debounce directives mention queue TURN \
         deliver REPLY command ANSWER-1 ANSWER-2 download DOWNLOADED session \
         MODEL failover llm_retry MODEL_ATTEMPT empty_reply \
         SHAPE chunk SEND human_delay send_retry rate_limit SEND_ATTEMPT"
    );
}
