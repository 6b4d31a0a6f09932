//! `ChunkLayer`: the cap on a reply's messages.

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    DeliverLayer, Delivery,
    chunk::Streaming,
    markup::Format,
    message::{BoxBot, Event, FinishReason, PieceKind},
    testing::{RecordingSink, Script, ScriptedModel},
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
