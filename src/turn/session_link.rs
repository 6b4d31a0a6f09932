//! How a command layer finds the session layer below it.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures::{FutureExt, future::BoxFuture};
use tower::Service;

use super::{SessionAction, SessionControl, SessionKey, SessionReport, SessionRequest};
use crate::{
    message::{BoxError, Error, Inbound, Reply},
    util::{debug_fields, lock, whitespace::skip_gap},
};

/// A command layer's connection to the session layer below it. Clones share it.
///
/// It is needed only to write a command layer or a session layer of your own.
///
/// A link that was given its session with [`to`](Self::to) calls it directly. A default one has to
/// find it, among layers that may refuse a message or may choose its session:
///
/// - Until a message has reached the session, a request travels down with its message. If a layer in
///   between answers or fails in its place, the link calls the session that
///   [announced](Self::announce) itself.
/// - From then on it calls the session directly.
/// - Once a message has reached another session service, or has reached it under another
///   [`SessionKey`], only the layers in between know the right session. Every request then travels
///   down, and such a layer must pass on what does not [need an answer](needs_answer).
#[derive(Clone, Default)]
pub struct SessionLink(Arc<Route>);

#[derive(Default)]
struct Route {
    session: OnceLock<Arc<dyn SessionControl>>,
    is_given: bool,
    is_reached: AtomicBool,
    /// A layer in between chooses the session.
    varies: AtomicBool,
}

/// In the extensions of a message on its way from the command layer to the session.
#[derive(Clone)]
struct Tracker {
    route: Arc<Route>,
    /// The message's key when it left the command layer.
    key: SessionKey,
    pending: Option<Arc<Pending>>,
}

struct Pending {
    /// Taken by the side that carries it out, so that only one does.
    request: Mutex<Option<SessionRequest>>,
    report: OnceLock<SessionReport>,
    needs_answer: bool,
}

tokio::task_local! {
    /// The link whose [`SessionLink::discover`] is on the call stack.
    static DISCOVERING: Arc<Route>;
}

/// Whether a message below the command layer is for the model to answer.
///
/// It is not if it only carries a request for the session, is a notice such as an unsend, is a text
/// that the program sends or records, or is [resumed](super::Turn::is_resumed). A layer that counts,
/// refuses or pays for messages should pass those on untouched.
/// A [continued](super::Turn::is_continued) one needs its answer, but has been counted.
pub fn needs_answer(message: &Inbound) -> bool {
    let tracker = message.extensions().get::<Tracker>();
    let pending = tracker.and_then(|tracker| tracker.pending.as_ref());
    pending.map_or(message.asks_model(), |pending| pending.needs_answer)
        && !message.turn().is_resumed()
}

/// The command layer's side.
impl SessionLink {
    /// A link to `session`, for a stack in which no layer in between chooses the session.
    pub fn to(session: Arc<dyn SessionControl>) -> Self {
        Self(Arc::new(Route {
            session: session.into(),
            is_given: true,
            ..Route::default()
        }))
    }

    /// Runs the inner service's `poll_ready`, and notes a session that announces itself during it.
    pub fn discover<T>(&self, poll_ready: impl FnOnce() -> T) -> T {
        match self.0.session.get() {
            Some(_) => poll_ready(),
            None => DISCOVERING.sync_scope(self.0.clone(), poll_ready),
        }
    }

    /// Marks an ordinary message before it is passed on, to learn which session it reaches.
    pub fn track(&self, message: &mut Inbound) {
        if !self.0.is_given {
            self.attach(message, None);
        }
    }

    /// Has the session of `message` carry out `action`. With `needs_answer`, the message also goes
    /// through `inner`, which must be ready, to the model.
    ///
    /// It gives the session's report and the reply to the message. With no session below there is no
    /// report, and `inner` gets the message as an ordinary one.
    pub fn call<S>(
        &self,
        inner: &mut S,
        mut message: Inbound,
        action: SessionAction,
        needs_answer: bool,
    ) -> BoxFuture<'static, Result<(Option<SessionReport>, Reply), Error>>
    where
        S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
    {
        let route = self.0.clone();
        let pending = Arc::new(Pending {
            request: Mutex::new(Some(SessionRequest::of(&message, action))),
            report: OnceLock::new(),
            needs_answer,
        });
        let is_direct = route.is_given || route.is_reached.load(Relaxed);
        let direct = route.only_session().filter(|_| is_direct && !needs_answer);
        let direct = direct.cloned().ok_or_else(|| {
            self.attach(&mut message, Some(pending.clone()));
            inner.call(message)
        });
        Box::pin(async move {
            let (session, reply) = match direct {
                Ok(session) => (Some(session), Ok(Reply::empty())),
                Err(call) => {
                    let reply = call.await.map_err(Error::new);
                    (route.only_session().cloned(), reply)
                }
            };
            let request = lock(&pending.request).take();
            let Some((session, request)) = session.zip(request) else {
                return Ok((pending.report.get().cloned(), reply?));
            };
            let report = execute(&session, request).await?;
            // A layer's refusal stands for the question, but not for the command.
            let reply = if needs_answer { reply? } else { Reply::empty() };
            Ok((Some(report), reply))
        })
    }

    fn attach(&self, message: &mut Inbound, pending: Option<Arc<Pending>>) {
        let tracker = Tracker {
            route: self.0.clone(),
            key: SessionKey::of(message),
            pending,
        };
        message.extensions_mut().insert(tracker);
    }
}

/// The session layer's side. Every clone of a service must give the same `Arc` as `session`.
impl SessionLink {
    /// Makes `session` known to a command layer above. Call it in `poll_ready`.
    pub fn announce(session: &Arc<dyn SessionControl>) {
        _ = DISCOVERING.try_with(|route| route.note(session, true));
    }

    /// Takes the request that `message` carries, if any. Call it first in `call`, and await the
    /// future, which carries the request out and says whether the message is then to be answered.
    ///
    /// The text of a `/new` becomes what followed the command.
    pub fn receive(
        session: &Arc<dyn SessionControl>,
        message: &mut Inbound,
    ) -> Option<BoxFuture<'static, Result<bool, Error>>> {
        let tracker = message.extensions_mut().remove::<Tracker>()?;
        tracker
            .route
            .note(session, tracker.key == SessionKey::of(message));
        tracker.route.is_reached.store(true, Relaxed);
        let pending = tracker.pending?;
        let action = lock(&pending.request).take().map(|request| request.action);
        if let (Some(SessionAction::Reset(_)), Some(command)) = (&action, message.command()) {
            *message.text_mut() = skip_gap(command.rest()).to_owned();
        }
        // Made anew, since a layer in between may have changed the message's key.
        let work = action.map(|action| execute(session, SessionRequest::of(message, action)));
        let finish = async move {
            if let Some(work) = work {
                _ = pending.report.set(work.await?);
            }
            Ok(pending.needs_answer)
        };
        Some(finish.boxed())
    }
}

debug_fields!(SessionLink);

impl Route {
    fn note(&self, session: &Arc<dyn SessionControl>, has_same_key: bool) {
        let is_same = Arc::ptr_eq(self.session.get_or_init(|| session.clone()), session);
        if !(self.is_given || is_same && has_same_key) {
            self.varies.store(true, Relaxed);
        }
    }

    fn only_session(&self) -> Option<&Arc<dyn SessionControl>> {
        self.session.get().filter(|_| !self.varies.load(Relaxed))
    }
}

fn execute(
    session: &Arc<dyn SessionControl>,
    mut request: SessionRequest,
) -> BoxFuture<'static, Result<SessionReport, Error>> {
    // The run that began the reply has made the change.
    if request.turn.is_resumed() || request.turn.is_continued() {
        request.action = SessionAction::Report;
    }
    session.execute(request)
}
