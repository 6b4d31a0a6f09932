//! Follows `docs/first-bot.md` from an empty folder, taking each command and file from the page.

use std::{
    collections::VecDeque,
    fs,
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    Answer, BOT_TOKEN, FakeTelegram, Model, Program, Server, Serving, eventually, update,
};

const PAGE: &str = include_str!("../../docs/first-bot.md");
const CONFIG: &str = "hotel/tower-reply.toml";
const ANSWER: &str = "From half past six.";
const LINE_TOKEN: &str = "bGluZS1hY2Nlc3MtdG9rZW4=";
const LINE_SECRET: &str = "0123456789abcdef0123456789abcdef";
const LINE_GUEST: &str = "U00000000000000000000000000000002";

/// The page's fenced blocks that are still to come.
struct Blocks(VecDeque<(&'static str, &'static str)>);

impl Blocks {
    fn new() -> Self {
        let blocks = PAGE.split("```").skip(1).step_by(2);
        Self(blocks.map(|it| it.split_once('\n').unwrap()).collect())
    }

    #[track_caller]
    fn next(&mut self, language: &str) -> &'static str {
        let (found, text) = self.0.pop_front().expect("the page has fewer steps");
        assert_eq!(found, language, "{text}");
        text
    }
}

/// A reader's machine, on which a temporary folder stands for the root and the home folder.
struct Machine {
    root: Program,
    model: Model,
    telegram: FakeTelegram,
    updates: Arc<Mutex<Vec<Value>>>,
    line: Server,
    /// The proxy, which gets any request that is not for one of the stand-ins.
    outside: Server,
}

impl Machine {
    async fn new() -> Self {
        let root = Program::new();
        for folder in ["hotel", "bin", "usr/local/bin", "var/lib"] {
            fs::create_dir_all(root.path(folder)).unwrap();
        }
        let program = env!("CARGO_BIN_EXE_tower-reply");
        let installed = root.path("bin/tower-reply");
        fs::write(&installed, format!("#!/bin/sh\nexec '{program}' \"$@\"\n")).unwrap();
        fs::set_permissions(installed, fs::Permissions::from_mode(0o755)).unwrap();

        let updates = Arc::new(Mutex::new(Vec::<Value>::new()));
        let waiting = updates.clone();
        let telegram = FakeTelegram::scripted(move |request| {
            request.path.ends_with("/getUpdates").then(|| {
                let (mut waiting, offset) = (waiting.lock().unwrap(), &request.json()["offset"]);
                waiting.retain(|it| it["update_id"].as_u64() >= offset.as_u64());
                Answer::json(200, json!({ "ok": true, "result": *waiting }))
            })
        });
        let line = Server::start(|request| {
            assert_eq!(
                request.headers["authorization"],
                format!("Bearer {LINE_TOKEN}")
            );
            let body = match request.path.trim_start_matches("/v2/bot/") {
                "info" => json!({ "userId": "Ubot", "basicId": "@testbot" }),
                "message/reply" => json!({ "sentMessages": [{ "id": "900" }] }),
                _ => json!({}),
            };
            Answer::json(200, body)
        });
        Self {
            root,
            model: Model::saying(ANSWER).await,
            telegram: telegram.await,
            updates,
            line: line.await,
            outside: Server::start(|_| Answer::json(403, json!({}))).await,
        }
    }

    fn shell(&self, script: &str) -> Command {
        let path = format!("{}:{}", self.root.path("bin").display(), env!("PATH"));
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-ec", script])
            .current_dir(self.root.path("hotel"))
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.root.path(""))
            .env("OPENAI_BASE_URL", &self.model.0.url)
            .env("HTTPS_PROXY", &self.outside.url)
            .kill_on_drop(true);
        shell
    }

    /// Gives standard output and standard error.
    async fn run(&self, script: &str) -> (String, String) {
        let output = self.shell(script).output().await.unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{script}\n{out}\n{errors}");
        (out, errors)
    }

    async fn serve(&self, command: &str) -> Serving {
        self.root
            .start(self.shell(&format!("exec {command}")))
            .await
    }

    fn under_root(&self, text: &str) -> String {
        let root = self.root.path("");
        text.replace(" /", &format!(" {}", root.display()))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.path(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.root.path(name), text).unwrap();
    }

    /// Sets the keys of `change` in the config, and keeps the others.
    fn edit(&self, change: &str) {
        fn merge(old: &mut Value, new: Value) {
            match new {
                Value::Object(keys) => keys
                    .into_iter()
                    .for_each(|(key, it)| merge(&mut old[key], it)),
                value => *old = value,
            }
        }
        let mut config: Value = toml::from_str(&self.read(CONFIG)).unwrap();
        merge(&mut config, toml::from_str(change).unwrap());
        self.write(CONFIG, &toml::to_string(&config).unwrap());
    }

    fn write_on_telegram(&self, id: u64, user: u64, text: &str) {
        let update = update(id, user as i64, user, text);
        self.updates.lock().unwrap().push(update);
    }

    async fn ask_on_telegram(&self, id: u64, user: u64, text: &str) -> String {
        let before = self.telegram.texts().len();
        self.write_on_telegram(id, user, text);
        self.telegram
            .wait_for_texts(before + 1)
            .await
            .remove(before)
    }

    /// With no text, the user adds the account.
    async fn write_on_line(&self, gateway: &Serving, id: &str, user: &str, text: Option<&str>) {
        let mut event = json!({
            "type": "follow", "mode": "active", "webhookEventId": id, "replyToken": id,
            "source": { "type": "user", "userId": user },
        });
        if let Some(text) = text {
            event["type"] = "message".into();
            event["message"] = json!({ "type": "text", "id": id, "text": text });
        }
        let body = json!({ "destination": "Ubot", "events": [event] }).to_string();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(LINE_SECRET.as_bytes()).unwrap();
        let signature = BASE64_STANDARD.encode(mac.chain_update(&body).finalize().into_bytes());
        let path = between(PAGE, "`https://bot.example.com", "`");
        let (status, _) = gateway
            .post(path, &[("x-line-signature", &signature)], body)
            .await;
        assert_eq!(status, 200);
    }

    async fn ask_on_line(
        &self,
        gateway: &Serving,
        id: &str,
        user: &str,
        text: Option<&str>,
    ) -> String {
        let before = self.line.requests("/reply").len();
        self.write_on_line(gateway, id, user, text).await;
        let reply = self.line.wait_for("/reply", before + 1).await[before].json();
        reply["messages"][0]["text"].as_str().unwrap().into()
    }

    fn last_prompt(&self) -> Vec<String> {
        Model::messages(&self.model.calls().pop().unwrap())
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

async fn expect_in_log(gateway: &Serving, lines: &str) {
    for line in lines.lines() {
        gateway.wait_for_log(line).await;
    }
}

#[tokio::test]
async fn an_empty_folder_becomes_a_bot_that_guests_can_use() {
    let (mut page, machine) = (Blocks::new(), Machine::new().await);

    // Cargo has built the same program for this test.
    let install = page.next("sh");
    assert!(install.starts_with("cargo install") && install.contains("--features cli"));

    machine.run(page.next("sh")).await;
    let listen = between(&machine.read(CONFIG), "listen = \"", "\"").to_owned();
    machine.edit(&format!(
        "server.listen = '127.0.0.1:0'
        channels.telegram.base_url = '{}'
        channels.line.base_url = '{}'",
        machine.telegram.0.url, machine.line.url
    ));
    let secrets = (page.next("dotenv"))
        .replace("your-telegram-token", BOT_TOKEN)
        .replace("your-line-token", LINE_TOKEN)
        .replace("your-line-secret", LINE_SECRET);
    machine.write("hotel/.env", &secrets);

    let prompt = page.next("markdown");
    machine.write("hotel/prompt.md", prompt);
    machine.edit(page.next("toml"));
    assert_eq!(machine.run(page.next("sh")).await.0.trim(), ANSWER);
    assert_eq!(machine.last_prompt()[0], prompt.trim());
    let call = machine.model.0.requests("/chat/completions").remove(0);
    assert_eq!(call.headers["authorization"], "Bearer your-key");

    let (verdicts, _) = machine.run(page.next("sh")).await;
    let passed: String = verdicts
        .lines()
        .filter(|it| it.starts_with("# ok"))
        .collect();
    let is_passed = |subject: &&str| passed.contains(subject);
    assert!(
        ["openai/", "store", "line", "telegram"]
            .iter()
            .all(is_passed),
        "{verdicts}"
    );
    assert!(!verdicts.contains("FAILED"), "{verdicts}");

    // Nobody is admitted yet.
    let mut gateway = machine.serve(page.next("sh")).await;
    expect_in_log(&gateway, page.next("text")).await;
    let proxy = format!("reverse_proxy /webhooks/* {listen}\n");
    assert!(page.next("caddyfile").contains(&proxy));
    let refusals = page.next("text");
    let ids: Vec<_> = refusals
        .lines()
        .map(|it| between(it, "sender=\"", "\""))
        .collect();
    let (telegram_owner, line_owner) = (ids[0].parse().unwrap(), ids[1]);
    machine.write_on_telegram(1, telegram_owner, "Hello");
    machine
        .write_on_line(&gateway, "1", line_owner, Some("Hello"))
        .await;
    expect_in_log(&gateway, refusals).await;
    let is_taken = async || machine.updates.lock().unwrap().is_empty().then_some(());
    eventually("the next poll", is_taken).await;
    gateway.stop().await;
    assert!(machine.telegram.texts().is_empty() && machine.line.requests("/reply").is_empty());

    let access = page.next("toml");
    let welcome = between(access, "welcome = \"", "\"");
    machine.edit(access);
    let (check, serve) = page.next("sh").split_once('\n').unwrap();
    assert_eq!(machine.run(check).await.1.trim(), "The config is valid.");
    let mut gateway = machine.serve(serve).await;
    assert_eq!(machine.ask_on_telegram(2, 77, "/start").await, welcome);
    assert_eq!(machine.ask_on_telegram(3, 77, "Breakfast?").await, ANSWER);
    assert_eq!(
        machine.ask_on_line(&gateway, "2", LINE_GUEST, None).await,
        welcome
    );
    assert_eq!(
        machine
            .ask_on_line(&gateway, "3", LINE_GUEST, Some("Breakfast?"))
            .await,
        ANSWER
    );
    assert_eq!(machine.last_prompt()[0], prompt.trim());
    assert!(
        machine
            .ask_on_telegram(4, telegram_owner, "/whoami")
            .await
            .contains("owner")
    );
    assert!(
        machine
            .ask_on_line(&gateway, "4", line_owner, Some("/whoami"))
            .await
            .contains("owner")
    );
    gateway.stop().await;

    // A test has no root and no systemd, so it copies the files and runs the unit's command itself.
    let unit = page.next("ini");
    let copies = page
        .next("sh")
        .lines()
        .filter_map(|it| it.strip_prefix("sudo cp "));
    for copy in copies {
        machine
            .run(&machine.under_root(&format!("cp {copy}")))
            .await;
    }
    machine.run("rm -- .env *").await;
    let start = machine.under_root(&format!(" {}", between(unit, "ExecStart=", "\n")));
    let mut gateway = machine.serve(&start).await;
    assert_eq!(machine.ask_on_telegram(5, 77, "And lunch?").await, ANSWER);
    assert!(
        machine.last_prompt()[1].ends_with("Breakfast?"),
        "the history moved too"
    );
    gateway.stop().await;

    machine.run(page.next("sh")).await;
    let completions = machine.read(".local/share/bash-completion/completions/tower-reply");
    assert!(completions.contains("dead-letters"));

    assert!(page.0.is_empty(), "a step of the page was not followed");
    assert!(machine.outside.requests("").is_empty());
}
