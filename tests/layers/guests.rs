//! What a guest may do and see.

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    CommandLayer, DebounceLayer, DeliverLayer, DirectiveLayer, Inbound, QueueLayer,
    command::Commands,
    markup::Format,
    message::{BoxBot, Event, Settings, ShowReasoning, Think, Trust, Verbose},
    queue::QueueMode,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::{conversation::Conversation, support::*};

const ORDERS: &str = "My orders: the floor price is 80.";

fn pensive() -> ScriptedModel {
    let script = answered_by(answerer("vendor/secret-model", Some(1_000)));
    let script = script.event(Event::Reasoning(ORDERS.into()));
    ScriptedModel::always(script.text("ok").event(usage(10, 2)))
}

fn opening(names: &[&str]) -> Conversation {
    let mut commands = Commands::default();
    for name in names {
        commands.set_owners_only(name, false).unwrap();
    }
    Conversation::with(pensive(), commands, QueueMode::Collect)
}

fn to_bot(sender: &str, text: &str) -> Inbound {
    in_group(sender, text).with_mention(true)
}

#[tokio::test(start_paused = true)]
async fn the_reasoning_and_tool_output_are_refused_to_a_guest() {
    let talk = opening(&[]);
    for name in ["reasoning", "verbose"] {
        let refusal = format!("Guests may not use /{name}.");
        assert_eq!(talk.guest_says(&format!("/{name} on")).await, refusal);
        assert_eq!(
            talk.guest_says(&format!("/{name} on Why?")).await,
            refusal + "|ok"
        );
    }
    assert_eq!(talk.guest_says("Why?").await, "ok");
    assert!(
        talk.member_says("/reasoning on Why?")
            .await
            .contains(ORDERS)
    );
}

#[tokio::test(start_paused = true)]
async fn anothers_choice_shows_a_guest_no_reasoning_unless_that_is_opened() {
    for (opened, is_shown) in [(&[][..], false), (&["reasoning"], true)] {
        let talk = opening(opened);
        talk.send(to_bot("ann", "/reasoning on")).await;
        assert!(talk.send(to_bot("meg", "Why?")).await.contains(ORDERS));
        assert_eq!(
            talk.send(to_bot("bob", "Why?")).await.contains(ORDERS),
            is_shown
        );
        assert_eq!(
            talk.guest_says("/reasoning on Why?").await.contains(ORDERS),
            is_shown
        );
    }
}

#[tokio::test(start_paused = true)]
async fn it_holds_with_no_access_or_command_layer_and_against_the_defaults() {
    let (model, sink, mut defaults) = (pensive(), RecordingSink::new(), Settings::default());
    (defaults.reasoning, defaults.verbose) = (Some(ShowReasoning::On), Some(Verbose::Full));
    let bot = answering(
        bare_sessions().with_defaults(defaults),
        model.clone(),
        &sink,
    );
    let bot = DirectiveLayer::default().layer(bot);
    for text in ["/think xhigh", "/reasoning on Why?"] {
        bot.clone().oneshot(in_group("bob", text)).await.unwrap();
    }
    assert_eq!(
        (sink.texts(), model.prompts()[0].think()),
        (vec!["ok".into()], None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_guests_status_has_their_settings_and_the_queue() {
    let talk = opening(&[]);
    for text in ["/think low", "hi"] {
        talk.guest_says(text).await;
    }
    for text in ["/status", "/think low /status"] {
        let status = talk.guest_says(text).await;
        let (_, lines) = status
            .split_once(concat!(env!("CARGO_PKG_VERSION"), "\n"))
            .unwrap();
        assert_eq!(lines, "Think: low · Verbose: off\nQueue: collect (depth 0)");
    }
    assert!(talk.member_says("/status").await.contains("secret-model"));

    let talk = opening(&["status"]);
    talk.guest_says("hi").await;
    assert!(talk.guest_says("/status").await.contains("secret-model"));
}

#[tokio::test(start_paused = true)]
async fn a_guest_steers_their_own_chat() {
    let talk = opening(&[]);
    talk.guest_says("/think high").await;
    talk.guest_says("hi").await;
    assert_eq!(talk.prompt().think(), Some(Think::High));
    assert!(talk.guest_says("/compact").await.starts_with("Compacted"));
    assert_eq!(talk.guest_says("/new").await, "Started a new conversation.");
}

#[tokio::test(start_paused = true)]
async fn a_guest_changes_nothing_that_a_group_shares() {
    let talk = opening(&[]);
    talk.send(to_bot("ann", "first")).await;
    for (text, name) in [
        ("/clear", "new"),
        ("/compact", "compact"),
        ("/think xhigh", "think"),
    ] {
        let refusal = format!("In a group, guests may not use /{name}.");
        assert_eq!(talk.send(to_bot("bob", text)).await, refusal);
    }
    assert_eq!(talk.send(to_bot("bob", "/think xhigh Why?")).await, "ok");
    assert_eq!(talk.prompt().think(), Some(Think::XHigh));
    talk.send(to_bot("ann", "last")).await;
    assert_eq!(
        (talk.prompt().think(), last_prompt(&talk.model).len()),
        (None, 5)
    );

    let done = "Started a new conversation.";
    assert_eq!(talk.send(to_bot("meg", "/new")).await, done);
    let talk = opening(&["new", "think"]);
    assert_eq!(talk.send(to_bot("bob", "/new")).await, done);
    talk.send(to_bot("bob", "/think low")).await;
    talk.send(to_bot("ann", "hi")).await;
    assert_eq!(talk.prompt().think(), Some(Think::Low));
}

#[tokio::test(start_paused = true)]
async fn a_guests_reset_stops_nobodys_answer_even_where_no_registry_classifies_it() {
    let (sink, slow) = (
        RecordingSink::new(),
        Script::new().pause(ms(5_000)).text("for Ann"),
    );
    let bot = ServiceBuilder::new()
        .layer(DebounceLayer::default())
        .layer(QueueLayer::default())
        .layer(DeliverLayer::new(
            by_paragraph(Format::plain()).layer(sink.clone()),
        ))
        .layer(CommandLayer::default())
        .layer(bare_sessions())
        .service(ScriptedModel::always(slow));
    let bot = BoxBot::new(bot);
    let owner = call_at(0, &bot, in_group("ann", "hi").with_owner(true));
    responses([owner, call_at(1_000, &bot, in_group("bob", "/clear"))]).await;
    assert_eq!(
        sink.texts(),
        ["for Ann", "In a group, guests may not use /new."]
    );
}

#[tokio::test(start_paused = true)]
async fn help_and_the_menu_list_only_what_the_sender_may_use() {
    let (talk, commands) = (opening(&[]), Commands::default());
    for (sender, trust, is_group, expected) in [
        ("bob", Trust::Guest, true, "stop status whoami help"),
        (
            "bob",
            Trust::Guest,
            false,
            "new stop status compact whoami help think",
        ),
        (
            "meg",
            Trust::Member,
            true,
            "new stop status compact whoami help think verbose reasoning",
        ),
        (
            "ann",
            Trust::Owner,
            true,
            "new stop status compact whoami help think verbose reasoning elevated model",
        ),
    ] {
        let help = talk
            .send(Inbound::new(chat(), sender, "/help").with_group(is_group))
            .await;
        let listed = help
            .lines()
            .filter_map(|line| line.strip_prefix('/')?.split([' ', ',']).next());
        assert_eq!(listed.collect::<Vec<_>>().join(" "), expected);
        let menu = commands.menu(trust, is_group).map(|command| command.name());
        let expected = match (trust, is_group) {
            (Trust::Guest, true) => "stop help",
            (Trust::Guest, false) => "new stop help",
            _ => expected,
        };
        assert_eq!(
            menu.filter(|name| *name != "start")
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
    }
}
