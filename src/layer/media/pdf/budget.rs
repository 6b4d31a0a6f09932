//! Counts the memory that one PDF holds.

use std::{cell::Cell, rc::Rc};

use crate::layer::media::notices::Problem;

/// The stream that is being inflated comes on top, with about 64 MiB of buffers.
const MOST_MEMORY: usize = 192 << 20;

pub(super) struct TooLarge;

impl From<TooLarge> for Problem {
    fn from(_: TooLarge) -> Self {
        Self::TooLarge
    }
}

/// A part of the file's memory. It is given back when dropped.
#[derive(Default)]
pub(super) struct Budget {
    all: Rc<Cell<usize>>,
    own: usize,
}

impl Budget {
    /// Another part of the same file's memory.
    pub(super) fn part(&self, bytes: usize) -> Result<Self, TooLarge> {
        let all = self.all.clone();
        let mut part = Self { all, own: 0 };
        part.add(bytes)?;
        Ok(part)
    }

    pub(super) fn add(&mut self, bytes: usize) -> Result<(), TooLarge> {
        if bytes > MOST_MEMORY - self.all.get() {
            return Err(TooLarge);
        }
        self.all.set(self.all.get() + bytes);
        self.own += bytes;
        Ok(())
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.all.set(self.all.get() - self.own);
    }
}
