//! Writing the text of one paragraph, heading or table cell.

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use super::{
    style::{Emphasis, Style},
    url,
    word_marks::WordMarks,
};

#[derive(Debug)]
pub(super) struct Inline<'a> {
    style: &'a dyn Style,
    out: String,
    /// For each open emphasis, outermost first, whether it is among the `marked`.
    emphases: Vec<bool>,
    /// The open emphases that have marks, and where each starts in the output.
    marked: Vec<(Emphasis, usize)>,
    /// The emphasis that closed last, and where it ends in the output.
    closed: Option<(Emphasis, usize)>,
    /// Where marks depend on their neighbours, they are placed once the line is complete.
    word_marks: Option<WordMarks>,
    links: Vec<Link>,
    /// The labels of the open links, without markup.
    label: String,
}

#[derive(Debug)]
struct Link {
    url: String,
    /// Where the link starts in the output.
    start: usize,
    /// Where its label starts in [`Inline::label`].
    label_start: usize,
    /// What stands around the label, if the platform makes this a link.
    marks: Option<[String; 2]>,
    /// Whether the label has text that is not code.
    has_prose: bool,
}

impl<'a> Inline<'a> {
    pub(super) fn new(style: &'a dyn Style) -> Self {
        Self {
            style,
            out: String::new(),
            emphases: Vec::new(),
            marked: Vec::new(),
            closed: None,
            word_marks: style.marks_whole_words().then(WordMarks::default),
            links: Vec::new(),
            label: String::new(),
        }
    }

    pub(super) fn take(&mut self) -> String {
        self.end_line();
        let text = std::mem::take(&mut self.out);
        self.start_line();
        text
    }

    pub(super) fn event(&mut self, event: &Event<'_>) {
        match event {
            Event::Text(text) if self.is_label_empty() => self.text(text.trim_start()),
            Event::Text(text) => self.text(text),
            Event::Code(code) if self.in_plain_label() => self.text(code),
            Event::Code(code) => self.code(code),
            Event::SoftBreak | Event::HardBreak => self.line_break(),
            Event::Start(Tag::Strong) => self.open(Emphasis::Bold),
            Event::Start(Tag::Emphasis) => self.open(Emphasis::Italic),
            Event::Start(Tag::Strikethrough) => self.open(Emphasis::Strike),
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough) => self.close(),
            Event::Start(
                Tag::Link {
                    link_type,
                    dest_url,
                    ..
                }
                | Tag::Image {
                    link_type,
                    dest_url,
                    ..
                },
            ) => self.open_link(dest_url, *link_type),
            Event::End(TagEnd::Link | TagEnd::Image) => self.close_link(),
            _ => {}
        }
    }

    pub(super) fn open(&mut self, emphasis: Emphasis) {
        // Bold within bold would read as the end of it.
        let is_marked = !self.in_plain_label() && self.marked.iter().all(|it| it.0 != emphasis);
        self.emphases.push(is_marked);
        if !is_marked {
            return;
        }
        // Adjacent emphases of one kind are merged, or their marks would run together.
        let mut start = self.out.len();
        let goes_on = self.closed.take() == Some((emphasis, start));
        let [open, close] = self.style.emphasis(emphasis);
        match &mut self.word_marks {
            Some(word_marks) if goes_on => start = word_marks.reopen().unwrap_or(start),
            Some(_) => {}
            None if goes_on => self.out.truncate(start - close.len()),
            None => self.out.push_str(open),
        }
        self.marked.push((emphasis, start));
    }

    pub(super) fn close(&mut self) {
        if self.emphases.pop() == Some(true)
            && let Some((emphasis, start)) = self.marked.pop()
        {
            match &mut self.word_marks {
                Some(word_marks) => word_marks.add_emphasis(emphasis, start..self.out.len()),
                None => self.out.push_str(self.style.emphasis(emphasis)[1]),
            }
            self.closed = Some((emphasis, self.out.len()));
        }
    }

    pub(super) fn text(&mut self, text: &str) {
        if let Some(link) = self.links.first_mut() {
            link.has_prose |= !text.trim().is_empty();
            self.label.push_str(text);
        }
        let (start, is_prose) = (self.out.len(), !self.in_link());
        if self.marked.iter().any(|it| it.0 == Emphasis::Italic) {
            self.style.italic_prose(&mut self.out, text);
        } else {
            self.style.prose(&mut self.out, text);
        }
        if let Some(word_marks) = self.word_marks.as_mut().filter(|_| is_prose) {
            word_marks.add_prose(start..self.out.len());
        }
    }

    fn code(&mut self, code: &str) {
        if !self.links.is_empty() {
            self.label.push_str(code);
        }
        let start = self.out.len();
        self.style.code(&mut self.out, code);
        if let Some(word_marks) = &mut self.word_marks {
            word_marks.add_code(start..self.out.len());
        }
    }

    pub(super) fn is_outside_spans(&self) -> bool {
        self.emphases.is_empty() && self.links.is_empty()
    }

    fn is_label_empty(&self) -> bool {
        (self.links.last()).is_some_and(|link| link.label_start == self.label.len())
    }

    /// Whether this is in a link that the platform makes. Only the outermost can be one.
    fn in_link(&self) -> bool {
        self.links.first().is_some_and(|link| link.marks.is_some())
    }

    fn in_plain_label(&self) -> bool {
        self.in_link() && !self.style.styles_labels()
    }

    fn line_break(&mut self) {
        if !self.links.is_empty() {
            return self.event(&Event::Text(" ".into()));
        }
        self.end_line();
        self.out.push('\n');
        self.start_line();
    }

    fn start_line(&mut self) {
        self.closed = None;
        if let Some(word_marks) = &mut self.word_marks {
            word_marks.start_line(self.out.len());
            for (_, start) in &mut self.marked {
                *start = self.out.len();
            }
        }
    }

    fn end_line(&mut self) {
        if let Some(word_marks) = &mut self.word_marks {
            for &(emphasis, start) in self.marked.iter().rev() {
                word_marks.add_emphasis(emphasis, start..self.out.len());
            }
            word_marks.place(&mut self.out, self.style);
        }
    }

    fn open_link(&mut self, url: &str, kind: LinkType) {
        let start = self.out.len();
        self.closed = None;
        let has_label = !matches!(kind, LinkType::Autolink | LinkType::Email);
        // Any other scheme may have an effect: `tg://user` is a mention.
        let labelled = has_label && self.links.is_empty() && url::is_web(url);
        let marks = labelled.then(|| self.style.link(url)).flatten();
        if let Some([open, _]) = &marks {
            self.out.push_str(open);
        }
        self.links.push(Link {
            url: url.to_owned(),
            start,
            label_start: self.label.len(),
            marks,
            has_prose: false,
        });
    }

    fn close_link(&mut self) {
        let Some(link) = self.links.pop() else { return };
        self.closed = None;
        let label = self.label[link.label_start..].trim();
        let is_address = label.is_empty() || label == link.url.trim();
        let says_it_all = link.url.is_empty() || link.url.strip_prefix("mailto:") == Some(label);
        if is_address || self.links.is_empty() {
            self.label.truncate(link.label_start);
        }
        if is_address {
            self.out.truncate(link.start);
            if let Some(word_marks) = &mut self.word_marks {
                word_marks.truncate(link.start);
            }
            return self.text(&link.url);
        }
        if let Some([open, close]) = link.marks {
            if link.has_prose || self.style.links_code() {
                return self.out.push_str(&close);
            }
            self.out.drain(link.start..link.start + open.len());
            if let Some(word_marks) = &mut self.word_marks {
                word_marks.truncate(link.start);
            }
        }
        if !says_it_all {
            self.text(&format!(" ({})", link.url));
        }
    }
}
