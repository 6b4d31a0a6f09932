use super::position::Position;

const TOKEN: &str = "NO_REPLY";

/// Whitespace on each side of the token is not kept past this many bytes.
const MAX_PADDING: usize = 1024;

/// Keeps back a `NO_REPLY` that is all of a streamed reply, or that trails it.
///
/// It trails a reply if it comes last, and starts a line or a sentence that no colon announces.
/// Anywhere else it is text.
///
/// ```
/// use tower_reply::chunker::SilenceGate;
///
/// let mut gate = SilenceGate::default();
/// let mut sent = String::new();
/// for delta in ["NO", "_REPLY\n"] {
///     gate.push(delta, |text| sent.push_str(text));
/// }
/// assert!(gate.finish(|text| sent.push_str(text)));
/// assert_eq!(sent, "");
/// ```
#[derive(Clone, Debug, Default)]
pub struct SilenceGate {
    held: String,
    /// How many bytes of the token have been seen.
    matched: usize,
    /// The bytes of whitespace that are held on this side of the token.
    padding: usize,
    position: Position,
}

impl SilenceGate {
    /// Takes the next part of the reply, and calls `emit` with whatever may now be sent.
    #[inline]
    pub fn push(&mut self, delta: &str, mut emit: impl FnMut(&str)) {
        let mut rest = delta;
        while !rest.is_empty() {
            if !self.held.is_empty() || self.position.is_reply_start() {
                let Some(at) = rest.find(|c| !self.hold(c)) else {
                    return;
                };
                self.release(&mut emit);
                rest = &rest[at..];
            }
            let (text, from_token) = rest.split_at(self.advance_to_token(rest));
            if !text.is_empty() {
                emit(text);
            }
            let Some(after) = from_token.strip_prefix('N') else {
                return;
            };
            self.hold('N');
            rest = after;
        }
    }

    /// Moves past `text` up to where the token may start, and returns how far that is.
    #[inline]
    fn advance_to_token(&mut self, text: &str) -> usize {
        let mut done = 0;
        for (at, _) in text.bytes().enumerate().filter(|&(_, byte)| byte == b'N') {
            self.position.advance(&text[done..at]);
            done = at;
            if !self.position.is_mid_sentence() && !self.position.follows_colon() {
                return at;
            }
        }
        self.position.advance(&text[done..]);
        text.len()
    }

    fn release(&mut self, emit: &mut impl FnMut(&str)) {
        if !self.held.is_empty() {
            self.position.advance(&self.held);
            emit(&self.held);
        }
        self.held.clear();
        (self.matched, self.padding) = (0, 0);
    }

    /// Ends the reply and gets ready for another. Returns whether it was only `NO_REPLY`. What was
    /// still held goes to `emit`, unless it is the token.
    pub fn finish(&mut self, mut emit: impl FnMut(&str)) -> bool {
        let ends_in_token = self.matched == TOKEN.len();
        if !ends_in_token {
            self.release(&mut emit);
        }
        let silent = ends_in_token && self.position.is_reply_start();
        self.reset();
        silent
    }

    /// Forgets the reply so far.
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Holds `c` if the reply may still end in the token with it.
    fn hold(&mut self, c: char) -> bool {
        if TOKEN[self.matched..].starts_with(c) {
            (self.matched, self.padding) = (self.matched + 1, 0);
        } else if !c.is_whitespace() || (1..TOKEN.len()).contains(&self.matched) {
            return false;
        } else if self.padding >= MAX_PADDING {
            return true;
        } else {
            self.padding += c.len_utf8();
        }
        self.held.push(c);
        true
    }
}
