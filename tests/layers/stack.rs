//! The three stacks together.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::StreamExt;
use tokio::time::{sleep, timeout};
use tower::{ServiceBuilder, ServiceExt};
use tower_reply::{
    ChannelSink, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer,
    DirectiveLayer, Error, HumanDelayLayer, LlmService,
    Outcome::{Answered, Cancelled, Duplicate, Merged},
    PerRequestRetryLayer, QueueLayer, Reply, SessionLayer,
    deliver::Notices,
    failover::{FailoverLayer, Profile},
    markup::Format,
    message::{BoxBot, ErrorClass, Event, SendError},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn failover() -> FailoverLayer {
    FailoverLayer::new([
        Profile::api_key("a", "key-a"),
        Profile::api_key("b", "key-b"),
    ])
}

/// Sends a paragraph a second.
fn bot(model: impl LlmService, platform: impl ChannelSink) -> BoxBot {
    let llm = ServiceBuilder::new()
        .layer(failover())
        .layer(PerRequestRetryLayer::llm())
        .service(model);
    let sink = ServiceBuilder::new()
        .layer(by_paragraph(Format::telegram()))
        .layer(HumanDelayLayer::custom(ms(1_000), ms(1_000)))
        .layer(PerRequestRetryLayer::telegram())
        .service(platform);
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::default())
        .layer(DebounceLayer::default())
        .layer(DirectiveLayer::default())
        .layer(QueueLayer::default())
        .layer(DeliverLayer::new(sink))
        .layer(CommandLayer::default())
        .layer(bare_sessions())
        .service(llm);
    BoxBot::new(bot)
}

#[tokio::test(start_paused = true)]
async fn the_stacks_as_a_user_writes_them_run_inside_a_spawned_task() {
    let (model, platform) = (ScriptedModel::always("**Hello**"), RecordingSink::new());

    let llm = ServiceBuilder::new()
        .layer(failover())
        .layer(PerRequestRetryLayer::llm())
        .service(model);
    let sink = ServiceBuilder::new()
        .layer(ChunkLayer::new(Format::telegram()))
        .layer(HumanDelayLayer::natural())
        .layer(PerRequestRetryLayer::telegram())
        .service(platform.clone());
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::default())
        .layer(DebounceLayer::default())
        .layer(DirectiveLayer::default())
        .layer(QueueLayer::default())
        .layer(DeliverLayer::new(sink))
        .layer(CommandLayer::default())
        .layer(SessionLayer::default())
        .service(llm);

    fn shareable(_: &(impl Clone + Send + Sync + std::fmt::Debug)) {}
    shareable(&bot);
    assert!(!format!("{bot:?}").contains("key-a"));
    let task = tokio::spawn(async move {
        let mut bot = bot;
        tower::Service::call(bot.ready().await?, direct("hi")).await?;
        bot.oneshot(direct("again")).await
    });
    assert_eq!(task.await.unwrap().unwrap(), Answered);
    assert_eq!(
        timeline(&platform),
        ["500 <b>Hello</b>", "1000 <b>Hello</b>"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_burst_with_a_duplicate_makes_one_call_and_a_429_repeats_one_piece() {
    let model = ScriptedModel::always("a\n\nb\n\nc");
    let sink = RecordingSink::new().with_failure(2, SendError::rate_limited(ms(33_000)));
    let burst =
        [(0, "1"), (100, "2"), (150, "1"), (200, "3")].map(|(at, id)| (at, direct(id).with_id(id)));
    assert_eq!(
        play(&bot(model.clone(), sink.clone()), burst).await,
        [Merged, Merged, Duplicate, Answered]
    );
    assert_eq!(
        (model.calls(), last_prompt(&model)),
        (1, vec!["1\n2\n3".into()])
    );
    assert_eq!(timeline(&sink), ["700 a", "1700 b", "34700 b", "34700 c"]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_fails_unseen_is_answered_once_on_redelivery() {
    let broken = Arc::new(AtomicBool::new(true));
    let is_broken = broken.clone();
    let model = ScriptedModel::from_fn(move |_| match is_broken.load(Ordering::Relaxed) {
        true => Script::new().fail(llm_error(ErrorClass::Format)),
        false => "ok".into(),
    });
    let sink = RecordingSink::new();
    let (bot, burst) = (bot(model.clone(), sink.clone()), || {
        ["1", "2"].map(|id| (0, direct(id).with_id(id)))
    });
    for call in burst().map(|(at, message)| call_at(at, &bot, message)) {
        call.await.unwrap().unwrap_err();
    }
    broken.store(false, Ordering::Relaxed);
    assert_eq!(play(&bot, burst()).await, [Merged, Answered]);
    assert_eq!(play(&bot, burst()).await, [Duplicate; 2]);
    say(&bot, "next").await;
    assert_eq!(last_prompt(&model), ["1\n2", "ok", "next"]);
    assert_eq!(sink.texts(), [&Notices::default().failed, "ok", "ok"]);
}

#[tokio::test(start_paused = true)]
async fn blocks_sent_before_a_timeout_are_not_sent_again() {
    let sink = RecordingSink::new();
    let bot = bot(
        ScriptedModel::always(Script::new().text("a\n\nb\n\nc").hang()),
        sink.clone(),
    );
    timeout(ms(5_000), bot.clone().oneshot(direct("hi").with_id("1")))
        .await
        .unwrap_err();
    assert_eq!(
        bot.oneshot(direct("hi").with_id("1")).await.unwrap(),
        Duplicate
    );
    assert_eq!(sink.texts(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_caller_is_redelivered_only_if_its_text_went_unanswered() {
    for (dropped_at, expected) in [(100, Answered), (600, Duplicate)] {
        let bot = bot(
            ScriptedModel::always(Script::new().pause(ms(500)).text("ok")),
            RecordingSink::new(),
        );
        let [first, second] = ["1", "2"].map(|id| call_at(0, &bot, direct(id).with_id(id)));
        sleep(ms(dropped_at)).await;
        first.abort();
        assert_eq!(responses([second]).await, [Answered]);
        assert_eq!(
            bot.oneshot(direct("1").with_id("1")).await.unwrap(),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn failover_restarts_only_while_nothing_is_visible() {
    let cut_short = Notices::default().cut_short;
    for (first, expected) in [
        ("old", vec!["new"]),
        ("old\n\nrest", vec!["old", "rest", &cut_short]),
    ] {
        let breaks = Script::new()
            .text(first)
            .pause(ms(100))
            .fail(llm_error(ErrorClass::Overloaded));
        let sink = RecordingSink::new();
        let result = bot(ScriptedModel::new([breaks, "new".into()]), sink.clone())
            .oneshot(direct("hi"))
            .await;
        assert_eq!(sink.texts(), expected);
        assert_eq!(result.is_ok(), first == "old");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_that_comes_too_late_cuts_the_reply_short() {
    // A buffer between failover and the sender lets the old text be shown after the model was left.
    let buffered = |mut reply: Reply| {
        reply.accept_restarts();
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel::<Result<Event, Error>>();
        tokio::spawn(reply.all(move |event| std::future::ready(sender.send(event).is_ok())));
        let events = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
        Reply::new(events.then(|event| async {
            sleep(ms(10)).await;
            event
        }))
    };
    let breaks = Script::new()
        .text("old\n\nold")
        .fail(llm_error(ErrorClass::Overloaded));
    let model = ScriptedModel::new([breaks, "new".into()]);
    let llm = ServiceBuilder::new()
        .map_response(buffered)
        .layer(failover())
        .service(model);
    let sink = RecordingSink::new();
    let bot = answering(bare_sessions(), llm, &sink);
    assert!(bot.oneshot(direct("hi")).await.is_err());
    assert_eq!(sink.texts(), ["old", "old", &Notices::default().cut_short]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_a_human_pause_and_drops_the_unsent_pieces() {
    let sink = RecordingSink::new();
    let bot = bot(ScriptedModel::always("a\n\nb\n\nc\n\nd"), sink.clone());
    assert_eq!(
        play(&bot, [(0, direct("hi")), (2_000, direct("/stop"))]).await,
        [Cancelled, Answered]
    );
    assert_eq!(timeline(&sink), ["500 a", "1500 b", "2000 Stopped."]);
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_the_model_starves_no_command() {
    let sink = RecordingSink::new();
    let model = tower::limit::ConcurrencyLimit::new(ScriptedModel::always(Script::new().hang()), 1);
    let calls = [
        (0, direct("a")),
        (0, in_group("b", "b")),
        (1_000, in_group("b", "/stop")),
        (2_000, direct("/new")),
    ];
    play(&bot(model, sink.clone()), calls).await;
    assert_eq!(
        timeline(&sink),
        ["1000 Stopped.", "2000 Started a new conversation."]
    );
}
