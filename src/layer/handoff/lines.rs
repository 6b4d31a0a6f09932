//! What a handoff says. The lines that start with `staff_` go to the staff chat.

use crate::message::Line;

crate::__declare_lines! {
    /// What `/human` does, in `/help` and the menus.
    HELP_HUMAN = Line::text("help_human", "Talk to a person").required();
    /// The staff have been told, and the bot is paused.
    STARTED = Line::markdown(
        "handoff_started",
        "I have passed this chat to our staff. A person will answer you here.",
    );
    /// Follows `handoff_started` and `handoff_full`, unless the program made the pause.
    WAY_BACK = Line::markdown("handoff_way_back", "To go back to the bot, send {command}.");
    /// The chat has been handed back.
    ENDED = Line::markdown("handoff_ended", "You are talking to the assistant again.");
    /// The staff chat cannot be reached, or too many have asked for a person.
    UNAVAILABLE = Line::markdown(
        "handoff_unavailable",
        "I cannot reach our staff right now. Please try again later. Until then I am here to help.",
    );
    /// `/human` in the staff chat, or from a guest in a group.
    NOT_HERE = Line::markdown(
        "handoff_not_here",
        "I cannot pass this chat to a person. Please ask me in a direct chat.",
    );
    /// A guest has sent as many messages as are relayed without an answer.
    FULL = Line::markdown(
        "handoff_full",
        "Our staff have your earlier messages. They get your latest ones once they have answered.",
    );
    /// Heads a chat's last messages.
    STAFF_OPENING = Line::markdown(
        "staff_opening",
        "**{chat}** needs a person. Reply to its messages to answer: the guest gets every reply. Reply with `/resume` to hand it back.",
    ).required();
    /// The same where staff reply in threads, as on Slack.
    STAFF_OPENING_THREAD = Line::markdown(
        "staff_opening_thread",
        "**{chat}** needs a person. All that you write in the threads of its messages is sent to it. Mention me there with `/resume` to hand it back.",
    ).required();
    /// Heads each relayed message.
    STAFF_RELAY = Line::markdown("staff_relay", "**{chat}**").required();
    /// Stands before a guest's words. The name may be empty.
    STAFF_GUEST = Line::text("staff_guest", "Guest {name}").required();
    /// Stands before what the bot or the staff sent to the guest earlier.
    STAFF_ANSWER = Line::text("staff_answer", "Answer").required();
    /// Stands before the model's reason for handing over.
    STAFF_REASON = Line::text("staff_reason", "The bot's reason").required();
    /// A guest's file is too large, or could not be fetched or posted.
    STAFF_FILE_MISSING = Line::markdown(
        "staff_file_missing",
        "A file from **{chat}** cannot be shown here.",
    );
    /// A guest has sent as many messages as are relayed without an answer.
    STAFF_FULL = Line::markdown(
        "staff_full",
        "**{chat}** keeps writing. Answer one of its messages to see the rest.",
    );
    /// Heads the last of the messages that were held until somebody answered.
    STAFF_MISSED = Line::markdown("staff_missed", "**{chat}** last wrote this meanwhile:").required();
    /// Guests have handed over as many chats as they may in an hour.
    STAFF_TOO_MANY = Line::markdown(
        "staff_too_many",
        "Too many guests have asked for a person this hour. The bot turns further ones away.",
    );
    /// A chat has been handed back.
    STAFF_ENDED = Line::markdown("staff_ended", "The bot answers **{chat}** again.");
    /// A reply to a notice, or to a relay whose pause has ended or whose chat was erased.
    STAFF_NO_CHAT = Line::markdown(
        "staff_no_chat",
        "Not sent: that is no guest's message, or its chat has gone back to the bot.",
    );
    /// A reply from somebody who is neither an owner nor a member.
    STAFF_ONLY = Line::markdown("staff_only", "Not sent: only staff can answer a guest.");
    /// A reply that starts with a mention, and so is likely meant for a colleague.
    STAFF_MENTION = Line::markdown(
        "staff_mention",
        "Not sent, since it starts with a mention. The guest gets every other reply.",
    );
    /// `/resume` that is no reply, or a reply that is another command or has nothing to send.
    STAFF_USAGE = Line::markdown(
        "staff_usage",
        "Not sent. Reply to a guest's message with your answer, or with `/resume` to hand the chat back.",
    );
    /// An answer has a forward, or a file that is too large or that the guest's platform does not take.
    STAFF_FILE_NOT_SENT = Line::markdown(
        "staff_file_not_sent",
        "A file or a forward in your answer cannot be sent to **{chat}**. Any text of yours is sent.",
    );
    /// The guest's platform has refused an answer, or it was stopped.
    STAFF_UNDELIVERED = Line::markdown(
        "staff_undelivered",
        "This answer did not reach **{chat}**:",
    );
    /// The guest's platform has taken a message and then refused it, as WhatsApp does after 24 hours.
    STAFF_REFUSED_LATER = Line::markdown(
        "staff_refused_later",
        "A recent message to **{chat}** was not delivered. The guest may have to write first.",
    );
}
