//! The warning about requests that lack what a layer looks for.

use axum::{Router, body::Body};
use http::Request;
use tower_reply::{DebounceLayer, DedupeLayer, DirectiveLayer};

use crate::{logs::Logs, support::*};

fn handler() -> Router {
    Router::new().fallback(async || ())
}

fn warnings(logs: &Logs) -> Vec<String> {
    let text = logs.text();
    let warnings = text.lines().filter(|line| line.contains("WARN"));
    warnings.map(str::to_owned).collect()
}

#[tokio::test(start_paused = true)]
async fn there_is_one_and_it_names_the_field() {
    let (form, json) = ("id=1&text=private", &*message(1, "private"));
    let dedupe = DedupeLayer::default;
    for (app, body, field) in [
        (handler().layer(dedupe().for_json("/id")), form, "`/id`"),
        (handler().layer(dedupe().for_json("/idd")), json, "`/idd`"),
        (handler().layer(dedupe().for_form("id")), json, "`id`"),
        (handler().layer(dedupe().for_header("x-id")), json, "`x-id`"),
        (
            handler().layer(DebounceLayer::default().for_json("/text", ["/caht"])),
            json,
            "`/caht`",
        ),
        (
            handler().layer(DirectiveLayer::default().for_json("/txet")),
            json,
            "`/txet`",
        ),
    ] {
        let logs = Logs::capture();
        for _ in 0..200 {
            send(&app, body).await;
        }
        let [warning] = &warnings(&logs)[..] else {
            panic!("{}", logs.text());
        };
        assert!(
            warning.contains(field) && !warning.contains("private"),
            "{warning}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn health_checks_and_some_pings_among_the_events_cause_none() {
    let app = handler().layer(DedupeLayer::default().for_json("/id"));
    let logs = Logs::capture();
    for id in 0..20 {
        for _ in 0..10 {
            call(&app, Request::new(Body::empty())).await;
        }
        send(&app, message(id, "hi")).await;
        for _ in 0..10 {
            send(&app, "ping").await;
        }
    }
    assert_eq!(warnings(&logs), [""; 0]);
}
