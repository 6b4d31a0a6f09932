//! A call that has run enters the history, however its turn ends and wherever a crash falls.

use std::sync::Arc;

use tokio::time::sleep;
use tower::{ServiceExt, service_fn};
use tower_reply::{
    Inbound,
    message::{BoxAnswer, BoxSink, ErrorClass, LlmError},
    testing::{RecordingSink, Script},
};

use super::rig::*;
use crate::support::*;

const BOOKS: Rounds = &[("One moment.", &["book"])];

/// Lets another process finish, and checks that the history knows of every effect.
async fn finish(rig: &Rig, case: impl std::fmt::Debug) {
    let _process = rig.start();
    rig.world.settle().await;
    let (calls, effects) = (calls_in(&rig.history().await), rig.effects());
    assert!(effects.len() <= calls.len() && calls.len() <= 1, "{case:?}");
}

#[test]
fn a_turn_that_is_given_up_keeps_its_call_through_any_kill() {
    let play = async |step: usize, is_stopped: bool| {
        let rig = Rig::with_model(|prompt| match rounds_in(prompt) {
            0 => script(BOOKS, prompt),
            _ => Script::new().fail(LlmError::new(ErrorClass::Format, "no")),
        });
        let fuse = Fuse::new(&[step]);
        let process = rig.start_with(&fuse, 0);
        let work = async {
            process.say("go").await;
            sleep(secs(30)).await;
        };
        let is_killed = tokio::select! {
            () = fuse.blown() => true,
            () = work => false,
        };
        process.inbox.abort();
        let next = rig.start();
        if is_stopped {
            next.say("/stop").await;
        }
        finish(&rig, (step, is_stopped)).await;
        is_killed
    };
    for is_stopped in [false, true] {
        let plays = (0..).take_while(|step| paused(play(*step, is_stopped)));
        assert!(plays.count() >= 15);
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_a_stop_keeps_the_call_and_brings_back_no_reply() {
    let mut rig = Rig::new(BOOKS);
    // The stopped turn is still sending its words at the crash.
    let sink = RecordingSink::new().with_latency(secs(20));
    (rig.platform, rig.tool_time) = (Some(BoxSink::new(sink)), secs(60));
    let process = rig.start();
    process.say("go").await;
    sleep(secs(2)).await;
    process.say("/stop").await;
    process.crash_after(2_000).await;
    assert_eq!((rig.effects().len(), rig.history().await.len()), (1, 0));
    rig.platform = None;
    finish(&rig, "").await;
    assert!(rig.texts().iter().all(|text| text.contains("top")));
    assert_eq!(rig.model.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_continued_run_that_is_stopped_above_session_keeps_the_call() {
    let mut rig = Rig::new(BOOKS);
    rig.tool_time = secs(60);
    rig.world.below_deliver = Arc::new(|answer| {
        BoxAnswer::new(service_fn(move |message: Inbound| {
            let answer = answer.clone();
            async move {
                if message.turn().is_continued() {
                    sleep(secs(600)).await;
                }
                answer.oneshot(message).await
            }
        }))
    });
    let process = rig.start();
    process.say("go").await;
    process.crash_after(30_000).await;
    let process = rig.start();
    sleep(secs(10)).await;
    process.say("/stop").await;
    finish(&rig, "").await;
    assert_eq!((rig.effects().len(), rig.model.calls()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_continued_run_knows_that_a_tool_has_shown_something() {
    let began = tokio::time::Instant::now();
    let rig = Rig::with_model(move |prompt| match rounds_in(prompt) {
        0 => {
            prompt.turn().mark_shown_by_tool();
            script(BOOKS, prompt)
        }
        _ if began.elapsed() < secs(5) => Script::new().hang(),
        _ => Script::new().text("<think>That was all.</think>"),
    });
    let process = rig.start();
    process.say("go").await;
    process.crash_after(10_000).await;
    finish(&rig, "").await;
    assert_eq!(rig.texts(), ["One moment."]);
    assert_eq!(rig.model.calls(), 3);
}
