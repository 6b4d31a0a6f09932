use super::position::Position;

/// The token, as models write it. In code it is text.
const FORMS: [&str; 4] = ["NO_REPLY", "NO_REPLY.", "*NO_REPLY*", "**NO_REPLY**"];

/// Whitespace on each side of the token is not kept past this many bytes.
const MAX_PADDING: usize = 1024;

/// Keeps back a `NO_REPLY` that is all of a streamed reply, or that trails it.
///
/// It trails a reply if it comes last, and starts a line or a sentence that no colon announces.
/// Anywhere else it is text. It may have a full stop, or be between asterisks.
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
    /// As much of the token as has been seen.
    matched: &'static str,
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
            let mut after = from_token.chars();
            let Some(first) = after.next() else {
                return;
            };
            self.hold(first);
            rest = after.as_str();
        }
    }

    /// Moves past `text` up to where the token may start, and returns how far that is.
    #[inline]
    fn advance_to_token(&mut self, text: &str) -> usize {
        let mut done = 0;
        let may_start = |&(_, byte): &(usize, u8)| matches!(byte, b'N' | b'*');
        for (at, _) in text.bytes().enumerate().filter(may_start) {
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
        (self.matched, self.padding) = ("", 0);
    }

    /// Ends the reply and gets ready for another. Returns whether it was only `NO_REPLY`. What was
    /// still held goes to `emit`, unless it is the token.
    pub fn finish(&mut self, mut emit: impl FnMut(&str)) -> bool {
        let ends_in_token = FORMS.contains(&self.matched);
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
        let is_inside = !self.matched.is_empty();
        let goes_on = |form: &&str| {
            form.strip_prefix(self.matched)
                .is_some_and(|rest| rest.starts_with(c))
        };
        if let Some(form) = FORMS.into_iter().find(goes_on)
            && !(is_inside && self.padding > 0)
        {
            (self.matched, self.padding) = (&form[..=self.matched.len()], 0);
        } else if !c.is_whitespace() || (is_inside && !FORMS.contains(&self.matched)) {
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
