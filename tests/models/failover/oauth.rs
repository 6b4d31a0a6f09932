use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use futures::future::try_join_all;
use tokio::time::{Instant, advance, sleep, timeout};
use tower::service_fn;
use tower_reply::{
    BoxError,
    failover::{FailoverLayer, Grant, InvalidGrant, OAuth, Profile, ProfileState, RefreshToken},
    message::ErrorClass,
};

use super::{Upstream, all_ready, model, status, store::Remote};
use crate::support::{ask, hi, hours, logs::Logs, mins, refusal, secs, shown};

/// An authorisation server whose refresh tokens work once each. `refresh-0` gives `access-1`.
#[derive(Clone, Default)]
struct Issuer(Arc<Mutex<IssuerState>>);

#[derive(Default)]
struct IssuerState {
    issued: u32,
    requests: u32,
    latency: Duration,
    is_down: bool,
}

impl Issuer {
    fn slow(latency: Duration) -> Self {
        Self(Arc::new(Mutex::new(IssuerState {
            latency,
            ..IssuerState::default()
        })))
    }

    fn set_down(&self, is_down: bool) {
        self.0.lock().unwrap().is_down = is_down;
    }

    fn requests(&self) -> u32 {
        self.0.lock().unwrap().requests
    }

    fn login(&self, refresh_token: &str) -> OAuth {
        let state = self.0.clone();
        let refresher = service_fn(move |token: RefreshToken| {
            let mut state = state.lock().unwrap();
            state.requests += 1;
            let answer: Result<_, BoxError> = if state.is_down {
                Err(format!("cannot post {}", token.expose()).into())
            } else if token.expose() == format!("refresh-{}", state.issued) {
                state.issued += 1;
                let grant = Grant::new(format!("access-{}", state.issued));
                Ok(grant.with_refresh_token(format!("refresh-{}", state.issued)))
            } else {
                Err(InvalidGrant::default().into())
            };
            let delay = sleep(state.latency);
            async move {
                delay.await;
                answer
            }
        });
        OAuth::new(refresh_token, refresher)
    }

    fn layer(&self) -> FailoverLayer {
        alone(self.login("refresh-0"))
    }
}

fn alone(login: OAuth) -> FailoverLayer {
    FailoverLayer::new([Profile::oauth("me", login)]).with_model(model("m"))
}

fn beside_a_key(login: OAuth) -> FailoverLayer {
    FailoverLayer::new([Profile::oauth("me", login), Profile::api_key("k", "key")])
        .with_model(model("m"))
}

#[tokio::test(start_paused = true)]
async fn a_token_is_replaced_two_minutes_before_it_expires() {
    let now = SystemTime::UNIX_EPOCH + hours(1000);
    let login = Issuer::default()
        .login("refresh-0")
        .with_access_token("given", now + mins(10));
    let llm = Upstream::new().under(&alone(login).with_wall_clock(now));
    for (wait, token) in [
        (479, "m:given"),
        (1, "m:access-1"),
        (3479, "m:access-1"),
        (1, "m:access-2"),
    ] {
        advance(secs(wait)).await;
        assert_eq!(ask(&llm, hi()).await.unwrap(), token);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_are_refused_together_share_one_refresh_and_cool_nothing() {
    let (issuer, upstream) = (Issuer::slow(secs(1)), Upstream::new());
    let layer = alone(issuer.login("refresh-0").with_access_token("stale", None));
    upstream.set_latency(secs(1));
    upstream.fail("stale", ErrorClass::Auth);
    let answers = try_join_all((0..20).map(|_| ask(&upstream.under(&layer), hi())))
        .await
        .unwrap();
    assert_eq!(
        (answers, issuer.requests()),
        (vec!["m:access-1".to_owned(); 20], 1)
    );
    assert!(all_ready(&layer));
}

#[tokio::test(start_paused = true)]
async fn a_second_401_cools_the_profile() {
    let upstream = Upstream::new();
    let layer = beside_a_key(
        Issuer::default()
            .login("refresh-0")
            .with_access_token("stale", None),
    );
    upstream.fail("stale", ErrorClass::Auth);
    upstream.fail("access-1", ErrorClass::Auth);
    ask(&upstream.under(&layer), hi()).await.unwrap();
    assert_eq!(upstream.calls(), ["m:stale", "m:access-1", "m:key"]);
    assert_eq!(status(&layer).state, ProfileState::Cooling);
}

#[tokio::test(start_paused = true)]
async fn a_refresh_is_finished_when_its_caller_goes_away() {
    let issuer = Issuer::slow(secs(5));
    let llm = Upstream::new().under(&issuer.layer());
    timeout(secs(1), ask(&llm, hi())).await.unwrap_err();
    sleep(secs(10)).await;
    assert_eq!(
        (&*ask(&llm, hi()).await.unwrap(), issuer.requests()),
        ("m:access-1", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_refresh_holds_a_prompt_for_ten_seconds_at_most() {
    let issuer = Issuer::slow(secs(40));
    let llm = Upstream::new().under(&beside_a_key(issuer.login("refresh-0")));
    let start = Instant::now();
    assert_eq!(
        (&*ask(&llm, hi()).await.unwrap(), start.elapsed()),
        ("m:key", secs(10))
    );
    sleep(mins(1)).await;
    assert_eq!(
        (&*ask(&llm, hi()).await.unwrap(), issuer.requests()),
        ("m:access-1", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn invalid_grant_disables_the_profile_until_it_is_cleared() {
    let (issuer, store) = (Issuer::default(), Remote::new());
    let started = || store.replica(alone(issuer.login("revoked")));
    let first = started();
    for layer in [&first, &first, &started()] {
        let error = refusal(&Upstream::new().under(layer), hi()).await;
        assert!(format!("{error:#}").contains("a new login"), "{error:#}");
        assert_eq!(
            (status(layer).state, issuer.requests()),
            (ProfileState::LoginNeeded, 1)
        );
        sleep(hours(30)).await;
    }
    first.handle().clear("me");
    refusal(&Upstream::new().under(&first), hi()).await;
    assert_eq!(issuer.requests(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_issuer_says_nothing_about_the_token() {
    let (logs, issuer) = (Logs::capture(), Issuer::default());
    let llm = Upstream::new().under(&issuer.layer());
    ask(&llm, hi()).await.unwrap();
    issuer.set_down(true);
    advance(mins(59)).await;
    for _ in 0..5 {
        assert_eq!(ask(&llm, hi()).await.unwrap(), "m:access-1");
    }
    assert_eq!(issuer.requests(), 2);

    advance(mins(1)).await;
    let shown = shown(&refusal(&llm, hi()).await) + &logs.text();
    assert!(
        shown.contains("cannot post [redacted]") && !shown.contains("refresh-1"),
        "{shown}"
    );
    issuer.set_down(false);
    assert_eq!(ask(&llm, hi()).await.unwrap(), "m:access-2");
}

#[tokio::test(start_paused = true)]
async fn a_refresh_token_that_is_not_rotated_is_kept_and_never_stored() {
    let refresher = service_fn(|token: RefreshToken| async move {
        assert_eq!(token.expose(), "hunter2");
        Ok::<_, BoxError>(Grant::new("short").with_lifetime(secs(60)))
    });
    let store = Remote::new();
    let llm = Upstream::new().under(&store.replica(alone(OAuth::new("hunter2", refresher))));
    for wait in [0, 20, 20] {
        advance(secs(wait)).await;
        ask(&llm, hi()).await.unwrap();
    }
    assert!(
        store.written().contains(r#""generation":2"#)
            && !store.written().contains(r#""generation":3"#)
    );
    assert!(!store.written().contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn one_replica_refreshes_and_a_restart_finds_the_rotated_token() {
    let (issuer, store) = (Issuer::slow(secs(2)), Remote::new());
    let replica = || Upstream::new().under(&store.replica(issuer.layer()));
    for (refreshes, token) in [(1, "m:access-1"), (2, "m:access-2")] {
        let answers = try_join_all((0..4).map(|_| ask(&replica(), hi())))
            .await
            .unwrap();
        assert_eq!(
            (answers, issuer.requests()),
            (vec![token.to_owned(); 4], refreshes)
        );
        advance(hours(2)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn new_tokens_are_stored_before_use_and_not_lost_while_the_store_is_away() {
    let (issuer, store, upstream) = (Issuer::slow(secs(2)), Remote::new(), Upstream::new());
    let llm = upstream.under(&store.replica(beside_a_key(issuer.login("refresh-0"))));
    let first = tokio::spawn(ask(&llm, hi()));
    sleep(secs(1)).await;
    store.set_down(true);
    assert_eq!(first.await.unwrap().unwrap(), "m:key");

    sleep(secs(20)).await;
    store.set_down(false);
    // No prompt comes, and the lease must not run out on a token that has been spent.
    sleep(mins(5)).await;
    let other = Upstream::new().under(&store.replica(issuer.layer()));
    for llm in [other, llm] {
        assert_eq!(
            (&*ask(&llm, hi()).await.unwrap(), issuer.requests()),
            ("m:access-1", 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_refresh_begins_while_its_result_could_not_be_stored() {
    let (issuer, store) = (Issuer::default(), Remote::new());
    store.set_down(true);
    refusal(&Upstream::new().under(&store.replica(issuer.layer())), hi()).await;
    assert_eq!(issuer.requests(), 0);
}
