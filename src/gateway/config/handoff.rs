//! The `[handoff]` section.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ChannelEntry, ConfigError, reader::read_both};
use crate::config::HandoffConfig;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct HandoffSection {
    /// `None` without the section, which then prints as an empty table.
    #[serde(flatten)]
    pub(crate) keys: Option<Handoff>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Handoff {
    pub(crate) staff: StaffChat,
    #[serde(flatten)]
    pub(crate) layer: HandoffConfig,
}

/// The keys that are not in the layer's config.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnKeys {
    staff: Option<StaffChat>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StaffChat {
    pub(crate) channel: String,
    pub(crate) chat: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) thread: Option<String>,
}

impl HandoffSection {
    pub(super) fn read(table: &Value) -> Result<Self, ConfigError> {
        if table.is_null() {
            return Ok(Self { keys: None });
        }
        let read = Handoff::read(table).map(|keys| Self { keys: Some(keys) });
        read.map_err(|error| error.under("handoff"))
    }
}

impl Handoff {
    fn read(table: &Value) -> Result<Self, ConfigError> {
        let (own, layer): (OwnKeys, HandoffConfig) = read_both(table)?;
        layer.check()?;
        let problem =
            r#"this is required, as in `staff = { channel = "telegram", chat = "-100123" }`"#;
        let mut staff = own.staff.ok_or_else(|| ConfigError::at("staff", problem))?;
        let thread = staff.thread.as_mut().map(|thread| ("staff.thread", thread));
        let ids = [
            ("staff.channel", &mut staff.channel),
            ("staff.chat", &mut staff.chat),
        ];
        for (key, id) in ids.into_iter().chain(thread) {
            *id = id.trim().into();
            if id.is_empty() {
                return Err(ConfigError::at(key, "must not be empty"));
            }
        }
        Ok(Self { staff, layer })
    }

    /// The channel of the staff chat, if staff can answer there.
    pub(crate) fn staff_channel<'a>(
        &self,
        channels: &'a [ChannelEntry],
    ) -> Result<&'a ChannelEntry, ConfigError> {
        let (staff, key) = (&self.staff, "handoff.staff.channel");
        let Some(entry) = channels.iter().find(|it| it.label == staff.channel) else {
            let labels = Vec::from_iter(channels.iter().map(|it| it.label.as_str()));
            let error = ConfigError::among("there is no such channel", &staff.channel, &labels);
            return Err(error.under(key));
        };
        let access = &entry.common.access;
        let mut people = access.owners.iter().chain(&access.allow_from);
        match entry.kind {
            "sms" => Err(ConfigError::at(
                key,
                "staff answer by replying to a message, which SMS cannot do; choose another channel",
            )),
            "slack" if staff.thread.is_some() => Err(ConfigError::at(
                "handoff.staff.thread",
                "on Slack staff answer in each message's own thread; remove this key",
            )),
            "whatsapp"
                if !staff
                    .chat
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || it == b'.') =>
            {
                let problem = "write the number as /whoami shows it: only digits, with no `+`";
                Err(ConfigError::at("handoff.staff.chat", problem))
            }
            _ if people.all(|id| id.trim() == "*") => Err(ConfigError::at(
                key,
                format!(
                    "nobody could answer; name the staff in `owners` or `allow_from` of {}",
                    entry.key
                ),
            )),
            _ => Ok(entry),
        }
    }
}
