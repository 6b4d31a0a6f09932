//! The thread that owns the connection, and commits requests in groups.

use std::{
    any::Any,
    iter,
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{
    erase,
    file::{self, Access, Database},
    schema,
    sql::{later, plain},
};
use crate::{
    message::{Error, Overloaded},
    store::StoreFuture,
};

const MAX_WAITING: usize = 65_536;
const LARGEST_GROUP: usize = 1_024;
/// How long an expired row stays in the file, and a deleted one in the log.
const PRUNE_INTERVAL: Duration = Duration::from_secs(10);
/// A backup or a `status` may hold the log up for a round or two.
const BLOCKED_ROUNDS_BEFORE_WARNING: u32 = 6;

type Start = Box<dyn FnOnce() -> Sender<Job> + Send>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Runs between transactions, so it sees only what is durable and waits for no flush of its own.
    Read,
    Write,
}

/// A handle to the thread, which starts with the first request and ends with the last clone.
#[derive(Clone)]
pub(super) struct Writer {
    jobs: Arc<LazyLock<Sender<Job>, Start>>,
    /// Bounds the channel, which if it were bounded itself would allocate all its room at once.
    room: Arc<Semaphore>,
}

/// What a job's work gives. [`Writer::submit`] restores its type.
type Output = Box<dyn Any + Send>;
type Work = dyn Fn(&Connection, i64) -> rusqlite::Result<Output> + Send;

struct Job {
    kind: Kind,
    work: Box<Work>,
    caller: oneshot::Sender<Result<Output, Error>>,
    _room: OwnedSemaphorePermit,
}

impl Job {
    fn finish(self, result: Result<Output, Error>) {
        // The caller may have gone.
        let _ = self.caller.send(result);
    }
}

impl Writer {
    pub(super) fn new(path: PathBuf, access: Access) -> Self {
        let start = move || {
            let (jobs, queue) = mpsc::channel();
            let thread = thread::Builder::new().name("tower-reply-sqlite".into());
            if let Err(error) = thread.spawn(move || open_and_serve(&path, access, &queue)) {
                tracing::error!(%error, "could not start the store's thread");
            }
            jobs
        };
        Self {
            jobs: Arc::new(LazyLock::new(Box::new(start))),
            room: Arc::new(Semaphore::new(MAX_WAITING)),
        }
    }

    /// Runs `work`, which gets the time, in a transaction. It is run again if that is rolled back.
    pub(super) fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection, i64) -> rusqlite::Result<T> + Send + 'static,
    ) -> StoreFuture<T> {
        StoreFuture::new(self.submit(Kind::Write, work))
    }

    /// Runs `work`, which gets the time, as a [`Kind::Read`].
    pub(super) fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection, i64) -> rusqlite::Result<T> + Send + 'static,
    ) -> StoreFuture<T> {
        StoreFuture::new(self.submit(Kind::Read, work))
    }

    /// Runs `work` as either kind, for a caller that decodes the result off the store's thread.
    pub(super) fn submit<T, F>(
        &self,
        kind: Kind,
        work: F,
    ) -> impl Future<Output = Result<T, Error>> + Send + use<T, F>
    where
        F: Fn(&Connection, i64) -> rusqlite::Result<T> + Send + 'static,
        T: Send + 'static,
    {
        let (caller, answer) = oneshot::channel();
        match self.room.clone().try_acquire_owned() {
            // If the thread has ended, the request is dropped, and so the caller learns of it.
            Ok(_room) => drop(self.jobs.send(Job {
                kind,
                work: Box::new(move |db, now| Ok(Box::new(work(db, now)?))),
                caller,
                _room,
            })),
            Err(_) => {
                let full = Overloaded::new("the store's queue", MAX_WAITING);
                drop(caller.send(Err(Error::new(full))));
            }
        }
        async {
            let ended = |_| Error::new("the store's thread is not running");
            let output = answer.await.map_err(ended)??;
            Ok(*output.downcast().expect("the work gives a `T`"))
        }
    }
}

/// While the file cannot be opened, each request tries again.
fn open_and_serve(path: &Path, access: Access, queue: &Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        match file::open(path, access) {
            Ok(mut database) => return serve(&mut database, first, queue),
            Err(error) => {
                let waiting = iter::once(first).chain(queue.try_iter().take(MAX_WAITING));
                waiting.for_each(|job| job.finish(Err(error.clone())));
            }
        }
    }
}

fn serve(database: &mut Database, first: Job, queue: &Receiver<Job>) {
    let (mut next, mut prune_at, mut blocked_rounds) = (Ok(first), Instant::now(), 0);
    loop {
        if Instant::now() >= prune_at {
            let wait = match database.guard.is_some() && database.check_files().is_ok() {
                true => prune(database, &mut blocked_rounds),
                false => PRUNE_INTERVAL,
            };
            prune_at = Instant::now() + wait;
        }
        match next {
            Ok(first) => run_group(database, iter::once(first).chain(queue.try_iter())),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        next = queue.recv_timeout(prune_at.saturating_duration_since(Instant::now()));
    }
}

fn run_group(database: &mut Database, waiting: impl Iterator<Item = Job>) {
    let waiting = waiting.take(LARGEST_GROUP);
    if let Err(error) = database.check_files() {
        return waiting.for_each(|job| job.finish(Err(error.clone())));
    }
    let mut writes = Vec::new();
    for job in waiting {
        if job.kind == Kind::Write {
            writes.push(job);
        } else {
            let result = (job.work)(&database.connection, now());
            job.finish(result.map_err(plain));
        }
    }
    if !writes.is_empty() {
        commit(database, writes);
    }
}

fn commit(database: &mut Database, group: Vec<Job>) {
    let attempt = begin(&mut database.connection).map(|transaction| {
        let now = now();
        let outputs = group.iter().map(|job| (job.work)(&transaction, now));
        let outputs = outputs.collect::<rusqlite::Result<Vec<_>>>()?;
        transaction.commit().map(|()| outputs)
    });
    let jobs = group.into_iter();
    let outputs = match attempt {
        // A file that was deleted meanwhile has taken the write without complaint.
        Ok(Ok(outputs)) => database.check_files().map(|()| outputs),
        // On a full disk, a message that does not fit must not fail the deletes that make room.
        Ok(Err(_)) if jobs.len() > 1 => return jobs.for_each(|job| commit(database, vec![job])),
        Ok(Err(error)) | Err(error) => Err(plain(error)),
    };
    match outputs {
        Ok(outputs) => jobs.zip(outputs).for_each(|(job, it)| job.finish(Ok(it))),
        Err(error) => jobs.for_each(|job| job.finish(Err(error.clone()))),
    }
}

/// Gives the time until the next round.
fn prune(database: &mut Database, blocked_rounds: &mut u32) -> Duration {
    let connection = &mut database.connection;
    let has_more = begin(connection).and_then(|transaction| {
        let has_more = schema::prune(&transaction, now())?;
        transaction.commit().map(|()| has_more)
    });
    match has_more {
        Ok(true) => return Duration::from_millis(10),
        Ok(false) => {
            if let Some(guard) = &mut database.guard {
                guard.advance(connection);
            }
        }
        Err(error) => tracing::warn!(%error, "could not prune the store"),
    }
    match erase::empty_log(connection, erase::BRIEFLY) {
        Ok(()) => *blocked_rounds = 0,
        Err(error) => {
            *blocked_rounds = blocked_rounds.saturating_add(1);
            if *blocked_rounds == BLOCKED_ROUNDS_BEFORE_WARNING {
                tracing::warn!(%error, "deleted text remains in the store's -wal file");
            }
        }
    }
    PRUNE_INTERVAL
}

fn begin(connection: &mut Connection) -> rusqlite::Result<Transaction<'_>> {
    connection.transaction_with_behavior(TransactionBehavior::Immediate)
}

fn now() -> i64 {
    later(0, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}
