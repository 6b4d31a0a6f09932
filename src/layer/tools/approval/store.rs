//! The questions that are open: one for each person in each session.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{Decision, Question};
use crate::{
    layer::tools::LOG,
    message::{Error, Inbound},
    state::{RecordStore, chat_name::name_of, format},
    turn::{Ending, Turn},
    util::debug_fields,
};

const NAMESPACE: &str = "approvals";
/// How many of a group's questions an owner's answer is looked for in.
const MOST_LISTED: usize = 1_000;

#[derive(Clone)]
pub(in crate::layer::tools) struct Questions {
    store: Arc<dyn RecordStore>,
    ttl: Duration,
}

debug_fields!(Questions, ttl);

/// The questions of one session. [`ApprovalLayer`](super::ApprovalLayer) leaves it on the turn.
#[derive(Clone)]
pub(in crate::layer::tools) struct Approvals {
    questions: Questions,
    /// Starts each key, which ends in the id of the person who asked.
    session: Arc<str>,
    is_in_group: bool,
    pub(super) decision: Option<Arc<Decision>>,
}

/// A question, and its record as it was read.
pub(super) struct Found {
    pub(super) question: Question,
    record: Bytes,
}

impl Questions {
    pub(in crate::layer::tools) fn new(store: Arc<dyn RecordStore>, ttl: Duration) -> Self {
        Self { store, ttl }
    }

    pub(super) fn of_session(&self, message: &Inbound) -> Approvals {
        Approvals {
            questions: self.clone(),
            session: name_of(message.address(), message.session()).into(),
            is_in_group: message.is_group(),
            decision: None,
        }
    }
}

impl Approvals {
    /// What this turn's message has decided.
    pub(in crate::layer::tools) fn decision(&self) -> Option<&Decision> {
        self.decision.as_deref()
    }

    pub(in crate::layer::tools) fn is_in_group(&self) -> bool {
        self.is_in_group
    }

    /// Lets `question` be answered, unless `turn` goes on to fail or to be stopped: the chat may
    /// then not have seen it.
    pub(in crate::layer::tools) async fn open(
        &self,
        turn: &Turn,
        question: &Question,
    ) -> Result<(), Error> {
        let (this, asked) = (self.clone(), question.clone());
        turn.on_end(async move |ended| {
            if matches!(ended.how(), Ending::Failed | Ending::Stopped)
                && let Err(error) = this.close(&asked).await
            {
                tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not withdraw a question");
            }
        });
        let Questions { store, ttl } = &self.questions;
        let (key, record) = (self.key(&question.asker.id), format::encode(question));
        Ok(store
            .set(NAMESPACE, &key, Some(record.into()), Some(*ttl))
            .await?)
    }

    pub(super) async fn of_asker(&self, asker: &str) -> Result<Option<Found>, Error> {
        let record = self
            .questions
            .store
            .get(NAMESPACE, &self.key(asker))
            .await?;
        Ok(record.and_then(Found::read))
    }

    pub(super) async fn all(&self) -> Result<Vec<Found>, Error> {
        let records = (self.questions.store).list(NAMESPACE, &self.session, None, MOST_LISTED);
        let records = records.await?.into_iter();
        Ok(records
            .filter_map(|(_, record)| Found::read(record))
            .collect())
    }

    /// Marks a question as answered by the message `by`. Of several messages, only one can.
    pub(super) async fn take(&self, found: &Found, by: String) -> Result<bool, Error> {
        if let Some(taker) = &found.question.taken_by {
            return Ok(*taker == by);
        }
        let mut taken = found.question.clone();
        taken.taken_by = Some(by);
        self.swap(found, Some(format::encode(&taken).into())).await
    }

    pub(super) async fn withdraw(&self, found: &Found) -> Result<(), Error> {
        self.swap(found, None).await.map(drop)
    }

    /// Removes `question`, and no later one of the same person.
    pub(super) async fn close(&self, question: &Question) -> Result<(), Error> {
        match self.of_asker(&question.asker.id).await? {
            Some(found) if found.question.code == question.code => self.withdraw(&found).await,
            _ => Ok(()),
        }
    }

    async fn swap(&self, found: &Found, record: Option<Bytes>) -> Result<bool, Error> {
        let Questions { store, ttl } = &self.questions;
        let (key, old) = (self.key(&found.question.asker.id), found.record.clone());
        let swapped = store.compare_and_swap(NAMESPACE, &key, Some(old), record, Some(*ttl));
        Ok(swapped.await?)
    }

    fn key(&self, asker: &str) -> String {
        format!("{}{asker}", self.session)
    }
}

impl Found {
    /// A record that cannot be read must not fail each message of its chat until it expires.
    fn read(record: Bytes) -> Option<Self> {
        let question = Question::decode(&record).inspect_err(
            |error| tracing::warn!(target: LOG, %error, "a question cannot be answered"),
        );
        Some(Self {
            question: question.ok()?,
            record,
        })
    }
}
