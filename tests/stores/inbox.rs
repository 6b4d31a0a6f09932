//! Taking messages in, and handing them on.

use std::time::{Duration, SystemTime};

use tokio::{sync::mpsc, time::sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    BoxError, Inbound, InboxLayer, Outcome, QueueLayer,
    channel::Intake,
    inbox::{InboxStore, MemoryInbox, NewEntry},
    message::{Attachment, InboundKind, Intent, Overloaded, Quote, QuoteKind, Sender, Trust},
    queue::QueueMode,
    store::StoreError,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn slow_echo(seconds: u64) -> ScriptedModel {
    ScriptedModel::from_fn(move |prompt| {
        let pause = Script::new().pause(secs(seconds));
        pause.text(prompt.last_user_text())
    })
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_one_turn_and_a_redelivery_is_none_even_after_a_restart() {
    let (model, sink) = (three_pieces(), RecordingSink::new());
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("9").await;
    process.say("2").await;
    process.inbox.drain().await;
    assert_eq!(sink.texts(), ["9+2 1", "9+2 2", "9+2 3"]);
    assert!(process.send(message("late")).await.is_err());

    let outcome = world.start().send(message("2")).await.unwrap();
    assert_eq!(outcome, Outcome::Duplicate);
    world.settle().await;
    assert_eq!(model.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_inner_service_gets_all_that_the_message_had() {
    let full = || {
        let address = chat().with_account("bot").with_thread("5");
        Inbound::new(
            address,
            Sender::new("ann")
                .with_other_id("7")
                .with_name("Ann")
                .with_bot(true),
            "a\0\"ü",
        )
        .with_id("1")
        .with_event_id("e")
        .with_session("work")
        .with_bot_name("bot")
        .with_command_style(tower_reply::message::CommandStyle::AfterMention)
        .with_sent_at(SystemTime::UNIX_EPOCH + Duration::from_millis(1_234))
        .with_received_at(SystemTime::UNIX_EPOCH + Duration::from_millis(2_345))
        .with_attachment(
            Attachment::image("image/png", &b"\xFF\0"[..])
                .with_name("a.png")
                .with_smaller_sizes(["small".into()])
                .with_stated_size(9)
                .with_duration(secs(3))
                .with_pages(2)
                .with_author("Bob"),
        )
        .with_quote(
            Quote::new(Some("Bob".into()), "earlier")
                .with_kind(QuoteKind::Forward)
                .with_author_id("8")
                .with_from_bot(true)
                .with_message_id("0")
                .with_incomplete(true),
        )
        .with_group(true)
        .with_album(true)
        .with_mention(true)
        .with_trust(Trust::Member)
        .with_kind(InboundKind::Unsent("0".into()))
        .with_intent(Intent::Command)
    };
    // A field that `Inbound` gains shows up here, until it is set above and so proved to be stored.
    let shown = format!("{:#?}", full());
    let fields = shown
        .lines()
        .filter_map(|line| line.trim().split_once(": "));
    let unset = fields.filter(|(_, value)| ["false,", "None,", "[],"].contains(value));
    let unset: Vec<_> = unset.map(|(name, _)| name).collect();
    // No person is the program. The tests of sending show that it is stored.
    assert_eq!(unset[0], "is_program");
    assert_eq!(
        unset[1..],
        ["merged", "model_menu", "directives", "visible", "stopped"]
    );

    let (sender, mut received) = mpsc::unbounded_channel();
    let inner = service_fn(move |message: Inbound| std::future::ready(sender.send(message)));
    let inbox = InboxLayer::new(MemoryInbox::default(), "bot").layer(inner);
    inbox.oneshot(full()).await.unwrap();

    let message = received.recv().await.unwrap();
    assert_eq!(format!("{message:?}"), format!("{:?}", full()));
    assert_eq!(message.attachments(), full().attachments());
    assert!(
        received.recv().await.is_none(),
        "the worker ends with its service"
    );
}

#[tokio::test(start_paused = true)]
async fn an_intake_acknowledges_only_what_is_stored() {
    let mut world = World::new(&slow_echo(60), &RecordingSink::new());
    world.tune = |inbox| inbox.with_capacity(1);
    let process = world.start();
    let intake = Intake::new(process.bot.clone());

    process.link.fail(1.0);
    let error = intake.accept(message("a")).await.unwrap_err();
    assert!(error.find::<StoreError>().is_some(), "{error:#}");
    process.link.fail(0.0);
    intake.accept(message("a")).await.unwrap();
    assert_eq!(world.store.backlog().await.unwrap().entries["bot"], 1);
    let error = intake.accept(message("b")).await.unwrap_err();
    assert!(error.find::<Overloaded>().is_some(), "{error:#}");
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_loses_nothing_and_keeps_the_order() {
    let queues: [fn() -> QueueLayer; 2] = [
        || QueueLayer::new(QueueMode::Followup).with_max_depth(1),
        || QueueLayer::default().with_max_turns(1),
    ];
    for queue in queues {
        let sink = RecordingSink::new();
        let mut world = World::new(&slow_echo(5), &sink);
        world.queue = queue;
        let process = world.start();
        let other_chat = Inbound::new(chat().with_thread("2"), "bob", "other");
        process.send(other_chat).await.unwrap();
        sleep(Duration::from_millis(100)).await;
        let texts: Vec<_> = (0..300).map(|number| format!("m{number}")).collect();
        for text in &texts {
            process.say(text).await;
            sleep(Duration::from_millis(if text.len() < 4 { 600 } else { 1 })).await;
        }
        world.settle().await;
        let answers = sink.texts().join("\n");
        assert_eq!(answers, format!("other\n{}", texts.join("\n")));
        assert_eq!(world.dead_letters().await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_three_times_the_lease_is_not_run_by_a_second_replica() {
    let (model, sink) = (slow_echo(30), RecordingSink::new());
    let world = World::new(&model, &sink);
    let (first, second) = (world.start(), world.start());
    first.say("a").await;
    sleep(secs(25)).await;
    second.say("b").await;
    sleep(secs(4)).await;
    assert_eq!(model.calls(), 1);
    world.settle().await;
    assert_eq!(sink.texts(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn debounce_and_stop_work_across_replicas() {
    let (model, sink) = (slow_echo(3_600), RecordingSink::new());
    let world = World::new(&model, &sink);
    let replicas = [world.start(), world.start()];
    replicas[0].say("a").await;
    sleep(Duration::from_millis(200)).await;
    replicas[1].say("b").await;
    // More than the inner service is given at once.
    for number in 0..30 {
        sleep(secs(1)).await;
        replicas[number % 2].say(&format!("waits {number}")).await;
    }
    replicas[1].say("/stop").await;
    sleep(secs(1)).await;

    assert_eq!((model.calls(), model.in_flight()), (1, 0));
    assert_eq!(model.prompts()[0].last_user_text(), "a\nb");
    assert_eq!(sink.texts().len(), 1, "only the word that it stopped");
    assert!(world.store.backlog().await.unwrap().entries.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_limit_below_is_waited_for_and_a_panic_costs_only_its_message() {
    let store = MemoryInbox::default();
    let (sender, mut received) = mpsc::unbounded_channel();
    let layer = InboxLayer::new(store.clone(), "bot");
    let bot = ServiceBuilder::new()
        .layer(layer.clone())
        .concurrency_limit(1)
        .service_fn(move |message: Inbound| {
            let sender = sender.clone();
            async move {
                sleep(secs(20)).await;
                assert_ne!(message.text(), "poison");
                Ok::<_, BoxError>(sender.send(message.text().to_owned())?)
            }
        });
    let from_later = NewEntry::new("x", r#"{"v2":"a secret"}"#);
    store.insert("bot", from_later, 9).await.unwrap();
    for text in ["a", "poison", "b"] {
        bot.clone().oneshot(message(text)).await.unwrap();
    }
    layer.handle().drain().await;

    assert_eq!(
        [received.try_recv().unwrap(), received.try_recv().unwrap()],
        ["a", "b"]
    );
    let letters = store.dead_letters(0, 9).await.unwrap();
    let [unreadable, poison] = &letters[..] else {
        panic!("{letters:?}")
    };
    assert_eq!(
        unreadable.reason,
        "a stored message is from a newer release, in version 2 of its format"
    );
    assert_eq!(unreadable.message, r#"{"v2":"a secret"}"#);
    assert!(poison.reason.contains("panicked"), "{poison:?}");
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_is_draining_obeys_a_stop_and_leaves_the_rest_to_another() {
    let (model, sink) = (slow_echo(20), RecordingSink::new());
    let world = World::new(&model, &sink);
    let leaving = world.start();
    leaving.say("a").await;
    sleep(secs(1)).await;
    let other = world.start();
    let talk = async {
        for text in ["stopped too", "/stop", "later"] {
            sleep(secs(1)).await;
            other.say(text).await;
        }
    };
    let drained = tokio::time::timeout(secs(3), leaving.inbox.drain());
    tokio::join!(drained, talk).0.unwrap();
    world.settle().await;

    let texts = sink.texts();
    assert!(texts[0].starts_with("Stopped"), "{texts:?}");
    assert_eq!((&texts[1..], model.calls()), (&["later".into()][..], 2));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_is_draining_starts_no_later_message() {
    let (model, sink) = (slow_echo(20), RecordingSink::new());
    let world = World::new(&model, &sink);
    let leaving = world.start();
    leaving.say("a").await;
    sleep(secs(1)).await;
    let other = world.start();
    let talk = async {
        sleep(secs(1)).await;
        other.say("b").await;
    };
    tokio::join!(leaving.inbox.drain(), talk);
    assert_eq!(sink.texts(), ["a"]);
    sleep(secs(21)).await;
    assert_eq!(sink.texts(), ["a", "b"]);
}
