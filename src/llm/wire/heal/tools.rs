//! Answers a refusal of the tools on offer, or of the calls in the conversation.

use std::mem;

use super::{
    adjustments::Adjustments,
    refusal::{Refusal, has_any},
};

const NO_TOOLS_WORDS: &[&str] = &[
    "support tools",
    "support tool use",
    "support tool calling",
    "support function calling",
    "tools is not supported",
    "tools are not supported",
    "tool use is not supported",
    "tool calling is not supported",
    "function calling is not supported",
    "function calling is not enabled",
    "unsupported parameter: 'tools'",
    "enable-auto-tool-choice",
];
/// OpenRouter picks among a model's hosts by all of a request, so the next one may find a host.
const ROUTING_WORDS: &[&str] = &["no endpoints found"];
const SCHEMA_WORDS: &[&str] = &["schema", "function_declarations"];
/// What comes before a tool's index. Gemini's first index is that of the whole list.
const BEFORE_INDEX: [&str; 3] = ["function_declarations[", "tools[", "tools."];
const SHORT_ID_WORDS: &[&str] = &["length of 9"];
const REASONING_WORDS: &[&str] = &["reasoning_content"];
const CALL_WORDS: &[&str] = &[
    "tool_use",
    "tool_result",
    "tool_call",
    "tool_calls",
    "tool call",
    "tool calls",
    "function_call",
    "function call",
    "call_id",
    "role 'tool'",
    "redacted_thinking",
    "thinking block",
    "thought_signature",
];

/// What a request had of tools.
pub(in crate::llm::wire) struct SentTools {
    /// Of those on offer, in order.
    pub(in crate::llm::wire) names: Vec<String>,
    /// Whether its conversation had calls or results, other than in words.
    pub(in crate::llm::wire) has_tool_parts: bool,
}

/// The words in `refusal` that may adjust the requests of all chats.
pub(super) fn trigger_words(refusal: &Refusal) -> impl Iterator<Item = &'static str> {
    let lists = [
        NO_TOOLS_WORDS,
        SCHEMA_WORDS,
        SHORT_ID_WORDS,
        REASONING_WORDS,
    ];
    let words = lists.into_iter().flatten().copied();
    words.filter(|word| refusal.says(&[word]))
}

impl Adjustments {
    /// Names the part that changes. `None` if the refusal is not about tools.
    pub(super) fn heal_tools(
        &mut self,
        refusal: &Refusal,
        sent: &SentTools,
    ) -> Option<&'static str> {
        if sent.names.is_empty() {
            return None;
        }
        let turn_on = |flag: &mut bool| !mem::replace(flag, true);
        if refusal.says(NO_TOOLS_WORDS) {
            self.this_call.omits_tools = true;
            self.takes_no_tools = !refusal.says(ROUTING_WORDS);
            Some("the tools")
        } else if let Some(tool) = tool_with_bad_schema(refusal, &sent.names) {
            tracing::warn!(
                tool,
                "the model refuses a tool's schema; leaving the tool out"
            );
            self.refused_tools.push(tool.to_owned());
            Some("a tool")
        } else if !sent.has_tool_parts {
            None
        } else if refusal.says(SHORT_ID_WORDS) && turn_on(&mut self.needs_short_ids) {
            Some("the ids of calls")
        } else if refusal.says(REASONING_WORDS) && turn_on(&mut self.needs_reasoning_field) {
            Some("calls without reasoning")
        } else if [CALL_WORDS, REASONING_WORDS]
            .iter()
            .any(|it| refusal.says(it))
            || has_any(&refusal.param, CALL_WORDS)
        {
            // Some of these name thinking, which must not be turned off for other chats.
            self.this_call.sends_calls_as_text = true;
            Some("earlier calls")
        } else {
            None
        }
    }
}

fn tool_with_bad_schema<'a>(refusal: &Refusal, names: &'a [String]) -> Option<&'a str> {
    if !refusal.says(SCHEMA_WORDS) {
        return None;
    }
    let index_after = |start: &str| {
        let mut texts = [&refusal.param, &refusal.message].into_iter();
        let (_, rest) = texts.find_map(|text| text.split_once(start))?;
        rest.split([']', '.', ':']).next()?.parse().ok()
    };
    let is_named = |name: &String| {
        let named = format!("function '{}'", name.to_lowercase());
        refusal.message.contains(&named)
    };
    let index = BEFORE_INDEX.into_iter().find_map(index_after);
    Some(names.get(index.or_else(|| names.iter().position(is_named))?)?)
}
