//! The calls that a person is asked about, and their answer.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{
    layer::tools::ToolContext,
    message::{Elevated, Error, Part, Prompt, Sender, Settings, ToolCall, Trust},
    state::format,
    turn::Turn,
    util::unique,
};

/// Of the arguments in one question. Nobody would read more, and a text message could not show it.
pub(in crate::layer::tools) const MOST_BYTES_TO_APPROVE: usize = 8 << 10;

const QUESTION_CHECKPOINT: &str = "tools/question";
const DECISION_CHECKPOINT: &str = "tools/decision";

/// All the calls of one round that need approval. It is stored as it is.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::layer::tools) struct Question {
    /// Tells it from other questions. It is no secret, and gives no right.
    pub(in crate::layer::tools) code: String,
    /// Each tool's name, and its arguments as a JSON object.
    pub(in crate::layer::tools) calls: Vec<(String, String)>,
    pub(super) asker: Asker,
    pub(super) asked_at: SystemTime,
    /// The message that has answered it.
    pub(super) taken_by: Option<String>,
}

/// The person whose message led to the calls.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Asker {
    pub(super) id: String,
    other_id: Option<String>,
    name: Option<String>,
    is_member: bool,
    is_elevated: bool,
}

impl Question {
    pub(in crate::layer::tools) fn new(
        context: &ToolContext,
        calls: Vec<(String, String)>,
    ) -> Self {
        let sender = context.sender();
        Self {
            code: format!("{:08x}", unique() >> 32),
            calls,
            asker: Asker {
                id: sender.map_or("", Sender::id).to_owned(),
                other_id: sender.and_then(Sender::other_id).map(Into::into),
                name: sender.and_then(Sender::name).map(Into::into),
                is_member: context.trust() >= Trust::Member,
                is_elevated: context.elevated() != Elevated::Off,
            },
            asked_at: SystemTime::now(),
            taken_by: None,
        }
    }

    /// The question that this or an earlier run of `turn` has come to.
    pub(in crate::layer::tools) fn saved_on(turn: &Turn) -> Result<Option<Self>, Error> {
        let saved = turn.checkpoint(QUESTION_CHECKPOINT);
        saved.map(|bytes| Self::decode(&bytes)).transpose()
    }

    pub(in crate::layer::tools) async fn save_on(&self, turn: &Turn) -> Result<(), Error> {
        let bytes = format::encode(self);
        turn.save_checkpoint(QUESTION_CHECKPOINT, bytes).await
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        format::decode("approval", bytes).map_err(Error::new)
    }

    /// Its calls, for a round of the turn that answers it. The history has their first ids already.
    pub(in crate::layer::tools) fn new_calls(&self) -> Vec<Part> {
        let call = |(name, arguments): &(String, String)| {
            let id = format!("call_{:016x}", unique());
            Part::ToolCall(ToolCall::new(id, name, arguments))
        };
        self.calls.iter().map(call).collect()
    }

    /// The answer's prompt, with the rights of the person who asked. An owner who approves a guest's
    /// call must not lend the rest of that loop an owner's tools.
    pub(in crate::layer::tools) fn as_asker(&self, mut prompt: Prompt) -> Prompt {
        let asker = &self.asker;
        if prompt.sender().map(Sender::id) != Some(&asker.id) {
            let mut sender = Sender::new(&*asker.id);
            if let Some(id) = asker.other_id.as_deref() {
                sender = sender.with_other_id(id);
            }
            if let Some(name) = asker.name.as_deref() {
                sender = sender.with_name(name);
            }
            let trust = match asker {
                Asker {
                    is_elevated: true, ..
                } => Trust::Owner,
                Asker {
                    is_member: true, ..
                } => Trust::Member,
                _ => Trust::Guest,
            };
            prompt = prompt.with_sender(sender, trust);
        }
        // The question's `/elevated` may have been for one message, which this turn goes on with.
        let elevated = match prompt.elevated() {
            _ if !asker.is_elevated => Elevated::Off,
            Elevated::Off => Elevated::Ask,
            level => level,
        };
        let settings = Settings {
            elevated: Some(elevated),
            ..prompt.settings().clone()
        };
        prompt.with_settings(settings)
    }
}

/// The answer to a [`Question`].
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::layer::tools) struct Decision {
    pub(in crate::layer::tools) question: Question,
    pub(in crate::layer::tools) is_approved: bool,
}

impl Decision {
    /// What an earlier run of `turn` has decided.
    pub(super) fn saved_on(turn: &Turn) -> Result<Option<Self>, Error> {
        let saved = turn.checkpoint(DECISION_CHECKPOINT);
        let decision = saved.map(|bytes| format::decode("approval", &bytes));
        decision.transpose().map_err(Error::new)
    }

    pub(super) async fn save_on(&self, turn: &Turn) -> Result<(), Error> {
        let bytes = format::encode(self);
        turn.save_checkpoint(DECISION_CHECKPOINT, bytes).await
    }
}
