//! Layers with their types erased.

use std::any::Any;

use tower::{Layer, Service, layer::util::Identity};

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
pub trait StackLayer<Inner, Outer = Inner>: Send + 'static {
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

/// The layer `L` itself, or tower's [`Identity`] to leave it out.
///
/// The stack asks for this where it connects the layer to another, and so must know its type.
pub trait OrIdentity<L> {
    /// `None` for `Identity`.
    fn into_layer(self) -> Option<L>;
}

macro_rules! or_identity {
    ($($layer:ty),*) => {$(
        impl OrIdentity<$layer> for $layer {
            fn into_layer(self) -> Option<Self> {
                Some(self)
            }
        }
    )*};
}

or_identity!(crate::QueueLayer, crate::FailoverLayer);

impl<L> OrIdentity<L> for Identity {
    fn into_layer(self) -> Option<L> {
        None
    }
}
