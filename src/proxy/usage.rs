//! Reads what a call used from its response as that passes, and estimates what is not reported.
//!
//! It follows only the strings and brackets of the JSON, so its memory is the same for an event or an
//! answer of any size.

use memchr::{memchr_iter, memchr3};
use serde::Deserialize;

use super::{mask::holds_error, route::Api};
use crate::message::Usage;

const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_FILE: usize = 1_500;
/// A `usage` object that is longer is not read.
const MAX_REPORT: usize = 8 << 10;
/// No field of interest has a longer name.
const LONGEST_NAME: usize = 20;

/// The tokens of a request, by its size. A picture or another file in base64 counts as a fixed number.
pub(super) fn estimate_input(body: &[u8]) -> u64 {
    const BLOCK: usize = 4096;
    let (mut bytes, mut was_file) = (0, false);
    for block in body.chunks(BLOCK) {
        let is_file = block.len() == BLOCK && looks_encoded(block);
        bytes += match (is_file, was_file) {
            (true, true) => 0,
            (true, false) => TOKENS_PER_FILE * BYTES_PER_TOKEN,
            (false, _) => block.len(),
        };
        was_file = is_file;
    }
    tokens(bytes)
}

/// Text has spaces, other scripts or escapes. Some encoders escape the slashes of base64.
fn looks_encoded(block: &[u8]) -> bool {
    memchr3(b' ', b'"', b',', block).is_none()
        && memchr_iter(b'\\', block).all(|at| matches!(block.get(at + 1), Some(b'/') | None))
        && block.is_ascii()
}

fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// A `usage` object of any of the three APIs.
#[derive(Deserialize)]
struct Report {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

/// What the value that comes next is.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    Usage,
    /// Something that the model wrote.
    Output,
    Other,
}

pub(super) struct UsageReader {
    api: Api,
    /// Whether the body is events, once its first byte has shown that.
    is_stream: Option<bool>,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    at_line_start: bool,
    /// The start of the latest string, and its whole length.
    string: ([u8; LONGEST_NAME], usize),
    field: Field,
    /// The depth of the `usage` object that is being copied to `report`.
    report_depth: Option<usize>,
    report: Vec<u8>,
    /// The latest counts, as the API gives them.
    reported: Usage,
    /// Whether the event or answer that is being read has reported its output.
    has_counted: bool,
    /// The bytes of output that no report covers.
    uncounted: usize,
    has_error: bool,
}

impl UsageReader {
    pub(super) fn new(api: Api) -> Self {
        Self {
            api,
            is_stream: None,
            depth: 0,
            in_string: false,
            is_escaped: false,
            at_line_start: true,
            string: ([0; LONGEST_NAME], 0),
            field: Field::Other,
            report_depth: None,
            report: Vec::new(),
            reported: Usage::default(),
            has_counted: false,
            uncounted: 0,
            has_error: false,
        }
    }

    pub(super) fn read(&mut self, bytes: &[u8]) {
        if self.is_stream.is_none() {
            let first = bytes.iter().find(|byte| byte.is_ascii_graphic());
            self.is_stream = first.map(|byte| !matches!(byte, b'{' | b'['));
        }
        let (mut at, mut report_from) = (0, 0);
        while let Some(&byte) = bytes.get(at) {
            if self.in_string {
                at += self.read_string(&bytes[at..]);
                continue;
            }
            at += 1;
            let is_blank_line = byte == b'\n' && self.at_line_start;
            self.at_line_start = byte == b'\n' || (byte == b'\r' && self.at_line_start);
            match byte {
                b'{' => {
                    // In a stream it may be in the event's `message` or `response`.
                    let deepest = if self.is_stream == Some(true) { 2 } else { 1 };
                    if self.field == Field::Usage && self.depth <= deepest {
                        (self.report_depth, report_from) = (Some(self.depth), at - 1);
                        self.report.clear();
                    }
                    self.open();
                }
                _ if self.depth == 0 => {}
                b'[' => self.open(),
                b'}' | b']' => {
                    self.depth -= 1;
                    if self.report_depth == Some(self.depth) {
                        self.copy_report(&bytes[report_from..at]);
                        self.read_report();
                    }
                    if self.depth == 0 {
                        self.end_value();
                    }
                }
                b'"' => (self.in_string, self.string.1) = (true, 0),
                b':' => self.field = self.named_field(),
                b',' => self.field = Field::Other,
                _ if is_blank_line && self.is_stream == Some(true) => self.end_value(),
                _ => {}
            }
        }
        if self.report_depth.is_some() {
            self.copy_report(&bytes[report_from..]);
        }
        if self.uncounted == 0 && self.reported == Usage::default() {
            self.has_error |= holds_error(bytes);
        }
    }

    fn open(&mut self) {
        self.depth += 1;
        self.field = Field::Other;
    }

    /// Reads on in a string, and gives the number of bytes that it took.
    fn read_string(&mut self, bytes: &[u8]) -> usize {
        let escaped = usize::from(self.is_escaped);
        let end = memchr3(b'"', b'\\', b'\n', &bytes[escaped..]).map(|at| at + escaped);
        let text = &bytes[..end.unwrap_or(bytes.len())];
        let (start, length) = &mut self.string;
        if let Some(room) = start.get_mut(*length..length.saturating_add(text.len())) {
            room.copy_from_slice(text);
        }
        *length = length.saturating_add(text.len());
        if self.field == Field::Output {
            self.uncounted = self.uncounted.saturating_add(text.len());
        }
        let mark = end.map(|at| bytes[at]);
        self.is_escaped = mark == Some(b'\\');
        // No string holds a line break, so one that is cut off ends there.
        self.in_string = !matches!(mark, Some(b'"' | b'\n'));
        self.at_line_start = mark == Some(b'\n');
        end.map_or(bytes.len(), |at| at + 1)
    }

    fn named_field(&self) -> Field {
        // Its later events repeat all that the deltas said.
        let has_only_deltas = self.api == Api::Responses && self.is_stream == Some(true);
        match self.string.0.get(..self.string.1).unwrap_or_default() {
            b"usage" => Field::Usage,
            b"delta" => Field::Output,
            _ if has_only_deltas => Field::Other,
            b"arguments" | b"content" | b"partial_json" | b"reasoning" | b"reasoning_content"
            | b"refusal" | b"text" | b"thinking" => Field::Output,
            _ => Field::Other,
        }
    }

    fn copy_report(&mut self, bytes: &[u8]) {
        let room = MAX_REPORT - self.report.len();
        self.report
            .extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    /// Counts are cumulative, and an event may give only some. Servers write zero for unknown.
    fn read_report(&mut self) {
        self.report_depth = None;
        let Ok(report) = serde_json::from_slice::<Report>(&self.report) else {
            return;
        };
        let input = report.prompt_tokens_details.or(report.input_tokens_details);
        let output = report
            .completion_tokens_details
            .or(report.output_tokens_details);
        let (input, output) = (input.unwrap_or_default(), output.unwrap_or_default());
        let written = report.completion_tokens.or(report.output_tokens);
        self.has_counted |= written > Some(0);
        let own = &mut self.reported;
        for (count, new) in [
            (
                &mut own.input_tokens,
                report.prompt_tokens.or(report.input_tokens),
            ),
            (&mut own.output_tokens, written),
            (
                &mut own.cached_tokens,
                report.cache_read_input_tokens.or(input.cached_tokens),
            ),
            (
                &mut own.cache_write_tokens,
                report
                    .cache_creation_input_tokens
                    .or(input.cache_write_tokens),
            ),
            (&mut own.reasoning_tokens, output.reasoning_tokens),
        ] {
            *count = new.filter(|&new| new > 0).unwrap_or(*count);
        }
    }

    /// An event or the answer has ended.
    fn end_value(&mut self) {
        if self.has_counted {
            self.uncounted = 0;
        }
        (self.depth, self.field) = (0, Field::Other);
        (self.report_depth, self.has_counted) = (None, false);
    }

    /// What has been used so far. `input` is the estimate for a request that the provider took on.
    pub(super) fn usage(&self, input: Option<u64>) -> Option<Usage> {
        let mut usage = self.reported;
        if self.api == Api::Messages {
            // Its count leaves out the cache's part.
            let cache = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
            usage.input_tokens = usage.input_tokens.saturating_add(cache);
        }
        // Providers do not charge for an error that comes before any output.
        if let Some(input) = input.filter(|_| !self.has_error || self.uncounted > 0) {
            let uncounted = if self.has_counted { 0 } else { self.uncounted };
            usage.is_estimate = usage.input_tokens == 0 || uncounted > 0;
            usage.output_tokens = usage.output_tokens.saturating_add(tokens(uncounted));
            if usage.input_tokens == 0 {
                usage.input_tokens = input;
            }
        }
        (usage != Usage::default()).then_some(usage)
    }
}
