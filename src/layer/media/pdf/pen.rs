//! Follows where a page draws its text. A PDF need have no spaces or line breaks, only gaps.

use std::rc::Rc;

use lopdf::Object;

use super::font::Font;

// These are shares of the font's size.
const WORD_GAP: f32 = 0.15;
const LINE_GAP: f32 = 0.6;
/// Text that is raised or lowered by more is an exponent or an index, and not another digit.
const RAISED: f32 = 0.2;
/// A shorter step back is kerning or an accent.
const STEP_BACK: f32 = 1.5;
/// With more between its characters, one string holds several words or cells.
const WIDE_SPACING: f32 = 0.5;
/// For a font without widths. Hardly a glyph is more than twice as wide.
const GUESSED_WIDTH: f32 = 0.5;

type Matrix = [f32; 6];
const IDENTITY: Matrix = [1.0, 0.0, 0.0, 1.0, 0.0, 0.0];

#[derive(Clone)]
pub(super) struct Pen<'a> {
    pub(super) font: Option<Rc<Font<'a>>>,
    size: f32,
    stretch: f32,
    char_spacing: f32,
    word_spacing: f32,
    leading: f32,
    to_page: Matrix,
    line: Matrix,
    /// How far along the line it is.
    offset: f32,
    /// Whether it was put somewhere since it last drew.
    is_placed: bool,
}

/// Where a string ended on the page.
#[derive(Clone, Copy)]
pub(super) struct End {
    at: (f32, f32),
    height: f32,
    /// The glyphs of the string, if their widths were guessed.
    guessed: usize,
}

impl<'a> Pen<'a> {
    pub(super) fn new() -> Self {
        Self {
            font: None,
            size: 1.0,
            stretch: 1.0,
            char_spacing: 0.0,
            word_spacing: 0.0,
            leading: 0.0,
            to_page: IDENTITY,
            line: IDENTITY,
            offset: 0.0,
            is_placed: true,
        }
    }

    /// Follows an operation, as far as it moves the pen or changes its steps.
    pub(super) fn apply(&mut self, operator: &str, operands: &[Object]) {
        let number = |index: usize| operands.get(index).and_then(|it| it.as_float().ok());
        let number = |index: usize| number(index).unwrap_or(0.0);
        match operator {
            "cm" => self.to_page = product(std::array::from_fn(number), self.to_page),
            "BT" => self.place(IDENTITY),
            "Tm" => self.place(std::array::from_fn(number)),
            "Td" => self.place(moved(self.line, number(0), number(1))),
            "TD" => {
                self.leading = -number(1);
                self.apply("Td", operands);
            }
            "T*" | "'" => self.place(moved(self.line, 0.0, -self.leading)),
            "\"" => {
                (self.word_spacing, self.char_spacing) = (number(0), number(1));
                self.apply("T*", &[]);
            }
            "Tf" => self.size = number(1),
            "Tz" => self.stretch = number(0) / 100.0,
            "Tc" => self.char_spacing = number(0),
            "Tw" => self.word_spacing = number(0),
            "TL" => self.leading = number(0),
            _ => {}
        }
    }

    /// Steps back by thousandths of the font's size.
    pub(super) fn kern(&mut self, shift: f32) {
        self.offset -= shift / 1_000.0 * self.size * self.stretch;
    }

    pub(super) fn is_spaced_out(&self) -> bool {
        self.char_spacing > WIDE_SPACING * self.size.abs()
    }

    pub(super) fn code_size(&self) -> usize {
        self.font.as_ref().map_or(1, |font| font.code_size)
    }

    /// What stands between the string that ended at `end` and the next one.
    pub(super) fn gap_after(&self, end: End) -> Option<char> {
        let [a, b, c, d, x, y] = self.on_page(self.offset);
        let (a, b) = (a * self.size * self.stretch, b * self.size * self.stretch);
        let (right, up, width) = (x - end.at.0, y - end.at.1, a.hypot(b));
        let height = (c.hypot(d) * self.size.abs()).max(end.height);
        let along = (right * a + up * b) / width / width;
        let across = ((up * a - right * b) / width / height).abs();
        let is_apart = match end.guessed {
            1 if self.is_placed => along > GUESSED_WIDTH,
            // What places whole strings mostly places words.
            2.. if self.is_placed => true,
            _ => along > WORD_GAP,
        };
        match across > LINE_GAP {
            true => Some('\n'),
            false => (is_apart || across > RAISED || along < -STEP_BACK).then_some(' '),
        }
    }

    /// Moves past a string.
    pub(super) fn draw(&mut self, codes: &[u8]) -> End {
        let glyphs = codes.len() / self.code_size();
        let known = self.font.as_ref().and_then(|font| font.width(codes));
        let mut width = known.unwrap_or(glyphs as f32 * GUESSED_WIDTH) * self.size;
        width += glyphs as f32 * self.char_spacing;
        if self.code_size() == 1 {
            width += memchr::memchr_iter(b' ', codes).count() as f32 * self.word_spacing;
        }
        self.offset += width * self.stretch;
        self.is_placed = false;
        let gap = match self.is_spaced_out() {
            true => self.char_spacing * self.stretch,
            false => 0.0,
        };
        let [_, _, c, d, x, y] = self.on_page(self.offset - gap);
        End {
            at: (x, y),
            height: c.hypot(d) * self.size.abs(),
            guessed: known.map_or(glyphs, |_| 0),
        }
    }

    fn place(&mut self, line: Matrix) {
        (self.line, self.offset, self.is_placed) = (line, 0.0, true);
    }

    fn on_page(&self, offset: f32) -> Matrix {
        product(moved(self.line, offset, 0.0), self.to_page)
    }
}

fn moved(matrix: Matrix, x: f32, y: f32) -> Matrix {
    product([1.0, 0.0, 0.0, 1.0, x, y], matrix)
}

fn product([a, b, c, d, x, y]: Matrix, outer: Matrix) -> Matrix {
    let turn = |x: f32, y: f32| (x * outer[0] + y * outer[2], x * outer[1] + y * outer[3]);
    let ((a, b), (c, d), (x, y)) = (turn(a, b), turn(c, d), turn(x, y));
    [a, b, c, d, x + outer[4], y + outer[5]]
}
