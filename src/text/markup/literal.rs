//! Text that only looks like markup: paths, patterns, arithmetic, and code without a fence.

use std::ops::Range;

use super::unfenced::{is_code, is_verbatim};
use crate::util::{has_drive, is_path_or_pattern};

/// The names between double underscores that prose mentions with nothing else to show for code.
const DUNDERS: &str = "abs add all and annotations asm attribute await bar bases bool builtins \
    bytes cached call cause ceil class closure code complex contains context copy debug declspec \
    deepcopy defaults del delattr delete delitem dict dir divmod doc enter eq exit file float floor \
    floordiv foo format func future ge get getattr getattribute getitem getstate global globals gt \
    hash host import index init inline int invert iter le len linux loader lshift lt main matmul \
    metaclass missing mocks mod module mro mul name ne neg new next or package path pos pow \
    prepare proto pycache qualname reduce repr reversed round rshift self set setattr setitem \
    setstate shared sizeof slots snapshots spec str sub subclasses tablename tests traceback \
    truediv version volatile weakref wrapped xor";

/// The longest name, and how far a string's quotes are looked for on each side of a backslash.
const MAX_WORD: usize = 128;

/// Answers questions about the places of a text, which must come in their order to be cheap.
pub(crate) struct Literals<'a> {
    source: &'a str,
    /// The line last asked about, and whether it is code.
    line: Option<(Range<usize>, bool)>,
    /// Whether nothing in that line is markup.
    is_verbatim: bool,
    /// The word last asked about, and whether it is a path or a pattern.
    word: (Range<usize>, bool),
}

impl<'a> Literals<'a> {
    pub(crate) fn new(source: &'a str) -> Self {
        Self {
            source,
            line: None,
            is_verbatim: false,
            word: (0..0, false),
        }
    }

    /// The line around `at`, without its end, and whether it is code.
    pub(super) fn line(&mut self, at: usize) -> (Range<usize>, bool) {
        let line = match self.line.take() {
            Some(known) if (known.0.start..=known.0.end).contains(&at) => known,
            _ => {
                let line = line_around(self.source, at);
                self.is_verbatim = is_verbatim(&self.source[line.clone()]);
                (line.clone(), is_code(&self.source[line]))
            }
        };
        self.line.insert(line).clone()
    }

    pub(super) fn is_code(&mut self, at: usize) -> bool {
        self.line(at).1
    }

    pub(super) fn is_verbatim(&mut self, at: usize) -> bool {
        self.is_code(at) && self.is_verbatim
    }

    /// The bytes of its line that are close before and after `at`.
    fn near(&mut self, at: usize) -> [&'a [u8]; 2] {
        let (line, bytes) = (self.line(at).0, self.source.as_bytes());
        [
            &bytes[line.start.max(at.saturating_sub(MAX_WORD))..at],
            &bytes[at..line.end.min(at + MAX_WORD)],
        ]
    }

    /// Whether the backslash at `at`, which CommonMark reads as an escape, is meant to be seen.
    pub(super) fn keeps_backslash(&mut self, at: usize) -> bool {
        let (before, after) = self.source.split_at(at);
        let is_needless = match &after.as_bytes()[1..] {
            // No Markdown needs these escaped, unless they number an item.
            [b'.', ..] => !before.ends_with(|c: char| c.is_ascii_digit()),
            [b')', ..] => {
                let number = before.trim_end_matches(|c: char| c.is_ascii_digit());
                number.len() == before.len()
                    || !(number.is_empty()
                        || number.ends_with(|c: char| c.is_whitespace() || ";>".contains(c)))
            }
            [b'(' | b'{' | b'}' | b'^' | b'?' | b'/' | b',' | b';', ..] => true,
            // A server's name, the end of a row in TeX, or a string as a program has it.
            [b'\\', ..] => true,
            // The delimiters of a formula that is too long, or is never closed.
            [b'[', b'\n' | b'\r', ..] => true,
            [b']', ..] => before.trim_end_matches(' ').ends_with('\n'),
            // A line's continuation in a shell, and not a break.
            [b'\n' | b'\r', ..] => before.ends_with(' '),
            [b'$', b'0'..=b'9', ..] => return self.is_verbatim(at),
            // The chunker escapes a comment that it parts from its code.
            [b'#', b' ', ..] => return self.is_in_string(at),
            [b'_' | b'*', ..] => {
                !before.ends_with(char::is_whitespace) && has_drive(self.near(at)[0])
            }
            [b'"' | b'\'' | b'$' | b'@', ..] => self.is_code(at),
            _ => false,
        };
        is_needless || self.is_verbatim(at) || self.is_in_path(at) || self.is_in_string(at)
    }

    /// Whether the backslash at `at` is in a path or a pattern.
    pub(super) fn is_in_path(&mut self, at: usize) -> bool {
        if !self.word.0.contains(&at) {
            let (before, after) = self.source.split_at(at);
            let is_space = |c: char| c.is_ascii_whitespace();
            let start = before.rfind(is_space).map_or(0, |space| space + 1);
            let word = start..at + after.find(is_space).unwrap_or(after.len());
            self.word = (word.clone(), is_path_or_pattern(&self.source[word]));
        }
        self.word.1
    }

    /// Whether `at` is between quotes on a line of code.
    pub(super) fn is_in_string(&mut self, at: usize) -> bool {
        let has_quote = |part: &[u8]| memchr::memchr2(b'"', b'\'', part).is_some();
        self.is_code(at) && self.near(at).into_iter().all(has_quote)
    }

    /// Whether the emphasis in `range`, with `len` marks at each end, is arithmetic, a pattern or a
    /// name. CommonMark would make `234` of `2*3*4`, and `init.py` of `__init__.py`.
    pub(crate) fn keeps_marks(&mut self, range: Range<usize>, len: usize) -> bool {
        let (before, after) = (&self.source[..range.start], &self.source[range.end..]);
        let Some((marks, rest)) = self.source[range.clone()].split_at_checked(len) else {
            return false;
        };
        let Some(inner) = rest.strip_suffix(marks) else {
            return false;
        };
        // Later scripts write a prefix, or the word before, with no space.
        let is_spaced = |c: char| c.is_alphanumeric() && c < '\u{590}';
        let follows_operand = before.ends_with(|c: char| is_spaced(c) || ")]}".contains(c));
        let precedes_operand = after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '(');
        let is_file = matches!(after.as_bytes(), [b'.', b'a'..=b'z', ..]);
        // No emphasis starts with what closes or ends with what opens, as in `f(*) + g(*)`.
        let is_quoted =
            |quote| before.ends_with(quote) && inner.trim_start_matches('_').starts_with(quote);
        let is_inside_out = inner.starts_with([')', ']', '}', ',', ';'])
            || inner.ends_with(['(', '[', '{'])
            || ['"', '\''].into_iter().any(is_quoted);
        let is_in_address = || {
            let word = before
                .bytes()
                .rev()
                .take(MAX_WORD)
                .take_while(u8::is_ascii_graphic);
            before[before.len() - word.count()..].contains("://")
        };
        let is_in_path = before.ends_with(['/', '\\'])
            && (inner.ends_with(['/', '\\']) || is_file || is_in_address());
        match marks {
            "~" => true,
            _ if self.is_verbatim(range.start) => true,
            "~~" => false,
            _ if is_inside_out || is_in_path => true,
            "*" => {
                let is_glob = inner.ends_with('/')
                    || (inner.starts_with(['.', '/']) && !inner.starts_with(".."));
                let is_pattern =
                    before.ends_with('.') && (inner.ends_with('.') || inner.starts_with('?'));
                // `**` that closes two italics was meant for a bold with stars in it.
                let shares_closer = (after.starts_with('*') && !after.starts_with("**"))
                    || inner
                        .strip_suffix('*')
                        .is_some_and(|rest| !rest.ends_with(['*', '\\']));
                // So was `**` that opens two, as in `char **a; int* b, int* c`.
                let shares_opener =
                    (before.ends_with('*') && !before.ends_with("**") && !before.ends_with("\\*"))
                        || (inner.starts_with('*') && !inner.starts_with("**"));
                let is_product = before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric)
                    && self.near(range.start)[0].contains(&b'=');
                follows_operand
                    || is_product
                    || inner == "_"
                    || shares_closer
                    || shares_opener
                    || is_glob
                    || is_pattern
                    || self.is_code(range.start)
            }
            // Letters alone are more likely the bold part of a word.
            "**" => {
                (follows_operand && precedes_operand && !inner.chars().all(char::is_alphabetic))
                    || (inner.starts_with("/*") && after.starts_with('/'))
            }
            _ => {
                let is_word = inner.len() <= MAX_WORD && !inner.contains(char::is_whitespace);
                let is_folder = before.ends_with('/') && after.starts_with('/');
                (is_word && (is_folder || is_file))
                    || (is_word && len == 2 && is_dunder(before, inner, after))
                    // The blanks of a form, as in `__/__/____`.
                    || inner.bytes().all(|byte| b"_/-.:, ".contains(&byte))
                    || before.ends_with(['}', ')', ']', '$', '%', '^', '\\'])
                    || (before.ends_with(['-', '>']) && inner.starts_with(['-', '<']))
                    || self.is_code(range.start)
            }
        }
    }

    /// Whether the link at `at` is an index and a call, as in `handlers[name](event)`.
    pub(super) fn keeps_brackets(&mut self, at: usize, address: &str) -> bool {
        let follows_name =
            self.source[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || "_])".contains(c));
        let is_pattern = address.starts_with(['?', '[', '\\']) || address.contains(['*', '|']);
        !address.contains("://")
            && !address.starts_with("mailto:")
            && (follows_name || is_pattern || self.is_code(at))
    }
}

fn is_dunder(before: &str, name: &str, after: &str) -> bool {
    // Python puts a letter before a name for its async, in-place and reflected forms.
    let is_listed = |name: &str| DUNDERS.split(' ').any(|dunder| dunder == name);
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !name.starts_with('_')
        && (name.contains('_')
            || before.ends_with(['.', '(', '"', '\'', '/', '\\'])
            || after.starts_with(['(', '[', '/', '\\'])
            || (name.len() > 2 && name.bytes().all(|byte| byte.is_ascii_uppercase()))
            || is_listed(name)
            || name.strip_prefix(['a', 'i', 'r']).is_some_and(is_listed))
}

pub(super) fn line_around(text: &str, at: usize) -> Range<usize> {
    let (before, after) = text.as_bytes().split_at(at);
    let start = memchr::memrchr(b'\n', before).map_or(0, |end| end + 1);
    start..at + memchr::memchr(b'\n', after).unwrap_or(after.len())
}

/// The nearest lines with text above and below `lines`.
pub(super) fn neighbours(text: &str, lines: Range<usize>) -> [&str; 2] {
    let above = text[..lines.start].trim_end().rsplit('\n').next();
    let below = text[lines.end..].trim_start().split('\n').next();
    [above, below].map(Option::unwrap_or_default)
}
