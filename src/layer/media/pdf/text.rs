//! Collects the text that a PDF's pages draw.
//!
//! lopdf's own `extract_text` holds all of a page's operations at once, cannot be stopped, runs lines
//! together, and skips the forms in which many invoices and merged files have their text.

use std::{
    collections::{BTreeMap, HashMap},
    mem, ptr,
    rc::Rc,
    time::{Duration, Instant},
};

use lopdf::{
    DecompressError, Dictionary, Document, Error, Object, ObjectId,
    content::{Content, Operation},
};

use super::{
    budget::{Budget, TooLarge},
    cost,
    font::Font,
    load::LARGEST_STREAM,
    pen::{End, Pen},
    syntax,
};

/// Loading counts too.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(60);
const DEEPEST_FORM: usize = 4;
const MOST_SAVED_PENS: usize = 256;
const CACHED_FONTS: usize = 64;
/// Content that could take more memory than this is given to lopdf one operation at a time.
const COSTLY_CONTENT: usize = 16 << 20;
/// A name in [`Resources`].
const NAME: usize = 64;
/// A font may map each code to hundreds of characters, so a string is decoded in pieces. The size
/// is a multiple of every width of a code.
const LONGEST_STRING: usize = 12 << 10;
/// Beside a picture, fewer letters and digits are only a scanner's footer or a page's number.
const LEAST_LETTERS: usize = 40;

/// How much of a page its text gives.
pub(super) enum Page {
    Whole,
    /// An inline image has no end, or some characters in a row cannot be decoded. One alone is
    /// mostly a bullet or another symbol.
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
    /// The file's budget has run out.
    Memory,
}

impl From<TooLarge> for Stop {
    fn from(_: TooLarge) -> Self {
        Self::Memory
    }
}

impl From<Error> for Stop {
    fn from(_: Error) -> Self {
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
    budget: &'a Budget,
    text: String,
    room: usize,
    deadline: Instant,
    fonts: HashMap<*const Dictionary, Rc<Font<'a>>>,
    drawn: Drawn,
}

/// What a page or a form can refer to by name.
#[derive(Default)]
struct Resources<'a> {
    fonts: BTreeMap<&'a [u8], &'a Object>,
    forms: BTreeMap<&'a [u8], &'a Object>,
    held: Vec<Budget>,
}

impl<'a> Extractor<'a> {
    /// It stops once it has more than `room` bytes of text.
    pub(super) fn new(
        document: &'a Document,
        budget: &'a Budget,
        room: usize,
        deadline: Instant,
    ) -> Self {
        Self {
            document,
            budget,
            text: String::new(),
            room,
            deadline,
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
            self.add_resources(dictionary, &mut resources)?;
        }
        let content = self.page_content(page)?;
        self.separate('\n');
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
        self.drawn = Drawn::default();
        self.add_content(content, &resources, Pen::new(), 0)?;
        let drawn = &self.drawn;
        let is_picture = drawn.has_image && drawn.letters < LEAST_LETTERS;
        Ok(match drawn.has_gap {
            _ if is_picture || drawn.undecoded > drawn.letters => Page::Unread,
            true => Page::WithGaps,
            false => Page::Whole,
        })
    }

    /// lopdf's own cannot be stopped between streams, and a page can list a slow one many times.
    fn page_content(&self, page: ObjectId) -> Result<Vec<u8>, Stop> {
        let mut content = Vec::new();
        for id in self.document.get_page_contents(page) {
            self.check_limits()?;
            let Ok(stream) = self.document.get_object(id).and_then(Object::as_stream) else {
                continue;
            };
            let room = LARGEST_STREAM.saturating_sub(content.len());
            match stream.get_plain_content_with_limit(room) {
                Ok(plain) => content.extend(plain),
                Err(Error::Decompress(DecompressError::MemoryLimitExceeded { .. })) => {
                    return Err(Stop::Page);
                }
                // It may name a filter that was never applied.
                Err(_) if stream.content.len() <= room => content.extend(&stream.content),
                Err(_) => return Err(Stop::Page),
            }
            content.push(b'\n');
        }
        Ok(content)
    }

    fn add_resources(&mut self, from: &'a Dictionary, to: &mut Resources<'a>) -> Result<(), Stop> {
        for (key, known) in [("Font", &mut to.fonts), ("XObject", &mut to.forms)] {
            let named = from.get_deref(key.as_bytes(), self.document);
            if let Ok(named) = named.and_then(Object::as_dict) {
                to.held.push(self.hold(named.len() * NAME)?);
                known.extend(named.iter().map(|(name, object)| (name.as_slice(), object)));
            }
        }
        Ok(())
    }

    fn add_content(
        &mut self,
        content: Vec<u8>,
        resources: &Resources<'a>,
        mut pen: Pen<'a>,
        depth: usize,
    ) -> Result<(), Stop> {
        let _held = self.hold(content.capacity())?;
        let is_costly = cost::of_objects(&content) > COSTLY_CONTENT;
        let (mut rest, mut saved) = (&content[..], Vec::new());
        while !rest.is_empty() {
            self.check_limits()?;
            let piece = match is_costly {
                true => syntax::operation(&mut rest),
                false => Some(mem::take(&mut rest)),
            };
            let Some(piece) = piece else {
                (self.drawn.has_image, self.drawn.has_gap) = (true, true);
                break;
            };
            let _parsing = self.hold(cost::of_objects(piece))?;
            for operation in Content::decode_iter(piece) {
                self.check_limits()?;
                self.apply(&operation?, resources, &mut pen, &mut saved, depth)?;
            }
        }
        Ok(())
    }

    fn apply(
        &mut self,
        operation: &Operation,
        resources: &Resources<'a>,
        pen: &mut Pen<'a>,
        saved: &mut Vec<Pen<'a>>,
        depth: usize,
    ) -> Result<(), Stop> {
        let operands = &operation.operands[..];
        let name = operands.first().and_then(|name| name.as_name().ok());
        pen.apply(&operation.operator, operands);
        match operation.operator.as_str() {
            "q" if saved.len() < MOST_SAVED_PENS => saved.push(pen.clone()),
            "Q" => *pen = saved.pop().unwrap_or_else(|| pen.clone()),
            "Tf" => {
                let font = name.and_then(|name| resources.fonts.get(name));
                pen.font = font.map_or(Ok(None), |font| self.font(font))?;
            }
            "Tj" | "TJ" => self.show(pen, operands)?,
            "'" | "\"" => {
                self.separate('\n');
                let string = operands.last().map_or(&[][..], std::slice::from_ref);
                self.show(pen, string)?;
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
            return self.add_content(content, outer, pen, depth);
        };
        let mut resources = Resources::default();
        self.add_resources(own, &mut resources)?;
        self.add_content(content, &resources, pen, depth)
    }

    fn font(&mut self, font: &'a Object) -> Result<Option<Rc<Font<'a>>>, Stop> {
        let (document, budget) = (self.document, self.budget);
        let Ok(font) = document.dereference(font).and_then(|it| it.1.as_dict()) else {
            return Ok(None);
        };
        let key = ptr::from_ref(font);
        if !self.fonts.contains_key(&key) {
            if self.fonts.len() >= CACHED_FONTS {
                self.fonts.clear();
            }
            let read = self.making_room(|| Font::read(font, document, budget))?;
            self.fonts.insert(key, Rc::new(read));
        }
        Ok(self.fonts.get(&key).cloned())
    }

    fn hold(&mut self, bytes: usize) -> Result<Budget, TooLarge> {
        let budget = self.budget;
        self.making_room(|| budget.part(bytes))
    }

    /// The cached fonts give way to what is needed now.
    fn making_room<T>(&mut self, take: impl Fn() -> Result<T, TooLarge>) -> Result<T, TooLarge> {
        take().or_else(|_| {
            self.fonts.clear();
            take()
        })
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
        match is_full || Instant::now() >= self.deadline {
            true => Err(Stop::Document),
            false => Ok(()),
        }
    }
}
