//! The part of the conformance suite about outages: only the platform itself can make a failure final.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::{ServiceBuilder, ServiceExt};
use tower_reply::{
    BoxError, ChunkLayer, DeliverLayer, Inbound, InboxLayer, Outbound,
    channel::rest::Rest,
    inbox::{InboxStore, MemoryInbox},
    message::{Action, SendErrorKind, Text},
};

use crate::{
    conformance::{Platform, Subject, every_action, typed},
    support::{FakeHttp, Reply},
};

const STATUSES: [u16; 16] = [
    200, 202, 302, 307, 400, 401, 403, 404, 405, 407, 408, 409, 413, 429, 502, 503,
];

/// What proxies, API gateways and captive portals answer, each with its status.
pub fn foreign_answers() -> Vec<(u16, Reply)> {
    let under = |status: u16| {
        let pages = [&b"<html>Denied</html>"[..], b"", b"[]", b"{}"];
        let objects = [
            json!({ "message": "Forbidden" }),
            json!({ "error": "forbidden" }),
            json!({ "ok": true }),
            json!({ "ok": false, "error_code": status }),
            json!({ "code": status, "message": "Forbidden" }),
            json!({ "code": 0, "message": "Forbidden", "details": [] }),
            json!({ "error": { "code": status.max(400), "message": "No", "type": "proxy" } }),
        ];
        let pages = pages.map(|page| Reply::bytes(status, page));
        let objects = objects.map(|object| Reply::json(status, object));
        pages.into_iter().chain(objects).map(move |it| (status, it))
    };
    STATUSES.into_iter().flat_map(under).collect()
}

fn text(subject: &Subject) -> Outbound {
    Outbound::new(subject.address.clone(), Action::Text(Text::new("text")))
}

fn refusal<P: Platform>(wanted: SendErrorKind) -> Reply {
    let mut refusals = P::refusals().into_iter();
    refusals.find(|(_, kind, _)| *kind == wanted).unwrap().0
}

pub async fn an_answer_that_is_not_the_platforms_is_an_outage<P: Platform>() {
    let usual = P::connect(FakeHttp::new(P::success));
    let mut actions = every_action(usual.message_id);
    // A lost typing sign is no loss.
    actions.retain(|action| (usual.supports)(action) && *action != Action::Typing);
    for (status, page) in foreign_answers() {
        let is_bare = |body| matches!(&page, Reply::Respond(page) if page.body() == body);
        if status < 300 && P::BARE_SUCCESS.is_some_and(is_bare) {
            continue;
        }
        let always = || {
            let page = page.clone();
            P::connect(FakeHttp::new(move |_| page.clone()))
        };
        let error = always().channel.identify().await.unwrap_err();
        assert!(!error.is_permanent(), "{page:?}: {error}");

        let subject = always();
        let error = subject.sink.clone().oneshot(text(&subject)).await;
        let error = error.expect_err(&format!("{page:?} passed for a success"));
        let may_have_arrived = matches!(status, 200..300 | 408 | 500..);
        assert_eq!(
            typed(&error).is_outcome_unknown(),
            may_have_arrived,
            "{page:?}"
        );
        assert_eq!(subject.channel.refused_credentials(), None, "{page:?}");

        // An upload takes up to three requests, and the proxy may answer any of them.
        for (action, step) in actions.iter().flat_map(|it| [(it, 1), (it, 2), (it, 3)]) {
            let (answer, mut requests) = (page.clone(), 0);
            let http = FakeHttp::new(move |request| {
                requests += 1;
                match requests == step {
                    true => answer.clone(),
                    false => P::success(request),
                }
            });
            let subject = P::connect(http.clone());
            let piece = Outbound::new(subject.address, action.clone());
            let is_outage = match subject.sink.oneshot(piece).await {
                Err(error) => !typed(&error).is_permanent(),
                Ok(_) => false,
            };
            let was_answered = http.requests().len() >= step;
            assert_eq!(is_outage, was_answered, "{action:?}, {step}: {page:?}");
        }
    }
}

pub async fn a_proxy_cannot_ask_for_a_wait_that_outlasts_a_reply<P: Platform>() {
    for status in [403, 429, 503] {
        let page = Reply::bytes(status, "<html>").with_header("retry-after", "999999");
        let subject = P::connect(FakeHttp::new(move |_| page.clone()));
        let error = subject.sink.clone().oneshot(text(&subject)).await;
        let wait = typed(&error.unwrap_err()).retry_after();
        assert_eq!(wait, Some(Duration::from_secs(3_600)));
    }
}

/// Twenty chats write while every request gets `answer` for `outage`. Gives the number of requests
/// in that time, of replies after it, and of dead letters.
async fn through<P: Platform>(answer: Reply, outage: Duration) -> (usize, usize, usize) {
    let mended = Instant::now() + outage;
    let http = FakeHttp::new(move |request| match request.at < mended {
        true => answer.clone(),
        false => P::success(request),
    });
    let (subject, store) = (P::connect(http.clone()), MemoryInbox::default());
    let sink = ServiceBuilder::new()
        .layer(ChunkLayer::new(subject.format))
        .layer(subject.retry)
        .service(subject.sink);
    let bot = ServiceBuilder::new()
        .layer(InboxLayer::new(store.clone(), "bot"))
        .layer(DeliverLayer::new(sink).with_typing(None))
        .service_fn(async |_: Inbound| Ok::<_, BoxError>(tower_reply::Reply::text("pong")));
    for chat in 1..=20 {
        let address = subject.address.clone().with_thread(chat.to_string());
        let message = Inbound::new(address, "ann", "ping").with_id(chat.to_string());
        bot.clone().oneshot(message).await.unwrap();
    }
    sleep(2 * outage + Duration::from_secs(30)).await;
    assert_eq!(subject.channel.refused_credentials(), None);

    let (during, after): (Vec<_>, Vec<_>) =
        http.requests().into_iter().partition(|it| it.at < mended);
    let texts = Vec::from_iter(after.iter().flat_map(P::texts));
    assert!(texts.iter().all(|text| text == "pong"), "{texts:?}");
    let dead_letters = store.dead_letters(0, 100).await.unwrap();
    (during.len(), texts.len(), dead_letters.len())
}

pub async fn replies_outlast_a_proxys_pages<P: Platform>() {
    for status in [200, 302, 400, 401, 403, 404, 407, 413] {
        let page = Reply::bytes(status, "<html>Denied</html>");
        let (_, replies, dead_letters) = through::<P>(page, Duration::from_secs(4)).await;
        assert_eq!((replies, dead_letters), (20, 0), "{status}");
    }
}

pub async fn replies_wait_for_a_revoked_token<P: Platform>() {
    let revoked = refusal::<P>(SendErrorKind::BadCredentials);
    let minute = Duration::from_secs(60);
    let (refused, replies, dead_letters) = through::<P>(revoked.clone(), minute).await;
    assert_eq!((replies, dead_letters), (20, 0));
    assert!(refused <= 30, "{refused} requests with a refused token");

    let subject = P::connect(FakeHttp::new(move |_| revoked.clone()));
    let error = subject.channel.identify().await.unwrap_err();
    assert_eq!(
        subject.channel.refused_credentials(),
        Some(error.to_string())
    );
}

pub async fn a_refusal_of_one_chat_is_final_and_holds_back_no_other<P: Platform>() {
    let gone = refusal::<P>(SendErrorKind::ChatGone);
    assert_eq!(
        through::<P>(gone, Duration::from_secs(4)).await,
        (20, 0, 20)
    );
}

#[tokio::test(start_paused = true)]
async fn a_channel_of_ones_own_gets_the_same_rules_from_rest() {
    let connect = |http| Rest::new(http, "http://127.0.0.1:1", "Bearer", "token", "t").unwrap();
    for (_, page) in foreign_answers() {
        let api = connect(FakeHttp::new(move |_| page.clone()));
        let error = api.get("/").await.unwrap().error(None, "no".into());
        assert!(!error.is_permanent() && api.refusal().is_none());
    }

    let mended = Instant::now() + Duration::from_secs(60);
    let http =
        FakeHttp::new(move |it| Reply::json(if it.at < mended { 401 } else { 200 }, json!({})));
    let api = connect(http.clone());
    loop {
        let error = match api.get("/").await {
            Ok(response) if response.is_success() => break,
            Ok(response) => response.error(Some(response.kind_by_status()), "revoked".into()),
            Err(error) => error,
        };
        assert_eq!(error.kind(), SendErrorKind::BadCredentials);
        assert_eq!(api.refusal().as_deref(), Some("revoked"));
        sleep(Duration::from_millis(10)).await;
    }
    assert_eq!((http.requests().len(), api.refusal()), (31, None));
}
