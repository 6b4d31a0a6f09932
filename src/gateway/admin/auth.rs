//! Checks the bearer token.

use std::sync::Arc;

use axum::{body::Body, response::IntoResponse};
use http::{HeaderMap, Request, Response, header};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tower_http::validate_request::ValidateRequest;

use super::error::ApiError;
use crate::{config::Secret, util::LogThrottle};

#[derive(Clone)]
pub(super) struct BearerToken {
    /// Digests are compared, so that the time does not show the token's length either.
    digest: [u8; 32],
    refusals: Arc<LogThrottle>,
}

impl BearerToken {
    pub(super) fn new(token: &Secret) -> Self {
        Self {
            digest: digest(token.expose()),
            refusals: Arc::default(),
        }
    }
}

impl<B> ValidateRequest<B> for BearerToken {
    type ResponseBody = Body;

    fn validate(&mut self, request: &mut Request<B>) -> Result<(), Response<Body>> {
        let is_right = |token| digest(token).ct_eq(&self.digest).into();
        if bearer_token(request.headers()).is_some_and(is_right) {
            return Ok(());
        }
        if let Some(requests) = self.refusals.count() {
            tracing::warn!(requests, "the admin API refused a missing or wrong token");
        }
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        Err((challenge, ApiError::unauthorized()).into_response())
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let value = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
