use std::collections::HashSet;

use tower::{Layer, service_fn, util::MapRequestLayer};
use tower_reply::{
    BoxError, ChunkLayer, DeliverLayer, InboxLayer, QueueLayer, Reply, Stage, Turn,
    command::{Command, Commands, Invocation},
    deliver::Notices,
    inbox::MemoryInbox,
    message::ErrorClass,
    queue::QueueMode,
    testing::{Script, ScriptedModel},
};

use super::*;
use crate::support::{by_paragraph, call_at, llm_error};

mod own {
    use tower_reply::lines::{Line, declare_lines};

    declare_lines! {
        /// A room was booked.
        BOOKED = Line::markdown("booked", "**Booked** {room} for {name}.");
        /// Describes `/book`.
        HELP_BOOK = Line::text("help_book", "Book a room").required().with_max_chars(12);
    }
}

#[test]
fn a_value_stays_text_and_is_not_expanded_again() {
    let (room, name) = ("{name}", "*Ann* [x](http://a.test)");
    let said = Lines::new().say(&own::BOOKED, &[("room", &room), ("name", &name)]);
    assert_eq!(
        Format::line().render(&said),
        format!("Booked {room} for {name}.")
    );
    let plain = Line::text("plain", "{name}");
    assert_eq!(Lines::new().say(&plain, &[("name", &name)]), name);
}

#[test]
fn braces_that_are_no_placeholder_stay() {
    for (text, said) in [
        ("{{name}} {{{name}}}", "{name} {ก}"),
        ("ก { ข", "ก { ข"),
        ("}ก{", "}ก{"),
        ("{ก{name}", "{กก"),
    ] {
        let lines = Lines::new().with("booked", text);
        lines.check(own::LINES).unwrap();
        assert_eq!(lines.say(&own::BOOKED, &[("name", &"ก")]), said);
    }
}

#[test]
fn a_line_without_placeholders_takes_its_replacement_as_written() {
    for text in ["… {more}", "{{a}}", "{} }}"] {
        let lines = Lines::new().with("help_book", text);
        lines.check(own::LINES).unwrap();
        assert_eq!(lines.say(&own::HELP_BOOK, &[]), text);
    }
}

#[test]
fn the_later_of_any_number_of_merged_tables_wins() {
    let (mut merged, mut flat) = (Lines::new(), Lines::new());
    for number in (0..20).map(|it| it.to_string()) {
        let table = Lines::new().with("last", &number).with(&number, "own");
        merged = merged.merge(&table).merge(&table);
        flat = flat.with("last", &number).with(&number, "own");
        assert_eq!(merged.get("last"), Some(&*number));
        assert_eq!(merged, flat);
    }
}

#[test]
fn a_mistake_names_its_key_and_what_would_do() {
    for (key, text, problem) in [
        ("boked", "", "unknown key"),
        (
            "booked",
            "{ชื่อ}",
            "unknown placeholder; this line has {room}, {name}",
        ),
        ("help_book", " ", "must not be empty"),
        (
            "help_book",
            &"ก".repeat(13),
            "too long; expected at most 12 characters",
        ),
    ] {
        let error = Lines::new().with(key, text).check(own::LINES).unwrap_err();
        assert_eq!((error.key(), error.problem()), (key, problem));
    }
    let unchecked = Lines::new().with("help_book", "");
    assert_eq!(unchecked.say(&own::HELP_BOOK, &[]), "Book a room");
}

#[test]
fn the_built_in_keys_are_distinct_in_every_spelling_and_the_defaults_pass() {
    let mut seen = HashSet::new();
    for line in built_in() {
        assert!(seen.insert(line.key().replace('_', "")), "{line:?}");
        assert!(line.about().ends_with('.'), "{line:?}");
        line.check(line.default_text()).unwrap();
    }
    let read: Lines = serde_json::from_str(r#"{ "cutShort": "a", "file_not_utf8": "b" }"#).unwrap();
    read.check(&built_in()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_users_lines_are_reworded_like_ours() {
    let book = async |call: Invocation| {
        let turn = call.message().turn();
        Ok::<_, BoxError>(Reply::text(
            turn.say(&own::BOOKED, &[("room", &call.arguments())]),
        ))
    };
    let mut commands = Commands::default();
    let command = Command::new("book", book).with_help_line(own::HELP_BOOK);
    commands.register(command).unwrap();
    let lines = Lines::from_iter([("booked", "จองห้อง {room} แล้ว"), ("help_book", "จองห้อง")]);
    let bot = Bot::new(ScriptedModel::always("ok"), |it| {
        it.with_commands(commands).with_lines(lines)
    });
    assert_eq!(bot.send(guest("/book 12")).await, ["จองห้อง 12 แล้ว"]);
    assert!(bot.send(guest("/help")).await[0].ends_with("/book - จองห้อง"));
}

#[tokio::test(start_paused = true)]
async fn a_layer_can_choose_the_language_of_each_sender() {
    for has_inbox in [false, true] {
        let german = Lines::new().with("nothing_to_stop", "Nichts zu stoppen.");
        let choose = MapRequestLayer::new(move |message: Inbound| {
            if message.sender().id() == "meg" {
                message.turn().override_lines(&german);
            }
            message
        });
        let bot = Bot::new(ScriptedModel::always("ok"), |stack| {
            let stack = stack.with_lines(all_in_thai()).with_welcome("Hi");
            match stack.with_layer(Stage::DEDUPED, choose) {
                stack if has_inbox => {
                    stack.with_inbox(InboxLayer::new(MemoryInbox::default(), "a"))
                }
                stack => stack,
            }
        });
        let meg = |text| Inbound::new(crate::support::chat(), "meg", text);
        assert_eq!(bot.send(meg("/stop")).await, ["Nichts zu stoppen."]);
        assert_eq!(bot.send(meg("/start")).await, ["Hi"]);
        let in_thai = thai(&tower_reply::command::lines::NOTHING_TO_STOP);
        assert_eq!(bot.send(guest("/stop")).await, [in_thai]);
    }
}

#[test]
fn overriding_lines_copies_no_text() {
    let (turn, thai, german) = (
        Turn::new(),
        all_in_thai(),
        Lines::new().with("failed", "Nein."),
    );
    turn.add_lines(&thai);
    turn.override_lines(&german);
    turn.add_lines(&thai);
    for (key, table) in [("failed", &german), ("welcome", &thai)] {
        assert!(std::ptr::eq(
            turn.lines().get(key).unwrap(),
            table.get(key).unwrap()
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_is_shortened_says_so_by_the_table() {
    let long = "ก ".repeat(100);
    let down = || Script::new().fail(llm_error(ErrorClass::Overloaded));
    for (key, script, texts) in [
        ("failed", Script::new().fail("broken"), &["hi"][..]),
        ("delayed", down(), &["hi"]),
        ("overflow", Script::new().hang(), &["hi", "again"]),
        ("welcome", Script::new().hang(), &["/start room_12"]),
    ] {
        let lines = Lines::new().with(key, &long).with("shortened", "ตัดแล้ว");
        let chunk = ChunkLayer::new(Format::plain().with_limit(40).with_max_messages(2));
        let bot = Bot::new(ScriptedModel::always(script), |stack| {
            let stack = stack.with_lines(lines).with_chunk(chunk);
            match key {
                "delayed" => stack.with_inbox(InboxLayer::new(MemoryInbox::default(), "a")),
                "overflow" => stack
                    .with_queue(QueueLayer::new(QueueMode::Followup).with_max_depth(0))
                    .with_overflow_notice("Busy."),
                _ => stack,
            }
        });
        for text in texts {
            call_at(0, &bot.service, guest(text));
            tokio::time::sleep(std::time::Duration::from_secs(60)).await;
        }
        assert_eq!(bot.sink.texts()[1..], ["ตัดแล้ว"], "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_line_is_not_sent() {
    let silent = built_in().into_iter().map(|line| (line.key(), ""));
    let failing = ScriptedModel::always(Script::new().fail("down"));
    let bot = Bot::new(failing, |it| it.with_lines(silent.collect()));
    for text in [
        "hi", "/start", "/stop", "/new", "/status", "/whoami", "/think", "/model",
    ] {
        assert_eq!(bot.send(guest(text)).await, [""; 0], "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn deliver_gives_its_table_to_the_layers_below_it() {
    let (sink, mut notices) = (RecordingSink::new(), Notices::default());
    notices.failed = "Oops {{a}}.".into();
    let deliver = DeliverLayer::new(by_paragraph(Format::plain()).layer(sink.clone()))
        .with_lines(Lines::new().with("booked", "Done."))
        .with_notices(notices);
    let bot = deliver.layer(service_fn(async |message: Inbound| match message.text() {
        "book" => Ok(Reply::text(message.turn().say(&own::BOOKED, &[]))),
        _ => Err(BoxError::from("down")),
    }));
    bot.clone().oneshot(guest("book")).await.unwrap();
    bot.oneshot(guest("hi")).await.unwrap_err();
    assert_eq!(sink.texts(), ["Done.", "Oops {{a}}."]);
}

#[cfg(feature = "channel")]
#[test]
fn the_name_of_discords_option_is_held_to_its_rule() {
    let line = tower_reply::channel::lines::DISCORD_OPTION;
    for name in ["ข้อความ ต่อท้าย", "संदेश", "Доп-текст", "l'objet_2", "内容"]
    {
        line.check(name).unwrap();
    }
    for name in ["ข้อความ (ถ้ามี)", "text?", "a.b", "฿", "🙂", "செய்தி", "İleti"]
    {
        let error = line.check(name).unwrap_err();
        assert!(error.problem().starts_with("Discord takes only"), "{name}");
    }
}
