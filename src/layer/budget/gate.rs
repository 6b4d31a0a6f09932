//! Admits turns, and answers for those that are refused.

use std::{
    task::{Context, Poll},
    time::Duration,
};

use futures::TryStreamExt;
use tokio::time::sleep;
use tower::{Layer, Service};

use super::{Account, BudgetLayer, Ledger, Limit, OverBudget, layer::Admitted, notice::Notice};
use crate::{
    message::{BoxError, Error, Inbound, Reply},
    turn::{OnBehalfOf, PacedRetry, Turn, needs_answer},
    util::{boxed_future, inner_accessors, ready, take_ready},
};

/// How many minutes the program's own prompt waits for a turn.
const MOST_MINUTES_WAITED: usize = 25;
/// How far into a minute it asks again, so that it takes only the turns that people have left.
const LATE_IN_MINUTE: Duration = Duration::from_secs(55);

/// The service of [`BudgetLayer`] and of [`CommandBudgetLayer`].
#[derive(Clone, Debug)]
pub struct Budget<S> {
    inner: S,
    layer: BudgetLayer,
    is_above_commands: bool,
}

impl<S> Budget<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`Budget`] and of [`Meter`](super::Meter).
    ResponseFuture => Result<Reply, Error>
}

/// Answers a command that the meter has refused a model call, such as `/compact`, with the budget's
/// line. Without it the chat gets an apology. It goes above Command, and refuses nothing itself.
#[derive(Clone, Debug)]
#[must_use]
pub struct CommandBudgetLayer(BudgetLayer);

impl BudgetLayer {
    /// The layer that words its refusals of commands.
    pub fn for_commands(&self) -> CommandBudgetLayer {
        CommandBudgetLayer(self.clone())
    }
}

impl<S> Layer<S> for BudgetLayer {
    type Service = Budget<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Budget {
            inner,
            layer: self.clone(),
            is_above_commands: false,
        }
    }
}

impl<S> Layer<S> for CommandBudgetLayer {
    type Service = Budget<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Budget {
            is_above_commands: true,
            ..self.0.layer(inner)
        }
    }
}

impl<S> Service<Inbound> for Budget<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> ResponseFuture {
        if self.is_above_commands {
            let notice = (message.command()).map(|_| Notice::new(self.layer.ledger(), &message));
            return self.pass_on(message, notice.map(Notice::always));
        }
        if !needs_answer(&message) {
            return self.pass_on(message, None);
        }
        let (turn, admitted) = (message.turn().clone(), Admitted::of(&message));
        let is_counted = turn.is_continued() || turn.get::<PacedRetry>().is_some();
        // An approval is spent by now, so its tools must run. The meter counts the turn at its first
        // call of the model, and so for the person who asked.
        let is_approval = turn.get::<OnBehalfOf>().is_some();
        if is_counted || !is_approval {
            message.extensions_mut().insert(admitted);
        }
        let accounts = self.layer.accounts_of(&message);
        if accounts.is_empty() && !is_approval {
            return self.pass_on(message, None);
        }
        // The program's own prompt fails, since nobody in the chat is waiting for it.
        let is_programs = admitted.is_programs;
        let notice = (!is_programs).then(|| Notice::new(self.layer.ledger(), &message));
        if is_approval || turn.is_continued() {
            return self.pass_on(message, notice.map(Notice::always));
        } else if is_counted {
            return self.pass_on(message, notice);
        }

        // No reservation is held while the store answers.
        drop(take_ready(&mut self.inner));
        let (mut inner, layer) = (self.inner.clone(), self.layer.clone());
        // Session must still get a message that a newer one interrupts meanwhile.
        let guard = turn.defer_interrupts();
        let answer = async move {
            match is_programs {
                true => wait_for_turn(layer.ledger(), &accounts, &turn).await?,
                false => layer.ledger().admit(&accounts).await?,
            }
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(guard);
            call.await.map_err(Error::new)
        };
        ResponseFuture::new(with_notice(answer, notice))
    }
}

impl<S> Budget<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
{
    fn pass_on(&mut self, message: Inbound, notice: Option<Notice>) -> ResponseFuture {
        let call = self.inner.call(message);
        let answer = async { call.await.map_err(Error::new) };
        ResponseFuture::new(with_notice(answer, notice))
    }
}

/// Spreads a batch of the program's prompts over several minutes.
async fn wait_for_turn(ledger: &Ledger, accounts: &[Account], turn: &Turn) -> Result<(), Error> {
    for _ in 0..MOST_MINUTES_WAITED {
        let Err(error) = ledger.admit(accounts).await else {
            return Ok(());
        };
        let wait = match error.find::<OverBudget>() {
            Some(refusal) if refusal.limit == Limit::Turns => refusal.retry_after + LATE_IN_MINUTE,
            _ => return Err(error),
        };
        turn.unless_stopped(sleep(wait)).await.ok_or(error)?;
    }
    ledger.admit(accounts).await
}

/// Turns a refusal, before the reply or within it, into the budget's line.
async fn with_notice(
    answer: impl Future<Output = Result<Reply, Error>>,
    notice: Option<Notice>,
) -> Result<Reply, Error> {
    let result = answer.await;
    let Some(notice) = notice else {
        return result;
    };
    let error = match result {
        Ok(reply) => {
            let end = move |error| notice.clone().end_reply(error);
            return Ok(reply.wrap(|events| events.or_else(end)));
        }
        Err(error) => error,
    };
    let refusal = error.find::<OverBudget>().copied().ok_or(error)?;
    Ok(Reply::empty().after_note(notice.refuse(refusal).await?))
}
