//! `HumanDelayLayer`.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, limit::ConcurrencyLimit};
use tower_reply::{
    Address, Delivery, HumanDelayLayer, Outbound, Reply, Turn,
    human_delay::Paced,
    markup::Format,
    message::{Action, Cancelled, Event, PieceKind, Text},
    testing::RecordingSink,
};

use crate::support::*;

fn piece(chat: &str, kind: PieceKind, index: usize) -> Outbound {
    let text = Text::new(format!("{chat}{index}"));
    Outbound::new(Address::new("test", chat), Action::Text(text)).with_position(kind, index)
}

fn one_second() -> HumanDelayLayer {
    HumanDelayLayer::custom(ms(1_000), ms(1_000))
}

async fn waits(layer: HumanDelayLayer) -> Vec<Duration> {
    let (service, mut waits) = (layer.with_seed(1).layer(RecordingSink::new()), Vec::new());
    for _ in 0..1_000 {
        let start = Instant::now();
        service
            .clone()
            .oneshot(piece("a", PieceKind::Block, 1))
            .await
            .unwrap();
        waits.push(start.elapsed());
    }
    waits
}

#[tokio::test(start_paused = true)]
async fn each_mode_is_uniform_within_its_bounds() {
    let cases = [
        (HumanDelayLayer::off(), 0, 0),
        (HumanDelayLayer::natural(), 800, 2_500),
        (HumanDelayLayer::custom(ms(2_000), None), 2_000, 2_500),
        (HumanDelayLayer::custom(None, ms(900)), 800, 900),
        (HumanDelayLayer::custom(ms(300), ms(100)), 300, 300),
        (HumanDelayLayer::custom(ms(3_000), None), 3_000, 3_000),
    ];
    for (layer, min, max) in cases {
        let mut waits = waits(layer).await;
        waits.sort();
        assert!(waits[0] >= ms(min) && waits[999] <= ms(max));
        for (rank, quarter) in [(0, 0), (250, 1), (500, 2), (750, 3), (999, 4)] {
            let even = ms(min + (max - min) * quarter / 4);
            assert!(
                waits[rank].abs_diff(even) <= ms((max - min) / 20),
                "{min} to {max}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_seed_repeats_the_waits() {
    assert_eq!(
        waits(HumanDelayLayer::natural()).await,
        waits(HumanDelayLayer::natural()).await
    );
}

#[tokio::test(start_paused = true)]
async fn it_waits_only_between_blocks() {
    let sink = RecordingSink::new();
    let service = by_paragraph(Format::plain()).layer(one_second().layer(sink.clone()));
    let reply = Reply::from_events([Event::Note("note".into()), Event::text("a\n\nb\n\nc\n\nd")]);
    service.oneshot(Delivery::new(chat(), reply)).await.unwrap();
    assert_eq!(
        timeline(&sink),
        ["0 note", "0 a", "1000 b", "2000 c", "2000 d"]
    );
}

#[tokio::test(start_paused = true)]
async fn order_is_kept_and_no_other_chat_waits_even_under_a_limit() {
    let sink = RecordingSink::new();
    let service = one_second().layer(ConcurrencyLimit::new(sink.clone(), 1));
    let calls = [
        (0, piece("a", PieceKind::Block, 1)),
        (1, piece("a", PieceKind::Tool, 2)),
        (2, piece("a", PieceKind::Final, 3)),
        (3, piece("b", PieceKind::Tool, 1)),
        (4, piece("a", PieceKind::Edit, 0)),
    ];
    play(&service, calls).await;
    assert_eq!(
        timeline(&sink),
        ["3 b1", "4 a0", "1000 a1", "1000 a2", "1000 a3"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_the_wait_and_frees_the_chat() {
    let (sink, turn) = (RecordingSink::new(), Turn::new());
    let service = one_second().layer(sink.clone());
    let stopped = call_at(
        0,
        &service,
        piece("a", PieceKind::Block, 1).with_turn(turn.clone()),
    );
    let next = call_at(1, &service, piece("a", PieceKind::Final, 0));
    sleep(ms(300)).await;
    turn.stop();
    assert!(
        stopped
            .await
            .unwrap()
            .unwrap_err()
            .find::<Cancelled>()
            .is_some()
    );
    responses([next]).await;
    assert_eq!(timeline(&sink), ["300 a0"]);
}

/// A request that is not `Clone`: a room, and the number of a line in it.
struct Line(Option<&'static str>, u32);

impl Paced for Line {
    fn wants_pause(&self) -> bool {
        self.1 % 2 == 1
    }

    fn chat(&self) -> Option<Address> {
        self.0.map(|room| Address::new("game", room))
    }
}

#[tokio::test(start_paused = true)]
async fn a_type_of_the_users_own_is_paused_and_kept_in_order() {
    let started = Instant::now();
    let service = one_second().layer(tower::service_fn(move |_: Line| {
        std::future::ready(Ok::<_, tower_reply::Error>(started.elapsed()))
    }));
    let calls = [
        (0, Line(Some("a"), 1)),
        (1, Line(Some("a"), 2)),
        (2, Line(Some("b"), 0)),
        (3, Line(None, 1)),
        (4, Line(None, 2)),
    ];
    assert_eq!(
        play(&service, calls).await,
        [1_000, 1_000, 2, 1_003, 4].map(ms)
    );
}
