//! Reads the text of a PDF.

mod load;
mod text;

use bytes::Bytes;

use self::text::{Extractor, Stop};
use super::{notices::Problem, reading::Reading};

/// Gives the file together with its text, so that each provider can take the one that it reads. A
/// scan has no text.
pub(super) fn read(data: Bytes, max_pages: u32, room: usize) -> Result<Reading, Problem> {
    let document = load::load(&data)?;
    let mut pages = document.page_iter();
    let read: Vec<_> = pages.by_ref().take(max_pages as usize).collect();
    if read.is_empty() {
        return Err(Problem::Broken);
    }
    let mut problem = pages.next().map(|_| Problem::Cut);
    let mut extractor = Extractor::new(&document, room);
    for page in &read {
        match extractor.add_page(*page) {
            Ok(()) => {}
            Err(Stop::Page) => problem = problem.or(Some(Problem::PagesMissing)),
            Err(Stop::Document) => {
                problem = Some(Problem::Cut);
                break;
            }
        }
    }
    let text = extractor.into_text();
    let text = text.trim();
    // A font that does not say what its glyphs stand for gives only replacement characters.
    let has_text = text.contains(char::is_alphanumeric);
    let mut reading = match has_text {
        true => Reading::of_text(text, room),
        false => Reading::default(),
    };
    reading.problem = reading.problem.or(problem);
    // Providers refuse any encryption, even where no password is needed to read. And what is past
    // the limits as text would be so as a file too.
    if reading.problem != Some(Problem::Cut) && !document.was_encrypted() {
        (reading.data, reading.pages) = (Some(data), Some(read.len() as u32));
    } else if !has_text {
        return Err(problem.map_or(Problem::NoText, |_| Problem::TooLarge));
    }
    Ok(reading)
}
