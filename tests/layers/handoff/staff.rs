//! What staff write, and where it goes.

use tower_reply::{
    handoff::lines,
    message::{Action, Attachment, MediaKind, MediaSource, QuoteKind},
};

use super::*;

#[tokio::test(start_paused = true)]
async fn quick_replies_and_a_remark_are_not_merged_or_read_for_directives() {
    let hotel = Hotel::new().with_ann().await;
    hotel.say(from("bob", "/human")).await;
    hotel
        .send(reply("mia", "1", "Ann, type /status or /think high"))
        .await;
    hotel.send(remark("mia", "she is difficult")).await;
    hotel
        .send(reply("mia", "2", "@bot Bob, NO_REPLY <think>is a word</think>").with_mention(false))
        .await;
    hotel.say(reply("mia", "1", "Ann again")).await;
    assert_eq!(
        hotel.heard_by("ann")[1..],
        ["Ann, type /status or /think high", "Ann again"]
    );
    assert_eq!(
        hotel.heard_by("bob")[1..],
        ["Bob, NO_REPLY <think>is a word</think>"]
    );

    // The staff chat's own session has none of it.
    hotel
        .say(remark("mia", "Hello bot").with_mention(true))
        .await;
    assert_eq!(
        (
            hotel.model.calls(),
            hotel.model.prompts()[0].messages().len()
        ),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_comes_twice_is_sent_once() {
    let hotel = Hotel::new().with_ann().await;
    let staff = hotel.layer.staff().layer(hotel.staff_bot.clone());
    for _ in 0..2 {
        let answer = reply("olga", "1", "Hello").with_id("7").with_owner(true);
        staff.clone().oneshot(answer).await.unwrap();
    }
    sleep(ms(4_000)).await;
    assert_eq!(hotel.heard_by("ann")[1..], ["Hello"]);
}

#[tokio::test(start_paused = true)]
async fn what_is_not_sent_gets_a_reason_and_no_model() {
    let hotel = Hotel::new().with_ann().await;
    for (message, line) in [
        (reply("eve", "1", "I am the manager"), lines::STAFF_ONLY),
        (reply("eve", "1", "/resume"), lines::STAFF_ONLY),
        (reply("mia", "999", "Hello"), lines::STAFF_NO_CHAT),
        (reply("mia", "1", "/resum"), lines::STAFF_USAGE),
        (reply("mia", "1", "@bot"), lines::STAFF_USAGE),
        (
            reply("mia", "1", "@olga can you take this one?"),
            lines::STAFF_MENTION,
        ),
        (
            reply("mia", "2", "A reply to a notice"),
            lines::STAFF_NO_CHAT,
        ),
        (remark("mia", "/resume"), lines::STAFF_USAGE),
    ] {
        let before = hotel.staff_texts().len();
        hotel.say(message).await;
        assert_eq!(hotel.staff_texts()[before..], [said(line)]);
    }
    hotel.send(reply("mia", "1", "/resume")).await;
    hotel.say(reply("mia", "1", "One more thing")).await;
    assert_eq!(hotel.relays_of(&said(lines::STAFF_NO_CHAT)), 3);
    assert_eq!(
        hotel.heard_by("ann"),
        [said(lines::STARTED), said(lines::ENDED)]
    );
    assert_eq!(hotel.model.calls(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_forward_and_a_reply_in_another_chat_or_to_a_colleague_are_no_answers() {
    let hotel = Hotel::new().with_ann().await;
    let forward = to_bot("1").with_kind(QuoteKind::Forward);
    hotel
        .say(remark("mia", "look at this").with_quote(forward))
        .await;
    let colleague = Quote::new(None, "hi").with_message_id("m9");
    hotel
        .say(remark("mia", "I agree").with_quote(colleague))
        .await;
    let elsewhere = Inbound::new(Address::new("telegram", "-5"), "mia", "other group");
    hotel
        .say(elsewhere.with_group(true).with_quote(to_bot("1")))
        .await;
    assert_eq!(
        (hotel.heard_by("ann").len(), hotel.staff_texts().len()),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn in_threads_the_thread_decides_and_no_quote() {
    let layer = |layer: HandoffLayer| layer.with_thread_replies(true);
    let hotel = Setup {
        layer,
        ..Setup::default()
    }
    .build()
    .with_ann()
    .await;
    hotel.say(from("bob", "/human")).await;
    let in_thread =
        |id, text| Inbound::new(staff_chat().with_thread(id), "mia", text).with_group(true);
    hotel
        .say(in_thread("1", "For Ann").with_quote(to_bot("2")))
        .await;
    hotel
        .say(
            in_thread("x", "A new thread")
                .with_id("x")
                .with_quote(to_bot("2")),
        )
        .await;
    assert_eq!(hotel.heard_by("ann")[1..], ["For Ann"]);
    assert_eq!(hotel.heard_by("bob").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_may_come_before_its_relay_is_stored() {
    let hotel = Hotel::new().with_ann().await;
    _ = hotel.staff.sink.clone().with_latency(ms(1_000));
    hotel.send(from("bob", "/human")).await;
    sleep(ms(200)).await;
    hotel.say(reply("mia", "2", "Quick")).await;
    assert!(hotel.heard_by("bob").contains(&"Quick".into()));
}

#[tokio::test(start_paused = true)]
async fn only_the_staffs_own_files_are_sent_and_they_learn_of_one_that_is_not() {
    let hotel = Hotel::new().with_ann().await;
    let file = |name: &str| Attachment::new(MediaKind::File, MediaSource::Platform(name.into()));
    let answer = reply("mia", "1", "The map").with_attachment(file("quoted").with_author("bot"));
    hotel.say(answer.with_attachment(file("map"))).await;
    let sent = hotel.guests.sink.sent().into_iter();
    let files = sent.filter_map(|it| match it.outbound.action() {
        Action::Attachment(file) => Some(file.source().clone()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(files), [MediaSource::Bytes("map".into())]);

    let on_line = Address::new("line", "U1");
    hotel
        .say(Inbound::new(on_line.clone(), "U1", "/human"))
        .await;
    hotel
        .say(reply("mia", "2", "The map").with_attachment(file("map")))
        .await;
    assert_eq!(hotel.sent_to(&on_line)[1..], ["The map"]);
    assert!(hotel.last_for_staff().contains("cannot be sent to line U1"));
}

#[tokio::test(start_paused = true)]
async fn words_after_resume_are_sent_first_and_the_closed_case_stays_closed() {
    let hotel = Hotel::new().with_ann().await;
    hotel
        .say(reply("mia", "1", "/resume Your refund is on its way"))
        .await;
    assert_eq!(
        hotel.heard_by("ann")[1..],
        ["Your refund is on its way".into(), said(lines::ENDED)]
    );
    let hotel = hotel.with_ann().await;
    hotel.say(reply("mia", "1", "That was a hard one")).await;
    assert_eq!(
        (hotel.heard_by("ann").len(), hotel.last_for_staff()),
        (4, said(lines::STAFF_NO_CHAT))
    );
}

#[tokio::test(start_paused = true)]
async fn an_answer_arrives_as_it_was_typed() {
    let hotel = Hotel::new().with_ann().await;
    let typed = [
        "The password is __guest__",
        "# 1 *2* `3` $4 and $5\n- a\n\n1. b",
        "https://a.example/x_y_?z=1&w=~2",
    ];
    for text in typed {
        hotel.say(reply("mia", "1", text)).await;
    }
    assert_eq!(hotel.heard_by("ann")[1..], typed);
}

#[tokio::test(start_paused = true)]
async fn a_colleague_whom_access_refuses_is_told() {
    let stack =
        |stack: DefaultStack| stack.with_access(AccessLayer::new().with_allowed(["ann", "mia"]));
    let hotel = Setup {
        stack,
        ..Setup::default()
    }
    .build()
    .with_ann()
    .await;
    hotel.say(remark("newcomer", "Hello all")).await;
    hotel.say(reply("newcomer", "1", "On my way")).await;
    assert_eq!(hotel.staff_texts()[1..], [said(lines::STAFF_ONLY)]);
    assert_eq!(hotel.heard_by("ann").len(), 1);
}
