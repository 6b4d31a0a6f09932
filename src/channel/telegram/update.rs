//! Turns an `Update` into an [`Inbound`].

use std::{ops::Range, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Telegram,
    code::{self, Code},
};
use crate::{
    channel::{
        Intake,
        inbound::{Place, describe_contact, platform_file, plausible_time, with_quoted},
    },
    message::{Attachment, Error, Inbound, InboundKind, MediaKind, Quote, Sender},
};

#[derive(Deserialize)]
struct Message {
    message_id: i64,
    chat: Chat,
    date: Option<u64>,
    media_group_id: Option<String>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    reply_to_message: Option<Content>,
    /// The files of a message in another chat or topic that this replies to, and its quoted words.
    external_reply: Option<Content>,
    quote: Option<Content>,
    edit_date: Option<u64>,
    location: Option<Place>,
    venue: Option<Place>,
    contact: Option<Contact>,
    migrate_to_chat_id: Option<i64>,
    migrate_from_chat_id: Option<i64>,
    #[serde(flatten)]
    content: Content,
}

/// What a message and the one that it quotes have in common.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    from: Option<User>,
    sender_chat: Option<Chat>,
    text: Option<String>,
    caption: Option<String>,
    photo: Vec<File>,
    document: Option<File>,
    voice: Option<File>,
    audio: Option<File>,
    video: Option<File>,
    video_note: Option<File>,
    sticker: Option<File>,
    forum_topic_created: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
    #[serde(rename = "type", default)]
    kind: String,
    title: Option<String>,
}

#[derive(Deserialize)]
struct User {
    id: i64,
    #[serde(default)]
    is_bot: bool,
    first_name: Option<String>,
    last_name: Option<String>,
}

#[derive(Deserialize)]
struct Contact {
    phone_number: Option<String>,
    first_name: Option<String>,
    last_name: Option<String>,
}

#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    user: Option<User>,
    language: Option<String>,
}

#[derive(Deserialize)]
struct File {
    file_id: String,
    file_name: Option<String>,
    mime_type: Option<String>,
    emoji: Option<String>,
    width: Option<u32>,
    height: Option<u32>,
}

/// Hands an update to the bot, if it is a message. On an error Telegram should send it again.
pub(super) async fn dispatch(
    telegram: &Telegram,
    intake: &Intake,
    update: &Value,
) -> Result<(), Error> {
    let update_id = update["update_id"].as_i64();
    let mut kinds = telegram.wanted_updates().iter();
    let wanted = kinds.find_map(|kind| update.get(kind));
    let message = match wanted.map(Message::deserialize) {
        Some(Ok(message)) => message,
        // Sending it again would not help, and would hold up the updates behind it.
        Some(Err(error)) => {
            tracing::warn!(update_id, category = ?error.classify(), "ignoring a Telegram message of an unknown shape");
            return Ok(());
        }
        None => return Ok(()),
    };
    if message.content.text().contains('@')
        && let Err(error) = telegram.api.learn_username().await
    {
        // In a group, a mention that is not recognised would be lost.
        if message.is_in_group() && !error.is_permanent() {
            return Err(Error::new(error));
        }
        tracing::warn!(%error, "the bot's username is not known, so mentions of it go unnoticed");
    }
    let event_id = update_id.map(|id| id.to_string()).unwrap_or_default();
    match message.into_inbound(telegram) {
        Some(inbound) => intake.accept(inbound.with_event_id(event_id)).await,
        None => Ok(()),
    }
}

impl Message {
    fn is_in_group(&self) -> bool {
        matches!(self.chat.kind.as_str(), "group" | "supergroup" | "channel")
    }

    /// `None` for a service message, which has nothing to answer.
    fn into_inbound(mut self, bot: &Telegram) -> Option<Inbound> {
        // Both the old chat and the new one announce an upgrade to a supergroup.
        if self.migrate_from_chat_id.is_some() || self.migrate_to_chat_id.is_some() {
            let id = |other: Option<i64>| other.unwrap_or(self.chat.id).to_string();
            let (old, new) = (id(self.migrate_from_chat_id), id(self.migrate_to_chat_id));
            let notice = Inbound::new(bot.address(&new), new, "").with_group(true);
            return Some(notice.with_kind(InboundKind::MovedFrom(old.into())));
        }
        let text = self.take_shared().unwrap_or_else(|| self.text_with_code());
        let attachments = self.content.attachments();
        if text.is_empty() && attachments.is_empty() {
            return None;
        }
        let mut address = bot.address(self.chat.id);
        // A plain reply thread has this id too, but sends accept it only for a topic.
        if let Some(topic) = self.message_thread_id.filter(|_| self.is_topic_message) {
            address = address.with_thread(topic.to_string());
        }
        // Each message of a topic "replies" to the topic's creation.
        let quoted = self.reply_to_message.as_ref();
        let quoted = quoted.filter(|quoted| quoted.forum_topic_created.is_none());
        let replies_to_bot = quoted.is_some_and(|quoted| is_the_bot(&quoted.from, bot));
        let chat_itself = || Sender::new(self.chat.id.to_string());
        let sender = self.content.sender().unwrap_or_else(chat_itself);

        let mut inbound = Inbound::new(address, sender, text)
            .with_id(self.message_id.to_string())
            .with_group(self.is_in_group())
            .with_album(self.media_group_id.is_some())
            .with_mention(replies_to_bot || self.mentions(bot));
        if let Some(name) = bot.api.username.get() {
            inbound = inbound.with_bot_name(name.clone());
        }
        if let Some(time) = self.date.map(Duration::from_secs).and_then(plausible_time) {
            inbound = inbound.with_sent_at(time);
        }
        for file in attachments {
            inbound = inbound.with_attachment(file);
        }
        let author = quoted.and_then(|quoted| Some(quoted.sender()?.name()?.to_owned()));
        let words = quoted.or(self.quote.as_ref()).map_or("", Content::text);
        let with_files = quoted.or(self.external_reply.as_ref());
        let files = with_files.map(Content::attachments).unwrap_or_default();
        Some(with_quoted(inbound, Quote::new(author, words), files))
    }

    /// A contact or a location, in words.
    fn take_shared(&mut self) -> Option<String> {
        if let Some(contact) = self.contact.take() {
            let name = full_name(&contact.first_name, &contact.last_name);
            let phone_number = contact.phone_number.as_deref();
            return Some(describe_contact(Some(&name), phone_number));
        }
        // A live location is edited at each step that its sender takes.
        let point = self.location.take().filter(|_| self.edit_date.is_none())?;
        let venue = self.venue.take().unwrap_or_default();
        Some(venue.at(&point).describe())
    }

    fn text_with_code(&self) -> String {
        let stretches = self.entities.iter().filter_map(|entity| {
            let fence = match entity.kind.as_str() {
                "code" => None,
                "pre" => Some(entity.language.as_deref().unwrap_or_default()),
                _ => return None,
            };
            let range = entity.range();
            Some(Code { range, fence })
        });
        code::restore(self.content.text(), stretches)
    }

    fn mentions(&self, bot: &Telegram) -> bool {
        if self.entities.is_empty() {
            return false;
        }
        let units: Vec<u16> = self.content.text().encode_utf16().collect();
        let names_bot = |entity: &Entity| {
            let covered = String::from_utf16_lossy(units.get(entity.range())?);
            let (_, name) = covered.split_once('@')?;
            Some(name.eq_ignore_ascii_case(bot.api.username.get()?))
        };
        self.entities.iter().any(|entity| match &*entity.kind {
            "text_mention" => is_the_bot(&entity.user, bot),
            "mention" | "bot_command" => names_bot(entity) == Some(true),
            _ => false,
        })
    }
}

fn is_the_bot(user: &Option<User>, bot: &Telegram) -> bool {
    matches!(user, Some(user) if user.id.to_string() == *bot.api.bot_id)
}

impl Entity {
    /// In UTF-16 units.
    fn range(&self) -> Range<usize> {
        self.offset..self.offset.saturating_add(self.length)
    }
}

impl Content {
    fn text(&self) -> &str {
        self.text
            .as_deref()
            .or(self.caption.as_deref())
            .unwrap_or_default()
    }

    fn sender(&self) -> Option<Sender> {
        // For an anonymous admin, `from` is a stand-in bot.
        if let Some(chat) = &self.sender_chat {
            let title = chat.title.as_deref().unwrap_or_default();
            return Some(Sender::new(chat.id.to_string()).with_name(title));
        }
        let user = self.from.as_ref()?;
        let sender = Sender::new(user.id.to_string()).with_bot(user.is_bot);
        Some(sender.with_name(full_name(&user.first_name, &user.last_name)))
    }

    fn attachments(&self) -> Vec<Attachment> {
        use MediaKind::{Audio, File, Image, Sticker, Video};
        let document = self.document.as_ref();
        let media_type = document.and_then(|document| document.mime_type.as_deref());
        let is_image = media_type.is_some_and(|name| name.starts_with("image/"));
        let files = [
            (if is_image { Image } else { File }, document),
            (Audio, self.voice.as_ref().or(self.audio.as_ref())),
            (Video, self.video.as_ref().or(self.video_note.as_ref())),
            (Sticker, self.sticker.as_ref()),
        ];
        let files = files
            .into_iter()
            .filter_map(|(kind, file)| Some(file?.attachment(kind)));
        self.photo().into_iter().chain(files).collect()
    }

    fn photo(&self) -> Option<Attachment> {
        // A smaller photo is a thumbnail, and would not show what was sent.
        const LEGIBLE_SIDE: u32 = 640;
        // The sizes of one photo, smallest first.
        let (largest, smaller) = self.photo.split_last()?;
        let smaller = smaller
            .iter()
            .rev()
            .filter(|size| size.width.max(size.height) >= Some(LEGIBLE_SIDE))
            .map(|size| size.file_id.clone());
        let photo = largest.attachment(MediaKind::Image);
        Some(photo.with_smaller_sizes(smaller))
    }
}

impl File {
    fn attachment(&self, kind: MediaKind) -> Attachment {
        let name = self.file_name.as_deref().or(self.emoji.as_deref());
        platform_file(kind, &self.file_id, self.mime_type.as_deref(), name)
    }
}

fn full_name(first: &Option<String>, last: &Option<String>) -> String {
    let names: Vec<_> = first.iter().chain(last).map(String::as_str).collect();
    names.join(" ")
}
