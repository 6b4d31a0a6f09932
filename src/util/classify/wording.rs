//! The class that an error's words show.
//!
//! An error may quote the request. Quoted words must not cool anything, or a user could disable a
//! key by typing the words of a billing error.

use http::StatusCode;

use crate::message::ErrorClass::{
    self, Auth, Billing, ContextOverflow, Format, ModelNotFound, Overloaded, RateLimit, Timeout,
};

/// In a list of statuses, stands for an error that has none.
const NO_STATUS: u16 = 0;

/// Whole phrases that settle the class, under the statuses where they mean what they say. The
/// first row that matches wins. A single word such as "quota" or "expired" leaves too much doubt.
const PHRASES: &[(ErrorClass, &[u16], &[&str])] = &[
    (
        ContextOverflow,
        &[NO_STATUS, 400, 422, 500],
        &[
            "context length exceeded",
            "context size has been exceeded",
            "exceed context limit",
            "exceeds the available context size",
            "exceeds the context length",
            "exceeds the context window",
            "exceeds the maximum number of tokens allowed",
            "longer than the context length",
            "maximum context length",
            "maximum prompt length is",
            "prompt is too long",
            "reduce the length of the messages",
        ],
    ),
    // The request alone is above the key's tokens a minute, so no wait helps.
    (
        ContextOverflow,
        &[NO_STATUS, 429],
        &["request too large for"],
    ),
    (
        Billing,
        &[NO_STATUS, 400, 401, 403, 422, 429, 500],
        &[
            "budget has been exceeded",
            "credit balance is too low",
            "insufficient credits",
            "insufficient quota",
            "payment required",
        ],
    ),
    (Billing, &[400], &["api usage limits"]),
    (
        RateLimit,
        &[NO_STATUS],
        &["too many requests", "rate limit", "rate limited"],
    ),
    (
        Auth,
        &[NO_STATUS, 400],
        &[
            "401 unauthorized",
            "api key expired",
            "api key not valid",
            "incorrect api key",
            "invalid api key",
            "organization has been disabled",
            "valid api key",
        ],
    ),
    (ModelNotFound, &[NO_STATUS], &["model not found"]),
    (
        Overloaded,
        &[NO_STATUS],
        &["overloaded", "service unavailable", "bad gateway"],
    ),
    (
        Timeout,
        &[NO_STATUS],
        &["timed out", "deadline exceeded", "gateway timeout"],
    ),
    (Format, &[NO_STATUS], &["400 bad request"]),
    (Format, &[403], &["request blocked", "moderation"]),
    // OpenRouter finds no endpoint for an image, though the model is there.
    (Format, &[NO_STATUS, 404], &["image input", "image url"]),
    // Azure has deployments, and OpenRouter says "No endpoints found for" a model.
    (
        ModelNotFound,
        &[404],
        &["model", "models", "deployment", "no endpoints"],
    ),
    // llama.cpp answers these bad requests with a 500.
    (
        Format,
        &[500],
        &[
            "input is not supported",
            "failed to load image",
            "roles must alternate",
        ],
    ),
];

/// The class that a provider's message shows, if it shows one.
pub(super) fn of_message(message: &str, status: Option<u16>) -> Option<ErrorClass> {
    look_up(message, first_clause(&without_quotations(message)), status)
}

/// The class of a chain of errors that was written out as one text, and may name a status.
pub(super) fn of_text(text: &str) -> Option<ErrorClass> {
    let unquoted = without_quotations(text);
    let Some((status, before, after)) = split_at_status(&unquoted) else {
        return look_up(text, &unquoted, None);
    };
    // Colons separate the causes of a chain, so cut at a colon only for a 400 or 422, whose message
    // may quote the request.
    let after = match status.as_u16() {
        400 | 422 => first_clause(providers_message(after, status)),
        _ => after,
    };
    look_up(text, &format!("{before} {after}"), Some(status.as_u16()))
        .or(ErrorClass::of_status(status.as_u16()))
}

/// Whether the body of a 404 says that a model is missing, and not some path or stored item.
#[cfg(feature = "http")]
pub(crate) fn names_a_model(body: &str) -> bool {
    look_up(body, &without_quotations(body), Some(404)) == Some(ModelNotFound)
}

fn look_up(text: &str, own_words: &str, status: Option<u16>) -> Option<ErrorClass> {
    let (all_words, own_words) = (normalised(text), normalised(own_words));
    let row = PHRASES.iter().find(|(class, statuses, phrases)| {
        // Look for an overflow inside quotations too: gateways quote the provider's error, and a
        // false match cools nothing.
        let words = if *class == ContextOverflow {
            &all_words
        } else {
            &own_words
        };
        statuses.contains(&status.unwrap_or(NO_STATUS))
            && phrases
                .iter()
                .any(|phrase| words.contains(&format!(" {phrase} ")))
    });
    row.map(|(class, ..)| *class)
}

/// The words of `text` in lower case, with one space on both sides of each.
fn normalised(text: &str) -> String {
    let words: Vec<_> = words(text).map(|(_, word)| word).collect();
    format!(" {} ", words.join(" ").to_lowercase())
}

/// Each word, with the position at which it ends.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| {
            (
                word.as_ptr().addr() - text.as_ptr().addr() + word.len(),
                word,
            )
        })
}

/// The first number that is called a status, and the text on both sides of it.
fn split_at_status(text: &str) -> Option<(StatusCode, &str, &str)> {
    words(text)
        .zip(words(text).skip(1))
        .find_map(|((_, name), (end, number))| {
            let is_named = ["http", "status", "code"]
                .iter()
                .any(|known| name.eq_ignore_ascii_case(known));
            let status = number.parse::<StatusCode>().ok().filter(|_| is_named)?;
            ErrorClass::of_status(status.as_u16())?;
            Some((status, &text[..end], &text[end..]))
        })
}

/// Where the provider's own message starts, in the text that follows a status.
fn providers_message(text: &str, status: StatusCode) -> &str {
    fn from_first_word(text: &str) -> &str {
        text.trim_start_matches(|c: char| !c.is_alphanumeric())
    }
    let field = text
        .split_once("'message':")
        .or(text.split_once("\"message\":"));
    if let Some((_, message)) = field {
        return from_first_word(message);
    }
    let text = from_first_word(text);
    let reason = status.canonical_reason().unwrap_or_default();
    from_first_word(text.strip_prefix(reason).unwrap_or(text))
}

/// `text` without what its sentences quote, as in `bad content 'payment required'`. A JSON string
/// follows no word, and so stays.
fn without_quotations(text: &str) -> String {
    let mut text = text.to_owned();
    for mark in ["\\\"", "\"", "'", "`"] {
        let opening = text
            .match_indices(&format!(" {mark}"))
            .find(|(at, _)| text[..*at].ends_with(char::is_alphanumeric))
            .map(|(at, _)| at);
        // To the last mark, since the quotation may hold marks of its own.
        if let (Some(start), Some(end)) = (opening, text.rfind(mark)) {
            text.replace_range(start..end, " ");
        }
    }
    text
}

/// A message up to where it may begin to repeat the request, as in `bad value: payment required`.
fn first_clause(message: &str) -> &str {
    let ends = [
        message.find(['"', '`', '{', '[', ':', '=']),
        message.find(" '"),
        message.starts_with('\'').then_some(0),
    ];
    &message[..ends.into_iter().flatten().min().unwrap_or(message.len())]
}
