//! `tower-reply chunk`: show how a text would be sent.

use std::{
    fs::File,
    io::{self, BufWriter, ErrorKind, Read, Write},
    num::NonZeroUsize,
    path::PathBuf,
};

use tower_reply::{
    BoxError,
    chunker::{ChunkError, ChunkMode, ChunkOptions, Chunker, Piece, ReplyFilter, Segment},
    markup::Format,
};

const BLOCK_BYTES: usize = 64 * 1024;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Markdown to cut [default: standard input]
    file: Option<PathBuf>,
    /// Render for this platform, and count as it does [default: Markdown, in UTF-16 units]
    #[arg(long, value_name = "NAME")]
    channel: Option<Channel>,
    /// The greatest length of a message [default: the channel's, or 4096]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Cut as a stream, from N characters on and up to the limit
    #[arg(long, value_name = "N")]
    min: Option<usize>,
    /// What calls for a new message
    #[arg(long, default_value = "length")]
    mode: Mode,
    /// Feed N characters at a time, as a model would
    #[arg(long, value_name = "N")]
    token_size: Option<NonZeroUsize>,
    /// Keep reasoning tags and NO_REPLY, as in a text that no model wrote
    #[arg(long)]
    raw: bool,
    /// Print one {"text": …} a line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Channel {
    Telegram,
    Discord,
    Line,
    Whatsapp,
    Slack,
    Sms,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Mode {
    /// Only the length
    Length,
    /// Each paragraph too
    Newline,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("cannot read {0}")]
    Read(String, #[source] io::Error),
    #[error("{0} is not valid UTF-8, at byte {1}")]
    Encoding(String, u64),
    #[error("cannot write the messages")]
    Write(#[source] io::Error),
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let mut printer = Printer {
        chunker: args.chunker()?,
        filters: (!args.raw).then(ReplyFilter::default),
        out: BufWriter::with_capacity(BLOCK_BYTES, io::stdout().lock()),
        json: args.json,
        token_size: args.token_size,
        count: 0,
    };
    let result = match args.file.filter(|path| path.as_os_str() != "-") {
        None => printer.print_all(io::stdin().lock(), "standard input".into()),
        Some(path) => match (File::open(&path), path.display().to_string()) {
            (Ok(file), name) => printer.print_all(file, name),
            (Err(error), name) => Err(Failure::Read(name, error)),
        },
    };
    Ok(result?)
}

impl Args {
    fn chunker(&self) -> Result<Chunker, ChunkError> {
        let format = match self.channel {
            None => Format::markdown(),
            Some(Channel::Telegram) => Format::telegram(),
            Some(Channel::Discord) => Format::discord(),
            Some(Channel::Line) => Format::line(),
            Some(Channel::Whatsapp) => Format::whatsapp(),
            Some(Channel::Slack) => Format::slack(),
            Some(Channel::Sms) => Format::sms(),
        };
        let limit = self.limit.unwrap_or(format.limit());
        let format = format.with_limit(limit);
        let options = ChunkOptions::default().with_mode(match self.mode {
            Mode::Length => ChunkMode::Length,
            Mode::Newline => ChunkMode::Newline,
        });
        match self.min {
            Some(min) => Chunker::streaming(
                format,
                &options.with_min_chars(min).with_max_chars(usize::MAX),
            ),
            None => Chunker::whole(format, &options),
        }
    }
}

/// Gives the chunker only the text that `ChunkLayer` would send.
#[inline(always)]
fn pass(part: Segment<'_>, chunker: &mut Chunker) {
    match part {
        Segment::Text(text) => chunker.push(text),
        Segment::Retract => chunker.reset(),
        _ => {}
    }
}

struct Printer<W> {
    chunker: Chunker,
    filters: Option<ReplyFilter>,
    out: W,
    json: bool,
    token_size: Option<NonZeroUsize>,
    count: u64,
}

impl<W: Write> Printer<W> {
    fn print_all(&mut self, mut input: impl Read, name: String) -> Result<(), Failure> {
        let mut block = vec![0; BLOCK_BYTES];
        // The start of a character that the last read ended in, and the bytes before it.
        let (mut kept, mut offset) = (0, 0);
        loop {
            let filled = match input.read(&mut block[kept..]) {
                Ok(0) if kept > 0 => return Err(Failure::Encoding(name, offset)),
                Ok(0) => break,
                Ok(read) => kept + read,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(Failure::Read(name, error)),
            };
            let text = match whole_characters(&block[..filled]) {
                Ok(text) => text,
                Err(at) => return Err(Failure::Encoding(name, offset + at as u64)),
            };
            let unmarked = text.strip_prefix('\u{FEFF}').filter(|_| offset == 0);
            self.feed(unmarked.unwrap_or(text))
                .map_err(Failure::Write)?;
            let used = text.len();
            block.copy_within(used..filled, 0);
            (kept, offset) = (filled - used, offset + used as u64);
        }
        self.finish().map_err(Failure::Write)
    }

    fn feed(&mut self, mut text: &str) -> io::Result<()> {
        let size = self.token_size.map_or(usize::MAX, NonZeroUsize::get);
        let is_ascii = text.is_ascii();
        while !text.is_empty() {
            let end = match text.as_bytes().get(..size) {
                None => text.len(),
                Some(start) if is_ascii || start.is_ascii() => size,
                Some(_) => text
                    .char_indices()
                    .nth(size)
                    .map_or(text.len(), |(at, _)| at),
            };
            let token;
            (token, text) = text.split_at(end);
            match &mut self.filters {
                Some(filters) => filters.push(token, |part| pass(part, &mut self.chunker)),
                None => self.chunker.push(token),
            }
            while let Some(piece) = self.chunker.next_piece() {
                self.print(&piece)?;
            }
        }
        // The next read may have to wait for a model.
        self.out.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        if let Some(filters) = &mut self.filters {
            filters.finish(|part| pass(part, &mut self.chunker));
        }
        self.chunker.finish();
        while let Some(piece) = self.chunker.next_piece() {
            self.print(&piece)?;
        }
        self.out.flush()
    }

    fn print(&mut self, piece: &Piece) -> io::Result<()> {
        self.count += 1;
        if !self.json {
            return writeln!(self.out, "── message {} ──\n{}", self.count, piece.text());
        }
        self.out.write_all(b"{\"text\":")?;
        serde_json::to_writer(&mut self.out, piece.text())?;
        self.out.write_all(b"}\n")
    }
}

/// The text in `bytes` up to an unfinished character at their end, or where they are not UTF-8.
fn whole_characters(bytes: &[u8]) -> Result<&str, usize> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text),
        Err(error) if error.error_len().is_some() => Err(error.valid_up_to()),
        Err(error) => whole_characters(&bytes[..error.valid_up_to()]),
    }
}
