//! What the model and the sender are told of the files that the model is not shown.

use crate::message::MediaKind;

/// Why the model is not shown a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Omission {
    TooLarge,
    NotDownloaded,
    UnknownFormat,
    /// Past this many images.
    TooMany(usize),
    Kind(MediaKind),
}

impl Omission {
    /// What was left out, and why.
    fn describe(self, count: usize) -> String {
        let (one, many) = match self {
            Self::Kind(MediaKind::Audio) => ("a recording", "recordings"),
            Self::Kind(MediaKind::Video) => ("a video", "videos"),
            Self::Kind(_) => ("a file", "files"),
            _ => ("an image", "images"),
        };
        let why = match self {
            Self::TooLarge => "too large",
            Self::NotDownloaded => "the download failed",
            Self::UnknownFormat => "not PNG, JPEG, GIF or WebP",
            Self::TooMany(0) => "images are turned off",
            Self::TooMany(most) => &format!("past the limit of {most} at a time"),
            Self::Kind(_) => "not a kind that can be read here",
        };
        match count {
            1 => format!("{one} ({why})"),
            _ => format!("{count} {many} ({why})"),
        }
    }
}

/// Lists what was left out, as in `2 images (too large); a video (…)`. `None` if nothing was.
pub(super) fn list(files: impl IntoIterator<Item = Omission>) -> Option<String> {
    let mut counts: Vec<(Omission, usize)> = Vec::new();
    for file in files {
        match counts.iter_mut().find(|(reason, _)| *reason == file) {
            Some((_, count)) => *count += 1,
            None => counts.push((file, 1)),
        }
    }
    let items = counts.iter().map(|(reason, count)| reason.describe(*count));
    (!counts.is_empty()).then(|| items.collect::<Vec<_>>().join("; "))
}
