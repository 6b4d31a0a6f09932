//! A platform's news about a history, through the store.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;

use crate::support::{Answer, FakeTelegram, Model, Program, Server, update};

#[tokio::test]
async fn a_group_that_becomes_a_supergroup_keeps_its_history() {
    for (chat, field, other) in [
        (-5, "migrate_to_chat_id", -1005),
        (-1005, "migrate_from_chat_id", -5),
    ] {
        let (model, telegram) = (Model::saying("Noted.").await, FakeTelegram::start().await);
        let program = Program::new();
        let gateway = program.serve(&(model.config() + &telegram.config())).await;
        let to_bot = |id, chat, text| {
            let mut update = update(id, chat, 7, text);
            update["message"]["reply_to_message"] = json!({ "from": { "id": 4242 } });
            update
        };
        gateway.telegram(&to_bot(1, -5, "we meet on Friday")).await;
        telegram.wait_for_texts(1).await;
        // Its answer comes after the turn before it has been written.
        gateway.telegram(&to_bot(2, -5, "/whoami")).await;
        telegram.wait_for_texts(2).await;

        let mut upgrade = update(3, chat, 7, "");
        upgrade["message"][field] = other.into();
        gateway.telegram(&upgrade).await;
        gateway.telegram(&to_bot(4, -1005, "when?")).await;
        assert_eq!(telegram.wait_for_texts(3).await[2], "Noted.");
        assert!(Model::messages(&model.calls()[1])[0].contains("] we meet on Friday"));
    }
}

#[tokio::test]
async fn a_message_that_is_unsent_on_line_leaves_the_history() {
    let model = Model::saying("Noted.").await;
    let answer = json!({ "userId": "Ubot", "sentMessages": [] });
    let line = Server::start(move |_| Answer::json(200, answer.clone())).await;
    let config = format!(
        "{}[channels.line]\naccess_token = 't'\nchannel_secret = 's'\nbase_url = '{}'\nallow_from = ['*']\n",
        model.config(),
        line.url
    );
    let program = Program::new();
    let gateway = program.serve(&config).await;
    let text = |id, text| json!({ "type": "text", "id": id, "text": text });
    for (number, (kind, content, replies)) in [
        ("message", text("1", "my card is 4111"), 1),
        ("unsend", json!({ "messageId": "1" }), 1),
        ("message", text("2", "hello"), 2),
    ]
    .into_iter()
    .enumerate()
    {
        let event = json!({
            "type": kind, kind: content, "source": { "type": "user", "userId": "U1" },
            "webhookEventId": number.to_string(), "replyToken": number.to_string(),
        });
        let body = json!({ "destination": "Ubot", "events": [event] }).to_string();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(b"s")
            .unwrap()
            .chain_update(&body);
        let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
        gateway
            .post("/webhooks/line", &[("x-line-signature", &signature)], body)
            .await;
        line.wait_for("/message/reply", replies).await;
    }
    let calls = model.calls();
    assert_eq!((calls.len(), Model::messages(&calls[1]).len()), (2, 1));
    assert!(!calls[1].to_string().contains("4111"));
}
