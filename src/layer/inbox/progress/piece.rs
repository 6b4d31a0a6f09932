//! A piece of a reply, as a store keeps it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    message::{Action, Button, PieceKind, Poll, Text},
    state::message_format::AttachmentV1,
    turn::PlannedPiece,
};

#[derive(Serialize, Deserialize)]
pub(super) struct PieceV1 {
    content: ContentV1,
    kind: PieceKindV1,
    source: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ContentV1 {
    Text(TextV1),
    Batch(Vec<TextV1>),
    Attachment(AttachmentV1),
    Edit(Arc<str>, TextV1),
    Reaction(Arc<str>, String),
    Poll(String, Vec<String>),
    Typing,
    /// With each button's label and payload.
    Buttons(TextV1, Vec<(String, Arc<str>)>),
}

#[derive(Serialize, Deserialize)]
struct TextV1 {
    body: String,
    /// Present if the body is markup.
    plain: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PieceKindV1 {
    Block,
    Tool,
    #[serde(other)]
    Final,
}

/// The bytes of its text and media.
pub(super) fn size(piece: &PlannedPiece) -> usize {
    let content = match &piece.action {
        Action::Text(text) | Action::Edit { text, .. } | Action::Buttons { text, .. } => {
            text.as_str().len()
        }
        Action::Batch(texts) => texts.iter().map(|text| text.as_str().len()).sum(),
        Action::Attachment(attachment) => attachment.size(),
        Action::Reaction { .. } | Action::Poll(_) | Action::Typing => 0,
    };
    content + piece.source.as_ref().map_or(0, String::len)
}

impl From<&PlannedPiece> for PieceV1 {
    fn from(piece: &PlannedPiece) -> Self {
        let content = match piece.action.clone() {
            Action::Text(text) => ContentV1::Text((&text).into()),
            Action::Batch(texts) => ContentV1::Batch(texts.iter().map(Into::into).collect()),
            Action::Attachment(attachment) => ContentV1::Attachment((&attachment).into()),
            Action::Edit { message_id, text } => ContentV1::Edit(message_id, (&text).into()),
            Action::Reaction { message_id, emoji } => ContentV1::Reaction(message_id, emoji),
            Action::Poll(poll) => ContentV1::Poll(poll.question, poll.options),
            Action::Typing => ContentV1::Typing,
            Action::Buttons { text, buttons } => {
                let buttons = buttons.into_iter().map(|it| (it.label, it.payload));
                ContentV1::Buttons((&text).into(), buttons.collect())
            }
        };
        let kind = match piece.kind {
            PieceKind::Block => PieceKindV1::Block,
            PieceKind::Tool => PieceKindV1::Tool,
            PieceKind::Final | PieceKind::Edit | PieceKind::Status => PieceKindV1::Final,
        };
        Self {
            content,
            kind,
            source: piece.source.clone(),
        }
    }
}

impl From<PieceV1> for PlannedPiece {
    fn from(stored: PieceV1) -> Self {
        let action = match stored.content {
            ContentV1::Text(text) => Action::Text(text.into()),
            ContentV1::Batch(texts) => Action::Batch(texts.into_iter().map(Into::into).collect()),
            ContentV1::Attachment(attachment) => Action::Attachment(attachment.into()),
            ContentV1::Edit(message_id, text) => Action::Edit {
                message_id,
                text: text.into(),
            },
            ContentV1::Reaction(message_id, emoji) => Action::Reaction { message_id, emoji },
            ContentV1::Poll(question, options) => Action::Poll(Poll::new(question, options)),
            ContentV1::Typing => Action::Typing,
            ContentV1::Buttons(text, buttons) => Action::Buttons {
                text: text.into(),
                buttons: buttons
                    .into_iter()
                    .map(|(label, payload)| Button::new(label, payload))
                    .collect(),
            },
        };
        let kind = match stored.kind {
            PieceKindV1::Block => PieceKind::Block,
            PieceKindV1::Tool => PieceKind::Tool,
            PieceKindV1::Final => PieceKind::Final,
        };
        Self::new(action, kind, stored.source)
    }
}

impl From<&Text> for TextV1 {
    fn from(text: &Text) -> Self {
        Self {
            body: text.as_str().into(),
            plain: text.is_markup().then(|| text.plain().into()),
        }
    }
}

impl From<TextV1> for Text {
    fn from(stored: TextV1) -> Self {
        match stored.plain {
            Some(plain) => Self::markup(stored.body, plain),
            None => Self::new(stored.body),
        }
    }
}
