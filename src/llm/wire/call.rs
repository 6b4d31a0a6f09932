use std::num::NonZeroU32;

use serde_json::{Map, Value};

use super::{
    ApiUrl,
    heal::Adjustments,
    models::{ALL_LEVELS, Temperature, Traits},
    think::nearest_level,
};
use crate::{
    llm::ModelSettings,
    message::{Message, Opaque, Prompt, Think},
};

/// A prompt, and where it is going.
pub(in crate::llm) struct Call<'a> {
    pub(in crate::llm) prompt: &'a Prompt,
    /// The prompt's messages as they are to be sent. For an API with limits, their roles alternate
    /// and they lack the images that the model would refuse.
    pub(in crate::llm) messages: &'a [Message],
    pub(in crate::llm) model: &'a str,
    pub(in crate::llm) url: &'a ApiUrl,
    pub(in crate::llm) settings: &'a ModelSettings,
    pub(in crate::llm) traits: &'a Traits,
    pub(in crate::llm) adjustments: &'a Adjustments,
}

pub(in crate::llm) struct Encoded {
    pub(in crate::llm) body: Map<String, Value>,
    /// The level that the model is given, which may not be the one asked for.
    pub(in crate::llm) think: Option<Think>,
    /// Added to the kind of the reply's [`Opaque`] data, to say which prompt that belongs to.
    pub(in crate::llm) binding: String,
}

impl Encoded {
    pub(in crate::llm) fn new(body: Map<String, Value>, think: Option<Think>) -> Self {
        Self {
            body,
            think,
            binding: String::new(),
        }
    }
}

impl Call<'_> {
    /// The data, if this server gave it. Another server would refuse its signatures.
    pub(in crate::llm) fn own<'o>(&self, opaque: &'o Opaque, kind: &str) -> Option<&'o Value> {
        let is_own = opaque.kind.split_once('@') == Some((kind, self.url.server()));
        (is_own && !self.adjustments.omits_signed_reasoning()).then_some(&opaque.data)
    }

    fn stated_levels(&self) -> &[Think] {
        let levels = self.settings.think_levels.as_deref();
        levels.or(self.traits.levels).unwrap_or(ALL_LEVELS)
    }

    /// The levels that the model has, as far as is known.
    pub(in crate::llm) fn levels(&self) -> Vec<Think> {
        let mut levels = self.stated_levels().to_vec();
        levels.retain(|level| !self.adjustments.refused_levels.contains(level));
        levels
    }

    pub(in crate::llm) fn nearest_level(&self, asked: Think) -> Think {
        nearest_level(asked, &self.levels())
    }

    /// A model that cannot think may not know the field for it.
    pub(in crate::llm) fn can_think(&self) -> bool {
        self.stated_levels()
            .iter()
            .any(|&level| level != Think::Off)
    }

    pub(in crate::llm) fn token_limit(&self) -> Option<u32> {
        let configured = self.settings.max_tokens.map(NonZeroU32::get);
        self.adjustments.token_limit(configured)
    }

    /// The configured temperature, unless the model would refuse it.
    pub(in crate::llm) fn temperature(&self, may_think: bool) -> Option<f64> {
        self.settings
            .temperature
            .filter(|_| match self.traits.temperature {
                Temperature::Always => true,
                Temperature::WithoutThinking => !(may_think && self.can_think()),
                Temperature::Never => false,
            })
    }

    /// Whether to send the API's field for prompt caching.
    pub(in crate::llm) fn caches(&self, by_default: bool) -> bool {
        self.settings.cache.unwrap_or(by_default)
    }
}
