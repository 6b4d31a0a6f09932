//! The words that a platform shows for the bot outside its messages.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// Slack's status in a thread, after the bot's name.
    SLACK_TYPING = Line::text("slack_typing", "is typing…").required();
    /// The name of a Discord slash command's one option, as one word.
    DISCORD_OPTION = Line::text("discord_option", "arguments").required().with_max_chars(32);
    /// The description of that option.
    DISCORD_OPTION_HELP = Line::text(
        "discord_option_help",
        "What follows the command, if anything",
    ).required().with_max_chars(100);
}
