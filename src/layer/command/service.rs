use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    Command, Commands, Invocation, LOG, Status, StatusLines,
    definition::Action,
    lines::{NEW_CONVERSATION, NOTHING_TO_STOP, REST_NOT_SENT, STOPPED},
    wording::{self, Situation},
};
use crate::{
    message::{
        Address, BoxError, Directive, Error, Inbound, Reply, Settings, Trust, common_lines::WELCOME,
    },
    turn::{SessionAction, SessionLink, ShownToGuests, StoppedSomething},
    util::{boxed_future, debug_fields, escape, inner_accessors},
};

/// One message can hold thousands of directives; the answer must not grow with them.
const MOST_DIRECTIVES_ANSWERED: usize = 8;

/// The service of [`CommandLayer`](super::CommandLayer).
///
/// With no session below it, the inner service gets a command that needs one as an ordinary
/// message, and its reply is the answer.
///
/// It is ready when the inner service is, so a command waits for a concurrency limit below it. Put
/// such a limit below Session, around the model.
#[derive(Clone)]
pub struct CommandService<S> {
    pub(super) inner: S,
    pub(super) shared: Arc<Shared>,
    pub(super) session: SessionLink,
}

debug_fields!(CommandService<S: Debug>, inner, shared.commands);

#[derive(Clone, Default)]
pub(super) struct Shared {
    pub(super) commands: Commands,
    pub(super) shown_to_guests: ShownToGuests,
    pub(super) status_hooks: Vec<Arc<StatusHook>>,
}

type StatusHook = dyn Fn(Status, &Address, bool) -> Status + Send + Sync;

boxed_future! {
    /// The future of [`CommandService`].
    ResponseFuture => Result<Reply, Error>
}

impl<S> CommandService<S> {
    inner_accessors!();
}

impl<S> Service<Inbound> for CommandService<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.session
            .discover(|| self.inner.poll_ready(cx))
            .map_err(Error::new)
    }

    fn call(&mut self, message: Inbound) -> ResponseFuture {
        if let Some(action) = SessionAction::of_notice(message.kind()) {
            let call = self.session.call(&mut self.inner, message, action, false);
            return ResponseFuture::new(async { call.await.map(|(_, reply)| reply) });
        }
        if self.shared.shown_to_guests != ShownToGuests::default() {
            message.turn().insert(self.shared.shown_to_guests);
        }
        let (line, chat) = (message.command(), message.address());
        if line.is_some_and(|line| line.is_for_another_bot()) {
            tracing::debug!(target: LOG, %chat, "ignored: the command is for another bot");
            return ResponseFuture::new(async { Ok(Reply::empty()) });
        }
        let commands = &self.shared.commands;
        let command = line.and_then(|line| commands.get(line.name()));
        let Some(command) = command.filter(|command| !matches!(command.action, Action::Directive))
        else {
            return self.pass_on(message);
        };
        let lines = message.turn().lines();
        if !command.is_open_to(&message) {
            tracing::debug!(target: LOG, %chat, "refused /{}", command.name());
            return say(&wording::refusal(command, &lines));
        }
        tracing::debug!(target: LOG, %chat, "answering /{}", command.name());
        match &command.action {
            // The run that began the reply has called the handler.
            Action::Custom(_) if message.turn().is_resumed() => {
                ResponseFuture::new(async { Ok(Reply::empty()) })
            }
            Action::Custom(handler) => ResponseFuture::new(handler(Invocation(message))),
            Action::Stop => match message.turn().get::<StoppedSomething>() {
                Some(_) => say(&lines.say(&STOPPED, &[])),
                None => say(&lines.say(&NOTHING_TO_STOP, &[])),
            },
            Action::Help => say(&wording::help(commands, &message, &lines)),
            Action::Start => self.start(message),
            Action::Whoami => say(&wording::whoami(&message, &lines)),
            Action::New => {
                let has_text = line.is_some_and(|line| !line.arguments().is_empty());
                let has_question = has_text || !message.is_only_text();
                self.ask_session(message, Action::New, has_question)
            }
            action => self.ask_session(message, action.clone(), false),
        }
    }
}

impl<S> CommandService<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
{
    /// Greets the sender, or passes a link's payload to the model. Deliver sends the welcome that
    /// comes before the model's answer.
    fn start(&mut self, mut message: Inbound) -> ResponseFuture {
        let payload = message.command().map_or("", |line| line.arguments());
        if payload.is_empty() {
            let reply = Reply::empty().after_note(message.turn().say(&WELCOME, &[]));
            return ResponseFuture::new(async { Ok(reply) });
        }
        // Quoted, since whoever made the link chose it.
        let payload = serde_json::Value::from(payload);
        *message.text_mut() = format!("[Opened this chat by a link with the payload {payload}]");
        self.pass_on(message.with_directives(Vec::new()))
    }

    /// Passes on a message that is no command, though it may have directives.
    fn pass_on(&mut self, mut message: Inbound) -> ResponseFuture {
        let (chat, has_question) = (message.address(), !message.is_blank());
        if message.directives().is_empty() {
            tracing::debug!(target: LOG, %chat, "passed: no command");
            self.session.track(&mut message);
            let call = self.inner.call(message);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        if has_question {
            tracing::debug!(target: LOG, %chat, "passed with its directives");
        } else {
            tracing::debug!(target: LOG, %chat, "answering its directives");
        }
        self.ask_session(message, Action::Directive, has_question)
    }

    /// Has the session carry out `command` and the message's directives, and words the result.
    fn ask_session(
        &mut self,
        message: Inbound,
        command: Action,
        has_question: bool,
    ) -> ResponseFuture {
        let lines = message.turn().lines();
        let has_wrong_value = message.directives().iter().any(Directive::is_invalid);
        let (message, mut refusals) = self.drop_closed_directives(message, has_question);
        let mut directives = message.directives().to_vec();
        // The word that was taken for a value may have begun the question, which then lacks it.
        if has_question && has_wrong_value {
            tracing::debug!(target: LOG, chat = %message.address(), "kept from the model: a value is wrong");
            refusals.push(lines.say(&REST_NOT_SENT, &[]));
        }
        // Beside a question, directives hold for that turn only.
        let kept = !has_question && matches!(command, Action::New | Action::Directive);
        let mut settings = Settings::default();
        if kept {
            settings.apply(&directives);
        }
        let action = match command {
            Action::New => SessionAction::Reset(settings),
            Action::Compact => SessionAction::Compact,
            _ if kept => SessionAction::Keep(settings),
            _ => SessionAction::Report,
        };
        let wants_status =
            matches!(command, Action::Status) || directives.contains(&Directive::Status);
        let more_lines = wants_status.then(|| StatusLines::ask(&message));
        directives.drain(..directives.len().saturating_sub(MOST_DIRECTIVES_ANSWERED));

        let (shared, menu) = (self.shared.clone(), message.model_menu().cloned());
        let (chat, is_group, trust) = (
            message.address().clone(),
            message.is_group(),
            message.trust(),
        );
        let needs_answer = has_question && !has_wrong_value;
        let call = self
            .session
            .call(&mut self.inner, message, action, needs_answer);

        ResponseFuture::new(async move {
            let (report, reply) = call.await?;
            let Some(report) = report else {
                return Ok(preceded_by(refusals, reply));
            };
            let mut status = Status::of_session(&chat, is_group, &report);
            for hook in &shared.status_hooks {
                status = hook(status, &chat, trust == Trust::Owner);
            }
            let situation = Situation {
                lines: &lines,
                settings: &report.settings,
                default_model: status.model().map(ToString::to_string),
                menu: menu.as_deref(),
                kept,
            };
            let mut said = match command {
                Action::New => vec![lines.say(&NEW_CONVERSATION, &[])],
                Action::Compact => vec![wording::compacted(report.compacted, &lines)],
                _ => Vec::new(),
            };
            said.extend(
                directives
                    .iter()
                    .filter_map(|it| wording::directive(it, &situation)),
            );
            said.append(&mut refusals);
            let entry = shared.commands.get("status");
            if !entry.is_some_and(|entry| entry.audience.includes(trust, is_group)) {
                status = status.for_guest();
            }
            for more in more_lines.into_iter().flatten() {
                status = more.await.into_iter().fold(status, Status::with_line);
            }
            said.extend(wants_status.then(|| status.text_in(&lines)));
            Ok(preceded_by(said, reply))
        })
    }

    /// Takes out the directives that the registry closes to this sender, and says why.
    fn drop_closed_directives(
        &self,
        message: Inbound,
        is_for_one_turn: bool,
    ) -> (Inbound, Vec<String>) {
        // What holds for the sender's own turn changes nothing that a group shares.
        let is_own =
            |command: &Command| is_for_one_turn && command.is_open_for(message.trust(), false);
        let mut refusals = Vec::new();
        let mut directives = message.directives().to_vec();
        directives.retain(|directive| {
            let command = self.shared.commands.get(directive.name());
            let Some(closed) = command.filter(|it| !it.is_open_to(&message) && !is_own(it)) else {
                return true;
            };
            tracing::debug!(target: LOG, chat = %message.address(), "refused /{}", closed.name());
            let refusal = wording::refusal(closed, &message.turn().lines());
            refusals.extend(Some(refusal).filter(|it| !refusals.contains(it)));
            false
        });
        (message.with_directives(directives), refusals)
    }
}

fn say(text: &str) -> ResponseFuture {
    let reply = Reply::empty().after_note(escape(text));
    ResponseFuture::new(async { Ok(reply) })
}

fn preceded_by(lines: Vec<String>, reply: Reply) -> Reply {
    reply.after_note(escape(&wording::joined(lines)))
}
