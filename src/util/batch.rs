use std::{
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

use super::{catch_panic, debug_fields, lock};
use crate::{
    message::{BoxError, Error, FromOutcome, Inbound, NotReady, Outcome},
    turn::MergedCall,
};

/// Requests of several callers that become one call.
///
/// No task is spawned: the callers' futures poll the batch's driver. Before the inner call, whichever
/// caller is polled does so. Once the call has started, one caller owns the driver and polls it
/// directly, which unlike a shared future takes no lock for each delta. If that caller is dropped,
/// another takes over.
///
/// The last member gets the response and the others [`Outcome::Merged`]. All of them get an error
/// or a cancel.
pub struct Batch<R>(Arc<Shared<R>>);

/// A service that can answer for the requests that were merged into another.
pub trait BatchService<R>:
    Service<R, Response: FromOutcome + Send, Error: Into<BoxError>, Future: Send> + Send + 'static
{
}

impl<S, R> BatchService<R> for S where
    S: Service<R, Response: FromOutcome + Send, Error: Into<BoxError>, Future: Send>
        + Send
        + 'static
{
}

type Driver = BoxFuture<'static, Result<Outcome, Error>>;

struct Shared<R> {
    state: Mutex<State<R>>,
    cancelled: Notify,
    is_called: AtomicBool,
}

struct State<R> {
    /// The members whose requests have not been merged yet.
    members: Vec<Member<R>>,
    joined: usize,
    /// How many [`BatchFuture`]s there are. The last one to go drops the driver.
    present: usize,
    open: bool,
    /// The driver, while no member has it.
    parked: Option<Driver>,
    /// The driver needs a poll. Otherwise it is with a member, or will wake the [`Shared`].
    is_due: bool,
    /// The members that wait without the driver, by number.
    waiting: Vec<(usize, Waker)>,
    result: Option<Result<Outcome, Error>>,
}

struct Member<R> {
    number: usize,
    request: R,
    caller: Box<dyn Caller<R>>,
}

impl<R: Send + 'static> Batch<R> {
    /// Starts a batch, which takes members until `gate` resolves.
    ///
    /// `message` finds the turns that are told of a [`MergedCall`]. `on_call` turns the gate's output
    /// into something that is held while the call runs.
    pub fn start<S: BatchService<R>, G: Send + 'static, H: Send + 'static>(
        request: R,
        service: S,
        gate: impl Future<Output = G> + Send + 'static,
        merge: impl Fn(&mut R, R) + Send + 'static,
        message: fn(&R) -> Option<&Inbound>,
        on_call: impl FnOnce(G) -> H + Send + 'static,
    ) -> (Self, BatchFuture<R, S::Response>) {
        let batch = Self(Arc::new(Shared {
            state: Mutex::new(State {
                members: Vec::with_capacity(1),
                joined: 0,
                present: 0,
                open: true,
                parked: None,
                is_due: true,
                waiting: Vec::new(),
                result: None,
            }),
            cancelled: Notify::new(),
            is_called: AtomicBool::new(false),
        }));
        let mut state = lock(&batch.0.state);
        state.parked =
            Some(catch_panic(drive(batch.0.clone(), gate, merge, message, on_call)).boxed());
        let future = batch.add(&mut state, request, service);
        drop(state);
        (batch, future)
    }

    /// Adds a member, or hands the request back if it is too late.
    pub fn join<S: BatchService<R>>(
        &self,
        request: R,
        service: S,
    ) -> Result<BatchFuture<R, S::Response>, R> {
        let mut state = lock(&self.0.state);
        if !state.open {
            return Err(request);
        }
        Ok(self.add(&mut state, request, service))
    }

    fn add<S: BatchService<R>>(
        &self,
        state: &mut State<R>,
        request: R,
        service: S,
    ) -> BatchFuture<R, S::Response> {
        let (respond, response) = oneshot::channel();
        let number = state.joined;
        state.joined += 1;
        state.present += 1;
        state.members.push(Member {
            number,
            request,
            caller: Box::new(Responder { service, respond }),
        });
        BatchFuture {
            shared: self.0.clone(),
            number,
            driver: None,
            response,
        }
    }

    /// Whether the inner service has the request.
    pub fn is_called(&self) -> bool {
        self.0.is_called.load(Ordering::Acquire)
    }

    /// Resolves every member as [`Outcome::Cancelled`], unless the call has been made.
    pub fn cancel(&self) {
        lock(&self.0.state).open = false;
        self.0.cancelled.notify_one();
    }
}

async fn drive<R: 'static, G, H>(
    shared: Arc<Shared<R>>,
    gate: impl Future<Output = G>,
    merge: impl Fn(&mut R, R),
    message: fn(&R) -> Option<&Inbound>,
    on_call: impl FnOnce(G) -> H,
) -> Result<Outcome, Error> {
    let shared = &*shared;
    let prepare = async move {
        let gate_output = gate.await;
        let (members, guard) = {
            let mut state = lock(&shared.state);
            state.open = false;
            // Under the lock, so that a member is either withdrawn or told of the call. The call of a
            // single member ends with that member, so there is nothing to tell.
            let messages = state.members.iter().filter_map(|it| message(&it.request));
            let guard =
                (state.members.len() > 1).then(|| MergedCall::start(messages.map(Inbound::turn)));
            (mem::take(&mut state.members), guard)
        };
        let mut merged = members.into_iter().reduce(move |mut merged, later| {
            merge(&mut merged.request, later.request);
            Member {
                caller: later.caller,
                ..merged
            }
        })?;
        let readiness = poll_fn(|cx| merged.caller.poll_ready(cx)).await;
        Some(readiness.map(|()| (merged, gate_output, guard)))
    };
    let (merged, gate_output, guard) =
        match future::select(pin!(shared.cancelled.notified()), pin!(prepare)).await {
            Either::Right((Some(prepared), _)) => prepared.map_err(NotReady::wrap)?,
            _ => return Ok(Outcome::Cancelled),
        };
    let call = merged.caller.call(merged.request);
    shared.is_called.store(true, Ordering::Release);
    let held = on_call(gate_output);
    let outcome = call.await?;
    drop(held);
    if let Some(guard) = guard {
        guard.succeed();
    }
    Ok(outcome)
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

impl<R: 'static, S: BatchService<R>> Caller<R> for Responder<S, S::Response> {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.service.poll_ready(cx).map_err(Error::new)
    }

    fn call(mut self: Box<Self>, request: R) -> Driver {
        let (call, respond) = (self.service.call(request), self.respond);
        Box::pin(async move {
            let response = call.await.map_err(Error::new)?;
            let outcome = match response.outcome() {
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
pub struct BatchFuture<R, T> {
    shared: Arc<Shared<R>>,
    number: usize,
    driver: Option<Driver>,
    response: oneshot::Receiver<T>,
}

impl<R: Send + 'static, T> BatchFuture<R, T> {
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<Outcome, Error>> {
        if let Some(driver) = &mut self.driver {
            let result = ready!(driver.poll_unpin(cx));
            self.driver = None;
            return Poll::Ready(self.end(result));
        }
        let mut state = lock(&self.shared.state);
        if let Some(result) = &state.result {
            return Poll::Ready(result.clone());
        }
        let is_due = state.is_due;
        let Some(mut driver) = state.parked.take_if(|_| is_due) else {
            state.wait(self.number, cx);
            return Poll::Pending;
        };
        state.is_due = false;
        drop(state);
        if self.shared.is_called.load(Ordering::Acquire) {
            self.driver = Some(driver);
            return self.poll_result(cx);
        }

        let everyone = Waker::from(self.shared.clone());
        if let Poll::Ready(result) = driver.poll_unpin(&mut Context::from_waker(&everyone)) {
            return Poll::Ready(self.end(result));
        }
        let mut state = lock(&self.shared.state);
        state.parked = Some(driver);
        state.wait(self.number, cx);
        // A member that was woken during this poll found no driver, so wake it again.
        if state.is_due {
            wake_all(state);
        }
        Poll::Pending
    }

    fn end(&self, result: Result<Outcome, Error>) -> Result<Outcome, Error> {
        let mut state = lock(&self.shared.state);
        state.result = Some(result.clone());
        wake_all(state);
        result
    }
}

impl<R: Send + 'static, T: FromOutcome> Future for BatchFuture<R, T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.poll_result(cx))?;
        let response = self.response.try_recv();
        Poll::Ready(Ok(response.unwrap_or_else(|_| T::from_outcome(outcome))))
    }
}

impl<R, T> Drop for BatchFuture<R, T> {
    fn drop(&mut self) {
        let mut state = lock(&self.shared.state);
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

impl<R> Wake for Shared<R> {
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

debug_fields!(Batch<R>);
debug_fields!(BatchFuture<R, T>);
