//! What the bot says in its own words on WhatsApp.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// The button that opens a list of choices on WhatsApp.
    LIST_BUTTON = Line::text("list_button", "Choose").required().with_max_chars(20);
}
