//! The lines that more than one layer says.

use super::Line;

crate::__declare_lines! {
    /// The answer to `/start`. Once it is replaced, a new follower gets it too.
    WELCOME = Line::markdown("welcome", "Hello! Just write to me.");
    /// The last message of a reply that needed more messages than it may have.
    SHORTENED = Line::markdown(
        "shortened",
        "(This reply was shortened. Ask me to go on for the rest.)",
    );
    /// A file has too many bytes or pixels, or takes too much to decode.
    FILE_TOO_LARGE = Line::markdown("file_too_large", "That file is too large for me to open.");
    /// An image is in another format, such as HEIC.
    IMAGE_FORMAT = Line::markdown(
        "image_format",
        "I can only open images in PNG, JPEG, GIF or WebP.",
    );
}
