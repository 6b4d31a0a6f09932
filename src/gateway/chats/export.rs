use std::time::UNIX_EPOCH;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;

use super::{names::Named, stores::Stores};
use crate::{
    Address, Error,
    gateway::{ChatError, ChatRef, Gateway},
    inbox::KeptMessage,
    message::{Attachment, InboundKind, MediaSource, Message, Part, Role},
    session::{SessionKey, SessionState},
    store::{FormatError, chat_prefix},
};

/// About how much text an export has at most, and how many bytes of files.
const MOST_TEXT_BYTES: usize = 32 << 20;
const MOST_FILE_BYTES: usize = 32 << 20;
/// What a message or a session counts for, besides its words.
const OVERHEAD: usize = 128;
/// A stored message may hold its files.
const MESSAGES_AT_ONCE: usize = 32;

/// What is stored of a chat. See [`Gateway::export_chat`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChatExport {
    /// The channel, as it was named.
    pub channel: String,
    /// The platform's id of the chat.
    pub chat: String,
    /// Its histories.
    pub sessions: Vec<ExportedSession>,
    /// Its stored messages that are not yet dealt with.
    pub waiting: Vec<ExportedMessage>,
    /// Its messages that were given up.
    pub dead_letters: Vec<ExportedMessage>,
    /// Whether something is left out: past 32 MiB of text or of files, or because it is damaged.
    pub truncated: bool,
}

/// The history of a chat, a thread or a named session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExportedSession {
    /// The platform's id of its thread.
    pub thread: Option<String>,
    /// The name of the session.
    pub name: Option<String>,
    /// When it last changed, in milliseconds since 1970.
    pub updated_at_ms: Option<u64>,
    /// What the model wrote in place of the older messages.
    pub summary: Option<String>,
    /// The messages as the model reads them, oldest first.
    pub messages: Vec<ExportedMessage>,
}

/// A message of a history or an inbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExportedMessage {
    /// `user`, `assistant` or `tool`.
    pub role: String,
    /// Its words, with those that were read from its files.
    pub text: String,
    /// Its files.
    pub files: Vec<ExportedFile>,
    /// The tools that the model called in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ExportedCall>,
    /// In an inbox: the platform's id of its thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// In an inbox: the platform's id of its sender.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// Why a dead letter was given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A call of a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExportedCall {
    /// The tool's name.
    pub name: String,
    /// The JSON that the model wrote.
    pub arguments: String,
}

/// A file of a message. A platform's reference to it is left out, since that may hold a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExportedFile {
    /// Its media type, such as `image/png`.
    pub media_type: Option<String>,
    /// Its name.
    pub name: Option<String>,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// Its bytes, if they are stored and the export has room.
    pub base64: Option<String>,
}

impl Gateway {
    /// The histories, waiting messages and dead letters of a chat and all its threads, under any of
    /// its ids. `None` if it has none of those.
    ///
    /// It has the calls and results of tools too, also those that only owners may know.
    pub async fn export_chat(&self, chat: &ChatRef) -> Result<Option<ChatExport>, ChatError> {
        let named = Named::of(&self.assembly.directory, chat).await?;
        let export =
            async { export(&Stores::for_reading(self).await?, chat, &named.addresses).await };
        let export = export.await.map_err(ChatError::Unavailable)?;
        match (export, named.if_empty) {
            (None, Some(error)) => Err(error),
            (export, _) => Ok(export),
        }
    }
}

async fn export(
    stores: &Stores,
    chat: &ChatRef,
    addresses: &[Address],
) -> Result<Option<ChatExport>, Error> {
    let (mut room, mut sessions, mut kept) = (Room::default(), Vec::new(), Vec::new());
    for prefix in Vec::from_iter(addresses.iter().map(chat_prefix)) {
        sessions.extend(sessions_under(stores, &prefix, &mut room).await?);
        kept.extend(kept_under(stores, &prefix, &mut room).await?);
    }
    if sessions.is_empty() && kept.is_empty() && !room.is_truncated {
        return Ok(None);
    }
    let (waiting, dead_letters) = kept.into_iter().partition(|it| it.reason.is_none());
    Ok(Some(ChatExport {
        channel: chat.channel.clone(),
        chat: addresses.last().map_or(&*chat.chat, Address::chat).into(),
        sessions,
        waiting,
        dead_letters,
        truncated: room.is_truncated,
    }))
}

async fn sessions_under(
    stores: &Stores,
    prefix: &str,
    room: &mut Room,
) -> Result<Vec<ExportedSession>, Error> {
    let (mut names, mut sessions) = (stores.session_names(prefix), Vec::new());
    while let Some(name) = names.next().await?
        && room.has_more()
    {
        let Some(key) = SessionKey::from_name(&name) else {
            continue;
        };
        match stores.sessions.load(&key).await {
            Ok(state) => sessions.extend(state.map(|state| room.session(&key, &state))),
            Err(error) if error.find::<FormatError>().is_some() => room.is_truncated = true,
            Err(error) => return Err(error),
        }
    }
    Ok(sessions)
}

async fn kept_under(
    stores: &Stores,
    prefix: &str,
    room: &mut Room,
) -> Result<Vec<ExportedMessage>, Error> {
    let (mut backlogs, mut kept) = (stores.backlogs(prefix), Vec::new());
    while let Some(backlog) = backlogs.next().await?
        && room.has_more()
    {
        let mut after = Some(0);
        while let Some(id) = after
            && room.has_more()
        {
            let page = stores
                .inbox
                .messages(&backlog.chat, id, MESSAGES_AT_ONCE)
                .await?;
            after = page.get(MESSAGES_AT_ONCE - 1).map(|last| last.id);
            kept.extend(page.iter().filter_map(|message| room.kept(message)));
        }
    }
    Ok(kept)
}

/// Converts the parts of an export, and counts what they take.
#[derive(Default)]
struct Room {
    text_bytes: usize,
    file_bytes: usize,
    is_truncated: bool,
}

impl Room {
    /// Ask only when there is more to add.
    fn has_more(&mut self) -> bool {
        self.is_truncated |= self.text_bytes > MOST_TEXT_BYTES;
        self.text_bytes <= MOST_TEXT_BYTES
    }

    fn session(&mut self, key: &SessionKey, state: &SessionState) -> ExportedSession {
        let summary = state.summary().map(str::to_owned);
        self.text_bytes += OVERHEAD + summary.as_ref().map_or(0, String::len);
        let messages = state.messages().skip(summary.iter().len());
        let since_epoch = state
            .updated_at()
            .and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        ExportedSession {
            thread: key.address().thread().map(Into::into),
            name: key.name().map(Into::into),
            updated_at_ms: since_epoch.and_then(|it| it.as_millis().try_into().ok()),
            messages: messages.map(|message| self.message(&message)).collect(),
            summary,
        }
    }

    fn message(&mut self, message: &Message) -> ExportedMessage {
        let role = match message.role() {
            _ if message.has_tool_results() => "tool",
            Role::Assistant => "assistant",
            _ => "user",
        };
        let (mut exported, mut texts) = (ExportedMessage::default(), Vec::new());
        for part in message.parts() {
            match part {
                Part::Text(text) => texts.push(text.as_str()),
                Part::Image(file) | Part::File(file) => {
                    texts.extend(file.text());
                    exported.files.push(self.file(file));
                }
                Part::ToolCall(call) => {
                    self.text_bytes += call.arguments.len();
                    exported.tool_calls.push(ExportedCall {
                        name: call.name.clone(),
                        arguments: call.arguments.clone(),
                    });
                }
                Part::ToolResult(result) => texts.push(&result.output),
                // What a provider needs back, such as its sealed reasoning.
                _ => {}
            }
        }
        (exported.role, exported.text) = (role.into(), texts.join("\n"));
        self.text_bytes += OVERHEAD + exported.text.len();
        exported
    }

    fn kept(&mut self, kept: &KeptMessage) -> Option<ExportedMessage> {
        let Ok(message) = kept.to_inbound() else {
            self.is_truncated = true;
            return None;
        };
        self.text_bytes += OVERHEAD + message.text().len();
        let is_bots = *message.kind() == InboundKind::SendText;
        Some(ExportedMessage {
            role: if is_bots { "assistant" } else { "user" }.into(),
            text: message.text().into(),
            files: Vec::from_iter(message.attachments().iter().map(|file| self.file(file))),
            tool_calls: Vec::new(),
            thread: message.address().thread().map(Into::into),
            sender: Some(message.sender().id().into()),
            reason: kept.reason.clone(),
        })
    }

    fn file(&mut self, file: &Attachment) -> ExportedFile {
        let mut data = match file.source() {
            MediaSource::Bytes(data) => Some(data),
            _ => None,
        };
        let size = data.map(|data| data.len() as u64).or(file.stated_size());
        let is_too_large = data.take_if(|data| self.file_bytes + data.len() > MOST_FILE_BYTES);
        self.is_truncated |= is_too_large.is_some();
        self.file_bytes += data.map_or(0, |data| data.len());
        self.text_bytes += OVERHEAD;
        ExportedFile {
            media_type: file.media_type().map(Into::into),
            name: file.name().map(Into::into),
            size,
            base64: data.map(|data| BASE64_STANDARD.encode(data)),
        }
    }
}
