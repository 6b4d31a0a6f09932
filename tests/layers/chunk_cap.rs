//! `ChunkLayer`: the cap on a reply's messages.

use futures::{StreamExt, stream};
use tokio::time::sleep;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    BoxError, ChunkLayer, DeliverLayer, Delivery, Reply, Turn,
    chunk::Streaming,
    markup::Format,
    message::{BoxBot, Event, FinishReason, PieceKind, ShowReasoning},
    testing::{RecordingSink, Script, ScriptedModel},
    turn::Presentation,
};

use crate::support::*;

fn capped() -> Format {
    let editable = Format::plain().with_edits(ms(100));
    editable.with_max_messages(3).with_shortened_notice("(cut)")
}

async fn shown(format: Format, streaming: Streaming, script: Script) -> Vec<String> {
    let sink = RecordingSink::new();
    let service = by_paragraph(format)
        .with_streaming(streaming)
        .layer(sink.clone());
    let delivery = Delivery::new(chat(), reply(script));
    service.oneshot(delivery).await.unwrap();
    let last = sink.sent().pop().unwrap();
    assert_eq!(last.outbound.kind(), PieceKind::Final);
    sink.texts()
}

#[tokio::test(start_paused = true)]
async fn the_notice_takes_the_last_place_only_when_more_follows() {
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        for (text, expected) in [
            ("a\n\nb\n\nc", ["a", "b", "c"]),
            ("a\n\nb\n\nc\n\nd", ["a", "b", "(cut)"]),
            ("a\n\nb\n\nc\n\nd\n\ne\n\nf\n\ng", ["a", "b", "(cut)"]),
        ] {
            for size in [1, 100] {
                let script = Script::new().tokens(text, size);
                assert_eq!(shown(capped(), streaming, script).await, expected);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cap_leaves_room_for_some_of_the_answer() {
    let (format, script) = (
        capped().with_max_messages(0),
        Script::new().text("a\n\nb\n\nc"),
    );
    assert_eq!(
        shown(format, Streaming::Block, script).await,
        ["a", "(cut)"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_restart_has_the_whole_allowance() {
    let script = Script::new().text("x\n\ny\n\nz\n\nw").event(Event::Restart);
    let texts = shown(capped(), Streaming::Off, script.text("a\n\nb\n\nc")).await;
    assert_eq!(texts, ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_whole_text_is_capped_too() {
    let sink = RecordingSink::new();
    let delivery = Delivery::markdown(chat(), "a\n\nb\n\nc\n\nd");
    let service = by_paragraph(capped()).layer(sink.clone());
    service.oneshot(delivery).await.unwrap();
    assert_eq!(sink.texts(), ["a", "b", "(cut)"]);
}

#[tokio::test(start_paused = true)]
async fn the_model_is_dropped_and_the_history_has_only_what_was_sent() {
    let endless = Script::new().text("a\n\nb\n\nc\n\nd\n\ne\n\nf").hang();
    let out_of_tokens = Script::new().text("a\n\nb\n\nc\n\nd");
    for script in [
        endless,
        out_of_tokens.event(Event::Finish(FinishReason::Length)),
    ] {
        let (model, sink) = (ScriptedModel::always(script), RecordingSink::new());
        let bot = ServiceBuilder::new()
            .layer(DeliverLayer::new(
                by_paragraph(capped()).layer(sink.clone()),
            ))
            .layer(bare_sessions())
            .service(model.clone());
        let bot = BoxBot::new(bot);
        say(&bot, "first").await;
        assert_eq!(sink.texts(), ["a", "b", "(cut)"]);
        assert_eq!(model.in_flight(), 0);

        say(&bot, "second").await;
        assert_eq!(last_prompt(&model)[1].trim_end(), "a\n\nb");
    }
}

/// A model that repeats `event` for as long as it is read.
fn endless(event: Event, pause: u64) -> Reply {
    Reply::new(stream::repeat(event).then(move |event| async move {
        if pause > 0 {
            sleep(ms(pause)).await;
        }
        Ok::<_, BoxError>(event)
    }))
}

#[tokio::test(start_paused = true)]
async fn a_model_that_never_stops_gets_a_hundred_messages_in_every_mode() {
    let format = Format::plain().with_limit(100).with_edits(ms(100));
    let words = "and so on, ".repeat(3);
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        for (event, reasoning) in [
            (Event::text(&words), ShowReasoning::Off),
            (Event::text("x".repeat(33)), ShowReasoning::Off),
            (Event::Reasoning(words.clone()), ShowReasoning::On),
            (Event::Reasoning(words.clone()), ShowReasoning::Stream),
            (Event::Note(words.clone()), ShowReasoning::Off),
        ] {
            for pause in [0, 150] {
                let (sink, turn) = (RecordingSink::new(), Turn::new());
                turn.update(|shown: &mut Presentation| shown.reasoning = reasoning);
                let chunk = ChunkLayer::new(format.clone()).with_streaming(streaming);
                let delivery = Delivery::new(chat(), endless(event.clone(), pause));
                let sending = chunk.layer(sink.clone()).oneshot(delivery.with_turn(turn));
                sending.await.unwrap();

                let (texts, case) = (sink.texts(), format!("{streaming:?} {event:?} {pause}"));
                assert_eq!(texts.len(), 100, "{case}");
                assert_eq!(texts[99], format.shortened_notice(), "{case}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_layers_cap_leaves_edits_on_and_the_messages_as_without_them() {
    let format = Format::plain().with_limit(20).with_edits(ms(100));
    for words in 5..20 {
        let mut shown = Vec::new();
        for streaming in [Streaming::Off, Streaming::Edit] {
            let sink = RecordingSink::new();
            let chunk = ChunkLayer::new(format.clone().with_shortened_notice("(cut)"));
            let chunk = chunk.with_streaming(streaming).with_max_messages(3);
            let script = (0..words).fold(Script::new(), |it, _| it.text("word ").pause(ms(300)));
            let delivery = Delivery::new(chat(), reply(script));
            chunk.layer(sink.clone()).oneshot(delivery).await.unwrap();
            let has_edits = sink.sent().len() > sink.texts().len();
            assert_eq!(has_edits, streaming == Streaming::Edit);
            shown.push(sink.texts());
        }
        assert_eq!(shown[0], shown[1], "{words} words");
    }
}

#[tokio::test(start_paused = true)]
async fn the_lower_of_two_caps_holds_and_the_default_yields_to_either() {
    for (of_format, of_layer, expected) in [
        (Some(10), Some(50), 10),
        (Some(10), Some(5), 5),
        (Some(150), None, 150),
        (None, Some(150), 150),
    ] {
        let format = of_format
            .into_iter()
            .fold(Format::plain(), Format::with_max_messages);
        let chunk = of_layer
            .into_iter()
            .fold(by_paragraph(format), ChunkLayer::with_max_messages);
        let sink = RecordingSink::new();
        let delivery = Delivery::new(chat(), endless(Event::text("a\n\n"), 0));
        chunk.layer(sink.clone()).oneshot(delivery).await.unwrap();
        assert_eq!(sink.texts().len(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_complete_text_has_no_cap_by_default() {
    let sink = RecordingSink::new();
    let delivery = Delivery::markdown(chat(), "a\n\n".repeat(150));
    let service = by_paragraph(Format::plain()).layer(sink.clone());
    service.oneshot(delivery).await.unwrap();
    assert_eq!(sink.texts().len(), 150);
}
