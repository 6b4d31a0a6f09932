//! Finding addresses that are written out in prose.

use std::ops::Range;

/// The `http` and `https` addresses in `text`, without the punctuation that follows them.
pub(crate) fn bare_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    memchr::memchr_iter(b':', text.as_bytes()).filter_map(move |colon| {
        let before = text.get(done..colon)?;
        let scheme = ["https", "http"]
            .into_iter()
            .find(|s| before.ends_with(s))?;
        let rest = text[colon..].strip_prefix("://")?;
        let len = rest.find(ends_url).unwrap_or(rest.len());
        let kept = rest[..len].trim_end_matches(['.', ',', ':', ';', '!', '?', '*', '_', '~', ')']);
        done = colon + "://".len() + kept.len();
        Some(colon - scheme.len()..done)
    })
}

fn ends_url(c: char) -> bool {
    // Chinese and Japanese put no space after an address, only their own punctuation.
    c.is_whitespace()
        || matches!(c, '<' | '>' | '`' | '"' | '|' | '[' | ']' | '\\')
        || matches!(c, '\u{3001}'..='\u{3011}' | '\u{FF01}'..='\u{FF1F}')
}

/// The length of the `<scheme:address>` or `<name@host>` that `text` starts with.
pub(crate) fn autolink_len(text: &str) -> Option<usize> {
    let inner = text.strip_prefix('<')?;
    let end = inner.find(|c: char| c <= ' ' || c == '<' || c == '>')?;
    let address = inner[end..].starts_with('>').then(|| &inner[..end])?;
    let made_of = |part: &str, extra: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    let is_uri = address.split_once(':').is_some_and(|(scheme, _)| {
        (2..=32).contains(&scheme.len())
            && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && made_of(scheme, "+.-")
    });
    let is_email = || {
        address.split_once('@').is_some_and(|(name, host)| {
            made_of(name, ".!#$%&'*+/=?^_`{|}~-") && host.split('.').all(|part| made_of(part, "-"))
        })
    };
    (is_uri || is_email()).then_some(end + 2)
}

/// Whether a platform may be asked to make `url` a link.
pub(super) fn is_web(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, rest)| {
        !rest.is_empty()
            && ["http", "https"]
                .iter()
                .any(|s| scheme.eq_ignore_ascii_case(s))
    })
}

/// Writes `url` with whitespace and each of `reserved` percent-encoded.
pub(super) fn push_encoded(out: &mut String, url: &str, reserved: &str) {
    for c in url.chars() {
        if c <= ' ' || reserved.contains(c) {
            out.push_str(&format!("%{:02X}", u32::from(c)));
        } else {
            out.push(c);
        }
    }
}
