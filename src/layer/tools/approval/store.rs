//! The questions that are open: one for each person in each session.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;

use super::{Decision, Question};
use crate::{
    layer::tools::LOG,
    message::{Address, CommandStyle, Error, Inbound},
    state::{RecordStore, chat_key, chat_prefix, format},
    turn::{Ending, Step, Turn, while_leased},
    util::debug_fields,
};

/// The open questions, by session and asker.
const OPEN: &str = "approvals";
/// Who has answered, by session and code. A late run of the turn that asked may open a question
/// again, and this keeps it from being answered again.
const ANSWERED: &str = "approvals-answered";
/// The code of a group's last question, until anything there is answered.
const LATEST: &str = "approvals-latest";
/// Beyond a question's own time. An operator may replay the turn that asked much later.
const ANSWER_KEPT: Duration = Duration::from_secs(30 * 86_400);
/// How many of a group's questions an owner's answer is looked for in.
const MOST_LISTED: usize = 1_000;
/// A question is on the screen for a moment before its turn learns that it was sent.
const RECEIPT_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(in crate::layer::tools) struct QuestionStore {
    records: Arc<dyn RecordStore>,
    ttl: Duration,
}

debug_fields!(QuestionStore, ttl);

/// The questions of one session. [`ApprovalLayer`](super::ApprovalLayer) leaves it on the turn.
#[derive(Clone)]
pub(in crate::layer::tools) struct SessionQuestions {
    store: QuestionStore,
    /// Starts each key.
    session: Arc<str>,
    is_in_group: bool,
    command_style: CommandStyle,
    bot_name: Option<Arc<str>>,
    pub(super) decision: Option<Arc<Decision>>,
}

/// A question, and its record as it was read.
pub(super) struct Found {
    pub(super) question: Question,
    record: Bytes,
}

impl QuestionStore {
    pub(in crate::layer::tools) fn new(records: Arc<dyn RecordStore>, ttl: Duration) -> Self {
        Self { records, ttl }
    }

    pub(super) async fn erase(&self, chat: &Address) -> Result<(), Error> {
        let prefix = chat_prefix(chat);
        for namespace in [OPEN, LATEST, ANSWERED] {
            self.records.remove_all(namespace, &prefix).await?;
        }
        Ok(())
    }

    pub(super) fn of_session(&self, message: &Inbound) -> SessionQuestions {
        SessionQuestions {
            store: self.clone(),
            session: chat_key(message.address(), message.session()).into(),
            is_in_group: message.is_group(),
            command_style: message.command_style(),
            bot_name: message.bot_name().map(Into::into),
            decision: None,
        }
    }
}

impl SessionQuestions {
    /// What this turn's message has decided.
    pub(in crate::layer::tools) fn decision(&self) -> Option<&Decision> {
        self.decision.as_deref()
    }

    /// What to type here to answer `question`. In a group it has the code, since an owner may be
    /// answering one of several.
    pub(super) fn command_text(&self, name: &str, question: &Question) -> String {
        let command = match self.is_in_group {
            true => format!("{name} {}", question.code),
            false => name.to_owned(),
        };
        self.command_style.write(&command, self.bot_name.as_deref())
    }

    /// Lets `question` be answered by its code.
    pub(in crate::layer::tools) async fn open(
        &self,
        turn: &Turn,
        question: &Question,
    ) -> Result<(), Error> {
        self.settle_at_end_of(turn, question);
        let QuestionStore { records, ttl } = &self.store;
        let (key, record) = (self.key(&question.asker.id), format::encode(question));
        let write = pin!(async {
            let record = Some(record.into());
            records.set(OPEN, &key, record, Some(*ttl)).await?;
            self.set_latest(Some(question.code.clone().into())).await
        });
        // The chat may have been erased while this process was paused.
        while_leased(turn.journal(), write).await
    }

    /// Once the turn that asks is over, notes when the question was shown. If the turn fails or is
    /// stopped, the chat may not have seen it, so it is withdrawn.
    pub(super) fn settle_at_end_of(&self, turn: &Turn, question: &Question) {
        let (this, mut question) = (self.clone(), question.clone());
        // An earlier run may have shown it, at a time that nobody has noted.
        let is_first_run = !turn.is_resumed() && !turn.is_continued();
        turn.on_end(async move |ended| {
            let settled = match ended.how() {
                Ending::Failed | Ending::Stopped => this.replace(&question, None).await,
                Ending::Finished | Ending::Unmanaged => {
                    let sent_at = SystemTime::now().checked_sub(RECEIPT_DELAY);
                    let sent_at = sent_at.filter(|_| is_first_run);
                    question.shown_at = sent_at.max(Some(question.asked_at));
                    this.replace(&question, Some(format::encode(&question).into())).await
                }
                _ => Ok(()),
            };
            if let Err(error) = settled {
                tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not update a question");
            }
        });
        if let Some(journal) = turn.journal() {
            journal.append(Step::EndAwaited);
        }
    }

    pub(super) async fn of_asker(&self, asker: &str) -> Result<Option<Found>, Error> {
        let record = self.store.records.get(OPEN, &self.key(asker)).await?;
        Ok(record.and_then(Found::read))
    }

    pub(super) async fn all(&self) -> Result<Vec<Found>, Error> {
        let records = (self.store.records).list(OPEN, &self.session, None, MOST_LISTED);
        let records = records.await?.into_iter();
        Ok(records
            .filter_map(|(_, record)| Found::read(record))
            .collect())
    }

    /// Whether nothing was asked or answered in the group after `question`.
    pub(super) async fn is_latest(&self, question: &Question) -> Result<bool, Error> {
        let latest = self.store.records.get(LATEST, &self.session).await?;
        Ok(latest.is_some_and(|code| code == question.code))
    }

    /// Marks `question` as answered by the message `by`. Of several messages, only one can.
    pub(super) async fn take(&self, question: &Question, by: Bytes) -> Result<bool, Error> {
        let QuestionStore { records, ttl } = &self.store;
        let (key, kept) = (self.key(&question.code), ttl.saturating_add(ANSWER_KEPT));
        let swap = records.compare_and_swap(ANSWERED, &key, None, Some(by.clone()), Some(kept));
        Ok(swap.await? || records.get(ANSWERED, &key).await? == Some(by))
    }

    /// Removes a question that was answered.
    pub(super) async fn close(&self, question: &Question) -> Result<(), Error> {
        self.replace(question, None).await?;
        self.set_latest(None).await
    }

    pub(super) async fn withdraw(&self, found: &Found) -> Result<(), Error> {
        self.swap(found, None).await
    }

    /// Changes the record of `question`, and not that of a later one of the same person.
    async fn replace(&self, question: &Question, record: Option<Bytes>) -> Result<(), Error> {
        match self.of_asker(&question.asker.id).await? {
            Some(found) if found.question.code == question.code => self.swap(&found, record).await,
            _ => Ok(()),
        }
    }

    async fn swap(&self, found: &Found, record: Option<Bytes>) -> Result<(), Error> {
        let QuestionStore { records, ttl } = &self.store;
        let (key, old) = (self.key(&found.question.asker.id), found.record.clone());
        records
            .compare_and_swap(OPEN, &key, Some(old), record, Some(*ttl))
            .await?;
        Ok(())
    }

    async fn set_latest(&self, code: Option<Bytes>) -> Result<(), Error> {
        let QuestionStore { records, ttl } = &self.store;
        if self.is_in_group {
            records.set(LATEST, &self.session, code, Some(*ttl)).await?;
        }
        Ok(())
    }

    fn key(&self, last: &str) -> String {
        format!("{}{last}", self.session)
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
