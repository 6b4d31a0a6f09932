//! Words what people said for the staff chat, so that it stays text there.
//!
//! All that a stranger chose goes in a block of code, where no platform finds markup, a mention or a
//! command. Each line of theirs starts with `>`, so none passes for a heading or another speaker
//! where a platform shows no blocks.

use std::sync::Arc;

use crate::{
    message::{
        Attachment, Inbound, Quote, QuoteKind, Sender, Trust,
        forged_header::{LINE_BREAKS, is_invisible},
    },
    util::fenced,
};

/// In UTF-16 units. With its heading a page is one message on every platform, so that no piece lacks
/// the heading or its relay record.
const PAGE: usize = 1_500;
/// Above what Telegram and WhatsApp let a person type in one message.
const MESSAGE: usize = 4_500;
/// Of an earlier message, or of one that is replied to.
const EXCERPT: usize = 400;
const NAME: usize = 64;
/// Of one message. The rest are only named.
pub(super) const MAX_FILES: usize = 10;

/// What is relayed of a message.
pub(super) struct Said {
    pub(super) id: Option<Arc<str>>,
    pub(super) sender: Sender,
    pub(super) is_guest: bool,
    pub(super) is_group: bool,
    pub(super) text: String,
    pub(super) files: Vec<Attachment>,
}

impl Said {
    pub(super) fn of(message: &Inbound) -> Self {
        let quotes = message.quotes().iter();
        let has_forward = quotes.clone().any(|it| it.kind == QuoteKind::Forward);
        let files = message.attachments().iter();
        let files = Vec::from_iter(
            files
                .filter(|it| has_forward || it.author().is_none())
                .cloned(),
        );

        let words_of = |kind| {
            let of_kind = quotes.clone().filter(move |quote| quote.kind == kind);
            of_kind.map(|quote| quote.text.trim_end_matches(Quote::FILES_ATTACHED).trim())
        };
        let replied =
            words_of(QuoteKind::Reply).map(|it| format!("↩ {}", one_line(it, EXCERPT / 4)));
        let mut lines = Vec::from_iter(replied);
        // A cut takes the forwards first, and the files' names last.
        lines.extend(files.iter().map(|file| {
            let name = one_line(file.name().unwrap_or_default(), NAME);
            format!("📎 {} {name}", file.kind())
        }));
        lines.push(cut(message.text(), MESSAGE));
        lines.extend(words_of(QuoteKind::Forward).map(|it| format!("↪ {}", cut(it, MESSAGE))));
        Self {
            id: message.delivery_id(),
            sender: message.sender().clone(),
            is_guest: message.trust() == Trust::Guest,
            is_group: message.is_group(),
            text: lines.join("\n"),
            files,
        }
    }
}

/// Builds the blocks of code for one or more messages of the staff chat.
#[derive(Default)]
pub(super) struct Pages {
    pages: Vec<String>,
    /// The length of the last.
    length: usize,
}

impl Pages {
    pub(super) fn push_message(&mut self, speaker: &str, text: &str) {
        self.push(speaker, text, MESSAGE);
    }

    pub(super) fn push_excerpt(&mut self, speaker: &str, text: &str) {
        self.push(speaker, text, EXCERPT);
    }

    fn push(&mut self, speaker: &str, text: &str, limit: usize) {
        let speaker = format!("{}:", one_line(speaker, 2 * NAME));
        let lines = text.split(LINE_BREAKS).map(shown);
        let lines = lines.filter(|line| !line.trim().is_empty());
        let quoted = Vec::from_iter(lines.map(|line| format!("> {}", line.trim_end())));
        let mut is_first = true;
        for mut line in cut(&quoted.join("\n"), limit).lines().map(str::to_owned) {
            loop {
                let fits = start(&line, PAGE - 3 * NAME).len();
                let rest = line.split_off(fits);
                self.push_line(&speaker, &line, std::mem::take(&mut is_first));
                if rest.is_empty() {
                    break;
                }
                line = format!("> {rest}");
            }
        }
    }

    /// Each page names its speaker again.
    fn push_line(&mut self, speaker: &str, line: &str, is_first: bool) {
        let with_speaker = format!("{speaker}\n{line}");
        let next = if is_first { &with_speaker } else { line };
        match self.pages.last_mut() {
            Some(page) if self.length + length(next) < PAGE => {
                self.length += 1 + length(next);
                page.extend(["\n", next]);
            }
            _ => {
                self.length = length(&with_speaker);
                self.pages.push(with_speaker);
            }
        }
    }

    /// The Markdown of each message: `first` heads the first, and `rest` the others. There is at
    /// least one.
    pub(super) fn finish(self, first: &str, rest: &str) -> Vec<String> {
        if self.pages.is_empty() {
            return vec![first.into()];
        }
        let headings = [first].into_iter().chain(std::iter::repeat(rest));
        let pages = headings.zip(&self.pages);
        Vec::from_iter(pages.map(|(heading, page)| format!("{heading}\n\n{}", fenced(page))))
    }
}

/// A name that can stand before a colon.
pub(super) fn name(name: &str) -> String {
    one_line(name, NAME).replace(is_invisible, "")
}

/// Without what could turn the text around it, or move a terminal's cursor.
fn shown(line: &str) -> String {
    let is_bidi = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    line.replace(|c: char| is_bidi(c) || (c.is_control() && c != '\t'), "")
}

fn one_line(text: &str, limit: usize) -> String {
    let text = cut(text, limit);
    shown(&Vec::from_iter(text.split_whitespace()).join(" "))
}

fn cut(text: &str, limit: usize) -> String {
    match start(text, limit) {
        start if start.len() < text.len() => format!("{start}…"),
        whole => whole.into(),
    }
}

/// The longest start of `text` that is within `limit`.
fn start(text: &str, limit: usize) -> &str {
    let mut length = 0;
    let past = text.char_indices().find(|(_, c)| {
        length += c.len_utf16();
        length > limit
    });
    past.map_or(text, |(at, _)| &text[..at])
}

fn length(text: &str) -> usize {
    text.encode_utf16().count()
}
