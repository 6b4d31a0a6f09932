//! `ChunkLayer`: messages with buttons.

use tower::{Layer, ServiceExt};
use tower_reply::{
    ChunkLayer, Delivery, Turn,
    chunk::Streaming,
    markup::Format,
    message::{Action, Button, Choices, Event, Text},
    testing::{RecordingSink, Script},
};

use crate::support::*;

fn buttons() -> Vec<Button> {
    vec![Button::new("Yes", "y"), Button::new("No", "n")]
}

fn asks(markdown: &str) -> Event {
    Event::Buttons(Box::new(Choices::new(markdown, buttons())))
}

fn format() -> Format {
    Format::plain().with_buttons(2, 40)
}

/// Each request, and the text that the history would get.
async fn run(chunk: ChunkLayer, script: Script) -> (Vec<String>, String) {
    let (sink, turn) = (RecordingSink::new(), Turn::new());
    let delivery = Delivery::new(chat(), reply(script)).with_turn(turn.clone());
    chunk.layer(sink.clone()).oneshot(delivery).await.unwrap();
    let describe = |action: &Action| match action {
        Action::Text(text) => text.as_str().to_owned(),
        Action::Edit { text, .. } => format!("edit {}", text.as_str()),
        Action::Batch(texts) => format!("batch of {}", texts.len()),
        Action::Buttons { text, buttons: own } if *own == buttons() => {
            format!("{} [Yes] [No]", text.as_str())
        }
        other => panic!("{other:?}"),
    };
    let sent = sink.sent();
    let sent = sent.iter().map(|sent| describe(sent.outbound.action()));
    (sent.collect(), turn.delivered())
}

#[tokio::test(start_paused = true)]
async fn buttons_follow_what_came_before_and_stay_out_of_the_history() {
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        let script = Script::new()
            .text("Free.")
            .event(Event::Note("Note.".into()));
        let script = script.event(asks("**Book** it?")).text("Thanks.");
        let chunk = ChunkLayer::new(format().with_edits(ms(10))).with_streaming(streaming);
        let (sent, history) = run(chunk, script).await;
        assert_eq!(sent, ["Note.", "Free.", "Book it? [Yes] [No]", "Thanks."]);
        assert_eq!(history, "Free.\n\nThanks.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_text_is_cut_and_its_last_piece_has_the_buttons() {
    let (first, last) = ("a".repeat(30), "b".repeat(30));
    let script = Script::new().event(asks(&format!("{first}\n\n{last}")));
    let (sent, _) = run(ChunkLayer::new(format()), script).await;
    assert_eq!(sent, [first, format!("{last} [Yes] [No]")]);
}

#[tokio::test(start_paused = true)]
async fn buttons_are_neither_batched_nor_made_an_edit() {
    let script = Script::new().text("a\n\nb").event(asks("c")).text("d");
    let chunk = by_paragraph(format().with_batch(5)).with_streaming(Streaming::Off);
    assert_eq!(
        run(chunk, script).await.0,
        ["batch of 2", "c [Yes] [No]", "d"]
    );

    let script = Script::new().text("One").pause(ms(500)).text(" two");
    let chunk = ChunkLayer::new(format().with_edits(ms(100))).with_streaming(Streaming::Edit);
    let (sent, _) = run(chunk, script.event(asks("c"))).await;
    assert_eq!(sent, ["One", "edit One two", "c [Yes] [No]"]);
}

#[tokio::test(start_paused = true)]
async fn where_the_buttons_cannot_be_shown_their_fallback_is() {
    let plain = Format::plain;
    for format in [
        plain(),
        plain().with_buttons(1, 40),
        plain().with_buttons(2, 0),
    ] {
        let (sent, history) = run(ChunkLayer::new(format), Script::new().event(asks("Tea?"))).await;
        assert_eq!(sent, ["Tea?\n\n1. Yes\n2. No"]);
        assert_eq!(history, "");
    }
    for choices in [Choices::new(" ", buttons()), Choices::new("Tea?", [])] {
        let event = Event::Buttons(Box::new(choices.with_fallback("Say yes.")));
        let (sent, _) = run(ChunkLayer::new(format()), Script::new().event(event)).await;
        assert_eq!(sent, ["Say yes."]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_cap_takes_the_buttons_before_any_of_their_text() {
    let text = ["a", "b", "c"].map(|letter| letter.repeat(30)).join("\n\n");
    for most in 2..=4 {
        let chunk = ChunkLayer::new(format().with_shortened_notice("cut")).with_max_messages(most);
        let (sent, _) = run(chunk, Script::new().text("Free.").event(asks(&text))).await;
        assert_eq!(sent.len(), most);
        assert_eq!(sent[most - 1] == "cut", most < 4);
        assert_eq!(sent.concat().contains("[Yes]"), most == 4);
    }
}

#[tokio::test(start_paused = true)]
async fn an_action_with_buttons_passes_as_it_is() {
    let (text, buttons) = (Text::new("Tea?"), buttons());
    let (action, sink) = (Action::Buttons { text, buttons }, RecordingSink::new());
    let chunk = ChunkLayer::new(Format::plain()).layer(sink.clone());
    let delivery = Delivery::action(chat(), action.clone());
    chunk.oneshot(delivery).await.unwrap();
    assert_eq!(*sink.sent()[0].outbound.action(), action);
}
