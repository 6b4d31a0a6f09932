//! Decides which calls of a round run, and runs them.

use std::{collections::HashSet, fmt::Write, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::time::timeout;
use tower::ServiceExt;

use super::{
    LOG, ToolContext, ToolHandler, ToolOutput, ToolRequest, ToolSource, ToolsConfig,
    approval::{MOST_BYTES_TO_APPROVE, Question, SessionQuestions},
    config::MOST_RESULT_BYTES_IN_TURN,
    conversation::shorten,
    offer::offered,
};
use crate::{
    message::{CallStatus, Error, Panicked, Tool, ToolCall, ToolResult},
    turn::{CallState, ToolLog, ToolRound, Turn},
    util::{catch_panic, unique},
};

const MOST_CALLS_IN_TURN: usize = 512;
const MOST_FILE_BYTES_IN_TURN: usize = 32 << 20;
const MOST_FILES_IN_RESULT: usize = 16;
/// What each result gets once the turn's results have used up their room.
const BYTES_PAST_ROOM: usize = 256;
/// The checkpoint that the ids of a turn's calls start with.
const ID_CHECKPOINT: &str = "tools/id";

// What the model reads in place of a tool's result.
const NOT_OFFERED: &str = "There is no such tool.";
const CALL_IT_APART: &str =
    "Not run: this tool cannot be called together with the others. Call it again, by itself.";
const OVER_LIMIT: &str = "Not run: this turn may call no more tools. Answer with what you have.";
const FAILED_BEFORE: &str = "Not run: the same call has failed in this turn, and may have taken effect. Tell the user, and let them decide.";
const DENIED: &str = "Not run: the user denied this call.";
const NOBODY_TO_ASK: &str = "Not run: it needs an approval, and nobody can be asked here.";
const TOO_LONG_TO_SHOW: &str = "Not run: it needs an approval, and the arguments are too long to show. Make fewer or shorter calls.";
const AWAITS_APPROVAL: &str = "Not run yet: the user has been asked to approve this call. If they do, it is made again. If they write anything else, it never runs.";

/// A layer's tools, and the limits on their calls.
#[derive(Clone, Default)]
pub(super) struct Toolbox {
    pub(super) config: ToolsConfig,
    pub(super) sources: Vec<Arc<dyn ToolSource>>,
}

/// The tools of one turn, and its record of their calls.
pub(super) struct Runner {
    toolbox: Arc<Toolbox>,
    context: ToolContext,
    /// Only those that are offered in this turn.
    handlers: Vec<ToolHandler>,
    /// The names of the tools that came with the prompt, whose calls a layer above answers.
    callers_tools: HashSet<String>,
    questions: Option<SessionQuestions>,
    pub(super) log: ToolLog,
}

/// What becomes of a call.
enum Verdict<'a> {
    Run(&'a ToolHandler, Value),
    Ask(Value),
    Refuse(String),
    /// An earlier run has settled it, or may have made it.
    Leave,
}

impl Runner {
    pub(super) async fn new(
        toolbox: Arc<Toolbox>,
        context: ToolContext,
        questions: Option<SessionQuestions>,
        callers_tools: &[Tool],
    ) -> Result<Self, Error> {
        let handlers = offered(&toolbox.sources, &context, callers_tools).await;
        Ok(Self {
            log: ToolLog::of(context.turn())?,
            toolbox,
            context,
            handlers,
            callers_tools: callers_tools.iter().map(|it| it.name.clone()).collect(),
            questions,
        })
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.handlers.iter().map(ToolHandler::tool)
    }

    pub(super) fn is_for_caller(&self, call: &ToolCall) -> bool {
        self.callers_tools.contains(&call.name)
    }

    pub(super) fn turn(&self) -> &Turn {
        self.context.turn()
    }

    pub(super) fn questions(&self) -> Option<&SessionQuestions> {
        self.questions.as_ref()
    }

    /// Whether these rounds have used up what a turn may run.
    pub(super) fn is_spent_by(&self, rounds: &[ToolRound]) -> bool {
        let calls: usize = rounds.iter().map(|round| round.calls().count()).sum();
        rounds.len() >= self.toolbox.config.max_rounds || calls >= MOST_CALLS_IN_TURN
    }

    /// Settles each call of the log's last round. Those that need approval go into a [`Question`].
    pub(super) async fn run_last_round(&self) -> Result<(), Error> {
        let rounds = self.log.rounds();
        let Some((round, earlier)) = rounds.split_last() else {
            return Ok(());
        };
        let (index, turn) = (earlier.len(), self.turn());
        let (mut to_run, mut to_ask, mut settled) = (Vec::new(), Vec::new(), Vec::new());
        let mut bytes_to_approve = 0;
        for (number, (call, state)) in round.calls().enumerate() {
            match self.judge(call, state, earlier) {
                Verdict::Run(handler, arguments) => to_run.push((number, call, handler, arguments)),
                Verdict::Ask(arguments) => {
                    let arguments = arguments.to_string();
                    if bytes_to_approve + arguments.len() > MOST_BYTES_TO_APPROVE {
                        settled.push((number, not_run(call, TOO_LONG_TO_SHOW)));
                        continue;
                    }
                    bytes_to_approve += arguments.len();
                    to_ask.push((call.name.clone(), arguments));
                    let result = ToolResult::new(call, AWAITS_APPROVAL);
                    settled.push((number, result.with_status(CallStatus::AwaitsApproval)));
                }
                Verdict::Refuse(reason) => settled.push((number, not_run(call, reason))),
                Verdict::Leave => {}
            }
        }
        // An earlier run's question has all of the round's calls, also those that it went on to settle.
        if !to_ask.is_empty() && Question::saved_on(turn)?.is_none() {
            Question::new(&self.context, to_ask).save_on(turn).await?;
        }
        for (number, result) in settled {
            self.log.finish(turn, index, number, result).await?;
        }
        if to_run.is_empty() {
            return Ok(());
        }

        let results = rounds.iter().flat_map(ToolRound::results);
        let used: usize = results.map(|result| result.output.len()).sum();
        let share = MOST_RESULT_BYTES_IN_TURN.saturating_sub(used) / to_run.len();
        let max_bytes = (self.toolbox.config.max_result_bytes).min(share.max(BYTES_PAST_ROOM));
        let turn_id = self.turn_id().await?;
        let mut runs = Vec::new();
        for (number, call, handler, arguments) in to_run {
            let id = format!("{turn_id}-{index}-{number}");
            let request = ToolRequest::new(id, arguments, self.context.clone());
            runs.push(async move {
                if turn.is_stopped() {
                    return Ok(());
                }
                self.log.start(turn, index, number).await?;
                let run = turn.unless_stopped(self.run(handler, request));
                let Some((output, status)) = run.await else {
                    return Ok(());
                };
                let result = self.result_of(call, output, max_bytes, (index, number));
                self.log
                    .finish(turn, index, number, result.with_status(status))
                    .await
            });
        }
        let runs = stream::iter(runs).buffer_unordered(self.toolbox.config.max_concurrency);
        runs.boxed().try_collect().await
    }

    fn judge(&self, call: &ToolCall, state: &CallState, earlier: &[ToolRound]) -> Verdict<'_> {
        let handler = self.handlers.iter().find(|it| it.tool().name == call.name);
        let arguments = arguments_of(call);
        match (state, handler, &arguments) {
            (CallState::Planned, ..) => {}
            (CallState::Started, Some(handler), Ok(arguments)) if handler.is_repeatable() => {
                return Verdict::Run(handler, arguments.clone());
            }
            _ => return Verdict::Leave,
        }
        // A turn that answers a question begins with the calls that were shown.
        let decision = self.questions().and_then(SessionQuestions::decision);
        let is_approved = decision
            .filter(|_| earlier.is_empty())
            .map(|it| it.is_approved);
        let refusal = match (handler, arguments) {
            _ if is_approved == Some(false) => DENIED,
            _ if self.is_spent_by(earlier) => OVER_LIMIT,
            (None, _) if self.is_for_caller(call) => CALL_IT_APART,
            (None, _) => NOT_OFFERED,
            (_, Err(problem)) => return Verdict::Refuse(problem),
            (Some(handler), Ok(arguments)) => {
                if !handler.is_repeatable() && may_have_run(earlier, call, &arguments) {
                    FAILED_BEFORE
                } else if is_approved.is_some() || !handler.needs_approval(&self.context) {
                    return Verdict::Run(handler, arguments);
                } else if self.questions.is_some() && self.context.sender().is_some() {
                    return Verdict::Ask(arguments);
                } else {
                    tracing::error!(target: LOG, tool = call.name, "a tool needs approval, and no ApprovalLayer is above");
                    NOBODY_TO_ASK
                }
            }
        };
        tracing::debug!(target: LOG, refusal, "a call is not run");
        Verdict::Refuse(refusal.into())
    }

    async fn turn_id(&self) -> Result<String, Error> {
        if let Some(id) = self.turn().checkpoint(ID_CHECKPOINT) {
            return Ok(String::from_utf8_lossy(&id).into_owned());
        }
        let id = format!("{:016x}", unique());
        let saved = self.turn().save_checkpoint(ID_CHECKPOINT, id.clone());
        saved.await.map(|()| id)
    }

    /// The tool's output, and what became of the call.
    async fn run(&self, handler: &ToolHandler, request: ToolRequest) -> (ToolOutput, CallStatus) {
        let tool = &handler.tool().name;
        let limit = Duration::from_millis(self.toolbox.config.timeout_ms);
        tracing::debug!(target: LOG, tool, "running a tool");
        let call = catch_panic(async { handler.service().oneshot(request).await });
        // The error's words stay out of the log, since they may quote the arguments.
        let (how, cause) = match timeout(limit, call).await {
            Ok(Ok(output)) if output.is_error => return (output, CallStatus::Failed),
            Ok(Ok(output)) => return (output, CallStatus::Succeeded),
            Ok(Err(error)) if error.find::<Panicked>().is_none() => {
                ("failed", format!("{error:#}"))
            }
            Ok(Err(_)) => (
                "panicked",
                "the tool crashed, and its outcome is unknown.".into(),
            ),
            Err(_) => (
                "timed out",
                format!("it timed out after {limit:?}, and its outcome is unknown."),
            ),
        };
        tracing::warn!(target: LOG, tool, "a tool {how}");
        let output = ToolOutput::error(format!("The call failed: {cause}"));
        (output, CallStatus::Unknown)
    }

    fn result_of(
        &self,
        call: &ToolCall,
        output: ToolOutput,
        max_bytes: usize,
        (round, number): (usize, usize),
    ) -> ToolResult {
        let mut text = output.text;
        shorten(&mut text, max_bytes);
        let (all, mut kept) = (output.files.len(), 0);
        for file in output.files.into_iter().take(MOST_FILES_IN_RESULT) {
            let (id, kind) = (format!("file-{round}-{number}-{kept}"), file.kind());
            if self.context.keep_file(&id, file, MOST_FILE_BYTES_IN_TURN) {
                kept += 1;
                _ = write!(
                    text,
                    "\n[The result has a file ({kind}), whose id in this turn is {id}.]"
                );
            }
        }
        if kept < all {
            _ = write!(
                text,
                "\n[{} of its files were too many or too large to keep.]",
                all - kept
            );
        }
        ToolResult::new(call, text)
    }
}

fn not_run(call: &ToolCall, reason: impl Into<String>) -> ToolResult {
    ToolResult::new(call, reason).with_status(CallStatus::NotRun)
}

fn arguments_of(call: &ToolCall) -> Result<Value, String> {
    // Models write these for a tool without parameters.
    if matches!(call.arguments.trim(), "" | "null") {
        return Ok(Value::Object(serde_json::Map::new()));
    }
    serde_json::from_str(&call.arguments)
        .map(Value::Object)
        .map_err(|error| format!("Invalid arguments: they must be a JSON object: {error}"))
}

/// Whether the same call was made in `rounds`, and ended without saying that it had no effect.
fn may_have_run(rounds: &[ToolRound], call: &ToolCall, arguments: &Value) -> bool {
    let mut calls = rounds.iter().flat_map(|it| it.calls().zip(it.results()));
    calls.any(|((earlier, _), result)| {
        let is_same = earlier.name == call.name && arguments_of(earlier).as_ref() == Ok(arguments);
        is_same && result.status() == CallStatus::Unknown
    })
}
