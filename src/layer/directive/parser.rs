use std::{borrow::Cow, ops::Range};

use pulldown_cmark::{Event, Tag};

use super::{Models, models::read_by_form};
use crate::{
    message::{
        Argument, CommandLine, Directive, Elevated, ModelChoice, ShowReasoning, Think, Verbose,
        strip_leading_mention,
    },
    util::whitespace::{is_indented_code, skip_gap},
};

/// Finds directives in text. It takes time linear in the text, and does not check who may use them.
///
/// ```
/// use tower_reply::directive::Parser;
///
/// let parser = Parser::new();
/// let parsed = parser.parse("@MyBot /t low is /tmp/x safe? /v on", Some("mybot"));
/// assert_eq!(parsed.body(), "is /tmp/x safe?");
/// assert_eq!(parsed.directives().len(), 2);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Parser {
    models: Option<Models>,
}

/// A text, split into its directives and the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parsed<'a> {
    pub(super) body: Cow<'a, str>,
    pub(super) directives: Vec<Directive>,
    /// The text began with the bot's name or with a directive.
    pub(super) addresses_bot: bool,
}

impl Parsed<'_> {
    /// The text without its directives, and without a leading mention of the bot.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// The directives, in the order of the text.
    pub fn directives(&self) -> &[Directive] {
        &self.directives
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Start,
    Inline,
}

impl Parser {
    /// A parser that knows no models: `/model` takes any `provider/model`, at the start of a text
    /// only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits `/model` to these models, and lets it take their bare names and aliases.
    #[must_use]
    pub fn with_models(mut self, models: Models) -> Self {
        self.models = Some(models);
        self
    }

    /// Splits `text`. `bot_name` is what people address the bot by, without the `@`.
    pub fn parse<'a>(&self, text: &'a str, bot_name: Option<&str>) -> Parsed<'a> {
        let mut directives = Vec::new();
        let mut rest = strip_leading_mention(text, bot_name);
        while (rest.len() == text.len() || !is_indented_code(skip_gap(rest)))
            && let Some((directive, after)) =
                self.read(rest.trim_start(), bot_name, Position::Start)
        {
            directives.push(directive);
            rest = after;
        }
        let addresses_bot = rest.len() < text.len();
        if addresses_bot {
            rest = skip_gap(rest);
        }
        // A message of only a mention keeps it, or the model would get no text.
        if rest.is_empty() && directives.is_empty() {
            rest = text;
        }
        Parsed {
            body: self.remove_inline(rest, bot_name, &mut directives),
            directives,
            addresses_bot,
        }
    }

    fn remove_inline<'a>(
        &self,
        text: &'a str,
        bot_name: Option<&str>,
        directives: &mut Vec<Directive>,
    ) -> Cow<'a, str> {
        let runs = self.find_inline(text, bot_name, directives);
        if runs.is_empty() {
            return Cow::Borrowed(text);
        }
        let (mut body, mut copied) = (String::with_capacity(text.len()), 0);
        for run in runs {
            body.push_str(&text[copied..run.start]);
            copied = text.len() - close_gap(&mut body, &text[run.end..]).len();
        }
        body.push_str(&text[copied..]);
        Cow::Owned(body)
    }

    /// The byte ranges of the inline directives. Neighbours on one line share a range.
    fn find_inline(
        &self,
        text: &str,
        bot_name: Option<&str>,
        directives: &mut Vec<Directive>,
    ) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let mut code = None;
        for slash in memchr::memchr_iter(b'/', text.as_bytes()) {
            let is_taken = runs.last().is_some_and(|run| slash < run.end);
            if is_taken || !text[..slash].ends_with(char::is_whitespace) {
                continue;
            }
            let Some((directive, after)) = self.read(&text[slash..], bot_name, Position::Inline)
            else {
                continue;
            };
            let end = text.len() - after.len();
            if overlaps(code.get_or_insert_with(|| code_ranges(text)), slash..end) {
                continue;
            }
            directives.push(directive);
            match runs.last_mut() {
                Some(run) if text[run.end..slash].chars().all(is_blank) => run.end = end,
                _ => runs.push(slash..end),
            }
        }
        runs
    }

    /// The directive that `text` starts with, and what follows it.
    fn read<'a>(
        &self,
        text: &'a str,
        bot_name: Option<&str>,
        position: Position,
    ) -> Option<(Directive, &'a str)> {
        let command = CommandLine::at_start(text, bot_name)
            .filter(|command| !command.is_for_another_bot())?;
        let rest = command.rest();
        let is = |names: &[&str]| names.iter().any(|name| command.is(name));
        if is(&["think", "thinking", "t"]) {
            read_argument(rest, position, Think::from_word, Directive::Think)
        } else if is(&["verbose", "v"]) {
            read_argument(rest, position, Verbose::from_word, Directive::Verbose)
        } else if is(&["reasoning"]) {
            read_argument(
                rest,
                position,
                ShowReasoning::from_word,
                Directive::Reasoning,
            )
        } else if is(&["elevated"]) {
            read_argument(rest, position, Elevated::from_word, Directive::Elevated)
        } else if is(&["model"]) {
            read_argument(
                rest,
                position,
                |word| self.resolve_model(word, position),
                Directive::Model,
            )
        } else if is(&["status"]) && (position == Position::Start || rest.trim_start().is_empty()) {
            Some((Directive::Status, rest))
        } else {
            None
        }
    }

    fn resolve_model(&self, word: &str, position: Position) -> Option<ModelChoice> {
        let named = match &self.models {
            Some(models) => models.resolve(word),
            // Inline, `/model and/or` would be mistaken for a choice of model.
            None => read_by_form(word).filter(|_| position == Position::Start),
        };
        let resets = position == Position::Start && word.eq_ignore_ascii_case("default");
        named.or_else(|| resets.then(ModelChoice::reset))
    }
}

/// Reads the next word of the same line as a directive's value.
fn read_argument<T>(
    text: &str,
    position: Position,
    value_of: impl FnOnce(&str) -> Option<T>,
    directive: fn(Argument<T>) -> Directive,
) -> Option<(Directive, &str)> {
    let from_word = text.trim_start_matches(is_blank);
    // No value starts with a slash, so that is the next directive.
    let length = match from_word.starts_with('/') {
        true => 0,
        false => from_word
            .find(char::is_whitespace)
            .unwrap_or(from_word.len()),
    };
    let (word, after) = from_word.split_at(length);
    if word.is_empty() {
        return (position == Position::Start).then(|| (directive(Argument::Missing), text));
    }
    let argument = match value_of(word) {
        Some(value) => Argument::Value(value),
        None if position == Position::Inline => return None,
        None => Argument::Invalid(word.to_owned()),
    };
    Some((directive(argument), after))
}

/// Whitespace within a line.
fn is_blank(c: char) -> bool {
    c.is_whitespace() && c != '\n' && c != '\r'
}

/// Removes the space that a directive between `before` and `after` would leave behind.
fn close_gap<'a>(before: &mut String, after: &'a str) -> &'a str {
    if after.trim_start().is_empty() {
        before.truncate(before.trim_end().len());
        return "";
    }
    let line_so_far = before.trim_end_matches(is_blank);
    let next = after.trim_start_matches(is_blank);
    let starts_line = line_so_far.is_empty() || line_so_far.ends_with(['\n', '\r']);
    let next_line = next
        .strip_prefix("\r\n")
        .or_else(|| next.strip_prefix(['\n', '\r']));
    if starts_line && next_line.is_none() {
        return next;
    }
    before.truncate(line_so_far.len());
    next_line.filter(|_| starts_line).unwrap_or(after)
}

/// Where `text` has code spans and code blocks, in order.
fn code_ranges(text: &str) -> Vec<Range<usize>> {
    if memchr::memchr3(b'`', b'~', b'\t', text.as_bytes()).is_none() && !text.contains("    ") {
        return Vec::new();
    }
    let events = pulldown_cmark::Parser::new(text).into_offset_iter();
    let is_code =
        |event: &Event<'_>| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let mut ranges: Vec<_> = events
        .filter(|(event, _)| is_code(event))
        .map(|(_, range)| range)
        .collect();
    ranges.extend(loose_fences(text));
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let joins = later.start <= earlier.end;
        if joins {
            earlier.end = earlier.end.max(later.end);
        }
        joins
    });
    ranges
}

/// Chats also take three backticks in the middle of a line for a fence, which CommonMark does not.
fn loose_fences(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut markers = text.match_indices("```").map(|(start, _)| start);
    std::iter::from_fn(move || Some(markers.next()?..markers.next()? + 3))
}

fn overlaps(sorted: &[Range<usize>], span: Range<usize>) -> bool {
    let first_not_before = sorted.partition_point(|range| range.end <= span.start);
    sorted
        .get(first_not_before)
        .is_some_and(|range| range.start < span.end)
}
