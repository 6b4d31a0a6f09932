//! `Reply::map_text`.

use futures::{StreamExt, TryStreamExt};
use proptest::prelude::*;
use tower::{Layer, ServiceExt};
use tower_reply::{
    FailoverLayer, Prompt, Reply,
    failover::Profile,
    message::{ErrorClass, Event},
    testing::{Script, ScriptedModel},
};

use crate::support::*;

fn redact(line: &str) -> String {
    line.replace("4111 1111", "#")
}

fn reasoning(text: &str) -> Event {
    Event::Reasoning(text.into())
}

async fn mapped<F>(events: Vec<Event>, map: F) -> Vec<Event>
where
    F: FnMut(&str) -> String + Clone + Send + 'static,
{
    let reply = Reply::from_events(events).map_text(map);
    reply.try_collect().await.unwrap()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_result_does_not_depend_on_the_deltas(
        text in "(4111 1111|4111| |\n|\r\n|é|x){0,30}",
        size in 1..12_usize,
    ) {
        let script = Script::new().tokens(&text, size);
        let mapped = paused_runtime().block_on(reply(script).map_text(redact).into_text());
        prop_assert_eq!(mapped.unwrap(), redact(&text));
    }
}

#[tokio::test]
async fn reasoning_is_mapped_too_and_stays_before_the_answer() {
    let events = vec![reasoning("4111 "), reasoning("1111"), Event::text("No.\n")];
    let expected = [reasoning("#"), Event::text("No.\n")];
    assert_eq!(mapped(events, redact).await, expected);
}

#[tokio::test]
async fn an_event_inside_a_line_does_not_split_it() {
    let events = vec![Event::text("4111 "), usage(1, 1), Event::text("1111")];
    assert_eq!(
        mapped(events, redact).await,
        [usage(1, 1), Event::text("#")]
    );
}

#[tokio::test]
async fn a_part_and_a_restart_start_afresh() {
    let mut number = 0;
    let numbered = move |line: &str| {
        number += 1;
        format!("{number} {line}")
    };
    let (end, restart) = (Event::EndOfPart, Event::Restart);
    let [a, b, c] = ["a\nb", "c\nlost", "d"].map(Event::text);
    let events = mapped(vec![a, end.clone(), b, restart.clone(), c], numbered).await;
    let [a, b, c, d] = ["1 a\n", "2 b", "1 c\n", "1 d"].map(Event::text);
    assert_eq!(events, [a, b, end, c, restart, d]);
}

#[tokio::test(start_paused = true)]
async fn half_a_secret_does_not_leak_when_the_reply_breaks() {
    let script = Script::new().text("ok\n4111 11").fail("lost");
    let items: Vec<_> = reply(script).map_text(redact).collect().await;
    assert!(matches!(&items[..], [Ok(Event::Text(text)), Err(_)] if text == "ok\n"));
}

#[tokio::test(start_paused = true)]
async fn failover_still_starts_over_below_it() {
    let breaks = Script::new().text("old\nold");
    let model = ScriptedModel::new([breaks.fail(llm_error(ErrorClass::Overloaded)), "new".into()]);
    let failover = FailoverLayer::new(["a", "b"].map(|id| Profile::api_key(id, "key")));
    let reply = failover.layer(model).oneshot(Prompt::user("hi")).await;
    let text = reply.unwrap().map_text(str::to_uppercase).into_text().await;
    assert_eq!(text.unwrap(), "NEW");
}

#[tokio::test]
async fn an_endless_line_is_an_error() {
    let endless = Reply::from_events(std::iter::repeat(Event::text("x".repeat(1_000))));
    let error = endless.map_text(redact).into_text().await.unwrap_err();
    assert!(error.to_string().contains("longer than 1 MiB"), "{error}");
}
