//! Reads a child's standard error, so that it never blocks, and keeps the end of it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use tokio::{io::AsyncReadExt, process::ChildStderr};
use tokio_util::task::AbortOnDropHandle;

use crate::util::lock;

const KEPT_BYTES: usize = 4096;
const KEPT_LINES: usize = 10;

pub(super) struct Stderr {
    tail: Arc<Mutex<VecDeque<u8>>>,
    reader: AbortOnDropHandle<()>,
}

impl Stderr {
    pub(super) fn drain(mut pipe: ChildStderr) -> Self {
        let tail = Arc::<Mutex<VecDeque<u8>>>::default();
        let kept = tail.clone();
        let reader = tokio::spawn(async move {
            let mut buffer = vec![0; 2 * KEPT_BYTES];
            while let Ok(read @ 1..) = pipe.read(&mut buffer).await {
                let mut kept = lock(&kept);
                kept.extend(&buffer[..read]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
        });
        Self {
            tail,
            reader: AbortOnDropHandle::new(reader),
        }
    }

    /// Resolves once every process that had the pipe has closed it. Await it to its end only once.
    pub(super) async fn closed(&mut self) {
        let _ = (&mut self.reader).await;
    }

    pub(super) fn last_lines(&self) -> Vec<String> {
        let tail: Vec<u8> = lock(&self.tail).iter().copied().collect();
        let text = String::from_utf8_lossy(&tail);
        // A line that was cut may start with the end of a secret, too short to be recognised.
        let lines = text.lines().skip(usize::from(tail.len() == KEPT_BYTES));
        let lines: Vec<_> = lines.filter(|line| !line.trim().is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(KEPT_LINES)..];
        last.iter().map(|line| (*line).to_owned()).collect()
    }
}
