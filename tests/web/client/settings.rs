//! Each setting of the two layers works in each of their HTTP forms.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::SystemTime,
};

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    BoxError, Error, PerRequestRetryLayer as Retry,
    failover::{Grant, MemoryHealthStore, OAuth, Scope},
    message::ErrorClass,
    web::FailedResponse,
};

use super::{
    api::{Answer, Api},
    *,
};
use crate::support::Log;

#[derive(Clone, Copy, Debug)]
enum Form {
    Bearer,
    Header,
    Llm,
}

const FORMS: [Form; 3] = [Form::Bearer, Form::Header, Form::Llm];

impl Form {
    /// Sends a chat that may be repeated, and gives the status.
    async fn send(self, failover: &FailoverLayer, retry: &Retry, api: &Api) -> Result<u16, Error> {
        let (failover, retry, api) = (failover.clone(), retry.clone(), api.clone());
        let plain = match self {
            Self::Bearer => failover.for_bearer(),
            Self::Header => failover.for_header("x-key"),
            Self::Llm => {
                let client = ServiceBuilder::new()
                    .layer(failover.for_llm())
                    .layer(retry.for_llm());
                return Ok(client.service(api).oneshot(chat()).await?.status().as_u16());
            }
        };
        let client = ServiceBuilder::new()
            .layer(plain.with_repeatable(|_| true))
            .layer(retry.for_http().with_repeatable(|_| true));
        Ok(client.service(api).oneshot(chat()).await?.status().as_u16())
    }

    /// The calls that one chat makes against `answers`, and the seconds that it takes.
    async fn calls(
        self,
        failover: &FailoverLayer,
        retry: &Retry,
        answers: &[Answer],
    ) -> (String, u64) {
        let (api, started) = (Api::new(answers.to_vec()), Instant::now());
        let _result = self.send(failover, retry, &api).await;
        (
            api.calls().join(", ").replace("large key-", ""),
            started.elapsed().as_secs(),
        )
    }
}

fn once() -> Retry {
    Retry::default().with_max_attempts(1)
}

fn status(status: u16) -> Answer {
    Answer::new(status, "")
}

#[tokio::test(start_paused = true)]
async fn failovers_settings_for_one_request() {
    let wait = |seconds| status(429).header("retry-after", seconds);
    let unpaid = |error: &Error| {
        (error.find::<FailedResponse>()?.body() == b"unpaid").then_some(ErrorClass::Billing)
    };
    let config = || serde_json::from_str(r#"{"fallbacks":["main/small"]}"#).unwrap();
    for form in FORMS {
        for (failover, answers, calls, seconds) in [
            (
                keys(&["a"]).with_model(model("small")),
                vec![status(503)],
                "a",
                0,
            ),
            (
                keys(&["a"]).with_config(config()),
                vec![status(503)],
                "a, small key-a",
                0,
            ),
            (
                keys(&["a"]).with_fallbacks([model("small")]),
                vec![status(429)],
                "a, small key-a",
                0,
            ),
            (two_keys().with_preferred_profile("b"), vec![], "b", 0),
            (two_keys().with_max_attempts(1), vec![status(401)], "a", 0),
            (keys(&["a"]), vec![wait("90")], "a", 0),
            (
                keys(&["a"]).with_max_wait(secs(90)),
                vec![wait("90")],
                "a, a",
                90,
            ),
            (
                two_keys().with_time_limit(secs(9)),
                vec![status(200).after(secs(99))],
                "a",
                9,
            ),
            (
                two_keys().with_classifier(unpaid),
                vec![Answer::new(400, "unpaid")],
                "a, b",
                0,
            ),
            (
                two_keys().with_classifier(|_| Some(ErrorClass::Format)),
                vec![status(403)],
                "a",
                0,
            ),
            (
                two_keys().with_cools(ErrorClass::Overloaded, Scope::Profile),
                vec![status(503)],
                "a, b",
                0,
            ),
        ] {
            let found = form.calls(&failover, &once(), &answers).await;
            assert_eq!(found, (calls.into(), seconds), "{form:?} {failover:?}");
        }
        let patient = two_keys().with_patient(true);
        assert_eq!(
            form.calls(&patient, &Retry::llm(), &vec![status(429); 3])
                .await
                .0,
            "a, a, a, b"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn failovers_settings_for_cooldowns() {
    let ladder = || [secs(7), secs(70)];
    for form in FORMS {
        for (failover, code, seconds) in [
            (keys(&["a"]).with_cooldown(ladder()), 401, Some(70)),
            (
                keys(&["a"])
                    .with_cooldown(ladder())
                    .with_reset_after(secs(8)),
                401,
                Some(7),
            ),
            (keys(&["a"]).with_billing_cooldown(ladder()), 402, Some(70)),
            (
                keys(&["a"]).with_cools(ErrorClass::Auth, Scope::Nothing),
                401,
                None,
            ),
            (
                keys(&["a"]).with_cools(ErrorClass::Format, Scope::Profile),
                400,
                Some(50),
            ),
        ] {
            form.calls(&failover, &once(), &[status(code)]).await;
            sleep(secs(10)).await;
            form.calls(&failover, &once(), &[status(code)]).await;
            assert_eq!(
                failover.handle().snapshot()[0].time_left,
                seconds.map(secs),
                "{form:?} {failover:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn failovers_store_clock_probe_and_logins() {
    for form in FORMS {
        let (store, now) = (
            MemoryHealthStore::default(),
            SystemTime::UNIX_EPOCH + secs(1_000_000),
        );
        let replica = || {
            two_keys()
                .with_wall_clock(now)
                .with_store(store.clone())
                .with_billing_probe(secs(30))
        };
        let (first, second) = (replica(), replica());
        assert_eq!(form.calls(&first, &once(), &[status(402)]).await.0, "a, b");
        assert_eq!(form.calls(&second, &once(), &[]).await.0, "b");
        sleep(secs(30)).await;
        assert_eq!(form.calls(&second, &once(), &[]).await.0, "a");

        let issued = std::sync::Arc::new(AtomicU32::new(0));
        let refresher = service_fn(move |_| {
            let number = issued.fetch_add(1, Ordering::Relaxed);
            async move { Ok::<_, BoxError>(Grant::new(format!("key-{number}"))) }
        });
        let login = FailoverLayer::new([Profile::oauth("me", OAuth::new("refresh", refresher))]);
        assert_eq!(form.calls(&login, &once(), &[status(401)]).await.0, "0, 1");
    }
}

#[tokio::test(start_paused = true)]
async fn retrys_settings() {
    let slow = || Retry::default().with_min_delay(secs(10));
    let of_header = |error: &Error| {
        let wait = error.find::<FailedResponse>()?.headers().get("x-wait")?;
        Some(secs(wait.to_str().ok()?.parse().ok()?))
    };
    for form in FORMS {
        for (retry, answer, calls, seconds) in [
            (slow(), status(503), 3, 30),
            (slow().with_max_attempts(2), status(503), 2, 10),
            (slow().with_max_delay(secs(11)), status(503), 3, 21),
            (
                slow().with_max_wait(secs(70)),
                status(503).header("retry-after", "71"),
                1,
                0,
            ),
            (slow().with_resend_unknown(false), status(503), 1, 0),
            (slow().with_resend_unknown(false), status(429), 3, 30),
            (slow().with_should_retry(|_| true), status(404), 3, 30),
            (slow().with_should_retry(|_| false), status(503), 1, 0),
            (
                slow().with_retry_after(of_header),
                status(503).header("x-wait", "44"),
                3,
                88,
            ),
            (Retry::discord(), status(503), 1, 0),
            (Retry::telegram(), Answer::new(429, QUOTA), 1, 0),
        ] {
            let (made, took) = form.calls(&keys(&["a"]), &retry, &vec![answer; 3]).await;
            assert_eq!(
                (made.split(", ").count(), took),
                (calls, seconds),
                "{form:?} {retry:?}"
            );
        }

        let delays = Log::default();
        for _ in 0..2 {
            let noted = delays.clone();
            let retry = slow()
                .with_jitter(0.5)
                .with_seed(1)
                .with_on_retry(move |retry| {
                    noted.push(format!("{:?}", retry.delay));
                });
            form.calls(&keys(&["a"]), &retry, &[status(503)]).await;
        }
        assert!(matches!(&delays.all()[..], [first, second] if first == second && first != "10s"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_must_not_be_repeated_moves_on_only_if_it_was_refused() {
    for (code, calls) in [(503, 1), (429, 2)] {
        let api = Api::new([status(code)]);
        let retry = Retry::llm()
            .for_llm()
            .with_repeatable(|_| false)
            .layer(api.clone());
        let client = two_keys().for_llm().with_repeatable(|_| false).layer(retry);
        client.oneshot(chat()).await.unwrap();
        assert_eq!(api.calls().len(), calls);
    }
}
