use std::{fmt::Write, sync::Arc};

use crate::util::escape;

/// A button under a message. Whoever sees it can [tap](super::InboundKind::Tap) it, and again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Button {
    /// What it shows, as plain text. Every platform shows 20 characters, and cuts a longer label.
    pub label: String,
    /// What a tap brings back. Every platform takes [`MAX_PAYLOAD`](Self::MAX_PAYLOAD) bytes.
    pub payload: Arc<str>,
}

impl Button {
    /// The bytes of the longest payload that works on every platform.
    pub const MAX_PAYLOAD: usize = 64;

    /// A button. The payloads under one message must differ.
    pub fn new(label: impl Into<String>, payload: impl Into<Arc<str>>) -> Self {
        Self {
            label: label.into(),
            payload: payload.into(),
        }
    }
}

/// A message with buttons, as an [event](super::Event::Buttons) of a reply.
///
/// ```
/// use tower_reply::message::{Button, Choices};
///
/// let choices = Choices::new("Which **room**?", [Button::new("Single", "1"), Button::new("Double", "2")]);
/// assert_eq!(choices.without_buttons(), "Which **room**?\n\n1. Single\n2. Double");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choices {
    markdown: String,
    buttons: Vec<Button>,
    fallback: Option<String>,
}

impl Choices {
    /// Shows `markdown`, with `buttons` under its last piece.
    pub fn new(markdown: impl Into<String>, buttons: impl IntoIterator<Item = Button>) -> Self {
        Self {
            markdown: markdown.into(),
            buttons: buttons.into_iter().collect(),
            fallback: None,
        }
    }

    /// Sets the Markdown that is sent in its place where the platform cannot show the buttons.
    #[must_use]
    pub fn with_fallback(mut self, markdown: impl Into<String>) -> Self {
        self.fallback = Some(markdown.into());
        self
    }

    /// The text above the buttons.
    pub fn markdown(&self) -> &str {
        &self.markdown
    }

    /// The buttons, in order.
    pub fn buttons(&self) -> &[Button] {
        &self.buttons
    }

    /// The [fallback](Self::with_fallback), or else the text with a numbered list of the labels.
    pub fn without_buttons(&self) -> String {
        self.fallback.clone().unwrap_or_else(|| {
            let mut text = format!("{}\n", self.markdown);
            for (button, number) in self.buttons.iter().zip(1..) {
                _ = write!(text, "\n{number}. {}", escape(&button.label));
            }
            text
        })
    }
}
