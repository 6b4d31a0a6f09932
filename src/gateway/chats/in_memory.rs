//! The chats of a gateway that has no store, and so no inbox to drop their turns.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::{Layer, Service};

use crate::{
    Address, Error, Inbound, Outcome, message::BoxBot, session::MemorySessions, store::chat_prefix,
    util::remove_and_shrink,
};

/// A dropped turn has only its end hooks left.
const LONGEST_END: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Holds the sessions. As a layer, it can drop the calls of a chat. Clones share both.
#[derive(Clone, Default)]
pub(in crate::gateway) struct MemoryChats {
    pub(in crate::gateway) sessions: MemorySessions,
    /// By the prefix of each chat that has a call.
    calls: Arc<Mutex<HashMap<String, Calls>>>,
}

#[derive(Default)]
struct Calls {
    /// Replaced each time that it is cancelled.
    dropped: CancellationToken,
    /// The calls under that token.
    running: u64,
    /// The calls under earlier tokens, whose turns have yet to end.
    ending: u64,
}

impl MemoryChats {
    /// Drops the chat's messages and turns, and waits for their end hooks. Says how many messages
    /// there were.
    pub(super) async fn drop_turns(&self, chat: &Address) -> Result<u64, Error> {
        let chat = chat_prefix(chat);
        let count = self.calls().get_mut(&chat).map_or(0, |calls| {
            mem::take(&mut calls.dropped).cancel();
            calls.ending += calls.running;
            mem::take(&mut calls.running)
        });
        let is_ending = || self.calls().get(&chat).is_some_and(|it| it.ending > 0);
        let ended = timeout(LONGEST_END, async {
            while is_ending() {
                sleep(POLL_INTERVAL).await;
            }
        });
        let late = |_| Error::new("a turn of the chat has not ended yet");
        ended.await.map(|()| count).map_err(late)
    }

    fn enter(&self, chat: &Address) -> CallGuard {
        let (chat, mut all) = (chat_prefix(chat), self.calls());
        let calls = all.entry(chat.clone()).or_default();
        calls.running += 1;
        CallGuard {
            chats: self.clone(),
            dropped: calls.dropped.clone(),
            chat,
        }
    }

    fn calls(&self) -> MutexGuard<'_, HashMap<String, Calls>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct CallGuard {
    chats: MemoryChats,
    chat: String,
    dropped: CancellationToken,
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        let mut all = self.chats.calls();
        let Some(calls) = all.get_mut(&self.chat) else {
            return;
        };
        match self.dropped.is_cancelled() {
            true => calls.ending -= 1,
            false => calls.running -= 1,
        }
        if calls.running + calls.ending == 0 {
            remove_and_shrink(&mut all, &self.chat);
        }
    }
}

/// It goes below Dedupe, which then takes a dropped message for one that was dealt with.
impl Layer<BoxBot> for MemoryChats {
    type Service = Droppable;

    fn layer(&self, inner: BoxBot) -> Droppable {
        let chats = self.clone();
        Droppable { inner, chats }
    }
}

#[derive(Clone)]
pub(in crate::gateway) struct Droppable {
    inner: BoxBot,
    chats: MemoryChats,
}

impl Service<Inbound> for Droppable {
    type Response = Outcome;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Outcome, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let (guard, turn) = (self.chats.enter(message.address()), message.turn().clone());
        let mut call = Box::pin(self.inner.call(message));
        Box::pin(async move {
            tokio::select! {
                biased;
                () = guard.dropped.cancelled() => {}
                result = &mut call => return result,
            }
            turn.stop();
            // This hook is the last, so the others have written all that they will.
            turn.on_end(async move |_| drop(guard));
            drop(call);
            Ok(Outcome::Cancelled)
        })
    }
}
