//! Telegram notifies whoever a group's message names as `@username`, and no field turns that off.

use crate::message::Text;

/// This character looks like `@`, starts no mention, and keeps the length that the text was cut to.
const FULLWIDTH_AT: &str = "\u{ff20}";

/// Telegram ignores any later entities, so what they mark as code is ordinary text.
const MOST_ENTITIES: usize = 100;

/// One character of the text as the chat shows it.
struct Shown {
    /// Its place in the text as it is sent.
    offset: usize,
    character: char,
    is_code: bool,
}

/// `text` with no mention but those of `own_name`. Code, links and email addresses are left alone.
pub(super) fn disarm(text: &Text, own_name: Option<&str>) -> String {
    let mut sent = text.as_str().to_owned();
    if !sent.contains('@') {
        return sent;
    }
    let shown = shown(text);
    for at in (0..shown.len()).rev() {
        if starts_mention(&shown, at, own_name) {
            sent.replace_range(shown[at].offset..=shown[at].offset, FULLWIDTH_AT);
        }
    }
    sent
}

/// Telegram looks for mentions once the tags are gone, so one may span several.
fn shown(text: &Text) -> Vec<Shown> {
    let (html, mut shown) = (text.as_str(), Vec::new());
    let (mut entities, mut is_code, mut done) = (0, false, 0);
    for (offset, character) in html.char_indices() {
        if offset < done {
            continue;
        }
        let rest = &html[offset..];
        if text.is_markup() && character == '<' {
            let tag = rest.split_inclusive('>').next().unwrap_or(rest);
            done = offset + tag.len();
            entities += usize::from(!tag.starts_with("</"));
            let opens_code = tag.starts_with("<code") || tag.starts_with("<pre");
            is_code = opens_code && entities <= MOST_ENTITIES;
            continue;
        }
        let mut escapes = ["&lt;", "&gt;", "&amp;", "&quot;"].into_iter();
        if let Some(escape) = escapes.find(|escape| text.is_markup() && rest.starts_with(escape)) {
            done = offset + escape.len();
        }
        shown.push(Shown {
            offset,
            character,
            is_code,
        });
    }
    shown
}

fn starts_mention(shown: &[Shown], at: usize, own_name: Option<&str>) -> bool {
    const LONGEST_NAME: usize = 32;
    const LONGEST_LINK: usize = 256;
    if shown[at].character != '@' || shown[at].is_code {
        return false;
    }
    let is_in_name = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
    let after = shown[at + 1..].iter().map(|it| it.character);
    let name: String = after.take_while(is_in_name).take(LONGEST_NAME).collect();
    let before = shown[..at].iter().rev().take_while(|it| !it.is_code);
    let before = before.map(|it| it.character).take(LONGEST_LINK);
    let word: Vec<_> = before.take_while(|c| !c.is_whitespace()).collect();
    name.len() >= 2
        && !own_name.is_some_and(|own| own.eq_ignore_ascii_case(&name))
        && !word.first().is_some_and(is_in_name)
        && !is_link(&word.into_iter().rev().collect::<String>())
}

/// Whether Telegram is sure to read an `@` after `word` as part of a link's path.
fn is_link(word: &str) -> bool {
    let word = word.trim_start_matches('(');
    let after_scheme = word
        .strip_prefix("https://")
        .or_else(|| word.strip_prefix("http://"));
    let Some((host, path)) = after_scheme.unwrap_or(word).split_once('/') else {
        return false;
    };
    let is_made_of = |part: &str, marks: &str| {
        part.chars()
            .all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let is_label =
        |label: &str| !label.is_empty() && !label.ends_with('-') && is_made_of(label, "-");
    let is_top_level = |top: &str| match after_scheme {
        Some(_) => top.len() >= 2 && top.bytes().all(|byte| byte.is_ascii_alphabetic()),
        None => matches!(top, "com" | "net" | "org"),
    };
    host.rsplit_once('.')
        .is_some_and(|(name, top)| name.split('.').all(is_label) && is_top_level(top))
        && is_made_of(path, "/-_.~%?=#+,@")
}
