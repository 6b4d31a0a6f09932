//! `ChunkLayer`: blocks, whole replies, and what must not be sent.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, limit::ConcurrencyLimit};
use tower_reply::{
    Address, ChunkLayer, Delivery, Error, Receipts, Reply, Turn,
    chunk::{Streaming, Undelivered},
    chunker::{ChunkError, ChunkOptions, ReasoningTags},
    markup::Format,
    message::{Action, Event, PieceKind, SendError, SendErrorKind},
    testing::{RecordingSink, Script},
};

use crate::support::*;

const MODES: [Streaming; 3] = [Streaming::Block, Streaming::Off, Streaming::Edit];

fn editable() -> Format {
    Format::markdown().with_edits(ms(1_000))
}

async fn deliver(
    layer: ChunkLayer,
    sink: &RecordingSink,
    script: Script,
) -> Result<Receipts, Error> {
    let delivery = Delivery::new(chat(), reply(script));
    layer.layer(sink.clone()).oneshot(delivery).await
}

/// What the chat shows, which must be the same in every mode and at every token size.
async fn shown(text: &str) -> Vec<String> {
    let mut all = Vec::new();
    for streaming in MODES {
        for size in 1..=text.len() {
            let (mut script, sink) = (Script::new(), RecordingSink::new());
            for token in text.chars().collect::<Vec<_>>().chunks(size) {
                script = script.text(String::from_iter(token)).pause(ms(1_000));
            }
            let layer = ChunkLayer::new(editable()).with_streaming(streaming);
            deliver(layer, &sink, script).await.unwrap();
            let leaked = timeline(&sink).concat();
            assert!(
                !leaked.contains("private"),
                "{streaming:?} {size}: {leaked}"
            );
            all.push(sink.texts());
        }
    }
    all.dedup();
    assert_eq!(all.len(), 1, "{all:?}");
    all.remove(0)
}

fn kinds(sink: &RecordingSink) -> Vec<PieceKind> {
    sink.attempts()
        .iter()
        .map(|sent| sent.outbound.kind())
        .collect()
}

fn three_paragraphs() -> Script {
    let script = Script::new().text("One.\n\nTw").pause(ms(100));
    script
        .text("o.\n\nThr")
        .pause(ms(100))
        .text("ee.")
        .pause(ms(100))
}

#[tokio::test(start_paused = true)]
async fn only_a_reply_that_is_all_no_reply_is_silent() {
    assert!(shown("NO_REPLY").await.is_empty());
    assert!(shown("<think>private</think>\nNO_REPLY\n").await.is_empty());
    assert_eq!(shown("NO").await, ["NO"]);
    assert_eq!(shown("NO_REPLY is a token").await, ["NO_REPLY is a token"]);
}

#[tokio::test(start_paused = true)]
async fn reasoning_tags_are_hidden_except_in_code() {
    let texts = shown("Hi\n<think>private</think> there").await;
    assert_eq!(
        texts.concat().split_whitespace().collect::<Vec<_>>(),
        ["Hi", "there"]
    );
    assert_eq!(shown("<reasoning>private</reasoning>\n\nHi").await, ["Hi"]);
    assert_eq!(shown("Use `<think>` so").await, ["Use `<think>` so"]);
}

#[tokio::test(start_paused = true)]
async fn the_tags_can_be_replaced() {
    let (sink, tags) = (RecordingSink::new(), ReasoningTags::new(["plan"]));
    let layer = ChunkLayer::new(Format::markdown()).with_reasoning_tags(tags);
    deliver(layer, &sink, "<plan>a</plan>b <think>c".into())
        .await
        .unwrap();
    assert_eq!(sink.texts(), ["b <think>c"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_starts_with_indented_code_keeps_it() {
    assert_eq!(shown("\n    a()\n    b()").await, ["    a()\n    b()"]);
    assert_eq!(shown("\r    a()").await, ["    a()"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_starts_with_an_indented_list_keeps_it_flat() {
    let sink = RecordingSink::new();
    for text in ["  - a\n  - b", " 1. a\n   - b"] {
        let layer = ChunkLayer::new(Format::plain());
        deliver(layer, &sink, text.into()).await.unwrap();
    }
    assert_eq!(sink.texts(), ["• a\n• b", "1. a\n   • b"]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_indent_is_shortened_alike_at_every_token_size() {
    let (sink, text) = (RecordingSink::new(), " ".repeat(2_000) + "a");
    for size in [1, 7, text.len()] {
        let script = Script::new().tokens(&text, size);
        let layer = ChunkLayer::new(editable()).with_streaming(Streaming::Off);
        deliver(layer, &sink, script).await.unwrap();
    }
    assert_eq!(sink.texts(), vec![" ".repeat(1_024) + "a"; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_same_paragraph_twice_is_sent_twice() {
    let sink = RecordingSink::new();
    deliver(by_paragraph(editable()), &sink, "Again.\n\nAgain.".into())
        .await
        .unwrap();
    assert_eq!(sink.texts(), ["Again.", "Again."]);
    let key = |index: usize| sink.sent()[index].outbound.idempotency_key();
    assert_ne!(key(0), key(1));
}

#[tokio::test(start_paused = true)]
async fn blocks_go_out_as_they_are_complete() {
    let sink = RecordingSink::new();
    let receipts = deliver(by_paragraph(editable()), &sink, three_paragraphs()).await;
    assert_eq!(receipts.unwrap().sent().len(), 3);
    assert_eq!(timeline(&sink), ["0 One.", "100 Two.", "300 Three."]);
    assert_eq!(
        kinds(&sink),
        [PieceKind::Block, PieceKind::Block, PieceKind::Final]
    );
}

#[tokio::test(start_paused = true)]
async fn off_waits_for_the_end_and_cuts_only_at_the_limit() {
    let sink = RecordingSink::new();
    let layer = ChunkLayer::new(Format::markdown().with_limit(12))
        .with_options(ChunkOptions::default().with_min_chars(1).with_max_chars(6))
        .with_streaming(Streaming::Off);
    deliver(layer, &sink, three_paragraphs()).await.unwrap();
    assert_eq!(timeline(&sink), ["300 One.\n\nTwo.", "300 Three."]);
    assert_eq!(kinds(&sink), [PieceKind::Final; 2]);
}

#[tokio::test(start_paused = true)]
async fn edit_falls_back_to_blocks_on_a_platform_without_edits() {
    let sink = RecordingSink::new();
    let layer = by_paragraph(Format::plain()).with_streaming(Streaming::Edit);
    deliver(layer, &sink, three_paragraphs()).await.unwrap();
    assert_eq!(timeline(&sink), ["0 One.", "100 Two.", "300 Three."]);
}

#[tokio::test(start_paused = true)]
async fn plain_markdown_is_cut_whole_and_unfiltered() {
    let sink = RecordingSink::new();
    let service = ChunkLayer::new(Format::discord()).layer(sink.clone());
    for text in ["word ".repeat(500), "NO_REPLY".into()] {
        service
            .clone()
            .oneshot(Delivery::markdown(chat(), text))
            .await
            .unwrap();
    }
    assert_eq!(kinds(&sink), [PieceKind::Final; 3]);
    assert!(sink.texts()[0].len() > 1_200);
}

#[tokio::test(start_paused = true)]
async fn texts_that_wait_together_share_a_request() {
    let (sink, turn) = (RecordingSink::new(), Turn::new());
    let text = "a\n\nb\n\nc\n\nd\n\ne\n\nf\n\ng";
    let delivery = Delivery::new(chat(), Reply::text(text)).with_turn(turn.clone());
    by_paragraph(Format::line())
        .with_streaming(Streaming::Block)
        .layer(sink.clone())
        .oneshot(delivery)
        .await
        .unwrap();
    let size = |sent: &tower_reply::testing::Record| match sent.outbound.action() {
        Action::Batch(texts) => texts.len(),
        _ => 1,
    };
    assert_eq!(sink.sent().iter().map(size).collect::<Vec<_>>(), [5, 2]);
    assert_eq!(kinds(&sink), [PieceKind::Block, PieceKind::Final]);
    assert_eq!(sink.texts().concat(), "abcdefg");
    assert_eq!(turn.delivered(), text);
}

#[tokio::test(start_paused = true)]
async fn a_named_delivery_has_stable_keys_and_quotes_once() {
    let sink = RecordingSink::new();
    for id in ["7", "7", "8"] {
        let delivery = Delivery::markdown(chat(), "a\n\nb")
            .with_id(id)
            .with_reply_to("q");
        by_paragraph(editable())
            .layer(sink.clone())
            .oneshot(delivery)
            .await
            .unwrap();
    }
    let sent: Vec<_> = sink.sent().into_iter().map(|sent| sent.outbound).collect();
    let keys: Vec<_> = sent.iter().map(|piece| piece.idempotency_key()).collect();
    assert_eq!(keys[..2], keys[2..4]);
    assert!(!keys[..4].contains(&keys[4]));
    assert_eq!((sent[0].reply_to(), sent[1].reply_to()), (Some("q"), None));
}

#[tokio::test(start_paused = true)]
async fn a_failed_piece_stops_the_rest_and_reports_it() {
    let sink = RecordingSink::new().with_failure(2, SendError::rate_limited(ms(3_600_000)));
    let error = deliver(by_paragraph(editable()), &sink, "a\n\nb\n\nc".into())
        .await
        .unwrap_err();
    let undelivered = error.find::<Undelivered>().unwrap();
    let unsent = undelivered.unsent().iter();
    let unsent: Vec<_> = unsent
        .map(|piece| (piece.index(), piece.text().unwrap()))
        .collect();
    assert_eq!(unsent, [(1, "b"), (2, "c")]);
    assert_eq!(
        (undelivered.sent().len(), undelivered.is_complete()),
        (1, true)
    );
    assert_eq!(
        error.find::<SendError>().unwrap().retry_after(),
        Some(ms(3_600_000))
    );
    assert_eq!(sink.attempts().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_failure_does_not_wait_for_a_model_that_is_still_writing() {
    let sink = RecordingSink::new().with_failure(1, send_error(SendErrorKind::ChatGone));
    let script = Script::new().text("secret\n\nb").hang();
    let error = deliver(by_paragraph(editable()), &sink, script)
        .await
        .unwrap_err();
    let undelivered = error.find::<Undelivered>().unwrap();
    assert_eq!(
        (undelivered.unsent().len(), undelivered.is_complete()),
        (2, false)
    );
    assert!(!format!("{error:?} {error:#}").contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_breaks_unseen_sends_nothing() {
    for streaming in MODES {
        let (sink, turn) = (RecordingSink::new(), Turn::new());
        let script = Script::new()
            .event(Event::Note("note".into()))
            .text("a\n\nb")
            .fail("lost");
        let delivery = Delivery::new(chat(), reply(script)).with_turn(turn.clone());
        let service = by_paragraph(editable())
            .with_streaming(streaming)
            .layer(sink.clone());
        assert_eq!(
            service.oneshot(delivery).await.unwrap_err().to_string(),
            "lost"
        );
        assert!(
            sink.attempts().is_empty() && !turn.is_visible(),
            "{streaming:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_breaks_later_sends_what_arrived() {
    let sink = RecordingSink::new();
    let script = Script::new().text("a\n\nb").pause(ms(10)).fail("lost");
    let error = deliver(by_paragraph(editable()), &sink, script)
        .await
        .unwrap_err();
    assert_eq!(error.to_string(), "lost");
    assert_eq!(timeline(&sink), ["0 a", "10 b"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_empties_every_buffer() {
    for streaming in MODES {
        for stale in ["old\n\nold", "NO_RE", "old <thi", "<think>old", "```\nold"] {
            let sink = RecordingSink::new();
            let script = Script::new().text(stale).event(Event::Restart).text("new");
            deliver(
                by_paragraph(editable()).with_streaming(streaming),
                &sink,
                script,
            )
            .await
            .unwrap();
            assert_eq!(timeline(&sink), ["0 new"], "{streaming:?} {stale}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_while_the_sink_is_busy_drops_the_piece_and_its_reservation() {
    let sink = RecordingSink::new().with_latency(ms(100));
    let service = by_paragraph(editable()).layer(ConcurrencyLimit::new(sink.clone(), 1));
    let script = Script::new()
        .pause(ms(20))
        .text("old\n\nold")
        .pause(ms(30))
        .event(Event::Restart);
    let other = |text| Delivery::markdown(Address::new("test", "2"), text);
    let restarting = Delivery::new(chat(), reply(script.pause(ms(1_000)).text("new")));
    responses([
        call_at(0, &service, restarting),
        call_at(10, &service, other("first")),
        call_at(200, &service, other("second")),
    ])
    .await;
    assert_eq!(timeline(&sink), ["10 first", "200 second", "1050 new"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_finishes_the_send_in_flight_and_no_more() {
    let (sink, turn) = (RecordingSink::new().with_latency(ms(100)), Turn::new());
    let script = Script::new().text("a\n\nb\n\nc\n\nd").hang();
    let delivery = Delivery::new(chat(), reply(script)).with_turn(turn.clone());
    let start = Instant::now();
    let call = call_at(0, &by_paragraph(editable()).layer(sink.clone()), delivery);
    sleep(ms(150)).await;
    turn.stop();
    assert_eq!(call.await.unwrap().unwrap().sent().len(), 2);
    assert_eq!(start.elapsed(), ms(200));
    assert_eq!(turn.delivered().trim_end(), "a\n\nb");
}

#[tokio::test(start_paused = true)]
async fn reading_goes_on_during_a_send_up_to_the_cap() {
    let read = Arc::new(AtomicUsize::new(0));
    let counter = read.clone();
    let endless = stream::repeat_with(move || {
        counter.fetch_add(1, Ordering::Relaxed);
        Event::text("word ".repeat(200) + "\n\n")
    });
    let sink = RecordingSink::new().with_latency(ms(1_000));
    let service = ChunkLayer::new(editable())
        .with_read_ahead(10_000)
        .layer(sink);
    let call = call_at(
        0,
        &service,
        Delivery::new(chat(), Reply::new(endless.map(Ok::<_, Error>))),
    );
    sleep(ms(500)).await;
    assert!(
        (10..=14).contains(&read.load(Ordering::Relaxed)),
        "{read:?}"
    );
    call.abort();
}

#[tokio::test(start_paused = true)]
async fn typing_does_not_make_the_turn_visible_but_a_reaction_does() {
    let reaction = Action::Reaction {
        message_id: "1".into(),
        emoji: "👍".into(),
    };
    for (action, visible) in [(Action::Typing, false), (reaction, true)] {
        let turn = Turn::new();
        let delivery = Delivery::action(chat(), action).with_turn(turn.clone());
        ChunkLayer::new(editable())
            .layer(RecordingSink::new())
            .oneshot(delivery)
            .await
            .unwrap();
        assert_eq!(turn.is_visible(), visible);
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_too_small_is_a_clear_error() {
    let layer = ChunkLayer::new(Format::markdown().with_limit(1));
    assert!(layer.validate().is_err());
    let error = deliver(layer, &RecordingSink::new(), "hi".into())
        .await
        .unwrap_err();
    assert!(error.find::<ChunkError>().is_some());
}
