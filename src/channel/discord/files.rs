//! The files of a message, and their signed URLs.

use std::time::SystemTime;

use serde_json::Value;

use super::json::words;
use crate::{
    channel::inbound::platform_file,
    message::{Attachment, MediaKind, MediaSource},
    util::net::seconds,
};

/// A file that someone uploaded.
pub(super) fn uploaded(file: &Value) -> Option<Attachment> {
    let media_type = words(&file["content_type"]);
    let kind = match file["waveform"].is_string() {
        true => MediaKind::Audio,
        false => MediaKind::of_media_type(media_type.unwrap_or_default()),
    };
    let name = name_of(file);
    let mut attachment = platform_file(kind, words(&file["url"])?, media_type, name.as_deref());
    if let Some(size) = file["size"].as_u64() {
        attachment = attachment.with_stated_size(size);
    }
    if let Some(duration) = file["duration_secs"].as_f64().and_then(seconds) {
        attachment = attachment.with_duration(duration);
    }
    Some(attachment.with_smaller_sizes(scaled(file).filter(|_| kind == MediaKind::Image)))
}

/// Discord strips a name of all but ASCII, and then keeps the original as the title.
pub(super) fn name_of(file: &Value) -> Option<String> {
    let name = words(&file["filename"]);
    let extension = name.and_then(|name| Some(&name[name.rfind('.')?..]));
    match (words(&file["title"]), extension) {
        (Some(title), Some(end)) if !title.ends_with(end) => Some(format!("{title}{end}")),
        (title, _) => title.or(name).map(Into::into),
    }
}

/// A picture of an embed or a component. Its own URL may be anywhere, so Discord's copy is taken.
pub(super) fn proxied(media: &Value) -> Option<Attachment> {
    let (url, media_type) = (words(&media["proxy_url"])?, words(&media["content_type"]));
    let kind = media_type.map_or(MediaKind::Image, MediaKind::of_media_type);
    let smaller = scaled(media).filter(|_| kind == MediaKind::Image);
    Some(platform_file(kind, url, media_type, None).with_smaller_sizes(smaller))
}

/// Discord's media proxy scales an image to the size in its query.
fn scaled(file: &Value) -> Option<String> {
    const LONGER_SIDE: u64 = 1_568;
    let side = |name: &str| u32::try_from(file[name].as_u64()?).ok().map(u64::from);
    let (width, height) = (side("width")?, side("height")?);
    let longer = width.max(height).max(LONGER_SIDE);
    let [width, height] = [width, height].map(|side| (side * LONGER_SIDE / longer).max(1));
    let url = words(&file["proxy_url"])?.trim_end_matches('&');
    let joint = if url.contains('?') { '&' } else { '?' };
    Some(format!(
        "{url}{joint}format=webp&width={width}&height={height}"
    ))
}

/// The path and the query of a file's URL.
fn signed(file: &Attachment) -> Option<(&str, &str)> {
    match file.source() {
        MediaSource::Platform(url) => url.split_once('?'),
        _ => None,
    }
}

/// Whether its URL's signature ends before a download could. `ex` is that time, in hex.
pub(super) fn has_expired(file: &Attachment) -> bool {
    const MARGIN_SECONDS: u64 = 300;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let query = signed(file).map_or("", |(_, query)| query);
    let end = query.split('&').find_map(|pair| pair.strip_prefix("ex="));
    let end = end.and_then(|end| u64::from_str_radix(end, 16).ok());
    end.is_some_and(|end| end < now.as_secs() + MARGIN_SECONDS)
}

/// Gives `file` the URLs of `fresh`, if that is the same file.
pub(super) fn renew(file: &mut Attachment, fresh: &Attachment) {
    if (signed(file).zip(signed(fresh))).is_some_and(|(old, new)| old.0 == new.0) {
        let renewed = file.clone().with_source(fresh.source().clone());
        *file = renewed.with_smaller_sizes(fresh.smaller_sizes().to_vec());
    }
}
