use serde_json::json;

use crate::{
    sms,
    support::{Answer, FakeTelegram, Model, Program, Server, WEBHOOK_SECRET, eventually, update},
};

#[tokio::test]
async fn accounts_and_platforms_answer_apart_while_another_is_down() {
    let (model, first) = (Model::saying("hi").await, FakeTelegram::start().await);
    let second = Server::start(|request| match request.path.starts_with("/bot7:second/") {
        true => {
            let result = json!({ "id": 7, "username": "secondbot", "message_id": 1 });
            Answer::json(200, json!({ "ok": true, "result": result }))
        }
        false => Answer::json(401, json!({ "ok": false, "error_code": 401 })),
    })
    .await;
    let twilio = Server::start(sms::fake_twilio).await;
    let discord = Server::start(|_| Answer::new(http::StatusCode::BAD_GATEWAY)).await;
    let config = [
        model.config(),
        (first.config()).replace("[channels.telegram]", "[[channels.telegram]]\nname = 'a'"),
        format!(
            "[[channels.telegram]]\nname = 'b'\nbot_token = '7:second'\nwebhook_secret = 'other'\n\
             base_url = '{}'\nallow_from = ['*']\n",
            second.url
        ),
        sms::config(&twilio),
        format!(
            "[channels.discord]\nbot_token = 'OTk.a.b'\nbase_url = '{}'\n",
            discord.url
        ),
    ];
    let program = Program::new();
    let mut gateway = program.serve(&config.concat()).await;
    let down = async || Some(gateway.get("/readyz").await).filter(|(_, why)| why.contains("502"));
    let (status, why) = eventually("Discord to be down", down).await;
    assert!(
        status == 503 && why.starts_with("discord: ") && why.lines().count() == 1,
        "{why}"
    );

    // The ids are the same, so only the account tells the two messages apart.
    for (account, secret, expected) in [
        ("a", WEBHOOK_SECRET, 200),
        ("b", WEBHOOK_SECRET, 401),
        ("b", "other", 200),
    ] {
        let path = format!("/webhooks/telegram/{account}");
        let header = [("x-telegram-bot-api-secret-token", secret)];
        let body = update(1, 5, 5, "hello").to_string();
        assert_eq!(gateway.post(&path, &header, body).await.0, expected);
    }
    sms::post(&gateway, "SM1", "+15550002").await;
    gateway.stop().await;

    assert_eq!(first.texts(), ["hi"]);
    assert_eq!(second.requests("/bot7:second/sendMessage").len(), 1);
    assert_eq!(twilio.requests("/Messages.json").len(), 1);
    let histories = Vec::from_iter(model.calls().iter().map(|call| Model::messages(call).len()));
    assert_eq!(histories, [1; 3]);
}
