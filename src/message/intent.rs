use super::CommandLine;

/// What a message asks of the layers that hold messages back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Intent {
    /// An ordinary message, which may wait and be merged.
    Chat,
    /// A command or a directive: it keeps its place in the queue, and is never merged.
    Command,
    /// `/start` with a link's payload. It is held like a command, and the model answers it. Deliver
    /// first sends the [welcome](super::common_lines::WELCOME), if one was set.
    Start,
    /// `/status`: it overtakes whatever waits or runs.
    Status,
    /// `/stop`: it cancels whatever waits or runs.
    Stop,
    /// `/new`: it stops the running turn, then keeps its place in the queue.
    Reset,
}

impl Intent {
    /// Whether the message waits for nothing that came before it.
    pub fn overtakes(self) -> bool {
        matches!(self, Self::Status | Self::Stop)
    }

    /// The intent of a command with a built-in name. A `/new` that will be refused must not stop
    /// anyone's turn, so it needs `may_reset`.
    pub(super) fn of(command: CommandLine<'_>, may_reset: bool) -> Self {
        let is = |name| command.is(name) && !command.is_for_another_bot();
        if is("stop") {
            Self::Stop
        } else if may_reset && (is("new") || is("reset") || is("clear")) {
            Self::Reset
        } else if is("status") && command.arguments().is_empty() {
            Self::Status
        } else if is("start") && !command.arguments().is_empty() {
            Self::Start
        } else {
            Self::Command
        }
    }
}
