use std::{
    mem,
    sync::{Arc, Mutex},
};

use tower::Service;

use super::{
    LOG, SessionKey, SessionState,
    ask::{Asking, blank_prompt},
    compact::{Compactor, class_of, filter_for},
    edit::Source,
    layer::Config,
    record::{Entry, Observed, Prefix, Tally},
    rewrite::Rewrite,
    state::new_cache_key,
};
use crate::{
    message::{
        Answerer, BoxError, Directive, Error, ErrorClass, Event, Inbound, Message, ModelChoice,
        Part, Prompt, Reply, Settings, Trust, UsageListeners,
    },
    turn::{InterruptGuard, Presentation, SessionChange, SessionReport, SessionRequest, Totals},
    util::{lock, whitespace::skip_gap},
};

const MESSAGE_TOO_LONG: &str = "That message is too long for the model. Please send a shorter one.";
const CONVERSATION_TOO_LONG: &str =
    "This conversation has grown too long for the model. Try /compact, or start over with /new.";

const QUOTE_INCOMPLETE: &str = "I could not see all of the message that you replied to.";
const MODEL_WITHDRAWN: &str =
    "The model that was chosen for this chat is no longer offered, so the default one answers.";

/// One message's dealings with its session.
pub(super) struct Visit<S> {
    pub(super) config: Arc<Config>,
    pub(super) model: S,
    pub(super) key: SessionKey,
    pub(super) message: Inbound,
    /// Held until the message is sure to enter the history.
    pub(super) shield: Option<InterruptGuard>,
}

impl<S> Visit<S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>>,
{
    pub(super) async fn run(mut self, request: Option<SessionRequest>) -> Result<Reply, Error> {
        if !self.message.is_message() {
            return Box::pin(self.config.edit(&self.message))
                .await
                .map(|()| Reply::empty());
        }
        let only_directives = self.message.is_blank() && !self.message.directives().is_empty();
        let (change, answer) = match &request {
            Some(request) => (request.change, request.answer),
            None if only_directives => (SessionChange::KeepDirectives, false),
            None => (SessionChange::None, true),
        };
        let compacted = if change == SessionChange::None {
            0
        } else {
            Box::pin(self.change(change, answer)).await?
        };
        let state = self.config.load(&self.key).await?;
        if let Some(request) = request {
            request
                .report
                .get_or_init(|| self.report(&state, compacted));
        }
        if change == SessionChange::Reset {
            // What follows `/new` is the first message of the new session.
            let first = self
                .message
                .command()
                .map(|command| skip_gap(command.rest()).to_owned());
            *self.message.text_mut() = first.unwrap_or_default();
        }
        if answer {
            self.answer(state).await
        } else {
            Ok(Reply::empty())
        }
    }

    /// Makes the change, and says how many exchanges it summarised.
    async fn change(&mut self, change: SessionChange, answer: bool) -> Result<usize, Error> {
        let directives = &self.directives(self.message.is_group());
        let update = |state: &mut SessionState| {
            let before = state.settings.clone();
            if change == SessionChange::Reset {
                *state = SessionState {
                    resets: state.resets.wrapping_add(1),
                    ..SessionState::default()
                };
            }
            // Beside a question they hold for that turn only.
            if !answer {
                state.settings.apply(directives);
            }
            change == SessionChange::Reset || state.settings != before
        };
        match change {
            SessionChange::None => Ok(0),
            SessionChange::Compact => self.compact().await,
            SessionChange::Reset | SessionChange::KeepDirectives => {
                let journal = self.message.turn().journal();
                let update = self
                    .config
                    .update(&self.key, journal.as_ref(), None, update);
                update.await.map(|()| 0)
            }
        }
    }

    async fn compact(&mut self) -> Result<usize, Error> {
        let before = self.config.load(&self.key).await?;
        let exchanges = before.history.exchanges.len();
        if exchanges == 0 {
            return Ok(0);
        }
        let (blank, mut spent) = (
            blank_prompt(&self.prompt(self.settings(&before))),
            Totals::default(),
        );
        let mut compactor = Compactor {
            model: &mut self.model,
            blank: &blank,
            spent: &mut spent,
            longest_part: before.longest_transcript(),
        };
        let history = compactor.compact(&before.history, exchanges).await?;
        let summarised = exchanges - history.exchanges.len();
        let rewrite = Rewrite {
            original: before.history,
            history,
            spent,
        };
        rewrite
            .save(&self.config, &self.key, self.message.turn())
            .await?;
        Ok(summarised)
    }

    async fn answer(mut self, mut state: SessionState) -> Result<Reply, Error> {
        let (config, message) = (self.config.clone(), &self.message);
        let mut settings = self.settings(&state);
        settings.apply(&self.directives(false));
        // An owner's setting must not elevate the others in a group.
        settings.elevated = settings.elevated.filter(|_| message.is_from_owner());

        let asked_at = message.sent_at().unwrap_or_else(|| (config.clock)());
        let question = config
            .envelope
            .wrap(message, asked_at, state.last_message_at);
        let turn = message.turn().clone();
        let (verbose, reasoning) = (
            settings.verbose.unwrap_or_default(),
            settings.reasoning.unwrap_or_default(),
        );
        let header = header_of(&question, message);
        turn.insert(Presentation {
            verbose,
            reasoning,
            prefix: None,
            header: header.clone(),
        });
        let prefix = config.reply_prefix.clone().map(|template| Prefix {
            template,
            think: settings.think,
            turn: turn.clone(),
        });
        if let Some(prefix) = &prefix {
            prefix.show_for(settings.model.as_ref().map(ModelChoice::model));
        }

        let tally = Arc::new(Mutex::new(Tally::default()));
        lock(&tally).is_one_off = settings.model != self.settings(&state).model;
        let cache_key = state.cache_key.clone().unwrap_or_else(new_cache_key);
        let journal = turn.journal();
        let entry = Entry {
            config: config.clone(),
            key: self.key.clone(),
            resets: state.resets,
            cache_key: cache_key.clone(),
            question: question.clone(),
            sources: Source::all_of(message, &question, header.as_deref()),
            message_id: journal.as_ref().and(message.delivery_id()),
            journal: journal.clone(),
            asked_at,
            tally: tally.clone(),
        };
        let mut unmanaged = None;
        if turn.is_managed() {
            entry.write_at_end_of(&turn);
        } else {
            let filter = Box::new(filter_for(message.extensions()));
            unmanaged = Some((entry, String::new(), filter));
        }
        if let Some(journal) = journal {
            journal.note_history();
            if journal.resumes() {
                return Ok(Reply::empty());
            }
        }

        drop(self.shield.take());
        if turn.is_stopped() {
            return Ok(Reply::empty());
        }

        let nearly_full = state.is_nearly_full(&question, settings.model.as_ref());
        let mut prompt = self.prompt(settings).with_cache_key(cache_key);
        if let Some(Answerer {
            model,
            profile: Some((profile, _)),
            ..
        }) = &state.last_answerer
        {
            prompt = prompt
                .with_cached_at(ModelChoice::new(model.clone()).with_profile(profile.clone()));
        }
        let unread = tally.clone();
        UsageListeners::add(&mut prompt, move |usage| {
            lock(&unread).totals.add(usage.into())
        });
        let history = mem::take(&mut state.history);
        let mut asking = Asking::new(
            &mut self.model,
            prompt,
            &question,
            history,
            state.longest_transcript(),
        );
        let result = asking.ask(config.limits, nearly_full).await;
        let Asking {
            history,
            spent,
            original,
            asked,
            ..
        } = asking;
        lock(&tally).totals.add(spent);
        lock(&tally).asked = asked;

        let mut reply = match result {
            Ok(reply) => reply,
            Err(error) if class_of(&error) == Some(ErrorClass::ContextOverflow) => {
                tracing::warn!(
                    target: LOG,
                    error = format_args!("{error:#}"),
                    "the message does not fit the model's context"
                );
                lock(&tally).discard = true;
                // All that is left of the history is its summary, which may be the larger part.
                let note = if history.summary.map_or(0, |text| text.len()) > self.message.size() {
                    CONVERSATION_TOO_LONG
                } else {
                    MESSAGE_TOO_LONG
                };
                return Ok(Reply::from_events([Event::Note(note.into())]));
            }
            Err(error) => return Err(error),
        };
        let last_note = state.last_note.clone();
        let quotes = self.message.quotes();
        if quotes.iter().any(|quote| quote.is_incomplete) {
            reply = reply.after_note(QUOTE_INCOMPLETE);
        }
        let chosen = state.settings.model.as_ref();
        if chosen.is_some_and(|choice| self.is_withdrawn(choice)) {
            reply = reply.after_note(MODEL_WITHDRAWN);
        }
        // Only now, so that one message that can never fit does not cost the chat its history.
        if let Some(original) = original {
            let rewrite = Rewrite {
                original,
                history,
                spent: Totals::default(),
            };
            if let Err(error) = Box::pin(rewrite.save(&config, &self.key, &turn)).await {
                tracing::warn!(
                    target: LOG,
                    error = format_args!("{error:#}"),
                    "could not save the shortened history"
                );
            }
        } else {
            lock(&tally).loaded = Some(SessionState { history, ..state });
        }
        Ok(reply.wrap(|reply| Observed {
            reply,
            tally,
            prefix,
            last_note,
            unmanaged,
            closing: None,
        }))
    }

    fn settings(&self, state: &SessionState) -> Settings {
        let mut own = state.settings.clone();
        own.model.take_if(|choice| self.is_withdrawn(choice));
        let mut settings = own.or(&self.config.defaults);
        // Neither a default nor another's choice shows a guest how the model works.
        if self.message.trust() == Trust::Guest {
            let opened = self
                .message
                .extensions()
                .get::<crate::message::Opened>()
                .copied()
                .unwrap_or_default();
            settings.verbose.take_if(|_| !opened.verbose);
            settings.reasoning.take_if(|_| !opened.reasoning);
        }
        settings
    }

    /// The directives that the sender may use. The command layer, if any, has refused the others.
    fn directives(&self, are_shared: bool) -> Vec<Directive> {
        let (is_guest, opened) = (
            self.message.trust() == Trust::Guest,
            self.message
                .extensions()
                .get::<crate::message::Opened>()
                .copied()
                .unwrap_or_default(),
        );
        let directives = self.message.directives().iter();
        let allowed = directives
            .filter(|directive| !is_guest || opened.lets_guest_use(directive, are_shared));
        allowed.cloned().collect()
    }

    /// Whether `/model` no longer offers a model. The choice stays stored, in case it comes back.
    fn is_withdrawn(&self, choice: &ModelChoice) -> bool {
        let offered = self.message.model_menu();
        offered.is_some_and(|offered| !offered.offers(choice.model()))
    }

    fn prompt(&self, settings: Settings) -> Prompt {
        let message = &self.message;
        let mut prompt = Prompt::new([])
            .with_settings(settings)
            .with_address(message.address().clone())
            .with_sender(message.sender().clone(), message.trust())
            .with_turn(message.turn().clone());
        prompt.extensions_mut().clone_from(message.extensions());
        match &self.config.system_prompt {
            Some(system) => prompt.with_system(system.clone()),
            None => prompt,
        }
    }

    fn report(&self, state: &SessionState, compacted: usize) -> SessionReport {
        SessionReport {
            settings: self.settings(state),
            totals: state.totals,
            context_tokens: state.context_tokens,
            compactions: state.compactions,
            last_answerer: state.last_answerer.clone(),
            idle_for: state
                .updated_at
                .and_then(|updated| (self.config.clock)().duration_since(updated).ok()),
            compacted,
        }
    }
}

/// The header that the envelope has put before the text of `message`, if any.
fn header_of(question: &Message, message: &Inbound) -> Option<Arc<str>> {
    let Some(Part::Text(text)) = question.parts().first() else {
        return None;
    };
    let is_bare = !message.text().is_empty() && text.starts_with(message.text());
    let end = text
        .find(']')
        .filter(|_| text.starts_with('[') && !is_bare)?;
    Some(text[..=end].into())
}
