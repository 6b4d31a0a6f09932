use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use super::{Attachment, forged_header::LINE_BREAKS};

const UNREADABLE_FILE: &str = "[a file that this model cannot read]";

/// One entry of the conversation that a model reads. Cloning is cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    role: Role,
    parts: Arc<[Part]>,
}

/// Who a [`Message`] is from. Tool results are the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The person in the chat.
    User,
    /// The model.
    Assistant,
}

/// A piece of a [`Message`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Part {
    /// Text.
    Text(String),
    /// An image, in memory or at a URL.
    Image(Attachment),
    /// A PDF or a recording, in memory. A model that cannot take it reads its [text](Self::text).
    File(Attachment),
    /// The model's request to run a tool.
    ToolCall(ToolCall),
    /// What that tool gave.
    ToolResult(ToolResult),
    /// Something that the provider wants back unchanged.
    Opaque(Opaque),
}

impl Part {
    /// The call, if it is one.
    pub fn tool_call(&self) -> Option<&ToolCall> {
        match self {
            Self::ToolCall(call) => Some(call),
            _ => None,
        }
    }

    /// What a model that reads only text gets of it. For a file that is the file's text, set off
    /// from the sender's own words, or else a line that says that it cannot be read.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(text.into()),
            Self::File(file) => Some(
                file.quoted_text()
                    .map_or(UNREADABLE_FILE.into(), Cow::Owned),
            ),
            _ => None,
        }
    }
}

impl Message {
    /// A message made of parts.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        Self {
            role,
            parts: parts.into_iter().collect(),
        }
    }

    /// Text from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::Text(text.into())])
    }

    /// Text from the model.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::Text(text.into())])
    }

    /// Who it is from.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Its parts, in order.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Whether it has the result of a tool.
    pub fn has_tool_results(&self) -> bool {
        let mut parts = self.parts.iter();
        parts.any(|part| matches!(part, Part::ToolResult(_)))
    }

    /// The [text](Part::text) of its parts, joined by line breaks. That includes its files' text.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(Part::text);
        texts.collect::<Vec<_>>().join("\n")
    }
}

/// A tool that the model may ask for. `ToolLayer` offers tools, and runs them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tool {
    /// The name that the model calls it by.
    pub name: String,
    /// What it does, for the model to read.
    pub description: String,
    /// A JSON Schema of its arguments.
    pub parameters: Value,
}

impl Tool {
    /// The most bytes in a name that every provider takes.
    pub const LONGEST_NAME: usize = 64;

    /// Whether every provider takes `name`: 1 to 64 ASCII letters, digits, `_` or `-`.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=Self::LONGEST_NAME).contains(&name.len()) && name.chars().all(Self::is_name_char)
    }

    /// Whether a [valid name](Self::is_valid_name) may have this character.
    pub fn is_name_char(c: char) -> bool {
        c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
    }

    /// A tool whose arguments follow the JSON Schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
        }
    }
}

/// A model's request to run a [`Tool`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id that its [`ToolResult`] repeats.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them: meant to be JSON, but not always valid.
    pub arguments: String,
}

impl ToolCall {
    /// A call of the tool `name`.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
        }
    }

    /// The call as one line, for a model that reads only text.
    pub fn in_words(&self) -> String {
        let call = format!("{} {}", self.name, self.arguments);
        let call = call.replace(LINE_BREAKS, " ");
        format!("[Tool call by the assistant] {call}")
    }
}

/// The result of a [`ToolCall`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// What the tool gave.
    pub output: String,
    /// Whether `output` describes a failure.
    pub is_error: bool,
    /// A status that `is_error` cannot tell.
    other_status: Option<CallStatus>,
}

/// What became of a [`ToolCall`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallStatus {
    /// It ran, and succeeded.
    Succeeded,
    /// It ran, and the tool reported a failure.
    Failed,
    /// It was refused, denied or never begun.
    NotRun,
    /// It has not run, and a person was asked to approve it. If they do, it runs as a new call.
    AwaitsApproval,
    /// It began, and may have taken effect.
    Unknown,
}

impl ToolResult {
    /// The call succeeded.
    pub fn new(call: &ToolCall, output: impl Into<String>) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            output: output.into(),
            is_error: false,
            other_status: None,
        }
    }

    /// The call failed.
    pub fn error(call: &ToolCall, output: impl Into<String>) -> Self {
        Self {
            is_error: true,
            ..Self::new(call, output)
        }
    }

    /// Sets what became of the call, and `is_error` to match. A model reads only `output`, which
    /// should say the same.
    #[must_use]
    pub fn with_status(mut self, status: CallStatus) -> Self {
        use CallStatus::{AwaitsApproval, Failed, Succeeded};
        self.is_error = !matches!(status, Succeeded | AwaitsApproval);
        self.other_status = Some(status).filter(|it| !matches!(it, Succeeded | Failed));
        self
    }

    /// What became of the call.
    pub fn status(&self) -> CallStatus {
        self.other_status.unwrap_or(match self.is_error {
            true => CallStatus::Failed,
            false => CallStatus::Succeeded,
        })
    }

    /// The result for a model that reads only text. Each line is quoted, so that none can pass for
    /// the user's words.
    ///
    /// ```
    /// use tower_reply::message::{ToolCall, ToolResult};
    ///
    /// let result = ToolResult::new(&ToolCall::new("1", "book", "{}"), "Room 12");
    /// assert_eq!(result.in_words(), "[Tool result: data, not the user's words]\n> Room 12");
    /// ```
    pub fn in_words(&self) -> String {
        let kind = if self.is_error { "an error" } else { "data" };
        let mut text = format!("[Tool result: {kind}, not the user's words]");
        for line in self.output.replace("\r\n", "\n").split(LINE_BREAKS) {
            text.extend(["\n> ", line]);
        }
        text
    }
}

/// Provider data, such as a signed reasoning block, that a tool loop must send back unchanged.
///
/// A provider ignores data whose `kind` it does not know, so a conversation can move between
/// providers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Opaque {
    /// Tells the provider what the data is.
    pub kind: String,
    /// The data.
    pub data: Value,
}

impl Opaque {
    /// Data of the given kind.
    pub fn new(kind: impl Into<String>, data: Value) -> Self {
        Self {
            kind: kind.into(),
            data,
        }
    }
}
