//! Finds a conversation's words in an error that someone else wrote.
//!
//! A quotation may be cut anywhere, re-cased, re-spaced or escaped, so quotation marks are no
//! guide. Each word of the error that occurs in the conversation's letters and digits is hidden.
//! Words that are common in errors stay, unless the conversation also has them next to the same
//! word.

use std::ops::Range;

use bytes::Bytes;
use memchr::memmem;
use serde_json::Value;

use super::debug_fields;
use crate::message::{Action, MediaSource, Message, Outbound, Part, Prompt};

/// All of a text past this many bytes is hidden, which bounds the number of searches.
const MAX_SEARCHED: usize = 2000;

/// A word matches by this many bytes at either end, since its other end may be joined to something.
const WORD_END: usize = 6;

/// Said of a response that a proxy may have given.
pub(crate) const NOT_THE_PLATFORMS: &str = "(this is not the platform's own answer)";

/// What this crate's own errors put around a server's words. A whole one is no quotation, though a
/// reply may have any of its words.
const OWN_PHRASES: [&str; 14] = [
    NOT_THE_PLATFORMS,
    "(it may have arrived)",
    "(retry after ",
    "no reason given",
    "no Bot API answer",
    "the platform could not be reached",
    "'s answer names no ",
    "Discord gave ",
    "LINE gave ",
    "Twilio gave ",
    "WhatsApp gave ",
    "Slack's ",
    "Telegram's ",
    " gave ",
];

const ERROR_WORDS: &str = "a access account after again allowed an and api are argument at auth \
    available bad balance be because been billing blocked body budget busy but by call can cancelled \
    cannot capacity characters check chat closed code connect connection content context could \
    credit credits data deadline denied details disabled do does empty error exceeded exceeds exist \
    expected expired failed field file filter flagged for forbidden format found from gateway given \
    has have http id image in incorrect input insufficient internal invalid is it json key large \
    later length less limit long low many max maximum message messages min minute missing model \
    moderation more must no not of on only or organization out output overloaded parameter parse \
    payment per permission plan please policy process prompt provided provider quota rate reached \
    reason reduce refused rejected reply request requested requests required response retry role \
    safety server service size status stream support supported system temperature text than that \
    the this time timed timeout to token tokens too tool try type unable unauthorized unavailable \
    unexpected unknown unsupported up url usage use valid value violation was with you your";

/// A request whose words [`Secrets`](super::Secrets) removes. It is not read until there is an error.
#[derive(Clone)]
#[non_exhaustive]
pub enum Quotable {
    /// A request to a model.
    Prompt(Prompt),
    /// A request to a platform.
    Piece(Box<Outbound>),
    /// The body of a request. If it is `None` it cannot be read, and may hold any word.
    Body(Option<Bytes>),
}

impl Quotable {
    /// Marks the bytes of `text` that may be a quotation.
    pub(super) fn hide(&self, text: &str, hidden: &mut [bool]) {
        let said = self.letters();
        let pieces = pieces(text);
        let words: Vec<_> = pieces
            .iter()
            .filter(|(kind, _)| *kind == Kind::Word)
            .map(|(_, range)| text[range.clone()].to_ascii_uppercase())
            .collect();
        let searched = &text.as_bytes()[..text.len().min(MAX_SEARCHED)];
        let mut is_own = vec![false; searched.len()];
        for phrase in OWN_PHRASES {
            for start in memmem::find_iter(searched, phrase) {
                is_own[start..start + phrase.len()].fill(true);
            }
        }
        let (mut word, mut hidden_from) = (0, None);
        for (kind, range) in pieces {
            let is_quoted = match kind {
                Kind::Encoded => true,
                Kind::NotAscii => said.as_ref().is_none_or(|said| said.has_other_scripts),
                Kind::Word => {
                    word += 1;
                    match &said {
                        _ if is_own
                            .get(range.clone())
                            .is_some_and(|it| !it.contains(&false)) =>
                        {
                            false
                        }
                        Some(said) => said.has_word(&words, word - 1),
                        None => !is_error_word(&words[word - 1]),
                    }
                }
            };
            // The marks between two hidden words go too.
            hidden_from = is_quoted.then(|| hidden_from.unwrap_or(range.start));
            if let Some(start) = hidden_from.as_mut() {
                hidden[*start..range.end].fill(true);
                *start = range.end;
            }
        }
    }

    fn letters(&self) -> Option<Letters> {
        let mut letters = Letters::default();
        match self {
            Self::Prompt(prompt) => {
                letters.add(prompt.system().unwrap_or_default());
                let parts = prompt.messages().iter().flat_map(Message::parts);
                parts.for_each(|part| letters.add_part(part));
            }
            Self::Piece(piece) => match piece.action() {
                Action::Batch(texts) => texts.iter().for_each(|text| letters.add(text.as_str())),
                Action::Poll(poll) => {
                    letters.add(&(poll.question.clone() + &poll.options.concat()))
                }
                Action::Buttons { text, buttons } => {
                    letters.add(text.as_str());
                    for button in buttons {
                        letters.add(&button.label);
                        letters.add(&button.payload);
                    }
                }
                _ => letters.add(piece.text().unwrap_or_default()),
            },
            Self::Body(body) => match serde_json::from_slice(body.as_ref()?) {
                Ok(json) => letters.add_json(&json),
                Err(_) => {
                    letters.add(&String::from_utf8_lossy(body.as_ref()?));
                    // A form has them percent-encoded.
                    letters.has_other_scripts = true;
                }
            },
        }
        Some(letters)
    }
}

debug_fields!(Quotable);

/// Texts as one run of ASCII capitals and digits.
#[derive(Default)]
struct Letters {
    ascii: Vec<u8>,
    has_other_scripts: bool,
}

impl Letters {
    fn add(&mut self, text: &str) {
        self.has_other_scripts |= !text.is_ascii();
        let capitals = text.chars().flat_map(char::to_uppercase);
        let kept = capitals.filter(char::is_ascii_alphanumeric);
        self.ascii.extend(kept.map(|c| c as u8));
    }

    fn add_part(&mut self, part: &Part) {
        match part {
            Part::Text(text) => self.add(text),
            Part::Image(image) => {
                if let MediaSource::Url(url) = image.source() {
                    self.add(url);
                }
            }
            Part::File(file) => {
                self.add(file.name().unwrap_or_default());
                self.add(file.text().unwrap_or_default());
            }
            Part::ToolCall(call) => match serde_json::from_str(&call.arguments) {
                Ok(json) => self.add_json(&json),
                Err(_) => self.add(&call.arguments),
            },
            Part::ToolResult(result) => self.add(&result.output),
            Part::Opaque(opaque) => self.add_json(&opaque.data),
        }
    }

    /// Adds the values. The names of fields are what an error has to name.
    fn add_json(&mut self, json: &Value) {
        match json {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_json(item)),
            Value::Object(fields) => fields.values().for_each(|value| self.add_json(value)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn has(&self, letters: &str) -> bool {
        memmem::find(&self.ascii, letters.as_bytes()).is_some()
    }

    fn has_word(&self, words: &[String], index: usize) -> bool {
        let word = &words[index];
        if is_error_word(word) {
            let around = &words[index.saturating_sub(1)..words.len().min(index + 2)];
            return around.windows(2).any(|pair| self.has(&pair.concat()));
        }
        let end = word.len().min(WORD_END);
        self.has(&word[..end]) || (word.len() > end && self.has(&word[word.len() - end..]))
    }
}

fn is_error_word(word: &str) -> bool {
    let mut known = ERROR_WORDS.split(' ');
    known.any(|known| known.eq_ignore_ascii_case(word))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A run of ASCII letters, or of digits.
    Word,
    NotAscii,
    /// It is not searched for, so it may stand for anything.
    Encoded,
}

/// All of `text` but its spaces and punctuation.
fn pieces(text: &str) -> Vec<(Kind, Range<usize>)> {
    let (bytes, mut pieces, mut at) = (text.as_bytes(), Vec::new(), 0);
    while at < bytes.len() {
        let rest = &bytes[at..];
        let (kind, len) = if at >= MAX_SEARCHED {
            (Kind::Encoded, rest.len())
        } else if let len @ 1.. = encoded_len(&bytes[..at], rest) {
            (Kind::Encoded, len)
        } else if !rest[0].is_ascii() {
            (Kind::NotAscii, run(rest, |byte| !byte.is_ascii()))
        } else if rest[0].is_ascii_alphabetic() {
            (Kind::Word, run(rest, u8::is_ascii_alphabetic))
        } else {
            (Kind::Word, run(rest, u8::is_ascii_digit))
        };
        if len > 0 {
            pieces.push((kind, at..at + len));
        }
        at += len.max(1);
    }
    pieces
}

/// The length of the escape, entity or base64 data that `rest` starts with, or zero.
fn encoded_len(before: &[u8], rest: &[u8]) -> usize {
    let hex = |from: usize, most: usize| from + run(&rest[from..], u8::is_ascii_hexdigit).min(most);
    match rest {
        _ if before.ends_with(b"base64,") => run(rest, |byte| {
            byte.is_ascii_alphanumeric() || b"+/=.\\".contains(byte)
        }),
        [b'\\', b'u', b'{', ..] => hex(3, 6),
        [b'\\', b'u', ..] => hex(2, 4),
        [b'\\', b'U', ..] => hex(2, 8),
        [b'\\', b'x', ..] => hex(2, 2),
        [b'\\', b'0'..=b'7', ..] => hex(1, 3),
        [b'\\', b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
        [b'%', b'2', b'5', ..] => hex(3, 2),
        [b'%', digit, ..] if digit.is_ascii_hexdigit() => hex(1, 2),
        [b'&', name @ ..] => {
            let len = run(name, |byte| byte.is_ascii_alphanumeric() || *byte == b'#');
            usize::from(name.get(len) == Some(&b';')) * (len + 2)
        }
        _ => 0,
    }
}

fn run(bytes: &[u8], is_part: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| is_part(byte)).count()
}
