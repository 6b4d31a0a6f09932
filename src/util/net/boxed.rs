use std::{
    any::Any,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use tower::{Service, ServiceExt, util::BoxCloneSyncService};

use super::HttpService;
use crate::{
    message::{BoxedFuture, Error},
    util::debug_fields,
};

/// Any [`HttpService`], with its type erased.
///
/// Providers and platforms keep their client in one, so giving them this adds no second box.
#[derive(Clone)]
pub struct BoxHttp(BoxCloneSyncService<Request<Full<Bytes>>, Response<BoxHttpBody>, Error>);

impl BoxHttp {
    /// Boxes `service`, unless it is a `BoxHttp` already.
    pub fn new<S: HttpService>(service: S) -> Self {
        fn erase<S: HttpService>(response: Response<S::Body>) -> Response<BoxHttpBody> {
            response.map(|body| body.map_err(Error::new).boxed_unsync())
        }
        if let Some(boxed) = (&service as &dyn Any).downcast_ref::<Self>() {
            return boxed.clone();
        }
        let service = service.map_response(erase::<S>).map_err(Error::new);
        Self(BoxCloneSyncService::new(service))
    }
}

impl Service<Request<Full<Bytes>>> for BoxHttp {
    type Response = Response<BoxHttpBody>;
    type Error = Error;
    type Future = BoxedFuture<Self::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Full<Bytes>>) -> Self::Future {
        BoxedFuture(self.0.call(request))
    }
}

debug_fields!(BoxHttp);

/// The body of a [`BoxHttp`]'s response.
pub type BoxHttpBody = UnsyncBoxBody<Bytes, Error>;
