//! A mention brings the group's last messages, once.
#![cfg(feature = "group-context")]

use std::time::Duration;

use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, DefaultStack, Error, GroupContextLayer, Inbound, InboxLayer, Outcome,
    channel::inbound::platform_file,
    inbox::MemoryInbox,
    markup::Format,
    message::{BoxBot, ErrorClass, InboundKind, MediaKind, Quote, Sender, Trust},
    store::{MemoryRecords, RecordStore},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn said(text: &str) -> Inbound {
    let sender = Sender::new("7").with_name("Bob");
    let message = Inbound::new(chat(), sender, text).with_group(true);
    message.with_id(text.chars().take(9).collect::<String>())
}

fn mention(text: &str) -> Inbound {
    let message = Inbound::new(chat(), "ann", text).with_group(true);
    message.with_id(text).with_mention(true)
}

fn stack(layer: GroupContextLayer, model: &ScriptedModel) -> DefaultStack {
    DefaultStack::new(model.clone(), RecordingSink::new(), Format::plain())
        .with_group_context(layer)
}

/// The layer around a service that gives back the texts of a message's quotes.
async fn brought(layer: &GroupContextLayer, message: Inbound) -> Vec<String> {
    let texts = service_fn(async |message: Inbound| {
        Ok::<_, Error>(message.quotes().iter().map(|it| it.text.clone()).collect())
    });
    layer.layer(texts).oneshot(message).await.unwrap()
}

async fn send(bot: &BoxBot, message: Inbound) -> Outcome {
    bot.clone().oneshot(message).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_mention_brings_the_last_messages_once_and_none_of_them_is_a_directive() {
    let model = ScriptedModel::always("ok");
    let bot = stack(GroupContextLayer::new(2), &model).build();
    let photo = platform_file(MediaKind::Image, "f", None, None);
    for message in [
        said("one"),
        said("two /think high"),
        said("three").with_attachment(photo),
    ] {
        assert_eq!(send(&bot, message).await, Outcome::Ignored);
    }
    send(&bot, mention("sum up")).await;
    send(&bot, mention("again")).await;
    let prompts = model.prompts();
    let first = prompts[0].last_user_text();
    let quoted: Vec<_> = first
        .lines()
        .filter_map(|it| it.strip_prefix("> "))
        .collect();
    assert_eq!(quoted, ["two", "three", "[Not shown to you: image]"]);
    assert_eq!(
        first.matches("[Earlier in this chat, from Bob #").count(),
        2
    );
    assert!(prompts[0].think().is_none() && prompts[1].last_user_text().ends_with("again"));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_waits_out_an_outage_keeps_what_it_brought() {
    let began = tokio::time::Instant::now();
    let model = ScriptedModel::from_fn(move |_| match began.elapsed().as_secs() {
        0..20 => Script::new().fail(llm_error(ErrorClass::Overloaded)),
        _ => Script::new().text("ok"),
    });
    let inbox = InboxLayer::new(MemoryInbox::default(), "bot");
    let bot = stack(GroupContextLayer::new(5), &model)
        .with_inbox(inbox)
        .build();
    for message in [
        said("before"),
        mention("first"),
        said("between"),
        mention("second"),
    ] {
        send(&bot, message).await;
        sleep(ms(4_000)).await;
    }
    sleep(ms(60_000)).await;
    let history = last_prompt(&model);
    assert!(history[0].ends_with("> before"), "{history:?}");
    assert!(history[2].ends_with("> between") && !history[2].contains("before"));
}

#[tokio::test(start_paused = true)]
async fn it_survives_a_restart_in_a_store_and_stays_in_its_group() {
    let store = MemoryRecords::default();
    let start = || GroupContextLayer::new(5).with_store(store.clone());
    brought(&start(), said("kept")).await;
    brought(&start(), said("kept")).await;
    let elsewhere = Inbound::new(Address::new("test", "other"), "ann", "hi").with_group(true);
    assert!(
        brought(&start(), elsewhere.with_mention(true))
            .await
            .is_empty()
    );
    assert_eq!(brought(&start(), mention("hi")).await, ["kept"]);
    brought(&start(), direct("not in a group")).await;
    assert!(
        store
            .list("group-context", "", None, 9)
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_unsent_reset_or_a_day_old_is_forgotten() {
    let layer = GroupContextLayer::new(5);
    let unsent = said("").with_kind(InboundKind::Unsent("oops".into()));
    for message in [said("oops"), said("fine"), unsent, said("/new")] {
        brought(&layer, message).await;
    }
    assert_eq!(
        brought(&layer, mention("a")).await,
        ["fine"],
        "a guest cannot reset"
    );
    brought(&layer, said("old")).await;
    brought(&layer, said("/new").with_trust(Trust::Member)).await;
    assert!(brought(&layer, mention("b")).await.is_empty());
    brought(&layer, said("stale")).await;
    sleep(Duration::from_secs(86_401)).await;
    assert!(brought(&layer, mention("c")).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn long_messages_are_bounded_and_the_model_is_told_of_a_cut() {
    let layer = GroupContextLayer::new(100);
    for number in 0..10 {
        brought(&layer, said(&format!("{number}{}", "é".repeat(20_000)))).await;
    }
    let texts = brought(&layer, mention("hi")).await;
    assert_eq!(texts.len(), 3);
    assert!(texts[2].starts_with('9') && texts[2].ends_with("[Not shown to you: the rest]"));
}

#[tokio::test(start_paused = true)]
async fn messages_that_each_start_a_thread_share_the_groups_context() {
    let layer = GroupContextLayer::new(5);
    let in_thread = |thread: &str, id: &str| {
        let message = Inbound::new(chat().with_thread(thread), "bob", id);
        message.with_id(id).with_group(true)
    };
    brought(&layer, in_thread("1", "1")).await;
    brought(&layer, in_thread("1", "2")).await;
    assert_eq!(
        brought(&layer, in_thread("3", "3").with_mention(true)).await,
        ["1"]
    );
    assert_eq!(
        brought(&layer, in_thread("1", "4").with_mention(true)).await,
        ["2"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_the_end_of_a_burst_still_brings_its_start() {
    let model = ScriptedModel::always("ok");
    let bot = stack(GroupContextLayer::new(5), &model).build();
    tokio::join!(send(&bot, said("start")), send(&bot, said("end")));
    let quote = Quote::new(None, "end").with_message_id("end");
    send(&bot, mention("why?").with_quote(quote)).await;
    assert!(
        model.prompts()[0]
            .last_user_text()
            .ends_with("> start\n> end")
    );
}

#[test]
fn it_keeps_the_contract() {
    let admitted = |message: Inbound, seen: &mut String| {
        seen.push_str(message.text());
        Ok(Outcome::Answered)
    };
    let talk = |chat, name: &str| {
        Inbound::new(chat, "ann", name)
            .with_group(true)
            .with_mention(true)
    };
    check(|| GroupContextLayer::new(5), talk, admitted);
}
