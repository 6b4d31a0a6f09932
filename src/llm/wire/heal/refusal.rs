//! Reads what a server objects to in a request.

use serde_json::Value;

use crate::message::{ErrorClass, LlmError, Think};

/// A refusal may quote the whole request, and what it objects to comes first.
const MAX_CHARS: usize = 2000;

/// A server's words for why it refused a request, in lower case.
pub(in crate::llm::wire) struct Refusal {
    /// The field that the server points at. Its message may name others in passing.
    pub(super) param: String,
    pub(super) message: String,
    pub(super) class: ErrorClass,
}

impl Refusal {
    /// `None` unless another form of the request may fare better.
    pub(in crate::llm::wire) fn read(error: &LlmError, body: &str, model: &str) -> Option<Self> {
        let is_about_request = match error.class() {
            ErrorClass::Format | ErrorClass::ModelNotFound => error.status() != Some(403),
            ErrorClass::Billing => error.status() == Some(402),
            ErrorClass::ContextOverflow => true,
            _ => false,
        };
        if !is_about_request {
            return None;
        }
        let json: Value = serde_json::from_str(body).unwrap_or_else(|_| body.into());
        let json = json.get(0).unwrap_or(&json);
        // The Responses API nests the error in the response that failed.
        let nested = json.pointer("/response/error");
        let report = json.get("error").or(nested).unwrap_or(json);
        let mut texts = vec![
            report,
            &report["code"],
            &report["message"],
            &report["detail"],
        ];
        // OpenRouter wraps the words of the provider behind it.
        texts.push(&report["metadata"]["raw"]);
        let mut params = vec![&report["param"]];
        // Servers written with FastAPI list each error with its place.
        for list in [&report["detail"], &report["message"]["detail"]] {
            for error in list.as_array().into_iter().flatten() {
                texts.push(&error["msg"]);
                params.extend(error["loc"].as_array().into_iter().flatten());
            }
        }
        let join = |values: Vec<&Value>| {
            let texts: Vec<_> = values.into_iter().filter_map(Value::as_str).collect();
            let text: String = texts.join(" ").chars().take(MAX_CHARS).collect();
            text.to_lowercase()
        };
        let mut message = join(texts);
        // A name such as `kimi-k2-thinking` names no field.
        if model.contains(|c: char| !c.is_alphanumeric()) {
            message = message.replace(&model.to_lowercase(), " ");
        }
        Some(Self {
            param: join(params),
            message,
            class: error.class(),
        })
    }

    pub(super) fn says(&self, phrases: &[&str]) -> bool {
        has_any(&self.message, phrases)
    }

    /// The think levels that the message names, in answer to the level `sent`.
    pub(super) fn levels(&self, sent: Option<Think>) -> Vec<Think> {
        let words = self.message.split(|c: char| !c.is_alphanumeric());
        let level = |word| match word {
            "none" => Some(Think::Off),
            // Otherwise it is in a list of the kinds of thinking, and says nothing of levels.
            "disabled" => sent.filter(|level| *level == Think::Off),
            "off" => None,
            _ => Think::from_word(word),
        };
        words.filter_map(level).collect()
    }

    /// The numbers that follow `phrase`, in order.
    pub(super) fn numbers_after(&self, phrase: &str) -> impl Iterator<Item = u32> {
        let rest = self.message.split_once(phrase).map_or("", |(_, rest)| rest);
        let words = rest.split(|c: char| !c.is_alphanumeric());
        words.filter_map(|word| word.parse().ok())
    }
}

/// Whether one of `phrases` is in `text`, and is not just a part of a longer word there.
pub(super) fn has_any(text: &str, phrases: &[&str]) -> bool {
    let stands_alone = |(at, phrase): (usize, &str)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + phrase.len()..].starts_with(char::is_alphanumeric)
    };
    let occurs = |phrase: &&str| text.match_indices(phrase).any(stands_alone);
    phrases.iter().any(occurs)
}
