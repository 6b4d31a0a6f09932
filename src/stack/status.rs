//! Adds the queue's and failover's figures to `/status`.

use crate::{
    command::Status,
    failover::{FailoverLayer, ProfileState, ProfileStatus},
    message::Address,
    queue::QueueLayer,
};

pub(super) fn figures(
    queue: Option<&QueueLayer>,
    failover: Option<&FailoverLayer>,
) -> impl Fn(Status, &Address, bool) -> Status + use<> {
    let (queue, failover) = (
        queue.map(QueueLayer::handle),
        failover.map(FailoverLayer::handle),
    );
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
