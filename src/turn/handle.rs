use std::{
    fmt, mem,
    pin::{Pin, pin},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Waker},
};

use futures::future::{self, BoxFuture, Either};

use super::Journal;
use crate::message::{ShowReasoning, Verbose};

/// No model writes this much in one reply, but an endless stream must not fill the memory.
pub(super) const LONGEST_RECORD: usize = 1 << 20;

/// The state that the layers share about one message and its reply. Clones are the same turn.
///
/// A turn becomes *visible* just before its first piece is sent. A failure before that is safe to
/// redeliver or to start over on another model; one after it is not.
///
/// ```
/// use tower_reply::Turn;
///
/// let turn = Turn::new();
/// turn.clone().stop();
/// assert!(turn.is_stopped() && !turn.is_visible());
/// ```
#[derive(Clone, Default)]
pub struct Turn(Arc<Node>);

#[derive(Default)]
struct Node {
    /// Set once this turn is merged into another, which holds its state from then on.
    merged_into: OnceLock<Turn>,
    /// Outside the lock, because it is read between any two deltas.
    stopped: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    visible: bool,
    /// Restarts that failover has won and the sending side has not yet seen.
    unseen_restarts: usize,
    managed: bool,
    storing: bool,
    journal: Option<Arc<Journal>>,
    delivered: String,
    presentation: Presentation,
    /// How many [`Shield`]s there are, and whether an interruption waits for them.
    shields: usize,
    interrupted: bool,
    stop_wakers: Vec<Waker>,
    on_visible: Vec<Box<dyn FnOnce() + Send>>,
    on_end: Vec<EndHook>,
}

type EndHook = Box<dyn FnOnce(&Turn, Ending) -> BoxFuture<'static, ()> + Send>;

/// How a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// It ran to its end, or was stopped.
    Finished,
    /// It failed or was dropped.
    Failed,
    /// It failed or was dropped, and an inbox will take it up again.
    Suspended,
}

/// What the chat wants to see beside the answer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Presentation {
    pub(crate) verbose: Verbose,
    pub(crate) reasoning: ShowReasoning,
    pub(crate) prefix: Option<Arc<str>>,
    /// The header of the envelope that the model reads, which the chat must not see copied.
    pub(crate) header: Option<Arc<str>>,
}

impl Turn {
    /// A turn that has shown nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether any part of the reply may have reached the chat.
    pub fn is_visible(&self) -> bool {
        self.lock().1.visible
    }

    /// Records that the chat is about to see something. A service that sends by itself calls this
    /// first, so that a redelivery of the message is not answered twice.
    pub fn mark_visible(&self) {
        Self::show(self.lock().1);
    }

    /// Asks the turn to end: the model's stream is dropped, the send in flight finishes, and
    /// nothing more is sent.
    pub fn stop(&self) {
        let (node, mut state) = self.lock();
        node.stopped.store(true, Ordering::Release);
        let wakers = mem::take(&mut state.stop_wakers);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Whether the turn was asked to end.
    pub fn is_stopped(&self) -> bool {
        self.root().stopped.load(Ordering::Acquire)
    }

    /// Resolves once the turn is asked to end.
    pub fn stopped(&self) -> Stopped {
        Stopped {
            turn: self.clone(),
            registered: None,
        }
    }

    /// The Markdown of the answer that has reached the chat so far, up to about 1 MiB.
    pub fn delivered(&self) -> String {
        self.lock().1.delivered.clone()
    }

    /// Stops the turn as soon as it has no [`Shield`].
    pub(crate) fn interrupt(&self) {
        let (_, mut state) = self.lock();
        state.interrupted = true;
        if state.shields == 0 {
            drop(state);
            self.stop();
        }
    }

    pub(crate) fn shield(&self) -> Shield {
        self.lock().1.shields += 1;
        Shield(self.clone())
    }

    /// Runs `work` to its end, or drops it and gives `None` when the turn is stopped.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match future::select(self.stopped(), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((output, _)) => Some(output),
        }
    }

    /// Marks the turn visible, unless a restart got there first: then the caller's text is stale.
    pub(crate) fn try_mark_visible(&self) -> bool {
        let (_, state) = self.lock();
        let current = state.unseen_restarts == 0;
        if current {
            Self::show(state);
        }
        current
    }

    fn show(mut state: MutexGuard<'_, State>) {
        state.visible = true;
        state.unseen_restarts = 0;
        let hooks = mem::take(&mut state.on_visible);
        drop(state);
        hooks.into_iter().for_each(|hook| hook());
    }

    /// Wins the right to start the answer over, unless it is visible. The winner must emit
    /// `Event::Restart` next.
    pub(crate) fn try_restart(&self) -> bool {
        let (_, mut state) = self.lock();
        if !state.visible {
            state.unseen_restarts += 1;
        }
        !state.visible
    }

    /// The sending side has emptied its buffers for one `Event::Restart`.
    pub(crate) fn restart_seen(&self) {
        let (_, mut state) = self.lock();
        state.unseen_restarts = state.unseen_restarts.saturating_sub(1);
    }

    pub(crate) fn record_delivered(&self, markdown: &str) {
        let delivered = &mut self.lock().1.delivered;
        if delivered.len() < LONGEST_RECORD {
            delivered.push_str(markdown);
        }
    }

    pub(crate) fn presentation(&self) -> Presentation {
        self.lock().1.presentation.clone()
    }

    pub(crate) fn set_presentation(&self, presentation: Presentation) {
        self.lock().1.presentation = presentation;
    }

    /// Runs `hook` when the turn becomes visible, or now if it is.
    pub fn on_visible(&self, hook: impl FnOnce() + Send + 'static) {
        let (_, mut state) = self.lock();
        if state.visible {
            drop(state);
            hook();
        } else {
            state.on_visible.push(Box::new(hook));
        }
    }

    /// An inbox has the message, and its call ends as soon as that is stored.
    pub(crate) fn note_storing(&self) {
        self.lock().1.storing = true;
    }

    pub(crate) fn is_storing(&self) -> bool {
        self.lock().1.storing
    }

    pub(crate) fn attach(&self, journal: Arc<Journal>) {
        self.lock().1.journal = Some(journal);
    }

    /// Its journal, if the message came from an inbox.
    pub(crate) fn journal(&self) -> Option<Arc<Journal>> {
        self.lock().1.journal.clone()
    }

    /// Promises to honour a stop and to call [`Turn::end`].
    pub(crate) fn manage(&self) {
        self.lock().1.managed = true;
    }

    pub(crate) fn is_managed(&self) -> bool {
        self.lock().1.managed
    }

    /// Runs `hook` when a managed turn ends.
    pub(crate) fn on_end(
        &self,
        hook: impl FnOnce(&Turn, Ending) -> BoxFuture<'static, ()> + Send + 'static,
    ) {
        self.lock().1.on_end.push(Box::new(hook));
    }

    /// Starts the end hooks, and gives what remains of their work.
    pub(crate) fn end(&self, ending: Ending) -> Vec<BoxFuture<'static, ()>> {
        let hooks = mem::take(&mut self.lock().1.on_end);
        hooks.into_iter().map(|hook| hook(self, ending)).collect()
    }

    /// Makes `other`, which has not begun to run, the same turn as this one.
    pub(crate) fn absorb(&self, other: &Self) {
        let (node, mut state) = other.lock();
        if std::ptr::eq(node, self.root()) {
            return;
        }
        node.merged_into.get_or_init(|| self.clone());
        let absorbed = mem::take(&mut *state);
        drop(state);

        let (root, mut state) = self.lock();
        state.stop_wakers.extend(absorbed.stop_wakers);
        state.on_visible.extend(absorbed.on_visible);
        state.on_end.extend(absorbed.on_end);
        match (&state.journal, absorbed.journal) {
            (Some(own), Some(other)) => own.absorb(&other),
            (Some(_), None) => {}
            (None, other) => state.journal = other,
        }
        let visible = state.visible || absorbed.visible;
        drop(state);
        if visible {
            self.mark_visible();
        }
        if node.stopped.load(Ordering::Acquire) || root.stopped.load(Ordering::Acquire) {
            self.stop();
        }
    }

    fn root(&self) -> &Node {
        let mut node = &*self.0;
        while let Some(turn) = node.merged_into.get() {
            node = &turn.0;
        }
        node
    }

    fn lock(&self) -> (&Node, MutexGuard<'_, State>) {
        loop {
            let node = self.root();
            let state = node.state.lock().unwrap_or_else(PoisonError::into_inner);
            // A merge may have moved the state while this thread waited for the lock.
            if node.merged_into.get().is_none() {
                return (node, state);
            }
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("visible", &self.is_visible())
            .field("stopped", &self.is_stopped())
            .finish()
    }
}

/// Puts off an interruption, but not a stop, while the message is on its way into the history.
pub(crate) struct Shield(Turn);

impl Drop for Shield {
    fn drop(&mut self) {
        let (_, mut state) = self.0.lock();
        state.shields = state.shields.saturating_sub(1);
        if state.interrupted {
            drop(state);
            self.0.interrupt();
        }
    }
}

/// The future of [`Turn::stopped`]. Polling it again from the same task takes no lock.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are polled"]
pub struct Stopped {
    turn: Turn,
    registered: Option<Waker>,
}

impl Stopped {
    fn unregister(&mut self) {
        if let Some(waker) = self.registered.take() {
            let wakers = &mut self.turn.lock().1.stop_wakers;
            if let Some(position) = wakers.iter().position(|other| other.will_wake(&waker)) {
                wakers.swap_remove(position);
            }
        }
    }
}

impl Future for Stopped {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let registered = self
            .registered
            .as_ref()
            .is_some_and(|waker| waker.will_wake(cx.waker()));
        if !registered && !self.turn.is_stopped() {
            self.unregister();
            self.turn.lock().1.stop_wakers.push(cx.waker().clone());
            self.registered = Some(cx.waker().clone());
        }
        if self.turn.is_stopped() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.unregister();
    }
}
