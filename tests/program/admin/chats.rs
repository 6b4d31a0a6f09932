//! What the routes do to chats.

use serde_json::{Value, json};

use super::{Bot, HANDOFF};
use crate::{
    line, sms,
    support::{Answer, FakeTelegram, Model, PNG, Server, eventually, update},
};

/// Each message of the chat's first history, as its role and its text.
fn history(export: &Value) -> Vec<[&str; 2]> {
    let messages = export["sessions"][0]["messages"].as_array().unwrap().iter();
    Vec::from_iter(messages.map(|it| ["role", "text"].map(|key| it[key].as_str().unwrap())))
}

#[tokio::test]
async fn a_text_and_a_prompt_are_sent_once_and_exported_and_erased_on_either_store() {
    for store in ["sqlite://state.db", "memory"] {
        let mut bot = Bot::start(&format!("store.url = '{store}'\n")).await;
        let (api, chat) = (&bot.api, "/admin/chats/telegram/7");
        let text = json!({ "channel": "telegram", "chat": 7, "id": "r1", "text": "**PRIVATE**" });
        for duplicate in [false, true] {
            let accepted = api.send(&text).await.expect(202);
            assert_eq!(accepted, json!({ "id": "r1", "duplicate": duplicate }));
        }
        let prompt = json!({ "channel": "telegram", "chat": "7", "prompt": "Greet PRIVATE" });
        assert_ne!(api.send(&prompt).await.expect(202)["id"], "");

        let is_done = |it: &Value| it["waiting"] == json!([]) && it.to_string().contains("Hi.");
        let export = async || Some(api.get(chat).await.body).filter(is_done);
        let export = eventually("both to be in the history", export).await;
        assert!(
            history(&export).contains(&["assistant", "**PRIVATE**"]),
            "{export}"
        );
        let asked = Model::messages(&bot.model.calls()[0]).pop().unwrap();
        assert!(asked.contains("Greet PRIVATE"), "{asked}");

        assert_eq!(api.delete(chat).await.expect(200)["sessions"], 1);
        api.get(chat).await.error(404, "unknown_chat");
        let nothing = json!({ "sessions": 0, "waiting": 0, "dead_letters": 0 });
        assert_eq!(api.delete(chat).await.expect(200), nothing);

        bot.gateway.stop().await;
        assert_eq!(bot.telegram.texts(), ["<b>PRIVATE</b>", "Hi."]);
        let log = bot.gateway.log();
        for (action, times) in [("send", 3), ("erase", 2)] {
            let line = format!(r#"admin API action="{action}" channel="telegram" chat="7""#);
            assert_eq!(log.matches(&line).count(), times, "{log}");
        }
        assert!(!log.contains("PRIVATE"), "{log}");
    }
}

#[tokio::test]
async fn an_export_with_a_file_and_a_dead_letter_is_as_described() {
    let telegram = FakeTelegram::scripted(|request| match &request.path {
        path if path.ends_with("/getFile") => {
            let file = json!({ "ok": true, "result": { "file_path": "a.png" } });
            Some(Answer::json(200, file))
        }
        path if path.ends_with("/a.png") => Some(Answer::new(PNG)),
        _ => (request.json()["text"] == "Refused").then(|| {
            let refusal = json!({ "ok": false, "error_code": 403, "description": "Forbidden" });
            Answer::json(403, refusal)
        }),
    })
    .await;
    let bot = Bot::start_with("", |_| telegram.config()).await;
    let mut photo = update(1, 7, 7, "Look");
    photo["message"]["photo"] = json!([{ "file_id": "a", "width": 1, "height": 1 }]);
    bot.gateway.telegram(&photo).await;
    let refused = json!({ "channel": "telegram", "chat": 7, "thread": 5, "text": "Refused" });
    bot.api.send(&refused).await.expect(202);
    bot.settle().await;

    let export = bot.api.get("/admin/chats/telegram/7").await.expect(200);
    assert!(
        export.to_string().contains(r#""base64":"iVBOR"#),
        "{export}"
    );
    let letter = &export["dead_letters"][0];
    assert_eq!([&letter["text"], &letter["thread"]], ["Refused", "5"]);
    assert!(letter["reason"].is_string(), "{letter}");
}

#[tokio::test]
async fn the_list_has_each_chat_once_in_pages_and_any_id_works_in_a_path() {
    let twilio = Server::start(sms::fake_twilio).await;
    let to_any_request = json!({ "userId": "Ubot", "sentMessages": [{ "id": "1" }] });
    let line = Server::start(move |_| Answer::json(200, to_any_request.clone())).await;
    let others = sms::config(&twilio) + "from = '+15550001'\n" + &line::config(&line, line::TOKEN);
    let bot = Bot::start_with("", |it| it.config() + "name = 'work'\n" + &others).await;
    let chats = [
        ("line", "U!room:example.org", "line/U!room:example.org"),
        ("line", "U/pause?%ก", "line/U%2Fpause%3F%25%E0%B8%81"),
        ("sms", "+15550002", "sms/+15550002"),
        ("sms", "+15550003", "sms/%2B15550003"),
        ("telegram/work", "-100", "telegram%2Fwork/-100"),
    ];
    for (channel, chat, _) in chats {
        let send = json!({ "channel": channel, "chat": chat, "text": "Hello" });
        bot.api.send(&send).await.expect(202);
    }
    bot.settle().await;

    let (mut url, mut pages) = ("/admin/chats?limit=2".to_owned(), Vec::new());
    loop {
        let page = bot.api.get(&url).await.expect(200);
        pages.push(page["chats"].as_array().unwrap().clone());
        match page["next"].as_str() {
            Some(next) => url = format!("/admin/chats?limit=2&cursor={next}"),
            None => break,
        }
    }
    assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [2, 2, 1]);
    let summaries = chats.map(|(channel, chat, _)| {
        json!({ "channel": channel, "chat": chat, "sessions": 1, "waiting": 0, "dead_letters": 0 })
    });
    assert_eq!(pages.concat(), summaries);
    for (query, words) in [("limit=-1", "limit"), ("cursor=x", "cursor")] {
        let refusal = bot.api.get(&format!("/admin/chats?{query}")).await;
        assert!(refusal.error(400, "invalid").contains(words));
    }

    // None of these may erase anything.
    let erase = async |path| bot.api.delete(&format!("/admin/chats/{path}")).await;
    let message = erase("telegram/work/-100")
        .await
        .error(404, "unknown_route");
    assert!(message.contains("%2F"), "{message}");
    erase("telegram/-100").await.error(400, "unknown_channel");
    erase("sms/+15550002?thread=5").await.error(400, "invalid");
    erase("sms/%FF").await.error(400, "invalid");

    for (_, chat, path) in chats {
        let export = bot.api.get(&format!("/admin/chats/{path}")).await;
        assert_eq!(export.expect(200)["chat"], chat);
        assert_eq!(erase(path).await.expect(200)["sessions"], 1);
    }
    let rest = bot.api.get("/admin/chats").await.expect(200);
    assert_eq!(rest, json!({ "chats": [], "next": null }));
}

#[tokio::test]
async fn a_pause_silences_the_bot_in_one_chat_or_thread_until_it_is_resumed() {
    let bot = Bot::start(HANDOFF).await;
    let changes = async |route: &str| {
        let answer = bot
            .api
            .post(&format!("/admin/chats/telegram/7/{route}"))
            .await;
        let state = answer.expect(200);
        assert_eq!(state["paused"], route.starts_with("pause"));
        bot.settle().await;
        state["changed"] == true
    };
    assert!(changes("pause?thread=5").await);
    bot.hears(1, 7, "one").await;
    assert_eq!(bot.model.calls().len(), 1);

    assert!(changes("pause").await && !changes("pause").await);
    bot.hears(2, 7, "two").await;
    assert_eq!(bot.model.calls().len(), 1);

    assert!(changes("resume").await && !changes("resume").await);
    bot.hears(3, 7, "three").await;
    assert_eq!(bot.model.calls().len(), 2);
    assert!(changes("resume?thread=5").await);

    let staff = bot.api.post("/admin/chats/telegram/-100/pause").await;
    assert!(staff.error(400, "invalid").contains("staff chat"));
    let pause = async |body| (bot.api.call("POST", "/admin/chats/telegram/8/pause", body)).await;
    assert!((pause(r#"{"thread": 5}"#).await.error(400, "invalid")).contains("no body"));
    assert_eq!(pause("{}").await.expect(200)["changed"], true);
}

#[tokio::test]
async fn without_a_staff_chat_a_pause_names_the_missing_section() {
    let bot = Bot::start("").await;
    for route in ["pause", "resume"] {
        let refusal = bot
            .api
            .post(&format!("/admin/chats/telegram/7/{route}"))
            .await;
        assert!(refusal.error(400, "invalid").contains("[handoff]"));
    }
}
