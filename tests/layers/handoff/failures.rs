//! A platform that is down, or refuses.

use tower_reply::{handoff::lines, message::InboundKind, testing::Script};

use super::*;

#[tokio::test(start_paused = true)]
async fn without_the_staff_chat_the_bot_keeps_the_guest() {
    let hotel = Hotel::new();
    hotel.staff.fail_with(SendErrorKind::ChatGone);
    let hotel = hotel.with_ann().await;
    hotel.say(from("ann", "Hello?")).await;
    assert_eq!(
        hotel.heard_by("ann"),
        [said(lines::UNAVAILABLE), "Bot here.".into()]
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_the_program_is_announced_at_the_next_message_if_not_at_once() {
    let hotel = Hotel::new();
    hotel.staff.fail_with(SendErrorKind::Connect);
    hotel.layer.pause(&chat_of("ann")).await.unwrap();
    sleep(ms(4_000)).await;
    hotel.staff.fail_with(None);
    hotel.say(from("ann", "Hello?")).await;
    assert_eq!(hotel.heard_by("ann"), [lines::STARTED.default_text()]);
    assert_eq!(
        (hotel.relays_of("needs a person"), hotel.relays_of("Hello?")),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_delays_relays_and_a_long_one_hands_back() {
    let hotel = Hotel::new().with_ann().await;
    hotel.staff.fail_with(SendErrorKind::Connect);
    hotel.say(from("ann", "first")).await;
    hotel.say(from("ann", "second")).await;
    sleep(ms(30_000)).await;
    hotel.staff.fail_with(None);
    sleep(ms(60_000)).await;
    let texts = hotel.staff_texts();
    assert!(
        texts.len() == 3 && texts[1].ends_with("first") && texts[2].ends_with("second"),
        "{texts:?}"
    );

    hotel.staff.fail_with(SendErrorKind::Connect);
    hotel.say(from("ann", "third")).await;
    sleep(ms(200_000)).await;
    assert_eq!(
        hotel.heard_by("ann")[1..],
        [said(lines::UNAVAILABLE), "Bot here.".into()]
    );
    assert!(hotel.last_prompt().ends_with("third"));
}

#[tokio::test(start_paused = true)]
async fn a_second_try_posts_only_the_pieces_that_are_missing() {
    let hotel = Hotel::new().with_ann().await;
    _ = (hotel.staff.sink.clone()).with_failure(3, send_error(SendErrorKind::Connect));
    let text = format!("{}\n{}", "x".repeat(1_000), "y".repeat(1_000));
    hotel.say(from("ann", &text)).await;
    sleep(ms(10_000)).await;
    assert_eq!((hotel.relays_of("xxx"), hotel.relays_of("yyy")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn staff_learn_once_of_an_answer_that_cannot_be_delivered() {
    for has_inbox in [true, false] {
        let hotel = Setup {
            has_inbox,
            ..Setup::default()
        }
        .build()
        .with_ann()
        .await;
        hotel.guests.fail_with(SendErrorKind::ChatGone);
        hotel.say(reply("mia", "1", "Your taxi is here")).await;
        let [_, notice] = &hotel.staff_texts()[..] else {
            panic!("{:?}", hotel.staff_texts());
        };
        assert!(
            notice.starts_with(&said(lines::STAFF_UNDELIVERED)),
            "{notice}"
        );
        assert!(
            notice.contains("Your taxi is here") && notice.contains("scripted"),
            "{notice}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_waits_for_the_guests_platform() {
    let hotel = Hotel::new().with_ann().await;
    hotel.guests.fail_with(SendErrorKind::Connect);
    hotel.say(reply("mia", "1", "Your taxi is here")).await;
    hotel.guests.fail_with(None);
    sleep(ms(20_000)).await;
    assert_eq!(hotel.heard_by("ann")[1..], ["Your taxi is here"]);
    assert_eq!(hotel.staff_texts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn staff_learn_of_a_refusal_that_comes_late_and_not_of_a_guests_unsend() {
    let hotel = Hotel::new().with_ann().await;
    for sender in [Sender::new("ann"), Sender::program()] {
        let unsend = Inbound::new(chat_of("ann"), sender, "");
        hotel
            .say(unsend.with_kind(InboundKind::Unsent("1".into())))
            .await;
    }
    assert_eq!(hotel.staff_texts()[1..], [said(lines::STAFF_REFUSED_LATER)]);
}

#[tokio::test(start_paused = true)]
async fn without_the_staff_chat_the_running_question_and_the_words_after_human_are_answered() {
    let model = ScriptedModel::new([
        Script::new().pause(ms(20_000)).text("At seven."),
        "Oh no.".into(),
    ]);
    let hotel = Setup {
        model,
        ..Setup::default()
    }
    .build();
    hotel.staff.fail_with(SendErrorKind::Connect);
    hotel.say(from("ann", "When is breakfast?")).await;
    hotel.say(from("ann", "/human my room is flooded")).await;
    sleep(ms(30_000)).await;
    assert_eq!(
        hotel.heard_by("ann"),
        ["At seven.", &said(lines::UNAVAILABLE), "Oh no."]
    );
    assert!(hotel.last_prompt().ends_with("] my room is flooded"));
}
