//! A message that is unsent, and a chat that gets a new id.

use tower::ServiceExt;
use tower_reply::{
    AccessLayer, Address, DefaultStack, Inbound, Outcome,
    markup::Format,
    message::{Attachment, BoxBot, InboundKind, Think},
    session::{MemorySessions, SessionState, SessionStore},
    testing::{RecordingSink, ScriptedModel},
};

use crate::{conversation::Conversation, support::*};

fn unsend(id: &str) -> Inbound {
    in_group("ann", "").with_kind(InboundKind::Unsent(id.into()))
}

fn to_bot(id: &str, text: &str) -> Inbound {
    in_group("ann", text).with_id(id).with_mention(true)
}

#[tokio::test(start_paused = true)]
async fn an_unsent_message_leaves_the_history_with_its_answer() {
    let talk = Conversation::new(ScriptedModel::from_fn(|prompt| {
        format!("re {}", prompt.last_user_text())
    }));
    talk.send(to_bot("1", "a")).await;
    // It is unsent before it has been answered.
    responses([
        call_at(0, &talk.bot, to_bot("2", "my card")),
        call_at(100, &talk.bot, unsend("2")),
    ])
    .await;
    assert_eq!(talk.send(unsend("unknown")).await, "");
    talk.send(to_bot("3", "b")).await;
    assert_eq!(
        (last_prompt(&talk.model), talk.model.calls()),
        (["a", "re a", "b"].map(String::from).into(), 3)
    );
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_its_burst_stays() {
    let (model, store) = (ScriptedModel::always("ok"), MemorySessions::default());
    let stack = DefaultStack::new(model, RecordingSink::new(), Format::plain());
    let bot = stack
        .with_session(tower_reply::SessionLayer::default().with_store(store.clone()))
        .build();
    let photo = to_bot("4", "").with_attachment(Attachment::image("image/png", vec![0]));
    let burst = [
        to_bot("1", "ann"),
        to_bot("2", "my card"),
        to_bot("3", "ann"),
        photo,
    ];
    responses(
        (0..)
            .zip(burst)
            .map(|(at, message)| call_at(at, &bot, message)),
    )
    .await;

    let key = unsend("").address().clone().into();
    for (id, left) in [
        ("2", Some("] ann\n\nann")),
        ("3", Some("] ann\n\n")),
        ("4", None),
    ] {
        assert_eq!(
            bot.clone().oneshot(unsend(id)).await.unwrap(),
            Outcome::Silent
        );
        let stored = store.load(&key).await.unwrap().unwrap().to_bytes();
        let history: Vec<_> = SessionState::from_bytes(&stored)
            .unwrap()
            .messages()
            .collect();
        assert_eq!(history.len(), usize::from(left.is_some()));
        assert!(
            left.is_none_or(|left| history[0].text().ends_with(left)),
            "{history:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_history_follows_its_chat_to_a_new_id() {
    let (model, sink) = (ScriptedModel::always("ok"), RecordingSink::new());
    let bot: BoxBot = DefaultStack::new(model.clone(), sink.clone(), Format::plain())
        .with_access(AccessLayer::new().with_owners(["ann"]))
        .with_session(bare_sessions())
        .build();
    let send = async |chat, sender, text, kind| {
        let message = Inbound::new(Address::new("test", chat), sender, text).with_kind(kind);
        bot.clone().oneshot(message).await.unwrap()
    };
    for (chat, text) in [("old", "/think high"), ("old", "a"), ("new", "b")] {
        send(chat, "ann", text, InboundKind::Message).await;
    }
    for _ in 0..2 {
        let moved = InboundKind::MovedFrom("old".into());
        assert_eq!(send("new", "not listed", "", moved).await, Outcome::Silent);
    }
    send("new", "ann", "c", InboundKind::Message).await;
    assert_eq!(last_prompt(&model), ["a", "ok", "b", "ok", "c"]);
    assert_eq!(model.prompts()[2].think(), Some(Think::High));
    send("old", "ann", "d", InboundKind::Message).await;
    assert_eq!(
        (last_prompt(&model), sink.texts().len()),
        (vec!["d".into()], 5)
    );
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_a_burst_that_opens_with_a_mention_stays() {
    for (id, left) in [("1", "my card"), ("2", "hello")] {
        let talk = Conversation::new(ScriptedModel::always("ok"));
        let burst = [(0, to_bot("1", "@bot hello")), (1, to_bot("2", "my card"))];
        play(&talk.bot, burst).await;
        talk.send(unsend(id)).await;
        talk.send(to_bot("3", "b")).await;
        assert_eq!(last_prompt(&talk.model)[0].trim(), left);
    }
}
