//! The units in which platforms count a message.

use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::url::bare_urls;

const SEPTETS_ALONE: usize = 160;
const SEPTETS_JOINED: usize = 153;
const UCS2_ALONE: usize = 70;
const UCS2_JOINED: usize = 67;
const SMS_REQUEST: usize = 1600;

#[derive(Clone)]
pub(super) enum Unit {
    Utf16,
    CodePoints,
    Septets,
    Custom(Arc<dyn Fn(&str) -> usize + Send + Sync>),
}

impl Unit {
    pub(super) fn measure(&self, text: &str, limit: usize) -> usize {
        match self {
            Self::Utf16 => utf16_len(text),
            Self::CodePoints => text.chars().count(),
            Self::Septets => sms_len(text, limit > SEPTETS_ALONE),
            Self::Custom(length) => length(text),
        }
    }
}

pub(crate) fn utf16_len(text: &str) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    // Sums that fit in a byte let the compiler count many bytes at once.
    let units = |&byte: &u8| u8::from(!matches!(byte, 0x80..0xC0)) + u8::from(byte >= 0xF0);
    let count = |bytes: &[u8]| usize::from(bytes.iter().map(units).sum::<u8>());
    text.as_bytes().chunks(96).map(count).sum()
}

pub(super) fn sms_limit(segments: usize) -> usize {
    match segments {
        1 => SEPTETS_ALONE,
        _ => segments.saturating_mul(SEPTETS_JOINED).min(SMS_REQUEST),
    }
}

/// An SMS grows for a link, unless its limit was set below one segment.
pub(super) fn longest_sms_link(limit: usize) -> Option<usize> {
    (limit >= SEPTETS_ALONE).then_some(SMS_REQUEST)
}

/// Whether `message` has a link that is longer than `limit`, and fits the segments that this needs.
pub(super) fn fits_beside_link(message: &str, limit: usize) -> bool {
    // Room for the brackets around an address, and the full stop after them.
    const PUNCTUATION: usize = "().".len();
    let links = bare_urls(message).map(|link| without_prose(&message[link]));
    let longest = links.map(|link| sms_len(link, true)).max();
    longest.filter(|&link| link > limit).is_some_and(|link| {
        let segments = (link + PUNCTUATION).div_ceil(SEPTETS_JOINED);
        sms_len(message, true) <= sms_limit(segments)
    })
}

/// In a script without spaces, the prose may go on right after an address. Such text is taken for
/// part of it only where it starts a step of the path, or a value.
fn without_prose(link: &str) -> &str {
    const THAI_AND_LATER: char = '\u{E00}';
    match link.find(|c| c >= THAI_AND_LATER) {
        Some(end) if !link[..end].ends_with(['/', '=']) => &link[..end],
        _ => link,
    }
}

/// Whether `plain` is all in the GSM alphabet, and takes no more room than `original`.
pub(super) fn saves_ucs2(original: &str, plain: &str) -> bool {
    let total = plain.chars().map(septets).sum::<Option<usize>>();
    total.is_some_and(|total| total <= sms_len(original, false))
}

/// The room that `text` takes, in septets. UCS-2 is scaled so that full segments are equal.
fn sms_len(text: &str, may_join: bool) -> usize {
    match text.chars().map(septets).sum::<Option<usize>>() {
        Some(total) if total <= SEPTETS_ALONE || !may_join => total,
        Some(_) => packed(text.chars().filter_map(septets), SEPTETS_JOINED),
        None => match utf16_len(text) {
            total if total <= UCS2_ALONE || !may_join => {
                (total * SEPTETS_ALONE).div_ceil(UCS2_ALONE)
            }
            _ => {
                let units = packed(text.graphemes(true).map(utf16_len), UCS2_JOINED);
                (units * SEPTETS_JOINED).div_ceil(UCS2_JOINED)
            }
        },
    }
}

/// The total of `widths`, plus the room wasted because none may straddle two segments.
fn packed(widths: impl Iterator<Item = usize>, segment: usize) -> usize {
    widths.fold(0, |used, width| {
        let room = segment - used % segment;
        let wasted = if width > room && width <= segment {
            room
        } else {
            0
        };
        used + wasted + width
    })
}

/// The cost of a character in the GSM 03.38 alphabet, if it is there.
#[inline]
fn septets(c: char) -> Option<usize> {
    match c {
        'a'..='z' | ' '..='Z' | '_' | '\n' | '\r' => Some(1),
        '['..='^' | '{'..='~' | '€' | '\x0c' => Some(2),
        '¡'..='Ω' => "¡£¤¥§¿ÄÅÆÇÉÑÖØÜßàäåæèéìñòöøùüΓΔΘΛΞΠΣΦΨΩ"
            .contains(c)
            .then_some(1),
        _ => None,
    }
}
