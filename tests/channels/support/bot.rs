use std::{
    mem,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http::{Request, request::Builder};
use http_body_util::{BodyExt, Full};
use tower::ServiceExt;
use tower_reply::{
    BoxError, Inbound,
    channel::{Intake, Webhook},
};

/// A bot that only keeps what it is given.
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Vec<Inbound>>>);

impl Recorder {
    pub fn intake(&self) -> Intake {
        let messages = self.0.clone();
        Intake::new(tower::service_fn(move |message: Inbound| {
            messages.lock().unwrap().push(message);
            async { Ok::<_, BoxError>(()) }
        }))
    }

    /// The messages since the last call.
    pub fn take(&self) -> Vec<Inbound> {
        mem::take(&mut self.0.lock().unwrap())
    }

    #[track_caller]
    pub fn take_one(&self) -> Inbound {
        let [message] = self.take().try_into().expect("exactly one message");
        message
    }
}

/// Sends a request to a webhook, and gives the status and the body of its response.
pub async fn deliver(webhook: &Webhook, head: Builder, body: impl Into<Bytes>) -> (u16, Bytes) {
    let request: Request<Full<Bytes>> = head.body(Full::new(body.into())).unwrap();
    let response = webhook.clone().oneshot(request).await.unwrap();
    (
        response.status().as_u16(),
        response.into_body().collect().await.unwrap().to_bytes(),
    )
}

/// A bot that is full, and one whose store never answers.
pub fn unwilling_bots() -> [Intake; 2] {
    let stuck = tower::service_fn(|_: Inbound| std::future::pending::<Result<(), BoxError>>());
    let full = Recorder::default().intake().with_max_in_flight(0);
    [full, Intake::new(stuck)]
}
