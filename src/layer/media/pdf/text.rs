//! Collects the text that a PDF's pages draw.
//!
//! lopdf's own `extract_text` holds all of a page's operations at once, cannot be stopped, runs lines
//! together, and skips the forms in which many invoices and merged files have their text.

use std::{
    collections::{BTreeMap, HashMap},
    ptr,
    rc::Rc,
    time::{Duration, Instant},
};

use lopdf::{Dictionary, Document, Encoding, Object, ObjectId, content::Content};

use super::load::LARGEST_STREAM;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const DEEPEST_FORM: usize = 4;
const LARGEST_FONT_MAP: usize = 2 << 20;
const CACHED_FONTS: usize = 64;
/// A font may map each code to hundreds of characters, so a string is decoded in pieces. The size
/// is a multiple of every width of a code.
const LONGEST_STRING: usize = 12 << 10;
/// A wider gap, in thousandths of the font's size, is a space.
const WORD_GAP: f32 = 150.0;

pub(super) enum Stop {
    /// The page cannot be decoded.
    Page,
    /// The room or the time has run out.
    Document,
}

impl From<lopdf::Error> for Stop {
    fn from(_: lopdf::Error) -> Self {
        Self::Page
    }
}

pub(super) struct Extractor<'a> {
    document: &'a Document,
    text: String,
    room: usize,
    started: Instant,
    encodings: HashMap<*const Dictionary, Option<Rc<Encoding<'a>>>>,
}

/// What a page or a form can refer to by name.
#[derive(Clone, Default)]
struct Resources<'a> {
    fonts: BTreeMap<&'a [u8], &'a Object>,
    forms: BTreeMap<&'a [u8], &'a Object>,
}

impl<'a> Resources<'a> {
    fn add(&mut self, resources: &'a Dictionary, document: &'a Document) {
        for (key, known) in [("Font", &mut self.fonts), ("XObject", &mut self.forms)] {
            let named = resources.get_deref(key.as_bytes(), document);
            let named = named.and_then(Object::as_dict).into_iter().flatten();
            known.extend(named.map(|(name, object)| (name.as_slice(), object)));
        }
    }
}

impl<'a> Extractor<'a> {
    /// It stops once it has more than `room` bytes of text.
    pub(super) fn new(document: &'a Document, room: usize) -> Self {
        Self {
            document,
            text: String::new(),
            room,
            started: Instant::now(),
            encodings: HashMap::new(),
        }
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }

    pub(super) fn add_page(&mut self, page: ObjectId) -> Result<(), Stop> {
        self.check_limits()?;
        let (document, mut resources) = (self.document, Resources::default());
        let (own, inherited) = document.get_page_resources(page)?;
        let inherited = inherited.into_iter().rev();
        let inherited = inherited.filter_map(|id| document.get_dictionary(id).ok());
        for dictionary in inherited.chain(own) {
            resources.add(dictionary, document);
        }
        let content = document.get_page_content_with_limit(page, LARGEST_STREAM)?;
        self.separate('\n');
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
        self.add_content(&content, &resources, 0)
    }

    fn add_content(
        &mut self,
        content: &[u8],
        resources: &Resources<'a>,
        depth: usize,
    ) -> Result<(), Stop> {
        let (mut encoding, mut baseline) = (None, None);
        for operation in Content::decode_iter(content) {
            self.check_limits()?;
            let operation = operation?;
            let operands = &operation.operands[..];
            let number = |index: usize| operands.get(index)?.as_float().ok();
            let name = operands.first().and_then(|name| name.as_name().ok());
            match operation.operator.as_str() {
                "Tf" => {
                    let font = name.and_then(|name| resources.fonts.get(name));
                    encoding = font.and_then(|font| self.encoding(font));
                }
                "Tj" | "TJ" => self.show(encoding.as_deref(), operands)?,
                "'" | "\"" => {
                    self.separate('\n');
                    let string = operands.last().map_or(&[][..], std::slice::from_ref);
                    self.show(encoding.as_deref(), string)?;
                }
                "Td" | "TD" if number(1).is_some_and(|down| down != 0.0) => self.separate('\n'),
                "Tm" if baseline != number(5) => {
                    baseline = number(5);
                    self.separate('\n');
                }
                "T*" => self.separate('\n'),
                "BT" => self.separate(' '),
                "Do" if depth < DEEPEST_FORM => {
                    if let Some(form) = name.and_then(|name| resources.forms.get(name)) {
                        self.add_form(form, resources, depth + 1)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_form(
        &mut self,
        form: &'a Object,
        outer: &Resources<'a>,
        depth: usize,
    ) -> Result<(), Stop> {
        let form = self.document.dereference(form)?.1.as_stream()?;
        if form.dict.get(b"Subtype").and_then(Object::as_name).ok() != Some(&b"Form"[..]) {
            return Ok(());
        }
        let content = form.get_plain_content_with_limit(LARGEST_STREAM)?;
        let own = form.dict.get_deref(b"Resources", self.document);
        let Ok(own) = own.and_then(Object::as_dict) else {
            return self.add_content(&content, outer, depth);
        };
        let mut resources = Resources::default();
        resources.add(own, self.document);
        self.add_content(&content, &resources, depth)
    }

    fn encoding(&mut self, font: &'a Object) -> Option<Rc<Encoding<'a>>> {
        let document = self.document;
        let font = document.dereference(font).ok()?.1.as_dict().ok()?;
        let key = ptr::from_ref(font);
        if self.encodings.len() >= CACHED_FONTS && !self.encodings.contains_key(&key) {
            self.encodings.clear();
        }
        let read = || font.get_font_encoding_with_limit(document, LARGEST_FONT_MAP);
        let cached = self.encodings.entry(key);
        cached.or_insert_with(|| read().ok().map(Rc::new)).clone()
    }

    fn show(&mut self, encoding: Option<&Encoding<'_>>, operands: &[Object]) -> Result<(), Stop> {
        for operand in operands {
            match operand {
                Object::String(codes, _) => {
                    for codes in codes.chunks(LONGEST_STRING) {
                        self.check_limits()?;
                        match encoding.and_then(|it| it.bytes_to_string(codes).ok()) {
                            Some(text) => self.text.extend(text.chars().filter(|c| *c != '\0')),
                            None => self.text.push(char::REPLACEMENT_CHARACTER),
                        }
                    }
                }
                Object::Array(items) => {
                    self.show(encoding, items)?;
                    self.separate(' ');
                }
                _ if operand.as_float().is_ok_and(|shift| -shift > WORD_GAP) => self.separate(' '),
                _ => {}
            }
        }
        Ok(())
    }

    /// Ends a word or a line, unless it is ended already.
    fn separate(&mut self, gap: char) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push(gap);
        }
    }

    fn check_limits(&self) -> Result<(), Stop> {
        // A gap at the end is not kept, so it does not count.
        let is_full = self.text.len() > self.room.saturating_add(2);
        match is_full || self.started.elapsed() > TIME_LIMIT {
            true => Err(Stop::Document),
            false => Ok(()),
        }
    }
}
