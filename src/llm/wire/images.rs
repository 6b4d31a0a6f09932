//! Chooses the images that a request carries, and puts words in the place of the others.

use super::{Limits, heal::Adjustments, image_size::longer_side};
use crate::{
    llm::{ModelSettings, lines},
    message::{Attachment, Line, MediaSource, Message, Part},
};

/// Why an image is not sent.
#[derive(Clone, Copy, PartialEq)]
enum Omission {
    TextOnlyModel,
    Refused,
    TooLarge,
}

impl Omission {
    fn words_for_model(self) -> &'static str {
        match self {
            Self::TextOnlyModel => "[an image, which this model cannot see]",
            Self::Refused => "[an image that could not be read]",
            Self::TooLarge => "[an image that was too large to send]",
        }
    }

    fn note(self) -> &'static Line {
        match self {
            Self::TextOnlyModel => &lines::MODEL_SEES_NO_IMAGES,
            Self::Refused => &lines::MODEL_REFUSED_IMAGE,
            Self::TooLarge => &lines::MODEL_IMAGE_TOO_LARGE,
        }
    }
}

/// The images of one request, or its files.
#[derive(Default)]
pub(super) struct Selection {
    /// Those that are sent, newest first.
    pub(super) sent: Vec<Attachment>,
    /// How many of them are in the latest message.
    pub(super) latest: usize,
    /// The bytes of the images, in base64.
    pub(super) bytes: usize,
    /// What the chat is told of those that are not.
    pub(super) notes: Vec<&'static Line>,
}

/// `messages` with only the images that the model will take. If space is short, the newest go in.
pub(super) fn select(
    messages: &[Message],
    settings: &ModelSettings,
    limits: &Limits,
    adjustments: &Adjustments,
) -> (Vec<Message>, Selection) {
    let takes_images = settings.takes_images() && !adjustments.is_text_only;
    let (mut messages, mut selection) = (messages.to_vec(), Selection::default());
    for (age, message) in messages.iter_mut().rev().enumerate() {
        if !message.parts().iter().any(|part| loaded(part).is_some()) {
            continue;
        }
        let mut parts = message.parts().to_vec();
        for part in &mut parts {
            let Some(image) = loaded(part) else { continue };
            let room = limits.media_bytes - selection.bytes;
            let omission = if !takes_images {
                Omission::TextOnlyModel
            } else if encoded_len(image) > room || side_of(image) > Some(limits.image_side) {
                Omission::TooLarge
            } else if adjustments.refuses(image) {
                Omission::Refused
            } else {
                selection.bytes += encoded_len(image);
                selection.sent.push(image.clone());
                selection.latest += usize::from(age == 0);
                continue;
            };
            let is_worth_a_note = age == 0 || adjustments.suspects(image);
            let note = Some(omission.note()).filter(|note| !selection.notes.contains(note));
            selection.notes.extend(note.filter(|_| is_worth_a_note));
            *part = Part::Text(omission.words_for_model().into());
        }
        *message = Message::new(message.role(), parts);
    }
    (messages, selection)
}

fn side_of(image: &Attachment) -> Option<u32> {
    match image.source() {
        MediaSource::Bytes(data) => longer_side(data),
        _ => None,
    }
}

/// The image in `part`, unless it is still on the chat platform.
fn loaded(part: &Part) -> Option<&Attachment> {
    match part {
        Part::Image(image) if !matches!(image.source(), MediaSource::Platform(_)) => Some(image),
        _ => None,
    }
}

fn encoded_len(image: &Attachment) -> usize {
    image.size().div_ceil(3) * 4
}
