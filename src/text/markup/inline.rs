//! Writing the text of one paragraph, heading or table cell.

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use super::{
    style::{Emphasis, Style},
    url,
};

#[derive(Debug)]
pub(super) struct Inline<'a> {
    style: &'a dyn Style,
    out: String,
    /// The emphases in force, outermost first, and whether each one wrote its mark.
    emphases: Vec<(Emphasis, bool)>,
    /// The emphasis that closed last, and where its mark ends in the output.
    closed: Option<(Emphasis, usize)>,
    links: Vec<Link>,
}

#[derive(Debug)]
struct Link {
    url: String,
    /// Where the link starts in the output.
    start: usize,
    /// The label without markup.
    label: String,
    /// What ends the label, if the platform makes this a link.
    close: Option<String>,
}

impl<'a> Inline<'a> {
    pub(super) fn new(style: &'a dyn Style) -> Self {
        Self {
            style,
            out: String::new(),
            emphases: Vec::new(),
            closed: None,
            links: Vec::new(),
        }
    }

    pub(super) fn take(&mut self) -> String {
        self.closed = None;
        std::mem::take(&mut self.out)
    }

    pub(super) fn event(&mut self, event: Event<'_>) {
        match event {
            Event::Text(text) if self.links.last().is_some_and(|link| link.label.is_empty()) => {
                self.text(text.trim_start());
            }
            Event::Text(text) => self.text(&text),
            Event::Code(code) if self.in_plain_label() => self.text(&code),
            Event::Code(code) => {
                self.note_label(&code);
                self.style.code(&mut self.out, &code);
            }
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
            ) => self.open_link(&dest_url, link_type),
            Event::End(TagEnd::Link | TagEnd::Image) => self.close_link(),
            _ => {}
        }
    }

    pub(super) fn open(&mut self, emphasis: Emphasis) {
        // Bold within bold would read as the end of it.
        let marked = !self.in_plain_label() && !self.emphases.contains(&(emphasis, true));
        let [open, close] = self.style.emphasis(emphasis);
        if marked && self.closed.take() == Some((emphasis, self.out.len())) {
            // Adjacent emphases of one kind are merged, or their marks would run together.
            self.out.truncate(self.out.len() - close.len());
        } else if marked {
            self.out.push_str(open);
        }
        self.emphases.push((emphasis, marked));
    }

    pub(super) fn close(&mut self) {
        if let Some((emphasis, true)) = self.emphases.pop() {
            self.out.push_str(self.style.emphasis(emphasis)[1]);
            self.closed = Some((emphasis, self.out.len()));
        }
    }

    fn text(&mut self, text: &str) {
        self.note_label(text);
        self.style.prose(&mut self.out, text);
    }

    fn note_label(&mut self, text: &str) {
        if let Some(link) = self.links.last_mut() {
            link.label.push_str(text);
        }
    }

    fn in_plain_label(&self) -> bool {
        !self.style.styles_labels() && self.links.iter().any(|link| link.close.is_some())
    }

    fn line_break(&mut self) {
        if !self.links.is_empty() {
            return self.event(Event::Text(" ".into()));
        }
        if self.style.emphasis_spans_lines() {
            return self.out.push('\n');
        }
        let marked = self.emphases.iter().filter(|(_, marked)| *marked);
        let marks = marked.map(|&(emphasis, _)| self.style.emphasis(emphasis));
        self.out.extend(marks.clone().rev().map(|[_, close]| close));
        self.out.push('\n');
        self.out.extend(marks.map(|[open, _]| open));
    }

    fn open_link(&mut self, url: &str, kind: LinkType) {
        let start = self.out.len();
        self.closed = None;
        // Any other scheme may have an effect: `tg://user` is a mention.
        let labelled = kind == LinkType::Inline && self.links.is_empty() && url::is_web(url);
        let marks = labelled.then(|| self.style.link(url)).flatten();
        let close = marks.map(|[open, close]| {
            self.out.push_str(&open);
            close
        });
        self.links.push(Link {
            url: url.to_owned(),
            start,
            label: String::new(),
            close,
        });
    }

    fn close_link(&mut self) {
        let Some(link) = self.links.pop() else { return };
        let label = link.label.trim();
        if label.is_empty() || label == link.url.trim() {
            self.out.truncate(link.start);
            self.closed = None;
            return self.text(&link.url);
        }
        self.note_label(label);
        match link.close {
            Some(close) => self.out.push_str(&close),
            None if link.url.is_empty() || link.url.strip_prefix("mailto:") == Some(label) => {}
            None => self.text(&format!(" ({})", link.url)),
        }
    }
}
