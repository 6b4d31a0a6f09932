//! What a mention in a thread brings.

use serde_json::{Value, json};

use super::{
    lookups::server,
    refusal,
    stack::{Bot, asking, assert_in_order, images, picture},
};
use crate::support::Reply;

const OLDER: &str = "[Not shown to you: older messages of this thread]";

fn question(id: u32, text: &str) -> Value {
    let mut message = said(id, &format!("<@99> {text}"));
    message["mentions"] = json!([{ "id": "99" }]);
    message
}

fn by_bot(id: u32, kind: u32) -> Value {
    json!({ "id": id.to_string(), "type": kind, "author": { "id": "99" }, "content": "Mine" })
}

fn answer(id: u32, question: &Value) -> Value {
    let mut message = by_bot(id, 19);
    message["referenced_message"] = question.clone();
    message
}

fn said(id: u32, text: &str) -> Value {
    let author = json!({ "id": "12", "username": "quentin" });
    json!({ "id": id.to_string(), "type": 0, "author": author, "content": text })
}

/// A bot in a thread that has these messages, the oldest first.
async fn in_thread(messages: Vec<Value>) -> Bot {
    Bot::answering(move |request| {
        let list: Vec<_> = match request.uri.query() {
            Some("after=0&limit=2") => messages.iter().take(2).rev().collect(),
            Some("before=1001&limit=50") => messages.iter().rev().take(50).collect(),
            _ => return server(request),
        };
        Some(Reply::json(200, json!(list)))
    })
    .await
}

fn translate() -> Value {
    let place = json!({ "channel_id": "250", "channel_type": 11 });
    asking("translate the above", place)
}

#[tokio::test(start_paused = true)]
async fn a_mention_in_a_forum_post_brings_its_title_its_start_and_twenty_messages() {
    let mut start = said(250, "It drips.");
    start["attachments"] = json!([picture("tap.png")]);
    let later = (1..=30).map(|number| said(300 + number, &format!("tip {number}.")));
    let mut bot = in_thread([start].into_iter().chain(later).collect()).await;
    let prompt = bot.prompt(translate()).await.unwrap();
    let text = prompt.last_user_text();
    let parts = [
        "Leaky tap",
        "quentin",
        "It drips.",
        OLDER,
        "tip 11.",
        "tip 30.",
    ];
    assert_in_order(&text, &parts);
    assert_eq!((text.matches("tip ").count(), images(&prompt)), (20, 1));
}

#[tokio::test(start_paused = true)]
async fn a_thread_brings_the_message_it_grew_from_but_not_what_the_session_has() {
    let start = json!({ "id": "251", "type": 21, "referenced_message": said(250, "Bonjour") });
    let (seen, unseen) = (question(252, "Seen"), said(254, "/new Salut"));
    let mut bot = in_thread(vec![start, seen, by_bot(253, 0), unseen, by_bot(255, 20)]).await;
    let text = bot.reads(translate()).await;
    assert_in_order(&text, &["Bonjour", "/new Salut"]);
    assert!(!text.contains("Seen"), "{text}");
    assert_eq!(bot.lookups().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_long_thread_is_cut_to_16_kb_and_four_files_and_keeps_its_start_and_its_end() {
    let long = |number: u32| {
        let mut message = said(300 + number, &format!("n{number}. {}", "ก".repeat(1_000)));
        message["attachments"] = json!([picture(&format!("{number}.png"))]);
        message
    };
    let mut bot = in_thread((1..=15).map(long).collect()).await;
    let prompt = bot.prompt(translate()).await.unwrap();
    let text = prompt.last_user_text();
    assert_in_order(&text, &["n1.", OLDER, "the rest", "n12.", "12.png", "n15."]);
    assert!((15_000..=16 << 10).contains(&(text.matches('ก').count() * 3)));
    assert_eq!(images(&prompt), 4);
}

#[tokio::test(start_paused = true)]
async fn a_thread_that_the_bot_may_not_read_is_not_asked_for_again() {
    let mut bot = Bot::answering(|request| match request.uri.query() {
        Some(query) if query.starts_with("before") => Some(refusal(403, 50001, "Missing Access")),
        _ => server(request),
    })
    .await;
    for _ in 0..2 {
        let parts = ["translate the above", "Leaky tap", "Not shown to you"];
        assert_in_order(&bot.reads(translate()).await, &parts);
    }
    assert_eq!(bot.lookups().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_answer_to_a_command_hides_nothing() {
    let help = question(252, "/help");
    let mut by_role = said(252, "<@&6> /help");
    by_role["mention_roles"] = json!(["6"]);
    for exchange in [
        [help.clone(), answer(253, &help)],
        [help, by_bot(253, 0)],
        [by_role.clone(), answer(253, &by_role)],
        [by_bot(252, 20), by_bot(253, 0)],
    ] {
        let mut start = said(250, "Bonjour");
        start["attachments"] = json!([picture("tap.png")]);
        let mut bot = in_thread([[start, said(251, "Salut")], exchange].concat()).await;
        let prompt = bot.prompt(translate()).await.unwrap();
        let text = prompt.last_user_text();
        assert_in_order(&text, &["Bonjour", "Salut"]);
        assert!(
            !text.contains("Mine") && !text.contains("Not shown"),
            "{text}"
        );
        assert_eq!(images(&prompt), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_written_while_the_bot_thinks_is_brought() {
    let asked = question(252, "/think high Seen, but why?");
    for (meanwhile, reply) in [
        (said(253, "Meanwhile"), by_bot(254, 0)),
        (question(253, "Meanwhile"), answer(254, &asked)),
    ] {
        let before = [said(250, "Bonjour"), said(251, "Seen"), asked.clone()];
        let pieces = [reply, said(255, "Between"), by_bot(256, 0)];
        let mut bot = in_thread([&before[..], &[meanwhile], &pieces].concat()).await;
        let text = bot.reads(translate()).await;
        assert_in_order(&text, &["Bonjour", "Meanwhile", "Between"]);
        assert!(!text.contains("Seen") && !text.contains("Mine"), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_gap_is_named_only_where_the_session_lacks_something() {
    let own = |count: u32| (0..count).map(|number| by_bot(300 + number, 0)).collect();
    let tips = |count: u32| (0..count).map(|number| said(300 + number, "tip")).collect();
    let answered = [tips(60), vec![question(400, "why?"), by_bot(401, 0)]].concat();
    let cases: [(Vec<Value>, bool); 5] = [
        (tips(19), false),
        (tips(20), true),
        (own(49), false),
        (own(50), true),
        (answered, false),
    ];
    for (between, has_gap) in cases {
        let thread = [
            vec![said(250, "Bonjour")],
            between,
            vec![said(500, "Salut")],
        ];
        let text = in_thread(thread.concat()).await.reads(translate()).await;
        assert_in_order(
            &text,
            &["Bonjour", if has_gap { OLDER } else { "" }, "Salut"],
        );
        assert_eq!(text.contains("Not shown"), has_gap, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_of_a_history_that_fails_hangs_or_is_hidden() {
    let hidden = Reply::json(200, json!([]));
    for failure in [refusal(500, 0, "Oops"), Reply::Hang, hidden] {
        let mut bot = Bot::answering(move |request| match request.uri.query() {
            Some(query) if query.starts_with("before") => Some(failure.clone()),
            _ => server(request),
        })
        .await;
        let parts = ["Leaky tap", "Not shown to you: earlier messages"];
        assert_in_order(&bot.reads(translate()).await, &parts);
    }
}

#[tokio::test(start_paused = true)]
async fn voice_notes_and_videos_are_only_named() {
    let with_files = |id, name: &str, media_type: &str| {
        let (mut message, mut file) = (said(id, "Look"), picture(name));
        file["content_type"] = media_type.into();
        message["attachments"] = json!([file, picture("tap.png")]);
        message
    };
    let thread = vec![
        with_files(250, "a.ogg", "audio/ogg"),
        with_files(251, "b.mp4", "video/mp4"),
    ];
    let mut bot = in_thread(thread).await;
    let prompt = bot.prompt(translate()).await.unwrap();
    let named = [
        "audio, not attached here: a.ogg",
        "video, not attached here: b.mp4",
    ];
    assert_in_order(&prompt.last_user_text(), &named);
    assert_eq!(images(&prompt), 2);
}
