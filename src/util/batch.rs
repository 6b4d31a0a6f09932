use std::{
    any::Any,
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use futures::{
    FutureExt,
    future::{self, BoxFuture, Either, Shared, WeakShared},
};
use tokio::sync::{Notify, oneshot};
use tower::Service;

use super::{catch_panic, lock};
use crate::message::{BoxError, Error, FromOutcome, Outcome};

/// Requests of several callers that become one call.
///
/// No task is spawned: the call is a shared future, driven by whichever member is still there. The
/// last member gets the response and the others [`Outcome::Merged`]. All of them get an error or
/// a cancel.
pub(crate) struct Batch<R> {
    roll: Arc<Roll<R>>,
    /// Weak, so that the call is dropped with its last member.
    driver: Option<WeakShared<Driver>>,
}

type Driver = BoxFuture<'static, Result<Outcome, Error>>;

struct Roll<R> {
    state: Mutex<State<R>>,
    cancelled: Notify,
}

struct State<R> {
    members: Vec<Member<R>>,
    joined: usize,
    open: bool,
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
        let state = Mutex::new(State {
            members: Vec::with_capacity(1),
            joined: 0,
            open: true,
        });
        let roll = Arc::new(Roll {
            state,
            cancelled: Notify::new(),
        });
        let driver = catch_panic(drive(roll.clone(), gate, merge, on_call))
            .boxed()
            .shared();
        let batch = Self {
            roll,
            driver: driver.downgrade(),
        };
        let membership = batch.enrol(&mut lock(&batch.roll.state), driver, request, service);
        (batch, membership)
    }

    /// Adds a member, or hands the request back if it is too late.
    pub(crate) fn join<S>(&self, request: R, service: &S) -> Result<Membership<R, S::Response>, R>
    where
        S: Service<R, Response: Send + 'static, Error: Into<BoxError>, Future: Send + 'static>
            + Clone
            + Send
            + 'static,
    {
        let mut state = lock(&self.roll.state);
        match self
            .driver
            .as_ref()
            .filter(|_| state.open)
            .and_then(WeakShared::upgrade)
        {
            Some(driver) => Ok(self.enrol(&mut state, driver, request, service.clone())),
            None => Err(request),
        }
    }

    fn enrol<S>(
        &self,
        state: &mut State<R>,
        driver: Shared<Driver>,
        request: R,
        service: S,
    ) -> Membership<R, S::Response>
    where
        S: Service<R, Response: Send + 'static, Error: Into<BoxError>, Future: Send + 'static>
            + Send
            + 'static,
    {
        let (respond, response) = oneshot::channel();
        let number = state.joined;
        state.joined += 1;
        state.members.push(Member {
            number,
            request,
            caller: Box::new(Responder { service, respond }),
        });
        Membership {
            roll: self.roll.clone(),
            number,
            driver,
            response,
        }
    }

    /// Whether it still takes members.
    pub(crate) fn is_open(&self) -> bool {
        lock(&self.roll.state).open
    }

    /// Resolves every member as [`Outcome::Cancelled`], unless the call has been made.
    pub(crate) fn cancel(&self) {
        lock(&self.roll.state).open = false;
        self.roll.cancelled.notify_one();
    }
}

async fn drive<R, G, H>(
    roll: Arc<Roll<R>>,
    gate: impl Future<Output = G>,
    merge: impl Fn(&mut R, R),
    on_call: impl FnOnce(G) -> H,
) -> Result<Outcome, Error> {
    let roll = &*roll;
    let prepare = async move {
        let passed = gate.await;
        let members = {
            let mut state = lock(&roll.state);
            state.open = false;
            mem::take(&mut state.members)
        };
        let mut merged = members.into_iter().reduce(move |mut merged, later| {
            merge(&mut merged.request, later.request);
            Member {
                caller: later.caller,
                ..merged
            }
        })?;
        let readiness = poll_fn(|cx| merged.caller.poll_ready(cx)).await;
        Some(readiness.map(|()| (merged, passed)))
    };
    let (merged, passed) =
        match future::select(pin!(roll.cancelled.notified()), pin!(prepare)).await {
            Either::Right((Some(prepared), _)) => prepared?,
            _ => return Ok(Outcome::Cancelled),
        };
    let call = merged.caller.call(merged.request);
    let _held = on_call(passed);
    call.await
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
    driver: Shared<Driver>,
    response: oneshot::Receiver<T>,
}

impl<R, T: FromOutcome> Future for Membership<R, T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.driver.poll_unpin(cx))?;
        Poll::Ready(Ok(self
            .response
            .try_recv()
            .unwrap_or_else(|_| T::from_outcome(outcome))))
    }
}

impl<R, T> Drop for Membership<R, T> {
    fn drop(&mut self) {
        let mut state = lock(&self.roll.state);
        let position = state
            .members
            .iter()
            .position(|member| member.number == self.number);
        let withdrawn = position.map(|position| state.members.remove(position));
        // The request and the service have destructors that are not ours to run under the lock.
        drop(state);
        drop(withdrawn);
    }
}
