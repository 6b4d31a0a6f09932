//! The words that a platform shows for the bot outside its messages.

use unicode_general_category::get_general_category;

use crate::message::{Line, declare_lines};

declare_lines! {
    /// Slack's status in a thread, after the bot's name.
    SLACK_TYPING = Line::text("slack_typing", "is typing…").required();
    /// The name of a Discord slash command's one option: letters, digits, `-`, `_` and `'`.
    DISCORD_OPTION = Line::text("discord_option", "arguments").required().with_max_chars(32).with_rule(
        is_discord_name,
        "Discord takes only letters, digits, `-`, `_` and `'` here, and combining marks only in Thai and Devanagari",
    );
    /// The description of that option.
    DISCORD_OPTION_HELP = Line::text(
        "discord_option_help",
        "What follows the command, if anything",
    ).required().with_max_chars(100);
}

/// Discord's rule is `[-_'\p{L}\p{N}\p{sc=Deva}\p{sc=Thai}]`, in lower case. Spaces become `_`.
fn is_discord_name(text: &str) -> bool {
    text.to_lowercase().chars().all(|c| match c {
        '-' | '_' | '\'' => true,
        // Thai.
        '\u{e01}'..='\u{e3a}' | '\u{e40}'..='\u{e5b}' => true,
        // Devanagari.
        '\u{900}'..='\u{950}' | '\u{955}'..='\u{963}' | '\u{966}'..='\u{97f}' => true,
        _ => {
            c.is_whitespace()
                || get_general_category(c)
                    .abbreviation()
                    .starts_with(['L', 'N'])
        }
    })
}
