//! Finds out whether the app is subscribed to the business account, without which no message arrives.

use serde_json::Value;

use super::error;
use crate::{
    channel::rest::{Rest, is_path_safe},
    message::{SendError, SendErrorKind},
};

pub(super) async fn problems(
    api: &Rest,
    version: &str,
    number_id: &str,
) -> Result<Vec<String>, SendError> {
    // A token may be allowed to send, and not to look. That refusal must hold back no send.
    let api = match api.authorization.clone() {
        Some(token) => api.clone().with_authorization(token),
        None => api.clone(),
    };
    // It names the number's business account, and the token's app.
    let health = look(
        &api,
        &format!("/{version}/{number_id}?fields=health_status"),
    )
    .await?;
    let id_of = |kind: &str| {
        let mut entities = health["health_status"]["entities"].as_array()?.iter();
        let id = entities.find(|it| it["entity_type"] == kind)?["id"].as_str();
        id.filter(|id| is_path_safe(id))
    };
    let (Some(account), Some(app)) = (id_of("WABA"), id_of("APP")) else {
        return Ok(Vec::new());
    };
    let path = format!("/{version}/{account}/subscribed_apps");
    let subscribed = look(&api, &path).await?;
    let is_ours = |it: &Value| it["whatsapp_business_api_data"]["id"] == app;
    let is_whole = subscribed["paging"]["next"].is_null();
    Ok(match subscribed["data"].as_array() {
        Some(apps) if is_whole && !apps.iter().any(is_ours) => vec![format!(
            "The app {app} is not subscribed to the business account {account}, so no message \
             arrives. Send `POST https://graph.facebook.com{path}` with the access token."
        )],
        _ => Vec::new(),
    })
}

/// `Null` if Meta does not show it to this token.
async fn look(api: &Rest, path: &str) -> Result<Value, SendError> {
    match error::outcome(api, api.get(path).await?) {
        Err(error) if error.is_permanent() || error.kind() == SendErrorKind::BadCredentials => {
            tracing::info!(%error, "cannot see whether the WhatsApp app is subscribed");
            Ok(Value::Null)
        }
        result => result,
    }
}
