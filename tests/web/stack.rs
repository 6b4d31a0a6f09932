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
    .with_session(mark!("session", Inbound).session())
    .with_failover(mark!("failover", Prompt))
    .with_llm_retry(mark!("llm_retry", Prompt))
    .with_chunk(mark!("chunk", Delivery).chunk(Format::plain()))
    .with_human_delay(mark!("human_delay", Outbound))
    .with_send_retry(mark!("send_retry", Outbound))
    .with_rate_limit(mark!("rate_limit", Outbound))
    .build();
    assert_eq!(say(&bot, "1", "a").await, Outcome::Answered);
    assert_eq!(
        log.all().join(" "),
        "access inbox dedupe debounce directives mention queue deliver command session \
         failover llm_retry chunk human_delay send_retry rate_limit"
    );
}
