use std::{fmt, str::FromStr};

use super::{Directive, ModelChoice};

/// What directives can set, for a turn or for a session. `None` leaves the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// How hard the model should think.
    pub think: Option<Think>,
    /// Whether the chat sees tool results and model switches.
    pub verbose: Option<Verbose>,
    /// Whether the chat sees the model's reasoning.
    pub reasoning: Option<ShowReasoning>,
    /// What an owner has allowed.
    pub elevated: Option<Elevated>,
    /// The model to use.
    pub model: Option<ModelChoice>,
}

impl Settings {
    /// These settings, with `defaults` for those that are not set.
    pub(crate) fn or(self, defaults: &Self) -> Self {
        Self {
            think: self.think.or(defaults.think),
            verbose: self.verbose.or(defaults.verbose),
            reasoning: self.reasoning.or(defaults.reasoning),
            elevated: self.elevated.or(defaults.elevated),
            model: self.model.or_else(|| defaults.model.clone()),
        }
    }

    /// Takes over each valid value among `directives`; a later one wins.
    pub fn apply(&mut self, directives: &[Directive]) {
        fn set<T: Clone>(setting: &mut Option<T>, value: Option<&T>) {
            if value.is_some() {
                *setting = value.cloned();
            }
        }
        for directive in directives {
            match directive {
                Directive::Think(argument) => set(&mut self.think, argument.value()),
                Directive::Verbose(argument) => set(&mut self.verbose, argument.value()),
                Directive::Reasoning(argument) => set(&mut self.reasoning, argument.value()),
                Directive::Elevated(argument) => set(&mut self.elevated, argument.value()),
                Directive::Model(argument) => set(&mut self.model, argument.value()),
                Directive::Status => {}
            }
        }
    }
}

/// A word that is none of a setting's values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown value `{word}`; expected one of: {}", choices.join(", "))]
pub struct UnknownValue {
    word: String,
    choices: &'static [&'static str],
}

macro_rules! setting {
    ($(#[$attribute:meta])* $name:ident { $($(#[$variant_attribute:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "lowercase", try_from = "String")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_attribute])* $variant,)+
        }

        impl $name {
            /// The words that name its values.
            pub const CHOICES: &[&str] = &[$($word),+];

            /// The word that names this value.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            /// Like `parse`, but a miss allocates nothing.
            pub(crate) fn from_word(word: &str) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|value| value.as_str().eq_ignore_ascii_case(word))
            }
        }

        /// Ignores letter case.
        impl FromStr for $name {
            type Err = UnknownValue;

            fn from_str(word: &str) -> Result<Self, UnknownValue> {
                Self::from_word(word).ok_or_else(|| UnknownValue { word: word.to_owned(), choices: Self::CHOICES })
            }
        }

        impl TryFrom<String> for $name {
            type Error = UnknownValue;

            fn try_from(word: String) -> Result<Self, UnknownValue> {
                word.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.as_str())
            }
        }
    };
}

setting! {
    /// How hard a model should think, from least to most.
    #[derive(PartialOrd, Ord)]
    Think {
        /// Not at all.
        Off = "off",
        /// As little as it can.
        Minimal = "minimal",
        /// A little.
        Low = "low",
        /// A fair amount.
        Medium = "medium",
        /// A lot.
        High = "high",
        /// More still.
        XHigh = "xhigh",
    }
}

setting! {
    /// Whether a chat sees tool results and model switches.
    #[derive(Default)]
    Verbose {
        /// In short.
        On = "on",
        /// Not at all.
        #[default]
        Off = "off",
        /// In full.
        Full = "full",
    }
}

setting! {
    /// Whether a chat sees the model's reasoning.
    #[derive(Default)]
    ShowReasoning {
        /// Once it is complete.
        On = "on",
        /// Not at all.
        #[default]
        Off = "off",
        /// As it comes.
        Stream = "stream",
    }
}

setting! {
    /// What an owner allows the service behind the layers to do. That service gives the levels
    /// their meaning.
    #[derive(Default)]
    Elevated {
        /// Elevated actions are allowed.
        On = "on",
        /// They are not.
        #[default]
        Off = "off",
        /// They need a confirmation.
        Ask = "ask",
        /// They are allowed without limits.
        Full = "full",
    }
}
