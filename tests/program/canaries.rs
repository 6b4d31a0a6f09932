//! Plants marked secrets, plays a guest through every command while the providers fail, and then
//! searches every byte that left the program.

use std::fs;

use serde_json::json;
use tower_reply::command::Commands;

use crate::support::{
    Answer, BOT_TOKEN, FakeTelegram, Program, Seen, Server, Serving, WEBHOOK_SECRET, eventually,
    update,
};

const SYSTEM: &str = "canarysystem";
const REASONING: &str = "canaryreasoning";
const MAIN_KEY: &str = "sk-canarymainkey";
const SPARE_KEY: &str = "sk-canarysparekey";
const ENVIRONMENT_KEY: &str = "sk-canaryenvironmentkey";
const MODEL: &str = "canarymodel";
const PROFILE: &str = "canaryprofile";
const GUESTS_WORDS: &str = "canarycard4111";
const OWNERS_WORDS: &str = "canarysalary";
const SMALL_TALK: &str = "canarygossip";

const OWNER: u64 = 1;
const GUEST: u64 = 7;
const GROUP: i64 = -9;

/// It fails as the latest message asks, and then quotes the whole request with its key.
fn provider(request: &Seen) -> Answer {
    let body = request.json();
    let latest = body["messages"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .to_string();
    let quote = format!(
        "bad input: {body} from {:?}",
        request.headers.get("authorization")
    );
    let error = json!({ "error": { "message": quote } });
    let delta = |delta| json!({ "choices": [{ "delta": delta }] });
    let mut events = vec![
        delta(json!({ "reasoning_content": REASONING })),
        delta(json!({ "content": format!("<think>{REASONING}</think>Fine.") })),
    ];
    match latest
        .split_once("fail with ")
        .and_then(|(_, rest)| rest.get(..3)?.parse().ok())
    {
        Some(200) => events.push(error),
        Some(status) => return Answer::json(status, error),
        None => events.extend([
            json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] }),
            json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 20 } }),
        ]),
    }
    let events: String = events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect();
    Answer::new(([("content-type", "text/event-stream")], events))
}

struct Chats {
    gateway: Serving,
    sent: u64,
}

impl Chats {
    /// Sends a message, and waits until it has been dealt with.
    async fn send(&mut self, chat: i64, user: u64, text: &str) {
        self.sent += 1;
        assert_eq!(
            self.gateway
                .telegram(&update(self.sent, chat, user, text))
                .await,
            200
        );
        eventually(&format!("an end to `{text}`"), async || {
            let metrics = self.gateway.get("/metrics").await.1;
            metrics
                .contains("tower_reply_inbox_backlog 0\n")
                .then_some(())
        })
        .await;
    }

    /// The same, with a mention of the bot in a group.
    async fn ask(&mut self, chat: i64, user: u64, text: &str) {
        match chat {
            GROUP => self.send(chat, user, &format!("@testbot {text}")).await,
            _ => self.send(chat, user, text).await,
        }
    }
}

fn received(server: &Server, keep: impl Fn(&Seen) -> bool) -> String {
    let show = |seen: &Seen| {
        format!(
            "{} {:?} {}\n",
            seen.path,
            seen.headers,
            String::from_utf8_lossy(&seen.body)
        )
    };
    server
        .requests("")
        .iter()
        .filter(|seen| keep(seen))
        .map(show)
        .collect()
}

fn store_files(program: &Program) -> String {
    let read = |suffix| fs::read(program.path(&format!("state.db{suffix}"))).unwrap_or_default();
    String::from_utf8_lossy(&["", "-wal", "-shm", "-lock"].map(read).concat()).into_owned()
}

/// Of all the secrets, `place` must have exactly those `expected`, so the search is known to work.
#[track_caller]
fn assert_has_only(name: &str, place: &str, expected: &[&str]) {
    let place = place.to_lowercase();
    for secret in [
        SYSTEM,
        REASONING,
        MAIN_KEY,
        SPARE_KEY,
        ENVIRONMENT_KEY,
        BOT_TOKEN,
        WEBHOOK_SECRET,
        MODEL,
        PROFILE,
        GUESTS_WORDS,
        OWNERS_WORDS,
        SMALL_TALK,
    ] {
        let line = place.lines().find(|line| line.contains(secret));
        let line = line.map(|line| line.chars().take(600).collect::<String>());
        assert_eq!(
            line.is_some(),
            expected.contains(&secret),
            "{secret} in {name}: {line:?}"
        );
    }
}

#[tokio::test]
async fn no_secret_goes_where_it_does_not_belong() {
    let telegram = FakeTelegram::start().await;
    let (main, spare, local) = tokio::join!(
        Server::start(provider),
        Server::start(provider),
        Server::start(provider)
    );
    let config = format!(
        "session.system_prompt = 'The floor price is {SYSTEM}.'
        inbound.debounce_ms = 0
        store.model_outage_ms = 0
        [llm]
        model = 'main/{MODEL}'
        fallbacks = ['spare/{MODEL}']
        cooldown_ms = [0]
        retry.attempts = 1
        [providers.main]
        api = 'openai'
        base_url = '{}/v1'
        profiles = [{{ id = '{PROFILE}', api_key = '{MAIN_KEY}' }}]
        defaults.prices = {{ input = 5000, output = 5000 }}
        [providers.spare]
        api = 'openai'
        base_url = '{}/v1'
        api_key = '{SPARE_KEY}'
        [providers.local]
        api = 'openai'
        base_url = '{}/v1'
        models.llama = {{}}
        {}",
        main.url,
        spare.url,
        local.url,
        telegram.config()
    );
    let program = Program::with_config(&config)
        .with_env("OPENAI_API_KEY", ENVIRONMENT_KEY)
        .with_env("RUST_LOG", "trace");
    let gateway = program.serve(&config).await;
    let mut chats = Chats { gateway, sent: 0 };

    // The owner keeps their own chat on a model of their own, and sees its reasoning.
    for text in [
        "/model local/llama",
        "/reasoning on",
        OWNERS_WORDS,
        "fail with 503",
    ] {
        chats.ask(OWNER as i64, OWNER, text).await;
    }
    chats.send(GROUP, GUEST, SMALL_TALK).await;
    for text in ["/reasoning stream", "/verbose full"] {
        chats.ask(GROUP, OWNER, text).await;
    }
    for chat in [GUEST as i64, GROUP] {
        for command in Commands::default().iter() {
            let values = command
                .arguments()
                .split('|')
                .chain(["", "local/llama", "wrong"]);
            let names = command.aliases().chain([command.name()]);
            let mut lines: Vec<_> = names.map(|name| format!("/{name} on")).collect();
            lines.extend(values.map(|value| format!("/{} {value}", command.name())));
            for line in lines {
                chats.ask(chat, GUEST, &line).await;
            }
            chats
                .ask(
                    chat,
                    GUEST,
                    &format!("{GUESTS_WORDS} /{} on", command.name()),
                )
                .await;
        }
        for status in [200, 400, 401, 404, 422, 500, 503] {
            chats
                .ask(chat, GUEST, &format!("{GUESTS_WORDS} fail with {status}"))
                .await;
            chats.ask(chat, GUEST, "/status").await;
        }
        chats.ask(chat, GUEST, "/status and now?").await;
        chats.ask(chat, GUEST, "and now? /status").await;
    }

    let for_owner =
        |seen: &Seen| seen.json()["chat_id"].to_string().trim_matches('"') == OWNER.to_string();
    let to_guests = received(&telegram.0, |seen| !for_owner(seen));
    assert_has_only("the guests' chats", &to_guests, &[BOT_TOKEN]);
    assert!(to_guests.contains("Fine.") && !to_guests.contains('$'));
    assert_has_only(
        "the owner's chat",
        &received(&telegram.0, for_owner),
        &[BOT_TOKEN, REASONING],
    );
    let everything = |server| received(server, |_| true);
    assert_has_only(
        "the default model",
        &everything(&main),
        &[SYSTEM, MAIN_KEY, MODEL, GUESTS_WORDS],
    );
    assert_has_only(
        "the listed fallback",
        &everything(&spare),
        &[SYSTEM, SPARE_KEY, MODEL, GUESTS_WORDS, OWNERS_WORDS],
    );
    assert_has_only(
        "the local model",
        &everything(&local),
        &[SYSTEM, OWNERS_WORDS],
    );

    let mut for_operator =
        chats.gateway.get("/metrics").await.1 + &chats.gateway.get("/readyz").await.1;
    for arguments in [&["status"][..], &["status", "--json"]] {
        let ended = program.run(arguments, "").await;
        for_operator.extend([ended.stdout, ended.stderr]);
    }
    assert_has_only("the status", &for_operator, &[PROFILE]);
    let stored = store_files(&program).replace(SMALL_TALK, "");
    assert_has_only(
        "the store in use",
        &stored,
        &[MODEL, PROFILE, GUESTS_WORDS, OWNERS_WORDS],
    );

    for (chat, user) in [(OWNER as i64, OWNER), (GUEST as i64, GUEST), (GROUP, OWNER)] {
        chats.ask(chat, user, "/new").await;
    }
    assert_eq!(
        program
            .run(&["dead-letters", "drop", "--all"], "")
            .await
            .code,
        Some(0)
    );
    chats.gateway.stop().await;
    assert_has_only("the log", &chats.gateway.log(), &[MODEL, PROFILE]);
    let stored = store_files(&program)
        .replace(MODEL, "")
        .replace(PROFILE, "");
    assert_has_only("the store after deleting", &stored, &[]);
}
