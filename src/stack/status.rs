//! Adds the queue's and failover's figures to `/status`.

use crate::{
    command::Status,
    failover::{FailoverHandle, ProfileState, ProfileStatus},
    message::Address,
    queue::QueueHandle,
};

pub(super) fn figures(
    queue: Option<QueueHandle>,
    failover: Option<FailoverHandle>,
) -> impl Fn(Status, &Address, bool) -> Status {
    move |mut status, chat, is_owner| {
        if let Some(queue) = &queue {
            let queue = queue.chat(chat);
            status = status.with_queue(queue.mode, queue.waiting);
        }
        match &failover {
            Some(failover) if is_owner => failover.snapshot().iter().fold(status, with_cooling),
            _ => status,
        }
    }
}

fn with_cooling(status: Status, profile: &ProfileStatus) -> Status {
    let name = match &profile.provider {
        Some(provider) => format!("{provider}@{}", profile.id),
        None => profile.id.to_string(),
    };
    if matches!(
        profile.state,
        ProfileState::Expired | ProfileState::LoginNeeded
    ) {
        return status.with_cooling(name, profile.state, None);
    }
    profile.cooldowns.iter().fold(status, |status, cooldown| {
        let scope = match &cooldown.model {
            Some(model) => format!("{name} for {model}"),
            None => name.clone(),
        };
        status.with_cooling(scope, cooldown.reason, Some(cooldown.time_left))
    })
}
