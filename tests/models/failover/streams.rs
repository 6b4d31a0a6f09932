//! Replies that break after they have begun.

use futures::{StreamExt, stream};
use tokio::time::{advance, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    BoxError, Prompt, Reply, Turn,
    failover::{Exhausted, FailoverLayer},
    message::{Attempt, BoxLlm, CredentialKind, ErrorClass, Event, LlmError},
};

use super::{Upstream, all_ready, keys, model, status, two_models};
use crate::support::{ask, class, events, hi, mins, secs};

/// The profile `good` answers, `down` fails at once, `slow` stalls, `pensive` breaks off in its
/// reasoning, and any other in its answer.
fn breaking(layer: &FailoverLayer) -> BoxLlm {
    BoxLlm::new(layer.layer(service_fn(|prompt: Prompt| async move {
        let fault = || LlmError::new(ErrorClass::Overloaded, "cut");
        let begun = stream::iter([Ok(Event::text("par"))]);
        match prompt.target().unwrap().profile() {
            "good" => Ok(Reply::text("whole")),
            "down" => Err(fault()),
            "pensive" => Ok(Reply::new(stream::iter([
                Ok(Event::Reasoning("hm".into())),
                Err(fault()),
            ]))),
            "slow" => Ok(Reply::new(begun.chain(stream::pending()))),
            _ => Ok(Reply::new(begun.chain(stream::iter([Err(fault())])))),
        }
    })))
}

#[tokio::test(start_paused = true)]
async fn an_unseen_reply_starts_over_on_the_next_target() {
    let layer = keys(&["a", "good"]);
    let (events, error) = events(&breaking(&layer), hi()).await;
    let [
        Event::Model(first),
        _,
        Event::Restart,
        Event::Model(second),
        text,
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert!(error.is_none() && first.failed.is_empty() && *text == Event::text("whole"));
    assert_eq!(
        second.failed,
        [Attempt::new(model("large"), "a", ErrorClass::Overloaded)]
    );
    assert_eq!(status(&layer).time_left, Some(mins(1)));
}

/// Reads a reply as code does that knows only `Event::Text`.
async fn only_text(mut reply: Reply) -> (String, Option<ErrorClass>) {
    let mut text = String::new();
    while let Some(item) = reply.next().await {
        match item {
            Ok(Event::Text(delta)) => text += &delta,
            Ok(other) => assert_ne!(other, Event::Restart),
            Err(error) => return (text, Some(class(&error))),
        }
    }
    (text, None)
}

async fn reply_of(profiles: &[&str]) -> Reply {
    breaking(&keys(profiles)).oneshot(hi()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_ignores_restarts_gets_one_answer_or_an_error() {
    let cut = ("par".to_owned(), Some(ErrorClass::Overloaded));
    assert_eq!(only_text(reply_of(&["a", "good"]).await).await, cut);
    let whole = ("whole".to_owned(), None);
    assert_eq!(only_text(reply_of(&["pensive", "good"]).await).await, whole);
}

#[tokio::test(start_paused = true)]
async fn a_layer_in_between_gets_restarts_only_if_it_wraps_the_reply() {
    let rebuilt = Reply::new(reply_of(&["a", "good"]).await);
    assert!(rebuilt.into_text().await.is_err());
    let wrapped = reply_of(&["a", "good"]).await.wrap(|events| events);
    assert_eq!(wrapped.into_text().await.unwrap(), "whole");
    let wrapped = reply_of(&["a", "good"]).await.wrap(|events| events);
    assert_eq!(only_text(wrapped).await.0, "par");
}

#[tokio::test(start_paused = true)]
async fn what_was_read_before_accepting_restarts_is_not_taken_back() {
    let mut reply = reply_of(&["a", "good"]).await;
    while reply.next().await.unwrap().unwrap() != Event::text("par") {}
    assert!(reply.into_text().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_failover_below_another_restarts_only_for_a_reader_that_accepts_it() {
    let nested = || {
        keys(&["outer"])
            .layer(breaking(&keys(&["a", "good"])))
            .oneshot(hi())
    };
    assert_eq!(nested().await.unwrap().into_text().await.unwrap(), "whole");
    assert_eq!(only_text(nested().await.unwrap()).await.0, "par");
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_chat_has_seen_is_never_repeated() {
    let (layer, turn) = (keys(&["a", "good"]), Turn::new());
    turn.mark_visible();
    let (events, error) = events(&breaking(&layer), hi().with_turn(turn)).await;
    assert_eq!(
        (&events[1..], class(&error.unwrap())),
        (&[Event::text("par")][..], ErrorClass::Overloaded)
    );
    let attempts: Vec<_> = layer
        .handle()
        .snapshot()
        .iter()
        .map(|status| (status.attempts, status.step))
        .collect();
    assert_eq!(attempts, [(1, 1), (0, 0)]);
}

#[tokio::test(start_paused = true)]
async fn with_no_other_target_the_part_that_arrived_is_kept() {
    let (events, error) = events(&breaking(&keys(&["a"])), hi()).await;
    assert!(error.is_some() && !events.contains(&Event::Restart));
}

#[tokio::test(start_paused = true)]
async fn a_restart_that_finds_nothing_lists_every_attempt() {
    let error = ask(&breaking(&keys(&["a", "b", "down"])), hi())
        .await
        .unwrap_err();
    assert_eq!(error.find::<Exhausted>().unwrap().attempts().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn when_the_last_target_breaks_too_the_error_lists_every_attempt() {
    let error = ask(&breaking(&keys(&["down", "a", "b"])), hi())
        .await
        .unwrap_err();
    let exhausted = error.find::<Exhausted>().unwrap();
    assert_eq!(
        (exhausted.attempts().len(), exhausted.soonest_recovery()),
        (3, Some(mins(1)))
    );
    assert_eq!(class(&error), ErrorClass::Overloaded);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_always_breaks_climbs_the_ladder() {
    let layer = keys(&["a"]);
    for step in [1, 5, 25] {
        ask(&breaking(&layer), hi()).await.unwrap_err();
        ask(&breaking(&layer), hi()).await.unwrap_err();
        assert_eq!(status(&layer).time_left, Some(mins(step)));
        advance(mins(step)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_a_stalled_stream() {
    let (layer, turn) = (keys(&["slow", "good"]), Turn::new());
    let answer = tokio::spawn(ask(&breaking(&layer), hi().with_turn(turn.clone())));
    sleep(secs(1)).await;
    turn.stop();
    assert_eq!(
        class(&answer.await.unwrap().unwrap_err()),
        ErrorClass::Cancelled
    );
    assert!(all_ready(&layer));
}

#[tokio::test(start_paused = true)]
async fn the_answerer_says_how_the_prompt_came_there() {
    let upstream = Upstream::new();
    upstream.fail("large", ErrorClass::RateLimit);
    let llm = upstream.under(&two_models(&["a"]));
    for failed in [1, 0] {
        let Event::Model(answerer) = events(&llm, hi()).await.0.remove(0) else {
            panic!()
        };
        assert_eq!(
            (answerer.model, answerer.fallback_from),
            (model("small"), Some(model("large")))
        );
        assert_eq!(answerer.profile, Some(("a".into(), CredentialKind::ApiKey)));
        assert_eq!(answerer.failed.len(), failed);
    }
}

#[tokio::test]
async fn a_service_that_chooses_silence_stays_silent() {
    let llm = keys(&["a", "b"]).layer(service_fn(|_| async { Ok::<_, BoxError>(Reply::empty()) }));
    assert_eq!(llm.oneshot(hi()).await.unwrap().count().await, 0);
}
