//! Asks a store whether it takes messages, and whether it would keep them.

use std::{
    sync::{Mutex, OnceLock, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Storage;
use crate::Error;

/// How long an answer is reused, since anyone may ask for `/readyz`.
const FRESH_FOR: Duration = Duration::from_millis(250);
/// Settings can be changed while the server runs, and a failover brings another server's.
const SETTINGS_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The store's answer, and when it came.
type Check = Shared<BoxFuture<'static, (Result<(), Error>, Instant)>>;

pub(super) struct Monitor {
    storage: Storage,
    latest: Mutex<Option<Check>>,
    settings: OnceLock<AbortOnDropHandle<()>>,
}

impl Monitor {
    pub(super) fn new(storage: Storage) -> Self {
        Self {
            storage,
            latest: Mutex::default(),
            settings: OnceLock::new(),
        }
    }

    /// All who ask at about the same time share one request.
    pub(super) async fn check_writable(&self) -> Result<(), Error> {
        self.latest().await.0
    }

    fn latest(&self) -> Check {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|it| it.peek().is_some_and(|(_, at)| at.elapsed() >= FRESH_FOR));
        let start = || {
            let answer = self.storage.check_writable();
            let check = async { (answer.await, Instant::now()) }.boxed().shared();
            // Otherwise the next caller would take an abandoned answer for a fresh one.
            tokio::spawn(check.clone());
            check
        };
        latest.get_or_insert_with(start).clone()
    }

    /// Warns of each risky setting when it is first seen, until this is dropped.
    pub(super) fn watch_settings(&self) {
        let start = || tokio::spawn(watch_settings(self.storage.clone()));
        self.settings
            .get_or_init(|| AbortOnDropHandle::new(start()));
    }
}

async fn watch_settings(storage: Storage) {
    let (mut known, mut is_refused) = (Vec::new(), false);
    loop {
        // The inboxes themselves log that the store is unavailable.
        while storage.backlog().await.is_err() {
            sleep(RETRY_INTERVAL).await;
        }
        match storage.durability_risks().await {
            Ok(risks) => {
                for risk in risks.iter().filter(|risk| !known.contains(*risk)) {
                    tracing::warn!("the store may lose acknowledged messages: {risk}");
                }
                (known, is_refused) = (risks, false);
            }
            Err(_) if is_refused => {}
            Err(error) => {
                let error = format_args!("{error:#}");
                tracing::warn!(error, "could not check the store's settings");
                is_refused = true;
            }
        }
        sleep(SETTINGS_INTERVAL).await;
    }
}
