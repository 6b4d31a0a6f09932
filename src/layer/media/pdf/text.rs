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

use lopdf::{Dictionary, Document, Object, ObjectId, content::Content};

use super::{
    font::Font,
    load::LARGEST_STREAM,
    pen::{End, Pen},
};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const DEEPEST_FORM: usize = 4;
const MOST_SAVED_PENS: usize = 256;
const CACHED_FONTS: usize = 64;
/// A font may map each code to hundreds of characters, so a string is decoded in pieces. The size
/// is a multiple of every width of a code.
const LONGEST_STRING: usize = 12 << 10;
/// Beside a picture, fewer letters and digits are only a scanner's footer or a page's number.
const LEAST_LETTERS: usize = 40;

/// How much of a page its text gives.
pub(super) enum Page {
    Whole,
    /// Some characters in a row cannot be decoded. One alone is mostly a bullet or another symbol.
    WithGaps,
    /// It is a picture, or most characters cannot be decoded.
    Unread,
}

/// What the current page has drawn.
#[derive(Default)]
struct Drawn {
    letters: usize,
    undecoded: usize,
    /// The characters that could not be decoded since the last letter.
    run: usize,
    has_gap: bool,
    has_image: bool,
    end: Option<End>,
}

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

impl Drawn {
    fn lose(&mut self, characters: usize) {
        self.undecoded += characters;
        self.run += characters;
        self.has_gap |= self.run > 1;
    }
}

pub(super) struct Extractor<'a> {
    document: &'a Document,
    text: String,
    room: usize,
    started: Instant,
    fonts: HashMap<*const Dictionary, Rc<Font<'a>>>,
    drawn: Drawn,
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
            fonts: HashMap::new(),
            drawn: Drawn::default(),
        }
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }

    pub(super) fn add_page(&mut self, page: ObjectId) -> Result<Page, Stop> {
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
        self.drawn = Drawn::default();
        self.add_content(&content, &resources, Pen::new(), 0)?;
        let drawn = &self.drawn;
        let is_picture = drawn.has_image && drawn.letters < LEAST_LETTERS;
        Ok(match drawn.has_gap {
            _ if is_picture || drawn.undecoded > drawn.letters => Page::Unread,
            true => Page::WithGaps,
            false => Page::Whole,
        })
    }

    fn add_content(
        &mut self,
        content: &[u8],
        resources: &Resources<'a>,
        mut pen: Pen<'a>,
        depth: usize,
    ) -> Result<(), Stop> {
        let mut saved = Vec::new();
        for operation in Content::decode_iter(content) {
            self.check_limits()?;
            let operation = operation?;
            let operands = &operation.operands[..];
            let name = operands.first().and_then(|name| name.as_name().ok());
            pen.apply(&operation.operator, operands);
            match operation.operator.as_str() {
                "q" if saved.len() < MOST_SAVED_PENS => saved.push(pen.clone()),
                "Q" => pen = saved.pop().unwrap_or(pen),
                "Tf" => {
                    let font = name.and_then(|name| resources.fonts.get(name));
                    pen.font = font.and_then(|font| self.font(font));
                }
                "Tj" | "TJ" => self.show(&mut pen, operands)?,
                "'" | "\"" => {
                    self.separate('\n');
                    let string = operands.last().map_or(&[][..], std::slice::from_ref);
                    self.show(&mut pen, string)?;
                }
                "T*" => self.separate('\n'),
                "BI" => self.drawn.has_image = true,
                "Do" if depth < DEEPEST_FORM => {
                    if let Some(form) = name.and_then(|name| resources.forms.get(name)) {
                        self.add_form(form, resources, pen.clone(), depth + 1)?;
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
        mut pen: Pen<'a>,
        depth: usize,
    ) -> Result<(), Stop> {
        let form = self.document.dereference(form)?.1.as_stream()?;
        if form.dict.get(b"Subtype").and_then(Object::as_name).ok() != Some(&b"Form"[..]) {
            self.drawn.has_image = true;
            return Ok(());
        }
        if let Ok(matrix) = form.dict.get(b"Matrix").and_then(Object::as_array) {
            pen.apply("cm", matrix);
        }
        let content = form.get_plain_content_with_limit(LARGEST_STREAM)?;
        let own = form.dict.get_deref(b"Resources", self.document);
        let Ok(own) = own.and_then(Object::as_dict) else {
            return self.add_content(&content, outer, pen, depth);
        };
        let mut resources = Resources::default();
        resources.add(own, self.document);
        self.add_content(&content, &resources, pen, depth)
    }

    fn font(&mut self, font: &'a Object) -> Option<Rc<Font<'a>>> {
        let document = self.document;
        let font = document.dereference(font).ok()?.1.as_dict().ok()?;
        let key = ptr::from_ref(font);
        if self.fonts.len() >= CACHED_FONTS && !self.fonts.contains_key(&key) {
            self.fonts.clear();
        }
        let read = || Rc::new(Font::read(font, document));
        Some(self.fonts.entry(key).or_insert_with(read).clone())
    }

    fn show(&mut self, pen: &mut Pen<'a>, operands: &[Object]) -> Result<(), Stop> {
        for operand in operands {
            match operand {
                Object::String(codes, _) => {
                    let size = match pen.is_spaced_out() {
                        true => pen.code_size(),
                        false => LONGEST_STRING,
                    };
                    for codes in codes.chunks(size) {
                        self.check_limits()?;
                        self.add_string(pen, codes);
                    }
                }
                Object::Array(items) => self.show(pen, items)?,
                _ => pen.kern(operand.as_float().unwrap_or(0.0)),
            }
        }
        Ok(())
    }

    fn add_string(&mut self, pen: &mut Pen<'a>, codes: &[u8]) {
        if let Some(gap) = self.drawn.end.and_then(|end| pen.gap_after(end)) {
            self.separate(gap);
        }
        self.drawn.end = Some(pen.draw(codes));
        let Some(text) = pen.font.as_ref().and_then(|font| font.decode(codes)) else {
            self.drawn.lose(codes.len().div_ceil(pen.code_size()));
            // One mark stands for a run, so that what cannot be read does not use up the room.
            if !self.text.ends_with(char::REPLACEMENT_CHARACTER) {
                self.text.push(char::REPLACEMENT_CHARACTER);
            }
            return;
        };
        for character in text.chars() {
            if character == char::REPLACEMENT_CHARACTER {
                self.drawn.lose(1);
            } else if character.is_alphanumeric() {
                self.drawn.letters += 1;
                self.drawn.run = 0;
            }
        }
        self.text.extend(text.chars().filter(|c| *c != '\0'));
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
