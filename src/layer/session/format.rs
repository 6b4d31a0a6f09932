//! A session as a store keeps it.

use std::{
    collections::HashMap,
    mem,
    ops::{Not, Range},
    str::FromStr,
    sync::Arc,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    SessionKey, SessionState,
    history::{Exchange, History, Source},
    rounds::Round,
    truncation::{PromptSize, Truncation},
};
use crate::{
    message::{
        Answerer, CallStatus, CredentialKind, MediaSource, Message, ModelChoice, ModelRef, Part,
        Role, Settings, ToolCall, ToolResult,
    },
    state::{
        FormatError, chat_key, format,
        message_format::{AttachmentV1, TimeV1},
    },
    turn::Totals,
};

/// How an error names the value.
pub(super) const WHAT: &str = "session";
const UNKNOWN_PART: &str = "[Something was here that cannot be shown]";

impl SessionKey {
    /// A text that stands for this key and no other, in every release.
    pub fn to_name(&self) -> String {
        chat_key(self.address(), self.name())
    }
}

impl SessionState {
    /// The session in a form that every later release can read.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::encode(&SessionV1 {
            summary: self.history.summary.clone(),
            exchanges: self.history.exchanges.iter().map(Into::into).collect(),
            ..SessionV1::without_history(self)
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        format::decode::<SessionV1>(WHAT, bytes).map(Into::into)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SessionV1 {
    revision: u64,
    summary: Option<String>,
    exchanges: Vec<ExchangeV1>,
    settings: SettingsV1,
    tokens: Option<(u64, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_tokens: Option<(u64, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_key: Option<String>,
    cost: Option<f64>,
    context_tokens: Option<u64>,
    /// Input tokens, and the bytes and images that they count, unless the server cuts there.
    #[serde(skip_serializing_if = "Option::is_none")]
    truncation: Option<(u64, Option<(u64, u64)>)>,
    /// The files that those tokens count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    files: Option<u64>,
    /// The tools that they count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tools: Option<u64>,
    compactions: u32,
    resets: u64,
    last_answerer: Option<AnswererV1>,
    last_note: Option<String>,
    last_message_id: Option<String>,
    last_message_at: Option<TimeV1>,
    updated_at: Option<TimeV1>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ExchangeV1 {
    question: Vec<PartV1>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rounds: Vec<RoundV1>,
    answer: Option<Vec<PartV1>>,
    #[serde(default, skip_serializing_if = "Not::not")]
    is_for_owners: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_id: Option<Arc<str>>,
    /// The id of each message, and the place of its text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sources: Vec<(Arc<str>, Option<Range<usize>>)>,
    /// Every stored part that it refers to. A release keeps those even for content that it does not know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    media: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct RoundV1 {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    words: String,
    calls: Vec<CallV1>,
}

/// A call and its result are one value, so neither can be stored without the other.
#[derive(Serialize, Deserialize)]
struct CallV1 {
    id: String,
    name: String,
    arguments: String,
    result: String,
    #[serde(with = "CallStatusV1")]
    status: CallStatus,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CallStatus", rename_all = "snake_case")]
enum CallStatusV1 {
    #[serde(rename = "ok")]
    Succeeded,
    Failed,
    NotRun,
    AwaitsApproval,
    #[serde(other)]
    Unknown,
}

/// Each kind of content is a field, so a new kind needs no new version. A release that does not
/// know the kind reads the `text` beside it.
#[derive(Default, Serialize, Deserialize)]
struct PartV1 {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<AttachmentV1>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<AttachmentV1>,
    /// The stored part that has the bytes, which are then empty here.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes_in: Option<String>,
}

/// Each setting is the word that a user types for it.
#[derive(Serialize, Deserialize)]
struct SettingsV1 {
    think: Option<String>,
    verbose: Option<String>,
    reasoning: Option<String>,
    elevated: Option<String>,
    model: Option<ModelV1>,
    profile: Option<String>,
}

/// The provider and the model.
#[derive(Serialize, Deserialize)]
struct ModelV1(String, String);

#[derive(Serialize, Deserialize)]
struct AnswererV1 {
    model: ModelV1,
    context_size: Option<u64>,
    profile: Option<ProfileV1>,
    fallback_from: Option<ModelV1>,
}

/// The profile's id, and the kind of its credential.
#[derive(Serialize, Deserialize)]
struct ProfileV1(Arc<str>, #[serde(with = "CredentialKindV1")] CredentialKind);

#[derive(Serialize, Deserialize)]
#[serde(remote = "CredentialKind", rename_all = "lowercase")]
enum CredentialKindV1 {
    Token,
    OAuth,
    #[serde(other, rename = "key")]
    ApiKey,
}

impl SessionV1 {
    pub(super) fn without_history(state: &SessionState) -> Self {
        Self {
            revision: state.revision,
            summary: None,
            exchanges: Vec::new(),
            settings: (&state.settings).into(),
            tokens: state.totals.tokens,
            cache_tokens: Some(state.totals.cache).filter(|tokens| *tokens != (0, 0)),
            cache_key: state.cache_key.as_deref().map(Into::into),
            cost: state.totals.cost,
            context_tokens: state.context_tokens,
            truncation: state.truncation.map(|known| match known {
                Truncation::NotSeen { tokens, size } => (tokens, Some((size.bytes, size.images))),
                Truncation::At { tokens } => (tokens, None),
            }),
            files: match state.truncation {
                Some(Truncation::NotSeen { size, .. }) if size.files > 0 => Some(size.files),
                _ => None,
            },
            tools: match state.truncation {
                Some(Truncation::NotSeen { size, .. }) if size.tools > 0 => Some(size.tools),
                _ => None,
            },
            compactions: state.compactions,
            resets: state.resets,
            last_answerer: state.last_answerer.as_ref().map(Into::into),
            last_note: state.last_note.clone(),
            last_message_id: state.last_message_id.as_deref().map(Into::into),
            last_message_at: state.last_message_at.map(Into::into),
            updated_at: state.updated_at.map(Into::into),
        }
    }
}

impl From<SessionV1> for SessionState {
    fn from(stored: SessionV1) -> Self {
        Self {
            revision: stored.revision,
            history: History {
                summary: stored.summary,
                exchanges: stored.exchanges.into_iter().map(Into::into).collect(),
            },
            settings: stored.settings.into(),
            totals: Totals {
                tokens: stored.tokens,
                cache: stored.cache_tokens.unwrap_or_default(),
                cost: stored.cost,
            },
            cache_key: stored.cache_key.map(Into::into),
            context_tokens: stored.context_tokens,
            truncation: stored.truncation.map(|(tokens, size)| match size {
                Some((bytes, images)) => Truncation::NotSeen {
                    tokens,
                    size: PromptSize {
                        bytes,
                        images,
                        files: stored.files.unwrap_or(0),
                        tools: stored.tools.unwrap_or(0),
                    },
                },
                None => Truncation::At { tokens },
            }),
            compactions: stored.compactions,
            resets: stored.resets,
            last_answerer: stored.last_answerer.map(Into::into),
            last_note: stored.last_note,
            last_message_id: stored.last_message_id.map(Into::into),
            last_message_at: stored.last_message_at.map(Into::into),
            updated_at: stored.updated_at.map(Into::into),
            loaded: None,
        }
    }
}

impl From<&Exchange> for ExchangeV1 {
    fn from(exchange: &Exchange) -> Self {
        let source = |source: &Source| (source.id.clone(), source.text.clone());
        Self {
            question: parts_of(&exchange.question),
            rounds: exchange.rounds.iter().map(Into::into).collect(),
            answer: exchange.answer.as_ref().map(parts_of),
            is_for_owners: exchange.is_for_owners,
            message_id: exchange.message_id.clone(),
            sources: exchange.sources.iter().map(source).collect(),
            media: Vec::new(),
        }
    }
}

impl From<ExchangeV1> for Exchange {
    fn from(stored: ExchangeV1) -> Self {
        let answer = |parts| message_of(Role::Assistant, parts);
        let source = |(id, text)| Source { id, text };
        Self {
            question: message_of(Role::User, stored.question),
            rounds: stored.rounds.into_iter().map(Into::into).collect(),
            answer: stored.answer.map(answer),
            is_for_owners: stored.is_for_owners,
            message_id: stored.message_id,
            sources: stored.sources.into_iter().map(source).collect(),
        }
    }
}

impl From<&Round> for RoundV1 {
    fn from(round: &Round) -> Self {
        let call = |(call, result): (ToolCall, ToolResult)| CallV1 {
            id: call.id,
            name: call.name,
            arguments: call.arguments,
            status: result.status(),
            result: result.output,
        };
        Self {
            words: round.words().into(),
            calls: round.calls().iter().cloned().map(call).collect(),
        }
    }
}

impl From<RoundV1> for Round {
    fn from(stored: RoundV1) -> Self {
        let pair = |stored: CallV1| {
            let call = ToolCall::new(stored.id, stored.name, stored.arguments);
            let result = ToolResult::new(&call, stored.result).with_status(stored.status);
            (call, result)
        };
        Self::new(&stored.words, stored.calls.into_iter().map(pair))
    }
}

impl ExchangeV1 {
    /// Hands the bytes of each medium to `store`, and keeps the name that it gives.
    pub(super) fn detach_media(&mut self, mut store: impl FnMut(Bytes) -> String) {
        let mut names = Vec::new();
        for part in self.parts() {
            let medium = part.image.as_mut().or(part.file.as_mut());
            if let Some(MediaSource::Bytes(data)) = medium.map(|it| &mut it.source) {
                names.push(part.bytes_in.insert(store(mem::take(data))).clone());
            }
        }
        self.media = names;
    }

    /// Puts the bytes back, and gives the names that it refers to. `None` if one is missing.
    pub(super) fn restore_media(&mut self, stored: &HashMap<String, Bytes>) -> Option<Vec<String>> {
        for part in self.parts() {
            let medium = part.image.as_mut().or(part.file.as_mut());
            if let (Some(medium), Some(name)) = (medium, &part.bytes_in) {
                medium.source = MediaSource::Bytes(stored.get(name)?.clone());
            }
        }
        Some(mem::take(&mut self.media))
    }

    fn parts(&mut self) -> impl Iterator<Item = &mut PartV1> {
        let answer = self.answer.iter_mut().flatten();
        self.question.iter_mut().chain(answer)
    }
}

fn parts_of(message: &Message) -> Vec<PartV1> {
    let part = |part: &Part| match part {
        Part::Text(text) => Some(PartV1 {
            text: Some(text.clone()),
            ..PartV1::default()
        }),
        Part::Image(image) => Some(PartV1 {
            image: Some(image.into()),
            ..PartV1::default()
        }),
        Part::File(file) => Some(PartV1 {
            file: Some(file.into()),
            ..PartV1::default()
        }),
        // Calls are kept in rounds, and opaque data lives within one turn.
        Part::ToolCall(_) | Part::ToolResult(_) | Part::Opaque(_) => None,
    };
    message.parts().iter().filter_map(part).collect()
}

fn message_of(role: Role, parts: Vec<PartV1>) -> Message {
    let part = |part: PartV1| match (part.image, part.file) {
        (Some(image), _) => Part::Image(image.into()),
        (None, Some(file)) => Part::File(file.into()),
        (None, None) => Part::Text(part.text.unwrap_or_else(|| UNKNOWN_PART.into())),
    };
    Message::new(role, parts.into_iter().map(part))
}

impl From<&Settings> for SettingsV1 {
    fn from(settings: &Settings) -> Self {
        let choice = settings.model.as_ref();
        Self {
            think: settings.think.map(|value| value.to_string()),
            verbose: settings.verbose.map(|value| value.to_string()),
            reasoning: settings.reasoning.map(|value| value.to_string()),
            elevated: settings.elevated.map(|value| value.to_string()),
            model: choice.map(|choice| choice.model().into()),
            profile: choice.and_then(ModelChoice::profile).map(Into::into),
        }
    }
}

impl From<SettingsV1> for Settings {
    fn from(stored: SettingsV1) -> Self {
        /// A value that only a newer release knows is read as unset.
        fn known<T: FromStr>(word: Option<String>) -> Option<T> {
            word?.parse().ok()
        }
        let mut model = stored.model.map(|model| ModelChoice::new(model.into()));
        if let Some(profile) = stored.profile {
            model = model.map(|choice| choice.with_profile(profile));
        }
        Self {
            think: known(stored.think),
            verbose: known(stored.verbose),
            reasoning: known(stored.reasoning),
            elevated: known(stored.elevated),
            model,
        }
    }
}

impl From<&ModelRef> for ModelV1 {
    fn from(model: &ModelRef) -> Self {
        Self(model.provider().into(), model.model().into())
    }
}

impl From<ModelV1> for ModelRef {
    fn from(stored: ModelV1) -> Self {
        Self::new(stored.0, stored.1)
    }
}

impl From<&Answerer> for AnswererV1 {
    fn from(answerer: &Answerer) -> Self {
        Self {
            model: (&answerer.model).into(),
            context_size: answerer.context_size,
            profile: answerer
                .profile
                .clone()
                .map(|(id, kind)| ProfileV1(id, kind)),
            fallback_from: answerer.fallback_from.as_ref().map(Into::into),
        }
    }
}

impl From<AnswererV1> for Answerer {
    fn from(stored: AnswererV1) -> Self {
        Self {
            context_size: stored.context_size,
            profile: stored.profile.map(|ProfileV1(id, kind)| (id, kind)),
            fallback_from: stored.fallback_from.map(Into::into),
            ..Self::new(stored.model.into())
        }
    }
}
