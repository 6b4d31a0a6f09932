//! What the chat reads of tools and approvals.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// A tool needs approval. Its name and arguments follow.
    APPROVAL_QUESTION = Line::markdown("approval_question", "May I do this?");
    /// Ends that question. The placeholders are the two commands.
    APPROVAL_HINT = Line::markdown("approval_hint", "Answer `{approve}` or `{deny}`.").required();
    /// The button that approves.
    APPROVE_BUTTON = Line::text("approve_button", "Approve").required().with_max_chars(20);
    /// The button that denies.
    DENY_BUTTON = Line::text("deny_button", "Deny").required().with_max_chars(20);
    /// An answer comes twice, or too late.
    NO_APPROVAL = Line::markdown("no_approval", "Nothing is waiting for your approval.");
    /// An answer comes from a bystander.
    OTHERS_APPROVAL = Line::markdown("others_approval", "Only the person who asked, or an owner, can answer that.");
    /// Someone else approves where only owners may.
    OWNER_APPROVES = Line::markdown("owner_approves", "Only an owner can approve this.");
    /// An owner answers in a group, and it is not clear which question they mean.
    SEVERAL_APPROVALS = Line::markdown(
        "several_approvals",
        "Which request do you mean? Tap its button, or send the command with its code."
    );
    /// Describes /approve in the help and the menu.
    HELP_APPROVE = Line::text("help_approve", "Approve what the bot has asked to do").required().with_max_chars(100);
    /// Describes /deny in the help and the menu.
    HELP_DENY = Line::text("help_deny", "Deny what the bot has asked to do").required().with_max_chars(100);
    /// What follows those two in the help.
    HELP_CODE = Line::text("help_code", "[code]");
    /// The model goes on calling tools past a turn's limit.
    TOO_MANY_CALLS = Line::markdown("too_many_tool_calls", "(That took too many steps, so I stopped.)");
}
