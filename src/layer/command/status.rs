use std::{fmt, sync::Arc, time::Duration};

use super::lines as line;
use crate::{
    message::{
        Address, Answerer, CredentialKind, Line, LineValues, Lines, ModelRef, Think, Verbose,
    },
    turn::SessionReport,
    util::Rounded,
};

/// The answer to `/status`, as plain text. What it is not told, it leaves out.
///
/// ```
/// use tower_reply::{command::Status, message::ModelRef};
///
/// let status = Status::new().with_model(ModelRef::new("main", "m")).with_tokens(12_500, 2_100).with_cost(0.042);
/// let text = status.to_string();
/// assert_eq!(text.lines().skip(1).collect::<Vec<_>>(), ["Model: main/m", "Tokens: 12.5K in / 2.1K out · $0.042"]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Status {
    model: Option<ModelRef>,
    profile: Option<(Arc<str>, CredentialKind)>,
    fallback: Option<ModelRef>,
    tokens: Option<(u64, u64)>,
    cache: Option<(u64, u64)>,
    cost: Option<f64>,
    context_tokens: Option<u64>,
    context_size: Option<u64>,
    compactions: Option<u32>,
    session: Option<String>,
    updated: Option<Duration>,
    think: Option<Think>,
    verbose: Option<Verbose>,
    queue: Option<(String, usize)>,
    cooling: Vec<String>,
    more: Vec<String>,
    emoji: bool,
}

impl Status {
    /// A status with only the version in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// The settings and figures of the session of `chat`.
    pub fn of_session(chat: &Address, is_group: bool, report: &SessionReport) -> Self {
        let kind = if is_group { "group" } else { "user" };
        let mut name = format!("{}:{kind}:{}", chat.channel(), chat.chat());
        name.extend(chat.thread().map(|thread| format!(":{thread}")));
        let chosen = report.settings.model.as_ref().map(|choice| choice.model());
        // The last turn's model is out of date once another has been chosen.
        let wanted = |last: &Answerer| last.fallback_from.as_ref().unwrap_or(&last.model).clone();
        let last = report.last_answerer.as_ref();
        let last = last.filter(|last| chosen.is_none_or(|chosen| *chosen == wanted(last)));
        let fallback = last.filter(|last| last.fallback_from.is_some());
        let profile = last.and_then(|last| last.profile.as_ref());
        let profile = profile.filter(|_| fallback.is_none());
        Self {
            model: chosen.cloned().or(last.map(wanted)),
            profile: profile.cloned(),
            fallback: fallback.map(|last| last.model.clone()),
            tokens: report.totals.tokens,
            cache: Some(report.totals.cache).filter(|tokens| *tokens != (0, 0)),
            cost: report.totals.cost,
            context_tokens: report.context_tokens,
            context_size: last.and_then(|last| last.context_size),
            compactions: Some(report.compactions),
            session: Some(name),
            updated: report.idle_for,
            think: report.settings.think,
            verbose: Some(report.settings.verbose.unwrap_or_default()),
            ..Self::default()
        }
    }

    /// Without what would tell a stranger about the model, the keys or the cost.
    pub fn for_guest(self) -> Self {
        Self {
            think: self.think,
            verbose: self.verbose,
            queue: self.queue,
            emoji: self.emoji,
            ..Self::default()
        }
    }

    /// The model in it, if any.
    pub fn model(&self) -> Option<&ModelRef> {
        self.model.as_ref()
    }

    /// Sets the model.
    pub fn with_model(mut self, model: ModelRef) -> Self {
        self.model = Some(model);
        self
    }

    /// Sets the session's total tokens.
    pub fn with_tokens(mut self, input: u64, output: u64) -> Self {
        self.tokens = Some((input, output));
        self
    }

    /// Sets the session's total cost, in dollars.
    pub fn with_cost(mut self, dollars: f64) -> Self {
        self.cost = Some(dollars);
        self
    }

    /// Sets the size of the last turn, and the model's context size if that is known.
    pub fn with_context(mut self, tokens: u64, size: Option<u64>) -> Self {
        (self.context_tokens, self.context_size) = (Some(tokens), size);
        self
    }

    /// Sets the queue's mode, and how many messages wait in this chat.
    pub fn with_queue(mut self, mode: impl fmt::Display, depth: usize) -> Self {
        self.queue = Some((mode.to_string(), depth));
        self
    }

    /// Adds a profile that is out of use, for a known time or until further notice.
    pub fn with_cooling(
        mut self,
        profile: impl fmt::Display,
        reason: impl fmt::Display,
        left: Option<Duration>,
    ) -> Self {
        let left = left
            .map(|left| format!(", {} left", Rounded(left.max(Duration::from_secs(1)))))
            .unwrap_or_default();
        self.cooling.push(format!("{profile} ({reason}{left})"));
        self
    }

    /// Adds a line of plain text at the end.
    pub fn with_line(mut self, line: String) -> Self {
        self.more.push(line);
        self
    }

    /// Starts each line with an emoji.
    pub fn with_emoji(mut self, emoji: bool) -> Self {
        self.emoji = emoji;
        self
    }

    /// Its text in the words of `lines`. `Display` has the default ones.
    pub fn text_in(&self, lines: &Lines) -> String {
        let say = |line: Line, values: LineValues<'_>| lines.say(&line, values);
        let version = say(
            line::STATUS_VERSION,
            &[("version", &env!("CARGO_PKG_VERSION"))],
        );
        let model = (self.model.as_ref()).map(|it| say(line::STATUS_MODEL, &[("model", it)]));
        let profile = (self.profile.as_ref())
            .map(|(id, kind)| say(line::STATUS_PROFILE, &[("kind", kind), ("id", id)]));
        let fallback =
            (self.fallback.as_ref()).map(|it| say(line::STATUS_FALLBACK, &[("model", it)]));
        let tokens = self.tokens.map(|(input, output)| {
            let (input, output) = (count(input), count(output));
            say(
                line::STATUS_TOKENS,
                &[("input", &input), ("output", &output)],
            )
        });
        let cache = self.cache.map(|(read, written)| {
            let (read, written) = (count(read), count(written));
            say(
                line::STATUS_CACHE,
                &[("read", &read), ("written", &written)],
            )
        });
        let compactions =
            (self.compactions).map(|it| say(line::STATUS_COMPACTIONS, &[("count", &it)]));
        let session = (self.session.as_ref()).map(|it| say(line::STATUS_SESSION, &[("name", it)]));
        let updated = self.updated.map(|ago| updated(ago, lines));
        let think = (self.think).map(|it| say(line::STATUS_THINK, &[("value", &it)]));
        let verbose = (self.verbose).map(|it| say(line::STATUS_VERBOSE, &[("value", &it)]));
        let queue = (self.queue.as_ref())
            .map(|(mode, depth)| say(line::STATUS_QUEUE, &[("mode", mode), ("count", depth)]));
        // Only an owner sees this, and it is in the words of the log.
        let cooling =
            (!self.cooling.is_empty()).then(|| format!("Cooling: {}", self.cooling.join(", ")));

        let rows = [
            ("🤖", [Some(version), None]),
            ("🧠", [model, profile]),
            ("↪️", [fallback, None]),
            ("🧮", [tokens, self.cost.map(dollars)]),
            ("🗄️", [cache, None]),
            ("📚", [self.context(lines), compactions]),
            ("🧵", [session, updated]),
            ("⚙️", [think, verbose]),
            ("📥", [queue, None]),
            ("🧊", [cooling, None]),
        ];
        let more = self.more.iter().map(|it| ("📊", [Some(it.clone()), None]));
        let rows = rows.into_iter().chain(more).filter_map(|(emoji, parts)| {
            let parts = parts.into_iter().flatten().filter(|part| !part.is_empty());
            match parts.collect::<Vec<_>>().join(" · ") {
                text if text.is_empty() => None,
                text if self.emoji => Some(format!("{emoji} {text}")),
                text => Some(text),
            }
        });
        rows.collect::<Vec<_>>().join("\n")
    }

    fn context(&self, lines: &Lines) -> Option<String> {
        let used = self.context_tokens?;
        let Some(size) = self.context_size.filter(|size| *size > 0) else {
            return Some(lines.say(&line::STATUS_CONTEXT, &[("used", &count(used))]));
        };
        let percent = format!("{:.0}", used as f64 * 100.0 / size as f64);
        let (used, size) = (count(used), count(size));
        let values: LineValues<'_> = &[("used", &used), ("size", &size), ("percent", &percent)];
        Some(lines.say(&line::STATUS_CONTEXT_OF, values))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text_in(&Lines::new()))
    }
}

fn updated(ago: Duration, lines: &Lines) -> String {
    let (line, count) = match ago.as_secs() {
        seconds @ ..60 => (line::STATUS_SECONDS, seconds),
        seconds @ ..3_600 => (line::STATUS_MINUTES, seconds / 60),
        seconds @ ..172_800 => (line::STATUS_HOURS, seconds / 3_600),
        seconds => (line::STATUS_DAYS, seconds / 86_400),
    };
    lines.say(&line, &[("count", &count)])
}

/// With enough places that a small cost does not show as none.
fn dollars(cost: f64) -> String {
    let places = match cost {
        1.0.. => 2,
        0.0 | 0.001.. => 3,
        _ => 6,
    };
    format!("${cost:.places$}")
}

/// `950`, `12.5K`, `200K`, `1.2M`.
fn count(tokens: u64) -> String {
    let (unit, suffix) = match tokens {
        ..1_000 => return tokens.to_string(),
        1_000..999_950 => (1e3, 'K'),
        _ => (1e6, 'M'),
    };
    let figure = format!("{:.1}", tokens as f64 / unit);
    format!("{}{suffix}", figure.trim_end_matches(".0"))
}
