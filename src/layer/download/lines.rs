//! What the sender is told of a file that is not downloaded.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// The platform did not hand a file over.
    DOWNLOAD_FAILED = Line::markdown(
        "download_failed",
        "I could not download that file. Please send it again.",
    );
    /// A message has more files than are opened at a time.
    TOO_MANY_FILES = Line::markdown(
        "too_many_files",
        "I did not open all of those files, since my limit is {limit} at a time.",
    );
    /// A file is of a kind that is turned off, or that nothing here reads.
    FILE_KIND = Line::markdown("file_kind", "I cannot open that kind of file.");
}
