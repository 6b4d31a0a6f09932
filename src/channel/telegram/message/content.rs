use crate::message::Attachment;

/// All that a message shows, whoever wrote it.
#[derive(Default)]
pub struct Content {
    /// Its words as Markdown, and then a line for each thing that it shares.
    pub text: String,
    pub files: Vec<Attachment>,
    /// Whom it mentions or addresses a command to, without the `@`.
    pub mentioned_names: Vec<String>,
    pub mentioned_ids: Vec<String>,
}

impl Content {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.files.is_empty()
    }

    pub(super) fn push_line(&mut self, line: &str) {
        if !self.text.is_empty() && !line.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(line);
    }

    /// Notes the name in `@name` or `/command@name`.
    pub(super) fn note_mention(&mut self, words: &str) {
        let name = words.split_once('@').map(|(_, name)| name.to_owned());
        self.mentioned_names.extend(name);
    }
}
