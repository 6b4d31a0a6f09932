//! Dedupe and Debounce together.

use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use serde_json::Value;
use tower::ServiceBuilder;
use tower_reply::{
    BoxError, DebounceLayer, DedupeLayer,
    dedupe::{ClaimStatus, DedupeKey, DedupeStore},
    store::StoreFuture,
};

use crate::support::*;

/// An app with Dedupe above Debounce, and one with Dedupe below it.
fn apps(statuses: &'static [u16]) -> [(Router, Log); 2] {
    let dedupe = || DedupeLayer::default().for_json("/id");
    let debounce = || DebounceLayer::default().for_json("/text", ["/chat"]);
    let (above, below) = (completing(statuses), completing(statuses));
    [
        (above.0.layer(debounce()).layer(dedupe()), above.1),
        (below.0.layer(dedupe()).layer(debounce()), below.1),
    ]
}

fn texts(completed: &Log) -> Vec<String> {
    let text = |body: &String| {
        let body: Value = serde_json::from_str(body).unwrap();
        body["text"].as_str().unwrap().to_owned()
    };
    completed.all().iter().map(text).collect()
}

#[tokio::test(start_paused = true)]
async fn a_text_in_a_running_call_is_handled_by_it_though_its_caller_hangs_up() {
    for delay in [0, 5000] {
        for (app, completed) in apps(&[]) {
            let impatient = async {
                hang_up_after(1000, &app, post("/", message(1, "A"))).await;
                deliver_after(delay, &app, &message(1, "A")).await;
            };
            tokio::join!(impatient, send_after(100, &app, message(2, "B")));
            assert_eq!(texts(&completed), ["A\nB"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_handled_later_if_that_call_fails() {
    for (app, completed) in apps(&[500]) {
        let (a, b) = (message(1, "A"), message(2, "B"));
        let impatient = async {
            hang_up_after(1000, &app, post("/", &*a)).await;
            deliver_after(0, &app, &a).await;
        };
        tokio::join!(impatient, deliver_after(100, &app, &b));
        let mut lines: Vec<_> = texts(&completed)
            .join("\n")
            .lines()
            .map(str::to_owned)
            .collect();
        lines.sort();
        assert_eq!(lines, ["A", "B"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_neither_hides_a_new_message_nor_joins_it() {
    for (new_at, repeat_at) in [(0, 100), (100, 0)] {
        for (app, completed) in apps(&[]) {
            send(&app, message(1, "old")).await;
            let (new, repeat) = tokio::join!(
                send_after(new_at, &app, message(2, "new")),
                send_after(repeat_at, &app, message(1, "old"))
            );
            assert_eq!((new.0, repeat.0), (200, 200));
            assert_eq!(texts(&completed), ["old", "new"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_is_not_merged_with_its_own_repeat() {
    for (app, completed) in apps(&[]) {
        let answers = tokio::join!(
            send(&app, message(1, "A")),
            send_after(100, &app, message(1, "A")),
            send_after(200, &app, message(2, "B"))
        );
        assert_eq!((answers.0.0, answers.1.0, answers.2.0), (200, 200, 200));
        assert_eq!(texts(&completed), ["A\nB"]);
    }
}

#[tokio::test(start_paused = true)]
async fn every_message_of_a_merged_call_is_remembered() {
    for (app, completed) in apps(&[]) {
        tokio::join!(
            send(&app, message(1, "A")),
            send_after(100, &app, message(2, "B"))
        );
        for (id, text) in [(1, "A"), (2, "B")] {
            assert_eq!(send(&app, message(id, text)).await.0, 200);
        }
        assert_eq!(texts(&completed), ["A\nB"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_debounce_does_not_hide_a_burst_from_dedupe() {
    // One that finds nothing in these bodies, one that finds only the sender, and one that finds all.
    for (text, chat) in [
        ("/caption", "/room"),
        ("/caption", "/chat"),
        ("/text", "/chat"),
    ] {
        let (app, completed) = completing(&[]);
        let app = app
            .layer(DedupeLayer::default().for_json("/id"))
            .layer(DebounceLayer::default().for_json(text, [chat]))
            .layer(DebounceLayer::default().for_json("/text", ["/chat"]));
        send(&app, message(1, "old")).await;
        let (new, repeat) = tokio::join!(
            send(&app, message(2, "new")),
            send_after(100, &app, message(1, "old"))
        );
        assert_eq!((new.0, repeat.0), (200, 200));
        assert_eq!(texts(&completed), ["old", "new"], "{text}, {chat}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_message_of_a_burst_is_remembered_under_its_own_url() {
    for is_nested in [false, true] {
        let (app, completed) = completing(&[]);
        let mut app = app.layer(DedupeLayer::default().for_json("/id"));
        if is_nested {
            app = Router::new().nest_service("/hook", app);
        }
        let app = app.layer(DebounceLayer::default().for_request("/text", |_| Some("ann")));
        let a = || call(&app, post("/hook?signature=a", message(1, "A")));
        let b = || call(&app, post("/hook?signature=b", message(2, "B")));
        tokio::join!(a(), b());
        assert_eq!((a().await.0, b().await.0), (200, 200));
        assert_eq!(texts(&completed).join("\n"), "A\nB");
    }
}

/// Grants every claim, and takes a second over the first.
#[derive(Default)]
struct SlowAtFirst(Log);

impl DedupeStore for SlowAtFirst {
    fn claim(&self, _: &DedupeKey, _: u64, _: Duration, _: Duration) -> StoreFuture<ClaimStatus> {
        let wait = if self.0.push("") == 0 { 1000 } else { 0 };
        StoreFuture::new(pause(wait).map(|()| Ok::<_, BoxError>(ClaimStatus::Granted)))
    }

    fn commit(&self, _: &DedupeKey, _: Duration) -> StoreFuture<()> {
        StoreFuture::ready(())
    }

    fn release(&self, _: &DedupeKey, _: u64) -> StoreFuture<()> {
        StoreFuture::ready(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_keeps_its_place_while_dedupe_waits_for_its_store() {
    let (app, started) = echo(&[]);
    let dedupe = DedupeLayer::default().with_store(SlowAtFirst::default());
    let app = app
        .layer(dedupe.for_json("/id"))
        .layer(DebounceLayer::default().for_json("/text", ["/chat"]));
    let (text, photo) = (message(1, "A"), r#"{"chat":7,"id":2,"photo":"a.jpg"}"#);
    tokio::join!(send(&app, &*text), send_after(100, &app, photo));
    assert_eq!(started.all(), [&text, photo]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_hangs_up_while_its_burst_waits_for_a_permit_withdraws_its_text() {
    let (handler, completed) = completing(&[]);
    let layers = ServiceBuilder::new()
        .layer(DedupeLayer::default().for_json("/id"))
        .layer(DebounceLayer::default().for_json("/text", ["/chat"]))
        .concurrency_limit(1);
    let app = Router::new().fallback_service(layers.service(handler));
    let impatient = async {
        hang_up_after(1000, &app, post("/", message(1, "A"))).await;
        deliver_after(5000, &app, &message(1, "A")).await;
    };
    tokio::join!(
        send(&app, r#"{"text":"takes the permit"}"#),
        impatient,
        send_after(100, &app, message(2, "B"))
    );
    assert_eq!(texts(&completed), ["takes the permit", "B", "A"]);
}
