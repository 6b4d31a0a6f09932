use std::mem;

/// The notes that wait for the first piece, or for a pause. Sending one makes the turn visible,
/// which rules out a failover.
#[derive(Default)]
pub(super) struct Notes {
    held: String,
    /// Those that came before any model, and so outlive a restart.
    own: String,
    own_are_complete: bool,
}

impl Notes {
    pub(super) fn push(&mut self, note: &str) {
        if !self.held.is_empty() {
            self.held.push_str("\n\n");
        }
        self.held.push_str(note);
        if !self.own_are_complete {
            self.own.extend([note, "\n\n"]);
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.len()
    }

    /// All that are held, as one Markdown text.
    pub(super) fn take(&mut self) -> Option<String> {
        (!self.held.is_empty()).then(|| mem::take(&mut self.held))
    }

    /// Later notes are about one model's attempt.
    pub(super) fn model_began(&mut self) {
        self.own_are_complete = true;
    }

    /// The chat has seen something, so no note is repeated from now on.
    pub(super) fn sending_began(&mut self) {
        self.own = String::new();
        self.own_are_complete = true;
    }

    pub(super) fn restart(&mut self) {
        self.held = self.own.trim_end().to_owned();
    }
}
