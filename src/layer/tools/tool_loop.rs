//! Asks the model and runs its calls, in turns, as one stream of events.

use std::{
    collections::{HashSet, VecDeque},
    mem,
    sync::{Arc, Weak},
    time::SystemTime,
};

use futures::{TryStreamExt, stream};
use tower::Service;

use super::{
    LOG, ToolContext,
    approval::{Question, SessionQuestions},
    conversation::Conversation,
    draft::{Draft, Said},
    lines,
    passed_up::PassedUp,
    runner::{Runner, Toolbox},
};
use crate::{
    message::{
        BoxError, CallStatus, Error, ErrorClass, Event, LlmError, Part, Prompt, Reply, Restarts,
    },
    turn::{ToolLog, ToolRound, Turn},
    util::call_ready,
};

/// Of one reply, to leave their repeats out of the later ones.
const MOST_NOTES_KEPT: usize = 16;

/// Each round is two parts of the reply: the model's words with its calls, and then the results.
/// A part ends only once the log has it, so that a later run can tell it again.
struct ToolLoop<S> {
    model: S,
    _running: Arc<()>,
    conversation: Conversation,
    /// How many messages the caller's prompt had.
    asked_with: usize,
    runner: Runner,
    /// What the reader gets before the next step.
    events: VecDeque<Event>,
    step: Step,
    /// Those of the rounds that are over. A provider may give the same note with each reply.
    notes: HashSet<String>,
    notes_of_round: Vec<String>,
}

/// On a turn, while a loop has the other end. Two loops would run each other's calls.
#[derive(Default)]
struct Running(Weak<()>);

impl Running {
    fn claim(turn: &Turn) -> Result<Arc<()>, Error> {
        let claim = Arc::new(());
        turn.update(|Self(holder)| {
            if holder.strong_count() > 0 {
                return Err(Error::new(
                    "the turn has a tool loop already; ask on a new turn, or with `Prompt::without_tool_loop`",
                ));
            }
            *holder = Arc::downgrade(&claim);
            Ok(claim)
        })
    }
}

enum Step {
    AskModel,
    Read(Reply, Draft),
    RunTools,
    AwaitApproval(Question),
    Done,
}

/// Resolves as the model's first call does, so that Session can still answer an overflow.
pub(super) async fn start<S>(
    toolbox: Arc<Toolbox>,
    model: S,
    mut prompt: Prompt,
) -> Result<Reply, Error>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    let turn = prompt.turn().clone();
    let running = Running::claim(&turn)?;
    let questions = turn.get::<SessionQuestions>();
    let mut context = ToolContext::of(&prompt);
    if let Some(decision) = questions.as_ref().and_then(SessionQuestions::decision) {
        (prompt, context) = decision.question.as_asker(prompt);
        // Before the sources are asked, so that one that is still starting knows that it is needed.
        let log = ToolLog::of(&turn)?;
        if log.rounds().is_empty() {
            log.add_round(&turn, decision.question.new_calls()).await?;
        }
    }
    let runner = Runner::new(toolbox, context, questions, prompt.tools()).await?;
    let (rounds, asked_with) = (runner.log.rounds(), prompt.messages().len());
    let earlier_rounds = PassedUp::restore(&mut prompt, &rounds);
    let prompt = prompt.with_calls_answered().without_tool_loop();
    let prompt = runner.tools().cloned().fold(prompt, Prompt::with_tool);
    let mut tool_loop = ToolLoop {
        model,
        _running: running,
        conversation: Conversation::new(prompt, earlier_rounds),
        asked_with,
        runner,
        events: VecDeque::new(),
        step: Step::RunTools,
        notes: HashSet::new(),
        notes_of_round: Vec::new(),
    };
    let rounds = tool_loop.conversation.own(&rounds);
    if rounds.is_empty() {
        let first = tool_loop.conversation.prompt(&[]);
        tool_loop.step = Step::Read(
            call_ready(&mut tool_loop.model, first).await?,
            Draft::default(),
        );
    } else {
        tool_loop.replay(rounds);
    }
    Ok(Reply::restartable(|restarts| {
        if let Step::Read(reply, _) = &mut tool_loop.step {
            restarts.extend_to(reply);
        }
        stream::try_unfold((tool_loop, restarts), async |(mut this, restarts)| {
            let event = this.next_event(&restarts).await?;
            Ok::<_, Error>(event.map(|event| (event, (this, restarts))))
        })
    }))
}

impl<S> ToolLoop<S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>>,
{
    async fn next_event(&mut self, restarts: &Restarts) -> Result<Option<Event>, Error> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(Some(event));
            }
            if let Step::Read(reply, draft) = &mut self.step
                && let Some(event) = reply.try_next().await?
            {
                let event = draft.push(event)?;
                let event = event.filter(|event| self.observe(event));
                self.events.extend(event);
                continue;
            }
            // Boxed, since the state of this future is moved at every event.
            self.step = match mem::replace(&mut self.step, Step::Done) {
                _ if self.runner.turn().is_stopped() => return Ok(None),
                Step::AskModel => Box::pin(self.ask_model(restarts)).await?,
                Step::Read(_, draft) => Box::pin(self.end_reply(draft)).await?,
                Step::RunTools => Box::pin(self.run_tools()).await?,
                Step::AwaitApproval(question) => {
                    if let Some(questions) = self.runner.questions() {
                        Box::pin(questions.open(self.runner.turn(), &question)).await?;
                    }
                    Step::Done
                }
                Step::Done => return Ok(None),
            };
        }
    }

    /// Says whether the event is passed on.
    fn observe(&mut self, event: &Event) -> bool {
        match event {
            Event::Model(answerer) => self.conversation.answered_by(answerer),
            Event::Note(note) if self.notes.contains(note) => return false,
            Event::Note(note) if self.notes_of_round.len() < MOST_NOTES_KEPT => {
                self.notes_of_round.push(note.clone());
            }
            Event::Restart => self.notes_of_round.clear(),
            _ => {}
        }
        true
    }

    async fn ask_model(&mut self, restarts: &Restarts) -> Result<Step, Error> {
        let rounds = self.runner.log.rounds();
        loop {
            match call_ready(&mut self.model, self.conversation.prompt(&rounds)).await {
                Ok(mut reply) => {
                    restarts.extend_to(&mut reply);
                    return Ok(Step::Read(reply, Draft::default()));
                }
                Err(error) if is_overflow(&error) && self.conversation.shrink(&rounds) => {
                    tracing::info!(target: LOG, "the results do not fit the model's context; asking with less");
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn end_reply(&mut self, draft: Draft) -> Result<Step, Error> {
        self.notes.extend(self.notes_of_round.drain(..));
        let (said, reason) = match draft.finish()? {
            Said::Calls(said, reason) => (said, reason),
            Said::Answer(reason) => {
                self.events.extend(reason.map(Event::Finish));
                return Ok(Step::Done);
            }
        };
        let (log, turn) = (&self.runner.log, self.runner.turn());
        let is_for_caller = |call| self.runner.is_for_caller(call);
        if said.iter().filter_map(Part::tool_call).all(is_for_caller) {
            PassedUp::note(turn, log.rounds().len(), self.asked_with);
            self.events.extend(said.into_iter().filter_map(held_back));
            self.events.extend(reason.map(Event::Finish));
            return Ok(Step::Done);
        }
        // The last round's results have told the model of the limit already.
        if let Some((_, earlier)) = log.rounds().split_last()
            && self.runner.is_spent_by(earlier)
        {
            tracing::warn!(target: LOG, "the model goes on calling tools past the turn's limit");
            self.events
                .push_back(Event::Note(turn.say(&lines::TOO_MANY_CALLS, &[])));
            return Ok(Step::Done);
        }
        let calls = calls_in(&said);
        log.add_round(turn, said).await?;
        self.events.extend(calls);
        Ok(Step::RunTools)
    }

    async fn run_tools(&mut self) -> Result<Step, Error> {
        // Lets the reader begin to send the words, even if a tool never yields.
        tokio::task::yield_now().await;
        self.runner.run_last_round().await?;
        let turn = self.runner.turn();
        if turn.is_stopped() {
            return Ok(Step::Done);
        }
        let round = self.runner.log.rounds().pop();
        self.events.extend(round.iter().flat_map(results_of));
        let mut question = Question::saved_on(turn)?;
        // The round's other calls may have taken long. An earlier run may have asked already.
        if let Some(question) = question.as_mut().filter(|_| !turn.is_continued()) {
            question.asked_at = SystemTime::now();
        }
        if let Some((question, questions)) = question.as_ref().zip(self.runner.questions()) {
            let choices = question.to_choices(turn, questions);
            self.events.push_back(Event::Buttons(Box::new(choices)));
        }
        self.events.push_back(Event::EndOfPart);
        // The question opens only once it has been read, so a reader that stops short of it
        // leaves nothing to approve.
        Ok(question.map_or(Step::AskModel, Step::AwaitApproval))
    }

    /// Tells again what earlier runs have told, up to the calls of the last round.
    fn replay(&mut self, rounds: &[ToolRound]) {
        for (index, round) in rounds.iter().enumerate() {
            let parts = round.said().parts();
            self.events
                .extend(parts.iter().filter_map(|part| match part {
                    Part::Text(text) => Some(Event::text(text)),
                    _ => None,
                }));
            self.events.extend(calls_in(parts));
            if index + 1 < rounds.len() {
                self.events.extend(results_of(round));
                self.events.push_back(Event::EndOfPart);
            }
        }
    }
}

/// The events that end a round's first part.
fn calls_in(said: &[Part]) -> Vec<Event> {
    let calls = said
        .iter()
        .filter_map(Part::tool_call)
        .cloned()
        .map(Event::ToolCall);
    calls.chain([Event::EndOfPart]).collect()
}

/// The event of a part, unless the reader has had it.
fn held_back(part: Part) -> Option<Event> {
    match part {
        Part::ToolCall(call) => Some(Event::ToolCall(call)),
        Part::Opaque(opaque) => Some(Event::Opaque(opaque)),
        _ => None,
    }
}

fn results_of(round: &ToolRound) -> impl Iterator<Item = Event> + use<> {
    let results = round.results().into_iter();
    let shown = results.filter(|result| result.status() != CallStatus::AwaitsApproval);
    shown.map(Event::ToolResult)
}

fn is_overflow(error: &Error) -> bool {
    LlmError::class_of(error) == Some(ErrorClass::ContextOverflow)
}
