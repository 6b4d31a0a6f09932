use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use tower::Service;

use super::{
    LOG, SessionKey, SessionState,
    ask::AskLoop,
    history::Source,
    lines::{
        CONVERSATION_TOO_LONG, FILES_SHORTENED, MESSAGE_TOO_LONG, MODEL_WITHDRAWN, QUOTE_INCOMPLETE,
    },
    record::{Kept, PendingExchange, TurnProgress, id_across_runs, in_any_run_for_owners},
    shared::{Shared, hide_from_guest},
    shorten::Shortener,
    state::new_cache_key,
    stream::{Prefix, RecordingStream, Unmanaged},
};
use crate::{
    message::{
        BoxError, Elevated, Error, ErrorClass, Event, Inbound, LlmError, ModelChoice, Prompt,
        Reply, Trust, UsageListeners,
    },
    turn::{
        AskedModel, InterruptGuard, OnBehalfOf, Presentation, StandingNotes, Step, ToolLog, Totals,
    },
    util::lock,
};

/// Answers one message from its session.
///
/// `guard` is held until the message is sure to enter the history. `from_command` is the work that
/// a command layer has asked for first.
pub(super) async fn answer(
    shared: Arc<Shared>,
    mut model: impl Service<Prompt, Response = Reply, Error: Into<BoxError>>,
    mut message: Inbound,
    guard: InterruptGuard,
    from_command: Option<BoxFuture<'static, Result<bool, Error>>>,
) -> Result<Reply, Error> {
    if let Some(work) = from_command
        && !work.await?
    {
        return Ok(Reply::empty());
    }
    let key = SessionKey::of(&message);
    let mut state = shared.load(&key).await?;
    let mut settings = shared.routed_settings(&state, message.model_menu(), message.turn());
    let sessions_model = settings.model.clone();
    let is_withdrawn = state.settings.model.is_some() && state.settings.model != sessions_model;
    // Beside a question, directives hold for this turn only.
    settings.apply(message.directives());
    if settings.model.as_ref().is_some_and(ModelChoice::is_reset) {
        settings.model = shared.default_model(message.turn());
    }
    let own = OnBehalfOf::new(message.trust(), settings.elevated.unwrap_or_default());
    let asker = message.turn().get().unwrap_or(own);
    hide_from_guest(&mut settings, asker.trust, message.turn());
    // An owner's setting must not elevate the others in a group.
    settings.elevated = settings.elevated.filter(|_| message.is_from_owner());

    let asked_at = message.sent_at().unwrap_or_else(|| shared.clock.now());
    let header = shared
        .envelope
        .header(&message, asked_at, state.last_message_at);
    let question = shared.envelope.wrap(&header, &message);
    let turn = message.turn().clone();
    turn.insert(Presentation {
        verbose: settings.verbose.unwrap_or_default(),
        reasoning: settings.reasoning.unwrap_or_default(),
        prefix: None,
        header: (!header.is_empty()).then(|| header.as_str().into()),
        is_verbatim: false,
    });
    let prefix = shared.reply_prefix.clone().map(|template| Prefix {
        template,
        think: settings.think,
    });
    if let Some(prefix) = &prefix {
        prefix.show(&turn, settings.model.as_ref().map(ModelChoice::model));
    }

    let progress = Arc::new(Mutex::new(TurnProgress::default()));
    lock(&progress).is_one_off = settings.model != sessions_model;
    let cache_key = state.cache_key.clone().unwrap_or_else(new_cache_key);
    let journal = turn.journal();
    let message_id = journal.is_some().then(|| id_across_runs(&message));
    let is_elevated = asker.trust == Trust::Owner && asker.elevated != Elevated::Off;
    let exchange = PendingExchange {
        shared: shared.clone(),
        key: key.clone(),
        resets: state.resets,
        cache_key: cache_key.clone(),
        question: question.clone(),
        sources: Source::all_of(&message, &question, &header),
        tools: ToolLog::of(&turn)?,
        is_for_owners: in_any_run_for_owners(&turn, is_elevated && message.is_group()),
        tags: message.extensions().get().cloned().unwrap_or_default(),
        header: header.as_str().into(),
        message_id: message_id.clone(),
        has_platform_id: message.delivery_id().is_some(),
        kept: Kept::of(&message),
        is_resumed: turn.is_resumed(),
        journal: journal.clone(),
        asked_at,
        progress: progress.clone(),
    };
    let mut exchange = Some(exchange);
    if let Some(exchange) = exchange.take_if(|_| turn.is_managed()) {
        exchange.write_at_end_of(&turn);
    }
    let unmanaged = Unmanaged::new(exchange, message.extensions());
    if let Some(journal) = journal {
        journal.append(Step::EndAwaited);
        if turn.is_resumed() {
            return Ok(Reply::empty());
        }
        let model = settings.model.as_ref().map(ModelChoice::model);
        turn.insert(AskedModel(model.cloned()));
    }

    drop(guard);
    if turn.is_stopped() {
        return Ok(Reply::empty());
    }

    let nearly_full = state.is_nearly_full(&question, settings.model.as_ref());
    let mut prompt = Prompt::new([])
        .with_settings(settings)
        .with_address(message.address().clone())
        .with_turn(turn.clone())
        .with_cache_key(cache_key);
    prompt.extensions_mut().clone_from(message.extensions());
    // A send has no message in the chat, and nobody in whose name a tool could act.
    if !message.is_send() {
        prompt = prompt.with_sender(message.sender().clone(), message.trust());
        if let Some(id) = message.id() {
            prompt = prompt.with_message_id(id);
        }
    }
    if let Some(system) = shared.system_prompt_of(&turn) {
        prompt = prompt.with_system(system);
    }
    if let Some(last) = &state.last_answerer
        && let Some((profile, _)) = &last.profile
    {
        let choice = ModelChoice::new(last.model.clone());
        prompt = prompt.with_cached_at(choice.with_profile(profile.clone()));
    }
    let unread = progress.clone();
    UsageListeners::add(&mut prompt, move |usage| {
        lock(&unread).totals.add(usage.into())
    });
    let shortener = Shortener::new(&shared.envelope, &header, &mut message);
    let mut asked = AskLoop::new(
        &mut model, prompt, &question, shortener, &mut state, message_id,
    );
    let result = asked.ask(shared.limits, nearly_full).await;
    let (history, original, had_effect) = (asked.history, asked.original, asked.had_effect);
    let is_shortened = asked.shortened.is_some();
    lock(&progress).totals.add(asked.spent);
    lock(&progress).asked = asked.size;
    lock(&progress).shortened = asked.shortened;

    let mut reply = match result {
        Ok(reply) => reply,
        Err(error) if message.is_send() => return Err(error),
        Err(error) if LlmError::class_of(&error) == Some(ErrorClass::ContextOverflow) => {
            tracing::warn!(
                target: LOG,
                error = format_args!("{error:#}"),
                "the message does not fit the model's context"
            );
            // A message that had an effect belongs in the history, and did fit at first.
            lock(&progress).discard = !had_effect;
            // Otherwise only the summary is left of the history, and it may be the larger part.
            let summary_size = history.summary.map_or(0, |text| text.len());
            let note = if had_effect || summary_size > message.size() {
                CONVERSATION_TOO_LONG
            } else {
                MESSAGE_TOO_LONG
            };
            return Ok(Reply::from_events([Event::Note(turn.say(&note, &[]))]));
        }
        Err(error) => return Err(error),
    };
    let last_note = state.last_note.clone();
    if is_shortened {
        reply = reply.after_note(turn.say(&FILES_SHORTENED, &[]));
    }
    let quotes = message.quotes();
    if quotes.iter().any(|quote| quote.is_incomplete) {
        reply = reply.after_note(turn.say(&QUOTE_INCOMPLETE, &[]));
    }
    if is_withdrawn {
        let note = turn.say(&MODEL_WITHDRAWN, &[]);
        StandingNotes::add(&turn, &note);
        reply = reply.after_note(note);
    }
    // Saved only once the model has taken the prompt, so that a message that can never fit
    // does not cost the chat its history.
    if let Some(original) = original {
        let save = shared.save_compacted(&key, &turn, &original, &history, Totals::default());
        if let Err(error) = Box::pin(save).await {
            tracing::warn!(
                target: LOG,
                error = format_args!("{error:#}"),
                "could not save the shortened history"
            );
        }
    } else {
        lock(&progress).loaded = Some(SessionState { history, ..state });
    }
    Ok(reply.wrap(|reply| RecordingStream {
        reply,
        progress,
        prefix,
        turn,
        last_note,
        unmanaged,
        closing: None,
    }))
}
