//! The calls that a person is asked about, and their answer.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{
    layer::tools::ToolContext,
    message::{Elevated, Error, Inbound, Part, Prompt, Sender, Settings, ToolCall, Trust},
    state::format,
    turn::{OnBehalfOf, Turn},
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
    pub(in crate::layer::tools) asked_at: SystemTime,
    /// Set when its turn ends. Only from then on does an answer without the code count.
    pub(super) shown_at: Option<SystemTime>,
}

/// The person whose message led to the calls.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Asker {
    pub(super) id: String,
    other_id: Option<String>,
    name: Option<String>,
    #[serde(with = "StoredTrust")]
    trust: Trust,
    #[serde(with = "StoredLevel")]
    elevated: Elevated,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Trust", rename_all = "snake_case")]
enum StoredTrust {
    Guest,
    Member,
    Owner,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Elevated", rename_all = "snake_case")]
enum StoredLevel {
    On,
    Off,
    Ask,
    Full,
}

impl Asker {
    pub(super) fn is_elevated(&self) -> bool {
        self.elevated != Elevated::Off
    }

    /// Their rights in the turn of `answer`. If that is their own, their role is as it is now.
    pub(super) fn rights_in(&self, answer: &Inbound) -> OnBehalfOf {
        let is_own = answer.sender().id() == self.id;
        let trust = if is_own { answer.trust() } else { self.trust };
        OnBehalfOf::new(trust, self.elevated)
    }

    fn sender(&self) -> Sender {
        let mut sender = Sender::new(&*self.id);
        if let Some(id) = self.other_id.as_deref() {
            sender = sender.with_other_id(id);
        }
        match self.name.as_deref() {
            Some(name) => sender.with_name(name),
            None => sender,
        }
    }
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
                trust: context.trust(),
                elevated: context.elevated(),
            },
            asked_at: SystemTime::now(),
            shown_at: None,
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

    /// The answer's prompt and its tools' context, with the rights of the person who asked. An owner
    /// who approves a guest's call must lend the rest of that loop nothing of their own.
    pub(in crate::layer::tools) fn as_asker(&self, prompt: Prompt) -> (Prompt, ToolContext) {
        let asker = &self.asker;
        // The question's `/elevated` may have been for one message, which this turn goes on with.
        let settings = Settings {
            elevated: Some(asker.elevated),
            ..prompt.settings().clone()
        };
        let prompt = prompt.with_settings(settings);
        if prompt.sender().map(Sender::id) == Some(&asker.id) {
            return (prompt.clone(), ToolContext::of(&prompt));
        }
        let prompt = prompt.with_sender(asker.sender(), asker.trust);
        let mut for_tools = prompt.clone();
        for_tools.extensions_mut().clear();
        (prompt, ToolContext::of(&for_tools))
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
