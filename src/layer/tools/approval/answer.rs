//! Reads an answer, and finds the question that it may settle.

use std::time::Duration;

use bytes::Bytes;

use super::{
    Decision, Question, SessionQuestions,
    store::Found,
    wording::{APPROVE, DENY, PAYLOAD_START},
};
use crate::{
    layer::tools::lines::{NO_APPROVAL, OTHERS_APPROVAL, SEVERAL_APPROVALS},
    message::{Error, Inbound, Line},
    util::unique,
};

/// An inbox keeps times in whole milliseconds.
const STORED_TIME_STEP: Duration = Duration::from_millis(1);

/// A tap on a question's button, or the command for it.
pub(super) struct Answer {
    pub(super) is_approval: bool,
    /// Empty if it names no question.
    code: String,
}

/// Else it has the line that says why the answer does not count.
type OrRefused<T> = Result<T, Line>;

impl Answer {
    pub(super) fn of(message: &Inbound) -> Option<Self> {
        let (verb, code) = match message.command() {
            Some(line) if !line.is_for_another_bot() => (line.name(), line.arguments()),
            _ => (message.tapped()?.strip_prefix(PAYLOAD_START)?)
                .split_once(':')
                .filter(|(_, code)| !code.is_empty())?,
        };
        let is = |name: &str| verb.eq_ignore_ascii_case(name);
        (is(APPROVE) || is(DENY)).then(|| Self {
            is_approval: is(APPROVE),
            code: code.to_ascii_lowercase(),
        })
    }

    /// Takes the question for this message's turn, in this run or an earlier one.
    pub(super) async fn decide(
        &self,
        questions: &SessionQuestions,
        message: &Inbound,
    ) -> Result<OrRefused<Decision>, Error> {
        let turn = message.turn();
        let decision = match Decision::saved_on(turn)? {
            Some(decision) => decision,
            None if turn.is_resumed() => return Ok(Err(NO_APPROVAL)),
            None => {
                let question = match self.find(questions, message).await? {
                    Ok(question) => question,
                    Err(line) => return Ok(Err(line)),
                };
                if !questions.take(&question, name_of_run(message)).await? {
                    return Ok(Err(NO_APPROVAL));
                }
                let decision = Decision {
                    question,
                    is_approved: self.is_approval,
                };
                decision.save_on(turn).await?;
                decision
            }
        };
        // From here on only this turn's checkpoint has the calls, so no redelivery can take them.
        // A turn that has gone on to ask again has done this already.
        if Question::saved_on(turn)?.is_none() {
            questions.close(&decision.question).await?;
        }
        Ok(Ok(decision))
    }

    /// The sender's own question, or else for an owner someone else's.
    async fn find(
        &self,
        questions: &SessionQuestions,
        message: &Inbound,
    ) -> Result<OrRefused<Question>, Error> {
        let fits = |Found { question, .. }: &Found| match self.code.as_str() {
            // A second `/approve` that was queued must not approve what nobody had seen yet.
            "" => {
                (question.shown_at).is_some_and(|at| at <= message.received_at() + STORED_TIME_STEP)
            }
            code => code == question.code,
        };
        let sender = message.sender().id();
        // All who write without a name in a group have the group's id.
        let is_anyone =
            sender.is_empty() || (message.is_group() && sender == message.address().chat());
        if !is_anyone && let Some(own) = questions.of_asker(sender).await?.filter(fits) {
            return Ok(Ok(own.question));
        }
        let mut others = questions.all().await?;
        others.retain(fits);
        let Some(Found { question, .. }) = others.pop() else {
            return Ok(Err(NO_APPROVAL));
        };
        if !message.is_from_owner() {
            return Ok(Err(OTHERS_APPROVAL));
        }
        // An owner's repeated `/approve` must not go on to the next person's question.
        let is_clear =
            !self.code.is_empty() || (others.is_empty() && questions.is_latest(&question).await?);
        Ok(is_clear.then_some(question).ok_or(SEVERAL_APPROVALS))
    }
}

/// The same for each run of a stored message, so that a crash while it takes a question loses nothing.
fn name_of_run(message: &Inbound) -> Bytes {
    let id = message.turn().journal().and(message.delivery_id());
    id.map_or_else(|| unique().to_string(), |id| id.to_string())
        .into()
}
