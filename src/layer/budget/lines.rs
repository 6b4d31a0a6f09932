//! What a refused sender is told, and the budget's part of `/status`.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// A limit on turns a minute is reached.
    TOO_FAST = Line::markdown(
        "budget_minute",
        "That is more messages than I can answer right now. Please try again in a minute.",
    );
    /// A limit for the day is reached, and the day ends in this many hours or less.
    SPENT_FOR_HOURS = Line::markdown(
        "budget_day_hours",
        "The daily usage limit has been reached. Please come back in {count} h.",
    );
    /// The same in minutes, near the end of the day.
    SPENT_FOR_MINUTES = Line::markdown(
        "budget_day_minutes",
        "The daily usage limit has been reached. Please come back in {count} min.",
    );
    /// In `/status`: what the sender has used.
    STATUS_SENDER = Line::text("status_budget_sender", "Your budget: {figures}");
    /// In `/status`: what the chat has used.
    STATUS_CHAT = Line::text("status_budget_chat", "This chat's budget: {figures}");
    /// In `/status`, for an owner: what everybody has used.
    STATUS_TOTAL = Line::text("status_budget_total", "Total budget: {figures}");
    /// One of those figures: turns.
    STATUS_TURNS = Line::text("status_budget_turns", "{used}/{limit} turns this minute");
    /// One of those figures: tokens.
    STATUS_TOKENS = Line::text("status_budget_tokens", "{used}/{limit} tokens today");
    /// One of those figures: dollars.
    STATUS_DOLLARS = Line::text("status_budget_dollars", "${used}/${limit} today");
    /// What a guest sees in place of tokens and dollars.
    STATUS_SHARE = Line::text("status_budget_share", "{percent}% used today");
}
