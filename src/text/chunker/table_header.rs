//! Whether the parts of a table repeat its header.

use super::{settings::Settings, syntax::Line};

/// A header may be repeated with this many bytes whatever the limit, since most can be padding.
const MIN_HEADER_BYTES: usize = 2048;

/// The most columns of a header that is repeated.
const MAX_COLUMNS: usize = 32;

/// The header of the table that `line` is in, unless it would crowd out the rows. A record shows
/// only the headers of its own cells.
pub(super) fn repeatable_header<'a>(line: &'a Line, settings: &Settings) -> Option<&'a str> {
    let header = affordable_header(line, settings)?;
    let is_short = || settings.format.length(header) <= settings.limit / 2;
    (settings.format.is_rendered() || is_short()).then_some(header)
}

/// The header of the table that `line` is in, unless it is too much to read for each piece.
pub(super) fn affordable_header<'a>(line: &'a Line, settings: &Settings) -> Option<&'a str> {
    let most = settings.limit.max(MIN_HEADER_BYTES);
    line.header().filter(|header| {
        let pipes = || memchr::memchr_iter(b'|', header.as_bytes()).count();
        let is_too_long = |cell: &str| {
            cell.trim_matches([' ', '-'])
                .chars()
                .nth(settings.limit)
                .is_some()
        };
        header.len() <= most
            && pipes() <= 2 * (MAX_COLUMNS + 1)
            && !header.split('|').any(is_too_long)
    })
}
