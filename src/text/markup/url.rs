//! Finding addresses that are written out in prose.

use std::ops::Range;

/// The `http`, `https` and `www.` addresses in `text`, without the punctuation that follows them.
pub(crate) fn bare_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    memchr::memchr2_iter(b':', b'.', text.as_bytes()).filter_map(move |mark| {
        let (start, rest) = match text.as_bytes().get(done..=mark)? {
            [.., b'h', b't', b't', b'p', b's', b':'] => {
                (mark - 5, text[mark..].strip_prefix("://")?)
            }
            [.., b'h', b't', b't', b'p', b':'] => (mark - 4, text[mark..].strip_prefix("://")?),
            [before @ .., b'w', b'w', b'w', b'.']
                if !before.last().is_some_and(u8::is_ascii_alphanumeric) =>
            {
                (mark - 3, &text[mark + 1..])
            }
            _ => return None,
        };
        let kept = rest[..url_len(rest)]
            .trim_end_matches(['.', ',', ':', ';', '!', '?', '*', '_', '~', ')']);
        done = text.len() - rest.len() + kept.len();
        Some(start..done)
    })
}

/// How much of `rest` belongs to an address. Brackets do only in a key, as in `?a[]=1&b[c][d]=2`.
fn url_len(rest: &str) -> usize {
    let mut len = 0;
    loop {
        len += rest[len..].find(ends_url).unwrap_or(rest.len() - len);
        let is_in_key = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let after = rest[len..]
            .strip_prefix('[')
            .and_then(|key| key.trim_start_matches(is_in_key).strip_prefix(']'));
        match after.filter(|after| after.starts_with(['=', '['])) {
            Some(after) => len = rest.len() - after.len(),
            None => return len,
        }
    }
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
