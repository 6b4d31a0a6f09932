//! What a layer can do with a `Turn`.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt};
use tower_reply::{
    MentionLayer, Turn,
    testing::{RecordingSink, Script, ScriptedModel},
    turn::Ending,
};

use crate::support::*;

type Endings = Arc<Mutex<Vec<(Ending, String)>>>;

fn watch(turn: &Turn) -> Endings {
    let endings = Endings::default();
    let seen = endings.clone();
    turn.on_end(async move |ended| {
        sleep(ms(1)).await;
        let mut seen = seen.lock().unwrap();
        seen.push((ended.how(), ended.delivered().to_owned()));
    });
    endings
}

#[tokio::test(start_paused = true)]
async fn a_hook_runs_once_and_learns_how_the_turn_ended() {
    let begun = || Script::new().text("a\n\nb").pause(ms(100));
    for (script, how, delivered) in [
        (begun(), Ending::Finished, "a\n\nb"),
        (Script::new().fail("down"), Ending::Failed, ""),
        (begun().hang(), Ending::Stopped, "a"),
        (begun().hang(), Ending::Dropped, "a"),
    ] {
        let model = ScriptedModel::always(script);
        let bot = answering(bare_sessions(), model, &RecordingSink::new());
        let message = direct("hi");
        let (turn, endings) = (message.turn().clone(), watch(message.turn()));
        let call = tokio::spawn(timeout(ms(1_000), bot.oneshot(message)));
        sleep(ms(500)).await;
        if how == Ending::Stopped {
            turn.stop();
        }
        let _outcome = call.await.unwrap();
        drop(turn);
        sleep(ms(10)).await;
        let endings = endings.lock().unwrap();
        let endings: Vec<_> = endings
            .iter()
            .map(|(how, text)| (*how, text.trim()))
            .collect();
        assert_eq!(endings, [(how, delivered)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_runs_for_a_message_that_never_reaches_deliver() {
    let bot = answering(
        bare_sessions(),
        ScriptedModel::always("ok"),
        &RecordingSink::new(),
    );
    let message = in_group("ann", "not for the bot");
    let endings = watch(message.turn());
    MentionLayer::default()
        .layer(bot)
        .oneshot(message)
        .await
        .unwrap();
    sleep(ms(10)).await;
    assert_eq!(
        *endings.lock().unwrap(),
        [(Ending::Unmanaged, String::new())]
    );
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_panics_or_hangs_costs_neither_the_turn_nor_its_history() {
    let model = ScriptedModel::always("ok");
    let bot = answering(bare_sessions(), model.clone(), &RecordingSink::new());
    let message = direct("a");
    message.turn().on_end(async |_| panic!("scripted"));
    message.turn().on_end(|_| std::future::pending());
    let call = timeout(ms(61_000), bot.clone().oneshot(message));
    call.await.unwrap().unwrap();
    say(&bot, "b").await;
    assert_eq!(last_prompt(&model), ["a", "ok", "b"]);
}

#[tokio::test(start_paused = true)]
async fn merged_turns_keep_all_their_hooks_values_and_signals() {
    let (earlier, later) = (Turn::new(), Turn::new());
    let endings = [watch(&earlier), watch(&later)];
    for (turn, number) in [(&earlier, 1_u8), (&later, 2)] {
        turn.insert(number);
        turn.insert_with_merge(vec![number], |all, more| all.extend(more));
    }
    later.insert("only the later");
    later.mark_effect();
    let acknowledged = tokio::spawn(later.acknowledged());
    sleep(ms(1)).await;

    earlier.merge(&later);
    later.merge(&earlier);
    assert_eq!(
        (earlier.get(), later.get()),
        (Some(2_u8), Some(vec![1_u8, 2]))
    );
    assert_eq!(
        (earlier.get(), earlier.effects()),
        (Some("only the later"), 1)
    );
    earlier.acknowledge();
    acknowledged.await.unwrap();
    assert!(!later.is_stopped());
    earlier.manage().end(Ending::Finished).await;
    assert!(endings.iter().all(|seen| seen.lock().unwrap().len() == 1));
}

#[test]
fn a_value_is_updated_from_its_default() {
    let turn = Turn::new();
    assert_eq!(turn.get::<u32>(), None);
    for _ in 0..2 {
        turn.child().update(|count: &mut u32| *count += 1);
    }
    assert_eq!(turn.get(), Some(2_u32));
}

#[test]
fn a_child_shares_the_stop_and_has_its_own_visibility_and_effects() {
    let parent = Turn::new();
    let first = parent.child();
    first.child().mark_visible();
    first.mark_effect();
    let second = parent.child();
    assert!(parent.is_visible() && first.is_visible() && !second.is_visible());
    assert_eq!([&parent, &first, &second].map(Turn::effects), [1, 1, 0]);

    let mut stopped = second.stopped();
    assert_eq!((&mut stopped).now_or_never(), None);
    first.stop();
    assert!(parent.is_stopped() && stopped.now_or_never().is_some());
}

#[test]
fn an_interruption_waits_for_every_guard_but_a_stop_does_not() {
    let turn = Turn::new();
    let mut guards = vec![turn.defer_interrupts(), turn.defer_interrupts()];
    turn.interrupt();
    guards.pop();
    assert!(!turn.is_stopped());
    guards.pop();
    assert!(turn.is_stopped());

    let turn = Turn::new();
    let _guard = turn.defer_interrupts();
    turn.stop();
    assert!(turn.is_stopped());
}
