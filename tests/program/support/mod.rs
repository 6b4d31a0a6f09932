mod model;
mod program;
mod server;
mod socket;
mod telegram;

use std::time::{Duration, Instant};

pub use self::{
    model::{Model, says},
    program::{Program, Serving},
    server::{Answer, Seen, Server},
    socket::{Socket, SocketServer},
    telegram::{BOT_TOKEN, FakeTelegram, WEBHOOK_SECRET, update},
};

/// Generous, since it only bounds a test that is failing.
const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `check` gives a value.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
