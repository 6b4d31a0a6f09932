use std::any::Any;

use bytes::Bytes;
use futures::FutureExt;
use http_body_util::{BodyExt, Full};

/// A request body that failover can send again: any that is `Clone`.
///
/// Failover reads and changes the `model` of a `String`, `Vec<u8>`, `Bytes` or `Full<Bytes>`. To give
/// any other body a fallback, put [`BufferBodyLayer`](super::BufferBodyLayer) above the layer.
#[diagnostic::on_unimplemented(
    message = "failover cannot send a body of the type `{Self}` again",
    note = "use one that is `Clone`, such as `Full<Bytes>`, or put `web::BufferBodyLayer` above this layer"
)]
pub trait RequestBody: Clone + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<B: Clone + Send + 'static> RequestBody for B {}

/// The content of a body, if it is of a type that [`set_content`] can write.
///
/// This and [`set_content`] are the only code that tests a body's type. A trait bound would shut out
/// the bodies that only need keys rotated, and `BufferBodyLayer` converts any other body.
pub(crate) fn content_of(body: &impl RequestBody) -> Option<Bytes> {
    let body: &dyn Any = body;
    if let Some(full) = body.downcast_ref::<Full<Bytes>>() {
        // `Full` never waits.
        Some(full.clone().collect().now_or_never()?.ok()?.to_bytes())
    } else if let Some(text) = body.downcast_ref::<String>() {
        Some(text.clone().into())
    } else if let Some(bytes) = body.downcast_ref::<Vec<u8>>() {
        Some(bytes.clone().into())
    } else {
        body.downcast_ref::<Bytes>().cloned()
    }
}

/// Replaces the content of a body that [`content_of`] can read.
pub(crate) fn set_content(body: &mut impl RequestBody, content: Bytes) {
    let body: &mut dyn Any = body;
    if let Some(full) = body.downcast_mut::<Full<Bytes>>() {
        *full = content.into();
    } else if let Some(text) = body.downcast_mut::<String>() {
        *text = String::from_utf8_lossy(&content).into_owned();
    } else if let Some(bytes) = body.downcast_mut::<Vec<u8>>() {
        *bytes = content.into();
    } else if let Some(bytes) = body.downcast_mut::<Bytes>() {
        *bytes = content;
    }
}
