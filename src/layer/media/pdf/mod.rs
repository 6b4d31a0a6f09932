//! Reads the text of a PDF.

mod budget;
mod cost;
mod ends;
mod font;
mod index;
mod load;
mod pen;
mod syntax;
mod text;

use std::time::Instant;

use bytes::Bytes;

use self::{
    budget::Budget,
    text::{Extractor, Page, Stop, TIME_LIMIT},
};
use super::{notices::Problem, reading::Reading};

/// Gives the file together with its text, so that each provider can take the one that it reads. A
/// scan has no text.
pub(super) fn read(data: Bytes, max_pages: u32, room: usize) -> Result<Reading, Problem> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut budget = Budget::default();
    let document = load::load(&data, &mut budget, deadline)?;
    let mut pages = document.page_iter();
    let read: Vec<_> = pages.by_ref().take(max_pages as usize).collect();
    if read.is_empty() {
        return Err(Problem::Broken);
    }
    let mut is_cut = pages.next().is_some();
    let mut extractor = Extractor::new(&document, &budget, room, deadline);
    let (mut unread, mut has_gaps) = (0, false);
    for page in &read {
        match extractor.add_page(*page) {
            Ok(Page::Whole) => {}
            Ok(Page::WithGaps) => has_gaps = true,
            Ok(Page::Unread) | Err(Stop::Page) => unread += 1,
            Err(Stop::Memory) => return Err(Problem::TooLarge),
            Err(Stop::Document) => {
                is_cut = true;
                break;
            }
        }
    }
    let text = extractor.into_text();
    let text = text.trim();
    is_cut |= text.len() > room;
    // Providers refuse any encryption, even where no password is needed to read. And what is past
    // the limits as text would be so as a file too.
    let goes_as_file = !is_cut && !document.was_encrypted();
    // A cover or a footer must not pass for the text of a scan.
    let is_scan = goes_as_file && unread > read.len() / 2;
    let mut reading = Reading::default();
    if text.contains(char::is_alphanumeric) && !is_scan {
        reading = Reading::of_text(text, room);
        reading.problem = is_cut.then_some(Problem::Cut);
        reading.loss = (has_gaps || unread > 0).then_some(Problem::PagesMissing);
    } else if is_cut {
        return Err(Problem::TooLarge);
    } else if !goes_as_file {
        return Err(Problem::NoText);
    }
    if goes_as_file {
        (reading.data, reading.pages) = (Some(data), Some(read.len() as u32));
    }
    Ok(reading)
}
