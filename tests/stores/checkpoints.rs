//! What a layer saves on a turn, and which later runs read it.

use std::sync::{Arc, Mutex};

use futures::future::pending;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    DebounceLayer, Error, Inbound, InboxLayer, Outcome, Turn,
    inbox::{InboxHandle, InboxStore, MemoryInbox},
    message::BoxBot,
};

use crate::support::*;

/// The texts for which the work was done.
type Work = Arc<Mutex<Vec<String>>>;

#[derive(Clone, Copy)]
enum Then {
    Hang,
    Fail,
    Answer,
}

/// Does its work unless a checkpoint has it, below Debounce.
fn start(store: &MemoryInbox, work: &Work, then: Then) -> (BoxBot, InboxHandle) {
    let work = work.clone();
    let worker = service_fn(move |message: Inbound| {
        let work = work.clone();
        async move {
            let (turn, text) = (message.turn(), message.text().to_owned());
            if turn.checkpoint("work").is_none() {
                work.lock().unwrap().push(text.clone());
                turn.save_checkpoint("work", text.clone()).await?;
            }
            assert_eq!(turn.checkpoint("work").unwrap(), text);
            match then {
                Then::Hang => pending().await,
                Then::Fail => Err(Error::new("failed")),
                Then::Answer => Ok(Outcome::Answered),
            }
        }
    });
    let inbox = InboxLayer::new(store.clone(), "bot");
    let bot = inbox.layer(DebounceLayer::default().layer(worker));
    (BoxBot::new(bot), inbox.handle())
}

async fn say(bot: &BoxBot, text: &str) {
    bot.clone().oneshot(message(text)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_merged_messages_have_their_checkpoint_and_merge_with_no_other() {
    let (store, work) = (MemoryInbox::default(), Work::default());
    let (bot, inbox) = start(&store, &work, Then::Hang);
    say(&bot, "a").await;
    say(&bot, "b").await;
    sleep(secs(5)).await;
    inbox.abort();

    let (bot, _inbox) = start(&store, &work, Then::Answer);
    say(&bot, "c").await;
    sleep(secs(60)).await;
    assert_eq!(*work.lock().unwrap(), ["a\nb", "c"]);
    assert_eq!(store.backlog().await.unwrap(), Default::default());
}

#[tokio::test(start_paused = true)]
async fn a_replay_has_the_checkpoints() {
    let (store, work) = (MemoryInbox::default(), Work::default());
    let (bot, inbox) = start(&store, &work, Then::Fail);
    say(&bot, "a").await;
    inbox.drain().await;

    let _next = start(&store, &work, Then::Answer);
    let id = store.dead_letters(0, 1).await.unwrap()[0].id;
    assert!(store.replay(id).await.unwrap());
    sleep(secs(60)).await;
    assert_eq!(*work.lock().unwrap(), ["a"]);
    assert_eq!(store.backlog().await.unwrap(), Default::default());
}

#[tokio::test]
async fn turns_that_merge_keep_the_checkpoints_on_which_they_do_not_differ() {
    let turns = [Turn::new(), Turn::new()];
    for (turn, own) in turns.iter().zip(["first", "second"]) {
        for (name, value) in [(own, own), ("same", "same"), ("differs", own)] {
            turn.save_checkpoint(name, value).await.unwrap();
        }
    }
    turns[0].merge(&turns[1]);
    for name in ["first", "second", "same"] {
        assert_eq!(turns[1].child().checkpoint(name).unwrap(), name);
    }
    assert_eq!(turns[0].checkpoint("differs"), None);
}

#[tokio::test]
async fn checkpoints_are_bounded_in_size_and_number() {
    let (turn, half) = (Turn::new(), vec![0; 2_200_000]);
    turn.save_checkpoint("a", half.clone()).await.unwrap();
    turn.save_checkpoint("a", half.clone()).await.unwrap();
    assert!(turn.save_checkpoint("b", half).await.is_err());
    assert_eq!(turn.checkpoint("b"), None);
    for number in 1..1_024 {
        turn.save_checkpoint(&number.to_string(), "").await.unwrap();
    }
    assert!(turn.save_checkpoint("one more", "").await.is_err());
}
