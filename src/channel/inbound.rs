//! Helps to turn a platform's event into an [`Inbound`].

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    message::{Attachment, CommandLine, Inbound, MediaKind, MediaSource, Quote, QuoteKind, Sender},
    util::debug_fields,
};

/// A location that someone shared, read from `name` (or `title`), `address`, `latitude` and
/// `longitude`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    #[serde(alias = "title")]
    name: Option<String>,
    address: Option<String>,
    latitude: Option<f64>,
    longitude: Option<f64>,
}

debug_fields!(Place);

impl Place {
    /// This place, at the coordinates of `point`.
    pub fn at(self, point: &Self) -> Self {
        Self {
            latitude: point.latitude,
            longitude: point.longitude,
            ..self
        }
    }

    /// The text that the model gets for the place.
    pub fn describe(self) -> String {
        let point = self
            .latitude
            .zip(self.longitude)
            .map(|(lat, long)| format!("{lat}, {long}"));
        describe("Location", [self.name, self.address, point])
    }
}

/// The text that the model gets for a contact that someone shared.
pub fn describe_contact(name: Option<&str>, phone_number: Option<&str>) -> String {
    describe(
        "Contact",
        [name, phone_number].map(|it| it.map(str::to_owned)),
    )
}

/// The text for something that the sender shared and did not type, as in `[Poll: Lunch?; Yes; No]`.
/// With no details it names a kind of message that cannot be read.
///
/// No word of it is taken for a command or a directive.
pub fn describe(what: &str, details: impl IntoIterator<Item = Option<String>>) -> String {
    let details = details.into_iter().flatten().filter(|it| !it.is_empty());
    let details = details.collect::<Vec<_>>().join("; ");
    let colon = if details.is_empty() { "" } else { ": " };
    without_commands(&format!("[{what}{colon}{details}]"))
}

/// `text`, which the sender did not type, with a word joiner before each slash that starts a word.
pub fn without_commands(text: &str) -> String {
    let words = text.split_inclusive(char::is_whitespace);
    let mark = |word: &str| {
        if word.starts_with('/') {
            "\u{2060}"
        } else {
            ""
        }
    };
    words.flat_map(|word| [mark(word), word]).collect()
}

/// Adds a message that `inbound` replies to or forwards. Its files come along, since the question is
/// often about them.
pub fn with_quoted(
    inbound: Inbound,
    mut quote: Quote,
    files: impl IntoIterator<Item = Attachment>,
) -> Inbound {
    let is_reply = quote.kind == QuoteKind::Reply;
    let author = quote.author.as_deref().unwrap_or_default();
    let files = files.into_iter().map(|file| file.with_author(author));
    let is_worth_bringing = |file: &Attachment| !is_reply || file.kind() != MediaKind::Sticker;
    let mut files: Vec<_> = files.filter(is_worth_bringing).collect();
    // With a file, `/new` or `/think high` would be taken for a question about it.
    let has_no_question = |line: CommandLine| line.arguments().split_whitespace().count() <= 1;
    // Each part of an album repeats the quote, and would bring them again.
    let leaves_files = inbound.is_in_album() || inbound.command().is_some_and(has_no_question);
    if !files.is_empty() && is_reply && leaves_files {
        files.clear();
        quote.text.push_str("\n[Not shown to you: its files]");
        quote.is_incomplete = true;
    } else if !files.is_empty() {
        quote.text.extend(["\n", Quote::FILES_ATTACHED]);
    }
    if quote.text.is_empty() {
        return inbound;
    }
    let inbound = inbound.with_quote(quote);
    files.into_iter().fold(inbound, Inbound::with_attachment)
}

/// A file that the platform's [`Downloader`](super::Downloader) can fetch by `reference`.
pub fn platform_file(
    kind: MediaKind,
    reference: &str,
    media_type: Option<&str>,
    name: Option<&str>,
) -> Attachment {
    let mut file = Attachment::new(kind, MediaSource::Platform(reference.into()));
    if let Some(media_type) = media_type {
        file = file.with_media_type(media_type);
    }
    match name {
        Some(name) => file.with_name(name),
        None => file,
    }
}

/// Gives `sender` their name, if the platform has one for them.
pub fn named_sender(sender: Sender, name: Option<&str>) -> Sender {
    match name {
        Some(name) => sender.with_name(name),
        None => sender,
    }
}

/// Stands for a message that a platform names only by its id, so that the model does not guess.
pub fn unread_quote() -> Quote {
    Quote::new(None, "[Not shown to you: the platform does not pass it on]")
}

/// The time that long after 1970. `None` where the platform must have meant another unit, or none.
pub fn plausible_time(since_epoch: Duration) -> Option<SystemTime> {
    const YEAR_3000: u64 = 32_503_680_000;
    (1..YEAR_3000)
        .contains(&since_epoch.as_secs())
        .then(|| SystemTime::UNIX_EPOCH + since_epoch)
}

/// The items of a JSON array. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
