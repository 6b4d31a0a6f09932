//! Carries out what a command or a platform's notice asks of a session.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{
    SessionState,
    compact::Compactor,
    recent::recent,
    shared::{Shared, hide_from_guest},
};
use crate::{
    message::{Error, Inbound, LlmService, Prompt},
    turn::{SessionAction, SessionControl, SessionReport, SessionRequest, Totals},
};

#[derive(Clone)]
pub(super) struct Control<S> {
    pub(super) shared: Arc<Shared>,
    pub(super) model: S,
}

impl<S: LlmService> SessionControl for Control<S> {
    fn execute(&self, request: SessionRequest) -> BoxFuture<'static, Result<SessionReport, Error>> {
        Box::pin(self.clone().run(request))
    }
}

impl<S: LlmService> Control<S> {
    async fn run(mut self, request: SessionRequest) -> Result<SessionReport, Error> {
        let (key, turn, mut compacted) = (&request.key, &request.turn, 0);
        match &request.action {
            SessionAction::Report | SessionAction::Recent(_) => {}
            SessionAction::Compact => compacted = self.compact(&request).await?,
            SessionAction::MoveFrom(chat) => self.shared.migrate(key, turn, chat).await?,
            action => {
                let (journal, change) = (turn.journal(), |state: &mut _| apply(action, state));
                self.shared
                    .update(key, journal.as_ref(), None, change)
                    .await?;
            }
        }
        let (state, now) = (self.shared.load(key).await?, self.shared.clock.now());
        let menu = request.model_menu.as_ref();
        let mut settings = self.shared.routed_settings(&state, menu, turn);
        hide_from_guest(&mut settings, request.trust, turn);
        let recent = match request.action {
            SessionAction::Recent(most) => {
                let sample = Inbound::new(key.address().clone(), "", "");
                let header = self.shared.envelope.header(&sample, now, Some(now));
                recent(&state.history, !header.is_empty(), most)
            }
            _ => Vec::new(),
        };
        Ok(SessionReport {
            recent,
            settings,
            totals: state.totals,
            context_tokens: state.context_tokens,
            compactions: state.compactions,
            last_answerer: state.last_answerer,
            idle_for: state.updated_at.and_then(|at| now.duration_since(at).ok()),
            compacted,
        })
    }

    /// Summarises the whole history, and says how many exchanges that was.
    async fn compact(&mut self, request: &SessionRequest) -> Result<usize, Error> {
        let (shared, key) = (&self.shared, &request.key);
        let state = shared.load(key).await?;
        let exchanges = state.history.exchanges.len();
        if exchanges == 0 {
            return Ok(0);
        }
        let settings = shared.routed_settings(&state, request.model_menu.as_ref(), &request.turn);
        let mut prompt = Prompt::new([])
            .with_settings(settings)
            .with_address(key.address().clone());
        if let Some(sender) = &request.sender {
            prompt = prompt.with_sender(sender.clone(), request.trust);
        }
        prompt.extensions_mut().clone_from(&request.extensions);
        let mut spent = Totals::default();
        let mut compactor = Compactor::new(
            &mut self.model,
            &prompt,
            &mut spent,
            state.longest_transcript(),
        );
        let compacted = compactor.compact(&state.history, exchanges).await?;
        shared
            .save_compacted(key, &request.turn, &state.history, &compacted, spent)
            .await?;
        Ok(exchanges - compacted.exchanges.len())
    }
}

/// Applies an action that needs nothing but the state, and says whether the state changed.
fn apply(action: &SessionAction, state: &mut SessionState) -> bool {
    match action {
        SessionAction::Keep(settings) => {
            let before = state.settings.clone();
            state.settings = settings.clone().or(&before);
            state.settings.model.take_if(|choice| choice.is_reset());
            // With no choice left, the model that answered last would pass for the default one.
            if before.model.is_some() && state.settings.model.is_none() {
                (state.last_answerer, state.truncation) = (None, None);
            }
            state.settings != before
        }
        SessionAction::Reset(settings) => {
            *state = SessionState {
                resets: state.resets.wrapping_add(1),
                settings: settings.clone(),
                ..SessionState::default()
            };
            state.settings.model.take_if(|choice| choice.is_reset());
            true
        }
        SessionAction::Unsend(id) => state.history.unsend(id),
        _ => false,
    }
}
