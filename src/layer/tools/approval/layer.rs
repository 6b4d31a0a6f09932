use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tower::{Layer, Service};

use super::{
    Approvals, Decision, Questions,
    store::Found,
    wording::{APPROVE, DENY},
};
use crate::{
    layer::tools::{LOG, lines},
    message::{BoxError, Directive, Error, Event, Inbound, InboundKind, Intent, Reply},
    util::{boxed_future, inner_accessors, ready, take_ready, unique},
};

/// An inbox keeps times in whole milliseconds.
const STORED_TIME_STEP: Duration = Duration::from_millis(1);

/// Takes people's answers to the questions of a [`ToolLayer`](crate::ToolLayer), which
/// [makes](crate::ToolLayer::approvals) it. It goes below Deliver and above Command.
///
/// An answer is a tap on one of the question's buttons, `/approve` or `/deny`. It counts if it is from
/// the person who asked or from an owner, and only once. It then goes on to the model as a tap. Any
/// other answer gets a short note, and reaches neither the model nor the history.
///
/// The asker's next message withdraws the question, as do `/stop`, `/new` and `/elevated`.
#[derive(Clone, Debug)]
#[must_use]
pub struct ApprovalLayer(pub(in crate::layer::tools) Questions);

impl<S> Layer<S> for ApprovalLayer {
    type Service = Approval<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let questions = self.0.clone();
        Approval { inner, questions }
    }
}

/// The service of [`ApprovalLayer`].
#[derive(Clone, Debug)]
pub struct Approval<S> {
    inner: S,
    questions: Questions,
}

impl<S> Approval<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`Approval`].
    ApprovalFuture => Result<Reply, Error>
}

impl<S> Service<Inbound> for Approval<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ApprovalFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> ApprovalFuture {
        // No reservation is held while the store answers.
        drop(take_ready(&mut self.inner));
        let mut inner = self.inner.clone();
        let mut approvals = self.questions.of_session(&message);
        // Session must still get a message that a newer one interrupts meanwhile.
        let guard = message.turn().defer_interrupts();
        ApprovalFuture::new(async move {
            if let Some(answer) = Answer::of(&message) {
                let decision = match answer.decide(&approvals, &message).await? {
                    Ok(decision) => decision,
                    Err(note) => return Ok(Reply::from_events([Event::Note(note)])),
                };
                tracing::debug!(target: LOG, chat = %message.address(), decision.is_approved, "a question is answered");
                let button = decision
                    .question
                    .button(message.turn(), decision.is_approved);
                *message.text_mut() = button.label;
                let tap = message.with_kind(InboundKind::Tap(button.payload));
                message = tap.with_directives(Vec::new());
                approvals.decision = Some(Arc::new(decision));
            } else {
                withdraw_for(&approvals, &message).await?;
            }
            message.turn().insert(approvals);
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(guard);
            call.await.map_err(Error::new)
        })
    }
}

/// A tap on a question's button, or the command for it.
struct Answer {
    is_approval: bool,
    /// Empty if it names no question.
    code: String,
}

impl Answer {
    fn of(message: &Inbound) -> Option<Self> {
        let (verb, code) = match message.command() {
            Some(line) if !line.is_for_another_bot() => (line.name(), line.arguments()),
            _ => message.tapped()?.split_once(':')?,
        };
        let is = |name: &str| verb.eq_ignore_ascii_case(name);
        (is(APPROVE) || is(DENY)).then(|| Self {
            is_approval: is(APPROVE),
            code: code.to_ascii_lowercase(),
        })
    }

    /// The decision, or else the note for the sender.
    async fn decide(
        &self,
        approvals: &Approvals,
        message: &Inbound,
    ) -> Result<Result<Decision, String>, Error> {
        let turn = message.turn();
        let decision = match Decision::saved_on(turn)? {
            Some(decision) => decision,
            None => {
                let found = match &self.candidates(approvals, message).await?[..] {
                    _ if turn.is_resumed() => None,
                    [found] => {
                        let is_taken = approvals.take(found, name_of_run(message)).await?;
                        is_taken.then(|| found.question.clone())
                    }
                    [] => None,
                    _ => return Ok(Err(turn.say(&lines::SEVERAL_APPROVALS, &[]))),
                };
                let Some(question) = found else {
                    return Ok(Err(turn.say(&lines::NO_APPROVAL, &[])));
                };
                let decision = Decision {
                    question,
                    is_approved: self.is_approval,
                };
                decision.save_on(turn).await?;
                decision
            }
        };
        // From here on only this turn's checkpoint has the calls, so no redelivery can take them.
        approvals.close(&decision.question).await?;
        Ok(Ok(decision))
    }

    /// The questions that it may be the answer to. The sender's own comes before anyone else's.
    async fn candidates(
        &self,
        approvals: &Approvals,
        message: &Inbound,
    ) -> Result<Vec<Found>, Error> {
        let fits = |found: &Found| match self.code.as_str() {
            // A second `/approve` that waited in line must not approve what nobody had seen yet.
            "" => found.question.asked_at <= message.received_at() + STORED_TIME_STEP,
            code => code == found.question.code,
        };
        let mut found = match message.sender().id() {
            "" => return Ok(Vec::new()),
            id => Vec::from_iter(approvals.of_asker(id).await?.filter(fits)),
        };
        if found.is_empty() && message.is_from_owner() {
            found = approvals.all().await?;
            found.retain(fits);
        }
        Ok(found)
    }
}

/// The same for each run of a stored message, so that a crash while it takes a question loses nothing.
fn name_of_run(message: &Inbound) -> String {
    let id = message.turn().journal().and(message.delivery_id());
    id.map_or_else(|| unique().to_string(), |id| id.to_string())
}

/// Withdraws the questions that `message` moves on from.
async fn withdraw_for(approvals: &Approvals, message: &Inbound) -> Result<(), Error> {
    // The question that is open may be this message's own.
    if message.turn().is_resumed() || !message.expects_reply() {
        return Ok(());
    }
    let sets_level = |directive: &Directive| matches!(directive, Directive::Elevated(_));
    let changes_rights = message.is_from_owner() && message.directives().iter().any(sets_level);
    let found = match message.intent() {
        intent if intent == Intent::Reset || changes_rights => approvals.all().await?,
        intent if intent == Intent::Stop || message.is_talk() => {
            Vec::from_iter(approvals.of_asker(message.sender().id()).await?)
        }
        _ => Vec::new(),
    };
    for found in &found {
        approvals.withdraw(found).await?;
    }
    Ok(())
}
