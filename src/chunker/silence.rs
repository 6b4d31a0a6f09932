const TOKEN: &str = "NO_REPLY";

/// Whitespace on each side of the token is not kept past this many bytes.
const MAX_PADDING: usize = 1024;

/// Holds back a streamed reply for as long as it may turn out to be only `NO_REPLY`.
///
/// Whitespace around the token is ignored. Any other reply passes unchanged.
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
    open: bool,
}

impl SilenceGate {
    /// Takes the next part of the reply, and calls `emit` with whatever may now be sent.
    #[inline]
    pub fn push(&mut self, delta: &str, mut emit: impl FnMut(&str)) {
        if !self.open {
            self.push_while_shut(delta, emit);
        } else if !delta.is_empty() {
            emit(delta);
        }
    }

    #[cold]
    fn push_while_shut(&mut self, delta: &str, mut emit: impl FnMut(&str)) {
        let Some(at) = delta.find(|c| !self.hold(c)) else {
            return;
        };
        self.open = true;
        if !self.held.is_empty() {
            emit(&std::mem::take(&mut self.held));
        }
        emit(&delta[at..]);
    }

    /// Ends the reply and gets ready for another. Returns whether it was only `NO_REPLY`; if it
    /// was not, `emit` is called with what was still held.
    pub fn finish(&mut self, mut emit: impl FnMut(&str)) -> bool {
        let silent = !self.open && self.matched == TOKEN.len();
        if !silent && !self.held.is_empty() {
            emit(&self.held);
        }
        self.reset();
        silent
    }

    /// Forgets the reply so far.
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Holds `c` if the reply may still be silent with it.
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
