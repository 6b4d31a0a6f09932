use serde_json::Value;

use super::{content::Content, entities, files::files_of, rich, shared};
use crate::channel::inbound::describe;

/// The fields that make a message Telegram's own notice of an event, which nobody wrote.
const SERVICE_FIELDS: &[&str] = &[
    "boost_added",
    "channel_chat_created",
    "chat_background_set",
    "chat_owner_changed",
    "chat_owner_left",
    "chat_shared",
    "checklist_tasks_added",
    "checklist_tasks_done",
    "connected_website",
    "delete_chat_photo",
    "direct_message_price_changed",
    "forum_topic_closed",
    "forum_topic_created",
    "forum_topic_edited",
    "forum_topic_reopened",
    "general_forum_topic_hidden",
    "general_forum_topic_unhidden",
    "gift",
    "gift_upgrade_sent",
    "giveaway_completed",
    "giveaway_created",
    "group_chat_created",
    "left_chat_member",
    "managed_bot_created",
    "message_auto_delete_timer_changed",
    "migrate_from_chat_id",
    "migrate_to_chat_id",
    "new_chat_members",
    "new_chat_photo",
    "new_chat_title",
    "paid_message_price_changed",
    "passport_data",
    "pinned_message",
    "poll_option_added",
    "poll_option_deleted",
    "proximity_alert_triggered",
    "refunded_payment",
    "successful_payment",
    "suggested_post_approval_failed",
    "suggested_post_approved",
    "suggested_post_declined",
    "suggested_post_paid",
    "suggested_post_refunded",
    "supergroup_chat_created",
    "unique_gift",
    "users_shared",
    "video_chat_ended",
    "video_chat_participants_invited",
    "video_chat_scheduled",
    "video_chat_started",
    "web_app_data",
    "write_access_allowed",
];

/// The event that a service message announces. `None` for any other message.
pub fn service_kind(message: &Value) -> Option<&'static str> {
    let mut fields = SERVICE_FIELDS.iter().copied();
    fields.find(|field| !message[field].is_null())
}

/// The content of a `Message` or an `ExternalReplyInfo`. It is empty if that has none that we know.
pub(super) fn read_known(message: &Value) -> Content {
    let mut content = Content::default();
    entities::read(&message["text"], &message["entities"], &mut content);
    rich::read(&message["rich_message"], &mut content);
    let caption = &message["caption"];
    entities::read(caption, &message["caption_entities"], &mut content);
    let words = content.text.len();
    content.files.extend(files_of(message));
    shared::read(message, &mut content);
    if caption.is_string() && content.files.is_empty() && content.text.len() == words {
        content.push_line(&describe("Media of a kind that cannot be read", None));
    }
    shared::read_extras(message, &mut content);
    content
}

/// The content of a message. It is never empty: what cannot be read is described.
pub fn read(message: &Value) -> Content {
    let mut content = read_known(message);
    if content.is_empty() {
        content.text = match service_kind(message) {
            Some(kind) => describe("Notice from Telegram", [Some(kind.replace('_', " "))]),
            None => describe("Message of a kind that cannot be read", None),
        };
    }
    content
}
