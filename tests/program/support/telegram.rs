use serde_json::{Value, json};

use super::{Answer, Seen, Server, Serving};

pub const BOT_TOKEN: &str = "4242:bot-token-do-not-log";
pub const WEBHOOK_SECRET: &str = "webhook-secret-do-not-log";

/// A stand-in for Telegram's Bot API, for the bot `@testbot`.
pub struct FakeTelegram(pub Server);

impl FakeTelegram {
    pub async fn start() -> Self {
        Self::scripted(|_| None).await
    }

    /// `script` answers first; on `None` the request gets Telegram's usual answer.
    pub async fn scripted(
        mut script: impl FnMut(&Seen) -> Option<Answer> + Send + 'static,
    ) -> Self {
        let mut next_id = 1_000;
        let answer = move |request: &Seen| {
            next_id += 1;
            script(request).unwrap_or_else(|| usual_answer(request, next_id))
        };
        Self(Server::start(answer).await)
    }

    /// `[channels.telegram]` without a webhook, open to anyone, with user 1 as the owner.
    pub fn polling_config(&self) -> String {
        format!(
            "[channels.telegram]\nbot_token = '{BOT_TOKEN}'\nbase_url = '{}'\nallow_from = ['*']\nowners = [1]\nrate_limit = false\n",
            self.0.url
        )
    }

    pub fn config(&self) -> String {
        format!(
            "{}webhook_secret = '{WEBHOOK_SECRET}'\n",
            self.polling_config()
        )
    }

    /// The text of each `sendMessage` so far, failed ones included.
    pub fn texts(&self) -> Vec<String> {
        self.0
            .requests("/sendMessage")
            .iter()
            .map(|seen| seen.json()["text"].as_str().unwrap().to_owned())
            .collect()
    }

    pub async fn wait_for_texts(&self, count: usize) -> Vec<String> {
        self.0.wait_for("/sendMessage", count).await;
        self.texts()
    }
}

fn usual_answer(request: &Seen, message_id: u64) -> Answer {
    let refusal = |code, description| {
        Answer::json(
            code,
            json!({ "ok": false, "error_code": code, "description": description }),
        )
    };
    let result = match request.path.strip_prefix(&format!("/bot{BOT_TOKEN}/")) {
        None => return refusal(401, "Unauthorized"),
        Some("getMe") => {
            json!({ "id": 4242, "is_bot": true, "first_name": "Test", "username": "testbot" })
        }
        Some("getUpdates") => json!([]),
        Some("sendMessage" | "editMessageText") => {
            match request.json()["text"].as_str().unwrap_or_default() {
                text if text.trim().is_empty() => {
                    return refusal(400, "Bad Request: message text is empty");
                }
                text if visible_length(text) > 4_096 => {
                    return refusal(400, "Bad Request: message is too long");
                }
                _ => json!({ "message_id": message_id }),
            }
        }
        Some(_) => json!(true),
    };
    Answer::json(200, json!({ "ok": true, "result": result }))
}

fn visible_length(html: &str) -> usize {
    let text: String = html
        .split('<')
        .map(|part| part.split_once('>').map_or(part, |(_, text)| text))
        .collect();
    ["&lt;", "&gt;", "&quot;", "&amp;"]
        .iter()
        .fold(text, |text, entity| text.replace(entity, "x"))
        .encode_utf16()
        .count()
}

/// A message from `user` in `chat`; a negative chat is a group.
pub fn update(id: u64, chat: i64, user: u64, text: &str) -> Value {
    json!({ "update_id": id, "message": {
        "message_id": id, "date": 1_770_103_800,
        "chat": { "id": chat, "type": if chat < 0 { "supergroup" } else { "private" } },
        "from": { "id": user, "is_bot": false, "first_name": format!("User{user}") },
        "text": text,
    } })
}

impl Serving {
    /// Posts an update to the Telegram webhook, and gives the status.
    pub async fn telegram(&self, update: &Value) -> u16 {
        self.post(
            "/webhooks/telegram",
            &[("x-telegram-bot-api-secret-token", WEBHOOK_SECRET)],
            update.to_string(),
        )
        .await
        .0
    }
}
