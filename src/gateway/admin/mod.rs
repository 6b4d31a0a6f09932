//! The admin API, on a listener of its own. `docs/admin.openapi.json` describes it.

mod auth;
mod error;
mod handlers;
mod request;

use std::{any::Any, io, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{MethodRouter, delete, get, post},
};
use futures::{FutureExt, future::BoxFuture};
use http::{HeaderValue, header};
use prometheus_client::metrics::counter::Counter;
use tokio_util::sync::CancellationToken;
use tower_http::{catch_panic::CatchPanicLayer, validate_request::ValidateRequestHeaderLayer};

use self::{auth::BearerToken, error::ApiError, handlers::Admin};
use super::{Gateway, connections};

/// Binds the listener, if the config has one. The inner future serves until `closing`, and drains.
pub(super) async fn listen(
    gateway: &Arc<Gateway>,
    closing: CancellationToken,
) -> io::Result<Option<BoxFuture<'static, ()>>> {
    let Some(config) = &gateway.config.admin.api else {
        return Ok(None);
    };
    let listener = connections::bind(&config.listen, "admin.listen").await?;
    tracing::info!(address = %listener.local_addr()?, "serving the admin API");

    let server = &gateway.config.server;
    let timeout = Duration::from_millis(server.request_timeout_ms.get().into());
    let admin = Admin::new(gateway.clone());
    let token = BearerToken::new(&config.token);
    let on_panic = |_: Box<dyn Any + Send>| ApiError::panicked().into_response();
    // These layers go around the whole router, so a stranger does not even learn its paths.
    let router = Router::new()
        .fallback_service(router().with_state(admin.clone()))
        .layer(middleware::from_fn_with_state(timeout, within))
        .layer(CatchPanicLayer::custom(on_panic))
        .layer(ValidateRequestHeaderLayer::custom(token))
        .layer(middleware::map_response(forbid_caching));
    let limits = connections::Limits::from(server);
    let serving = connections::serve(listener, router, limits, Counter::default(), closing);
    Ok(Some(serving.then(|()| admin.drain()).boxed()))
}

fn router() -> Router<Admin> {
    let routes: [(&str, &str, MethodRouter<Admin>); _] = [
        ("POST", "/admin/send", post(handlers::send)),
        ("GET", "/admin/chats", get(handlers::list)),
        (
            "GET",
            "/admin/chats/{channel}/{chat}",
            get(handlers::export),
        ),
        (
            "DELETE",
            "/admin/chats/{channel}/{chat}",
            delete(handlers::erase),
        ),
        (
            "POST",
            "/admin/chats/{channel}/{chat}/pause",
            post(handlers::pause),
        ),
        (
            "POST",
            "/admin/chats/{channel}/{chat}/resume",
            post(handlers::resume),
        ),
    ];
    // A test compares this list with the description.
    let names = routes
        .each_ref()
        .map(|(method, path, _)| format!("{method} {path}"));
    let unknown = ApiError::unknown_route(&names);
    let add = |router: Router<Admin>, (_, path, handler)| router.route(path, handler);
    (routes.into_iter().fold(Router::new(), add))
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .fallback(async move || unknown)
}

async fn within(State(timeout): State<Duration>, request: Request, route: Next) -> Response {
    let response = tokio::time::timeout(timeout, route.run(request)).await;
    response.unwrap_or_else(|_| ApiError::timed_out().into_response())
}

async fn forbid_caching(mut response: Response) -> Response {
    let value = HeaderValue::from_static("no-store");
    response.headers_mut().insert(header::CACHE_CONTROL, value);
    response
}
