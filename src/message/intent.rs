use super::{Directive, Inbound, Trust};

/// What a message asks of the layers that hold messages back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Intent {
    /// Ordinary talk, which may wait and be merged.
    Chat,
    /// A command or a directive: it keeps its place in line, and is never merged.
    Command,
    /// `/status`: it overtakes whatever waits or runs.
    Status,
    /// `/stop`: it cancels whatever waits or runs.
    Stop,
    /// `/new`: it stops the running turn, then keeps its place in line.
    Reset,
}

impl Intent {
    /// Whether the message waits for nothing that came before it.
    pub fn overtakes(self) -> bool {
        matches!(self, Self::Status | Self::Stop)
    }

    pub(super) fn of(message: &Inbound) -> Self {
        match message.command() {
            _ if !message.is_message() => Self::Command,
            Some(command) if command.is_for_another_bot() => Self::Command,
            Some(command) if command.is("stop") => Self::Stop,
            Some(command)
                if ["new", "reset", "clear"]
                    .iter()
                    .any(|name| command.is(name)) =>
            {
                // It will be refused, and so must not stop anyone's turn.
                let is_refused = message.is_group() && message.trust() == Trust::Guest;
                if is_refused {
                    Self::Command
                } else {
                    Self::Reset
                }
            }
            Some(command) if command.is("status") && command.arguments().is_empty() => Self::Status,
            Some(_) => Self::Command,
            None => match message.directives() {
                [] => Self::Chat,
                [Directive::Status] if message.text().is_empty() => Self::Status,
                _ => Self::Command,
            },
        }
    }
}

/// A text that starts with `/name`, `/name:` or `/name@bot`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommandLine<'a> {
    name: &'a str,
    for_another_bot: bool,
    rest: &'a str,
}

impl<'a> CommandLine<'a> {
    pub(crate) fn parse(text: &'a str, bot_name: Option<&str>) -> Option<Self> {
        let rest = strip_leading_mention(text, bot_name);
        if is_indented_code(text) || is_indented_code(skip_gap(rest)) {
            return None;
        }
        take_slash_word(rest.trim_start(), bot_name)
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
    pub(crate) fn rest(&self) -> &'a str {
        self.rest
    }
}

/// Reads the command that `text` starts with. `/tmp/x` and `/a.txt` are none.
pub(crate) fn take_slash_word<'a>(
    text: &'a str,
    bot_name: Option<&str>,
) -> Option<CommandLine<'a>> {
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
    Some(CommandLine {
        name,
        for_another_bot,
        rest,
    })
}

fn split_word(text: &str) -> Option<(&str, &str)> {
    let length = text
        .bytes()
        .take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        .count();
    (length > 0).then(|| text.split_at(length))
}

pub(crate) fn is_indented_code(line: &str) -> bool {
    line.starts_with("    ") || line.starts_with('\t')
}

/// Skips the space after a leading word, but not the indentation of a later line.
pub(crate) fn skip_gap(text: &str) -> &str {
    let content = text.trim_start();
    let gap = &text[..text.len() - content.len()];
    match gap.rfind(['\n', '\r']) {
        Some(line_break) if !content.is_empty() => &text[line_break + 1..],
        _ => content,
    }
}

/// `text` without a leading `@bot_name` and the comma or colon after it.
pub(crate) fn strip_leading_mention<'a>(text: &'a str, bot_name: Option<&str>) -> &'a str {
    let after_mention = || {
        let (own, mention) = (bot_name?, text.trim_start().strip_prefix('@')?);
        let (name, rest) = mention.split_at_checked(own.len())?;
        let rest = rest.strip_prefix([',', ':']).unwrap_or(rest);
        let ends_there = rest.chars().next().is_none_or(char::is_whitespace);
        (name.eq_ignore_ascii_case(own) && ends_there).then_some(rest)
    };
    after_mention().unwrap_or(text)
}
