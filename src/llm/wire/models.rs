//! What is known of models, as one table. Settings override it, and a refusal corrects it.

use self::Quirk::*;
use super::{think::ALL_LEVELS, url::ApiUrl};
use crate::message::Think::{self, High, Low, Medium, Minimal, Off, XHigh};

/// How one model wants to be called.
#[derive(Clone, Copy, Debug)]
pub(in crate::llm) struct Traits {
    #[cfg(feature = "openai")]
    pub(in crate::llm) family: Option<Family>,
    /// `None` if any level may work.
    pub(in crate::llm) levels: Option<&'static [Think]>,
    pub(in crate::llm) temperature: Temperature,
    quirks: &'static [Quirk],
    /// The prompt size that every model of the row takes at its base price.
    pub(in crate::llm) context_size: Option<u32>,
    /// It reads a PDF as a file, in each API that serves its family.
    pub(in crate::llm) takes_pdfs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::llm) enum Family {
    Claude,
    Gemini,
    Gpt,
    OSeries,
}

/// A way in which a model differs from one that is unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::llm) enum Quirk {
    /// It thinks when a request says nothing of thinking.
    ThinksByDefault,
    /// It is known not to.
    AnswersByDefault,
    /// In Messages it takes an effort, where others take a budget.
    Adaptive,
    /// In Chat Completions it takes tools only with its thinking off.
    ToolsExcludeThinking,
    /// In Responses its earlier answers are sent with their `phase`.
    HasPhases,
    /// It refuses its own signed thinking once anything before that has changed.
    BindsThinking,
    /// It writes at most 4,096 tokens.
    ShortAnswers,
}

/// When a model takes a temperature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::llm) enum Temperature {
    Always,
    WithoutThinking,
    Never,
}

pub(in crate::llm) const EFFORTS: &[Think] = &[Off, Low, Medium, High, XHigh];
const EFFORTS_BUT_OFF: &[Think] = &[Low, Medium, High, XHigh];

const UNKNOWN: Traits = Traits {
    #[cfg(feature = "openai")]
    family: None,
    levels: None,
    temperature: Temperature::Always,
    quirks: &[],
    context_size: None,
    takes_pdfs: false,
};

const GPT_4: Traits = UNKNOWN.levels(&[Off]).quirks(&[AnswersByDefault]);
const GPT_5: Traits = Traits {
    temperature: Temperature::WithoutThinking,
    ..UNKNOWN
        .quirks(&[ThinksByDefault])
        .context(272_000)
        .pdfs(true)
};
const GPT_5_4: Traits = GPT_5.quirks(&[ThinksByDefault, ToolsExcludeThinking, HasPhases]);
const O_SERIES: Traits = GPT_5.levels(&[Low, Medium, High]).context(200_000);
const CLAUDE_4: Traits = UNKNOWN
    .quirks(&[AnswersByDefault])
    .context(200_000)
    .pdfs(true);
const CLAUDE_4_6: Traits = CLAUDE_4.quirks(&[AnswersByDefault, Adaptive]);
const CLAUDE_4_7: Traits = Traits {
    temperature: Temperature::Never,
    ..CLAUDE_4_6
};
const CLAUDE_5: Traits = CLAUDE_4_7.quirks(&[ThinksByDefault, Adaptive]);
const CLAUDE_5_5: Traits = CLAUDE_5.quirks(&[ThinksByDefault, Adaptive, BindsThinking]);

type Version = (u8, u8);

/// A family, the first version, words of which the name has one (if any are given), and the traits.
///
/// The first row that matches wins, and each family starts with its newest. So a version that is
/// later than all of these is treated like the newest.
#[rustfmt::skip]
const MODELS: &[(Family, Version, &[&str], Traits)] = {
    use Family::{Claude, Gemini, Gpt, OSeries};
    &[
        (Gpt, (5, 0), &["chat"], Traits { temperature: Temperature::Never, ..GPT_4.context(128_000).pdfs(true) }),
        (Gpt, (6, 0), &["luna", "terra"], GPT_5_4.levels(EFFORTS)),
        (Gpt, (6, 0), &[], GPT_5_4.levels(EFFORTS_BUT_OFF)),
        (Gpt, (5, 4), &[], GPT_5_4.levels(EFFORTS)),
        (Gpt, (5, 2), &[], GPT_5.levels(EFFORTS)),
        (Gpt, (5, 1), &[], GPT_5.levels(&[Off, Low, Medium, High])),
        (Gpt, (5, 0), &["pro"], GPT_5.levels(&[High])),
        (Gpt, (5, 0), &[], GPT_5.levels(&[Minimal, Low, Medium, High])),
        (Gpt, (4, 1), &[], GPT_4.pdfs(true)),
        (Gpt, (4, 0), &["4o"], GPT_4.context(128_000).pdfs(true)),
        (Gpt, (4, 0), &["turbo"], GPT_4.context(128_000)),
        (Gpt, (3, 0), &[], GPT_4),
        (OSeries, (4, 0), &[], O_SERIES),
        (OSeries, (1, 0), &["mini", "preview"], O_SERIES.pdfs(false)),
        (OSeries, (1, 0), &[], O_SERIES),

        (Claude, (5, 6), &[], CLAUDE_5_5.levels(EFFORTS_BUT_OFF)),
        (Claude, (5, 1), &["fable", "mythos"], CLAUDE_5_5.levels(EFFORTS_BUT_OFF)),
        (Claude, (0, 0), &["fable", "mythos"], CLAUDE_5.levels(EFFORTS_BUT_OFF)),
        (Claude, (5, 5), &["haiku"], CLAUDE_5_5.levels(EFFORTS)),
        (Claude, (5, 5), &[], CLAUDE_5_5.levels(EFFORTS_BUT_OFF)),
        (Claude, (5, 0), &[], CLAUDE_5.levels(EFFORTS)),
        (Claude, (4, 7), &[], CLAUDE_4_7.levels(EFFORTS)),
        (Claude, (4, 6), &[], CLAUDE_4_6.levels(&[Off, Low, Medium, High])),
        (Claude, (3, 7), &[], CLAUDE_4.levels(ALL_LEVELS)),
        (Claude, (0, 0), &[], CLAUDE_4.levels(&[Off]).quirks(&[AnswersByDefault, ShortAnswers]).pdfs(false)),

        // Only some of the later ones take `minimal`.
        (Gemini, (3, 0), &[], UNKNOWN.levels(&[Low, Medium, High])),
        (Gemini, (2, 5), &["flash"], UNKNOWN.levels(&[Off, Minimal, Low, Medium, High])),
        (Gemini, (0, 0), &[], UNKNOWN.levels(&[Low, Medium, High])),
    ]
};

impl Traits {
    const fn levels(mut self, levels: &'static [Think]) -> Self {
        self.levels = Some(levels);
        self
    }

    const fn quirks(mut self, quirks: &'static [Quirk]) -> Self {
        self.quirks = quirks;
        self
    }

    const fn context(mut self, tokens: u32) -> Self {
        self.context_size = Some(tokens);
        self
    }

    const fn pdfs(mut self, takes_pdfs: bool) -> Self {
        self.takes_pdfs = takes_pdfs;
        self
    }

    pub(in crate::llm) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The traits of `model`, if it is of one of the `families` that the API serves.
    pub(super) fn of(url: &ApiUrl, model: &str, families: &[Family]) -> Self {
        let known = parse(model).filter(|(family, _)| families.contains(family));
        let Some((family, version)) = known else {
            return UNKNOWN;
        };
        let has_word = |word: &&str| model.split(['-', '.', ':', '@']).any(|own| own == *word);
        let row = MODELS.iter().find(|(of, since, words, _)| {
            *of == family && version >= *since && (words.is_empty() || words.iter().any(has_word))
        });
        let mut traits = row.map_or(UNKNOWN, |(.., traits)| *traits);
        let is_at_vendor = match family {
            Family::Claude => url.is_at("anthropic.com"),
            Family::Gemini => url.is_at("googleapis.com"),
            Family::Gpt | Family::OSeries => url.is_at_openai(),
        };
        if !is_at_vendor {
            // Local servers lend the older GPT names to any model, for clients that know no others.
            if family == Family::Gpt && version < (5, 0) {
                return UNKNOWN;
            }
            traits.context_size = None;
        }
        Self {
            #[cfg(feature = "openai")]
            family: Some(family),
            ..traits
        }
    }
}

/// The family and the version in a model's name. A name such as `gemini-flash-latest` is the newest.
fn parse(model: &str) -> Option<(Family, Version)> {
    const NEWEST: Version = (u8::MAX, 0);
    if let Some((_, name)) = model.split_once("claude") {
        return Some((Family::Claude, claude_version(name).unwrap_or(NEWEST)));
    }
    if let Some(name) = model.strip_prefix("gemini-") {
        return Some((Family::Gemini, dotted_version(name).unwrap_or(NEWEST)));
    }
    match model.strip_prefix("gpt-") {
        // Azure leaves the dot out of 3.5.
        Some(name) if name.starts_with("35") => Some((Family::Gpt, (3, 5))),
        Some(name) => Some((Family::Gpt, dotted_version(name)?)),
        None => Some((Family::OSeries, dotted_version(model.strip_prefix('o')?)?)),
    }
}

/// The version that `6.1-terra` or `4o-mini` starts with.
fn dotted_version(name: &str) -> Option<Version> {
    let number = name
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()?;
    let (major, minor) = number.split_once('.').unwrap_or((number, "0"));
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// The version in `-3-7-sonnet`, `-opus-4.6` or `-sonnet-4-20250514`, where a date is no part of it.
fn claude_version(name: &str) -> Option<Version> {
    let mut numbers = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .map(|word| word.parse::<u8>().ok())
        .skip_while(Option::is_none);
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}
