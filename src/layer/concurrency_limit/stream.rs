//! Keeps a slot for as long as the provider writes, however slowly its reply is read.

use std::{
    collections::VecDeque,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use futures::{Stream, StreamExt};
use tokio::{task::JoinHandle, time::sleep};

use super::Permit;
use crate::{
    message::{Error, Event, LlmError, Panicked, Reply},
    util::lock,
};

/// Until then the reader polls the provider itself, which is faster.
const READ_AHEAD_AFTER: Duration = Duration::from_secs(10);
/// Several times the longest reply that a model writes.
const MAX_UNREAD: usize = 4 << 20;
/// A stream that is always ready must not starve the runtime.
const EVENTS_PER_POLL: usize = 256;

type Item = Result<Event, Error>;

/// The same reply, which drops `permit` when the provider has finished.
pub(super) fn holding(reply: Reply, permit: Permit) -> Reply {
    reply.wrap(|reply| {
        let state = Arc::new(Mutex::new(State {
            source: Some((reply, permit)),
            is_read_ahead: false,
            unread: VecDeque::new(),
            unread_bytes: 0,
            reader: None,
        }));
        let shared = state.clone();
        let read_ahead = async move {
            sleep(READ_AHEAD_AFTER).await;
            poll_fn(|cx| lock(&shared).poll_read_ahead(cx)).await;
        };
        let task = tokio::spawn(read_ahead);
        HeldReply { state, task }
    })
}

struct HeldReply {
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

struct State {
    /// `None` once the provider has finished.
    source: Option<(Reply, Permit)>,
    /// Whether the task, and no longer the reader, polls the source.
    is_read_ahead: bool,
    unread: VecDeque<Item>,
    unread_bytes: usize,
    reader: Option<Waker>,
}

fn size(item: &Item) -> usize {
    size_of::<Item>()
        + match item {
            Ok(Event::Text(text) | Event::Reasoning(text) | Event::Note(text)) => text.len(),
            _ => 0,
        }
}

impl State {
    fn poll_source(&mut self, cx: &mut Context<'_>) -> Poll<Option<Item>> {
        let Some((reply, _)) = &mut self.source else {
            return Poll::Ready(None);
        };
        let next = ready!(reply.poll_next_unpin(cx));
        if !matches!(next, Some(Ok(_))) {
            self.source = None;
        }
        Poll::Ready(next)
    }

    fn poll_read_ahead(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.is_read_ahead = true;
        let polled = catch_unwind(AssertUnwindSafe(|| self.poll_fill(cx)));
        let polled = polled.unwrap_or_else(|payload| self.fail(Error::new(Panicked::new(payload))));
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
        polled
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        for _ in 0..EVENTS_PER_POLL {
            let Some(item) = ready!(self.poll_source(cx)) else {
                return Poll::Ready(());
            };
            self.push(item);
            if self.unread_bytes > MAX_UNREAD {
                let message = format!("over {MAX_UNREAD} bytes of the reply wait to be sent");
                return self.fail(Error::new(LlmError::local(message)));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn fail(&mut self, error: Error) -> Poll<()> {
        self.source = None;
        self.push(Err(error));
        Poll::Ready(())
    }

    fn push(&mut self, item: Item) {
        match (self.unread.back_mut(), item) {
            // An event is far larger than the token in it.
            (Some(Ok(Event::Text(last))), Ok(Event::Text(more)))
            | (Some(Ok(Event::Reasoning(last))), Ok(Event::Reasoning(more))) => {
                self.unread_bytes += more.len();
                last.push_str(&more);
            }
            (_, item) => {
                self.unread_bytes += size(&item);
                self.unread.push_back(item);
            }
        }
    }
}

impl Stream for HeldReply {
    type Item = Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Item>> {
        let mut state = lock(&self.state);
        if let Some(item) = state.unread.pop_front() {
            state.unread_bytes -= size(&item);
            return Poll::Ready(Some(item));
        }
        if (!state.is_read_ahead || state.source.is_none())
            && let Poll::Ready(next) = state.poll_source(cx)
        {
            return Poll::Ready(next);
        }
        state.reader = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for HeldReply {
    fn drop(&mut self) {
        self.task.abort();
        // Now, and not when the runtime gets to the task: the turn's end counts what the call used.
        lock(&self.state).source = None;
    }
}
