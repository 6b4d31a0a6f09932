//! What each route does.

use std::{sync::Arc, time::Duration};

use axum::{Json, body::Body, extract::State};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{
    error::ApiError,
    request::{self, Chat, Nothing, Paging, Parameters, Thread},
};
use crate::{
    gateway::{ChatError, ChatExport, ChatPage, ChatRef, Erased, Gateway},
    util::body::{BodyBudget, BodyLimits},
};

/// Room for the longest text, even with every character escaped.
const LARGEST_BODY: usize = 512 << 10;

/// Changes that run at once. Further ones wait.
const MOST_CHANGES: u32 = 256;

#[derive(Clone)]
pub(super) struct Admin {
    gateway: Arc<Gateway>,
    bodies: BodyLimits,
    changes: Arc<Semaphore>,
}

impl Admin {
    pub(super) fn new(gateway: Arc<Gateway>) -> Self {
        let server = &gateway.config.server;
        let time = Duration::from_millis(server.header_timeout_ms.get().into());
        let mut bodies = BodyLimits::default();
        (bodies.bytes, bodies.time) = (LARGEST_BODY, time);
        bodies.budget = BodyBudget::new(server.max_total_body_bytes.get());
        Self {
            gateway,
            bodies,
            changes: Arc::new(Semaphore::new(MOST_CHANGES as usize)),
        }
    }

    /// Waits for the changes whose callers have left.
    pub(super) async fn drain(self) {
        drop(self.changes.acquire_many(MOST_CHANGES).await);
    }

    /// Makes a change and logs it. It has a task of its own, so that a caller who hangs up leaves
    /// nothing half done.
    async fn change<T, F>(
        &self,
        action: &'static str,
        chat: ChatRef,
        change: impl FnOnce(Arc<Gateway>, ChatRef) -> F,
    ) -> Result<T, ApiError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ChatError>> + Send + 'static,
    {
        let permit = self.changes.clone().acquire_owned().await;
        let change = change(self.gateway.clone(), chat.clone());
        let task = async move {
            let result = change.await;
            let (channel, thread, chat) = (&chat.channel, chat.thread.as_deref(), &chat.chat);
            match &result {
                Ok(_) => tracing::info!(action, channel, chat, thread, "done for the admin API"),
                Err(ChatError::Unavailable(error)) => {
                    let error = format!("{error:#}");
                    tracing::warn!(
                        action,
                        channel,
                        chat,
                        thread,
                        error,
                        "failed for the admin API"
                    );
                }
                Err(_) => {}
            }
            drop(permit);
            result
        };
        let result = tokio::spawn(task).await;
        Ok(result.map_err(|_| ApiError::panicked())??)
    }
}

pub(super) async fn send(
    State(admin): State<Admin>,
    _: Parameters<Nothing>,
    body: Body,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    let (body, _reservation) = admin.bodies.read(body).await?;
    let (chat, outgoing) = request::outgoing(&body)?;
    let send = async move |gateway: Arc<Gateway>, _| gateway.send(outgoing).await;
    let accepted = admin.change("send", chat, send).await?;
    let answer = json!({ "id": accepted.id, "duplicate": accepted.is_duplicate });
    Ok((StatusCode::ACCEPTED, Json(answer)))
}

pub(super) async fn list(
    State(admin): State<Admin>,
    Parameters(Paging { cursor, limit }): Parameters<Paging>,
) -> Result<Json<ChatPage>, ApiError> {
    let limit = limit.unwrap_or(ChatPage::DEFAULT_LIMIT);
    Ok(Json(admin.gateway.chats(cursor.as_deref(), limit).await?))
}

pub(super) async fn export(
    State(admin): State<Admin>,
    _: Parameters<Nothing>,
    Chat(chat): Chat,
) -> Result<Json<ChatExport>, ApiError> {
    let export = admin.gateway.export_chat(&chat).await?;
    let export = export.ok_or_else(ApiError::unknown_chat)?;
    let ChatRef { channel, chat, .. } = &chat;
    tracing::info!(action = "export", channel, chat, "done for the admin API");
    Ok(Json(export))
}

pub(super) async fn erase(
    State(admin): State<Admin>,
    _: Parameters<Nothing>,
    Chat(chat): Chat,
) -> Result<Json<Erased>, ApiError> {
    let erase = async |gateway: Arc<Gateway>, chat| gateway.erase_chat(&chat).await;
    admin.change("erase", chat, erase).await.map(Json)
}

pub(super) async fn pause(
    State(admin): State<Admin>,
    Parameters(Thread { thread }): Parameters<Thread>,
    Chat(chat): Chat,
) -> Result<Json<Value>, ApiError> {
    let pause = |gateway, chat| set_paused(gateway, chat, true);
    let chat = ChatRef { thread, ..chat };
    admin.change("pause", chat, pause).await.map(Json)
}

pub(super) async fn resume(
    State(admin): State<Admin>,
    Parameters(Thread { thread }): Parameters<Thread>,
    Chat(chat): Chat,
) -> Result<Json<Value>, ApiError> {
    let resume = |gateway, chat| set_paused(gateway, chat, false);
    let chat = ChatRef { thread, ..chat };
    admin.change("resume", chat, resume).await.map(Json)
}

#[cfg(feature = "handoff")]
async fn set_paused(
    gateway: Arc<Gateway>,
    chat: ChatRef,
    paused: bool,
) -> Result<Value, ChatError> {
    let changed = match paused {
        true => gateway.pause_chat(&chat).await?,
        false => gateway.resume_chat(&chat).await?,
    };
    Ok(json!({ "paused": paused, "changed": changed }))
}

#[cfg(not(feature = "handoff"))]
async fn set_paused(_: Arc<Gateway>, _: ChatRef, _: bool) -> Result<Value, ChatError> {
    let problem = "this program was built without the feature `handoff`";
    Err(ChatError::Invalid(problem.into()))
}
