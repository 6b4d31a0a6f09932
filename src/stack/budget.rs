//! The places of `BudgetLayer` in the stack.

use std::task::{Context, Poll};

use futures::{FutureExt, future::BoxFuture};
use tower::{Service, layer::layer_fn, util::MapRequestLayer};

use super::{DefaultStack, Stage};
use crate::{
    BudgetLayer,
    budget::OverBudget,
    command::StatusLines,
    message::{BoxBot, Error, Inbound, Outcome},
};

impl DefaultStack {
    /// Holds the bot to `budget`, and shows that in `/status`. A message that it refuses ends as
    /// [`Outcome::Refused`].
    ///
    /// This adds the layer at [`Stage::ANSWER`] and its meter at [`Stage::MODEL_ATTEMPT`], so call it
    /// once. A transcriber is no part of the stack: put the [meter](BudgetLayer::meter) around it too.
    pub fn with_budget(self, budget: BudgetLayer) -> Self {
        let for_status = budget.clone();
        let add_status = MapRequestLayer::new(move |mut message: Inbound| {
            if message.command().is_some() || !message.directives().is_empty() {
                let budget = for_status.clone();
                StatusLines::add(&mut message, move |message| budget.status(message));
            }
            message
        });
        self.with_layer(Stage::TURN, layer_fn(ReportRefusals))
            .with_layer(Stage::REPLY, add_status)
            .with_layer(Stage::REPLY, budget.for_commands())
            .with_layer(Stage::MODEL_ATTEMPT, budget.meter())
            .with_layer(Stage::ANSWER, budget)
    }
}

/// To Deliver, a refusal is a short answer or silence.
#[derive(Clone)]
struct ReportRefusals(BoxBot);

impl Service<Inbound> for ReportRefusals {
    type Response = Outcome;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Outcome, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let turn = message.turn().clone();
        let report = move |result| match (result, turn.get::<OverBudget>()) {
            (Ok(Outcome::Answered | Outcome::Silent), Some(_)) => Ok(Outcome::Refused),
            (result, _) => result,
        };
        self.0.call(message).map(report).boxed()
    }
}
