//! What a call used is told once, however it ends.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;
use tower_reply::{Outcome, message::UsageListeners};

use super::{
    chat::{Chat, message},
    *,
};
use crate::support::{ask, hours, logs::Logs, secs};

fn listened(mut prompt: Prompt) -> (Prompt, Arc<Mutex<Vec<Usage>>>) {
    let told = Arc::new(Mutex::new(Vec::new()));
    let list = told.clone();
    UsageListeners::add(&mut prompt, move |usage| list.lock().unwrap().push(*usage));
    (prompt, told)
}

fn counts(input: u64, output: u64) -> Value {
    json!({ "choices": [], "usage": { "prompt_tokens": input, "completion_tokens": output } })
}

#[tokio::test(start_paused = true)]
async fn a_stopped_turn_counts_in_the_sessions_totals() {
    let start = json!({ "type": "message_start", "message": { "usage": { "input_tokens": 900 } } });
    for (events, tokens) in [
        (
            [vec![start.clone()], text_block(0, &"word".repeat(50))].concat(),
            "900 in / 50 out",
        ),
        (vec![start], "900 in / 0 out"),
    ] {
        let chat = Chat::new(anthropic(&Server::always(
            Canned::stream(events).pause(hours(1)),
        )));
        let turn = tokio::spawn(chat.bot.clone().oneshot(message("hi")));
        sleep(secs(5)).await;
        chat.say("/stop").await;
        assert_eq!(turn.await.unwrap().unwrap(), Outcome::Cancelled);
        let status = chat.say("/status").await.concat();
        assert!(status.contains(tokens), "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_reply_is_estimated_where_the_server_counts_only_at_the_end() {
    let server = Server::always(Canned::stream([content("12345678")]).pause(hours(1)));
    let (prompt, told) = listened(Prompt::user("x".repeat(400)));
    timeout(secs(1), ask(&openai(&server), prompt))
        .await
        .unwrap_err();
    let [usage] = told.lock().unwrap()[..] else {
        panic!("{told:?}")
    };
    assert_eq!(
        (usage.input_tokens, usage.output_tokens, usage.is_estimate),
        (100, 2, true)
    );
}

#[tokio::test]
async fn only_usage_that_no_event_carried_goes_to_the_listeners() {
    let whole =
        json!({ "choices": [{ "message": { "content": "ok" } }], "usage": counts(7, 1)["usage"] });
    for (response, events_read, expected) in [
        (
            Canned::stream([content("ok"), finish("stop"), counts(7, 1)]),
            9,
            vec![],
        ),
        (
            Canned::stream([finish("stop"), counts(7, 1)]),
            9,
            vec![Usage::new(7, 1)],
        ),
        (Canned::new(200, whole), 2, vec![Usage::new(7, 1)]),
        (Canned::new(503, ""), 9, vec![]),
        (Canned::new(200, "<html>"), 9, vec![]),
    ] {
        let (prompt, told) = listened(Prompt::user("hi"));
        if let Ok(reply) = openai(&Server::always(response)).oneshot(prompt).await {
            reply.take(events_read).count().await;
        }
        assert_eq!(*told.lock().unwrap(), expected);
    }
}

#[tokio::test]
async fn the_span_of_a_call_has_opentelemetrys_field_names() {
    let logs = Logs::capture();
    let server = Server::always(Canned::stream([
        content("ok"),
        finish("stop"),
        counts(7, 1),
    ]));
    ask(&openai(&server), Prompt::user("private"))
        .await
        .unwrap();
    let text = logs.text();
    for field in [
        "gen_ai.operation.name=\"chat\"",
        "gen_ai.provider.name=\"openai\"",
        "gen_ai.request.model=\"m\"",
        "gen_ai.response.finish_reasons=\"stop\"",
        "gen_ai.usage.input_tokens=7",
        "gen_ai.usage.output_tokens=1",
        "gen_ai.usage.cache_read.input_tokens=0",
    ] {
        assert!(
            text.contains(field) && !text.contains("private"),
            "{field} in {text}"
        );
    }
}

#[tokio::test]
async fn the_span_names_an_error_before_the_reply_or_within_it() {
    for response in [
        Canned::new(503, ""),
        Canned::stream([content("par"), json!({ "error": { "code": 503 } })]),
    ] {
        let logs = Logs::capture();
        ask(&openai(&Server::always(response)), Prompt::user("hi"))
            .await
            .unwrap_err();
        assert!(
            logs.text().contains("error.type=overloaded"),
            "{}",
            logs.text()
        );
    }
}
