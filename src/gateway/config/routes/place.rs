//! Reads where a route holds.

use crate::gateway::config::{
    ChannelEntry, ConfigError, TERMINAL, platform::Platform, reader::spelled,
};

/// The channel's name as a label has it, and its platform. The terminal has none.
/// `route` is the route's key, for errors.
pub(super) fn channel<'a>(
    route: &str,
    written: &str,
    platforms: &'a [Platform],
    channels: Option<&[ChannelEntry]>,
) -> Result<(String, Option<&'a Platform>), ConfigError> {
    let written = written.trim();
    if spelled(written, &[TERMINAL]).is_some() {
        return Ok((TERMINAL.into(), None));
    }
    let (kind, account) = written.split_at(written.find('/').unwrap_or(written.len()));
    let mut names: Vec<&str> = match channels {
        Some(channels) => Vec::from_iter(channels.iter().flat_map(|it| [it.kind, &it.label])),
        None => platforms.iter().map(|platform| platform.name).collect(),
    };
    names.push(TERMINAL);
    let key = format!("{route}.channel");
    let unknown = |problem| ConfigError::among(problem, written, &names).under(&key);
    let Ok(platform) = Platform::named(platforms, kind) else {
        return Err(unknown("there is no such channel"));
    };
    let label = format!("{}{account}", platform.name);
    if channels.is_some() && !names.contains(&label.as_str()) {
        return Err(unknown("[channels] has no such channel").with_related("channels"));
    }
    Ok((label, Some(platform)))
}

/// The ids of the chat and of the thread.
pub(super) fn ids(
    chat: Option<&str>,
    thread: Option<&str>,
    platform: Option<&Platform>,
) -> Result<(Option<String>, Option<String>), ConfigError> {
    let (chat, thread) = (chat.map(str::trim), thread.map(str::trim));
    for (key, id) in [("chat", chat), ("thread", thread)] {
        if matches!(id, Some("" | "*")) {
            let problem = format!("must be one {key}'s id; leave the key out to cover them all");
            return Err(ConfigError::at(key, problem));
        }
    }
    if thread.is_some() && !platform.is_some_and(|platform| platform.has_threads) {
        return Err(ConfigError::at("thread", "this channel has no threads"));
    }
    if thread.is_some() && chat.is_none() {
        let problem = "a thread needs the `chat` that it is in";
        return Err(ConfigError::at("thread", problem).with_related("chat"));
    }
    let as_written_by_platform = |id| {
        let platform = platform.ok_or("the terminal has one chat, so leave this key out")?;
        (platform.chat_id)(id)
    };
    let chat = chat.map(as_written_by_platform).transpose();
    let chat = chat.map_err(|problem| ConfigError::at("chat", problem))?;
    let thread = thread.zip(platform);
    let thread = thread.map(|(id, it)| (it.thread_id)(id)).transpose();
    let thread = thread.map_err(|problem| ConfigError::at("thread", problem))?;
    Ok((chat, thread))
}
