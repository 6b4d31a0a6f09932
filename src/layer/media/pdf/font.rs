//! What a font's codes stand for, and how wide they are.

use lopdf::{Dictionary, Document, Encoding, Object};

use super::{
    budget::{Budget, TooLarge},
    cost,
};

const LARGEST_MAP: usize = 2 << 20;
const MOST_WIDTHS: usize = 1 << 16;
/// lopdf makes a table of a map's first 65,536 codes. Each takes this and its text.
const CODE: usize = 200;
const LARGEST_TABLE: usize = (CODE + 512) << 16;
/// What any font holds besides.
const PLAIN_FONT: usize = 64 << 10;

/// The first and the last code that have a width, and that width.
type Run = (u32, u32, f32);

pub(super) struct Font<'a> {
    encoding: Option<Encoding<'a>>,
    /// The bytes of one code.
    pub(super) code_size: usize,
    /// `None` if the file leaves them out, as it may for the standard fonts.
    widths: Option<Widths>,
    _held: Budget,
}

struct Widths {
    /// In the order of their codes.
    runs: Vec<Run>,
    default: f32,
    /// The share of the font's size that one unit is.
    unit: f32,
}

impl<'a> Font<'a> {
    pub(super) fn read(
        font: &'a Dictionary,
        document: &'a Document,
        budget: &Budget,
    ) -> Result<Self, TooLarge> {
        let map = font
            .get_deref(b"ToUnicode", document)
            .and_then(Object::as_stream);
        let map = map.and_then(|it| it.get_plain_content_with_limit(LARGEST_MAP));
        let map = map.map_or(0, |it| cost::of_map(&it));
        let mut held = budget.part(map.saturating_add(PLAIN_FONT))?;
        let parsing = budget.part(if map > 0 { LARGEST_TABLE } else { 0 })?;
        let is_composite = name(font, b"Subtype") == Some(&b"Type0"[..]);
        let encoding = font.get_font_encoding_with_limit(document, LARGEST_MAP);
        // lopdf falls back on one byte a code, which would make letters of the numbers of glyphs.
        let fits =
            |it: &Encoding<'_>| !(is_composite && matches!(it, Encoding::OneByteEncoding(_)));
        let encoding = encoding.ok().filter(fits);
        let widths = match is_composite {
            true => Widths::of_composite(font, document),
            false => Widths::of_simple(font, document),
        };
        drop(parsing);
        held.add(encoding.as_ref().map_or(0, table_size))?;
        held.add(widths.as_ref().map_or(0, |it| it.runs.capacity()) * size_of::<Run>())?;
        Ok(Self {
            encoding,
            code_size: if is_composite { 2 } else { 1 },
            widths,
            _held: held,
        })
    }

    /// `None` if the font does not say what the codes stand for.
    pub(super) fn decode(&self, codes: &[u8]) -> Option<String> {
        let encoding = self.encoding.as_ref()?;
        let text = encoding.bytes_to_string(codes).ok()?;
        // Only a map can say that a glyph stands for nothing.
        (!text.is_empty() || matches!(encoding, Encoding::UnicodeMapEncoding(_))).then_some(text)
    }

    /// As a share of the font's size.
    pub(super) fn width(&self, codes: &[u8]) -> Option<f32> {
        let widths = self.widths.as_ref()?;
        let width = |code: &[u8]| {
            let code = code.iter().fold(0, |sum, it| (sum << 8) | u32::from(*it));
            let after = widths.runs.partition_point(|run| run.0 <= code);
            let run = widths.runs[..after].last().filter(|run| code <= run.1);
            run.map_or(widths.default, |run| run.2)
        };
        Some(codes.chunks(self.code_size).map(width).sum::<f32>() * widths.unit)
    }
}

impl Widths {
    fn of_simple(font: &Dictionary, document: &Document) -> Option<Self> {
        let first = number(font.get(b"FirstChar").ok()?, document)?;
        let widths = array(font.get(b"Widths").ok()?, document)?;
        let matrix = font.get(b"FontMatrix").ok();
        let unit = matrix.and_then(|it| number(array(it, document)?.first()?, document));
        Some(Self {
            runs: listed(first, widths, document).take(256).collect(),
            default: 0.0,
            unit: unit.unwrap_or(0.001),
        })
    }

    fn of_composite(font: &Dictionary, document: &Document) -> Option<Self> {
        // The widths go by glyph, and only here is a code the number of its glyph.
        name(font, b"Encoding").filter(|it| *it == b"Identity-H")?;
        let inner = array(font.get(b"DescendantFonts").ok()?, document)?.first()?;
        let inner = document.dereference(inner).ok()?.1.as_dict().ok()?;
        let list = inner.get(b"W").ok().and_then(|it| array(it, document));
        let (mut items, mut runs) = (list.unwrap_or_default().iter(), Vec::new());
        while runs.len() < MOST_WIDTHS
            && let (Some(first), Some(second)) = (items.next(), items.next())
        {
            let first = number(first, document)?;
            if let Some(widths) = array(second, document) {
                runs.extend(listed(first, widths, document).take(MOST_WIDTHS));
            } else {
                let last = number(second, document)?;
                runs.push((first as u32, last as u32, number(items.next()?, document)?));
            }
        }
        runs.sort_by_key(|run| run.0);
        let default = inner.get(b"DW").ok().and_then(|it| number(it, document));
        Some(Self {
            runs,
            default: default.unwrap_or(1_000.0),
            unit: 0.001,
        })
    }
}

fn table_size(encoding: &Encoding<'_>) -> usize {
    let map = match encoding {
        Encoding::UnicodeMapEncoding(map) => map,
        Encoding::Differences(it) => return it.inverse.len() * CODE + table_size(&it.base),
        _ => return 0,
    };
    let mut size = 0_usize;
    for (ranges, code_size) in map.bf_ranges.iter().zip(1..) {
        for (codes, _) in ranges.iter() {
            let text = map.get(*codes.start(), code_size).map_or(0, |it| it.len());
            let count = (codes.end() - codes.start()).min(1 << 16) as usize + 1;
            size = size.saturating_add(count * (CODE + 2 * text));
        }
    }
    size.min(LARGEST_TABLE)
}

fn listed(first: f32, widths: &[Object], document: &Document) -> impl Iterator<Item = Run> {
    let codes = (first as u32..=u32::MAX).zip(widths);
    codes.map(move |(code, width)| (code, code, number(width, document).unwrap_or(0.0)))
}

fn name<'a>(dictionary: &'a Dictionary, key: &[u8]) -> Option<&'a [u8]> {
    dictionary.get(key).and_then(Object::as_name).ok()
}

fn number(object: &Object, document: &Document) -> Option<f32> {
    document.dereference(object).ok()?.1.as_float().ok()
}

fn array<'a>(object: &'a Object, document: &'a Document) -> Option<&'a [Object]> {
    let items = document.dereference(object).ok()?.1.as_array().ok()?;
    Some(items.as_slice())
}
