use std::time::Duration;

use serde_json::Value;

use crate::{
    channel::inbound::{items, platform_file},
    message::{Attachment, MediaKind},
};

/// A smaller photo is a thumbnail, and would not show what was sent.
const LEGIBLE_SIDE: u64 = 640;

/// The files of a message. A rich block, a poll's media, paid media and a game name theirs alike.
pub(super) fn files_of(holder: &Value) -> Vec<Attachment> {
    use MediaKind::{Audio, Sticker, Video};
    let photo = photo(&holder["photo"]).or_else(|| photo(&holder["live_photo"]["photo"]));
    // An animation is repeated as a document.
    let document = file(&holder["animation"], Video, None).or_else(|| {
        let media_type = holder["document"]["mime_type"].as_str();
        let kind = MediaKind::of_media_type(media_type.unwrap_or_default());
        file(&holder["document"], kind, None)
    });
    let files = [
        photo,
        document,
        file(&holder["audio"], Audio, None),
        file(&holder["voice"], Audio, Some("audio/ogg")),
        file(&holder["voice_note"], Audio, Some("audio/ogg")),
        file(&holder["video"], Video, None),
        file(&holder["video_note"], Video, Some("video/mp4")),
        file(&holder["sticker"], Sticker, None),
    ];
    files.into_iter().flatten().collect()
}

/// `sizes` are those of one photo, smallest first.
fn photo(sizes: &Value) -> Option<Attachment> {
    let (largest, smaller) = items(sizes).split_last()?;
    let is_legible =
        |size: &&Value| size["width"].as_u64().max(size["height"].as_u64()) >= Some(LEGIBLE_SIDE);
    let smaller = smaller.iter().rev().filter(is_legible);
    let smaller = smaller.filter_map(|size| size["file_id"].as_str().map(str::to_owned));
    Some(file(largest, MediaKind::Image, Some("image/jpeg"))?.with_smaller_sizes(smaller))
}

fn file(file: &Value, kind: MediaKind, usual_type: Option<&str>) -> Option<Attachment> {
    let name = file["file_name"].as_str().or(file["emoji"].as_str());
    let media_type = file["mime_type"].as_str().or(usual_type);
    let mut attachment = platform_file(kind, file["file_id"].as_str()?, media_type, name);
    if let Some(bytes) = file["file_size"].as_u64() {
        attachment = attachment.with_stated_size(bytes);
    }
    if let Some(seconds) = file["duration"].as_u64() {
        attachment = attachment.with_duration(Duration::from_secs(seconds));
    }
    Some(attachment)
}
