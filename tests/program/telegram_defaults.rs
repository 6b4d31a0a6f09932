//! What a Telegram bot does when its operator has changed no setting.

use serde_json::{Value, json};

use crate::support::{Answer, FakeTelegram, Model, Program, Seen, update};

fn ok(result: Value) -> Option<Answer> {
    Some(Answer::json(200, json!({ "ok": true, "result": result })))
}

fn method(request: &Seen) -> &str {
    request.path.rsplit('/').next().unwrap()
}

#[tokio::test]
async fn previews_are_off_unless_the_reply_table_or_the_channel_turns_them_on() {
    let model = Model::saying("https://example.org/a?d=secret").await;
    for (reply, channel, is_off) in [
        ("", "", true),
        ("reply.link_previews = true", "", false),
        ("", "link_previews = true", false),
        ("reply.link_previews = true", "link_previews = false", true),
    ] {
        let (program, telegram) = (Program::new(), FakeTelegram::start().await);
        let (model, table) = (model.config(), telegram.config());
        let config = format!("{reply}\n{model}{table}debounce_ms = 0\n{channel}");
        let gateway = program.serve(&config).await;
        gateway.telegram(&update(1, 7, 7, "hi")).await;
        let sent = telegram.0.wait_for("/sendMessage", 1).await[0].json();
        assert_eq!(sent["link_preview_options"]["is_disabled"] == true, is_off);
    }
}

async fn a_bot_with_a_webhook() -> FakeTelegram {
    FakeTelegram::scripted(|request| match method(request) {
        "getWebhookInfo" => ok(json!({ "url": "https://live.example/hook" })),
        "getUpdates" => {
            let description = "Conflict: can't use getUpdates method while webhook is active";
            Some(Answer::json(
                409,
                json!({ "ok": false, "description": description }),
            ))
        }
        _ => None,
    })
    .await
}

#[tokio::test]
async fn a_probe_names_a_live_bots_webhook_and_the_setting_takes_it_over() {
    let (model, telegram) = (Model::saying("ok").await, a_bot_with_a_webhook().await);
    let config = model.config() + &telegram.polling_config();
    let program = Program::with_config(&config);
    let probed = program.run(&["check", "--probe"], "").await;
    let said = probed.stdout + &probed.stderr;
    assert!(
        probed.code != Some(0) && said.contains("`replace_webhook`"),
        "{said}"
    );

    let _gateway = program.serve(&(config + "replace_webhook = true")).await;
    telegram.0.wait_for("/deleteWebhook", 1).await;
}

#[tokio::test]
async fn a_menu_from_botfather_stays() {
    let book = || json!({ "command": "book", "description": "Book a room" });
    let script = move |it: &Seen| ok(json!([book()])).filter(|_| method(it) == "getMyCommands");
    let (model, telegram) = (
        Model::saying("ok").await,
        FakeTelegram::scripted(script).await,
    );
    let program = Program::new();
    let _gateway = program.serve(&(model.config() + &telegram.config())).await;
    let menu = telegram.0.wait_for("/setMyCommands", 1).await[0].json();
    assert_eq!(menu["commands"][0], book());
}

/// A bot whose first download gets a 503, and whose file `large` has 4 MB.
async fn a_bot_with_files() -> FakeTelegram {
    let mut failures = 0..1;
    FakeTelegram::scripted(move |request| match method(request) {
        "getFile" => ok(json!({ "file_path": request.json()["file_id"] })),
        "small" | "large" if failures.next().is_some() => Some(Answer::json(503, json!({}))),
        "small" => Some(Answer::new(&b"\x89PNG"[..])),
        "large" => Some(Answer::new([&b"\x89PNG"[..], &vec![0; 4_000_000]].concat())),
        _ => None,
    })
    .await
}

/// What the model is asked about a photo in these sizes, and what the chat is sent.
async fn answer_to_photo(sizes: &[&str]) -> (String, String) {
    let (model, telegram) = (Model::saying("ok").await, a_bot_with_files().await);
    // Otherwise a large one would be scaled.
    let config = format!(
        "media.enabled = false\n{}{}",
        model.config(),
        telegram.config()
    );
    let program = Program::new();
    let mut gateway = program.serve(&config).await;
    let mut message = update(1, 7, 7, "what is this?");
    let size = |id| json!({ "file_id": id, "width": 1_280, "height": 960 });
    message["message"]["photo"] = sizes.iter().map(size).collect();
    gateway.telegram(&message).await;
    telegram.wait_for_texts(1).await;
    gateway.stop().await;
    (model.calls()[0].to_string(), telegram.texts().join("\n\n"))
}

#[tokio::test]
async fn a_photo_outlasts_a_503() {
    let (prompt, chat) = answer_to_photo(&["small"]).await;
    assert!(
        prompt.contains("data:image/png") && chat == "ok",
        "{prompt} {chat}"
    );
}

#[tokio::test]
async fn the_model_and_the_chat_are_told_of_an_image_of_4_mb() {
    let (prompt, chat) = answer_to_photo(&["large"]).await;
    assert!(
        prompt.contains("[Not shown to you: an image (too large)]"),
        "{prompt}"
    );
    assert_eq!(chat, "That file is too large for me to open.\n\nok");
}

#[tokio::test]
async fn a_stored_photo_of_4_mb_gives_way_to_its_smaller_size() {
    let (prompt, chat) = answer_to_photo(&["small", "large"]).await;
    assert!(prompt.contains("data:image/png"), "{prompt}");
    assert_eq!(chat, "ok");
}

#[tokio::test]
async fn a_trial_on_a_live_bot_refuses_to_start_and_changes_nothing() {
    let (model, telegram) = (Model::saying("ok").await, a_bot_with_a_webhook().await);
    let own_webhook = telegram.config() + "webhook_url = 'https://trial.example/hook'";
    for table in [telegram.polling_config(), own_webhook] {
        let config = format!("server.listen = '127.0.0.1:0'\n{}{table}", model.config());
        let ended = Program::with_config(&config).run(&["serve"], "").await;
        assert_eq!(ended.code, Some(1));
        assert!(ended.stderr.contains("`replace_webhook`"), "{ended:?}");
    }
    let requests = telegram.0.requests("");
    assert!(requests.iter().all(|it| method(it) == "getWebhookInfo"));
}

fn in_privacy_mode() -> Option<Answer> {
    ok(json!({ "username": "testbot", "can_read_all_group_messages": false }))
}

#[tokio::test]
async fn privacy_mode_is_named_by_a_probe_and_once_at_start_up() {
    let script = |it: &Seen| in_privacy_mode().filter(|_| method(it) == "getMe");
    let (model, telegram) = (
        Model::saying("ok").await,
        FakeTelegram::scripted(script).await,
    );
    let config = model.config() + &telegram.polling_config();
    let program = Program::with_config(&config);
    let probed = program.run(&["check", "--probe"], "").await;
    assert_eq!(probed.code, Some(0));
    let warning = "# WARNING telegram: Privacy mode is on";
    assert!(probed.stdout.contains(warning), "{}", probed.stdout);

    let gateway = program.serve(&config).await;
    gateway.wait_for_log("/setprivacy").await;
    telegram.0.wait_for("/getUpdates", 2).await;
    assert_eq!(gateway.log().matches("/setprivacy").count(), 1);
}

#[tokio::test]
async fn a_slow_check_of_the_set_up_holds_up_no_message() {
    let slow = || in_privacy_mode().map(|it| it.after(std::time::Duration::from_secs(600)));
    let script = move |it: &Seen| slow().filter(|_| method(it) == "getMe");
    let (model, telegram) = (
        Model::saying("ok").await,
        FakeTelegram::scripted(script).await,
    );
    let program = Program::new();
    let gateway = program.serve(&(model.config() + &telegram.config())).await;
    assert_eq!(gateway.telegram(&update(1, 7, 7, "hi")).await, 200);
    assert_eq!(telegram.wait_for_texts(1).await, ["ok"]);
    assert!(!gateway.log().contains("/setprivacy"));
}
