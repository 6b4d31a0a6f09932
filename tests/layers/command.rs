//! `CommandLayer`, its registry and `/status`.

use tokio::time::sleep;
use tower_reply::{
    DefaultStack, DirectiveLayer, Error, Inbound,
    Outcome::Answered,
    Reply,
    command::{Command, Commands, Invocation, RegistryError, Status},
    markup::Format,
    message::{CredentialKind, Event, ModelRef, Think, Usage},
    queue::QueueMode,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::{conversation::Conversation, support::*};

const VERSION: &str = concat!("tower-reply ", env!("CARGO_PKG_VERSION"));

fn echo(name: &str) -> Command {
    let handler =
        async |call: Invocation| Ok::<_, Error>(Reply::text(format!("({})", call.arguments())));
    Command::new(name, handler)
}

fn with(commands: Commands) -> Conversation {
    Conversation::with(ScriptedModel::always("ok"), commands, QueueMode::Collect)
}

#[tokio::test(start_paused = true)]
async fn new_clears_history_and_settings_under_each_name() {
    let talk = with(Commands::default());
    for name in ["/new", "/RESET", "/clear@bot"] {
        for text in ["/think high", "old"] {
            talk.owner_says(text).await;
        }
        assert_eq!(talk.owner_says(name).await, "Started a new conversation.");
        talk.owner_says("fresh").await;
        assert_eq!(
            (last_prompt(&talk.model), talk.prompt().think()),
            (vec!["fresh".into()], None)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn what_follows_new_belongs_to_the_new_session() {
    let talk = with(Commands::default());
    assert_eq!(
        talk.owner_says("/new first").await,
        "Started a new conversation.|ok"
    );
    talk.owner_says("second").await;
    assert_eq!(last_prompt(&talk.model), ["first", "ok", "second"]);
    assert_eq!(
        talk.owner_says("/new /t low").await,
        "Started a new conversation.\nThinking is now low."
    );
    talk.owner_says("hi").await;
    assert_eq!(talk.prompt().think(), Some(Think::Low));
}

#[tokio::test(start_paused = true)]
async fn compact_replaces_the_history_and_is_counted() {
    let talk = Conversation::new(ScriptedModel::new(["a", "b", "gist", "c"]));
    assert_eq!(
        talk.owner_says("/compact").await,
        "There is nothing to compact."
    );
    for text in ["one", "two"] {
        talk.owner_says(text).await;
    }
    assert_eq!(
        talk.owner_says("/compact").await,
        "Compacted the conversation into a summary (exchanges: 2)."
    );
    assert_eq!(
        last_prompt(&talk.model),
        ["User: one\n\nAssistant: a\n\nUser: two\n\nAssistant: b"]
    );
    talk.owner_says("three").await;
    assert_eq!(
        last_prompt(&talk.model),
        ["[Summary of the conversation so far]\ngist", "three"]
    );
    assert!(talk.owner_says("/status").await.contains("Compactions: 1"));
}

#[tokio::test(start_paused = true)]
async fn help_start_and_whoami_need_no_model_and_no_typing() {
    let talk = with(Commands::default());
    let (for_owner, for_guest) = (
        talk.owner_says("/help").await,
        talk.guest_says("/help").await,
    );
    assert!(for_owner.contains("\n/new, /reset, /clear - Start a new conversation\n"));
    assert!(for_owner.contains("/elevated on|off|ask|full") && !for_guest.contains("/elevated"));
    assert_eq!(talk.guest_says("/start").await, "Hello! Just write to me.");
    assert_eq!(
        talk.guest_says("/whoami").await,
        "Id: bob\nRole: guest\nChannel: test\nChat: 1"
    );
    assert_eq!((talk.model.calls(), talk.sink.typing().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_command_is_talk_and_another_bots_is_ignored() {
    let talk = with(Commands::default());
    assert_eq!(talk.owner_says("/new@other").await, "");
    assert_eq!(talk.owner_says("/shrug  well ").await, "ok");
    assert_eq!(last_prompt(&talk.model), ["/shrug  well "]);
}

#[tokio::test(start_paused = true)]
async fn users_register_commands_with_aliases_help_and_access() {
    let mut commands = Commands::default();
    let command = echo("/Echo")
        .with_alias("e")
        .with_arguments("<text>")
        .with_help("Repeat");
    commands.register(command.with_owners_only(true)).unwrap();
    commands.register(echo("whoami")).unwrap();
    let talk = with(commands);
    assert_eq!(talk.owner_says("/E  a b ").await, "(a b)");
    assert_eq!(talk.owner_says("/whoami x").await, "(x)");
    assert_eq!(
        talk.guest_says("/echo a").await,
        "Only an owner of this bot may use /echo."
    );
    assert!(
        talk.owner_says("/help")
            .await
            .contains("/echo, /e <text> - Repeat")
    );
}

#[test]
fn the_registry_refuses_bad_and_taken_names() {
    let mut commands = Commands::default();
    for name in ["", "two words", "é", &"x".repeat(33)] {
        assert_eq!(
            commands.register(echo(name)),
            Err(RegistryError::InvalidName(name.into()))
        );
    }
    for name in ["think", "t", "status", "reset"] {
        assert_eq!(
            commands.register(echo(name)),
            Err(RegistryError::NameTaken(name.into()))
        );
    }
    assert_eq!(
        commands.set_enabled("/nope", false),
        Err(RegistryError::Unknown("nope".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_turned_off_says_so_and_does_nothing() {
    let mut commands = Commands::default();
    for name in ["stop", "think", "status"] {
        commands.set_enabled(name, false).unwrap();
    }
    commands.set_owners_only("new", true).unwrap();
    let model = ScriptedModel::always(Script::new().pause(ms(5_000)).text("ok"));
    let talk = Conversation::with(model, commands, QueueMode::Collect);
    let calls = [
        (0, "/t high hi"),
        (1_000, "/stop"),
        (1_100, "/new"),
        (1_200, "/status"),
    ];
    let calls = calls.map(|(at, text)| (at, Inbound::new(chat(), "bob", text)));
    assert_eq!(play(&talk.bot, calls).await, [Answered; 4]);
    assert_eq!(talk.prompt().think(), None);
    let mut texts = talk.sink.texts();
    texts.sort();
    assert_eq!(
        texts,
        [
            "/status is turned off.",
            "/stop is turned off.",
            "/think is turned off.",
            "Only an owner of this bot may use /new.",
            "ok"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn status_has_the_sessions_real_figures() {
    let spent = |input, output, cost| {
        let (mut usage, mut answerer) = (
            Usage::new(input, output),
            answerer("anthropic/some-model", Some(200_000)),
        );
        (usage.cost, answerer.profile) =
            (Some(cost), Some(("work".into(), CredentialKind::ApiKey)));
        answered_by(answerer).text("ok").event(Event::Usage(usage))
    };
    let talk = Conversation::new(ScriptedModel::new([
        spent(8_000, 1_400, 0.03),
        spent(4_500, 700, 0.012),
    ]));
    let unknown = "Compactions: 0\nSession: test:user:1\nVerbose: off\nQueue: collect (depth 0)";
    assert_eq!(
        talk.owner_says("/status").await,
        format!("{VERSION}\n{unknown}")
    );
    for text in ["/think low", "one", "two"] {
        talk.owner_says(text).await;
    }
    sleep(ms(300_000)).await;
    let known = "Model: anthropic/some-model · api-key (work)\n\
        Tokens: 12.5K in / 2.1K out · $0.042\n\
        Context: 5.2K/200K (3%) · Compactions: 0\n\
        Session: test:user:1 · updated 5m ago\n\
        Think: low · Verbose: off\n\
        Queue: collect (depth 0)";
    assert_eq!(
        talk.owner_says("/status").await,
        format!("{VERSION}\n{known}")
    );
}

#[tokio::test(start_paused = true)]
async fn status_shows_a_fallback_until_another_model_is_chosen() {
    let mut backup = answerer("other/backup", None);
    backup.fallback_from = ModelRef::parse("main/small");
    let talk = Conversation::new(ScriptedModel::always(answered_by(backup).text("ok")));
    talk.owner_says("hi").await;
    let beside_answer = talk.owner_says("and now /status").await;
    assert!(
        beside_answer.contains("Model: main/small\nFallback: other/backup\n")
            && beside_answer.ends_with("|ok")
    );
    talk.owner_says("/model smart").await;
    assert!(
        talk.owner_says("/status")
            .await
            .contains("Model: main/large\nCompactions")
    );
}

#[test]
fn the_builder_rounds_figures_and_adds_emoji() {
    let status = Status::new()
        .with_tokens(999_950, 999)
        .with_cost(0.000_2)
        .with_context(1_000, None);
    let status = status
        .with_cooling("work", "billing", Some(ms(7_200_000)))
        .with_emoji(true);
    let lines = "🧮 Tokens: 1M in / 999 out · $0.000200\n📚 Context: 1K\n🧊 Cooling: work (billing, 2h left)";
    assert_eq!(status.to_string(), format!("🤖 {VERSION}\n{lines}"));
}

#[tokio::test(start_paused = true)]
async fn one_switch_opens_model_to_everyone() {
    for everyone in [false, true] {
        let sink = RecordingSink::new();
        let bot = DefaultStack::new(ScriptedModel::always("ok"), sink.clone(), Format::plain())
            .with_directives(DirectiveLayer::default().with_model_for_everyone(everyone))
            .build();
        for text in ["/model a/b", "/help"] {
            say(&bot, text).await;
        }
        let texts = sink.texts();
        let answer = match everyone {
            true => "Model is now a/b.",
            false => "Only an owner of this bot may use /model.",
        };
        assert_eq!(texts[0], answer);
        assert_eq!(texts[1].contains("/model"), everyone);
        assert!(!texts[1].contains("/elevated"));
    }
}
