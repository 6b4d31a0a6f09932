//! Erasing a chat while its turns run. `tests/program/chats.rs` has the gateway's part.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::{Instant, sleep};
use tower_reply::{
    Address, Inbound, Outcome,
    inbox::{InboxStore, MemoryInbox, NewEntry, erase_chat},
    session::{SaveTerms, SessionState, SessionStore},
    store::{chat_key, chat_prefix, redis::RedisStore},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

const TERM: Duration = Duration::from_secs(10);

fn slow_model() -> ScriptedModel {
    ScriptedModel::from_fn(|prompt| Script::new().pause(secs(5)).text(prompt.last_user_text()))
}

#[tokio::test(start_paused = true)]
async fn a_first_turn_and_those_behind_it_write_and_send_nothing() {
    let (model, sink) = (slow_model(), RecordingSink::new());
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("running").await;
    let others = [chat().with_thread("7"), Address::new("test", "10")];
    for address in others {
        let text = address.to_string();
        process
            .send(Inbound::new(address, "ann", text))
            .await
            .unwrap();
    }
    sleep(secs(3)).await;
    process.say("queued").await;

    let began = Instant::now();
    let erased = erase_chat(&world.store, &chat(), TERM).await.unwrap();
    assert!(erased.entries == 3 && erased.was_busy, "{erased:?}");
    assert!(began.elapsed() < secs(1));
    sleep(secs(600)).await;
    assert_eq!(sink.texts(), ["test:10"]);
    let sessions = world.sessions.names(&chat_prefix(&chat()), None, 9);
    assert!(sessions.await.unwrap().is_empty() && world.dead_letters().await.is_empty());

    assert_eq!(
        process.send(message("running")).await.unwrap(),
        Outcome::Duplicate
    );
    process.say("later").await;
    world.settle().await;
    assert_eq!(world.history().await, ["later", "later"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_has_begun_is_cut_off_and_leaves_no_dead_letter() {
    let (model, sink) = (three_pieces(), down_for(2..=3));
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("a").await;
    sleep(secs(4)).await;
    assert_eq!(sink.texts(), ["a 1"]);
    let history = world.history().await;

    assert_eq!(
        erase_chat(&world.store, &chat(), TERM)
            .await
            .unwrap()
            .entries,
        1
    );
    sleep(secs(600)).await;
    assert_eq!(sink.texts(), ["a 1"]);
    assert_eq!(world.history().await, history);
    assert_eq!(world.store.chats("", None, 9).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_has_died_is_waited_for_one_term() {
    let (model, sink) = (slow_model(), RecordingSink::new());
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("running").await;
    process.crash_after(3_000).await;

    let began = Instant::now();
    erase_chat(&world.store, &chat(), TERM).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), TERM.as_secs());
    assert_eq!(world.store.chats("", None, 9).await.unwrap(), []);
}

#[tokio::test]
async fn a_store_without_the_methods_names_what_it_lacks() {
    let store = Flaky::new(&MemoryInbox::default(), 0);
    let error = erase_chat(&store, &chat(), TERM).await.unwrap_err();
    assert!(error.to_string().contains("`InboxStore::chats`"), "{error}");
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn on_a_server_other_chats_add_nothing_to_the_cost() {
    let commands_among = async |others: usize| {
        let server = RedisServer::start(&[]);
        let store = RedisStore::new(&server.url()).unwrap();
        let fill = async |id: usize| {
            let address = Address::new("test", id.to_string());
            let entry = NewEntry::new(chat_key(&address, None), "text");
            store.insert("bot", entry, usize::MAX).await?;
            let state = SessionState::default();
            store.save(&address.into(), state, SaveTerms::new(0)).await
        };
        try_join_all((1..=others + 1).map(fill)).await.unwrap();
        // The first listing makes the one scan.
        store.names("", None, 1).await.unwrap();
        server.command("CONFIG RESETSTAT");

        assert_eq!(erase_chat(&store, &chat(), TERM).await.unwrap().entries, 1);
        let names = store.names(&chat_prefix(&chat()), None, 9).await.unwrap();
        assert_eq!(names.len(), 1);
        let mut client = redis::Client::open(server.url()).unwrap();
        let stats: redis::InfoDict = redis::cmd("INFO").query(&mut client).unwrap();
        stats.get::<u64>("total_commands_processed").unwrap()
    };
    assert_eq!(commands_among(1).await, commands_among(400).await);
}
