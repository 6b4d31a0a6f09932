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

/// A real image, of one pixel.
pub const PNG: &[u8] =
    b"\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\x01\
    \x00\x00\x00\x01\x08\x00\x00\x00\x00\x3a\x7e\x9b\x55\x00\x00\x00\x0a\x49\x44\x41\
    \x54\x78\x9c\x63\x60\x00\x00\x00\x02\x00\x01\x48\xaf\xa4\x71\x00\x00\x00\x00\x49\
    \x45\x4e\x44\xae\x42\x60\x82";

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
