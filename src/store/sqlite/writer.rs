//! The thread that owns the connection, and commits requests in groups.

use std::{
    iter,
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{
    file, schema,
    sql::{later, plain},
};
use crate::{
    message::{Error, Overloaded},
    store::StoreFuture,
};

const MAX_WAITING: usize = 65_536;
const LARGEST_GROUP: usize = 1_024;
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

/// The way to the thread, which ends with the last clone.
#[derive(Clone)]
pub(super) struct Writer {
    jobs: Sender<Box<dyn Job>>,
    /// Bounds the channel, which if it were bounded itself would allocate all its room at once.
    room: Arc<Semaphore>,
}

trait Job: Send {
    fn run(&mut self, connection: &Connection, now: i64) -> rusqlite::Result<()>;

    /// Answers the caller, now that the fate of the transaction is known.
    fn finish(self: Box<Self>, committed: Result<(), Error>);
}

struct Request<F, T> {
    work: F,
    output: Option<T>,
    caller: oneshot::Sender<Result<T, Error>>,
    _room: OwnedSemaphorePermit,
}

impl<F, T> Job for Request<F, T>
where
    F: Fn(&Connection, i64) -> rusqlite::Result<T> + Send,
    T: Send,
{
    fn run(&mut self, connection: &Connection, now: i64) -> rusqlite::Result<()> {
        self.output = Some((self.work)(connection, now)?);
        Ok(())
    }

    fn finish(self: Box<Self>, committed: Result<(), Error>) {
        let Self { output, caller, .. } = *self;
        // The caller may have gone.
        let _ = caller.send(committed.and_then(|()| output.ok_or_else(ended)));
    }
}

fn ended() -> Error {
    Error::new("the store's thread has ended")
}

impl Writer {
    pub(super) async fn start(path: Arc<Path>) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel();
        let (opener, opened) = oneshot::channel();
        let work = move || match file::open(&path) {
            Ok(mut database) => {
                let _ = opener.send(Ok(()));
                serve(&mut database.connection, &queue);
            }
            Err(error) => drop(opener.send(Err(error))),
        };
        let thread = thread::Builder::new().name("tower-reply-sqlite".into());
        thread.spawn(work).map_err(Error::new)?;
        opened.await.map_err(|_| ended())??;
        Ok(Self {
            jobs,
            room: Arc::new(Semaphore::new(MAX_WAITING)),
        })
    }

    /// Runs `work`, which gets the time, in a transaction. It is run again if that is rolled back.
    pub(super) fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection, i64) -> rusqlite::Result<T> + Send + 'static,
    ) -> StoreFuture<T> {
        StoreFuture::new(self.submit(work))
    }

    /// The same, for a caller with more to do that need not hold up the thread.
    pub(super) fn submit<T, F>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T, Error>> + Send + use<T, F>
    where
        F: Fn(&Connection, i64) -> rusqlite::Result<T> + Send + 'static,
        T: Send + 'static,
    {
        let (caller, answer) = oneshot::channel();
        match self.room.clone().try_acquire_owned() {
            // If the thread has ended, the request is dropped, and so the caller learns of it.
            Ok(room) => drop(self.jobs.send(Box::new(Request {
                work,
                output: None,
                caller,
                _room: room,
            }))),
            Err(_) => {
                let full = Overloaded::new("the store's queue", MAX_WAITING);
                drop(caller.send(Err(Error::new(full))));
            }
        }
        async { answer.await.map_err(|_| ended())? }
    }
}

fn serve(connection: &mut Connection, queue: &Receiver<Box<dyn Job>>) {
    let mut prune_at = Instant::now();
    loop {
        if Instant::now() >= prune_at {
            prune_at = Instant::now() + prune(connection);
        }
        match queue.recv_timeout(prune_at.saturating_duration_since(Instant::now())) {
            Ok(first) => {
                let group = iter::once(first).chain(queue.try_iter());
                commit(connection, group.take(LARGEST_GROUP).collect());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn commit(connection: &mut Connection, mut group: Vec<Box<dyn Job>>) {
    let attempt = begin(connection).map(|transaction| {
        let now = now();
        (group.iter_mut()).try_for_each(|job| job.run(&transaction, now))?;
        transaction.commit()
    });
    let committed = match attempt {
        // On a full disk, a message that does not fit must not fail the deletes that make room.
        Ok(Err(_)) if group.len() > 1 => {
            return (group.into_iter()).for_each(|job| commit(connection, vec![job]));
        }
        Ok(committed) => committed.map_err(plain),
        Err(error) => Err(plain(error)),
    };
    for job in group {
        job.finish(committed.clone());
    }
}

/// Gives the time until the next round.
fn prune(connection: &mut Connection) -> Duration {
    let has_more = begin(connection).and_then(|transaction| {
        let has_more = schema::prune(&transaction, now())?;
        transaction.commit().map(|()| has_more)
    });
    match has_more {
        Ok(true) => return Duration::from_millis(10),
        Ok(false) => {}
        Err(error) => tracing::warn!(%error, "could not prune the store"),
    }
    PRUNE_INTERVAL
}

fn begin(connection: &mut Connection) -> rusqlite::Result<Transaction<'_>> {
    connection.transaction_with_behavior(TransactionBehavior::Immediate)
}

fn now() -> i64 {
    later(0, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}
