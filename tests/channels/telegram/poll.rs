use std::{io::ErrorKind, time::Duration};

use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use serde_json::{Value, json};
use tokio::time::timeout;
use tower::{ServiceExt, service_fn};
use tower_reply::{
    BoxError, Inbound,
    channel::{Channel, Intake, ReceiverContext, telegram::Telegram},
    message::{SendError, SendErrorKind},
};

use super::{TOKEN, ok, refusal, telegram, update};
use crate::outages::foreign_answers;
use crate::support::{FakeHttp, Recorder, Reply};

fn updates(ids: &[i64]) -> Reply {
    ok(ids
        .iter()
        .map(|id| update(*id, json!({ "text": "hi" })))
        .collect())
}

/// Answers with `replies`, and then refuses the token, which ends a [`run`].
fn answering(replies: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>) -> FakeHttp {
    let mut replies = replies.into_iter();
    FakeHttp::new(move |_| {
        replies
            .next()
            .unwrap_or_else(|| refusal(401, "Unauthorized", json!({})))
    })
}

/// Polls as under a gateway, where a refused token ends the run at any time. Only polls reach `http`.
async fn run(http: &FakeHttp, bot: impl Into<Intake>) -> SendErrorKind {
    let http = http.clone();
    let only_polls = service_fn(move |request: Request<Full<Bytes>>| {
        let is_poll = request.uri().path().ends_with("/getUpdates");
        let http = match is_poll {
            true => http.clone(),
            false => FakeHttp::new(|_| Reply::Hang),
        };
        http.oneshot(request)
    });
    let telegram = Telegram::new(only_polls, TOKEN).unwrap();
    let telegram = telegram.with_base_url("http://127.0.0.1:1").unwrap();
    let Err(error) = telegram.run(ReceiverContext::new(bot)).await;
    error.downcast::<SendError>().unwrap().kind()
}

fn offsets(http: &FakeHttp) -> Value {
    http.requests_to("/getUpdates")
        .iter()
        .map(|request| request.json()["offset"].clone())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn the_offset_follows_the_latest_update_even_when_ids_start_over() {
    let (http, bot) = (
        answering([updates(&[900, 901]), updates(&[]), updates(&[5])]),
        Recorder::default(),
    );
    assert_eq!(
        run(&http, bot.intake()).await,
        SendErrorKind::BadCredentials
    );
    assert_eq!(offsets(&http), json!([null, 902, null, 6]));
    assert_eq!(
        bot.take()
            .iter()
            .map(|message| message.event_id().unwrap())
            .collect::<Vec<_>>(),
        ["900", "901", "5"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_refused_token_ends_the_listening_only_if_it_has_never_worked() {
    let mistyped = telegram(&answering([]));
    let error = mistyped.listen(Recorder::default().intake()).await;
    assert_eq!(error.kind(), SendErrorKind::BadCredentials);
    assert!(
        mistyped
            .health()
            .problem()
            .unwrap()
            .contains("Unauthorized")
    );

    let revoked = std::iter::repeat_n(refusal(401, "Unauthorized", json!({})), 5);
    let replies = [updates(&[1])].into_iter().chain(revoked);
    let (http, bot) = (
        answering(replies.chain([updates(&[2])])),
        Recorder::default(),
    );
    let listening = telegram(&http).listen(bot.intake());
    timeout(Duration::from_secs(600), listening)
        .await
        .unwrap_err();
    assert_eq!(bot.take().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn no_answer_of_a_proxy_ends_the_listening_or_moves_the_offset() {
    let pages = || foreign_answers().into_iter().map(|(_, page)| page);
    let replies = pages().chain([updates(&[1])]).chain(pages());
    let (http, bot) = (
        answering(replies.chain([updates(&[2])])),
        Recorder::default(),
    );
    run(&http, bot.intake()).await;
    assert_eq!(bot.take().len(), 2);
    let mut offsets = offsets(&http).as_array().unwrap().clone();
    offsets.dedup();
    assert_eq!(offsets, [json!(null), json!(2), json!(3)]);
}

#[tokio::test(start_paused = true)]
async fn an_update_that_the_bot_did_not_take_is_not_acknowledged() {
    let http = answering([updates(&[1, 2]), updates(&[2])]);
    let turn = service_fn(async |message: Inbound| {
        message.turn().acknowledge();
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok::<_, BoxError>(())
    });
    run(&http, Intake::new(turn).with_max_in_flight(1)).await;
    assert_eq!(offsets(&http), json!([null, 2, 3]));
}

#[tokio::test(start_paused = true)]
async fn failures_and_silence_back_off_and_then_it_recovers() {
    let conflict = refusal(
        409,
        "Conflict: terminated by other getUpdates request",
        json!({}),
    );
    let slow_down = refusal(429, "Too Many Requests", json!({ "retry_after": 100 }));
    let http = answering([
        Reply::Fail(ErrorKind::ConnectionReset),
        conflict,
        Reply::Hang,
        slow_down,
        updates(&[1]),
        Reply::Hang,
    ]);
    let (telegram, bot) = (telegram(&http), Recorder::default());
    let mut polling = std::pin::pin!(telegram.listen(bot.intake()));

    timeout(Duration::from_secs(2), &mut polling)
        .await
        .unwrap_err();
    assert!(telegram.health().problem().unwrap().contains("Conflict"));
    timeout(Duration::from_secs(160), &mut polling)
        .await
        .unwrap_err();
    assert_eq!((telegram.health().problem(), bot.take().len()), (None, 1));

    let gaps: Vec<_> = http
        .requests()
        .windows(2)
        .map(|pair| (pair[1].at - pair[0].at).as_secs_f64().round())
        .collect();
    assert_eq!(gaps, [1.0, 2.0, 49.0, 100.0, 0.0]);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_spin_on_a_server_that_answers_at_once() {
    for reply in [updates(&[]), ok(json!([{ "no": "id" }])), ok(json!(true))] {
        let http = answering(std::iter::repeat_n(reply, 1_000));
        timeout(
            Duration::from_millis(9_900),
            telegram(&http).listen(Recorder::default().intake()),
        )
        .await
        .unwrap_err();
        assert_eq!(http.requests().len(), 40);
    }
}

#[tokio::test(start_paused = true)]
async fn a_webhook_in_the_way_is_removed_on_request() {
    let conflict = refusal(
        409,
        "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook",
        json!({}),
    );
    let (http, bot) = (
        answering([conflict, ok(json!(true)), updates(&[1])]),
        Recorder::default(),
    );
    let telegram = telegram(&http).with_replace_webhook(true);
    let listening = telegram.listen(bot.intake());
    timeout(Duration::from_secs(5), listening)
        .await
        .unwrap_err();
    assert!(http.requests()[1].is("/deleteWebhook"));
    assert_eq!(bot.take().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_makes_the_bot_panic_holds_up_no_other() {
    let http = answering([updates(&[1, 2])]);
    let bot = service_fn(|message: Inbound| {
        assert_ne!(message.event_id(), Some("1"));
        async { Ok::<_, BoxError>(()) }
    });
    run(&http, bot).await;
    assert_eq!(offsets(&http), json!([null, 3]));
}

#[tokio::test(start_paused = true)]
async fn an_endless_wait_ends_after_a_day_and_its_reason_takes_one_line() {
    let http = answering([refusal(429, "Too\nMany", json!({ "retry_after": 1e30 }))]);
    let telegram = telegram(&http);
    let mut polling = std::pin::pin!(telegram.listen(Recorder::default().intake()));
    let nearly_a_day = timeout(Duration::from_secs(86_399), &mut polling);
    nearly_a_day.await.unwrap_err();
    assert!(telegram.health().problem().unwrap().contains("Too Many"));
    timeout(Duration::from_secs(2), polling).await.unwrap();
}
