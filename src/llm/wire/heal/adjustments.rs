use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value};

use crate::{
    llm::wire::{Encoded, Limits},
    message::{Attachment, MediaSource, Think, Tool},
};

/// The fields in which any of the APIs takes a think level.
pub(super) const THINK_FIELDS: &[&str] = &[
    "reasoning_effort",
    "reasoning",
    "chat_template_kwargs",
    "thinking",
    "output_config",
];

const MAX_REFUSED_MEDIA: usize = 256;

/// How requests to one model depart from what the settings and the table say.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::llm) struct Adjustments {
    /// The paths of the fields to leave out.
    pub(super) omitted: Vec<&'static [&'static str]>,
    pub(in crate::llm) refused_levels: Vec<Think>,
    /// A server may take one of the two kinds of request and not the other.
    pub(super) omits_think_off: bool,
    pub(super) omits_think_on: bool,
    /// In Messages: a budget in place of an effort, or the other way round.
    pub(in crate::llm) swaps_think_control: bool,
    pub(super) renames_token_limit: bool,
    pub(super) omits_token_limit: bool,
    pub(super) max_tokens: Option<u32>,
    pub(in crate::llm::wire) is_text_only: bool,
    pub(in crate::llm::wire) takes_no_files: bool,
    pub(super) refused_media: Vec<u64>,
    pub(super) takes_no_tools: bool,
    /// The names of the tools whose schemas were refused.
    pub(super) refused_tools: Vec<String>,
    /// In Chat Completions: Mistral's form of a call's id.
    pub(in crate::llm) needs_short_ids: bool,
    /// In Chat Completions: `reasoning_content` in each of the model's messages.
    pub(in crate::llm) needs_reasoning_field: bool,
    pub(super) this_call: ForOneCall,
}

/// What says nothing of later calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ForOneCall {
    /// The images that are left out to see whether they are the cause.
    pub(super) suspects: Vec<Attachment>,
    /// The files whose text goes in their place, for the same reason.
    pub(super) refused_files: Vec<Attachment>,
    /// What the balance of this key pays for.
    pub(super) affordable_tokens: Option<u32>,
    pub(super) omits_signed_reasoning: bool,
    pub(super) omits_tools: bool,
    pub(super) sends_calls_as_text: bool,
}

impl Adjustments {
    #[cfg(feature = "_vendor")]
    pub(in crate::llm::wire) fn omits_signed_reasoning(&self) -> bool {
        self.this_call.omits_signed_reasoning
    }

    pub(in crate::llm::wire) fn sends_calls_as_text(&self) -> bool {
        self.this_call.sends_calls_as_text
    }

    pub(in crate::llm::wire) fn takes_tool(&self, tool: &Tool) -> bool {
        let omits_all = self.takes_no_tools || self.this_call.omits_tools;
        !omits_all && !self.refused_tools.contains(&tool.name)
    }

    pub(in crate::llm::wire) fn refuses_all(&self, tools: &[Tool]) -> bool {
        !tools.is_empty() && !tools.iter().any(|tool| self.takes_tool(tool))
    }

    pub(in crate::llm::wire) fn suspects(&self, medium: &Attachment) -> bool {
        self.this_call.suspects.contains(medium) || self.this_call.refused_files.contains(medium)
    }

    pub(in crate::llm::wire) fn refuses(&self, medium: &Attachment) -> bool {
        let known = &self.refused_media;
        self.suspects(medium) || (!known.is_empty() && known.contains(&fingerprint(medium)))
    }

    /// The lowest of `wanted` and the limits that the server has named.
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) fn token_limit(&self, wanted: Option<u32>) -> Option<u32> {
        let limits = [wanted, self.max_tokens, self.this_call.affordable_tokens];
        limits.into_iter().flatten().min()
    }

    /// Takes out of a request the fields that were refused.
    pub(in crate::llm::wire) fn apply(&self, encoded: &mut Encoded, limits: &Limits) {
        let body = &mut encoded.body;
        for path in &self.omitted {
            remove(body, path);
        }
        let omits_think = match encoded.think {
            Some(Think::Off) => self.omits_think_off,
            _ => self.omits_think_on,
        };
        if omits_think {
            body.retain(|name, _| !THINK_FIELDS.contains(&name.as_str()));
            encoded.think = None;
        }
        let names = limits.token_limit_fields;
        if self.omits_token_limit {
            body.retain(|name, _| !names.contains(&name.as_str()));
        } else if self.renames_token_limit
            && let Some(sent) = names.iter().position(|name| body.contains_key(*name))
            && let Some(limit) = body.remove(names[sent])
        {
            body.insert(names[(sent + 1) % names.len()].into(), limit);
        }
    }

    /// What is worth remembering, now that a request with these adjustments was answered.
    pub(super) fn confirmed(mut self) -> Self {
        let this_call = std::mem::take(&mut self.this_call);
        let refused = this_call.suspects.iter().chain(&this_call.refused_files);
        self.refused_media.extend(refused.map(fingerprint));
        let excess = self.refused_media.len().saturating_sub(MAX_REFUSED_MEDIA);
        self.refused_media.drain(..excess);
        self
    }
}

fn remove(object: &mut Map<String, Value>, path: &[&str]) {
    match path {
        [] => {}
        [name] => drop(object.remove(*name)),
        [name, rest @ ..] => {
            if let Some(Value::Object(inner)) = object.get_mut(*name) {
                remove(inner, rest);
            }
        }
    }
}

/// Identifies an image or a file in a later prompt, without keeping its data.
fn fingerprint(medium: &Attachment) -> u64 {
    let mut hasher = DefaultHasher::new();
    match medium.source() {
        MediaSource::Bytes(data) => data.hash(&mut hasher),
        MediaSource::Url(name) | MediaSource::Platform(name) => name.hash(&mut hasher),
    }
    hasher.finish()
}
