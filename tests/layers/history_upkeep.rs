//! A history that is summarised or moved while its limits, its contents or its store change.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, Inbound, InboxLayer, Prompt, SessionLayer,
    chunker::ReasoningTags,
    inbox::{InboxStore, MemoryInbox},
    message::{Attachment, BoxBot, ErrorClass, InboundKind, Part},
    session::{MemorySessions, SaveTerms, SessionKey, SessionState, SessionStore},
    store::StoreFuture,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn bot(sessions: SessionLayer, model: &ScriptedModel) -> BoxBot {
    answering(sessions, model.clone(), &RecordingSink::new())
}

fn summaries(model: &ScriptedModel) -> usize {
    let prompts = model.prompts();
    prompts.iter().filter(|it| asks_for_summary(it)).count()
}

/// Sessions in which the chat has 100 exchanges of `bytes` each.
async fn full_sessions(bytes: usize) -> SessionLayer {
    let sessions = bare_sessions();
    let bot = bot(sessions.clone(), &ScriptedModel::always("ok"));
    for _ in 0..100 {
        say(&bot, &"x".repeat(bytes)).await;
    }
    sessions
}

#[tokio::test(start_paused = true)]
async fn a_lowered_limit_costs_few_calls_and_none_where_it_asks_to_forget() {
    for (limit, drops, calls) in [(2, false, 1..=8), (2, true, 0..=0), (0, false, 0..=0)] {
        let model = ScriptedModel::always("ok");
        let sessions = full_sessions(1).await.with_max_exchanges(limit);
        say(&bot(sessions.with_drop_oldest(drops), &model), "hi").await;
        assert!(calls.contains(&summaries(&model)), "{}", summaries(&model));
        assert!(last_prompt(&model).len() <= 2 * limit + 1 + usize::from(!drops && limit > 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_history_too_long_to_summarise_in_one_turn_is_summarised_over_several() {
    let model = ScriptedModel::from_fn(|prompt| match text_size(prompt) {
        1_001.. => Script::new().fail(llm_error(ErrorClass::ContextOverflow)),
        _ => "ok".into(),
    });
    let bot = bot(full_sessions(300).await.with_max_exchanges(1_000), &model);
    for _ in 0..8 {
        let before = summaries(&model);
        say(&bot, "hi").await;
        assert!(summaries(&model) - before <= 32);
    }
    let calls = model.calls();
    say(&bot, "hi").await;
    assert_eq!(model.calls(), calls + 1);
}

#[tokio::test(start_paused = true)]
async fn a_summary_brings_back_nothing_that_was_removed_while_it_was_written() {
    for deletes in [false, true] {
        let model = ScriptedModel::from_fn(|prompt| match asks_for_summary(prompt) {
            true => Script::new().pause(ms(1_000)).text(prompt.last_user_text()),
            false => "ok".into(),
        });
        let sessions = bare_sessions().with_max_exchanges(2);
        let bot = bot(sessions.clone(), &model);
        for text in ["a", "b", "my card"] {
            let message = direct(text).with_id(text);
            bot.clone().oneshot(message).await.unwrap();
        }
        let turn = call_at(0, &bot, direct("c"));
        tokio::time::sleep(ms(500)).await;
        if deletes {
            sessions.delete(chat()).await.unwrap();
        } else {
            let unsend = direct("").with_kind(InboundKind::Unsent("my card".into()));
            bot.clone().oneshot(unsend).await.unwrap();
        }
        responses([turn]).await;
        say(&bot, "d").await;
        let prompt = last_prompt(&model).join("|");
        assert!(!prompt.contains("my card"), "{prompt}");
        assert_eq!(prompt.contains("User: a"), !deletes, "{prompt}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_count_that_falls_for_a_reason_is_not_taken_for_a_server_that_cuts() {
    let count = |prompt: &Prompt| {
        let parts = prompt.messages().iter().flat_map(|message| message.parts());
        let images = parts.filter(|part| matches!(part, Part::Image(_))).count() as u64;
        let bytes = text_size(prompt) + prompt.system().map_or(0, str::len) as u64;
        Script::new()
            .text("ok")
            .event(usage(bytes / 4 + images * 3_000, 2))
    };
    let photo = direct("see").with_attachment(Attachment::image("image/png", vec![0]));
    // A photo leaves the history, or the system prompt gets shorter.
    for (system, first) in [(0, photo), (12_000, direct("hi"))] {
        let (model, sessions) = (ScriptedModel::from_fn(count), bare_sessions());
        let before = sessions.clone().with_system_prompt("s".repeat(system));
        for message in [
            first.with_id("1"),
            direct("").with_kind(InboundKind::Unsent("1".into())),
        ] {
            bot(before.clone(), &model).oneshot(message).await.unwrap();
        }
        for _ in 0..30 {
            say(&bot(sessions.clone(), &model), &"x".repeat(1_000)).await;
        }
        assert_eq!(summaries(&model), 0);
    }
}

/// Deletes nothing while its flag is set, as if the process had ended just before.
struct Crashing(MemorySessions, Arc<AtomicBool>);

impl SessionStore for Crashing {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        self.0.load(key)
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        self.0.save(key, state, terms)
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        match self.1.swap(false, Relaxed) {
            true => StoreFuture::ready(()),
            false => self.0.delete(key),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_history_of_the_first_release_is_not_doubled_when_its_move_is_repeated() {
    let (model, store) = (ScriptedModel::always("ok"), MemorySessions::default());
    let crashing = Crashing(store.clone(), Arc::new(true.into()));
    let bot = bot(bare_sessions().with_store(crashing), &model);
    let old = Address::new("test", "old");
    let first = Inbound::new(old.clone(), "ann", "a");
    bot.clone().oneshot(first).await.unwrap();

    // That release had no cache key.
    let stored = store.load(&old.clone().into()).await.unwrap().unwrap();
    let text = String::from_utf8(stored.to_bytes()).unwrap();
    let state = SessionState::from_bytes(text.replace("cache_key", "unknown").as_bytes());
    let save = store.save(&old.into(), state.unwrap(), SaveTerms::new(1));
    assert!(save.await.unwrap());

    for _ in 0..2 {
        let moved = direct("").with_kind(InboundKind::MovedFrom("old".into()));
        bot.clone().oneshot(moved).await.unwrap();
    }
    say(&bot, "b").await;
    assert_eq!(last_prompt(&model), ["a", "ok", "b"]);
}

#[tokio::test(start_paused = true)]
async fn the_messages_reasoning_tags_hold_for_summaries_and_undelivered_answers() {
    let model = ScriptedModel::always("<plan>The floor is 80.</plan>ok");
    let sessions = bare_sessions().with_max_exchanges(1).layer(model.clone());
    for _ in 0..3 {
        let mut message = direct("hi");
        (message.extensions_mut()).insert(ReasoningTags::new(["plan"]));
        let reply = sessions.clone().oneshot(message).await.unwrap();
        reply.into_text().await.unwrap();
    }
    let summary = "[Summary of the conversation so far]\nok";
    assert_eq!(last_prompt(&model), [summary, "hi", "ok", "hi"]);
}

/// Until that time every save fails: after it was made if the flag is set, and else before.
struct Unavailable(MemorySessions, Instant, bool);

impl SessionStore for Unavailable {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        self.0.load(key)
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        if Instant::now() >= self.1 {
            return self.0.save(key, state, terms);
        }
        drop(self.2.then(|| self.0.save(key, state, terms)));
        StoreFuture::new(async { Err("the connection broke") })
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        self.0.delete(key)
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_message_enters_the_history_once_when_the_store_is_back() {
    // The last outage is so long that the chat goes on without its exchange.
    for (seconds, is_made, messages) in [(100, false, 2), (100, true, 2), (999, false, 0)] {
        for message in [direct("a").with_id("1"), Inbound::new(chat(), "ann", "a")] {
            let (inbox, sessions) = (MemoryInbox::default(), MemorySessions::default());
            let back = Instant::now() + ms(seconds * 1_000);
            let store = Unavailable(sessions.clone(), back, is_made);
            let bot = bot(
                bare_sessions().with_store(store),
                &ScriptedModel::always("ok"),
            );
            let bot = InboxLayer::new(inbox.clone(), "bot").layer(bot);
            bot.clone().oneshot(message).await.unwrap();
            sleep(ms(150_000)).await;
            assert!(inbox.backlog().await.unwrap().entries.is_empty());
            let state = sessions.load(&chat().into()).await.unwrap();
            assert_eq!(state.unwrap_or_default().messages().count(), messages);
        }
    }
}
