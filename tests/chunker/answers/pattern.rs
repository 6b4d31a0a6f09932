//! The ways in which a part of an answer may be shown, and the search for them in the messages.

use unicode_width::UnicodeWidthStr;

use super::platform::{Font, Shown};

#[derive(Clone, Debug)]
pub enum Pattern {
    /// These characters. A space must be kept, and none may be put inside a word or a number.
    Text(String),
    All(Vec<Pattern>),
    Any(Vec<Pattern>),
    /// The pattern, in the characters of [`RAISED`] or [`LOWERED`].
    Script(&'static [&'static str; 2], Box<Pattern>),
    /// At least so many of these characters, within a line.
    Run(usize, &'static str),
    /// What came before ends with one of these characters.
    After(&'static str),
    /// No letter or digit touches what came before.
    Edge,
}

pub const RAISED: [&str; 2] = [
    "0123456789+-−=()abcdefghijklmnoprstuvwxyzABDEGHIJKLMNOPRTUVWαβγδθφχ",
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂᵅᵝᵞᵟᶿᵠᵡ",
];
pub const LOWERED: [&str; 2] = [
    "0123456789+-−=()aehijklmnoprstuvxβγρφχ",
    "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓᵦᵧᵨᵩᵪ",
];

pub fn text(text: impl Into<String>) -> Pattern {
    Pattern::Text(text.into())
}

pub fn all(patterns: impl IntoIterator<Item = Pattern>) -> Pattern {
    Pattern::All(patterns.into_iter().collect())
}

pub fn any(patterns: impl IntoIterator<Item = Pattern>) -> Pattern {
    Pattern::Any(patterns.into_iter().collect())
}

pub fn one_of(texts: &[&str]) -> Pattern {
    any(texts.iter().map(|&it| text(it)))
}

pub fn maybe(pattern: Pattern) -> Pattern {
    any([pattern, text("")])
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200B}' | '\u{2060}' | '\u{FEFF}')
}

/// The width of the white space that starts `line`.
pub fn indentation(line: &str) -> usize {
    let margin = line.chars().take_while(|c| matches!(c, ' ' | '\t'));
    margin.fold(0, |width, c| {
        if c == '\t' {
            width / 4 * 4 + 4
        } else {
            width + 1
        }
    })
}

/// A visible character of a message.
pub struct Glyph {
    pub c: char,
    pub font: Font,
    pub message: usize,
    /// Its line in [`Screen::lines`], and its offset in that.
    pub line: usize,
    pub offset: usize,
    after_space: bool,
    /// Whether it is a `>` that starts a line, and so may be the mark of a quotation.
    in_margin: bool,
}

/// All the messages of an answer, as they are shown.
#[derive(Default)]
pub struct Screen {
    pub glyphs: Vec<Glyph>,
    pub lines: Vec<String>,
}

impl Screen {
    pub fn push(&mut self, message: usize, shown: &Shown) {
        for chars in shown.chars.split(|it| it.0 == '\n') {
            let (mut text, mut after_space, mut in_margin) = (String::new(), true, true);
            for &(c, font) in chars.iter().filter(|it| !is_invisible(it.0)) {
                if !c.is_whitespace() {
                    in_margin &= c == '>';
                    let (line, offset) = (self.lines.len(), text.len());
                    self.glyphs.push(Glyph {
                        c,
                        font,
                        message,
                        line,
                        offset,
                        after_space,
                        in_margin,
                    });
                }
                after_space = c.is_whitespace();
                text.push(c);
            }
            self.lines.push(text);
        }
    }

    pub fn starts_line(&self, at: usize) -> bool {
        at == 0
            || self
                .glyphs
                .get(at)
                .is_none_or(|it| it.line != self.glyphs[at - 1].line)
    }

    pub fn starts_message(&self, at: usize) -> bool {
        at > 0
            && self
                .glyphs
                .get(at)
                .is_some_and(|it| it.message != self.glyphs[at - 1].message)
    }

    pub fn column(&self, at: usize) -> usize {
        self.lines[self.glyphs[at].line][..self.glyphs[at].offset].width()
    }

    /// The text from the glyph `start` up to the glyph `end`.
    pub fn between(&self, start: usize, end: usize) -> String {
        let glyphs = &self.glyphs[start..end.min(self.glyphs.len())];
        let (Some(first), Some(last)) = (glyphs.first(), glyphs.last()) else {
            return String::new();
        };
        let lines = self.lines[first.line..last.line]
            .iter()
            .map(|it| format!("{it}\n"));
        let text =
            lines.collect::<String>() + &self.lines[last.line][..last.offset + last.c.len_utf8()];
        text[first.offset..].into()
    }
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub screen: &'a Screen,
    /// Whether a line may start with `>`.
    pub is_quoted: bool,
    /// Whether typographic characters may have become plain.
    pub is_sms: bool,
    /// What a new message may say again before it goes on, such as a table's header.
    pub repeated: Option<&'a Pattern>,
    pub script: Option<&'static [&'static str; 2]>,
}

impl Search<'_> {
    /// Adds each glyph before which `pattern` can end, if it starts at the glyph `at`.
    pub fn ends(self, pattern: &Pattern, at: usize, ends: &mut Vec<usize>) {
        let glyphs = &self.screen.glyphs;
        match pattern {
            Pattern::Text(text) => self.text_ends(text, at, ends),
            Pattern::Any(patterns) => patterns.iter().for_each(|it| self.ends(it, at, ends)),
            Pattern::All(patterns) => {
                ends.extend(patterns.iter().fold(vec![at], |starts, pattern| {
                    let mut ends = Vec::new();
                    starts
                        .into_iter()
                        .for_each(|at| self.ends(pattern, at, &mut ends));
                    ends.sort_unstable();
                    ends.dedup();
                    ends
                }))
            }
            Pattern::Script(script, pattern) if self.script.is_none() => {
                Self {
                    script: Some(script),
                    ..self
                }
                .ends(pattern, at, ends);
            }
            Pattern::Script(..) => {}
            Pattern::Run(least, chars) => {
                let run = glyphs[at..]
                    .iter()
                    .take_while(|it| chars.contains(it.c) && it.line == glyphs[at].line);
                ends.extend(at + least..=at + run.count());
            }
            Pattern::After(chars) => ends.extend(
                glyphs[..at]
                    .last()
                    .filter(|it| chars.contains(it.c))
                    .map(|_| at),
            ),
            Pattern::Edge => {
                let is_operand = |c: char| c.is_ascii_alphanumeric() || ('Α'..='ω').contains(&c);
                ends.extend(
                    glyphs
                        .get(at)
                        .is_none_or(|it| it.after_space || !is_operand(it.c))
                        .then_some(at),
                );
            }
        }
    }

    fn text_ends(self, text: &str, mut at: usize, ends: &mut Vec<usize>) {
        let glyphs = &self.screen.glyphs;
        // A word or number may be cut only once it is longer than a reader would take for one.
        let mut word = 0;
        for (offset, c) in text.char_indices() {
            if c.is_whitespace() {
                word = 0;
                if glyphs.get(at).is_some_and(|it| !it.after_space) {
                    return;
                }
                continue;
            }
            if !c.is_ascii() && is_invisible(c) {
                continue;
            }
            if let Some(repeated) = self.repeated.filter(|_| self.screen.starts_message(at)) {
                let mut starts = Vec::new();
                Self {
                    repeated: None,
                    script: None,
                    ..self
                }
                .ends(repeated, at, &mut starts);
                for start in starts.into_iter().filter(|&it| it > at) {
                    self.text_ends(&text[offset..], start, ends);
                }
            }
            while self.is_quoted && glyphs.get(at).is_some_and(|it| it.in_margin) {
                if c == '>' {
                    self.text_ends(&text[offset + 1..], at + 1, ends);
                }
                at += 1;
            }
            let Some(glyph) = glyphs.get(at) else { return };
            if glyph.after_space && word > 0 && c.is_ascii_alphanumeric() {
                let rest = text[offset..].bytes().take_while(u8::is_ascii_alphanumeric);
                if word + rest.count() < 40 {
                    return;
                }
            }
            word = if c.is_ascii_alphanumeric() {
                word + 1
            } else {
                0
            };
            at += match self.script {
                Some([from, to]) if from.chars().zip(to.chars()).any(|it| it == (c, glyph.c)) => 1,
                Some(_) => return,
                None if glyph.c == c => 1,
                None if !self.is_sms => return,
                None => match (c, glyph.c) {
                    ('‘' | '’' | '′', '\'') | ('“' | '”' | '„' | '«' | '»', '"') => 1,
                    ('‐'..='―' | '−' | '•', '-') => 1,
                    ('…', '.') if self.screen.between(at, at + 3) == "..." => 3,
                    _ => return,
                },
            };
        }
        ends.push(at);
    }
}
