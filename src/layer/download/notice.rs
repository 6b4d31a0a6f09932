//! What the model and the sender are told of the files that the model is not shown.

use super::lines::{DOWNLOAD_FAILED, FILE_KIND, TOO_MANY_FILES};
use crate::message::{
    Lines, MediaKind,
    common_lines::{FILE_TOO_LARGE, IMAGE_FORMAT},
};

/// A file that the model is not shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Omission(pub(super) MediaKind, pub(super) Reason);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    TooLarge,
    NotDownloaded,
    UnknownFormat,
    /// Past this many.
    TooMany(usize),
    Unreadable,
}

impl Omission {
    /// What was left out, and why, for the model.
    fn describe(self, count: usize) -> String {
        let (one, many) = match self.0 {
            MediaKind::Image => ("an image", "images"),
            MediaKind::Audio => ("a recording", "recordings"),
            MediaKind::Video => ("a video", "videos"),
            _ => ("a file", "files"),
        };
        let why = match self.1 {
            Reason::TooLarge => "too large",
            Reason::NotDownloaded => "the download failed",
            Reason::UnknownFormat => "not PNG, JPEG, GIF or WebP",
            Reason::TooMany(0) => &format!("{many} are turned off"),
            Reason::TooMany(most) => &format!("past the limit of {most} at a time"),
            Reason::Unreadable => "not a kind that can be read here",
        };
        match count {
            1 => format!("{one} ({why})"),
            _ => format!("{count} {many} ({why})"),
        }
    }
}

/// Lists what was left out, as in `2 images (too large); a video (…)`. `None` if nothing was.
pub(super) fn for_model(files: &[Omission]) -> Option<String> {
    let mut counts: Vec<(Omission, usize)> = Vec::new();
    for &file in files {
        match counts.iter_mut().find(|(reason, _)| *reason == file) {
            Some((_, count)) => *count += 1,
            None => counts.push((file, 1)),
        }
    }
    let items = counts.iter().map(|(reason, count)| reason.describe(*count));
    (!counts.is_empty()).then(|| items.collect::<Vec<_>>().join("; "))
}

/// One note for each reason.
pub(super) fn for_sender(files: &[Omission], lines: &Lines) -> Vec<String> {
    let mut notes = Vec::new();
    for Omission(_, reason) in files {
        let note = match reason {
            Reason::TooLarge => lines.say(&FILE_TOO_LARGE, &[]),
            Reason::NotDownloaded => lines.say(&DOWNLOAD_FAILED, &[]),
            Reason::UnknownFormat => lines.say(&IMAGE_FORMAT, &[]),
            Reason::TooMany(0) | Reason::Unreadable => lines.say(&FILE_KIND, &[]),
            Reason::TooMany(most) => lines.say(&TOO_MANY_FILES, &[("limit", most)]),
        };
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    notes
}
