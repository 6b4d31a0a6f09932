//! The values that directives take.

use std::{fmt, str::FromStr};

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
            pub fn from_word(word: &str) -> Option<Self> {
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
