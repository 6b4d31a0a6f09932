//! Reads one of Slack's file objects.

use std::time::Duration;

use serde_json::Value;

use super::api::string;
use crate::{
    channel::inbound::{describe, platform_file},
    message::{Attachment, MediaKind, MediaSource},
};

/// Starts the reference of a file of which only the id is known.
const BY_ID: &str = "files.info:";

/// The file, if Slack can serve it, and a line for what the file itself would not tell the model.
pub(super) fn read(file: &Value) -> (Option<Attachment>, Option<String>) {
    let field = |name| string(file, name);
    let owned = |name| field(name).map(str::to_owned);
    let name = field("name").or(field("title"));
    let unread = |what, more: [Option<String>; 2]| {
        let details = [name.map(str::to_owned)].into_iter().chain(more);
        (None, Some(describe(what, details)))
    };
    if field("mode") == Some("tombstone") || file["is_tombstoned"] == true {
        return unread("Deleted file", [None, None]);
    }
    if field("mode") == Some("external") || file["is_external"] == true {
        let url = owned("external_url").or(owned("url_private"));
        let what = "File in another service, not shown to you";
        return unread(what, [owned("external_type"), url]);
    }
    let by_id = field("id").filter(|_| file["file_access"] == "check_file_info");
    let url = owned("url_private").or(owned("url_private_download"));
    let Some(reference) = url.or(by_id.map(|id| format!("{BY_ID}{id}"))) else {
        return unread("File, not shown to you", [owned("preview"), None]);
    };

    let is_voice = field("subtype") == Some("slack_audio")
        || name.is_some_and(|name| name.starts_with("audio_message."));
    let media_type = field("mimetype").map(|label| match label.strip_prefix("video/") {
        Some(container) if is_voice => format!("audio/{container}"),
        // A canvas is served as a page.
        _ if label == "application/vnd.slack-docs" => "text/html".to_owned(),
        _ => label.to_owned(),
    });
    let kind = match &media_type {
        _ if is_voice => MediaKind::Audio,
        Some(media_type) => MediaKind::of_media_type(media_type),
        None => MediaKind::File,
    };
    let mut attachment = platform_file(kind, &reference, media_type.as_deref(), name);
    if kind == MediaKind::Image {
        let thumbnails = ["thumb_1024", "thumb_720"].into_iter().filter_map(owned);
        attachment = attachment.with_smaller_sizes(thumbnails);
    }
    if let Some(size) = file["size"].as_u64() {
        attachment = attachment.with_stated_size(size);
    }
    if let Some(millis) = file["duration_ms"].as_u64() {
        attachment = attachment.with_duration(Duration::from_millis(millis));
    }

    let is_news = |words: &String| !name.is_some_and(|name| name.contains(words));
    let speech = string(&file["transcription"]["preview"], "content");
    let speech = speech.filter(|_| kind == MediaKind::Video);
    let details = [
        owned("title").filter(is_news),
        owned("alt_txt").filter(is_news),
        speech.map(|words| format!("its transcript starts: {words}")),
    ];
    let has_details = details.iter().any(Option::is_some);
    let line = has_details.then(|| describe(&format!("About the {kind}"), details));
    (Some(attachment), line)
}

/// The id of a file that `files.info` has yet to describe, as in a channel shared with another workspace.
pub(super) fn pending_id(file: &Attachment) -> Option<&str> {
    match file.source() {
        MediaSource::Platform(reference) => reference.strip_prefix(BY_ID),
        _ => None,
    }
}
