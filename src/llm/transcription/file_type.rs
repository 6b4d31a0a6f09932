//! Names a recording's format. Servers judge it by the file name's extension.

use crate::message::Attachment;

/// The extension that servers know, the media type, and the other extensions and subtypes that
/// platforms give it.
const FORMATS: &[(&str, &str, &[&str])] = &[
    ("ogg", "audio/ogg", &["oga", "opus"]),
    ("mp3", "audio/mpeg", &["mpeg", "mpga"]),
    ("m4a", "audio/mp4", &["m4b"]),
    ("mp4", "video/mp4", &["3gp", "3gpp", "mov", "quicktime"]),
    ("webm", "audio/webm", &["weba"]),
    ("wav", "audio/wav", &["wave", "vnd.wave"]),
    ("flac", "audio/flac", &[]),
    ("aac", "audio/aac", &[]),
    ("amr", "audio/amr", &["amr-wb", "awb"]),
];

/// The extension and the media type. The bytes decide where they can, since platforms mislabel files.
pub(super) fn of(recording: &Attachment, data: &[u8]) -> (&'static str, &'static str) {
    let subtype = recording.media_type().and_then(|media_type| {
        let (_, subtype) = media_type.split(';').next()?.trim().split_once('/')?;
        Some(subtype.trim_start_matches("x-"))
    });
    let extension = recording.name().and_then(|name| name.rsplit('.').next());
    let mut clues = [by_content(data), subtype, extension].into_iter().flatten();
    let known = clues.find_map(|clue| {
        let clue = clue.to_ascii_lowercase();
        let mut formats = FORMATS.iter();
        formats.find(|(own, _, others)| *own == clue || others.contains(&&*clue))
    });
    known.map_or(("bin", "application/octet-stream"), |it| (it.0, it.1))
}

fn by_content(data: &[u8]) -> Option<&'static str> {
    let has = |at: usize, mark: &[u8]| data.get(at..at + mark.len()) == Some(mark);
    Some(match data {
        _ if has(0, b"OggS") => "ogg",
        _ if has(0, b"fLaC") => "flac",
        _ if has(0, b"#!AMR") => "amr",
        _ if has(0, b"RIFF") && has(8, b"WAVE") => "wav",
        _ if has(4, b"ftypM4A") => "m4a",
        _ if has(4, b"ftyp") => "mp4",
        _ if has(0, b"ID3") => "mp3",
        [0x1A, 0x45, 0xDF, 0xA3, ..] => "webm",
        // Both start with a sync word. The two bits of the layer are zero in AAC.
        [0xFF, second, ..] if second & 0xF6 == 0xF0 => "aac",
        [0xFF, 0xE0..=0xFF, ..] => "mp3",
        _ => return None,
    })
}
