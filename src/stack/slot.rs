//! Layers with their types erased.

use std::any::Any;

use tower::{Layer, Service};

use crate::message::{
    BoxAnswer, BoxBot, BoxDeliverySink, BoxError, BoxLlm, BoxSink, Delivery, Inbound, Outbound,
    Outcome, Prompt, Receipt, Receipts, Reply,
};

/// A [`Layer`] that wraps an `Inner`, and gives a service that can be boxed as an `Outer`.
///
/// Every such layer has this trait. Its service must be `Clone + Send + Sync`, with a `Send` future
/// and an error that converts to [`BoxError`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit at this place in the stack",
    note = "it must be a `Layer<{Inner}>` whose service has the request and the response of `{Outer}`",
    note = "that service must be `Clone + Send + Sync`, with a `Send` future"
)]
pub trait StackLayer<Inner, Outer = Inner>: Any + Send {
    /// Wraps `inner`, and boxes the result.
    fn layer_boxed(&self, inner: Inner) -> Outer;
}

pub(super) type Slot<Inner, Outer = Inner> = Box<dyn StackLayer<Inner, Outer>>;

macro_rules! stack_layers {
    ($($inner:ty => $outer:ident($request:ty) -> $response:ty;)*) => {$(
        impl<L> StackLayer<$inner, $outer> for L
        where
            L: Layer<$inner> + Send + 'static,
            L::Service: Service<$request, Response = $response, Error: Into<BoxError>, Future: Send + 'static>
                + Clone
                + Send
                + Sync
                + 'static,
        {
            fn layer_boxed(&self, inner: $inner) -> $outer {
                // A layer that was left out must not cost a second box at every call.
                let service = self.layer(inner);
                match (&service as &dyn Any).downcast_ref::<$outer>() {
                    Some(boxed) => boxed.clone(),
                    None => $outer::new(service),
                }
            }
        }
    )*};
}

stack_layers! {
    BoxBot => BoxBot(Inbound) -> Outcome;
    BoxAnswer => BoxBot(Inbound) -> Outcome;
    BoxAnswer => BoxAnswer(Inbound) -> Reply;
    BoxLlm => BoxAnswer(Inbound) -> Reply;
    BoxLlm => BoxLlm(Prompt) -> Reply;
    BoxSink => BoxDeliverySink(Delivery) -> Receipts;
    BoxDeliverySink => BoxDeliverySink(Delivery) -> Receipts;
    BoxSink => BoxSink(Outbound) -> Receipt;
}
