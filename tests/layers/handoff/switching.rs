//! Pausing and resuming.

use tower_reply::{
    QueueLayer,
    command::Commands,
    handoff::{StaffChatError, lines},
    message::{ErrorClass, InboundKind},
    queue::QueueMode,
    stack::handoff_commands,
    store::Erase,
    testing::Script,
};

use super::*;
use crate::support::llm_error;

#[tokio::test(start_paused = true)]
async fn a_person_takes_over_and_the_model_then_knows_what_was_said() {
    for has_inbox in [true, false] {
        let hotel = Setup {
            has_inbox,
            ..Setup::default()
        }
        .build();
        hotel.say(from("ann", "Is there a pool?")).await;
        hotel.say(from("ann", "/human")).await;
        let opening = format!(
            "{}\n\nGuest ann:\n> Is there a pool?\nAnswer:\n> Bot here.",
            said(lines::STAFF_OPENING)
        );
        assert_eq!(hotel.staff_texts(), [opening]);

        hotel.say(from("ann", "My room is cold")).await;
        assert_eq!(
            hotel.last_for_staff(),
            "whatsapp chat-ann\n\nGuest ann:\n> My room is cold"
        );
        hotel.say(reply("mia", "2", "A heater is coming")).await;
        hotel.say(reply("olga", "1", "/resume")).await;
        assert_eq!(hotel.last_for_staff(), said(lines::STAFF_ENDED));
        assert_eq!(hotel.model.calls(), 1);

        hotel.say(from("ann", "Thanks")).await;
        let (started, ended) = (said(lines::STARTED), said(lines::ENDED));
        let heard = [
            "Bot here.",
            &started,
            "A heater is coming",
            &ended,
            "Bot here.",
        ];
        assert_eq!(hotel.heard_by("ann"), heard);
        let prompt = hotel.last_prompt();
        let places = ["My room is cold", "mia", "A heater is coming", "Thanks"];
        assert!(
            places.map(|it| prompt.find(it).expect(it)).is_sorted(),
            "{prompt}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_switch_cuts_off_the_running_turn_and_relays_it_with_what_waits() {
    for (has_inbox, by_command) in [(true, true), (true, false), (false, true), (false, false)] {
        let model = ScriptedModel::always(Script::new().pause(ms(60_000)).text("Late."));
        let hotel = Setup {
            has_inbox,
            model,
            ..Setup::default()
        }
        .build();
        hotel.say(from("ann", "running")).await;
        hotel.say(from("ann", "queued")).await;
        hotel.send(from("ann", "held")).await;
        match by_command {
            true => hotel.send(from("ann", "/human")).await,
            false => assert!(hotel.layer.pause(&chat_of("ann")).await.unwrap()),
        }
        sleep(ms(100_000)).await;
        let heard = hotel.heard_by("ann");
        assert!(
            heard.len() == 1 && heard[0].starts_with(lines::STARTED.default_text()),
            "{heard:?}"
        );
        let relays = ["running", "queued", "held"];
        let relays = relays.map(|it| format!("whatsapp chat-ann\n\nGuest ann:\n> {it}"));
        assert_eq!(hotel.staff_texts()[1..], relays);
        assert_eq!(hotel.model.calls(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_guest_gets_a_person_while_the_model_is_down() {
    let model = ScriptedModel::from_fn(|_| Script::new().fail(llm_error(ErrorClass::Overloaded)));
    let hotel = Setup {
        model,
        ..Setup::default()
    }
    .build();
    hotel.send(from("ann", "Anybody?")).await;
    sleep(ms(60_000)).await;
    hotel.say(from("ann", "/human")).await;
    assert_eq!(hotel.heard_by("ann").pop(), Some(said(lines::STARTED)));
    hotel.send(from("ann", "Hello?")).await;
    sleep(ms(120_000)).await;
    assert_eq!(
        (hotel.relays_of("Anybody?"), hotel.relays_of("Hello?")),
        (1, 1)
    );
}

#[cfg(feature = "tools")]
#[tokio::test(start_paused = true)]
async fn the_tool_hands_over_after_its_turn_and_what_waits_is_relayed() {
    let call = Script::new()
        .pause(ms(10_000))
        .tool_call("hand_off", r#"{"reason":"a refund"}"#);
    let hotel = Setup {
        model: ScriptedModel::new([call, "One moment.".into(), "Hi all.".into()]),
        stack: |stack| stack.with_tool_source(|_| tower_reply::stack::HandOffTool),
        ..Setup::default()
    };
    let hotel = hotel.build();
    hotel.say(from("ann", "I want my money back")).await;
    hotel.say(from("ann", "now")).await;
    sleep(ms(10_000)).await;
    assert_eq!(
        hotel.heard_by("ann"),
        ["One moment.".into(), said(lines::STARTED)]
    );
    let [opening, relay] = &hotel.staff_texts()[..] else {
        panic!("{:?}", hotel.staff_texts());
    };
    let words =
        "The bot's reason:\n> a refund\nGuest ann:\n> I want my money back\nAnswer:\n> One moment.";
    assert!(
        opening.ends_with(words) && relay.ends_with("> now"),
        "{opening}"
    );

    // A guest cannot have the model pause a group.
    hotel
        .say(from("bob", "hi").with_group(true).with_mention(true))
        .await;
    assert_eq!(hotel.model.calls(), 3);
    assert!(hotel.model.prompts()[2].tools().is_empty());
}

#[tokio::test(start_paused = true)]
async fn asking_twice_tells_the_staff_once_and_passes_on_the_words() {
    let hotel = Hotel::new().with_ann().await;
    hotel.say(from("ann", "/human the tap leaks")).await;
    assert_eq!(
        hotel.heard_by("ann"),
        [said(lines::STARTED), said(lines::STARTED)]
    );
    assert_eq!(
        (
            hotel.relays_of("needs a person"),
            hotel.relays_of("the tap leaks")
        ),
        (1, 1)
    );
    assert!(!hotel.layer.pause(&chat_of("ann")).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn only_a_member_pauses_a_group_and_nobody_the_staff_chat() {
    let hotel = Hotel::new();
    let in_group = |sender, text| Inbound::new(chat_of("all"), sender, text).with_group(true);
    hotel.say(in_group("ann", "/human")).await;
    hotel.say(remark("olga", "/human")).await;
    assert_eq!(hotel.heard_by("all"), [said(lines::NOT_HERE)]);
    assert_eq!(hotel.staff_texts(), [said(lines::NOT_HERE)]);
    let refused = hotel.layer.pause(&staff_chat().with_thread("7")).await;
    assert!(refused.unwrap_err().find::<StaffChatError>().is_some());

    hotel.say(in_group("mia", "/human")).await;
    hotel.say(in_group("ann", "among ourselves")).await;
    hotel
        .say(in_group("ann", "for the bot").with_mention(true))
        .await;
    assert_eq!(
        (
            hotel.relays_of("among ourselves"),
            hotel.relays_of("for the bot")
        ),
        (0, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn the_command_is_listed_and_can_be_kept_for_owners_or_turned_off() {
    let hotel = Hotel::new();
    hotel.say(from("ann", "/help")).await;
    assert!(hotel.heard_by("ann")[0].contains("/human"));

    fn changed(change: impl FnOnce(&mut Commands)) -> Commands {
        let mut commands = handoff_commands();
        change(&mut commands);
        commands
    }
    let for_owners: fn(DefaultStack) -> _ =
        |stack| stack.with_commands(changed(|it| it.set_owners_only("human", true).unwrap()));
    let off: fn(DefaultStack) -> _ =
        |stack| stack.with_commands(changed(|it| it.set_enabled("human", false).unwrap()));
    for (stack, is_open_to_owners) in [(for_owners, true), (off, false)] {
        let hotel = Setup {
            stack,
            ..Setup::default()
        }
        .build()
        .with_ann()
        .await;
        hotel.say(from("olga", "/human")).await;
        assert!(!hotel.is_paused("ann").await);
        assert_eq!(hotel.is_paused("olga").await, is_open_to_owners);
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_pause_commands_and_reminders_work_and_nothing_reaches_the_model() {
    let hotel = Hotel::new().with_ann().await;
    let tap = from("ann", "").with_kind(InboundKind::Tap("sea view".into()));
    hotel.say(tap).await;
    for text in [
        "/new and a question",
        "/start code",
        "/think high why?",
        "/deny",
        "/approve",
    ] {
        hotel.say(from("ann", text)).await;
    }
    assert_eq!(
        (hotel.staff_texts().len(), hotel.relays_of("sea view")),
        (7, 1)
    );
    hotel.say(from("ann", "/whoami")).await;
    hotel.say(from("ann", "/new")).await;
    hotel
        .say(Inbound::send_text(chat_of("ann"), "Check-out is at ten."))
        .await;
    let heard = hotel.heard_by("ann");
    assert_eq!(
        (heard.len(), &*heard[3]),
        (4, "Check-out is at ten."),
        "{heard:?}"
    );
    assert_eq!((hotel.model.calls(), hotel.staff_texts().len()), (0, 7));
    assert!(hotel.is_paused("ann").await);
}

#[tokio::test(start_paused = true)]
async fn a_newer_message_does_not_interrupt_a_relay() {
    let stack = |stack: DefaultStack| {
        let queue = QueueLayer::new(QueueMode::Interrupt);
        stack.with_queue(queue).with_debounce(Identity::new())
    };
    let hotel = Setup {
        stack,
        ..Setup::default()
    }
    .build()
    .with_ann()
    .await;
    _ = hotel.staff.sink.clone().with_latency(ms(1_000));
    hotel.send(from("ann", "first")).await;
    hotel.say(from("ann", "second")).await;
    hotel.say(reply("mia", "2", "/resume")).await;
    hotel.say(from("ann", "third")).await;
    assert_eq!(
        (hotel.relays_of("first"), hotel.relays_of("second")),
        (1, 1)
    );
    assert!(
        ["first", "second"]
            .iter()
            .all(|it| hotel.last_prompt().contains(it))
    );
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_runs_from_the_last_answer_and_both_sides_learn_of_it() {
    let hotel = Hotel::new().with_ann().await;
    sleep(ms(LIMIT_MS - 20_000)).await;
    hotel.say(reply("mia", "1", "Hello")).await;
    sleep(ms(LIMIT_MS - 20_000)).await;
    hotel.say(from("ann", "Still there?")).await;
    assert_eq!(
        (hotel.relays_of("Still there?"), hotel.model.calls()),
        (1, 0)
    );

    sleep(ms(20_000)).await;
    hotel.say(reply("mia", "1", "Too late")).await;
    assert_eq!(hotel.last_for_staff(), said(lines::STAFF_NO_CHAT));
    hotel.say(from("ann", "Hello again")).await;
    assert_eq!(
        hotel.heard_by("ann")[1..],
        ["Hello".into(), said(lines::ENDED), "Bot here.".into()]
    );
    assert_eq!(hotel.last_for_staff(), said(lines::STAFF_ENDED));
}

#[tokio::test(start_paused = true)]
async fn the_program_resumes_once_and_a_message_that_waited_is_answered() {
    let hotel = Hotel::new().with_ann().await;
    hotel.send(from("ann", "in the debounce window")).await;
    assert!(hotel.layer.resume(&chat_of("ann")).await.unwrap());
    assert!(!hotel.layer.resume(&chat_of("ann")).await.unwrap());
    sleep(ms(5_000)).await;
    assert_eq!(
        hotel.heard_by("ann")[1..],
        [said(lines::ENDED), "Bot here.".into()]
    );
}

#[tokio::test(start_paused = true)]
async fn an_erase_removes_the_pause_and_the_relays_of_only_that_chat() {
    let hotel = Hotel::new().with_ann().await;
    hotel.say(from("anna", "/human")).await;
    hotel.say(from("ann", "more")).await;
    hotel.layer.erase(&chat_of("ann")).await.unwrap();
    for space in ["handoff", "handoff-relays", "handoff-relay-index"] {
        let left = hotel.records.list(space, "", None, 10).await.unwrap();
        assert!(
            left.len() == 1 && format!("{left:?}").contains("chat-anna"),
            "{left:?}"
        );
    }
    hotel.say(reply("mia", "3", "Hello?")).await;
    assert_eq!(hotel.last_for_staff(), said(lines::STAFF_NO_CHAT));
    assert!(hotel.is_paused("anna").await && !hotel.is_paused("ann").await);
}

#[tokio::test(start_paused = true)]
async fn a_paused_group_and_the_staff_chat_may_both_get_new_ids() {
    let hotel = Hotel::new();
    let moved = |to, from: &str| {
        let notice = Inbound::new(to, "mia", "").with_group(true);
        notice.with_kind(InboundKind::MovedFrom(from.into()))
    };
    hotel
        .say(Inbound::new(chat_of("old"), "mia", "/human").with_group(true))
        .await;
    hotel.say(moved(chat_of("new"), "chat-old")).await;
    hotel.say(reply("mia", "1", "Found you")).await;
    assert_eq!(hotel.heard_by("new"), ["Found you"]);

    let new_staff = Address::new("telegram", "-200");
    hotel.say(moved(new_staff.clone(), "-100")).await;
    hotel
        .say(
            Inbound::new(chat_of("new"), "ann", "hi")
                .with_group(true)
                .with_mention(true),
        )
        .await;
    assert_eq!(*hotel.staff.sink.sent()[1].outbound.address(), new_staff);
    // The new group numbers its messages anew, so its message 1 is no relay.
    for id in ["1", "2"] {
        let answer = Inbound::new(new_staff.clone(), "mia", id).with_group(true);
        hotel.say(answer.with_quote(to_bot(id))).await;
    }
    assert_eq!(hotel.heard_by("new"), ["Found you", "2"]);
    assert!(hotel.layer.pause(&new_staff).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn stop_and_new_in_a_pause_cancel_nothing_on_its_way_to_the_staff() {
    for has_inbox in [true, false] {
        let hotel = Setup {
            has_inbox,
            ..Setup::default()
        }
        .build()
        .with_ann()
        .await;
        _ = hotel.staff.sink.clone().with_latency(ms(6_000));
        hotel.say(from("ann", "zero")).await;
        hotel.say(from("ann", "/new")).await;
        hotel.say(from("ann", "first")).await;
        hotel.send(from("ann", "second")).await;
        hotel.send(from("ann", "/stop")).await;
        sleep(ms(30_000)).await;
        assert_eq!(
            ["zero", "first", "second"].map(|it| hotel.relays_of(it)),
            [1; 3]
        );
        hotel.layer.resume(&chat_of("ann")).await.unwrap();
        hotel.send(from("ann", "third")).await;
        sleep(ms(30_000)).await;
        let known = ["zero", "first", "second"].map(|it| hotel.last_prompt().contains(it));
        assert_eq!(known, [false, true, true]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_guest_can_leave_their_own_pause_and_not_that_of_the_program() {
    let hotel = Hotel::new().with_ann().await;
    hotel.send(from("ann", "Never mind")).await;
    hotel.say(from("ann", "/resume Is there a pool?")).await;
    assert_eq!(
        hotel.heard_by("ann")[1..],
        [said(lines::ENDED), "Bot here.".into()]
    );
    assert!(hotel.last_prompt().ends_with("] Is there a pool?"));
    assert_eq!(
        (hotel.relays_of("Never mind"), hotel.last_for_staff()),
        (1, said(lines::STAFF_ENDED))
    );

    hotel.layer.pause(&chat_of("bob")).await.unwrap();
    hotel.say(from("bob", "/resume")).await;
    assert!(hotel.is_paused("bob").await);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_for_a_paused_chat_is_refused_with_its_cause() {
    let setup = Setup {
        has_inbox: false,
        ..Setup::default()
    };
    let hotel = setup.build().with_ann().await;
    let prompt = Inbound::send_prompt(chat_of("ann"), "Offer a taxi.");
    let sent = tower::ServiceExt::oneshot(hotel.guest_bot.clone(), prompt).await;
    assert!(sent.unwrap_err().to_string().contains("the staff have"));
    assert_eq!(hotel.model.calls(), 0);
}
