//! Failover on a request type of the user's own.

use std::{
    future::ready,
    sync::{Arc, Mutex},
};

use tokio::time::{Instant, sleep};
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneService};
use tower_reply::{
    BoxError, Error, PerRequestRetryLayer,
    failover::{Exhausted, FailoverLayer, ProfileState},
    message::{ErrorClass, LlmError, ModelChoice, Target},
    retry::Retryable,
};

use super::{keys, model, status, two_models};
use crate::support::secs;

/// Not `Clone`.
#[derive(Default)]
struct Job {
    model: Option<&'static str>,
    has_effect: bool,
}

#[derive(Clone)]
struct Attempt(Target);

impl Retryable for Attempt {
    fn target(&self) -> Option<&Target> {
        Some(&self.0)
    }
}

type Calls = Arc<Mutex<Vec<String>>>;

/// Fails with each error in turn. It notes each call as `second model:key`.
fn worker(
    layer: &FailoverLayer,
    errors: Vec<BoxError>,
) -> (BoxCloneService<Job, (), Error>, Calls) {
    let (calls, started) = (Calls::default(), Instant::now());
    let (noted, errors) = (calls.clone(), Arc::new(Mutex::new(errors.into_iter())));
    let failover = layer
        .clone()
        .for_custom(|_: &Job, target| Attempt(target))
        .with_model_of(|job| job.model.map(|name| ModelChoice::new(model(name))))
        .with_repeatable(|job| !job.has_effect);
    let service = ServiceBuilder::new()
        .layer(failover)
        .layer(PerRequestRetryLayer::llm())
        .service_fn(move |Attempt(target)| {
            let (model, key) = (target.model().model(), target.credential().expose());
            noted
                .lock()
                .unwrap()
                .push(format!("{} {model}:{key}", started.elapsed().as_secs()));
            ready(errors.lock().unwrap().next().map_or(Ok(()), Err))
        });
    (BoxCloneService::new(service), calls)
}

fn busy() -> BoxError {
    LlmError::new(ErrorClass::RateLimit, "busy")
        .with_retry_after(secs(20))
        .into()
}

#[tokio::test(start_paused = true)]
async fn it_goes_through_keys_and_then_models() {
    let layer = two_models(&["a", "b"]);
    let (service, calls) = worker(&layer, vec!["HTTP 401".into(), busy()]);
    let job = Job {
        model: Some("huge"),
        ..Job::default()
    };
    service.oneshot(job).await.unwrap();
    assert_eq!(
        *calls.lock().unwrap(),
        ["0 huge:a", "0 huge:b", "0 small:b"]
    );
    assert_eq!(status(&layer).state, ProfileState::Cooling);
}

#[tokio::test(start_paused = true)]
async fn the_error_lists_the_attempts() {
    let (service, _) = worker(
        &keys(&["a", "b"]),
        vec!["HTTP 401".into(), "HTTP 402".into()],
    );
    let error = service.oneshot(Job::default()).await.unwrap_err();
    let attempts = error.find::<Exhausted>().unwrap().attempts().iter();
    let classes: Vec<_> = attempts.map(|attempt| attempt.class).collect();
    assert_eq!(classes, [ErrorClass::Auth, ErrorClass::Billing]);
}

#[tokio::test(start_paused = true)]
async fn a_job_with_an_effect_moves_on_only_if_it_was_refused() {
    for (error, calls_made) in [("HTTP 401", 2), ("HTTP 504", 1)] {
        let (service, calls) = worker(&keys(&["a", "b"]), vec![error.into()]);
        let result = service
            .oneshot(Job {
                has_effect: true,
                ..Job::default()
            })
            .await;
        assert_eq!(
            (result.is_ok(), calls.lock().unwrap().len()),
            (calls_made == 2, calls_made)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_retry_sits_out_holds_for_other_jobs() {
    let (service, calls) = worker(&keys(&["a"]), vec![busy()]);
    let first = tokio::spawn(service.clone().oneshot(Job::default()));
    sleep(secs(1)).await;
    service.oneshot(Job::default()).await.unwrap();
    first.await.unwrap().unwrap();
    assert_eq!(
        *calls.lock().unwrap(),
        ["0 large:a", "20 large:a", "20 large:a"]
    );
}
