//! Listing, showing and erasing chats.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::sleep;
use tower::{ServiceExt, layer::layer_fn};
use tower_reply::{
    Address, Error, Inbound, Outcome, Stage,
    channel::Channel,
    gateway::{ChatError, ChatRef, Gateway, GatewayBuilder, Loader, Outgoing},
    inbox::{InboxStore, NewEntry},
    markup::Format,
    message::{BoxBot, BoxSink},
    session::{SaveTerms, SessionState, SessionStore},
    store::{Erase, chat_key, sqlite::SqliteStore},
    testing::{RecordingSink, Script, ScriptedModel},
    tools::{Permission, ToolHandler},
};

use crate::{
    durability_load::{kill, status, wait_for_empty_backlog},
    redis_server::RedisServer,
    support::{
        Answer, FakeTelegram, Model, PNG, Program, Server, Serving, eventually, says, update,
    },
    tools_support::{self, Hotel, message_with, tap},
    whatsapp::{self, fake_whatsapp},
};

const GROUP: i64 = -770_077_001;
const GUEST: u64 = 660_066_001;
const NUMBER: &str = "15550770077";
const USER_ID: &str = "US.550055001";

/// A store, and a way to read all its bytes.
enum Store {
    File,
    Server(RedisServer),
}

impl Store {
    fn server() -> Self {
        Self::Server(RedisServer::start(&["--rdbcompression", "no"]))
    }

    fn config(&self) -> String {
        match self {
            Self::File => String::new(),
            Self::Server(server) => format!("store.url = '{}'\n", server.url()),
        }
    }

    /// Those of `words` that are anywhere in it.
    fn find<'a>(&self, program: &Program, words: &[&'a str]) -> Vec<&'a str> {
        let mut bytes = Vec::new();
        for name in ["state.db", "state.db-wal", "state.db-shm"] {
            bytes.extend(std::fs::read(program.path(name)).unwrap_or_default());
        }
        if let Self::Server(server) = self {
            let mut client = redis::Client::open(server.url()).unwrap();
            let keys: Vec<Vec<u8>> = redis::cmd("KEYS").arg("*").query(&mut client).unwrap();
            for key in keys {
                let value = redis::cmd("DUMP")
                    .arg(&key)
                    .query::<Option<Vec<u8>>>(&mut client);
                bytes.extend([key, value.unwrap().unwrap_or_default()].concat());
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        words
            .iter()
            .copied()
            .filter(|it| text.contains(it))
            .collect()
    }
}

/// The lines that `chats --json` prints with these arguments.
async fn chats(program: &Program, arguments: &[&str]) -> Vec<Value> {
    let ended = program
        .run(&[&["chats", "--json"], arguments].concat(), "")
        .await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let lines = ended.stdout.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn in_thread(mut update: Value, thread: u64) -> Value {
    update["message"]["message_thread_id"] = thread.into();
    update["message"]["is_topic_message"] = true.into();
    update
}

fn with_photo(mut update: Value) -> Value {
    let message = update["message"].as_object_mut().unwrap();
    let text = message.remove("text").unwrap();
    message.insert("caption".into(), text);
    if let Some(entities) = message.remove("entities") {
        message.insert("caption_entities".into(), entities);
    }
    let photo = json!([{ "file_id": "photo", "width": 1, "height": 1 }]);
    message.insert("photo".into(), photo);
    update
}

fn mention(id: u64, text: &str) -> Value {
    let mut update = update(id, GROUP, GUEST, &format!("@testbot {text}"));
    update["message"]["entities"] = json!([{ "type": "mention", "offset": 0, "length": 8 }]);
    update
}

/// It has one photo, never answers what is sent to thread 8, and refuses what is sent to thread 9.
async fn telegram() -> FakeTelegram {
    FakeTelegram::scripted(|request| match &request.path {
        path if path.ends_with("/getFile") => {
            let file = json!({ "ok": true, "result": { "file_path": "content" } });
            Some(Answer::json(200, file))
        }
        path if path.ends_with("/content") => Some(Answer::new(PNG)),
        _ if request.json()["message_thread_id"] == 8 => {
            Some(Answer::new(()).after(Duration::from_secs(3_600)))
        }
        _ => (request.json()["message_thread_id"] == 9).then(|| {
            let refusal = json!({ "ok": false, "error_code": 403, "description": "Forbidden" });
            Answer::json(403, refusal)
        }),
    })
    .await
}

async fn wait_for_send_to_thread_8(telegram: &FakeTelegram) {
    let is_there = async || {
        let mut sent = telegram.0.requests("/sendMessage").into_iter();
        sent.find(|it| it.json()["message_thread_id"] == 8)
    };
    eventually("a send to thread 8", is_there).await;
}

#[tokio::test]
async fn no_byte_of_an_erased_chat_stays_in_the_file() {
    erase_a_busy_group_and_a_guest(Store::File).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn no_byte_of_an_erased_chat_stays_on_the_server() {
    erase_a_busy_group_and_a_guest(Store::server()).await;
}

async fn erase_a_busy_group_and_a_guest(store: Store) {
    let (model, hotel) = (tools_support::model().await, Hotel::start().await);
    let (telegram, meta) = (telegram().await, fake_whatsapp(0).await);
    let config = [
        store.config(),
        "inbound = { debounce_ms = 0, group_context = 5 }\nqueue.mode = 'followup'\n".into(),
        model.config(),
        hotel.config(),
        telegram.config(),
        whatsapp::config(&meta),
    ];
    let (config, program) = (config.concat(), Program::with_config(&config.concat()));
    let mut gateways = [program.serve(&config).await, program.serve(&config).await];
    let say = async |update: Value| {
        let id = update["update_id"].as_u64().unwrap();
        assert_eq!(gateways[id as usize % 2].telegram(&update).await, 200);
    };

    say(with_photo(update(1, 8, 8, "BYSTANDER"))).await;
    say(with_photo(mention(2, "CANARY-HISTORY"))).await;
    say(in_thread(mention(3, "CANARY-DEAD"), 9)).await;
    say(in_thread(
        mention(4, r#"call book {"name":"CANARY-BOOKED"}"#),
        5,
    ))
    .await;
    let mut approval = tap(5, GUEST, &message_with(&telegram, "CANARY-BOOKED").await, 0);
    approval["callback_query"] = in_thread(approval["callback_query"].take(), 5);
    wait_for_empty_backlog(&program).await;
    say(approval).await;
    message_with(&telegram, "book done").await;
    say(in_thread(
        mention(6, r#"call book {"name":"CANARY-ASKED"}"#),
        6,
    ))
    .await;
    say(update(7, GROUP, GUEST, "CANARY-GOSSIP")).await;
    let guest = json!({ "id": "wamid.in", "from": NUMBER, "from_user_id": USER_ID, "type": "text",
        "text": { "body": r#"call availability {"name":"CANARY-GUEST"}"# } });
    whatsapp::post(&gateways[0], "messages", guest).await;
    wait_for_empty_backlog(&program).await;
    let running = r#"call availability {"hang":true,"name":"CANARY-RUNNING"}"#;
    say(in_thread(mention(8, running), 7)).await;
    say(in_thread(with_photo(mention(11, "CANARY-SENDING")), 8)).await;
    wait_for_send_to_thread_8(&telegram).await;
    hotel.wait_for_effects(3).await;
    say(in_thread(mention(9, "CANARY-WAITING"), 7)).await;

    let (group, guest) = (GROUP.to_string(), GUEST.to_string());
    let canaries = "CANARY-HISTORY CANARY-DEAD CANARY-BOOKED CANARY-ASKED CANARY-GOSSIP \
                    CANARY-GUEST CANARY-RUNNING CANARY-SENDING CANARY-WAITING wamid.1";
    let canaries = canaries
        .split(' ')
        .chain([&group[1..], &guest, NUMBER, USER_ID]);
    let canaries = Vec::from_iter(canaries);
    assert_eq!(store.find(&program, &canaries), canaries);
    let listed = chats(&program, &[]).await;
    let names = listed.iter().map(|it| json!([it["channel"], it["chat"]]));
    let expected = json!([["telegram", group], ["telegram", "8"], ["whatsapp", NUMBER]]);
    assert_eq!(Value::from_iter(names), expected);
    assert_eq!(
        json!([listed[0]["waiting"], listed[0]["dead_letters"]]),
        json!([3, 1])
    );
    let export = chats(&program, &["show", "telegram", &group])
        .await
        .remove(0);
    let booking = &export["sessions"][0];
    assert_eq!(booking["thread"], "5", "{export}");
    assert!(
        booking["messages"][1]["tool_calls"]
            .to_string()
            .contains("CANARY-BOOKED")
    );
    assert_eq!(export["waiting"][1]["sender"], guest);
    assert!(
        export["dead_letters"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("Forbidden")
    );

    let erased = chats(&program, &["erase", "telegram", &group]).await;
    let expected = json!({ "sessions": listed[0]["sessions"], "waiting": 3, "dead_letters": 1 });
    assert_eq!(erased, [expected]);
    chats(&program, &["erase", "whatsapp", NUMBER]).await;
    assert_eq!(store.find(&program, &canaries), [""; 0]);
    assert_eq!(chats(&program, &[]).await, listed[1..2]);
    let kept = chats(&program, &["show", "telegram", "8"]).await.remove(0);
    assert!(
        kept["sessions"][0]["messages"][0]["files"][0]["base64"].is_string(),
        "{kept}"
    );

    let calls = model.calls().len();
    say(in_thread(mention(9, "CANARY-WAITING"), 7)).await;
    say(in_thread(mention(10, "Who am I?"), 7)).await;
    // The first replica still has the quoted message in its memory.
    let reply = json!({ "id": "wamid.again", "from": NUMBER, "type": "text",
        "text": { "body": "And this?" }, "context": { "from": NUMBER, "id": "wamid.in" } });
    whatsapp::post(&gateways[0], "messages", reply).await;
    wait_for_empty_backlog(&program).await;
    for gateway in &mut gateways {
        gateway.stop().await;
    }
    let later = model.calls().split_off(calls);
    assert!(
        later.len() == 2 && !json!(later).to_string().contains("CANARY"),
        "{later:?}"
    );
    assert_eq!(
        store.find(&program, &["CANARY", "BYSTANDER"]),
        ["BYSTANDER"]
    );
}

/// A guest who first wrote with only a user id, then got a reminder at their number, and then wrote
/// with both.
async fn guest_with_two_chats(store: &Store) -> (Program, Serving, [Server; 2]) {
    let (model, meta) = (Model::saying("Hi").await, fake_whatsapp(0).await);
    let config = [store.config(), model.config(), whatsapp::config(&meta)].concat();
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    whatsapp::post(&gateway, "messages", from_guest("1", None, Some(USER_ID))).await;
    assert!(!remind(&program, NUMBER).await);
    wait_for_empty_backlog(&program).await;
    let with_both = from_guest("2", Some(NUMBER), Some(USER_ID));
    whatsapp::post(&gateway, "messages", with_both).await;
    wait_for_empty_backlog(&program).await;
    assert_eq!(chats(&program, &[]).await.len(), 2);
    (program, gateway, [model.0, meta])
}

fn from_guest(id: &str, number: Option<&str>, user_id: Option<&str>) -> Value {
    json!({ "id": id, "from": number, "from_user_id": user_id, "type": "text",
        "text": { "body": "CANARY-GUEST" } })
}

/// Says whether it is a duplicate.
async fn remind(program: &Program, chat: &str) -> bool {
    let arguments = ["send", "whatsapp", chat, "CANARY-SENT", "--id=r1", "--json"];
    let ended = program.run(&arguments, "").await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    serde_json::from_str::<Value>(&ended.stdout).unwrap()["duplicate"] == true
}

const OF_THE_GUEST: [&str; 4] = ["CANARY-GUEST", "CANARY-SENT", NUMBER, USER_ID];

#[tokio::test]
async fn either_whatsapp_id_stands_for_both_in_the_file() {
    use_either_id(|| Store::File).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn either_whatsapp_id_stands_for_both_on_the_server() {
    use_either_id(Store::server).await;
}

async fn use_either_id(new_store: fn() -> Store) {
    for (channel, id) in [("whatsapp", "+1 555 077-0077"), ("whatsapp@2002", USER_ID)] {
        let store = new_store();
        let (program, _gateway, _servers) = guest_with_two_chats(&store).await;
        assert!(remind(&program, id).await, "{id}");
        let export = chats(&program, &["show", channel, id]).await.remove(0);
        let sessions = export["sessions"].to_string();
        assert!(sessions.contains("CANARY-GUEST"), "{export}");
        assert_eq!(sessions.matches("CANARY-SENT").count(), 1, "{export}");
        assert_eq!(export["waiting"], json!([]));

        assert_eq!(store.find(&program, &OF_THE_GUEST), OF_THE_GUEST);
        let erased = chats(&program, &["erase", channel, id]).await;
        assert_eq!(erased[0]["sessions"], 2);
        assert_eq!(store.find(&program, &OF_THE_GUEST), [""; 0]);
    }
}

#[tokio::test]
async fn an_erase_that_failed_is_finished_by_the_same_id() {
    let (program, mut gateway, _servers) = guest_with_two_chats(&Store::File).await;
    gateway.stop().await;
    let execute = |sql: &str| {
        let db = rusqlite::Connection::open(program.path("state.db")).unwrap();
        db.execute_batch(sql).unwrap();
    };
    // Of the two ids, a record under each is the last to go. This is the key of the number's.
    let key = hex::encode(&Sha256::digest(NUMBER)[..16]);
    for refused in [
        "sessions".to_owned(),
        format!("records WHEN old.namespace = 'whatsapp-people' AND old.key LIKE '%{key}'"),
    ] {
        execute(&format!(
            "CREATE TRIGGER refuse BEFORE DELETE ON {refused} BEGIN SELECT RAISE(ABORT, 'no'); END"
        ));
        let arguments = ["chats", "erase", "whatsapp", NUMBER];
        let ended = program.run(&arguments, "").await;
        assert_eq!(ended.code, Some(1), "{refused}: {ended:?}");
        execute("DROP TRIGGER refuse");
    }
    chats(&program, &["erase", "whatsapp", NUMBER]).await;
    assert_eq!(Store::File.find(&program, &OF_THE_GUEST), [""; 0]);
}

#[tokio::test]
async fn a_guest_whom_only_a_running_process_remembers_can_be_erased_again() {
    let (program, gateway, _servers) = guest_with_two_chats(&Store::File).await;
    chats(&program, &["erase", "whatsapp", NUMBER]).await;
    whatsapp::post(&gateway, "messages", from_guest("3", Some(NUMBER), None)).await;
    wait_for_empty_backlog(&program).await;
    let erased = chats(&program, &["erase", "whatsapp", NUMBER]).await;
    assert_eq!(erased[0]["sessions"], 1);
    assert_eq!(Store::File.find(&program, &OF_THE_GUEST), [""; 0]);
}

#[tokio::test]
async fn what_a_killed_process_left_is_erased_with_none_running() {
    let telegram = telegram().await;
    let config = format!(
        "inbound.debounce_ms = 0\nstore.lease_ms = 1000\n{}",
        telegram.config()
    );
    let model = Model::saying("Hi").await;
    let program = Program::with_config(&(config.clone() + &model.config()));
    let mut gateway = program.serve(&(config + &model.config())).await;
    let photo = in_thread(with_photo(mention(1, "CANARY")), 8);
    gateway.telegram(&photo).await;
    wait_for_send_to_thread_8(&telegram).await;
    kill(&mut gateway).await;

    let group = GROUP.to_string();
    let words = ["CANARY", &group[1..], "IHDR"];
    assert_eq!(Store::File.find(&program, &words), words);
    assert_eq!(
        chats(&program, &["erase", "telegram", &group]).await[0]["waiting"],
        1
    );
    assert_eq!(Store::File.find(&program, &words), [""; 0]);
}

/// On a file, the stopped process might hold the lock.
#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_replica_that_was_stopped_through_the_erase_writes_nothing_back() {
    let (store, telegram) = (Store::server(), FakeTelegram::start().await);
    let model = Model::start(|_| says("CANARY").after(Duration::from_millis(500))).await;
    let settings = "inbound.debounce_ms = 0\nstore.lease_ms = 1000\n".into();
    let config = [store.config(), settings, model.config(), telegram.config()].concat();
    let program = Program::with_config(&config);
    let mut gateway = program.serve(&config).await;
    gateway.telegram(&mention(1, "CANARY")).await;
    model.0.wait_for("/chat/completions", 1).await;

    gateway.signal("STOP").await;
    let group = GROUP.to_string();
    chats(&program, &["erase", "telegram", &group]).await;
    let sent = telegram.texts();
    gateway.signal("CONT").await;
    gateway.stop().await;
    assert_eq!(telegram.texts(), sent);
    assert_eq!(store.find(&program, &["CANARY", &group[1..]]), [""; 0]);
}

#[tokio::test]
async fn the_first_releases_file_is_listed_unchanged_and_erased() {
    let file = include_bytes!("../stores/fixtures/program-1.db");
    erase_the_first_releases_chats(Program::new().with_file("state.db", file), Store::File).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_first_releases_keys_are_listed_and_erased() {
    let server = RedisServer::start(&["--rdbcompression", "no"]);
    for command in include_str!("../stores/fixtures/program-1.redis").lines() {
        assert!(!server.command(command).starts_with('-'), "{command}");
    }
    erase_the_first_releases_chats(Program::new(), Store::Server(server)).await;
}

/// `upgrading.rs` says what the store has.
async fn erase_the_first_releases_chats(program: Program, store: Store) {
    let (model, telegram) = (Model::saying("Hi").await, FakeTelegram::start().await);
    let config = [store.config(), model.config(), telegram.config()].concat();
    let program = program.with_file("tower-reply.toml", &config);
    let file = std::fs::read(program.path("state.db")).ok();
    let listed = chats(&program, &[]).await;
    let counts = listed
        .iter()
        .map(|it| json!([it["chat"], it["waiting"], it["dead_letters"]]));
    assert_eq!(
        Value::from_iter(counts),
        json!([["1", 0, 0], ["2", 2, 0], ["3", 0, 1]])
    );
    let shown = program.run(&["chats", "show", "telegram", "1"], "").await;
    assert!(shown.stdout.contains("| About cat."), "{shown:?}");
    assert!(file == std::fs::read(program.path("state.db")).ok());

    // The last is how the key of a message starts.
    let words = [
        "About cat",
        "half",
        "doomed",
        "\"4242\",\"",
        "telegram\u{FFFD}4242",
    ];
    assert_eq!(store.find(&program, &words), words);
    for chat in ["1", "2", "3"] {
        chats(&program, &["erase", "telegram", chat]).await;
    }
    assert_eq!(store.find(&program, &words), [""; 0]);
    assert_eq!(status(&program).await["backlog"], 0);

    let mut gateway = program.serve(&config).await;
    assert_eq!(gateway.telegram(&update(5, 2, 2, "again")).await, 200);
    gateway.stop().await;
    assert!(model.calls().is_empty());
}

#[tokio::test]
async fn the_command_keeps_text_as_text_and_says_what_is_wrong() {
    let telegram = FakeTelegram::start().await;
    let config = format!("inbound.debounce_ms = 0\n{}", telegram.config());
    let program = Program::with_config(&config);
    let fails = async |program: &Program, arguments: &str, code, words| {
        let ended = program.run(&Vec::from_iter(arguments.split(' ')), "").await;
        assert!(
            ended.code == Some(code) && ended.stderr.contains(words),
            "{ended:?}"
        );
    };
    fails(&program, "chats erase telegram 7", 1, "no store was found").await;
    assert!(!program.path("state.db").exists());
    let in_memory = Program::with_config(&format!("store.url = 'memory'\n{config}"));
    fails(&in_memory, "chats", 2, "/admin/chats").await;

    let mut gateway = program.serve(&config).await;
    let text = "\u{1b}[2Jone\u{9b}2J\r\u{7}\n  assistant:";
    gateway.telegram(&update(1, 7, 7, text)).await;
    eventually("the answer", async || telegram.texts().pop()).await;
    gateway.stop().await;
    for arguments in ["chats show telegram 7", "chats show telegram 7 --json"] {
        let shown = program
            .run(&Vec::from_iter(arguments.split(' ')), "")
            .await
            .stdout;
        assert!(shown.contains("[2Jone"), "{shown}");
        assert!(
            !shown.contains(|it: char| it.is_control() && it != '\n'),
            "{shown:?}"
        );
        assert!(shown.matches("\n  assistant:").count() <= 1, "{shown}");
    }
    fails(&program, "chats show telegram 8", 1, "no history").await;
    fails(&program, "chats erase telegram 8", 0, "no history").await;
    fails(&program, "chats erase telegrm 7", 2, "`telegram`").await;

    for channel in ["telegarm@4242", "telegram@testbot", "telegram@", "@"] {
        for action in ["show", "erase"] {
            let arguments = format!("chats {action} {channel} 7");
            fails(&program, &arguments, 2, "has no channel").await;
        }
    }
    fails(&program, "chats erase telegram@4242 ann", 2, "its number").await;
    let shown = chats(&program, &["show", "telegram@4242", "+7"]).await;
    assert_eq!(shown[0]["chat"], "7");

    // The bot has left the config.
    let program = program.with_file("tower-reply.toml", "");
    assert_eq!(chats(&program, &[]).await[0]["channel"], "telegram@4242");
    fails(&program, "chats erase telegram@4242 +7", 2, "no such chat").await;
    assert_eq!(
        chats(&program, &["erase", "telegram@4242", "7"]).await[0]["sessions"],
        1
    );
}

struct Pager(RecordingSink);

impl Channel for Pager {
    fn format(&self) -> Format {
        Format::plain()
    }

    fn sink(&self) -> BoxSink {
        BoxSink::new(self.0.clone())
    }
}

/// With the state in memory.
fn pager_with(sink: &RecordingSink, model: ScriptedModel, settings: &str) -> GatewayBuilder {
    let config = format!(
        "store.url = 'memory'\nproviders.own.api = 'custom'\nchannels.pager.allow_from = ['*']\n{settings}"
    );
    let loader = Loader::new()
        .with_environment(|_| None)
        .with_channel_table("pager");
    Gateway::builder(loader.parse_toml(&config).unwrap())
        .with_channel("pager", Pager(sink.clone()))
        .with_provider("own", model)
}

/// The model begins its answer at once, and takes a minute over the rest.
fn pager(sink: &RecordingSink) -> GatewayBuilder {
    let begun = Script::new().text("The first.\n\nA second.\n\n");
    let model = ScriptedModel::always(begun.pause(Duration::from_secs(60)).text("The end."));
    pager_with(sink, model, "reply = { min_chars = 1, max_chars = 10 }")
}

#[tokio::test(start_paused = true)]
async fn in_memory_a_question_group_talk_and_a_message_in_debounce_are_erased() {
    let model = ScriptedModel::new([
        Script::new().tool_call("book", "{}"),
        Script::new().text("Hi"),
    ]);
    let book = async |_: Value, _| Ok("booked");
    let book =
        ToolHandler::from_fn("book", "Books a room", book).with_permission(Permission::Confirm);
    let (sink, bot) = (RecordingSink::new(), Arc::new(OnceLock::new()));
    let found = bot.clone();
    let find_bot = layer_fn(move |bot: BoxBot| found.get_or_init(|| bot).clone());
    let gateway = pager_with(
        &sink,
        model.clone(),
        "inbound = { debounce_ms = 1000, group_context = 5 }",
    )
    .with_tool(book)
    .with_layer(Stage::RECEIVE, find_bot);
    let gateway = gateway.build().unwrap();
    let say = |sender: &str, text: &str, is_for_bot| {
        let message = Inbound::new(Address::new("pager", "7"), sender, text).with_id(text);
        let message = message.with_group(true).with_mention(is_for_bot);
        tokio::spawn(bot.get().unwrap().clone().oneshot(message))
    };
    say("ann", "CANARY: book", true).await.unwrap().unwrap();
    say("bob", "CANARY: talk", false).await.unwrap().unwrap();
    let held = say("cy", "CANARY: held", true);
    sleep(Duration::from_millis(100)).await;

    let erased = gateway
        .erase_chat(&ChatRef::new("pager", "7"))
        .await
        .unwrap();
    assert_eq!((erased.sessions, erased.waiting), (1, 1));
    assert_eq!(held.await.unwrap().unwrap(), Outcome::Cancelled);
    let again = say("cy", "CANARY: held", true).await.unwrap();
    assert_eq!(again.unwrap(), Outcome::Duplicate);
    say("ann", "/approve", true).await.unwrap().unwrap();
    assert_eq!(model.calls(), 1, "the question is gone");
    say("ann", "Hello", true).await.unwrap().unwrap();
    let prompt = model.prompts().remove(1);
    assert!(
        !prompt
            .messages()
            .iter()
            .any(|it| it.text().contains("CANARY"))
    );
}

#[tokio::test(start_paused = true)]
async fn in_memory_a_running_turn_and_a_queued_one_write_nothing_back() {
    let sink = RecordingSink::new();
    let gateway = pager(&sink).build().unwrap();
    let [chat, other] = ["7", "70"].map(|id| ChatRef::new("pager", id));
    for chat in [&chat, &chat, &other] {
        let prompt = Outgoing::prompt(chat.clone(), "Say something");
        gateway.send(prompt).await.unwrap();
    }
    sleep(Duration::from_secs(30)).await;
    assert!(sink.texts().contains(&"The first.".into()));

    assert_eq!(gateway.erase_chat(&chat).await.unwrap().waiting, 2);
    sleep(Duration::from_secs(600)).await;
    let ends = sink.texts().into_iter().filter(|text| text.contains("end"));
    assert_eq!(ends.count(), 1);
    assert_eq!(gateway.export_chat(&chat).await.unwrap(), None);
    let listed = gateway.chats(None, 9).await.unwrap().chats;
    assert!(listed.len() == 1 && listed[0].chat == "70", "{listed:?}");
}

struct FailsWhile(AtomicBool);

impl Erase for FailsWhile {
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
        assert_eq!(*chat, Address::new("pager", "7"));
        let is_down = self.0.load(Ordering::Relaxed);
        Box::pin(async move { (!is_down).then_some(()).ok_or_else(|| Error::new("down")) })
    }
}

#[tokio::test(start_paused = true)]
async fn a_users_eraser_that_fails_keeps_no_history_and_the_erase_is_repeated() {
    let eraser = Arc::new(FailsWhile(true.into()));
    let gateway = pager(&RecordingSink::new()).with_eraser(eraser.clone());
    let (gateway, chat) = (gateway.build().unwrap(), ChatRef::new("pager", "7"));
    let in_thread = chat.clone().with_thread("1");
    gateway
        .send(Outgoing::text(in_thread.clone(), "Hello"))
        .await
        .unwrap();
    sleep(Duration::from_secs(60)).await;
    assert!(matches!(
        gateway.erase_chat(&in_thread).await,
        Err(ChatError::Invalid(_))
    ));
    assert!(gateway.export_chat(&chat).await.unwrap().is_some());

    assert!(matches!(
        gateway.erase_chat(&chat).await,
        Err(ChatError::Unavailable(_))
    ));
    assert_eq!(gateway.export_chat(&chat).await.unwrap(), None);
    eraser.0.store(false, Ordering::Relaxed);
    gateway.erase_chat(&chat).await.unwrap();
}

#[tokio::test]
async fn pages_of_any_size_have_each_chat_once_with_all_its_threads() {
    let folder = Program::new();
    let store = SqliteStore::open(folder.path("state.db")).await.unwrap();
    let mut expected = Vec::new();
    for (id, sessions, waiting) in [(1, 300, 0), (10, 0, 2), (2, 1, 1), (3, 2, 0), (4, 0, 300)] {
        let thread = |it: u64| Address::new("pager", id.to_string()).with_thread(it.to_string());
        let save = |it| {
            store.save(
                &thread(it).into(),
                SessionState::default(),
                SaveTerms::new(0),
            )
        };
        let insert = |it| store.insert("bot", NewEntry::new(chat_key(&thread(it), None), ""), 999);
        futures::future::try_join_all((0..sessions).map(save))
            .await
            .unwrap();
        futures::future::try_join_all((0..waiting).map(insert))
            .await
            .unwrap();
        expected.push((id.to_string(), sessions, waiting));
    }
    let gateway = pager(&RecordingSink::new())
        .with_store(store)
        .build()
        .unwrap();
    for limit in [0, 2, 5, usize::MAX] {
        let (mut listed, mut cursor) = (Vec::new(), None);
        loop {
            let page = gateway.chats(cursor.as_deref(), limit).await.unwrap();
            assert!((1..=limit.max(1)).contains(&page.chats.len()));
            listed.extend(
                page.chats
                    .into_iter()
                    .map(|it| (it.chat, it.sessions, it.waiting)),
            );
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        assert_eq!(listed, expected, "{limit}");
    }
    for cursor in ["", "!", "AAAA"] {
        let page = gateway.chats(Some(cursor), 9).await;
        assert!(matches!(page, Err(ChatError::Invalid(_))), "{cursor}");
    }

    let chat = |id| ChatRef::new("pager", id);
    assert!(
        gateway
            .export_chat(&chat("10"))
            .await
            .unwrap()
            .unwrap()
            .truncated
    );
    assert_eq!(gateway.erase_chat(&chat("1")).await.unwrap().sessions, 300);
    assert_eq!(gateway.erase_chat(&chat("4")).await.unwrap().waiting, 300);
    assert_eq!(gateway.chats(None, 9).await.unwrap().chats.len(), 3);
}
