use std::task::{Context, Poll};

use tower::Service;

use super::{
    Command, CommandLayer, Invocation, LOG, Status,
    definition::Action,
    wording::{self, Situation},
};
use crate::{
    markup::escape,
    message::{BoxError, Directive, Error, Event, Inbound, Reply},
    turn::{SessionChange, SessionReport, SessionRequest, StoppedSomething},
    util::{boxed_future, inner_accessors},
};

/// One message can hold thousands of directives; the answer must not grow with them.
const MOST_DIRECTIVES_ANSWERED: usize = 8;

/// The service of [`CommandLayer`].
///
/// A command that needs the session is passed on, for [`SessionLayer`](crate::SessionLayer) to carry
/// out. Any other inner service gets it as an ordinary message, and its reply is the answer.
#[derive(Clone, Debug)]
pub struct CommandService<S> {
    pub(super) inner: S,
    pub(super) layer: CommandLayer,
}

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
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> ResponseFuture {
        message.extensions_mut().insert(self.layer.opened);
        let (line, chat) = (message.command(), message.address());
        if line.is_some_and(|line| line.is_for_another_bot()) {
            tracing::debug!(target: LOG, %chat, "ignored: the command is for another bot");
            return ResponseFuture::new(async { Ok(Reply::empty()) });
        }
        let commands = &*self.layer.commands;
        let command = line.and_then(|line| commands.get(line.name()));
        let Some(command) = command.filter(|command| !matches!(command.action, Action::Directive))
        else {
            return self.talk(message);
        };
        if !command.is_open_to(&message) {
            tracing::debug!(target: LOG, %chat, "refused /{}", command.name());
            return say(&wording::refusal(command));
        }
        tracing::debug!(target: LOG, %chat, "answering /{}", command.name());
        let (change, answer) = match &command.action {
            Action::Directive => return self.talk(message),
            Action::Custom(handler) => return ResponseFuture::new(handler(Invocation(message))),
            Action::Stop => {
                return say(wording::stopped(
                    message.turn().get::<StoppedSomething>().is_some(),
                ));
            }
            Action::Help => return say(&wording::help(commands, &message)),
            Action::Start => return say(&wording::greeting(commands, &message)),
            Action::Whoami => return say(&wording::whoami(&message)),
            Action::New => {
                let has_text = line.is_some_and(|line| !line.arguments().is_empty());
                (
                    SessionChange::Reset,
                    has_text || !message.attachments().is_empty(),
                )
            }
            Action::Compact => (SessionChange::Compact, false),
            Action::Status => (SessionChange::None, false),
        };
        let wants_status = matches!(command.action, Action::Status);
        self.ask_session(message, SessionRequest::new(change, answer), wants_status)
    }
}

impl<S> CommandService<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
{
    /// Passes on a message that is no command, though it may have directives.
    fn talk(&mut self, message: Inbound) -> ResponseFuture {
        let chat = message.address();
        if message.directives().is_empty() {
            tracing::debug!(target: LOG, %chat, "passed: no command");
            let call = self.inner.call(message);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        let request = if message.is_blank() {
            tracing::debug!(target: LOG, %chat, "answering its directives");
            SessionRequest::new(SessionChange::KeepDirectives, false)
        } else {
            tracing::debug!(target: LOG, %chat, "passed with its directives");
            SessionRequest::new(SessionChange::None, true)
        };
        self.ask_session(message, request, false)
    }

    fn ask_session(
        &mut self,
        message: Inbound,
        mut request: SessionRequest,
        wants_status: bool,
    ) -> ResponseFuture {
        let has_wrong_value = message.directives().iter().any(Directive::is_invalid);
        let kept = !request.answer
            && matches!(
                request.change,
                SessionChange::KeepDirectives | SessionChange::Reset
            );
        let (mut message, mut lines) = self.drop_closed_directives(message, request.answer);
        let mut directives = message.directives().to_vec();
        // The word that was taken for a value may have begun the question, which is then not whole.
        if request.answer && has_wrong_value {
            tracing::debug!(target: LOG, chat = %message.address(), "kept from the model: a value is wrong");
            request.answer = false;
            lines.push("The rest of your message was not sent to the model.".into());
        }
        let wants_status = wants_status || directives.contains(&Directive::Status);
        directives.drain(..directives.len().saturating_sub(MOST_DIRECTIVES_ANSWERED));

        let menu = message.model_menu().cloned();
        let (chat, is_group, is_owner) = (
            message.address().clone(),
            message.is_group(),
            message.is_from_owner(),
        );
        let status = self.layer.commands.get("status");
        let shows_all =
            status.is_some_and(|status| status.audience.includes(message.trust(), is_group));
        let complete_status = self.layer.complete_status.clone();
        message.extensions_mut().insert(request.clone());
        let call = self.inner.call(message);

        ResponseFuture::new(async move {
            let reply = call.await.map_err(Error::new)?;
            let Some(report) = request.report.get() else {
                return Ok(preceded_by(&lines, reply));
            };
            let mut status = Status::of_session(&chat, is_group, report);
            if let Some(complete) = complete_status {
                status = complete(status, &chat, is_owner);
            }
            let situation = Situation {
                settings: &report.settings,
                default_model: status.model().map(ToString::to_string),
                menu: menu.as_deref(),
                kept,
            };
            let mut answers: Vec<String> =
                confirmation(request.change, report).into_iter().collect();
            answers.extend(
                directives
                    .iter()
                    .filter_map(|directive| wording::directive(directive, &situation)),
            );
            answers.append(&mut lines);
            let status = if shows_all {
                status
            } else {
                status.for_guest()
            };
            answers.extend(wants_status.then(|| status.to_string()));
            Ok(preceded_by(&answers, reply))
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
            let closed = self
                .layer
                .commands
                .get(directive.name())
                .filter(|command| !command.is_open_to(&message) && !is_own(command));
            if let Some(command) = closed {
                tracing::debug!(target: LOG, chat = %message.address(), "refused /{}", command.name());
            }
            refusals.extend(
                closed
                    .map(wording::refusal)
                    .filter(|refusal| !refusals.contains(refusal)),
            );
            closed.is_none()
        });
        (message.with_directives(directives), refusals)
    }
}

fn confirmation(change: SessionChange, report: &SessionReport) -> Option<String> {
    match change {
        SessionChange::Reset => Some("Started a new conversation.".into()),
        SessionChange::Compact => Some(wording::compacted(report.compacted)),
        SessionChange::None | SessionChange::KeepDirectives => None,
    }
}

fn say(text: &str) -> ResponseFuture {
    let reply = Reply::from_events([Event::Note(escape(text))]);
    ResponseFuture::new(async { Ok(reply) })
}

fn preceded_by(lines: &[String], reply: Reply) -> Reply {
    if lines.is_empty() {
        return reply;
    }
    reply.after_note(escape(&lines.join("\n")))
}
