//! Writes to the history what no model answers: a text that the program sends, and a message that
//! is only recorded.

use std::sync::{Arc, Mutex};

use super::{
    SessionKey,
    context::tokens_of,
    history::Source,
    record::{Kept, PendingExchange, TurnProgress, id_across_runs},
    shared::Shared,
    state::new_cache_key,
};
use crate::{
    message::{Error, Inbound, Reply},
    turn::{Step, ToolLog},
};

/// A text that a Deliver sends is written when its turn ends, as far as the chat got it. With no
/// Deliver above, the text is the reply, and is written at once.
pub(super) async fn record(shared: Arc<Shared>, message: Inbound) -> Result<Reply, Error> {
    let (key, turn) = (SessionKey::of(&message), message.turn());
    let state = shared.load(&key).await?;
    let at = message.sent_at().unwrap_or_else(|| shared.clock.now());
    let header = shared.envelope.header(&message, at, state.last_message_at);
    let question = shared.envelope.wrap(&header, &message);
    let sources = Source::all_of(&message, &question, &header);
    let journal = turn.journal();
    // A crash may have come after this write, and after that of a later message.
    let exchanges = state.history.exchanges.iter();
    let unanswered = exchanges.filter(|it| it.answer.is_none());
    let mut known = unanswered.flat_map(|it| &it.sources);
    if journal.is_some() && known.any(|known| sources.iter().any(|it| it.id == known.id)) {
        return Ok(Reply::empty());
    }
    let sent = if message.is_send() {
        message.text()
    } else {
        ""
    };
    let tokens = tokens_of(&question.text()) + tokens_of(sent);
    let exchange = PendingExchange {
        shared,
        key,
        resets: state.resets,
        cache_key: state.cache_key.clone().unwrap_or_else(new_cache_key),
        question,
        sources,
        tools: ToolLog::of(turn)?,
        is_for_owners: false,
        tags: Default::default(),
        header: header.into(),
        message_id: journal.is_some().then(|| id_across_runs(&message)),
        has_platform_id: message.delivery_id().is_some(),
        kept: Kept::of(&message),
        is_resumed: turn.is_resumed(),
        journal: journal.clone(),
        asked_at: at,
        progress: Arc::new(Mutex::new(TurnProgress::without_model(state, tokens))),
    };
    if message.is_send() && turn.is_managed() {
        exchange.write_at_end_of(turn);
        if let Some(journal) = journal {
            journal.append(Step::EndAwaited);
        }
    } else {
        exchange.write(Some(sent.to_owned())).await;
    }
    Ok(match sent {
        "" => Reply::empty(),
        text => Reply::text(text),
    })
}
