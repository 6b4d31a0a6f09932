//! Running a chunker the ways that a user would.

use tower_reply::{
    chunker::{Break, ChunkMode, ChunkOptions, Chunker, Piece},
    markup::Format,
};
use unicode_segmentation::UnicodeSegmentation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channel {
    Markdown,
    Telegram,
    Discord,
    Line,
    WhatsApp,
    Slack,
    Sms,
}

impl Channel {
    pub const ALL: [Self; 7] = [
        Self::Markdown,
        Self::Telegram,
        Self::Discord,
        Self::Line,
        Self::WhatsApp,
        Self::Slack,
        Self::Sms,
    ];

    pub fn format(self) -> Format {
        match self {
            Self::Markdown => Format::markdown(),
            Self::Telegram => Format::telegram(),
            Self::Discord => Format::discord(),
            Self::Line => Format::line(),
            Self::WhatsApp => Format::whatsapp(),
            Self::Slack => Format::slack(),
            Self::Sms => Format::sms(),
        }
    }

    /// How much of a message `text` takes in code, escapes included.
    pub fn width(self, text: &str) -> usize {
        let escapes = |marks: &[char], more: usize| text.matches(marks).count() * more;
        length(self, text)
            + match self {
                Self::Slack => escapes(&['&'], 4) + escapes(&['<', '>'], 3),
                _ => 0,
            }
    }

    pub fn widest(self, text: &str) -> usize {
        let clusters = text.graphemes(true).filter(|&cluster| cluster != "\r\n");
        clusters.map(|it| self.width(it)).max().unwrap_or(0)
    }

    /// What a fence adds to the code in it.
    pub fn fence(self) -> usize {
        match self {
            Self::Telegram | Self::Line | Self::Sms => 0,
            _ => "```\n\n```".len(),
        }
    }

    /// The least that a block adds to one line of code.
    pub fn block(self) -> usize {
        match self {
            Self::Markdown => "    ".len(),
            _ => self.fence(),
        }
    }

    /// The least that keeps a cluster of `code` code.
    pub fn span(self, code: &str) -> usize {
        self.block().min(if code.contains('`') { 8 } else { 2 })
    }
}

/// The length of what the platform shows or counts, in its own unit.
pub fn length(channel: Channel, text: &str) -> usize {
    let utf16 = text.encode_utf16().count();
    let in_gsm = |c: char| {
        matches!(c, '\n' | '\r' | '\x0c' | ' '..='_' | 'a'..='~')
            || "€¡£¤¥§¿ÄÅÆÇÉÑÖØÜßàäåæèéìñòöøùüΓΔΘΛΞΠΣΦΨΩ".contains(c)
    };
    match channel {
        Channel::Discord => text.chars().count(),
        Channel::Sms if text.chars().all(in_gsm) => {
            utf16 + text.matches(|c| "[\\]^{|}~€\x0c".contains(c)).count()
        }
        Channel::Sms => (utf16 * 160).div_ceil(70),
        _ => utf16,
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub channel: Channel,
    pub limit: usize,
    /// Streams from this minimum on.
    pub min: Option<usize>,
    pub mode: ChunkMode,
    pub preference: Break,
    pub markdown: bool,
}

impl Setup {
    pub fn whole(limit: usize) -> Self {
        Self {
            channel: Channel::Markdown,
            limit,
            min: None,
            mode: ChunkMode::Length,
            preference: Break::Paragraph,
            markdown: true,
        }
    }

    pub fn streaming(min: usize, limit: usize) -> Self {
        Self {
            min: Some(min),
            ..Self::whole(limit)
        }
    }

    /// Any combination of options, picked by the bits of `choice`.
    pub fn varied(channel: Channel, limit: usize, choice: u8) -> Self {
        let choice = usize::from(choice);
        Self {
            channel,
            limit,
            min: [None, Some(0), Some(limit / 3), Some(limit * 2 / 3)][choice % 4],
            mode: if choice / 4 % 4 == 3 {
                ChunkMode::Newline
            } else {
                ChunkMode::Length
            },
            preference: [Break::Paragraph, Break::Newline, Break::Sentence][choice / 16 % 3],
            markdown: true,
        }
    }

    pub fn chunker(&self) -> Chunker {
        let format = self.channel.format().with_limit(self.limit);
        let options = ChunkOptions::default()
            .with_mode(self.mode)
            .with_break_preference(self.preference)
            .with_markdown(self.markdown);
        match self.min {
            Some(min) => Chunker::streaming(
                format,
                &options.with_min_chars(min).with_max_chars(usize::MAX),
            ),
            None => Chunker::whole(format, &options),
        }
        .unwrap()
    }

    /// Cuts `text`, fed `size` characters at a time.
    pub fn cut_by(&self, text: &str, size: usize) -> Vec<Piece> {
        let mut chunker = self.chunker();
        let mut pieces = Vec::new();
        for delta in deltas(text, size) {
            chunker.push(delta);
            pieces.extend(drain(&mut chunker));
        }
        chunker.finish();
        pieces.extend(drain(&mut chunker));
        pieces
    }

    pub fn cut(&self, text: &str) -> Vec<Piece> {
        self.cut_by(text, usize::MAX)
    }
}

pub fn drain(chunker: &mut Chunker) -> Vec<Piece> {
    std::iter::from_fn(|| chunker.next_piece()).collect()
}

pub fn deltas(mut text: &str, size: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text
            .char_indices()
            .nth(size)
            .map_or(text.len(), |(at, _)| at);
        let delta;
        (delta, text) = text.split_at(end);
        (!delta.is_empty()).then_some(delta)
    })
}
