//! Runs decoders off the runtime's threads, a few at a time.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::{LOG, notices::Problem, reading::Reading};

/// For the wait in the queue and the work together.
const DEADLINE: Duration = Duration::from_secs(180);

#[derive(Clone)]
pub(super) struct Decoders(Arc<Semaphore>);

impl Decoders {
    pub(super) fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS))))
    }

    pub(super) async fn run(&self, decode: impl FnOnce() -> Reading + Send + 'static) -> Reading {
        let work = async {
            // The semaphore is never closed.
            let permit = self.0.clone().acquire_owned().await.ok();
            // The thread holds the permit, since it goes on if the turn is stopped.
            let holding_permit = move || {
                let _permit = permit;
                decode()
            };
            spawn_blocking(holding_permit).await
        };
        match timeout(DEADLINE, work).await {
            Ok(Ok(reading)) => reading,
            Ok(Err(_)) => {
                tracing::warn!(target: LOG, "a decoder panicked");
                Problem::Broken.into()
            }
            Err(_) => {
                tracing::warn!(target: LOG, "a file was not decoded within {DEADLINE:?}");
                Problem::TooLarge.into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_a_broken_file_and_frees_its_decoder() {
        let decoders = Decoders::new(1);
        for _ in 0..2 {
            let reading = decoders.run(|| panic!("out of bounds")).await;
            assert_eq!(reading.problem, Some(Problem::Broken));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_decoder_is_taken_until_its_thread_ends_though_its_turn_is_gone() {
        let (decoders, (finish, finished)) = (Decoders::new(1), mpsc::channel());
        let slow = decoders.run(move || finished.recv().unwrap());
        assert!(slow.now_or_never().is_none());
        assert_eq!(decoders.0.available_permits(), 0);
        finish.send(Reading::default()).ok().unwrap();
        assert_eq!(decoders.run(Reading::default).await.problem, None);
    }
}
