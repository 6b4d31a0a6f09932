//! The server's paths, a user's routes, and the middleware that protects them all.

use std::{any::Any, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::IntoResponse,
    routing::MethodRouter,
};
use http::{Response, StatusCode, header};
use tower::Layer;
use tower_http::{
    catch_panic::CatchPanicLayer, limit::RequestBodyLimitLayer,
    sensitive_headers::SetSensitiveHeadersLayer, timeout::TimeoutLayer, trace::TraceLayer,
};
use tracing::Span;

use super::{ConfigError, config::ServerConfig};
use crate::util::body::{BodyBudget, CountedBody};

pub(super) const HEALTH: &str = "/healthz";
pub(super) const READINESS: &str = "/readyz";
pub(super) const METRICS: &str = "/metrics";

/// Their values do not show in a request's `Debug`.
const SENSITIVE_HEADERS: [header::HeaderName; 5] = [
    header::AUTHORIZATION,
    header::COOKIE,
    header::SET_COOKIE,
    header::HeaderName::from_static("x-api-key"),
    header::HeaderName::from_static("x-telegram-bot-api-secret-token"),
];

pub(super) fn webhook(channel: &str) -> String {
    format!("/webhooks/{channel}")
}

pub(super) struct Routes {
    own_paths: Arc<[String]>,
    user_routes: Vec<(String, MethodRouter)>,
}

impl Routes {
    /// Refuses the paths on which axum would panic, and those that would hide another.
    pub(super) fn new<'a>(
        channels: impl Iterator<Item = &'a str>,
        user_routes: Vec<(String, MethodRouter)>,
    ) -> Result<Self, ConfigError> {
        let fixed = [HEALTH, READINESS, METRICS].map(String::from);
        let own_paths: Arc<[_]> = fixed.into_iter().chain(channels.map(webhook)).collect();
        let mut taken: Vec<_> = own_paths.iter().collect();
        for (path, _) in &user_routes {
            if !is_literal(path) {
                return Err(ConfigError::new(format!(
                    "the route `{path}` must be `/`, or segments of letters, digits and `-._~`, each after a slash"
                )));
            }
            let clashes = |other: &&&String| covers(path, other) || covers(other, path);
            if let Some(other) = taken.iter().find(clashes) {
                let problem = format!("the route `{path}` clashes with `{other}`");
                return Err(ConfigError::new(problem));
            }
            taken.push(path);
        }
        Ok(Self {
            own_paths,
            user_routes,
        })
    }

    /// Adds the user's routes to the gateway's own, and protects both.
    pub(super) fn finish(
        &self,
        mut router: Router,
        limits: &ServerConfig,
        bodies: &BodyBudget,
    ) -> Router {
        let budget = middleware::from_fn_with_state(bodies.clone(), within_budget);
        for (path, service) in &self.user_routes {
            let service = budget.layer(service.clone());
            router = match path.as_str() {
                "/" => router.route_service(path, service),
                _ => router.nest_service(path, service),
            };
        }
        let own_paths = self.own_paths.clone();
        let trace = TraceLayer::new_for_http()
            .make_span_with(move |request: &Request| {
                // Any other path, and any query, may hold a secret or a user's text.
                let asked = request.uri().path().trim_end_matches('/');
                let route = own_paths.iter().find(|path| *path == asked);
                tracing::debug_span!("request", route = route.map_or("other", String::as_str))
            })
            .on_request(())
            .on_response(|response: &Response<_>, _: Duration, _: &Span| {
                tracing::debug!(status = response.status().as_u16(), "answered a request");
            })
            .on_eos(())
            .on_failure(());
        // The default handler would log the panic's message, which may quote the request.
        let on_panic = |_: Box<dyn Any + Send>| {
            tracing::error!("a route panicked");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        };
        let timeout = Duration::from_millis(limits.request_timeout_ms.get().into());
        router.layer((
            SetSensitiveHeadersLayer::new(SENSITIVE_HEADERS),
            trace,
            CatchPanicLayer::custom(on_panic),
            // On this status a platform sends its message again.
            TimeoutLayer::with_status_code(StatusCode::SERVICE_UNAVAILABLE, timeout),
            DefaultBodyLimit::disable(),
            RequestBodyLimitLayer::new(limits.max_body_bytes.get()),
        ))
    }
}

/// Counts what a user's route reads of a body. The route would take a refusal for the client's
/// mistake, so its answer is replaced.
async fn within_budget(
    State(budget): State<BodyBudget>,
    request: Request,
    route: Next,
) -> Response<Body> {
    let (head, body) = request.into_parts();
    let (body, reservation) = CountedBody::new(body, &budget);
    let response = route.run(Request::from_parts(head, Body::new(body))).await;
    match reservation.is_refused() {
        true => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        false => response,
    }
}

fn is_literal(path: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    let is_segment = |segment: &str| !segment.is_empty() && segment.bytes().all(is_plain);
    path.strip_prefix('/')
        .is_some_and(|rest| rest.is_empty() || rest.split('/').all(is_segment))
}

/// Whether `path` is `parent`, or under it.
fn covers(parent: &str, path: &str) -> bool {
    path.strip_prefix(parent)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
