//! What the sender is told of a file that is not read, or not all of it.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// A recording came, and there is no transcriber.
    CANNOT_LISTEN = Line::markdown(
        "cannot_listen",
        "I cannot listen to recordings, so please type your message.",
    );
    /// A recording is past the longest duration.
    RECORDING_TOO_LONG = Line::markdown(
        "recording_too_long",
        "That recording is too long for me to listen to.",
    );
    /// The transcriber failed.
    NOT_TRANSCRIBED = Line::markdown("not_transcribed", "I could not listen to that recording.");
    /// The transcript is empty.
    NO_SPEECH = Line::markdown("no_speech", "I heard no words in that recording.");
    /// A file is binary.
    FILE_NOT_TEXT = Line::markdown(
        "file_not_text",
        "I could not read that file, since it is not text.",
    );
    /// An image or a PDF cannot be decoded.
    FILE_BROKEN = Line::markdown(
        "file_broken",
        "I could not open that file, which seems to be damaged.",
    );
    /// A PDF needs a password.
    PDF_ENCRYPTED = Line::markdown(
        "pdf_encrypted",
        "I could not open that PDF, since it needs a password.",
    );
    /// A PDF has no text, and cannot go to the model as a file.
    PDF_NO_TEXT = Line::markdown("pdf_no_text", "I found no text in that PDF.");
    /// A file is past the limit on text or on pages.
    PARTLY_READ = Line::markdown("partly_read", "I could read only a part of what you sent.");
    /// Some pages of a PDF are pictures, or their text cannot be decoded.
    PDF_PAGES_MISSING = Line::markdown(
        "pdf_pages_missing",
        "I could not get the text of all the pages of that PDF, so I may miss something.",
    );
    /// A text file has bytes that are not UTF-8.
    FILE_NOT_UTF8 = Line::markdown(
        "file_not_utf8",
        "I could not read some characters of that file, since it is not in UTF-8.",
    );
    /// A long image is scaled down so far that small text is lost.
    IMAGE_SHRUNK = Line::markdown(
        "image_shrunk",
        "I had to shrink that long image, so please send it in parts if it has small text.",
    );
    /// An animation is past the limits, so only its first frame is kept.
    FIRST_FRAME = Line::markdown(
        "first_frame",
        "I can see only the first frame of that animation.",
    );
}
