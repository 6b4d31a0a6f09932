use std::{collections::BTreeMap, num::NonZeroU32};

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Map, Value};

use super::InvalidSetting;
use crate::message::{Think, Usage};

/// How to call a model. What is not set comes from the provider's default settings, and then from
/// what is known of the model.
///
/// ```
/// use tower_reply::llm::{ModelSettings, Prices};
///
/// let built = ModelSettings::new().with_max_tokens(2048).with_prices(Prices::new(3.0, 15.0));
/// let loaded = serde_json::from_str(r#"{"max_tokens": 2048, "prices": {"input": 3, "output": 15}}"#);
/// assert_eq!(built, loaded.unwrap());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct ModelSettings {
    #[serde(alias = "maxTokens", skip_serializing_if = "Option::is_none")]
    pub(super) max_tokens: Option<NonZeroU32>,
    #[serde(alias = "maxTokensField", skip_serializing_if = "Option::is_none")]
    pub(super) max_tokens_field: Option<MaxTokensField>,
    #[serde(deserialize_with = "amount", skip_serializing_if = "Option::is_none")]
    pub(super) temperature: Option<f64>,
    #[serde(alias = "contextSize", skip_serializing_if = "Option::is_none")]
    pub(super) context_size: Option<NonZeroU32>,
    #[serde(alias = "thinkLevels", skip_serializing_if = "Option::is_none")]
    pub(super) think_levels: Option<Vec<Think>>,
    #[serde(alias = "thinkControl", skip_serializing_if = "Option::is_none")]
    pub(super) think_control: Option<ThinkControl>,
    #[serde(skip_serializing_if = "Option::is_none")]
    images: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pdfs: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cache: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) prices: Option<Prices>,
    #[serde(
        serialize_with = "header_names",
        deserialize_with = "headers",
        skip_serializing_if = "HeaderMap::is_empty"
    )]
    pub(super) headers: HeaderMap,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(super) body: Map<String, Value>,
}

/// The field of a Chat Completions request that carries the token limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MaxTokensField {
    /// `max_tokens`, the only one that some compatible servers read.
    MaxTokens,
    /// `max_completion_tokens`, the only one that OpenAI's reasoning models take.
    MaxCompletionTokens,
}

/// How a [`Think`] level is put to a model. A control of another API is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ThinkControl {
    /// Chat Completions: `reasoning_effort`.
    ReasoningEffort,
    /// Chat Completions: `reasoning.effort`, as on OpenRouter.
    Reasoning,
    /// Chat Completions: `chat_template_kwargs.enable_thinking`, as on vLLM and llama.cpp.
    ChatTemplate,
    /// Messages: `thinking.budget_tokens`.
    Budget,
    /// Messages: adaptive thinking, with `output_config.effort`.
    Adaptive,
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Prices {
    #[serde(deserialize_with = "amount")]
    input: f64,
    #[serde(deserialize_with = "amount")]
    output: f64,
    #[serde(default, alias = "cacheRead", deserialize_with = "amount")]
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read: Option<f64>,
    #[serde(default, alias = "cacheWrite", deserialize_with = "amount")]
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write: Option<f64>,
}

impl ModelSettings {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the tokens of a reply, reasoning included. Zero unsets it.
    pub fn with_max_tokens(mut self, tokens: u32) -> Self {
        self.max_tokens = NonZeroU32::new(tokens);
        self
    }

    /// Names the field for that limit, where the choice by host and model name is wrong.
    pub fn with_max_tokens_field(mut self, field: MaxTokensField) -> Self {
        self.max_tokens_field = Some(field);
        self
    }

    /// Sets the temperature. It is left out of a request that is known to be refused for it.
    pub fn with_temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// States the context size in tokens, so that a session can compact before it overflows.
    pub fn with_context_size(mut self, tokens: u32) -> Self {
        self.context_size = NonZeroU32::new(tokens);
        self
    }

    /// States the levels that the model has. With none but `Off`, no control is sent.
    pub fn with_think_levels(mut self, levels: impl IntoIterator<Item = Think>) -> Self {
        self.think_levels = Some(levels.into_iter().collect());
        self
    }

    /// Says how a level is put to the model.
    pub fn with_think_control(mut self, control: ThinkControl) -> Self {
        self.think_control = Some(control);
        self
    }

    /// Says whether the model takes images, as it does by default. One that does not is told in
    /// words that there was an image.
    pub fn with_images(mut self, takes_images: bool) -> Self {
        self.images = Some(takes_images);
        self
    }

    /// Says whether the model takes a PDF as a file. One that does not gets the PDF's text, as does
    /// one that is not known to.
    pub fn with_pdfs(mut self, takes_pdfs: bool) -> Self {
        self.pdfs = Some(takes_pdfs);
        self
    }

    /// Says whether to send the API's field for prompt caching: `cache_control` in Messages, and
    /// `prompt_cache_key` in the others. By default it is sent, except in Chat Completions to a model
    /// that is not known to take it.
    pub fn with_cache(mut self, cache: bool) -> Self {
        self.cache = Some(cache);
        self
    }

    /// Sets the prices from which [`Usage::cost`] is worked out.
    pub fn with_prices(mut self, prices: Prices) -> Self {
        self.prices = Some(prices);
        self
    }

    /// Sends one more header. Its value is treated as a secret: `Debug` and `Serialize` hide it.
    pub fn with_header(mut self, name: &str, value: &str) -> Result<Self, InvalidSetting> {
        let invalid = |problem: &str| InvalidSetting::new("headers", problem);
        let name = HeaderName::try_from(name)
            .map_err(|_| invalid("has a name with a character that a header's cannot hold"))?;
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| invalid(&format!("has a control character in the value of `{name}`")))?;
        value.set_sensitive(true);
        self.headers
            .try_insert(name, value)
            .map_err(|_| invalid("has too many entries"))?;
        Ok(self)
    }

    /// Sets one more field of the request's body. Objects are merged, and `null` removes a field.
    pub fn with_body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.body.insert(name.into(), value.into());
        self
    }

    /// The prices, if they are set.
    pub fn prices(&self) -> Option<Prices> {
        self.prices
    }

    /// The limit of a reply, if one is set.
    pub fn max_tokens(&self) -> Option<u32> {
        self.max_tokens.map(Into::into)
    }

    /// The headers alone, for another API of the same server.
    pub fn only_headers(&self) -> Self {
        Self {
            headers: self.headers.clone(),
            ..Self::default()
        }
    }

    /// These settings, with what they leave open taken from `defaults`.
    pub(super) fn over(&self, defaults: &Self) -> Self {
        let mut headers = defaults.headers.clone();
        headers.extend(self.headers.clone());
        let mut body = defaults.body.clone();
        merge(&mut body, &self.body);
        Self {
            max_tokens: self.max_tokens.or(defaults.max_tokens),
            max_tokens_field: self.max_tokens_field.or(defaults.max_tokens_field),
            temperature: self.temperature.or(defaults.temperature),
            context_size: self.context_size.or(defaults.context_size),
            think_levels: self
                .think_levels
                .clone()
                .or_else(|| defaults.think_levels.clone()),
            think_control: self.think_control.or(defaults.think_control),
            images: self.images.or(defaults.images),
            pdfs: self.pdfs.or(defaults.pdfs),
            cache: self.cache.or(defaults.cache),
            prices: self.prices.or(defaults.prices),
            headers,
            body,
        }
    }

    /// The headers that are added to each request.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    pub(super) fn takes_images(&self) -> bool {
        self.images.unwrap_or(true)
    }

    pub(super) fn add_body_fields(&self, request: &mut Map<String, Value>) {
        merge(request, &self.body);
        remove_nulled(request, &self.body);
    }
}

fn merge(base: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (base.get_mut(name), value) {
            (Some(Value::Object(base)), Value::Object(extra)) => merge(base, extra),
            _ => drop(base.insert(name.clone(), value.clone())),
        }
    }
}

fn remove_nulled(base: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (base.get_mut(name), value) {
            (Some(Value::Object(base)), Value::Object(extra)) => remove_nulled(base, extra),
            (_, Value::Null) => drop(base.remove(name)),
            _ => {}
        }
    }
}

impl Prices {
    /// The prices of tokens read and written.
    pub fn new(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cache_read: None,
            cache_write: None,
        }
    }

    /// The price of input that comes from the provider's cache: a tenth of `input` by default.
    pub fn with_cache_read(mut self, price: f64) -> Self {
        self.cache_read = Some(price);
        self
    }

    /// The price of input that goes into the provider's cache: 1.25 times `input` by default.
    pub fn with_cache_write(mut self, price: f64) -> Self {
        self.cache_write = Some(price);
        self
    }

    /// What `usage` costs, in dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let cache_written = usage.cache_write_tokens;
        let cached = usage.cached_tokens.saturating_add(cache_written);
        let items = [
            (usage.input_tokens.saturating_sub(cached), self.input),
            (
                usage.cached_tokens,
                self.cache_read.unwrap_or(self.input / 10.0),
            ),
            (cache_written, self.cache_write.unwrap_or(self.input * 1.25)),
            (usage.output_tokens, self.output),
        ];
        let total: f64 = items
            .iter()
            .map(|&(tokens, price)| tokens as f64 * price)
            .sum();
        total / 1e6
    }
}

fn amount<'de, D: Deserializer<'de>, T: From<f64>>(deserializer: D) -> Result<T, D::Error> {
    let amount = f64::deserialize(deserializer)?;
    if amount.is_finite() && amount >= 0.0 {
        Ok(amount.into())
    } else {
        Err(D::Error::custom("expected a number of zero or more"))
    }
}

fn headers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HeaderMap, D::Error> {
    BTreeMap::<String, String>::deserialize(deserializer)?
        .iter()
        .try_fold(ModelSettings::new(), |settings, (name, value)| {
            settings.with_header(name, value)
        })
        .map(|settings| settings.headers)
        .map_err(D::Error::custom)
}

fn header_names<S: Serializer>(headers: &HeaderMap, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(headers.keys().map(|name| (name.as_str(), "[redacted]")))
}
