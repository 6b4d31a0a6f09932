//! Shares a file, which takes three requests. Only the last shows anything in the chat.

use bytes::Bytes;
use http::{Request, header};
use serde_json::json;

use super::api::Api;
use crate::{
    channel::api::{UPLOAD_TIMEOUT, unrecognised},
    message::{Address, Attachment, SendError},
};

pub(super) async fn share(
    api: &Api,
    address: &Address,
    file: &Attachment,
    data: &Bytes,
) -> Result<(), SendError> {
    let id = store(api, file, data)
        .await
        .map_err(|error| error.with_outcome_unknown(false))?;
    let mut body = json!({ "files": [{ "id": id }], "channel_id": address.chat() });
    if let Some(thread) = address.thread() {
        body["thread_ts"] = thread.into();
    }
    api.call("files.completeUploadExternal", &body).await?;
    Ok(())
}

/// The id of the stored file.
async fn store(api: &Api, file: &Attachment, data: &Bytes) -> Result<String, SendError> {
    let (name, length) = (file.name_or_default(), data.len().to_string());
    let fields = [("filename", name.as_str()), ("length", &length)];
    let slot = api
        .call_with_form("files.getUploadURLExternal", &fields)
        .await?;
    let is_safe =
        |url: &&str| url.starts_with("https://") || api.rest.base_url.starts_with("http://");
    let url = slot["upload_url"].as_str().filter(is_safe);
    let (url, id) = url
        .zip(slot["file_id"].as_str())
        .ok_or_else(|| unrecognised("Slack named no place for the upload"))?;

    // The URL is signed, so the token stays out of this request.
    let request = Request::post(url)
        .header(header::CONTENT_TYPE, "application/octet-stream")
        .body(data.clone());
    let answer = api.rest.send(request, UPLOAD_TIMEOUT).await?;
    // Slack answers with a line of plain text, such as `OK - 512`.
    let is_plain = !matches!(
        answer.bytes.trim_ascii().first(),
        None | Some(b'<' | b'{' | b'[')
    );
    if !answer.status.is_success() || !is_plain {
        return Err(api.refusal("upload", &answer).error);
    }
    Ok(id.to_owned())
}
