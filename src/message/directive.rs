use super::{Elevated, ModelChoice, ModelRef, ShowReasoning, Think, Verbose};

/// An instruction to the bot that was found in a message, such as `/think high`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Directive {
    /// `/think`, `/thinking` or `/t`.
    Think(Argument<Think>),
    /// `/verbose` or `/v`.
    Verbose(Argument<Verbose>),
    /// `/reasoning`.
    Reasoning(Argument<ShowReasoning>),
    /// `/elevated`.
    Elevated(Argument<Elevated>),
    /// `/model`.
    Model(Argument<ModelChoice>),
    /// `/status`.
    Status,
}

/// What followed the name of a [`Directive`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument<T> {
    /// A valid value.
    Value(T),
    /// Nothing: the sender asks for the current value.
    Missing,
    /// This word, which is no valid value.
    Invalid(String),
    /// The sender may not use the directive.
    Refused,
}

impl<T> Argument<T> {
    /// The value, if it is valid and allowed.
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }
}

impl Directive {
    /// Its full name, without the slash.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Think(_) => "think",
            Self::Verbose(_) => "verbose",
            Self::Reasoning(_) => "reasoning",
            Self::Elevated(_) => "elevated",
            Self::Model(_) => "model",
            Self::Status => "status",
        }
    }

    /// Whether the word after it is no valid value.
    pub fn is_invalid(&self) -> bool {
        use Argument::Invalid;
        matches!(
            self,
            Self::Think(Invalid(_))
                | Self::Verbose(Invalid(_))
                | Self::Reasoning(Invalid(_))
                | Self::Elevated(Invalid(_))
                | Self::Model(Invalid(_))
        )
    }
}

/// What `/model` offers, and to whom. Directive sets it on a message, Command lists it, and Session
/// sets aside a stored choice that is not on it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelMenu {
    /// Each model, with its aliases. With `None`, any model may be named.
    pub models: Option<Vec<(ModelRef, Vec<String>)>>,
    /// Whether anyone may choose, and not only owners.
    pub for_everyone: bool,
}

impl ModelMenu {
    /// Whether `model` may be chosen.
    pub fn offers(&self, model: &ModelRef) -> bool {
        let models = self.models.as_ref();
        models.is_none_or(|models| models.iter().any(|(listed, _)| listed == model))
    }
}
