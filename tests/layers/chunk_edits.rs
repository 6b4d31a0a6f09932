//! `ChunkLayer`: growing a message by edits.

use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    ChannelSink, ChunkLayer, Delivery, Error, HumanDelayLayer, Receipt, Receipts, Turn,
    chunk::{Streaming, Undelivered},
    markup::Format,
    message::{Event, PieceKind, SendError, SendErrorKind},
    testing::{RecordingSink, Script},
};

use crate::support::*;

fn edit(
    limit: usize,
    sink: impl ChannelSink,
    script: Script,
    turn: &Turn,
) -> impl Future<Output = Result<Receipts, Error>> + 'static {
    let format = Format::markdown().with_limit(limit).with_edits(ms(1_000));
    let service = ChunkLayer::new(format)
        .with_streaming(Streaming::Edit)
        .layer(sink);
    service.oneshot(Delivery::new(chat(), reply(script)).with_turn(turn.clone()))
}

/// A word every `gap` milliseconds.
fn words(text: &str, gap: u64) -> Script {
    let words = text.split_inclusive(' ');
    words.fold(Script::new(), |script, word| {
        script.text(word).pause(ms(gap))
    })
}

#[tokio::test(start_paused = true)]
async fn one_message_grows_at_the_platforms_pace() {
    let (sink, turn) = (RecordingSink::new(), Turn::new());
    let receipts = edit(100, sink.clone(), words("a b c d e f g h", 300), &turn).await;
    assert_eq!(receipts.unwrap().sent().len(), 1);
    assert_eq!(
        timeline(&sink),
        [
            "0 a",
            "1000 a b c d",
            "2000 a b c d e f g",
            "3000 a b c d e f g h"
        ]
    );
    assert_eq!(sink.texts(), ["a b c d e f g h"]);
    assert_eq!(turn.delivered(), "a b c d e f g h");
}

#[tokio::test(start_paused = true)]
async fn a_quiet_model_causes_no_edit_and_no_delay() {
    let (sink, start) = (RecordingSink::new(), Instant::now());
    let script = Script::new()
        .text("a")
        .pause(ms(3_500))
        .text(" b")
        .pause(ms(200));
    edit(100, sink.clone(), script, &Turn::new()).await.unwrap();
    assert_eq!(timeline(&sink), ["0 a", "3500 a b"]);
    assert_eq!(start.elapsed(), ms(3_700));
}

#[tokio::test(start_paused = true)]
async fn a_new_message_starts_at_the_limit_without_a_human_pause() {
    let (sink, turn) = (RecordingSink::new(), Turn::new());
    let text = (0..60)
        .map(|word| format!("w{word:02}"))
        .collect::<Vec<_>>()
        .join(" ");
    let delayed = HumanDelayLayer::custom(ms(60_000), None).layer(sink.clone());
    edit(40, delayed, words(&text, 400), &turn).await.unwrap();
    assert_eq!(sink.texts().join(" "), text);
    assert_eq!(turn.delivered(), text);
    let sent = sink.attempts();
    assert!(
        sent.iter()
            .all(|sent| sent.outbound.text().unwrap().len() <= 40)
    );
    assert!(
        sent.windows(2)
            .all(|pair| pair[1].at - pair[0].at >= ms(1_000))
    );
    assert!(sent.last().unwrap().at < ms(60_000));
}

#[tokio::test(start_paused = true)]
async fn every_step_of_an_open_fence_is_valid_markup() {
    let sink = RecordingSink::new();
    let layer = ChunkLayer::new(Format::telegram()).with_streaming(Streaming::Edit);
    let delivery = Delivery::new(chat(), reply(words("```js\nif (a < b) c();\n```", 1_100)));
    layer.layer(sink.clone()).oneshot(delivery).await.unwrap();
    assert!(sink.attempts().len() > 3);
    for step in timeline(&sink) {
        assert!(step.contains("<pre>") && step.ends_with("</pre>"), "{step}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limited_edit_is_skipped_and_its_wait_is_kept() {
    let sink = RecordingSink::new().with_failure(2, SendError::rate_limited(ms(5_000)));
    edit(100, sink.clone(), words("a b c d", 700), &Turn::new())
        .await
        .unwrap();
    assert_eq!(timeline(&sink), ["0 a", "1000 a b", "6000 a b c d"]);
}

#[tokio::test(start_paused = true)]
async fn the_text_arrives_even_where_edits_are_refused() {
    for kind in [SendErrorKind::Rejected, SendErrorKind::Unsupported] {
        let sink = RecordingSink::new().with_failure(2, send_error(kind));
        let (sink, turn) = (sink.with_failure(3, send_error(kind)), Turn::new());
        edit(100, sink.clone(), words("a b c d e", 700), &turn)
            .await
            .unwrap();
        assert_eq!(sink.texts(), ["a", "a b c d e"]);
        assert_eq!(turn.delivered(), "a b c d e");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_without_ids_gets_the_whole_text() {
    let sink = RecordingSink::new();
    let recorder = sink.clone();
    let anonymous = service_fn(move |piece| {
        let call = recorder.clone().oneshot(piece);
        async { call.await.map(|_| Receipt::default()) }
    });
    edit(100, anonymous, words("a b c", 1_100), &Turn::new())
        .await
        .unwrap();
    assert_eq!(timeline(&sink), ["0 a", "3300 a b c"]);
}

#[tokio::test(start_paused = true)]
async fn what_is_unsent_completes_the_draft() {
    let cases = [
        (1, (PieceKind::Final, "a")),
        (2, (PieceKind::Edit, "a b")),
        (3, (PieceKind::Edit, "a b c")),
    ];
    for (request, expected) in cases {
        let sink =
            RecordingSink::new().with_failure(request, SendError::rate_limited(ms(3_600_000)));
        let script = words("a b ", 700).text("c");
        let error = edit(100, sink, script, &Turn::new()).await.unwrap_err();
        let [unsent] = error.find::<Undelivered>().unwrap().unsent() else {
            panic!("{error:?}");
        };
        assert_eq!((unsent.kind(), unsent.text().unwrap()), expected);
        assert_eq!(unsent.index(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_or_dropped_draft_counts_as_delivered() {
    let script = || words("a b c", 700).hang();
    let turn = Turn::new();
    let call = tokio::spawn(edit(100, RecordingSink::new(), script(), &turn));
    sleep(ms(1_500)).await;
    turn.stop();
    call.await.unwrap().unwrap();
    assert_eq!(turn.delivered().trim_end(), "a b");

    let turn = Turn::new();
    let call = edit(100, RecordingSink::new(), script(), &turn);
    timeout(ms(1_500), call).await.unwrap_err();
    assert_eq!(turn.delivered().trim_end(), "a b");
}

#[tokio::test(start_paused = true)]
async fn a_note_goes_before_the_draft() {
    let sink = RecordingSink::new();
    let script = Script::new()
        .event(Event::Note("note".into()))
        .pause(ms(50));
    let script = script.text("a").pause(ms(1_500)).text(" b");
    edit(100, sink.clone(), script, &Turn::new()).await.unwrap();
    assert_eq!(timeline(&sink), ["50 note", "1050 a", "2050 a b"]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_may_have_arrived_is_undone_at_the_cut() {
    let sink = RecordingSink::new().with_failure(2, send_error(SendErrorKind::Timeout));
    let script = Script::new().text("One.").pause(ms(1_000)).text("\n\nTwo");
    let script = script.pause(ms(500)).text(" and three.");
    edit(16, sink.clone(), script, &Turn::new()).await.unwrap();
    assert_eq!(
        timeline(&sink),
        [
            "0 One.",
            "1000 One.\n\nTwo",
            "2000 One.",
            "3000 Two and three."
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_skipped_edit_is_made_up_for_while_the_model_is_quiet() {
    let sink = RecordingSink::new().with_failure(2, SendError::rate_limited(ms(2_000)));
    let script = words("a b", 700).pause(ms(60_000));
    edit(100, sink.clone(), script, &Turn::new()).await.unwrap();
    assert_eq!(timeline(&sink), ["0 a", "1000 a b", "3000 a b"]);
}

#[tokio::test(start_paused = true)]
async fn no_message_begins_with_markup_alone() {
    for (start, rest, shown) in [
        ("&nb", "sp;", &[][..]),
        (
            "```js\n",
            "a",
            &["100 <pre><code class=\"language-js\">a</code></pre>"],
        ),
        ("**", "a**", &["100 <b>a</b>"]),
        ("👍", "", &["0 👍"]),
    ] {
        let sink = RecordingSink::new();
        let script = Script::new().text(start).pause(ms(100)).text(rest);
        let delivery = Delivery::new(chat(), reply(script.pause(ms(5_000))));
        let layer = ChunkLayer::new(Format::telegram()).with_streaming(Streaming::Edit);
        layer.layer(sink.clone()).oneshot(delivery).await.unwrap();
        assert_eq!(timeline(&sink), shown);
    }
}

#[tokio::test(start_paused = true)]
async fn text_that_shows_nothing_yet_leaves_the_turn_safe_to_redeliver() {
    for start in ["\u{200B}", "```"] {
        let (sink, turn) = (RecordingSink::new(), Turn::new());
        let script = Script::new().text(start).pause(ms(100)).fail("lost");
        edit(100, sink.clone(), script, &turn).await.unwrap_err();
        assert!(sink.attempts().is_empty() && !turn.is_visible(), "{start}");
    }
}

#[tokio::test(start_paused = true)]
async fn on_slack_a_japanese_answer_grows_in_messages_of_at_most_4000_bytes() {
    let (sink, sentences) = (RecordingSink::new(), "これは文です。".repeat(10));
    let script = (0..43).fold(Script::new(), |script, _| {
        script.text(sentences.as_str()).pause(ms(1_300))
    });
    let layer = ChunkLayer::new(Format::slack()).with_streaming(Streaming::Edit);
    let delivery = Delivery::new(chat(), reply(script));
    layer.layer(sink.clone()).oneshot(delivery).await.unwrap();

    assert_eq!(sink.texts().concat(), sentences.repeat(43));
    let requests = sink.attempts();
    let bytes = requests.iter().map(|it| it.outbound.text().unwrap().len());
    assert!(bytes.max() <= Some(4_000));
    // No draft stands still while the model writes.
    let waits = requests.windows(2).map(|pair| pair[1].at - pair[0].at);
    assert!(waits.max() <= Some(ms(10_000)));
}
