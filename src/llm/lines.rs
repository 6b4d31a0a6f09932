//! What the chat is told when a model cannot do what was asked.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// An image went to a model that takes only text.
    MODEL_SEES_NO_IMAGES = Line::markdown(
        "model_sees_no_images",
        "This model cannot see images; it answers without them.",
    );
    /// The provider refused an image.
    MODEL_REFUSED_IMAGE = Line::markdown(
        "model_refused_image",
        "The model could not read an image; it answers without it.",
    );
    /// An image is past the provider's limits.
    MODEL_IMAGE_TOO_LARGE = Line::markdown(
        "model_image_too_large",
        "An image is too large for this model; it answers without it.",
    );
    /// A PDF with no text went to a model that does not take it.
    MODEL_READS_NO_FILE = Line::markdown(
        "model_reads_no_file",
        "This model cannot read an attached file; it answers without it.",
    );
    /// The model takes no tools, so nothing that it says it has done was done.
    TOOLS_REFUSED = Line::markdown(
        "tools_refused",
        "This model cannot use tools; it answers without them.",
    );
    /// Thinking was asked of a model that has none.
    MODEL_CANNOT_THINK = Line::markdown(
        "model_cannot_think",
        "This model cannot think at level {asked}; it answers without thinking.",
    );
    /// The model has another think level in place of the one asked for.
    MODEL_OTHER_LEVEL = Line::markdown(
        "model_other_level",
        "This model has no think level {asked}; using {given}.",
    );
    /// The model takes no such think level, and none in its place.
    MODEL_TAKES_NO_LEVEL = Line::markdown(
        "model_takes_no_level",
        "This model does not take think level {asked}; it answers in its usual way.",
    );
}
