use crate::util::whitespace::{is_indented_code, skip_gap};

/// A text that starts with `/name`, `/name:` or `/name@bot`.
///
/// ```
/// use tower_reply::message::CommandLine;
///
/// let line = CommandLine::parse("@MyBot /Weather: Paris ", Some("mybot")).unwrap();
/// assert!(line.is("weather") && line.arguments() == "Paris");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommandLine<'a> {
    name: &'a str,
    for_another_bot: bool,
    rest: &'a str,
}

impl<'a> CommandLine<'a> {
    /// Reads the command that a message starts with, after any spaces and any mention of the bot
    /// `bot_name`. Indented code is no command.
    pub fn parse(text: &'a str, bot_name: Option<&str>) -> Option<Self> {
        let rest = strip_leading_mention(text, bot_name);
        if is_indented_code(text) || is_indented_code(skip_gap(rest)) {
            return None;
        }
        Self::at_start(rest.trim_start(), bot_name)
    }

    /// Reads the command at the very first byte of `text`. `/tmp/x` and `/a.txt` are none.
    pub fn at_start(text: &'a str, bot_name: Option<&str>) -> Option<Self> {
        let (name, mut rest) = split_word(text.strip_prefix('/')?)?;
        let mut for_another_bot = false;
        if let Some(addressed) = rest.strip_prefix('@') {
            let (addressee, after) = split_word(addressed)?;
            for_another_bot = bot_name.is_some_and(|own| !own.eq_ignore_ascii_case(addressee));
            rest = after;
        }
        let rest = match rest.strip_prefix(':') {
            Some(after) => after,
            None if rest.chars().next().is_none_or(char::is_whitespace) => rest,
            None => return None,
        };
        Some(Self {
            name,
            for_another_bot,
            rest,
        })
    }

    /// The name as typed, without the slash.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Whether the name is `name`, in any letter case.
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// Whether it names a bot other than this one. If the bot's own name is not known, any name is
    /// taken for it.
    pub fn is_for_another_bot(&self) -> bool {
        self.for_another_bot
    }

    /// What follows the name, trimmed.
    pub fn arguments(&self) -> &'a str {
        self.rest.trim()
    }

    /// What follows the name, byte for byte.
    pub fn rest(&self) -> &'a str {
        self.rest
    }
}

/// How a command must be typed in a chat, so that it reaches the bot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommandStyle {
    /// `/stop`.
    #[default]
    Plain,
    /// `@bot /stop`, where the platform keeps a leading slash for itself.
    AfterMention,
    /// `/stop@bot`, where a command that names no bot may not be delivered.
    Addressed,
}

impl CommandStyle {
    /// What to type for `command`: a name without its slash, and any arguments. It is plain if the
    /// bot's name is not known.
    pub fn write(self, command: &str, bot_name: Option<&str>) -> String {
        let (name, arguments) = command.split_at(command.find(' ').unwrap_or(command.len()));
        match (self, bot_name) {
            (Self::AfterMention, Some(bot)) => format!("@{bot} /{command}"),
            (Self::Addressed, Some(bot)) => format!("/{name}@{bot}{arguments}"),
            _ => format!("/{command}"),
        }
    }
}

fn split_word(text: &str) -> Option<(&str, &str)> {
    let length = text
        .bytes()
        .take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        .count();
    (length > 0).then(|| text.split_at(length))
}

/// `text` without a leading `@bot_name` and the comma or colon after it.
pub fn strip_leading_mention<'a>(text: &'a str, bot_name: Option<&str>) -> &'a str {
    let after_mention = || {
        let (own, mention) = (bot_name?, text.trim_start().strip_prefix('@')?);
        let (name, rest) = mention.split_at_checked(own.len())?;
        let rest = rest.strip_prefix([',', ':']).unwrap_or(rest);
        let ends_there = rest.chars().next().is_none_or(char::is_whitespace);
        (name.eq_ignore_ascii_case(own) && ends_there).then_some(rest)
    };
    after_mention().unwrap_or(text)
}
