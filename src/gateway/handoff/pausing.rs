//! Pauses and resumes a chat for the program and the admin API.

use crate::{
    Address, HandoffLayer,
    gateway::{ChatError, ChatRef, Gateway},
    handoff::StaffChatError,
};

impl Gateway {
    /// Pauses the bot in a chat as `/human` does, and says whether it was not paused before.
    ///
    /// It returns once the pause is stored. The staff and the chat are told afterwards.
    pub async fn pause_chat(&self, chat: &ChatRef) -> Result<bool, ChatError> {
        let (layer, address) = self.handoff_of(chat).await?;
        let paused = layer.pause(&address).await;
        paused.map_err(|error| match error.find::<StaffChatError>() {
            Some(problem) => ChatError::Invalid(problem.to_string()),
            None => ChatError::Unavailable(error),
        })
    }

    /// Hands a chat back to the bot as `/resume` does, and says whether it was paused.
    pub async fn resume_chat(&self, chat: &ChatRef) -> Result<bool, ChatError> {
        let (layer, address) = self.handoff_of(chat).await?;
        layer.resume(&address).await.map_err(ChatError::Unavailable)
    }

    async fn handoff_of(&self, chat: &ChatRef) -> Result<(HandoffLayer, Address), ChatError> {
        let listing = self.assembly.directory.channel(&chat.channel)?;
        let Some(layer) = self.assembly.handoffs.layer.clone() else {
            let problem = "nobody could take the chat over; add a [handoff] section to the config";
            return Err(ChatError::Invalid(problem.into()));
        };
        let address = listing.address(&chat.chat, chat.thread.as_deref()).await?;
        Ok((layer.with_channel(listing.label.as_str()), address))
    }
}
