//! What is known of models. Settings override all of it.

use crate::{
    llm::{MaxTokensField, ThinkControl, wire::ApiUrl},
    message::Think::{self, High, Low, Medium, Minimal, Off},
};

/// Levels by domain and model name; the first row that matches wins. A name counts only at its
/// vendor's domain, since a local server may give any name to any model.
const LEVELS: &[(&str, &[&str], &[Think])] = &[
    (
        "openai.com",
        &["gpt-3.5", "gpt-4", "gpt-4o", "gpt-4.1", "gpt-5-chat"],
        &[Off],
    ),
    ("openai.com", &["o1", "o3", "o4"], &[Low, Medium, High]),
    ("openai.com", &["gpt-5-pro"], &[High]),
    ("openai.com", &["gpt-5"], &[Minimal, Low, Medium, High]),
    ("openai.com", &["gpt-5.1"], &[Off, Low, Medium, High]),
    (
        "googleapis.com",
        &["gemini-2.5-flash"],
        &[Off, Minimal, Low, Medium, High],
    ),
    // Only some of the others take `minimal`.
    ("googleapis.com", &["gemini"], &[Low, Medium, High]),
];

/// How one model on one server wants to be called.
#[derive(Debug, PartialEq)]
pub(super) struct Traits {
    pub(super) levels: Option<&'static [Think]>,
    control: ThinkControl,
    pub(super) max_tokens_field: MaxTokensField,
    /// It refuses a temperature unless its thinking is off.
    pub(super) fixed_temperature: bool,
}

impl Traits {
    pub(super) fn of(url: &ApiUrl, model: &str) -> Self {
        let is_of = |family: &&str| {
            let rest = model.strip_prefix(*family);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        let row = LEVELS
            .iter()
            .find(|(domain, families, _)| url.is_at(domain) && families.iter().any(is_of));
        let at_openai = url.is_at("openai.com") || url.is_at("openai.azure.com");
        let reasons = model.starts_with("gpt-5") || ["o1", "o3", "o4"].iter().any(is_of);
        let at_openrouter = url.is_at("openrouter.ai");
        Self {
            levels: row.map(|(.., levels)| *levels),
            control: if at_openrouter {
                ThinkControl::Reasoning
            } else {
                ThinkControl::ReasoningEffort
            },
            max_tokens_field: if at_openai || reasons {
                MaxTokensField::MaxCompletionTokens
            } else {
                MaxTokensField::MaxTokens
            },
            fixed_temperature: at_openai && reasons,
        }
    }

    /// The control that is `set`, unless it is one of the other API.
    pub(super) fn control_for(&self, set: Option<ThinkControl>) -> ThinkControl {
        match set {
            None | Some(ThinkControl::Budget | ThinkControl::Adaptive) => self.control,
            Some(control) => control,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traits(host: &str, model: &str) -> Traits {
        let url = ApiUrl::parse(&format!("https://{host}/v1"), str::to_owned);
        Traits::of(&url.unwrap(), model)
    }

    #[test]
    fn a_name_is_trusted_only_at_its_vendor() {
        assert_eq!(
            traits("api.openai.com", "gpt-4o-mini").levels,
            Some(&[Off][..])
        );
        assert_eq!(traits("localhost", "gpt-4o-mini").levels, None);
        assert_eq!(traits("notopenai.com", "gpt-4o-mini").levels, None);
    }

    #[test]
    fn a_later_version_is_not_taken_for_an_earlier_one() {
        let levels = |model| traits("api.openai.com", model).levels;
        assert_eq!(
            levels("gpt-5-mini"),
            Some(&[Minimal, Low, Medium, High][..])
        );
        assert_eq!(levels("gpt-5.1"), Some(&[Off, Low, Medium, High][..]));
        assert_eq!(levels("gpt-5.9"), None);
    }

    #[test]
    fn only_gemini_2_5_flash_can_stop_thinking() {
        let levels = |model| {
            traits("generativelanguage.googleapis.com", model)
                .levels
                .unwrap()
        };
        assert!(levels("gemini-2.5-flash-lite").contains(&Off));
        assert_eq!(levels("gemini-2.5-pro"), [Low, Medium, High]);
    }

    #[test]
    fn each_server_gets_its_own_fields() {
        let openai = traits("api.openai.com", "o3-mini");
        assert_eq!(openai.max_tokens_field, MaxTokensField::MaxCompletionTokens);
        assert!(openai.fixed_temperature);
        assert_eq!(
            traits("localhost:11434", "llama3").max_tokens_field,
            MaxTokensField::MaxTokens
        );
        let openrouter = traits("openrouter.ai", "any");
        for set in [None, Some(ThinkControl::Budget)] {
            assert_eq!(openrouter.control_for(set), ThinkControl::Reasoning);
        }
    }
}
