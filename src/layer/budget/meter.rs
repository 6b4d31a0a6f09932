//! Charges each call of a model.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture};
use tower::{Layer, Service};

use super::{BudgetLayer, ResponseFuture, charge::Charge, layer::Admitted};
use crate::{
    message::{BoxError, Error, ErrorClass, Event, LlmError, Prompt, Reply},
    util::{self, inner_accessors, take_ready},
};

/// Charges each model call to the budgets of its prompt's sender and chat, and to the total.
///
/// It goes below Failover and Retry, and around a transcriber too. A call is charged the estimate of
/// its prompt before it begins, and what it used when it ends. One that reports no usage is charged by
/// the length of its text. One that is stopped or breaks off may have reasoned unseen, so its
/// output is at least 200 tokens for each second that it ran, up to the model's
/// [limit](BudgetLayer::with_max_tokens). One that was turned down, never left a
/// [queue](crate::turn::WaitingTime), or lost its connection before its [prompt was sent](LlmError::is_prompt_sent)
/// is free.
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
            charge.listen(&mut prompt);
            util::ready(&mut inner).await?;
            let turn = prompt.turn().clone();
            let result = charge
                .time(&turn, inner.call(prompt))
                .await
                .map_err(Error::new);
            match result {
                Ok(reply) => Ok(reply.wrap(|reply| Metered {
                    reply,
                    charge,
                    closing: None,
                })),
                Err(error) => {
                    charge.fail(&error);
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
                    this.charge.note(&event);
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
