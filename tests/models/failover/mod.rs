mod billing;
#[cfg(feature = "testing")]
mod chat;
mod cooldown;
mod custom;
#[cfg(all(unix, feature = "http", feature = "openai"))]
mod descriptors;
mod effects;
#[cfg(feature = "oauth")]
mod endpoint;
mod errors;
mod oauth;
mod order;
mod readiness;
mod sessions;
mod simulation;
mod store;
mod streams;
mod waiting;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::{Layer, service_fn};
use tower_reply::{
    Prompt, Reply,
    failover::{FailoverLayer, Profile, ProfileState, ProfileStatus},
    message::{BoxLlm, ErrorClass, LlmError, ModelRef},
};

/// A model whose targets fail on demand. A target is named `model:secret`, and a healthy one answers
/// with that name.
#[derive(Clone)]
struct Upstream(Arc<Mutex<Script>>);

struct Script {
    started: Instant,
    latency: Duration,
    /// By `model:secret`, `model` or `secret`.
    faults: HashMap<String, (ErrorClass, Option<Duration>)>,
    calls: Vec<(u64, String)>,
}

impl Upstream {
    fn new() -> Self {
        let script = Script {
            started: Instant::now(),
            latency: Duration::ZERO,
            faults: HashMap::new(),
            calls: Vec::new(),
        };
        Self(Arc::new(Mutex::new(script)))
    }

    fn fail(&self, what: &str, class: ErrorClass) {
        self.0
            .lock()
            .unwrap()
            .faults
            .insert(what.into(), (class, None));
    }

    fn limit(&self, what: &str, wait: Duration) {
        self.0
            .lock()
            .unwrap()
            .faults
            .insert(what.into(), (ErrorClass::RateLimit, Some(wait)));
    }

    fn heal(&self) {
        self.0.lock().unwrap().faults.clear();
    }

    fn set_latency(&self, latency: Duration) {
        self.0.lock().unwrap().latency = latency;
    }

    /// The calls since this was last asked, each after the second in which it was made.
    fn timed_calls(&self) -> Vec<String> {
        let calls = std::mem::take(&mut self.0.lock().unwrap().calls);
        calls
            .iter()
            .map(|(second, name)| format!("{second} {name}"))
            .collect()
    }

    fn calls(&self) -> Vec<String> {
        let calls = std::mem::take(&mut self.0.lock().unwrap().calls);
        calls.into_iter().map(|(_, name)| name).collect()
    }

    fn service(&self) -> BoxLlm {
        let script = self.0.clone();
        BoxLlm::new(service_fn(move |prompt: Prompt| {
            let target = prompt.target().unwrap();
            let (model, secret) = (target.model().model(), target.credential().expose());
            let name = format!("{model}:{secret}");
            let mut script = script.lock().unwrap();
            let second = script.started.elapsed().as_secs();
            script.calls.push((second, name.clone()));
            let fault = [&*name, model, secret]
                .into_iter()
                .find_map(|what| script.faults.get(what).copied());
            let latency = script.latency;
            async move {
                if !latency.is_zero() {
                    sleep(latency).await;
                }
                let Some((class, wait)) = fault else {
                    return Ok(Reply::text(name));
                };
                Err(wait
                    .into_iter()
                    .fold(LlmError::new(class, "scripted"), LlmError::with_retry_after))
            }
        }))
    }

    fn under(&self, layer: &FailoverLayer) -> BoxLlm {
        BoxLlm::new(layer.layer(self.service()))
    }
}

fn model(name: &str) -> ModelRef {
    ModelRef::new("main", name)
}

/// Failover on the model `large`, over keys whose secret is their id.
fn keys(ids: &[&str]) -> FailoverLayer {
    FailoverLayer::new(ids.iter().map(|&id| Profile::api_key(id, id))).with_model(model("large"))
}

/// The same, with the fallback `small`.
fn two_models(ids: &[&str]) -> FailoverLayer {
    keys(ids).with_fallbacks([model("small")])
}

fn status(layer: &FailoverLayer) -> ProfileStatus {
    layer.handle().snapshot().remove(0)
}

fn all_ready(layer: &FailoverLayer) -> bool {
    layer
        .handle()
        .snapshot()
        .iter()
        .all(|status| status.state == ProfileState::Ready)
}
