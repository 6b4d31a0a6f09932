//! When a server refuses an optional part of a request, finds the nearest request without it.
//!
//! A refusal may quote the user, who must not be able to turn a field off for everyone by naming it.
//! So adjustments are remembered only if they brought an answer, and the chat lacks the words that
//! led to them.

mod adjustments;
mod files;
mod memory;
mod refusal;
mod tools;

use std::mem;

use serde_json::Value;

pub(in crate::llm) use self::adjustments::Adjustments;
use self::{
    adjustments::THINK_FIELDS,
    files::{FILE_WORDS, FileTrials, NO_FILES_WORDS},
    refusal::has_any,
};
pub(super) use self::{memory::Memory, refusal::Refusal, tools::SentTools};
use super::{Encoded, Limits, images::Selection, think::ALL_LEVELS};
use crate::message::{Attachment, ErrorClass, Message, Part, Prompt, Think};

/// The most times that one prompt is sent again.
const MAX_REPEATS: usize = 20;
/// The most images that are left out one at a time, in search of the bad one.
const MAX_SUSPECTS: usize = 12;
/// After this many refused levels, the control itself is taken for the cause.
const MAX_REFUSED_LEVELS: usize = 2;
/// A lower token limit than this would leave too little of an answer.
const MIN_TOKENS: u32 = 1024;

/// Fields that a request does as well without, and the words by which a refusal names them.
const OPTIONAL_FIELDS: &[(&[&str], &[&str])] = &[
    (&["temperature"], &["temperature"]),
    (&["stream_options"], &["stream_options", "include_usage"]),
    (&["prompt_cache_key"], &["prompt_cache_key"]),
    (&["cache_control"], &["cache_control", "prompt caching"]),
    (&["reasoning", "summary"], &["summary", "summaries"]),
    (&["thinking", "display"], &["display"]),
    (&["include"], &["include", "encrypted content"]),
];

const THINK_WORDS: &[&str] = &[
    "reasoning",
    "reasoningeffort",
    "thinking",
    "effort",
    "budget_tokens",
    "output_config",
    "chat_template_kwargs",
];
const SIGNATURE_WORDS: &[&str] = &[
    "signature",
    "bound to a different conversation",
    "invalid_encrypted_content",
    "not persisted",
];
const IMAGE_WORDS: &[&str] = &["image", "images", "vision", "multimodal", "multi-modal"];
/// These say that the model takes no image at all, unless one of [`ONE_IMAGE_WORDS`] is there too.
const TEXT_ONLY_WORDS: &[&str] = &[
    "support image",
    "support images",
    "support vision",
    "support multimodal",
    "image input is not supported",
    "image inputs are not supported",
    "images are not supported",
    "only supported by certain models",
    "not a multimodal",
    "unknown variant",
];
const ONE_IMAGE_WORDS: &[&str] = &[
    "format", "formats", "media", "mime", "size", "large", "larger", "animated", "gif", "webp",
    "urls",
];

/// What a request carried that a server may refuse.
pub(super) struct Sent {
    /// Its fields, without the conversation.
    fields: Value,
    limits: Limits,
    think: Option<Think>,
    images: Selection,
    files: Selection,
    tools: SentTools,
    has_signed_reasoning: bool,
}

impl Sent {
    pub(super) fn new(
        encoded: &Encoded,
        limits: Limits,
        images: Selection,
        files: Selection,
        tools: SentTools,
        prompt: &Prompt,
    ) -> Self {
        let mut parts = prompt.messages().iter().flat_map(Message::parts);
        let is_content = |name: &str| matches!(name, "messages" | "input" | "tools");
        let fields = encoded.body.iter().filter(|(name, _)| !is_content(name));
        Self {
            fields: fields.map(|(name, value)| (name, value.clone())).collect(),
            limits,
            think: encoded.think,
            images,
            files,
            tools,
            has_signed_reasoning: parts.any(|part| matches!(part, Part::Opaque(_))),
        }
    }

    fn has(&self, path: &[&str]) -> bool {
        !path
            .iter()
            .fold(&self.fields, |value, name| &value[name])
            .is_null()
    }
}

/// Adjusts one prompt's request after each refusal, until the model accepts it.
#[derive(Default)]
pub(super) struct Healer {
    pub(super) adjustments: Adjustments,
    recalled: Adjustments,
    /// The words in the refusals that may have caused an adjustment for all chats.
    trigger_words: Vec<&'static str>,
    repeats: usize,
    refused_levels: usize,
    /// The sets of images still to leave out, the next one last.
    image_trials: Option<Vec<Vec<Attachment>>>,
    file_trials: FileTrials,
}

impl Healer {
    pub(super) fn new(adjustments: Adjustments) -> Self {
        Self {
            recalled: adjustments.clone(),
            adjustments,
            ..Self::default()
        }
    }

    /// The adjustments that later calls should start from, once `prompt` was answered. `None` if
    /// nothing was refused.
    pub(super) fn into_lasting_adjustments(self, prompt: &Prompt) -> Option<Adjustments> {
        if self.repeats == 0 {
            return None;
        }
        let parts = prompt.messages().iter().flat_map(Message::parts);
        let texts = parts.filter_map(|part| match part {
            Part::ToolCall(call) => Some(call.in_words().into()),
            Part::ToolResult(result) => Some(result.output.as_str().into()),
            other => other.text(),
        });
        let chat: String = texts.collect();
        let chat = chat.to_lowercase();
        let is_in_chat = |phrase: &&str| phrase.split(' ').all(|word| chat.contains(word));
        Some(match self.trigger_words.iter().any(is_in_chat) {
            // The chat itself may have caused the refusal, so keep only the refused media.
            true => Adjustments {
                this_call: self.adjustments.this_call,
                ..self.recalled
            },
            false => self.adjustments,
        })
    }

    /// Adjusts the request, and names the part that changes. `None` if nothing will help.
    pub(super) fn heal(&mut self, refusal: &Refusal, sent: &Sent) -> Option<&'static str> {
        if self.repeats == MAX_REPEATS {
            return None;
        }
        self.repeats += 1;
        match refusal.class {
            ErrorClass::Billing => return self.afford(refusal).then_some("the token limit"),
            // A scan stays, since a shorter history may make room for it.
            ErrorClass::ContextOverflow => {
                let has_text = |file: &Attachment| file.text().is_some();
                return self
                    .adjustments
                    .make_room(&sent.files, has_text)
                    .then_some("a file");
            }
            _ => {}
        }
        if sent.has_signed_reasoning
            && refusal.says(SIGNATURE_WORDS)
            && !mem::replace(&mut self.adjustments.this_call.omits_signed_reasoning, true)
        {
            return Some("earlier reasoning");
        }
        if let Some(part) = self.adjustments.heal_tools(refusal, &sent.tools) {
            self.trigger_words.extend(tools::trigger_words(refusal));
            return Some(part);
        }
        let fields = OPTIONAL_FIELDS.iter().filter(|(path, _)| sent.has(path));
        let no_files = if sent.files.sent.is_empty() {
            &[]
        } else {
            NO_FILES_WORDS
        };
        let lists = [
            THINK_WORDS,
            TEXT_ONLY_WORDS,
            no_files,
            sent.limits.token_limit_fields,
        ];
        let trigger_words = fields.map(|(_, words)| *words).chain(lists).flatten();
        self.trigger_words
            .extend(trigger_words.filter(|word| refusal.says(&[word])));
        self.heal_named(&refusal.param, refusal, sent)
            .or_else(|| self.heal_named(&refusal.message, refusal, sent))
            .or_else(|| {
                // A server that knows no such part seldom names it.
                let may_be_file =
                    refusal.class == ErrorClass::Format && !refusal.message.is_empty();
                (may_be_file && self.adjustments.leave_out(&sent.files.sent)).then_some("a file")
            })
    }

    /// A message such as "temperature must be 1 with thinking" names two fields, so the one that
    /// matters least to the chat goes first.
    fn heal_named(&mut self, text: &str, refusal: &Refusal, sent: &Sent) -> Option<&'static str> {
        let mut optional = OPTIONAL_FIELDS.iter();
        if let Some((path, words)) =
            optional.find(|(path, words)| sent.has(path) && has_any(text, words))
        {
            self.adjustments.omitted.push(path);
            Some(words[0])
        } else if self.heal_token_limit(text, refusal, sent) {
            Some("the token limit")
        } else if has_any(text, THINK_WORDS) && self.heal_think(refusal, sent) {
            Some("the think level")
        } else if has_any(text, FILE_WORDS)
            && self
                .file_trials
                .heal(&mut self.adjustments, refusal, &sent.files)
        {
            Some("a file")
        } else if has_any(text, IMAGE_WORDS) && self.heal_images(refusal, &sent.images) {
            Some("an image")
        } else {
            None
        }
    }

    /// OpenRouter checks the balance against the longest reply that the model could write.
    fn afford(&mut self, refusal: &Refusal) -> bool {
        let affordable = &mut self.adjustments.this_call.affordable_tokens;
        let tokens = refusal.numbers_after("can only afford").next();
        tokens.is_some_and(|tokens| tokens >= MIN_TOKENS && affordable.replace(tokens).is_none())
    }

    fn heal_token_limit(&mut self, text: &str, refusal: &Refusal, sent: &Sent) -> bool {
        let mut names = sent.limits.token_limit_fields.iter();
        let named = names.find(|name| sent.has(&[name]) && has_any(text, &[name]));
        let Some(limit) = named.and_then(|name| sent.fields[name].as_u64()) else {
            return false;
        };
        let adjustments = &mut self.adjustments;
        if refusal.says(&[
            "maximum",
            "at most",
            "less than",
            "too large",
            "range",
            "<=",
            "exceeds",
        ]) {
            let lower = |tokens: &u32| *tokens >= MIN_TOKENS && u64::from(*tokens) < limit;
            // Without a number to go by, this may be an overflow, which is not for this layer.
            let most = refusal.numbers_after("").filter(lower).max();
            adjustments.max_tokens = most.or(adjustments.max_tokens);
            return most.is_some();
        }
        let may_rename = sent.limits.token_limit_fields.len() > 1;
        (may_rename && !mem::replace(&mut adjustments.renames_token_limit, true))
            || (!sent.limits.requires_token_limit
                && !mem::replace(&mut adjustments.omits_token_limit, true))
    }

    fn heal_think(&mut self, refusal: &Refusal, sent: &Sent) -> bool {
        if !THINK_FIELDS.iter().any(|name| sent.has(&[name])) {
            return false;
        }
        let adjustments = &mut self.adjustments;
        let named = refusal.levels(sent.think);
        if let Some(level) = sent.think
            && !named.is_empty()
            && self.refused_levels < MAX_REFUSED_LEVELS
        {
            self.refused_levels += 1;
            // Any other levels in the message are those that the model has.
            let lists_levels = named.iter().any(|other| *other != level);
            let is_refused =
                |other: &Think| *other == level || (lists_levels && !named.contains(other));
            let refused = &mut adjustments.refused_levels;
            *refused = ALL_LEVELS
                .iter()
                .copied()
                .filter(|other| is_refused(other) || refused.contains(other))
                .collect();
            if refused.len() < ALL_LEVELS.len() {
                return true;
            }
            refused.clear();
        }
        if sent.think == Some(Think::Off) {
            return !mem::replace(&mut adjustments.omits_think_off, true);
        }
        let names_control = refusal.says(&["adaptive", "effort", "output_config", "budget_tokens"]);
        (sent.has(&["thinking"])
            && names_control
            && !mem::replace(&mut adjustments.swaps_think_control, true))
            || !mem::replace(&mut adjustments.omits_think_on, true)
    }

    /// Few servers say which image is bad. So each is left out in turn, then those of the latest
    /// message, and then all.
    fn heal_images(&mut self, refusal: &Refusal, images: &Selection) -> bool {
        if images.sent.is_empty() {
            return false;
        }
        if refusal.says(TEXT_ONLY_WORDS) && !refusal.says(ONE_IMAGE_WORDS) {
            self.adjustments.is_text_only = true;
            return true;
        }
        let trials = self.image_trials.get_or_insert_with(|| {
            let singles = images.sent.chunks(1).take(MAX_SUSPECTS);
            let latest = (images.latest > 1).then(|| &images.sent[..images.latest]);
            let mut trials: Vec<_> = singles.chain(latest).map(<[_]>::to_vec).collect();
            trials.push(images.sent.clone());
            trials.reverse();
            trials
        });
        let Some(suspects) = trials.pop() else {
            return false;
        };
        self.adjustments.this_call.suspects = suspects;
        true
    }
}
