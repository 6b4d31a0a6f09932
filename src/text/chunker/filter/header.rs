//! A model that reads `[LINE Ann +2m Tue 2026-02-03 14:30 ICT]` before every message may start its
//! own with the like.

use std::{mem, sync::Arc};

/// Two names of 64 characters fit, with the time.
const MAX_HEADER: usize = 640;

const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// Drops an envelope's header from the start of a text.
#[derive(Clone, Debug, Default)]
pub(super) struct CopiedHeader {
    /// The header that the model read last. It may have too few parts to be known by its form.
    pub(super) original: Option<Arc<str>>,
    held: String,
    is_past: bool,
}

impl CopiedHeader {
    #[inline]
    pub(super) fn push(&mut self, delta: &str, mut emit: impl FnMut(&str)) {
        let rest = if self.is_past {
            delta
        } else {
            self.read_start(delta, &mut emit)
        };
        if !rest.is_empty() {
            emit(rest);
        }
    }

    /// Returns what is left of `text` once the start is dealt with.
    #[cold]
    fn read_start<'a>(&mut self, mut text: &'a str, emit: &mut impl FnMut(&str)) -> &'a str {
        if self.held.is_empty() {
            let (blank, content) = text.split_at(text.len() - text.trim_start().len());
            if !content.starts_with('[') {
                self.is_past = !content.is_empty();
                return text;
            }
            if !blank.is_empty() {
                emit(blank);
            }
            text = content;
        }
        for (at, c) in text.char_indices() {
            if self.held.ends_with(']') || self.held.len() >= MAX_HEADER || c == '\n' {
                self.is_past = true;
                let held = mem::take(&mut self.held);
                // Before a parenthesis, it is the label of a link.
                if c == '(' || !self.is_copy(&held) {
                    emit(&held);
                    return &text[at..];
                }
                return &text[at + usize::from(c == ' ')..];
            }
            self.held.push(c);
        }
        ""
    }

    pub(super) fn finish(&mut self, mut emit: impl FnMut(&str)) {
        if !self.held.is_empty() && !self.is_copy(&self.held) {
            emit(&self.held);
        }
        self.reset();
    }

    pub(super) fn reset(&mut self) {
        self.held.clear();
        self.is_past = false;
    }

    fn is_copy(&self, text: &str) -> bool {
        let Some(parts) = Parts::of(text) else {
            return false;
        };
        let original = self.original.as_deref().and_then(Parts::of);
        // The model may move the time on, and put its own name for the sender's.
        let follows_original = original.as_ref().is_some_and(|original| {
            let has_same_time_parts = parts.has_time == original.has_time;
            let has_same_start = parts.names.first() == original.names.first();
            has_same_time_parts
                && (parts.names == original.names
                    || (has_same_start && (parts.has_time || parts.has_elapsed)))
        });
        let is_channel = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains(char::is_lowercase)
        };
        // An answer may open with such a label too, so this is a guess for want of the original.
        let has_channel_and_sender =
            original.is_none() && matches!(parts.names[..], [first, _, ..] if is_channel(first));
        follows_original || (parts.has_time && (parts.has_elapsed || has_channel_and_sender))
    }
}

/// A text in brackets, read as a header.
struct Parts<'a> {
    /// The words of the channel and the sender.
    names: Vec<&'a str>,
    has_elapsed: bool,
    has_time: bool,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let mut words: Vec<_> = text
            .strip_prefix('[')?
            .strip_suffix(']')?
            .split(' ')
            .collect();
        let is_time = |date, time| has_form(date, "0000-00-00") && has_form(time, "00:00");
        let time_words = match words[..] {
            [.., date, time] if is_time(date, time) => 2,
            [.., date, time, _zone] if is_time(date, time) => 3,
            _ => 0,
        };
        words.truncate(words.len() - time_words);
        words.pop_if(|word| WEEKDAYS.contains(word));
        let elapsed = words.pop_if(|word| is_elapsed(word));
        Some(Self {
            names: words,
            has_elapsed: elapsed.is_some(),
            has_time: time_words > 0,
        })
    }
}

/// Whether `word` is like `form`, in which a zero stands for any digit.
fn has_form(word: &str, form: &str) -> bool {
    let zeroed = word
        .bytes()
        .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    zeroed.eq(form.bytes())
}

fn is_elapsed(word: &str) -> bool {
    let number = word
        .strip_prefix('+')
        .and_then(|word| word.strip_suffix(['s', 'm', 'h', 'd']));
    number.is_some_and(|number| number.parse::<u64>().is_ok())
}
