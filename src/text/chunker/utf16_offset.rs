use super::boundaries::char_end;
use crate::markup::utf16_len;

/// Finds the byte at which a growing text reaches a length in UTF-16 units, counting each byte
/// once.
#[derive(Clone, Debug)]
pub(super) struct Utf16Offset {
    units: usize,
    counted_bytes: usize,
    counted_units: usize,
}

impl Utf16Offset {
    pub(super) fn new(units: usize) -> Self {
        Self {
            units,
            counted_bytes: 0,
            counted_units: 0,
        }
    }

    pub(super) fn units(&self) -> usize {
        self.units
    }

    pub(super) fn extend(&mut self, units: usize) {
        self.units += units;
    }

    /// Where the length is reached if only ASCII follows.
    pub(super) fn earliest_end(&self) -> usize {
        self.counted_bytes + self.units.saturating_sub(self.counted_units)
    }

    /// Where `text` reaches the length, if it does.
    pub(super) fn end(&mut self, text: &str) -> Option<usize> {
        while self.counted_units < self.units {
            if self.earliest_end() > text.len() {
                return None;
            }
            let end = char_end(text, self.earliest_end());
            self.counted_units += utf16_len(&text[self.counted_bytes..end]);
            self.counted_bytes = end;
        }
        Some(self.counted_bytes)
    }
}
