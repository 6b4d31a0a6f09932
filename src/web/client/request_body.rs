use bytes::Bytes;
use futures::FutureExt;
use http_body_util::{BodyExt, Empty, Full};

/// A request body that is whole in memory, so that failover can send it again and change its model.
///
/// For a body that streams or is not `Clone`, put [`BufferBodyLayer`](super::BufferBodyLayer) above
/// the layer. A wrapper of your own can implement the trait:
///
/// ```
/// use bytes::Bytes;
/// use tower_reply::web::RequestBody;
///
/// #[derive(Clone)]
/// struct Payload(Bytes);
///
/// impl RequestBody for Payload {
///     fn to_bytes(&self) -> Bytes {
///         self.0.clone()
///     }
///
///     fn from_json(json: String) -> Self {
///         Self(json.into())
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "failover cannot send a body of the type `{Self}` again",
    note = "use `String`, `Full<Bytes>` or `Empty<Bytes>`, or put `web::BufferBodyLayer` above this layer"
)]
pub trait RequestBody: Clone + Send + 'static {
    /// Its content. This is asked for only where the layer works with models.
    fn to_bytes(&self) -> Bytes;

    /// A body to send in place of one that held a JSON object.
    fn from_json(json: String) -> Self;
}

impl RequestBody for Full<Bytes> {
    fn to_bytes(&self) -> Bytes {
        match self.clone().collect().now_or_never() {
            Some(Ok(whole)) => whole.to_bytes(),
            // `Full` never waits.
            None => Bytes::new(),
        }
    }

    fn from_json(json: String) -> Self {
        json.into()
    }
}

macro_rules! owned_bytes {
    ($($type:ty),+) => {$(
        impl RequestBody for $type {
            fn to_bytes(&self) -> Bytes {
                Bytes::from(self.clone())
            }

            fn from_json(json: String) -> Self {
                json.into()
            }
        }
    )+};
}

owned_bytes!(String, Vec<u8>, Bytes);

/// These hold no JSON, so they are never replaced.
macro_rules! no_bytes {
    ($($type:ty),+) => {$(
        impl RequestBody for $type {
            fn to_bytes(&self) -> Bytes {
                Bytes::new()
            }

            fn from_json(_: String) -> Self {
                Self::default()
            }
        }
    )+};
}

no_bytes!(Empty<Bytes>, ());
