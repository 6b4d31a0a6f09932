//! Kills processes at chosen steps of their work.

use std::{
    future::pending,
    sync::{Arc, Mutex},
};

use tokio_util::sync::CancellationToken;

/// The life of one process. The steps are counted across all the processes of a test.
#[derive(Clone, Default)]
pub struct Fuse {
    kills: Arc<[usize]>,
    steps: Arc<Mutex<Vec<String>>>,
    death: CancellationToken,
}

impl Fuse {
    /// Blows at the steps with these indexes.
    pub fn new(kills: &[usize]) -> Self {
        let kills = kills.into();
        Self {
            kills,
            ..Self::default()
        }
    }

    /// That of the next process.
    pub fn renewed(&self) -> Self {
        Self {
            death: CancellationToken::new(),
            ..self.clone()
        }
    }

    /// The names of all the steps so far.
    pub fn steps(&self) -> Vec<String> {
        self.steps.lock().unwrap().clone()
    }

    /// Resolves when the process has died.
    pub async fn blown(&self) {
        self.death.cancelled().await;
    }

    /// Never resolves in a process that has died.
    pub async fn alive(&self) {
        if self.death.is_cancelled() {
            pending().await
        }
    }

    /// The process may die just before `work` takes effect, or before it learns of that.
    pub async fn around<T>(&self, name: &str, work: impl Future<Output = T>) -> T {
        self.step("before", name).await;
        let output = work.await;
        self.step("after", name).await;
        output
    }

    pub async fn step(&self, when: &str, name: &str) {
        self.alive().await;
        if !self.kills.is_empty() {
            let mut steps = self.steps.lock().unwrap();
            if self.kills.contains(&steps.len()) {
                self.death.cancel();
            }
            steps.push(format!("{when} {name}"));
        }
        self.alive().await;
    }
}
