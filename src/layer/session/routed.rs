//! What a turn's [`Route`] changes of the session's defaults.

use std::sync::Arc;

use super::{SessionState, shared::Shared};
use crate::{
    message::{ModelChoice, ModelMenu, Settings},
    turn::{Route, Turn},
};

impl Shared {
    /// The session's settings, over the route's model and the layer's defaults.
    pub(super) fn routed_settings(
        &self,
        state: &SessionState,
        menu: Option<&Arc<ModelMenu>>,
        turn: &Turn,
    ) -> Settings {
        let mut settings = self.settings(state, menu);
        let has_choice = settings.model.is_some() && settings.model == state.settings.model;
        if !has_choice {
            settings.model = self.default_model(turn);
        }
        settings
    }

    /// `None` leaves it to the layers below.
    pub(super) fn default_model(&self, turn: &Turn) -> Option<ModelChoice> {
        let routed = turn.get::<Route>().and_then(|route| route.model().cloned());
        (routed.map(ModelChoice::new)).or_else(|| self.defaults.model.clone())
    }

    pub(super) fn system_prompt_of(&self, turn: &Turn) -> Option<Arc<str>> {
        match turn.get::<Route>().as_ref().and_then(Route::system_prompt) {
            Some(prompt) => (!prompt.trim().is_empty()).then(|| prompt.clone()),
            None => self.system_prompt.clone(),
        }
    }
}
