//! Writes to standard error on a thread of its own, so that a log that blocks stops nothing.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder};

use super::line::own_line;

/// The most that waits to be written. Past it lines are dropped.
const CAPACITY: usize = 4 << 20;

/// Each line counts as at least this many bytes, which bounds their number too.
const LEAST_COST: usize = 256;

/// Beyond the capacity, for a panic or a fatal error.
const RESERVE: usize = 256 << 10;

/// At exit, how long the log may stand still, and how long it may take in all.
const FLUSH_STALL: Duration = Duration::from_secs(2);
const FLUSH_LIMIT: Duration = Duration::from_secs(10);

/// How often a log that never catches up is told of its dropped lines.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Each write is one line.
pub(super) struct Queue {
    lines: NonBlocking,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    /// The cost of the lines that are not yet written.
    waiting: AtomicUsize,
    finished: AtomicU64,
    dropped: AtomicU64,
}

fn cost(line: &[u8]) -> usize {
    line.len().max(LEAST_COST)
}

impl Queue {
    pub fn start(json: bool) -> Self {
        let counts = Arc::<Counts>::default();
        let output = Output {
            counts: counts.clone(),
            json,
            reported: 0,
            reported_at: Instant::now(),
        };
        let (lines, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit((CAPACITY + RESERVE) / LEAST_COST)
            .thread_name("tower-reply-log")
            .finish(output);
        // Its drop gives a slow log only a second, and reports a full one on standard output, which
        // may be the same blocked pipe.
        std::mem::forget(guard);
        Self { lines, counts }
    }

    pub fn dropped(&self) -> u64 {
        self.counts.dropped.load(SeqCst)
    }

    /// Adds a line even if the queue is full of ordinary ones.
    pub fn push_urgent(&self, line: &str) {
        self.push(line.as_bytes(), CAPACITY + RESERVE);
    }

    fn push(&self, line: &[u8], capacity: usize) {
        let add = |waiting: usize| Some(waiting + cost(line)).filter(|sum| *sum <= capacity);
        if self
            .counts
            .waiting
            .fetch_update(SeqCst, SeqCst, add)
            .is_ok()
        {
            // It cannot fail, and its channel holds more lines than the capacity does.
            let _ = self.lines.clone().write_all(line);
        } else {
            self.counts.dropped.fetch_add(1, SeqCst);
        }
    }

    /// Waits until all is written, unless the log is blocked.
    pub fn drain(&self) {
        let began = Instant::now();
        let (mut finished, mut moved_at) = (0, began);
        while self.counts.waiting.load(SeqCst) > 0
            && moved_at.elapsed() < FLUSH_STALL
            && began.elapsed() < FLUSH_LIMIT
        {
            thread::sleep(POLL_INTERVAL);
            let now_finished = self.counts.finished.load(SeqCst);
            if now_finished != finished {
                (finished, moved_at) = (now_finished, Instant::now());
            }
        }
    }
}

impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line, CAPACITY);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The thread's end of the queue.
struct Output {
    counts: Arc<Counts>,
    json: bool,
    /// How many dropped lines the log has been told of.
    reported: u64,
    reported_at: Instant,
}

impl Output {
    fn report_dropped(&mut self) {
        let dropped = self.counts.dropped.load(SeqCst);
        if dropped == self.reported {
            return;
        }
        let count = dropped - self.reported;
        let message = format!("dropped {count} log lines that standard error did not take");
        if write_out(own_line("WARN", &message, self.json).as_bytes()).is_ok() {
            (self.reported, self.reported_at) = (dropped, Instant::now());
        }
    }
}

impl Write for Output {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if write_out(line).is_err() {
            self.counts.dropped.fetch_add(1, SeqCst);
        } else if self.counts.waiting.load(SeqCst) == cost(line)
            || self.reported_at.elapsed() >= REPORT_INTERVAL
        {
            self.report_dropped();
        }
        self.counts.finished.fetch_add(1, SeqCst);
        self.counts.waiting.fetch_sub(cost(line), SeqCst);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Like `write_all`, but it also waits for a pipe that the parent process has made non-blocking.
fn write_out(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match io::stderr().write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => thread::sleep(POLL_INTERVAL),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
