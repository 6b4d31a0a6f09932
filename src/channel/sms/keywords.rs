//! Twilio answers some words itself, such as `STOP`, and then passes them on like any message.

use super::form::Form;

/// Twilio's own list, but for `YES`: see [`is_answered_by_twilio`].
pub(super) const DEFAULT_KEYWORDS: [&str; 12] = [
    "STOP",
    "STOPALL",
    "UNSUBSCRIBE",
    "CANCEL",
    "END",
    "QUIT",
    "REVOKE",
    "OPTOUT",
    "START",
    "UNSTOP",
    "HELP",
    "INFO",
];

pub(super) fn is_answered_by_twilio(form: &Form<'_>, keywords: &[String]) -> bool {
    let body = form.get("Body").unwrap_or_default().trim();
    // Only a Messaging Service with Advanced Opt-Out marks its keywords.
    match form.get("OptOutType") {
        // "Yes" also opts in, but nearly always it answers a question of the bot's.
        Some("START") => !body.eq_ignore_ascii_case("yes"),
        Some(_) => true,
        None => {
            // Twilio leaves the words to the bot on a short code, and on WhatsApp.
            let is_filtered = |to: &str| to.starts_with('+') || to.starts_with("rcs:");
            form.get("To").is_some_and(is_filtered)
                && form.get("MediaUrl0").is_none()
                && keywords.iter().any(|word| word.eq_ignore_ascii_case(body))
        }
    }
}
