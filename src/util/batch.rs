use std::{
    any::Any,
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker, ready},
};

use futures::{
    FutureExt,
    future::{self, BoxFuture, Either},
};
use tokio::sync::{Notify, oneshot};
use tower::Service;

use super::{catch_panic, lock};
use crate::{
    message::{BoxError, Error, FromOutcome, Inbound, Outcome},
    turn::HeldHooks,
};

/// Requests of several callers that become one call.
///
/// No task is spawned. Until the call is made, any member that is polled moves the batch on. The
/// first to be polled after the call has woken keeps it, and hands it on if it is dropped; unlike a
/// shared future, that takes no lock for each delta.
///
/// The last member gets the response and the others [`Outcome::Merged`]. All of them get an error
/// or a cancel.
pub(crate) struct Batch<R>(Arc<Roll<R>>);

type Driver = BoxFuture<'static, Result<Outcome, Error>>;

struct Roll<R> {
    state: Mutex<State<R>>,
    cancelled: Notify,
    is_called: AtomicBool,
}

struct State<R> {
    /// Those whose requests have not been merged yet.
    members: Vec<Member<R>>,
    joined: usize,
    /// How many [`Membership`]s there are. The last one to go drops the driver.
    present: usize,
    open: bool,
    /// The driver, while no member has it.
    parked: Option<Driver>,
    /// The driver needs a poll. Otherwise it is with a member, or will wake the [`Roll`].
    is_due: bool,
    /// The members that wait without the driver, by number.
    waiting: Vec<(usize, Waker)>,
    ending: Option<Result<Outcome, Error>>,
}

struct Member<R> {
    number: usize,
    request: R,
    caller: Box<dyn Caller<R>>,
}

impl<R: Send + 'static> Batch<R> {
    /// Starts a batch, which takes members until `gate` resolves.
    ///
    /// `on_call` turns the gate's output into something that is held while the call runs.
    pub(crate) fn start<S, G, H>(
        request: R,
        service: S,
        gate: impl Future<Output = G> + Send + 'static,
        merge: impl Fn(&mut R, R) + Send + 'static,
        on_call: impl FnOnce(G) -> H + Send + 'static,
    ) -> (Self, Membership<R, S::Response>)
    where
        S: Service<R, Response: Send + 'static, Error: Into<BoxError>, Future: Send + 'static>
            + Send
            + 'static,
        G: Send + 'static,
        H: Send + 'static,
    {
        let batch = Self(Arc::new(Roll {
            state: Mutex::new(State {
                members: Vec::with_capacity(1),
                joined: 0,
                present: 0,
                open: true,
                parked: None,
                is_due: true,
                waiting: Vec::new(),
                ending: None,
            }),
            cancelled: Notify::new(),
            is_called: AtomicBool::new(false),
        }));
        let mut state = lock(&batch.0.state);
        state.parked = Some(catch_panic(drive(batch.0.clone(), gate, merge, on_call)).boxed());
        let membership = batch.enrol(&mut state, request, service);
        drop(state);
        (batch, membership)
    }

    /// Adds a member, or hands the request back if it is too late.
    pub(crate) fn join<S>(&self, request: R, service: S) -> Result<Membership<R, S::Response>, R>
    where
        S: Service<R, Response: Send + 'static, Error: Into<BoxError>, Future: Send + 'static>
            + Send
            + 'static,
    {
        let mut state = lock(&self.0.state);
        if !state.open {
            return Err(request);
        }
        Ok(self.enrol(&mut state, request, service))
    }

    fn enrol<S>(&self, state: &mut State<R>, request: R, service: S) -> Membership<R, S::Response>
    where
        S: Service<R, Response: Send + 'static, Error: Into<BoxError>, Future: Send + 'static>
            + Send
            + 'static,
    {
        let (respond, response) = oneshot::channel();
        let number = state.joined;
        state.joined += 1;
        state.present += 1;
        state.members.push(Member {
            number,
            request,
            caller: Box::new(Responder { service, respond }),
        });
        Membership {
            roll: self.0.clone(),
            number,
            driver: None,
            response,
        }
    }

    /// Whether the inner service has the request.
    pub(crate) fn is_called(&self) -> bool {
        self.0.is_called.load(Ordering::Acquire)
    }

    /// Resolves every member as [`Outcome::Cancelled`], unless the call has been made.
    pub(crate) fn cancel(&self) {
        lock(&self.0.state).open = false;
        self.0.cancelled.notify_one();
    }
}

async fn drive<R: 'static, G, H>(
    roll: Arc<Roll<R>>,
    gate: impl Future<Output = G>,
    merge: impl Fn(&mut R, R),
    on_call: impl FnOnce(G) -> H,
) -> Result<Outcome, Error> {
    let roll = &*roll;
    let prepare = async move {
        let passed = gate.await;
        let (members, hooks) = {
            let mut state = lock(&roll.state);
            state.open = false;
            // Under the lock, so that a member is either withdrawn or has its hooks held.
            let hooks = hooks_of(&state.members);
            (mem::take(&mut state.members), hooks)
        };
        let mut merged = members.into_iter().reduce(move |mut merged, later| {
            merge(&mut merged.request, later.request);
            Member {
                caller: later.caller,
                ..merged
            }
        })?;
        let readiness = poll_fn(|cx| merged.caller.poll_ready(cx)).await;
        Some(readiness.map(|()| (merged, passed, hooks)))
    };
    let (merged, passed, hooks) =
        match future::select(pin!(roll.cancelled.notified()), pin!(prepare)).await {
            Either::Right((Some(prepared), _)) => prepared?,
            _ => return Ok(Outcome::Cancelled),
        };
    let call = merged.caller.call(merged.request);
    roll.is_called.store(true, Ordering::Release);
    let held = on_call(passed);
    let outcome = call.await?;
    drop(held);
    hooks.run().await;
    Ok(outcome)
}

/// A message that has joined a call is handled by it, even if its own caller is dropped.
fn hooks_of<R: 'static>(members: &[Member<R>]) -> HeldHooks {
    // The call of a single member ends with it.
    if members.len() < 2 {
        return HeldHooks::default();
    }
    let messages = members
        .iter()
        .filter_map(|member| (&member.request as &dyn Any).downcast_ref());
    messages
        .map(|message: &Inbound| message.on_handled().hold())
        .collect()
}

/// A member's inner service with its types erased, since one layer may wrap several services.
trait Caller<R>: Send {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>>;
    /// Answers its member, and gives the outcome for the others.
    fn call(self: Box<Self>, request: R) -> Driver;
}

struct Responder<S, T> {
    service: S,
    respond: oneshot::Sender<T>,
}

impl<R, S> Caller<R> for Responder<S, S::Response>
where
    S: Service<R, Response: Send + 'static, Error: Into<BoxError>, Future: Send + 'static> + Send,
{
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.service.poll_ready(cx).map_err(Error::new)
    }

    fn call(self: Box<Self>, request: R) -> Driver {
        let Self {
            mut service,
            respond,
        } = *self;
        let call = service.call(request);
        Box::pin(async move {
            let response = call.await.map_err(Error::new)?;
            let outcome = match (&response as &dyn Any).downcast_ref() {
                Some(Outcome::Cancelled) => Outcome::Cancelled,
                _ => Outcome::Merged,
            };
            // The member may be gone; the others only need to know how the call ended.
            let _ = respond.send(response);
            Ok(outcome)
        })
    }
}

/// One caller's share of a [`Batch`]. Dropping it while the batch is open withdraws its request.
pub(crate) struct Membership<R, T> {
    roll: Arc<Roll<R>>,
    number: usize,
    driver: Option<Driver>,
    response: oneshot::Receiver<T>,
}

impl<R: Send + 'static, T> Membership<R, T> {
    fn poll_ending(&mut self, cx: &mut Context<'_>) -> Poll<Result<Outcome, Error>> {
        if let Some(driver) = &mut self.driver {
            let ending = ready!(driver.poll_unpin(cx));
            self.driver = None;
            return Poll::Ready(self.end(ending));
        }
        let mut state = lock(&self.roll.state);
        if let Some(ending) = &state.ending {
            return Poll::Ready(ending.clone());
        }
        let is_due = state.is_due;
        let Some(mut driver) = state.parked.take_if(|_| is_due) else {
            state.wait(self.number, cx);
            return Poll::Pending;
        };
        state.is_due = false;
        drop(state);
        if self.roll.is_called.load(Ordering::Acquire) {
            self.driver = Some(driver);
            return self.poll_ending(cx);
        }

        let everyone = Waker::from(self.roll.clone());
        if let Poll::Ready(ending) = driver.poll_unpin(&mut Context::from_waker(&everyone)) {
            return Poll::Ready(self.end(ending));
        }
        let mut state = lock(&self.roll.state);
        state.parked = Some(driver);
        state.wait(self.number, cx);
        // Those who were woken during the poll found no driver.
        if state.is_due {
            wake_all(state);
        }
        Poll::Pending
    }

    fn end(&self, ending: Result<Outcome, Error>) -> Result<Outcome, Error> {
        let mut state = lock(&self.roll.state);
        state.ending = Some(ending.clone());
        wake_all(state);
        ending
    }
}

impl<R: Send + 'static, T: FromOutcome> Future for Membership<R, T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.poll_ending(cx))?;
        let response = self.response.try_recv();
        Poll::Ready(Ok(response.unwrap_or_else(|_| T::from_outcome(outcome))))
    }
}

impl<R, T> Drop for Membership<R, T> {
    fn drop(&mut self) {
        let mut state = lock(&self.roll.state);
        let is_own = |member: &Member<R>| member.number == self.number;
        let position = state.members.iter().position(is_own);
        let withdrawn = position.map(|position| state.members.remove(position));
        state.waiting.retain(|(number, _)| *number != self.number);
        state.present -= 1;

        // The request, the service and the call have destructors that must not run under the lock.
        if state.present == 0 {
            state.open = false;
            self.driver = self.driver.take().or_else(|| state.parked.take());
            drop(state);
        } else if self.driver.is_some() {
            state.parked = self.driver.take();
            state.is_due = true;
            wake_all(state);
        } else {
            drop(state);
        }
        drop(withdrawn);
    }
}

impl<R> State<R> {
    fn wait(&mut self, member: usize, cx: &Context<'_>) {
        self.waiting.retain(|(number, _)| *number != member);
        self.waiting.push((member, cx.waker().clone()));
    }
}

impl<R> Wake for Roll<R> {
    fn wake(self: Arc<Self>) {
        let mut state = lock(&self.state);
        state.is_due = true;
        wake_all(state);
    }
}

fn wake_all<R>(mut state: MutexGuard<'_, State<R>>) {
    let waiting = mem::take(&mut state.waiting);
    drop(state);
    waiting.into_iter().for_each(|(_, waker)| waker.wake());
}
