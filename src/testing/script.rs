use std::time::Duration;

use crate::{
    message::{BoxError, Error, Event, ToolCall},
    util::unique,
};

/// What a [`ScriptedModel`](super::ScriptedModel) does on one call, step by step.
///
/// As with a real provider, the call resolves at the first event. So a failure before any event
/// fails the call, and a later one breaks the stream. A string converts into a script of that text.
///
/// ```
/// use std::time::Duration;
/// use tower_reply::testing::Script;
///
/// let breaks = Script::new().deltas(["Hel", "lo"]).pause(Duration::from_secs(2)).fail("connection lost");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script {
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Emit(Event),
    Pause(Duration),
    Fail(Error),
    Hang,
}

impl Script {
    /// A script without steps.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Emits any event.
    pub fn event(self, event: Event) -> Self {
        self.then(Step::Emit(event))
    }

    /// Emits text as one delta.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.event(Event::text(text))
    }

    /// Emits these deltas.
    pub fn deltas(self, deltas: impl IntoIterator<Item = impl Into<String>>) -> Self {
        deltas.into_iter().fold(self, Self::text)
    }

    /// Emits `text` in deltas of `size` characters.
    pub fn tokens(self, text: &str, size: usize) -> Self {
        let characters: Vec<char> = text.chars().collect();
        self.deltas(characters.chunks(size.max(1)).map(String::from_iter))
    }

    /// Calls the tool `name`, with `arguments` in JSON and an id of its own.
    pub fn tool_call(self, name: &str, arguments: impl ToString) -> Self {
        let id = format!("call_{:016x}", unique());
        self.event(Event::ToolCall(ToolCall::new(
            id,
            name,
            arguments.to_string(),
        )))
    }

    /// Waits.
    pub fn pause(self, duration: Duration) -> Self {
        self.then(Step::Pause(duration))
    }

    /// Fails with an error or a message.
    pub fn fail(self, error: impl Into<BoxError>) -> Self {
        self.then(Step::Fail(Error::new(error)))
    }

    /// Never goes on.
    pub fn hang(self) -> Self {
        self.then(Step::Hang)
    }
}

impl From<&str> for Script {
    fn from(text: &str) -> Self {
        Self::new().text(text)
    }
}

impl From<String> for Script {
    fn from(text: String) -> Self {
        Self::new().text(text)
    }
}
