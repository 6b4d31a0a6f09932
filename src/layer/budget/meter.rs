//! Charges each call of a model.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture};
use tower::{Layer, Service};

use super::{
    Account, BudgetLayer, Reservation, ResponseFuture,
    estimate::{bytes_of_event, tokens_of_prompt, tokens_of_text},
    layer::Admitted,
};
use crate::{
    message::{
        BoxError, Error, ErrorClass, Event, LlmError, ModelChoice, ModelRef, Prompt, Reply, Target,
        Usage, UsageListeners,
    },
    util::{self, inner_accessors, lock, take_ready},
};

/// Charges each model call to the budgets of its prompt's sender and chat, and to the total.
///
/// It goes below Failover and Retry, and around a transcriber too. A call is charged the estimate of
/// its prompt before it begins, and what it used when it ends. One that reports no usage is charged by
/// the length of its text, unless it was turned down or could not connect.
///
/// A call with no budget left fails with an [`LlmError`] of the class `Cancelled`, which no layer
/// retries or holds against a target. Its source is the [ledger's](super::Ledger) error. A prompt whose
/// message has not passed the [`BudgetLayer`], such as that of `/compact`, counts as a turn here.
#[derive(Clone, Debug)]
#[must_use]
pub struct MeterLayer(BudgetLayer);

impl BudgetLayer {
    /// The layer that charges model calls to these budgets.
    pub fn meter(&self) -> MeterLayer {
        MeterLayer(self.clone())
    }
}

impl<S> Layer<S> for MeterLayer {
    type Service = Meter<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.0.clone();
        Meter { inner, layer }
    }
}

/// The service of [`MeterLayer`].
#[derive(Clone, Debug)]
pub struct Meter<S> {
    inner: S,
    layer: BudgetLayer,
}

impl<S> Meter<S> {
    inner_accessors!();
}

impl<S> Service<Prompt> for Meter<S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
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

    fn call(&mut self, mut prompt: Prompt) -> ResponseFuture {
        let accounts = self.layer.accounts_of_prompt(&prompt);
        let has_daily = accounts.iter().any(|account| account.limits().has_daily());
        if accounts.is_empty() || (!has_daily && Admitted::on(&prompt).is_some()) {
            let call = self.inner.call(prompt);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation of the inner service is held while the store answers.
        drop(take_ready(&mut self.inner));
        let (mut inner, layer) = (self.inner.clone(), self.layer.clone());
        ResponseFuture::new(async move {
            let mut charge = Charge::reserve(layer, &accounts, &prompt)
                .await
                .map_err(not_called)?;
            let reported = charge.reported.clone();
            UsageListeners::add(&mut prompt, move |usage| add(&reported, usage));
            util::ready(&mut inner).await?;
            charge.is_billed = true;
            let result = inner.call(prompt).await.map_err(Error::new);
            match result {
                Ok(reply) => Ok(reply.wrap(|reply| Metered {
                    reply,
                    charge,
                    closing: None,
                })),
                Err(error) => {
                    charge.is_billed = may_be_billed(&error);
                    charge.settle().await;
                    Err(error)
                }
            }
        })
    }
}

fn not_called(cause: Error) -> Error {
    let error = LlmError::new(ErrorClass::Cancelled, "the model was not called");
    Error::new(error.with_source(cause).with_scrubbed(true))
}

/// Whether the model may have read a prompt whose call failed. If every failure were charged, an
/// outage would use up the budgets of all who wait for its end.
fn may_be_billed(error: &Error) -> bool {
    use ErrorClass::{Cancelled, EmptyReply, Timeout, Unknown};
    error.find::<LlmError>().is_none_or(|error| {
        matches!(error.class(), Cancelled | EmptyReply | Timeout | Unknown)
            && error.status().is_none_or(|status| status < 400)
            && !error.is_connection_fault()
    })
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
struct Charge {
    layer: BudgetLayer,
    reservation: Option<Reservation>,
    model: ModelRef,
    prompt_tokens: u64,
    reported: Arc<Mutex<Option<Usage>>>,
    written_bytes: usize,
    /// Whether it is charged even if it reports nothing.
    is_billed: bool,
    /// Whether its reply has come to its end, so that what it reported is all.
    is_whole: bool,
}

impl Charge {
    async fn reserve(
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
            is_billed: false,
            is_whole: false,
        })
    }

    /// What was reported, with estimates for what was not.
    fn used(&self) -> Usage {
        let reported = lock(&self.reported).unwrap_or_default();
        let mut used = reported;
        if self.is_billed {
            if used.input_tokens == 0 {
                used.input_tokens = self.prompt_tokens;
            }
            // A stream that breaks has at most the count that it began with.
            if used.output_tokens == 0 || !self.is_whole {
                used.output_tokens = used.output_tokens.max(tokens_of_text(self.written_bytes));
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
    fn settle(&mut self) -> impl Future<Output = ()> + Send + use<> {
        let settled = self.reservation.take().map(|it| it.settle(&self.used()));
        futures::future::OptionFuture::from(settled).map(drop)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        drop(self.settle());
    }
}

/// Passes a reply on. It ends only once its call is settled, so the turn's next call sees the charge.
struct Metered {
    /// Dropped before the charge, since a provider reports a dropped call from its destructor.
    reply: Reply,
    charge: Charge,
    /// The settling, and the error that then ends the stream.
    closing: Option<(BoxFuture<'static, ()>, Option<Error>)>,
}

impl Stream for Metered {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        loop {
            if let Some((settled, error)) = &mut this.closing {
                ready!(settled.poll_unpin(cx));
                return Poll::Ready(error.take().map(Err));
            }
            let error = match ready!(this.reply.poll_next_unpin(cx)) {
                Some(Ok(event)) => {
                    match &event {
                        Event::Usage(usage) => add(&this.charge.reported, usage),
                        Event::Finish(_) => this.charge.is_whole = true,
                        event => this.charge.written_bytes += bytes_of_event(event),
                    }
                    return Poll::Ready(Some(Ok(event)));
                }
                Some(Err(error)) => Some(error),
                None => None,
            };
            this.charge.is_whole |= error.is_none();
            this.closing = Some((this.charge.settle().boxed(), error));
        }
    }
}
