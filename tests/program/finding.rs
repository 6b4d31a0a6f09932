//! The same config and the same bot find the same store, inbox and history.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, BoxError, Inbound, InboxLayer,
    inbox::{Change, InboxStore, LeaseUpdate},
    store::{redis::RedisStore, sqlite::SqliteStore},
};

use crate::{
    durability_load::{SETTINGS, status, wait_for_empty_backlog},
    redis_server::RedisServer,
    sms,
    support::{
        Answer, BOT_TOKEN, FakeTelegram, Model, Program, Server, Serving, WEBHOOK_SECRET,
        eventually, update,
    },
};

/// Leaves a message in an inbox, as a process that is gone did. Its text is its event's id too.
async fn leave(store: &(impl InboxStore + Clone), inbox: &str, chat: Address, text: &str) {
    let layer = InboxLayer::new(store.clone(), inbox).with_lease(Duration::ZERO);
    let never = tower::service_fn(|_| std::future::pending::<Result<(), BoxError>>());
    let message = Inbound::new(chat, "7", text).with_event_id(text);
    layer.layer(never).oneshot(message).await.unwrap();
    layer.handle().abort();
    layer.handle().drain().await;
}

/// The same as a dead letter, in an inbox that is empty.
async fn bury(store: &(impl InboxStore + Clone), inbox: &str, chat: Address, text: &str) {
    leave(store, inbox, chat, text).await;
    let hour = Duration::from_secs(3_600);
    let acquire = async || store.acquire(inbox, 1, 1, hour, 1).await.unwrap().pop();
    let lease = eventually("the chat's lease", acquire).await;
    let id = store.read(&lease, 0, 1).await.unwrap()[0].id;
    let (seen, wait) = (id, Duration::ZERO);
    let changes = vec![Change::Bury(id, "why".into(), hour)];
    let buried = store.write(&lease, changes, LeaseUpdate::Release { seen, wait });
    assert!(buried.await.unwrap());
}

fn chat_of(bot: &str) -> Address {
    Address::new("telegram", "7").with_account(bot)
}

fn named(channel: &str, name: &str) -> String {
    match name {
        "" => channel.into(),
        name => format!("{channel}name = '{name}'\n"),
    }
}

async fn post(gateway: &Serving, name: &str, id: u64, text: &str) {
    let path = format!("/webhooks/telegram/{name}");
    let secret = [("x-telegram-bot-api-secret-token", WEBHOOK_SECRET)];
    let body = update(id, 7, 7, text).to_string();
    let answer = gateway.post(path.trim_end_matches('/'), &secret, body);
    assert_eq!(answer.await.0, 200);
}

/// The last word of each of the user's messages in the latest prompt.
fn questions(model: &Model) -> Vec<String> {
    let messages = Model::messages(model.calls().last().unwrap()).into_iter();
    (messages
        .step_by(2)
        .map(|text| text.rsplit(' ').next().unwrap().into()))
    .collect()
}

/// Runs a command in `folder`, with the config of the program's own folder.
async fn run_in(program: &Program, folder: &str, args: &[&str]) -> (String, String) {
    let mut command = program.command(args);
    command.args(["--config", "../tower-reply.toml"]);
    let ended = command.current_dir(program.path(folder)).output();
    let ended = ended.await.unwrap();
    assert!(ended.status.success(), "{ended:?}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(ended.stdout), text(ended.stderr))
}

#[tokio::test]
async fn every_command_finds_the_store_beside_the_config() {
    let (model, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
    let (listen, channel) = ("server.listen = '127.0.0.1:0'", telegram.config());
    let program = Program::with_config(&format!("{listen}\n{}{channel}", model.config()));
    let store = SqliteStore::open(program.path("state.db")).await.unwrap();
    bury(&store, "telegram@4242", chat_of("4242"), "a").await;
    fs::create_dir(program.path("elsewhere")).unwrap();
    let path = program.path("state.db").canonicalize().unwrap();
    let probed = format!("store: sqlite://{}", path.display());
    for (args, words) in [
        (&["status"][..], "Dead letters: 1"),
        (&["check", "--probe"], &probed),
        (&["dead-letters"], "7: a"),
        (&["dead-letters", "replay", "--all"], "Replayed: 1"),
    ] {
        let (stdout, _) = run_in(&program, "elsewhere", args).await;
        assert!(stdout.contains(words), "{stdout}");
    }
    let mut serve = program.command(&["serve", "--config", "../tower-reply.toml"]);
    serve.current_dir(program.path("elsewhere"));
    let _gateway = serve.stderr(std::process::Stdio::null()).spawn().unwrap();
    assert_eq!(telegram.wait_for_texts(1).await, ["hi"]);
    assert_eq!(fs::read_dir(program.path("elsewhere")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_store_that_is_only_in_the_working_folder_is_still_opened() {
    let program = Program::with_config("");
    let store = SqliteStore::open(program.path("old/state.db"))
        .await
        .unwrap();
    bury(&store, "telegram@4242", chat_of("4242"), "a").await;
    let dead_letters = async |warning: &str| {
        let (stdout, stderr) = run_in(&program, "old", &["status", "--json"]).await;
        assert!(stderr.contains(warning), "{stderr}");
        serde_json::from_str::<Value>(&stdout).unwrap()["dead_letters"].clone()
    };
    assert_eq!(dead_letters("only from this working folder").await, 1);
    let _beside = SqliteStore::open(program.path("state.db")).await.unwrap();
    assert_eq!(dead_letters("in the working folder is not used").await, 0);
}

/// Starts from what a process without records left under the name `first`.
async fn the_bot_keeps_all_through_its_names(
    program: Program,
    store: impl InboxStore + Clone,
    url: &str,
) {
    let (model, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
    let common = format!("store.url = '{url}'\n{SETTINGS}{}", model.config());
    let program = program.with_file("tower-reply.toml", &common);
    bury(&store, "telegram/earlier@4242", chat_of("4242"), "dead").await;
    leave(&store, "telegram/first@4242", chat_of("4242"), "1").await;

    let mut expected = vec!["1".to_owned()];
    for (id, name) in (2..).zip(["second", "", "earlier", "third"]) {
        let config = common.clone() + &named(&telegram.config(), name);
        let mut gateway = program.serve(&config).await;
        // All but the last are redeliveries.
        for id in 1..=id {
            post(&gateway, name, id, &id.to_string()).await;
        }
        expected.push(id.to_string());
        if name == "third" {
            wait_for_empty_backlog(&program).await;
            let replayed = program.run(&["dead-letters", "replay", "--all"], "").await;
            assert_eq!(
                (&*replayed.stdout, &*replayed.stderr),
                ("Replayed: 1\n", "")
            );
            expected.push("dead".into());
            telegram.wait_for_texts(expected.len()).await;
        }
        gateway.stop().await;
        assert_eq!(questions(&model), expected);
        assert_eq!(telegram.texts().len(), expected.len());
        assert_eq!(status(&program).await["backlog"], 0);
        assert!(!gateway.log().contains("WARN"), "{}", gateway.log());
    }
}

#[tokio::test]
async fn a_renamed_bot_keeps_its_backlog_keys_dead_letters_and_history() {
    let program = Program::new();
    let store = SqliteStore::open(program.path("state.db")).await.unwrap();
    the_bot_keeps_all_through_its_names(program, store, "sqlite://state.db").await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_renamed_bot_keeps_them_on_a_server() {
    let server = RedisServer::start(&[]);
    // More keys than one step of a scan sees.
    server.command(r#"EVAL "for n = 1, 5000 do redis.call('SET', n, n) end" 0"#);
    let store = RedisStore::new(&server.url()).unwrap();
    the_bot_keeps_all_through_its_names(Program::new(), store, &server.url()).await;
}

#[tokio::test]
async fn another_bot_gets_neither_history_nor_backlog_and_the_operator_is_told() {
    let model = Model::saying("hi").await;
    let answer = json!({ "ok": true, "result": { "id": 1, "username": "b", "message_id": 1 } });
    let telegram = FakeTelegram::scripted(move |_| Some(Answer::json(200, answer.clone()))).await;
    let config = format!("{SETTINGS}{}{}", model.config(), telegram.config());
    let program = Program::with_config(&config);
    let mut gateway = program.serve(&config).await;
    post(&gateway, "", 1, "mine").await;
    gateway.stop().await;
    let store = SqliteStore::open(program.path("state.db")).await.unwrap();
    bury(&store, "telegram@4242", chat_of("4242"), "dead").await;
    leave(&store, "telegram@4242", chat_of("4242"), "waiting").await;

    let mut gateway = program.serve(&config.replace(BOT_TOKEN, "99:other")).await;
    post(&gateway, "", 1, "theirs").await;
    gateway
        .wait_for_log(r#"inbox="telegram@4242" messages=1"#)
        .await;
    let replayed = program.run(&["dead-letters", "replay", "--all"], "").await;
    let warning = "nobody serves the inbox telegram@4242 now; 1 will not be sent";
    assert!(replayed.stderr.contains(warning), "{replayed:?}");
    gateway.stop().await;
    assert_eq!(questions(&model), ["theirs"]);
    assert_eq!(status(&program).await["backlog"], 2);

    let without_channels = program.serve(&model.config()).await;
    without_channels
        .wait_for_log("nobody serves this inbox")
        .await;
}

#[tokio::test]
async fn a_bot_that_the_platform_names_keeps_its_backlog_too() {
    let (model, program) = (Model::saying("hi").await, Program::new());
    let store = SqliteStore::open(program.path("state.db")).await.unwrap();
    let chat = Address::new("slack", "D1").with_account("Ubot");
    leave(&store, "slack@Ubot", chat, "a").await;
    let answer = json!({ "ok": true, "user": "bot", "user_id": "Ubot", "ts": "1" });
    let api = Server::start(move |_| Answer::json(200, answer.clone())).await;
    let keys = "name = 'work'\nallow_from = ['*']\nbot_token = 'a'\nsigning_secret = 's'";
    let channel = format!("[channels.slack]\nbase_url = '{}'\n{keys}", api.url);
    let _gateway = program.serve(&(model.config() + &channel)).await;
    api.wait_for("/chat.postMessage", 1).await;
}

#[tokio::test]
async fn channels_of_one_twilio_account_keep_their_inboxes_apart() {
    let (model, twilio) = (
        Model::saying("hi").await,
        Server::start(sms::fake_twilio).await,
    );
    let program = Program::with_config("");
    let store = SqliteStore::open(program.path("state.db")).await.unwrap();
    let chat = |name| Address::new("sms", name).with_account("+15550001");
    let channel = |name: &str| {
        let channel = sms::config(&twilio).replace("[channels.sms]", "[[channels.sms]]");
        format!("{}prefix = '{name}:'\n", named(&channel, name))
    };
    let assert_answered_by = async |count: usize, name: &str| {
        let sent = twilio
            .wait_for("/Messages.json", count)
            .await
            .pop()
            .unwrap();
        let body = String::from_utf8_lossy(&sent.body);
        assert!(body.contains(&format!("Body={name}%3A")), "{body}");
    };
    leave(&store, "sms/sales@AC1", chat("+1"), "a").await;

    // `help` comes first, and still leaves the inbox to the channel of its name.
    let both = model.config() + &channel("help") + &channel("sales");
    let mut gateway = program.serve(&both).await;
    assert_answered_by(1, "sales").await;
    gateway.stop().await;

    leave(&store, "sms/sales@AC1", chat("+2"), "b").await;
    let _renamed = program.serve(&both.replace("sales", "shop")).await;
    assert_answered_by(2, "shop").await;

    // Another deployment on the same file takes no inbox that is being served.
    let mut other = program.serve(&(model.config() + &channel("other"))).await;
    other.wait_for_log("connected").await;
    other.stop().await;
    let record = tower_reply::store::RecordStore::get(&store, "inboxes", "sms@AC1");
    let record = record.await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&record).contains("sms/other@AC1"));
}
