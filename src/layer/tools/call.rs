//! What a tool is given, and what it gives back.

use std::sync::{Arc, Mutex};

use http::Extensions;
use serde_json::Value;

use crate::{
    message::{Address, Attachment, Elevated, Prompt, Sender, Trust},
    turn::Turn,
    util::{debug_fields, lock},
};

/// The request of a tool's service.
#[derive(Clone)]
#[non_exhaustive]
pub struct ToolRequest {
    /// The arguments: a JSON object, which the model may not have made to fit the schema.
    pub arguments: Value,
    /// Who is asking, and where.
    pub context: ToolContext,
}

debug_fields!(ToolRequest, context);

impl ToolRequest {
    /// A call with these arguments, as a test of a tool makes one.
    pub fn new(id: impl Into<Arc<str>>, arguments: Value, mut context: ToolContext) -> Self {
        context.call_id = Some(id.into());
        Self { arguments, context }
    }
}

/// Who a turn's tools act for, and where. The model cannot change any of it. Cloning is cheap.
#[derive(Clone)]
pub struct ToolContext {
    prompt: Prompt,
    call_id: Option<Arc<str>>,
    files: Arc<Mutex<Vec<(String, Attachment)>>>,
}

debug_fields!(ToolContext);

impl ToolContext {
    /// The context of the tools that answer `prompt`.
    pub fn of(prompt: &Prompt) -> Self {
        Self {
            prompt: prompt.clone(),
            call_id: None,
            files: Arc::default(),
        }
    }

    /// Who is asking. For a call that an owner approved, it is still the person who asked.
    pub fn sender(&self) -> Option<&Sender> {
        self.prompt.sender()
    }

    /// Names the call within its chat, as an idempotency key. It stays the same if a
    /// [repeatable](super::ToolHandler::with_repeatable) tool runs again after a crash. It is empty
    /// where a [source](super::ToolSource) is asked for its tools.
    pub fn call_id(&self) -> &str {
        self.call_id.as_deref().unwrap_or_default()
    }

    /// The sender's role.
    pub fn trust(&self) -> Trust {
        self.prompt.trust()
    }

    /// The level of an owner's `/elevated`. It is off for anyone else.
    pub fn elevated(&self) -> Elevated {
        match self.trust() {
            Trust::Owner => self.prompt.elevated(),
            _ => Elevated::Off,
        }
    }

    /// The chat.
    pub fn address(&self) -> Option<&Address> {
        self.prompt.address()
    }

    /// The platform's id of the message that is being answered. A tap may have none.
    pub fn message_id(&self) -> Option<&str> {
        self.prompt.message_id()
    }

    /// The turn.
    pub fn turn(&self) -> &Turn {
        self.prompt.turn()
    }

    /// Your own data, from the message. There is none where an owner has approved for someone else.
    pub fn extensions(&self) -> &Extensions {
        self.prompt.extensions()
    }

    /// A [file](ToolOutput::with_file) that a tool has given in this run of the turn, by the id that
    /// the model was told.
    pub fn file(&self, id: &str) -> Option<Attachment> {
        let files = lock(&self.files);
        let found = files.iter().find(|(own, _)| own == id);
        found.map(|(_, file)| file.clone())
    }

    /// Keeps `file` under `id`, unless the turn would then have more than `max_bytes` of files.
    pub(super) fn keep_file(&self, id: &str, file: Attachment, max_bytes: usize) -> bool {
        let mut files = lock(&self.files);
        let kept: usize = files.iter().map(|(_, file)| file.size()).sum();
        let fits = kept.saturating_add(file.size()) <= max_bytes;
        files.extend(fits.then(|| (id.to_owned(), file)));
        fits
    }
}

/// What a tool gives the model. A string, a number or a JSON value converts into one.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct ToolOutput {
    /// What the model reads.
    pub text: String,
    /// Whether the text describes a failure.
    pub is_error: bool,
    /// Files that the model is told of, and that another tool can [take](ToolContext::file).
    pub files: Vec<Attachment>,
}

debug_fields!(ToolOutput, is_error);

impl ToolOutput {
    /// The call succeeded.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// The call failed, for a reason that the model should read.
    pub fn error(text: impl Into<String>) -> Self {
        Self {
            is_error: true,
            ..Self::text(text)
        }
    }

    /// Adds a file, which the chat tool `send_file` can then post.
    pub fn with_file(mut self, file: Attachment) -> Self {
        self.files.push(file);
        self
    }
}

macro_rules! from_display {
    ($($type:ty),*) => {$(
        impl From<$type> for ToolOutput {
            fn from(value: $type) -> Self {
                Self::text(value.to_string())
            }
        }
    )*};
}

from_display!(String, &str, Value, bool, f64, i32, i64, u32, u64, usize);
