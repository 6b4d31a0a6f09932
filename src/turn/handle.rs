use std::{
    fmt, mem,
    pin::{Pin, pin},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures::future::{self, Either};
use tokio::time::timeout;

use super::{
    end::{EndHooks, Ended, Ending},
    values::Values,
};

/// No model writes this much in one reply, but an endless stream must not fill the memory.
pub(super) const LONGEST_RECORD: usize = 1 << 20;
const HOOK_TIMEOUT: Duration = Duration::from_secs(60);

/// The life of one message and its reply, as the layers share it. Clones are the same turn.
///
/// The [module](super) says what a layer can do with it.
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
    /// A child keeps only its visibility and its effects. Its parent holds the rest.
    parent: Option<Turn>,
    /// Set once this turn is merged into another, which holds its state from then on.
    merged_into: OnceLock<Turn>,
    /// By [`Signal`]. They are outside the lock, because the stop is read between any two deltas.
    signals: [AtomicBool; 2],
    effects: AtomicU64,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Debug)]
enum Signal {
    Stop,
    Acknowledge,
}

#[derive(Default)]
struct State {
    visible: bool,
    managed: bool,
    ending: Option<Ending>,
    delivered: String,
    values: Values,
    /// How many [`InterruptGuard`]s there are, and whether an interruption waits for them.
    guards: usize,
    interrupted: bool,
    /// By [`Signal`].
    wakers: [Vec<Waker>; 2],
    on_visible: Vec<Box<dyn FnOnce() + Send>>,
    on_end: EndHooks,
}

/// Making turns.
impl Turn {
    /// A turn that has shown nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A turn for one of several model calls, so that each can fail over.
    ///
    /// It starts out not visible and with no effects, whatever this turn has done. Its own count
    /// for this turn too. All else is shared: the stop, the values, the delivered text and the end.
    #[must_use]
    pub fn child(&self) -> Self {
        let mut node = Node::default();
        node.parent = Some(self.clone());
        Self(Arc::new(node))
    }

    /// Makes `later`, which has not begun to run, the same turn as this one. For a child, this acts
    /// on its parent.
    pub fn merge(&self, later: &Self) {
        let (this, later) = (self.root(), later.root());
        let (node, mut state) = later.lock();
        if std::ptr::eq(node, this.node()) {
            return;
        }
        node.merged_into.get_or_init(|| this.clone());
        let merged = mem::take(&mut *state);
        drop(state);

        let (own, mut state) = this.lock();
        for (wakers, more) in state.wakers.iter_mut().zip(merged.wakers) {
            wakers.extend(more);
        }
        state.on_visible.extend(merged.on_visible);
        state.on_end.append(merged.on_end);
        state.values.merge(merged.values);
        let visible = state.visible || merged.visible;
        drop(state);
        let effects = node.effects.load(Ordering::Acquire);
        own.effects.fetch_add(effects, Ordering::AcqRel);
        if visible {
            this.mark_visible();
        }
        for signal in [Signal::Stop, Signal::Acknowledge] {
            if node.has(signal) || own.has(signal) {
                this.raise(signal);
            }
        }
    }
}

/// What cannot be taken back.
impl Turn {
    /// Whether any part of the reply may have reached the chat. A failure before that is safe to
    /// redeliver or to start over on another model; one after it is not.
    pub fn is_visible(&self) -> bool {
        self.lock().1.visible
    }

    /// Records that the chat is about to see something. A service that sends by itself calls this
    /// first, so that a redelivery of the message is not answered twice.
    pub fn mark_visible(&self) {
        let (node, mut state) = self.lock();
        state.visible = true;
        let hooks = mem::take(&mut state.on_visible);
        drop(state);
        hooks.into_iter().for_each(|hook| hook());
        if let Some(parent) = &node.parent {
            parent.mark_visible();
        }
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

    /// The Markdown of the answer that has reached the chat so far, up to about 1 MiB.
    pub fn delivered(&self) -> String {
        self.shared().delivered.clone()
    }

    /// Adds to the [delivered](Self::delivered) text, once the platform has taken a piece.
    pub fn record_delivered(&self, markdown: &str) {
        let delivered = &mut self.shared().delivered;
        if delivered.len() < LONGEST_RECORD {
            delivered.push_str(markdown);
        }
    }

    /// Records that something is about to happen which must not happen twice, such as a booking.
    ///
    /// Retry, Failover and Session never repeat a call during which this was said. They repeat a
    /// later call as usual.
    pub fn mark_effect(&self) {
        let node = self.node();
        node.effects.fetch_add(1, Ordering::AcqRel);
        if let Some(parent) = &node.parent {
            parent.mark_effect();
        }
    }

    /// How many effects were [marked](Self::mark_effect). A layer that repeats calls reads this
    /// before each one, and gives up if it has changed.
    pub fn effects(&self) -> u64 {
        self.node().effects.load(Ordering::Acquire)
    }
}

/// Stopping.
impl Turn {
    /// Asks the turn to end: the model's stream is dropped, the send in flight finishes, and
    /// nothing more is sent.
    pub fn stop(&self) {
        self.raise(Signal::Stop);
    }

    /// Whether the turn was asked to end.
    pub fn is_stopped(&self) -> bool {
        self.has(Signal::Stop)
    }

    /// Resolves once the turn is asked to end.
    pub fn stopped(&self) -> Stopped {
        Stopped(self.wait_for(Signal::Stop))
    }

    /// Runs `work` to its end, or drops it and gives `None` when the turn is stopped.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match future::select(self.stopped(), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((output, _)) => Some(output),
        }
    }

    /// Stops the turn in favour of a newer message, as soon as it has no [`InterruptGuard`].
    pub fn interrupt(&self) {
        let mut state = self.shared();
        state.interrupted = true;
        if state.guards == 0 {
            drop(state);
            self.stop();
        }
    }

    /// Puts off an [interruption](Self::interrupt), but not a stop, until the guard is dropped.
    /// Hold one while the message is on its way into the history, or the next turn would miss it.
    pub fn defer_interrupts(&self) -> InterruptGuard {
        self.shared().guards += 1;
        InterruptGuard(self.clone())
    }
}

/// Acknowledging.
impl Turn {
    /// Says that the receiver may acknowledge the message, since this layer holds it now.
    pub fn acknowledge(&self) {
        self.raise(Signal::Acknowledge);
    }

    /// Resolves once a layer has said that the message may be [acknowledged](Self::acknowledge).
    pub fn acknowledged(&self) -> impl Future<Output = ()> + Send + Unpin + use<> {
        self.wait_for(Signal::Acknowledge)
    }
}

/// Typed values: one of each type, for the length of the turn.
impl Turn {
    /// Keeps `value`, in place of any other of its type. When two turns merge, the later one's
    /// value wins.
    pub fn insert<T: Send + 'static>(&self, value: T) {
        self.insert_with_merge(value, |earlier, later| *earlier = later);
    }

    /// Keeps `value`, and combines it by `merge` with that of a later turn that is merged into this
    /// one. `merge` must not use the turn.
    pub fn insert_with_merge<T: Send + 'static>(&self, value: T, merge: fn(&mut T, T)) {
        let replaced = self.shared().values.insert(value, merge);
        // Dropped outside the lock, since its destructor may use the turn.
        drop(replaced);
    }

    /// A copy of the value of this type. Keep a large value in an `Arc`.
    pub fn get<T: Clone + 'static>(&self) -> Option<T> {
        self.shared().values.get_mut::<T>().cloned()
    }

    /// Changes the value of this type, starting from its default. `change` runs under the turn's
    /// lock, so it must not use the turn.
    pub fn update<T: Default + Send + 'static, U>(&self, change: impl FnOnce(&mut T) -> U) -> U {
        let values = &mut self.shared().values;
        if let Some(value) = values.get_mut() {
            return change(value);
        }
        let mut value = T::default();
        let output = change(&mut value);
        values.insert(value, |earlier, later| *earlier = later);
        output
    }
}

/// The end.
impl Turn {
    /// Runs `hook` once, when the turn ends, and tells it how.
    ///
    /// Deliver waits for the hooks, in the order that they were added, before the chat's next turn
    /// begins. If nothing [manages](Self::manage) the turn, they run when its last clone is dropped,
    /// so a hook must not hold one. A hook that panics or takes over a minute is logged and dropped,
    /// and the others still run.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// use tower_reply::turn::{Ending, Turn};
    ///
    /// let (turn, (refund, refunded)) = (Turn::new(), std::sync::mpsc::channel());
    /// turn.on_end(async move |ended| {
    ///     if !ended.is_visible() {
    ///         refund.send(ended.how()).unwrap();
    ///     }
    /// });
    /// turn.manage().end(Ending::Failed).await;
    /// assert_eq!(refunded.try_recv(), Ok(Ending::Failed));
    /// # }
    /// ```
    pub fn on_end<F>(&self, hook: impl FnOnce(Ended) -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.on_end_without_timeout(async |ended| {
            if timeout(HOOK_TIMEOUT, hook(ended)).await.is_err() {
                tracing::error!("a hook did not finish within {HOOK_TIMEOUT:?} of its turn's end");
            }
        });
    }

    /// [`on_end`](Self::on_end) for a hook that the chat must wait for however long it takes, as for
    /// the write of its history during an outage of the store.
    pub fn on_end_without_timeout<F>(&self, hook: impl FnOnce(Ended) -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.shared().on_end.push(hook);
    }

    /// Takes charge of the turn, as Deliver does. The holder promises to return soon after a stop,
    /// so Queue lets its call finish, and to say how the turn ended.
    pub fn manage(&self) -> ManagedTurn {
        self.shared().managed = true;
        ManagedTurn(self.root().clone())
    }

    /// Whether a layer has [taken charge](Self::manage) of the turn.
    pub fn is_managed(&self) -> bool {
        self.shared().managed
    }
}

impl Turn {
    fn has(&self, signal: Signal) -> bool {
        self.root().node().has(signal)
    }

    fn raise(&self, signal: Signal) {
        let (node, mut state) = self.root().lock();
        node.signals[signal as usize].store(true, Ordering::Release);
        let wakers = mem::take(&mut state.wakers[signal as usize]);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    fn wait_for(&self, signal: Signal) -> Raised {
        Raised {
            turn: self.root().clone(),
            signal,
            registered: None,
        }
    }

    /// The ancestor that is nobody's child.
    pub(super) fn root(&self) -> &Self {
        let mut turn = self;
        while let Some(parent) = &turn.0.parent {
            turn = parent;
        }
        turn
    }

    /// The node that holds this turn's own state, after any merges.
    fn node(&self) -> &Node {
        let mut node = &*self.0;
        while let Some(turn) = node.merged_into.get() {
            node = &turn.0;
        }
        node
    }

    fn lock(&self) -> (&Node, MutexGuard<'_, State>) {
        loop {
            let node = self.node();
            let state = node.state.lock().unwrap_or_else(PoisonError::into_inner);
            // A merge may have moved the state while this thread waited for the lock.
            if node.merged_into.get().is_none() {
                return (node, state);
            }
        }
    }

    /// The state that a turn shares with its children.
    fn shared(&self) -> MutexGuard<'_, State> {
        self.root().lock().1
    }
}

impl Node {
    fn has(&self, signal: Signal) -> bool {
        self.signals[signal as usize].load(Ordering::Acquire)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        drop(state.end(Ending::Unmanaged));
    }
}

impl State {
    /// Ends the turn, unless it has ended. The hooks start when the result is polled or dropped.
    fn end(&mut self, how: Ending) -> impl Future<Output = ()> + Send + use<> {
        let how = *self.ending.get_or_insert(how);
        mem::take(&mut self.on_end).run(how, self.visible, &self.delivered)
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

/// The duty to end a turn, from [`Turn::manage`]. Dropping it ends the turn as
/// [`Ending::Dropped`].
#[derive(Debug)]
#[must_use = "dropping it ends the turn"]
pub struct ManagedTurn(Turn);

impl ManagedTurn {
    /// The turn.
    pub fn turn(&self) -> &Turn {
        &self.0
    }

    /// Ends the turn, and runs its [hooks](Turn::on_end). They finish even if the future is
    /// dropped. The first ending stands.
    pub fn end(&self, how: Ending) -> impl Future<Output = ()> + Send + use<> {
        self.0.shared().end(how)
    }
}

impl Drop for ManagedTurn {
    fn drop(&mut self) {
        drop(self.end(Ending::Dropped));
    }
}

/// Puts off an interruption while it lives. See [`Turn::defer_interrupts`].
#[derive(Debug)]
#[must_use = "dropping it lets the turn be interrupted"]
pub struct InterruptGuard(Turn);

impl Drop for InterruptGuard {
    fn drop(&mut self) {
        let mut state = self.0.shared();
        state.guards = state.guards.saturating_sub(1);
        if state.interrupted {
            drop(state);
            self.0.interrupt();
        }
    }
}

/// The future of [`Turn::stopped`]. Polling it again from the same task takes no lock.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are polled"]
pub struct Stopped(Raised);

impl Future for Stopped {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx)
    }
}

/// Resolves once a [`Signal`] is raised.
#[derive(Debug)]
struct Raised {
    turn: Turn,
    signal: Signal,
    registered: Option<Waker>,
}

impl Raised {
    fn unregister(&mut self) {
        if let Some(waker) = self.registered.take() {
            let wakers = &mut self.turn.shared().wakers[self.signal as usize];
            if let Some(position) = wakers.iter().position(|other| other.will_wake(&waker)) {
                wakers.swap_remove(position);
            }
        }
    }
}

impl Future for Raised {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let registered = self.registered.as_ref();
        let is_registered = registered.is_some_and(|waker| waker.will_wake(cx.waker()));
        if !is_registered && !self.turn.has(self.signal) {
            self.unregister();
            self.turn.shared().wakers[self.signal as usize].push(cx.waker().clone());
            self.registered = Some(cx.waker().clone());
        }
        if self.turn.has(self.signal) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.unregister();
    }
}
