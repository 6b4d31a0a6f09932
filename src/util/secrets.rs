use std::{collections::HashSet, sync::Arc};

use secrecy::{ExposeSecret, SecretString};

use super::Quotable;
use crate::message::{Error, LlmError};

/// This many bytes of a secret in a row count as a quotation of it.
const FRAGMENT: usize = 8;
const REDACTED: &str = "[redacted]";

/// Removes credentials and a conversation's words from an error, before it is logged.
///
/// Servers quote the key that they refuse, and the text that they object to. Every layer and provider
/// of this crate passes foreign errors through one of these, and yours can too.
///
/// ```
/// use tower_reply::{Prompt, message::{Quotable, Secrets}};
///
/// let secrets = Secrets::default()
///     .with("sk-0123456789")
///     .with_words(Quotable::Prompt(Prompt::user("Marigold")));
/// assert_eq!(secrets.scrub("bad key sk-0123456789"), "bad key [redacted]");
/// assert_eq!(secrets.scrub("blocked: marigold"), "blocked: [redacted]");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Secrets {
    credentials: Vec<Arc<SecretString>>,
    words: Option<Quotable>,
}

impl Secrets {
    /// Adds a credential.
    pub fn with(mut self, secret: &str) -> Self {
        if !secret.is_empty() {
            self.credentials.push(Arc::new(secret.into()));
        }
        self
    }

    /// Sets the request whose words are removed.
    pub fn with_words(mut self, words: Quotable) -> Self {
        self.words = Some(words);
        self
    }

    /// Adds the request's path, query and credentials.
    pub fn with_request<B>(self, request: &http::Request<B>) -> Self {
        let path = request.uri().path_and_query().map(|path| path.as_str());
        self.with(path.filter(|path| *path != "/").unwrap_or_default())
            .with_headers(request.headers())
    }

    /// Adds the values of the headers that hold credentials.
    pub fn with_headers(self, headers: &http::HeaderMap) -> Self {
        headers
            .iter()
            .filter(|(name, value)| value.is_sensitive() || *name == http::header::AUTHORIZATION)
            .filter_map(|(_, value)| str::from_utf8(value.as_bytes()).ok())
            .map(|value| value.strip_prefix("Bearer ").unwrap_or(value))
            .fold(self, Self::with)
    }

    /// Whether `text` quotes a secret.
    pub fn occur_in(&self, text: &str) -> bool {
        self.scrub(text) != text
    }

    /// `error`, such that printing it shows none of this. [`Error::find`] still finds its causes.
    pub fn redact(&self, error: Error) -> Error {
        let outermost = error.chain().next().and_then(|error| error.downcast_ref());
        if outermost.is_some_and(LlmError::is_scrubbed) {
            return error;
        }
        let text = format!("{error:#}");
        let scrubbed = self.scrub(&text);
        if scrubbed != text || self.occur_in(&format!("{error:?}")) {
            error.with_display(scrubbed)
        } else {
            error
        }
    }

    /// `text` without any secret, even one that it quotes in part, masked or percent-encoded.
    pub fn scrub(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        for secret in &self.credentials {
            let secret = secret.expose_secret();
            if secret.len() < FRAGMENT {
                hide_words(text, secret, &mut hidden);
            } else {
                hide_fragments(text, secret, &mut hidden);
            }
        }
        hide_masked(text, &mut hidden);
        if let Some(words) = &self.words {
            words.hide(text, &mut hidden);
        }

        let mut scrubbed = String::with_capacity(text.len());
        let mut hiding = false;
        for (at, character) in text.char_indices() {
            if !hidden[at] {
                scrubbed.push(character);
            } else if !hiding {
                scrubbed.push_str(REDACTED);
            }
            hiding = hidden[at];
        }
        scrubbed
    }
}

/// A short secret, such as a local server's dummy key, also occurs inside ordinary words.
fn hide_words(text: &str, secret: &str, hidden: &mut [bool]) {
    let joins = |left: &str, right: &str| {
        left.ends_with(char::is_alphabetic) && right.starts_with(char::is_alphabetic)
    };
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        if !joins(&text[..start], secret) && !joins(secret, &text[end..]) {
            hidden[start..end].fill(true);
        }
    }
}

fn hide_fragments(text: &str, secret: &str, hidden: &mut [bool]) {
    let fragments: HashSet<_> = secret.as_bytes().windows(FRAGMENT).collect();
    for (start, window) in text.as_bytes().windows(FRAGMENT).enumerate() {
        if fragments.contains(window) {
            hidden[start..start + FRAGMENT].fill(true);
        }
    }
}

/// Providers quote a refused key with its middle starred out, which still shows both ends.
fn hide_masked(text: &str, hidden: &mut [bool]) {
    let mut start = 0;
    for word in text.split([' ', '\n', '"', '\'']) {
        if word.contains("***") {
            hidden[start..start + word.len()].fill(true);
        }
        start += word.len() + 1;
    }
}
