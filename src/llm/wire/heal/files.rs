//! Finds the files whose text has to go in their place.

use super::{adjustments::Adjustments, refusal::Refusal};
use crate::{llm::wire::images::Selection, message::Attachment};

/// The most files that are left out one at a time. Each try uploads all the others again.
const MAX_SUSPECTS: usize = 3;

/// The bare word `file` is not among them, since a refusal of an image has it too.
pub(super) const FILE_WORDS: &[&str] = &[
    "pdf",
    "pdfs",
    "document",
    "documents",
    "input_file",
    "file_data",
    "file input",
    "file inputs",
    "file content",
    "`file`",
    "'file'",
    "type: file",
];
/// These say that the model takes no file at all, unless one of [`ONE_FILE_WORDS`] is there too.
pub(super) const NO_FILES_WORDS: &[&str] = &[
    "support file",
    "support pdf",
    "support pdfs",
    "support document",
    "support documents",
    "input is not supported",
    "inputs are not supported",
    "only supported by certain models",
    "invalid content part type",
    "unknown variant",
];
const ONE_FILE_WORDS: &[&str] = &["encrypted", "password", "version", "format", "corrupted"];
const SIZE_WORDS: &[&str] = &["pages", "size", "large", "larger", "exceeds"];

/// The search for a file that a server refuses.
#[derive(Default)]
pub(super) struct FileTrials {
    /// The files of the first request that was refused for one.
    candidates: Option<Vec<Attachment>>,
    count: usize,
}

impl FileTrials {
    /// Answers a refusal that names files. Few servers say which one is bad, so the newest are left
    /// out in turn, and then all.
    pub(super) fn heal(
        &mut self,
        adjustments: &mut Adjustments,
        refusal: &Refusal,
        files: &Selection,
    ) -> bool {
        if files.sent.is_empty() {
            return false;
        }
        if refusal.says(SIZE_WORDS) {
            return adjustments.make_room(files, |_| true);
        }
        if refusal.says(NO_FILES_WORDS) && !refusal.says(ONE_FILE_WORDS) {
            adjustments.takes_no_files = true;
            return adjustments.leave_out(&files.sent);
        }
        if self.count == MAX_SUSPECTS {
            return adjustments.leave_out(&files.sent);
        }
        let candidates = self.candidates.get_or_insert_with(|| files.sent.clone());
        let suspects = match candidates.get(self.count) {
            Some(next) => vec![next.clone()],
            None => candidates.clone(),
        };
        self.count += 1;
        // The suspect of the last trial was not the cause, or not the only one.
        let known = &mut adjustments.this_call.refused_files;
        known.retain(|file| !candidates.contains(file));
        known.extend(suspects);
        true
    }
}

impl Adjustments {
    /// Leaves out the files of earlier messages, or else the latest one's, as far as they `may_go`.
    pub(super) fn make_room(&mut self, files: &Selection, may_go: fn(&Attachment) -> bool) -> bool {
        let (latest, earlier) = files.sent.split_at(files.latest);
        [earlier, latest].into_iter().any(|files| {
            let going: Vec<_> = files.iter().filter(|file| may_go(file)).cloned().collect();
            self.leave_out(&going)
        })
    }

    pub(super) fn leave_out(&mut self, files: &[Attachment]) -> bool {
        let refused = &mut self.this_call.refused_files;
        refused.extend_from_slice(files);
        !files.is_empty()
    }
}
