//! Finds the secrets in a server's config, to keep them out of what is shown.

use serde::{Serialize, Serializer};

use crate::util::config::{Secret, Url};

/// A value without its scheme, such as `Bearer`.
pub(super) fn token(value: &str) -> &str {
    value.rsplit(' ').next().unwrap_or(value)
}

pub(super) fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = ["auth", "cookie", "header", "key", "pass", "secret", "token"];
    words.iter().any(|word| name.contains(word))
}

/// Whether a secret follows `word`, as it does `--api-key`, `-H`, `X-Key:` and `Bearer`.
fn announces_secret(word: &str) -> bool {
    let is_name = (word.starts_with('-') && !word.contains('=')) || word.ends_with([':', '=']);
    let last = word.rsplit([':', '=']).next().unwrap_or(word);
    let is_scheme = ["basic", "bearer"].map(|scheme| last.eq_ignore_ascii_case(scheme));
    word == "-H" || (is_name && names_secret(word)) || is_scheme.contains(&true)
}

/// The secrets in each argument. One may be a shell's whole command line, so its words are read too.
pub(super) fn in_command(command: &[String]) -> Vec<Vec<&str>> {
    let mut is_announced = false;
    let mut all = Vec::new();
    for argument in command {
        let mut found = Vec::from_iter(is_announced.then_some(argument.as_str()));
        let words = argument.split(|c: char| c.is_whitespace() || matches!(c, '"' | '\''));
        for word in words.filter(|word| !word.is_empty()) {
            let is_header_name = is_announced && word.ends_with(':');
            let announces = is_header_name || announces_secret(word);
            found.extend((is_announced && !announces).then_some(word));
            found.extend(in_word(word));
            is_announced = announces;
        }
        all.push(found);
    }
    all
}

/// The value of a pair such as `--token=x` or `X-Key:x`, and the secrets of a URL.
fn in_word(word: &str) -> Vec<&str> {
    let pair = word.split_once(['=', ':']);
    let pair =
        pair.filter(|(name, value)| names_secret(name) && !name.contains('/') && !value.is_empty());
    let mut found = Vec::from_iter(pair.map(|(_, value)| value));
    if let Some((_, rest)) = word.split_once("://") {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (user, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let values = query
            .split('&')
            .filter_map(|pair| pair.splitn(2, '=').last());
        let password = user.splitn(2, ':').last();
        found.extend(values.chain(password).filter(|value| !value.is_empty()));
        found.extend(rest.split('/').skip(1).filter(|it| Secret::is_likely(it)));
    }
    found
}

pub(super) fn show_command<S: Serializer>(command: &[String], to: S) -> Result<S::Ok, S::Error> {
    let arguments = command.iter().zip(in_command(command));
    to.collect_seq(
        arguments.map(|(argument, secrets)| match secrets.is_empty() {
            true => argument.as_str(),
            false => Secret::HIDDEN,
        }),
    )
}

/// Some hosted servers take their key in the path.
pub(super) fn show_url<S: Serializer>(url: &Option<Url>, to: S) -> Result<S::Ok, S::Error> {
    let show = |url: &Url| {
        let url = url.to_string();
        let segments = url.split('/').enumerate();
        let shown = segments.map(|(at, segment)| match at > 2 && Secret::is_likely(segment) {
            true => Secret::HIDDEN,
            false => segment,
        });
        Vec::from_iter(shown).join("/")
    };
    url.as_ref().map(show).serialize(to)
}
