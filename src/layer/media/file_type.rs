//! Guesses from a file's label whether it is worth fetching. Its bytes decide how it is read.

use crate::message::{Attachment, MediaKind};

pub(super) const PDF: &str = "application/pdf";

const RECORDINGS: &str = "aac amr flac m4a mp3 mpga oga ogg opus wav";
/// Source code comes under too many names and media types to list, so this lists what is not text.
const BINARY: &str = "7z apk avi bin bz2 class db dll dmg doc docx epub exe gz ipa iso jar m4v mkv \
    mov mp4 msi numbers odp ods odt otf pages ppt pptx psd rar so sqlite tar tgz ttf wasm webm woff \
    woff2 xls xlsx xz zip zst";
const BINARY_TYPES: [&str; 8] = [
    "application/gzip",
    "application/msword",
    "application/vnd.android",
    "application/vnd.oasis",
    "application/vnd.openxmlformats",
    "application/zip",
    "font/",
    "video/",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileType {
    Image,
    Recording,
    /// Text, a PDF, or a file that only its bytes can tell.
    Document,
}

impl FileType {
    /// `None` for a file that cannot be read.
    pub(super) fn of(file: &Attachment) -> Option<Self> {
        let extension = file.name().and_then(|name| name.rsplit_once('.'));
        let extension = extension.map_or("", |(_, extension)| extension);
        let is_in = |list: &str| list.split(' ').any(|it| it.eq_ignore_ascii_case(extension));
        let media_type = file.media_type().unwrap_or_default();
        let is_binary = is_in(BINARY) || BINARY_TYPES.iter().any(|it| media_type.starts_with(it));
        match file.kind() {
            MediaKind::Image => Some(Self::Image),
            MediaKind::Audio => Some(Self::Recording),
            // Platforms take TypeScript for an MPEG transport stream.
            MediaKind::Video | MediaKind::File if is_in("ts") => Some(Self::Document),
            MediaKind::Video | MediaKind::Sticker => None,
            MediaKind::File if media_type.starts_with("audio/") || is_in(RECORDINGS) => {
                Some(Self::Recording)
            }
            MediaKind::File => (!is_binary).then_some(Self::Document),
        }
    }
}

/// Where a PDF starts. Some programs write a byte order mark or blank lines before it.
pub(super) fn pdf_start(data: &[u8]) -> Option<usize> {
    let rest = data.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(data);
    let rest = rest.trim_ascii_start();
    rest.starts_with(b"%PDF-").then(|| data.len() - rest.len())
}

/// Whether it is a photo in HEIC or AVIF, which nothing here decodes.
pub(super) fn is_heif(data: &[u8]) -> bool {
    let brands = [b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypavif"];
    (brands.iter()).any(|brand| data.get(4..12) == Some(&brand[..]))
}
