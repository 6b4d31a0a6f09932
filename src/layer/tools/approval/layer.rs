use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{Layer, Service};

use super::{Question, QuestionStore, SessionQuestions, answer::Answer};
use crate::{
    layer::tools::{LOG, lines},
    message::{BoxError, Directive, Error, Event, Inbound, InboundKind, Intent, Line, Reply},
    util::{boxed_future, inner_accessors, ready, take_ready},
};

/// Takes people's answers to the questions of a [`ToolLayer`](crate::ToolLayer), which
/// [makes](crate::ToolLayer::approvals) it. It goes below Deliver and above Command.
///
/// An answer is a tap on one of the question's buttons, `/approve` or `/deny`. It counts if it is from
/// the person who asked or from an owner, and only once. It then goes on to the model as a tap. Any
/// other answer gets a short note, and reaches neither the model nor the history.
///
/// The asker's next message withdraws the question, as do `/stop` and `/new`. An owner's `/elevated`
/// withdraws those that were asked under it.
#[derive(Clone, Debug)]
#[must_use]
pub struct ApprovalLayer {
    pub(super) store: QuestionStore,
    is_owners_only: bool,
    takes_commands: bool,
}

impl ApprovalLayer {
    pub(in crate::layer::tools) fn new(store: QuestionStore) -> Self {
        Self {
            store,
            is_owners_only: false,
            takes_commands: true,
        }
    }

    /// With `true`, only an owner can approve. The person who asked can still deny.
    pub fn with_owners_only(mut self, is_owners_only: bool) -> Self {
        self.is_owners_only = is_owners_only;
        self
    }

    /// With `false`, only a tap is an answer, and the two commands pass as any other does.
    pub fn with_commands(mut self, takes_commands: bool) -> Self {
        self.takes_commands = takes_commands;
        self
    }
}

impl<S> Layer<S> for ApprovalLayer {
    type Service = Approval<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        Approval { inner, layer }
    }
}

/// The service of [`ApprovalLayer`].
#[derive(Clone, Debug)]
pub struct Approval<S> {
    inner: S,
    layer: ApprovalLayer,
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
        let (mut inner, layer) = (self.inner.clone(), &self.layer);
        let mut questions = layer.store.of_session(&message);
        let answer = Answer::of(&message).filter(|_| layer.takes_commands || !message.is_message());
        let may_approve = !layer.is_owners_only || message.is_from_owner();
        let turn = message.turn().clone();
        // Session must still get a message that a newer one interrupts meanwhile.
        let guard = turn.defer_interrupts();
        ApprovalFuture::new(async move {
            let say = |line: Line| Ok(Reply::from_events([Event::Note(turn.say(&line, &[]))]));
            match answer {
                Some(answer) if answer.is_approval && !may_approve => {
                    return say(lines::OWNER_APPROVES);
                }
                Some(answer) => {
                    let decision = match answer.decide(&questions, &message).await? {
                        Ok(decision) => decision,
                        Err(line) => return say(line),
                    };
                    tracing::debug!(target: LOG, chat = %message.address(), decision.is_approved, "a question is answered");
                    let button = decision.question.button(&turn, decision.is_approved);
                    *message.text_mut() = button.label;
                    let tap = message.with_kind(InboundKind::Tap(button.payload));
                    message = tap.with_directives(Vec::new());
                    turn.insert(decision.question.asker.rights_in(&message));
                    questions.decision = Some(Arc::new(decision));
                }
                None => withdraw_for(&questions, &message).await?,
            }
            // A resumed run does not reach the loop that opened its question.
            if let Some(question) = Question::saved_on(&turn)?.filter(|_| turn.is_resumed()) {
                questions.settle_at_end_of(&turn, &question);
            }
            turn.insert(questions);
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(guard);
            call.await.map_err(Error::new)
        })
    }
}

/// Withdraws the questions that `message` moves on from.
async fn withdraw_for(questions: &SessionQuestions, message: &Inbound) -> Result<(), Error> {
    // A person has written it, unlike what the program sends.
    let is_for_history = *message.kind() == InboundKind::HistoryOnly;
    // The question that is open may be this message's own.
    if message.turn().is_resumed() || !(message.expects_reply() || is_for_history) {
        return Ok(());
    }
    let (intent, sender) = (message.intent(), message.sender().id());
    let sets_level = |directive: &Directive| matches!(directive, Directive::Elevated(_));
    let changes_level = message.is_from_owner() && message.directives().iter().any(sets_level);
    let moves_on = intent == Intent::Stop || message.is_talk() || is_for_history;
    let open = match intent {
        _ if intent == Intent::Reset || changes_level => questions.all().await?,
        _ if moves_on => Vec::from_iter(questions.of_asker(sender).await?),
        _ => Vec::new(),
    };
    for found in &open {
        let asker = &found.question.asker;
        let is_affected =
            (moves_on && asker.id == sender) || (changes_level && asker.is_elevated());
        if is_affected || intent == Intent::Reset {
            questions.withdraw(found).await?;
        }
    }
    Ok(())
}
