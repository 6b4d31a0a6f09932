//! What one call of a model owes.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    task::Poll,
};

use futures::FutureExt;
use tokio::time::Instant;

use super::{
    Account, BudgetLayer, Reservation,
    estimate::{bytes_of_event, tokens_of_prompt, tokens_of_text, tokens_of_time},
    layer::Admitted,
};
use crate::{
    message::{
        Error, ErrorClass, Event, LlmError, ModelChoice, ModelRef, Prompt, Reply, Target, Usage,
        UsageListeners,
    },
    turn::{Turn, WaitingTime},
    util::lock,
};

/// Whether the model may have read a prompt whose call failed. If every failure were charged, an
/// outage would use up the budgets of all who wait for its end.
fn may_be_billed(error: &LlmError) -> bool {
    use ErrorClass::{Cancelled, EmptyReply, Timeout, Unknown};
    matches!(error.class(), Cancelled | EmptyReply | Timeout | Unknown)
        && error.status().is_none_or(|status| status < 400)
        && (!error.is_connection_fault() || error.is_prompt_sent())
}

fn add(reported: &Mutex<Option<Usage>>, more: &Usage) {
    let mut reported = lock(reported);
    let Some(sum) = reported.as_mut() else {
        *reported = Some(*more);
        return;
    };
    for (sum, more) in [
        (&mut sum.input_tokens, more.input_tokens),
        (&mut sum.output_tokens, more.output_tokens),
        (&mut sum.cached_tokens, more.cached_tokens),
        (&mut sum.cache_write_tokens, more.cache_write_tokens),
    ] {
        *sum = sum.saturating_add(more);
    }
    sum.cost = sum.cost.zip(more.cost).map(|(sum, more)| sum + more);
}

/// What one call has used so far. Dropping it settles the call.
pub(super) struct Charge {
    layer: BudgetLayer,
    reservation: Option<Reservation>,
    model: ModelRef,
    prompt_tokens: u64,
    reported: Arc<Mutex<Option<Usage>>>,
    written_bytes: usize,
    /// Since when the model has had the prompt. Without this, only what is reported is charged.
    sent_at: Option<Instant>,
    /// Whether its reply has come to its end, so that what it reported is all.
    pub(super) is_whole: bool,
    /// Whether it timed out with no sign of life. A provider that hangs must not use up the budgets.
    has_hung: bool,
}

impl Charge {
    pub(super) async fn reserve(
        layer: BudgetLayer,
        accounts: &[Account],
        prompt: &Prompt,
    ) -> Result<Self, Error> {
        let ledger = layer.ledger();
        if Admitted::on(prompt).is_none() {
            ledger.admit(accounts).await?;
            prompt.turn().insert(Admitted::default());
        }
        let target = prompt.target().map(Target::model);
        let model = target.or(prompt.model().map(ModelChoice::model)).cloned();
        let model = model.unwrap_or_else(|| ModelRef::default_of(""));
        let mut estimate = Usage::new(tokens_of_prompt(prompt), 0);
        estimate.cost = ledger.price(&model, &estimate);
        let reservation = ledger.reserve(accounts, &estimate).await?;
        Ok(Self {
            layer,
            reservation: Some(reservation),
            model,
            prompt_tokens: estimate.input_tokens,
            reported: Arc::default(),
            written_bytes: 0,
            sent_at: None,
            is_whole: false,
            has_hung: false,
        })
    }

    /// Has the provider tell it of usage that no event will carry.
    pub(super) fn listen(&self, prompt: &mut Prompt) {
        let reported = self.reported.clone();
        UsageListeners::add(prompt, move |usage| add(&reported, usage));
    }

    /// Notes an event of the reply.
    pub(super) fn note(&mut self, event: &Event) {
        match event {
            Event::Usage(usage) => add(&self.reported, usage),
            Event::Finish(_) => self.is_whole = true,
            event => self.written_bytes += bytes_of_event(event),
        }
    }

    /// Runs a call up to its reply, and notes when it has left the provider's queue.
    pub(super) async fn time<E>(
        &mut self,
        turn: &Turn,
        call: impl Future<Output = Result<Reply, E>>,
    ) -> Result<Reply, E> {
        let (mut call, mut is_queued) = (pin!(call), false);
        poll_fn(|cx| {
            // A wait that is open before the poll may be another call's.
            let was_waiting = WaitingTime::is_running(turn);
            let polled = call.as_mut().poll(cx);
            is_queued = WaitingTime::is_running(turn) && (is_queued || !was_waiting);
            match &polled {
                // A stop ends the wait for a slot, too.
                Poll::Ready(Err(_)) if turn.is_stopped() => {}
                Poll::Pending if is_queued => self.sent_at = None,
                _ => _ = self.sent_at.get_or_insert_with(Instant::now),
            }
            polled
        })
        .await
    }

    /// Notes what is owed for a call that has failed before its reply.
    pub(super) fn fail(&mut self, error: &Error) {
        let error = error.find::<LlmError>();
        let class = error.map(LlmError::class);
        if !error.is_none_or(may_be_billed) {
            self.sent_at = None;
        }
        self.has_hung = class == Some(ErrorClass::Timeout);
        self.is_whole = class == Some(ErrorClass::EmptyReply) && lock(&self.reported).is_some();
    }

    /// What was reported, with estimates for what was not.
    fn used(&self) -> Usage {
        let reported = lock(&self.reported).unwrap_or_default();
        let mut used = reported;
        if let Some(sent_at) = self.sent_at {
            if used.input_tokens == 0 {
                used.input_tokens = self.prompt_tokens;
            }
            // A stream that breaks has at most the count that it began with.
            if used.output_tokens == 0 || !self.is_whole {
                used.output_tokens = used.output_tokens.max(tokens_of_text(self.written_bytes));
            }
            // Otherwise a stop before the first visible word would make any reasoning free.
            if !self.is_whole && !self.has_hung {
                let most = self.layer.max_tokens(&self.model).unwrap_or(u64::MAX);
                let unseen = tokens_of_time(sent_at.elapsed()).min(most);
                used.output_tokens = used.output_tokens.max(unseen);
            }
        }
        let stated = reported.cost.filter(|cost| *cost >= 0.0);
        if used != reported || stated.is_none() {
            let priced = self.layer.ledger().price(&self.model, &used);
            used.cost = priced.into_iter().chain(stated).reduce(f64::max);
        }
        used
    }

    /// The future finishes even if it is dropped.
    pub(super) fn settle(&mut self) -> impl Future<Output = ()> + Send + use<> {
        let settled = self.reservation.take().map(|it| it.settle(&self.used()));
        futures::future::OptionFuture::from(settled).map(drop)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        drop(self.settle());
    }
}
