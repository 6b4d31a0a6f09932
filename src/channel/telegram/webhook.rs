use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Response, StatusCode, request::Parts};
use secrecy::ExposeSecret;
use serde_json::Value;
use subtle::ConstantTimeEq;

use super::{Telegram, update::dispatch};
use crate::channel::{
    Intake,
    webhook::{Endpoint, unavailable},
};

const SECRET_HEADER: &str = "x-telegram-bot-api-secret-token";

pub(super) struct Receiver {
    pub(super) telegram: Telegram,
    pub(super) intake: Intake,
}

impl Endpoint for Receiver {
    fn screen(&self, head: &Parts) -> Result<(), StatusCode> {
        if head.method != Method::POST {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        match (
            &self.telegram.webhook_secret,
            head.headers.get(SECRET_HEADER),
        ) {
            (Some(secret), Some(given))
                if bool::from(given.as_bytes().ct_eq(secret.expose_secret().as_bytes())) =>
            {
                Ok(())
            }
            _ => Err(StatusCode::UNAUTHORIZED),
        }
    }

    fn receive(&self, _: Parts, body: Bytes) -> BoxFuture<'_, Result<Response<Bytes>, StatusCode>> {
        Box::pin(async move {
            let update = serde_json::from_slice(&body)
                .ok()
                .filter(Value::is_object)
                .ok_or(StatusCode::BAD_REQUEST)?;
            dispatch(&self.telegram, &self.intake, &update)
                .await
                .map_err(unavailable)?;
            Ok(Response::default())
        })
    }
}
