//! Lets a turn go on after its loop has passed calls up, and the caller asks again with their results.

use crate::{
    message::{Message, Part, Prompt, Role},
    turn::{ToolRound, Turn},
};

/// On the turn. For each round that the caller has read, how many of its messages came before.
#[derive(Clone, Default)]
pub(super) struct PassedUp(Vec<usize>);

impl PassedUp {
    /// The turn has `rounds` by now, and the new ones followed a prompt of so many `messages`.
    pub(super) fn note(turn: &Turn, rounds: usize, messages: usize) {
        turn.update(|Self(places)| places.resize(rounds, messages));
    }

    /// Puts those rounds back in their places, unless the caller has kept them. Says how many they are.
    pub(super) fn restore(prompt: &mut Prompt, rounds: &[ToolRound]) -> usize {
        let Self(places) = prompt.turn().get().unwrap_or_default();
        for (round, &place) in rounds.iter().zip(&places).rev() {
            let messages = prompt.messages_mut();
            let place = place.min(messages.len());
            let later = messages[place..].iter().flat_map(Message::parts);
            let is_of_round = |call| round.calls().any(|(own, _)| own == call);
            if !later.filter_map(Part::tool_call).any(is_of_round) {
                let results = round.results().into_iter().map(Part::ToolResult);
                messages.insert(place, Message::new(Role::User, results));
                messages.insert(place, round.said().clone());
            }
        }
        places.len()
    }
}
