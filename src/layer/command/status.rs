use std::{fmt, time::Duration};

use crate::{
    message::{Address, Answerer, ModelRef, Think, Verbose},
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
    profile: Option<String>,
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
    queue: Option<String>,
    cooling: Vec<String>,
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
            profile: profile.map(|(id, kind)| format!("{kind} ({id})")),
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
        self.queue = Some(format!("{mode} (depth {depth})"));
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

    /// Starts each line with an emoji.
    pub fn with_emoji(mut self, emoji: bool) -> Self {
        self.emoji = emoji;
        self
    }

    fn context(&self) -> Option<String> {
        let used = self.context_tokens?;
        let mut text = format!("Context: {}", count(used));
        if let Some(size) = self.context_size.filter(|size| *size > 0) {
            let percent = used as f64 * 100.0 / size as f64;
            text += &format!("/{} ({percent:.0}%)", count(size));
        }
        Some(text)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        let mut line = |emoji: &str, parts: &[Option<String>]| {
            let parts: Vec<&str> = parts.iter().flatten().map(String::as_str).collect();
            match (parts.join(" · "), self.emoji) {
                (text, _) if text.is_empty() => {}
                (text, true) => lines.push(format!("{emoji} {text}")),
                (text, false) => lines.push(text),
            }
        };
        let version = concat!("tower-reply ", env!("CARGO_PKG_VERSION"));
        let profile = self.profile.clone();
        let in_and_out = |(input, output)| format!("{} in / {} out", count(input), count(output));
        let tokens = labelled("Tokens", self.tokens.map(in_and_out));
        let read_and_written =
            |(read, written)| format!("{} read / {} written", count(read), count(written));
        let compactions = labelled("Compactions", self.compactions);
        let updated = self
            .updated
            .map(|ago| format!("updated {} ago", Rounded(ago)));
        let verbose = labelled("Verbose", self.verbose);
        let cooling = (!self.cooling.is_empty()).then(|| self.cooling.join(", "));

        line("🤖", &[Some(version.to_owned())]);
        line("🧠", &[labelled("Model", self.model.as_ref()), profile]);
        line("↪️", &[labelled("Fallback", self.fallback.as_ref())]);
        line("🧮", &[tokens, self.cost.map(dollars)]);
        line("🗄️", &[labelled("Cache", self.cache.map(read_and_written))]);
        line("📚", &[self.context(), compactions]);
        line("🧵", &[labelled("Session", self.session.as_ref()), updated]);
        line("⚙️", &[labelled("Think", self.think), verbose]);
        line("📥", &[labelled("Queue", self.queue.as_ref())]);
        line("🧊", &[labelled("Cooling", cooling)]);
        f.write_str(&lines.join("\n"))
    }
}

fn labelled(label: &str, value: Option<impl fmt::Display>) -> Option<String> {
    value.map(|value| format!("{label}: {value}"))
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
