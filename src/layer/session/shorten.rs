//! Shortens the files of a message that does not fit the model's context.

use super::{envelope::Envelope, question::is_pdf};
use crate::{
    message::{Attachment, Inbound, MediaSource, Message},
    util::prefix,
};

/// This takes 400 KB of text down to 3 KB.
const MOST_HALVINGS: u32 = 7;
/// A shorter text is not why a prompt overflows.
const LEAST_TO_HALVE: usize = 1_000;

const CUT: &str = "[Not shown to you: the rest of a file (too long for your context). \
    Its text stops early.]";
const SCAN_LEFT_OUT: &str = "[Not shown to you: a PDF (too long for your context)]";

/// Words a message again with less of its files. What the sender typed is never cut.
pub(super) struct Shortener<'a> {
    envelope: &'a Envelope,
    header: &'a str,
    message: &'a mut Inbound,
    halvings: u32,
    omits_scans: bool,
}

impl<'a> Shortener<'a> {
    pub(super) fn new(envelope: &'a Envelope, header: &'a str, message: &'a mut Inbound) -> Self {
        Self {
            envelope,
            header,
            message,
            halvings: 0,
            omits_scans: false,
        }
    }

    /// Whether the files' text is more than half of a prompt of this many bytes.
    pub(super) fn is_most_of(&self, prompt_bytes: u64) -> bool {
        let room = self.room();
        let kept: usize = self.lengths().map(|length| length.min(room)).sum();
        kept as u64 > prompt_bytes / 2
    }

    /// The question with half the room for each file, so that a short one beside a long one stays
    /// whole. `None` if that is of no more use.
    pub(super) fn halve(&mut self) -> Option<Message> {
        (self.halvings < MOST_HALVINGS && self.room() >= LEAST_TO_HALVE).then(|| {
            self.halvings += 1;
            self.question()
        })
    }

    /// The question without the PDFs that have no text to cut. `None` if it has none.
    pub(super) fn omit_scans(&mut self) -> Option<Message> {
        (!self.omits_scans && self.message.attachments().iter().any(is_scan)).then(|| {
            self.omits_scans = true;
            self.question()
        })
    }

    fn lengths(&self) -> impl Iterator<Item = usize> {
        let files = self.message.attachments().iter();
        files.filter_map(Attachment::text).map(str::len)
    }

    /// For the text of one file, in bytes.
    fn room(&self) -> usize {
        self.lengths().max().unwrap_or(0) >> self.halvings
    }

    /// It leaves the message as it was.
    fn question(&mut self) -> Message {
        let room = self.room();
        let message = &mut *self.message;
        let (whole_files, typed) = (message.attachments().to_vec(), message.text().len());
        for file in message.attachments_mut() {
            let shorter = match file.text() {
                Some(text) if text.len() > room => file.clone().with_text(start_of(text, room)),
                None if self.omits_scans && is_scan(file) => file.clone(),
                _ => continue,
            };
            // A model that takes PDFs would still get the whole file from its bytes.
            *file = shorter.with_source(MediaSource::Platform(String::new()));
        }
        let text = message.text_mut();
        for (applies, line) in [(self.halvings > 0, CUT), (self.omits_scans, SCAN_LEFT_OUT)] {
            if applies {
                let gap = if text.is_empty() { "" } else { "\n" };
                text.extend([gap, line]);
            }
        }
        let question = self.envelope.wrap(self.header, message);
        message.text_mut().truncate(typed);
        *message.attachments_mut() = whole_files;
        question
    }
}

fn is_scan(file: &Attachment) -> bool {
    is_pdf(file) && file.text().is_none()
}

/// It ends with a whole line where that costs little, since half a number reads as another number.
fn start_of(text: &str, room: usize) -> &str {
    let start = prefix(text, room);
    let line_end = start.rfind('\n').filter(|end| *end > room / 2);
    line_end.map_or(start, |end| &start[..end])
}
