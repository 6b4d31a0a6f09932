//! The file that `send_file` posts.

use serde::Deserialize;

use crate::{
    layer::tools::ToolContext,
    message::{Attachment, MediaKind, MediaSource},
};

const LONGEST_STEM: usize = 60;
const LONGEST_EXTENSION: usize = 10;

/// Files that no system runs, or opens as a page. A guest can make the model write anything.
const TEXT_EXTENSIONS: [&str; 10] = [
    "txt", "md", "csv", "tsv", "json", "yaml", "toml", "log", "ics", "vcf",
];

#[derive(Deserialize)]
pub(super) struct File {
    file: Option<String>,
    text: Option<String>,
    name: Option<String>,
}

impl File {
    pub(super) fn find(self, context: &ToolContext) -> Result<Attachment, String> {
        // Some models fill every field, with nothing.
        let [file, text] = [self.file, self.text].map(|it| it.filter(|it| !it.trim().is_empty()));
        match (file, text) {
            (Some(id), None) => context.file(id.trim()).map(from_tool).ok_or_else(|| {
                "No tool has given a file with this id in this turn, and a path or a URL cannot be \
                 sent. Call the tool again, or give the content as `text`."
                    .into()
            }),
            (None, Some(text)) => Ok(from_text(text, &self.name.unwrap_or_default())),
            _ => Err("Give either `file` or `text`.".into()),
        }
    }
}

fn from_text(text: String, name: &str) -> Attachment {
    let name = match split_name(name) {
        (stem, Some(end)) if TEXT_EXTENSIONS.contains(&&*end) => format!("{stem}.{end}"),
        (stem, Some(end)) => format!("{stem}.{end}.txt"),
        (stem, None) => format!("{stem}.txt"),
    };
    // WhatsApp takes no other type of text.
    Attachment::new(MediaKind::File, MediaSource::Bytes(text.into()))
        .with_media_type("text/plain")
        .with_name(name)
}

fn from_tool(file: Attachment) -> Attachment {
    let stated = file.media_type().and_then(essence);
    let (kind, media_type) = match file.source() {
        MediaSource::Bytes(data) => match (Attachment::image_type(data), file.kind()) {
            (Some(image), kind) => (kind, Some(image.to_owned())),
            // A platform refuses a photo that it cannot decode, such as an SVG.
            (None, MediaKind::Image) => (MediaKind::File, stated),
            (None, kind) => (kind, stated),
        },
        _ => (file.kind(), stated),
    };
    let (stem, extension) = split_name(file.name().unwrap_or_default());
    let name = match extension.or_else(|| extension_of(media_type.as_deref()?)) {
        Some(extension) => format!("{stem}.{extension}"),
        None => stem,
    };
    Attachment::new(kind, file.source().clone())
        .with_media_type(media_type.as_deref().unwrap_or("application/octet-stream"))
        .with_name(name)
}

/// The stem and the extension of a name's last segment, with nothing that could hide or change them.
fn split_name(name: &str) -> (String, Option<String>) {
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let (stem, extension) = match name.trim().rsplit_once('.') {
        Some((stem, end)) if is_extension(end) => (stem, Some(end.to_ascii_lowercase())),
        _ => (name, None),
    };
    let is_kept = |c: char| {
        // Most scripts need their marks, and none of those is in these ranges of invisible signs.
        let is_hidden =
            matches!(c, '\u{80}'..='\u{bf}' | '\u{61c}' | '\u{2000}'..='\u{206f}' | '\u{feff}');
        c.is_ascii_alphanumeric() || " -.()".contains(c) || !(c.is_ascii() || is_hidden)
    };
    let stem = stem.chars().map(|c| if is_kept(c) { c } else { '_' });
    let stem: String = stem.take(LONGEST_STEM).collect();
    match stem.trim_matches([' ', '.', '-', '_']) {
        "" => ("file".into(), extension),
        stem => (stem.into(), extension),
    }
}

fn is_extension(text: &str) -> bool {
    (1..=LONGEST_EXTENSION).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric())
}

/// The type and subtype without parameters, if they are well formed.
fn essence(media_type: &str) -> Option<String> {
    let essence = media_type.split(';').next()?.trim();
    let is_token = |text: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte);
        (1..128).contains(&text.len()) && text.bytes().all(is_allowed)
    };
    let (kind, subtype) = essence.split_once('/')?;
    (is_token(kind) && is_token(subtype)).then(|| essence.to_ascii_lowercase())
}

fn extension_of(media_type: &str) -> Option<String> {
    let extension = match media_type {
        "text/plain" => "txt",
        "text/markdown" => "md",
        "text/calendar" => "ics",
        "audio/mpeg" => "mp3",
        "image/svg+xml" => "svg",
        other => other.split_once('/')?.1,
    };
    is_extension(extension).then(|| extension.into())
}
