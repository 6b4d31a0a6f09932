use serde_json::json;

use crate::support::{Answer, FakeTelegram, Model, Program, says};

const FULL: &str = r#"
[server]
listen = "127.0.0.1:8080"

[store]
url = "memory"

[llm]
model = "main/some-model"
fallbacks = ["backup/other-model"]

[providers.main]
api = "openai"
base_url = "http://127.0.0.1:9000/v1"
profiles = [{ id = "a", api_key = "${KEY_A}" }, { id = "b", token = "s3cret-b" }]

[providers.backup]
api = "anthropic"
base_url = "http://127.0.0.1:9002"
api_key = "s3cret-c"
models.other-model = { max_tokens = 1000, headers = { x-key = "s3cret-d" } }

[inbound]
debounce_ms = 500

[reply]
human_delay = { mode = "default" }
streaming = "block"
min_chars = 800
max_chars = 1200

[channels.telegram]
bot_token = "1:s3cret-e"
webhook_secret = "s3cret-f"
base_url = "http://127.0.0.1:9001"
allow_from = ["*"]
owners = ["42"]
rate_limit = true
retry = { attempts = 3, min_delay_ms = 400, max_delay_ms = 30000, jitter = 0.1 }
"#;

async fn check(name: &str, content: impl AsRef<[u8]>) -> String {
    let ended = Program::new()
        .with_file(name, content)
        .with_env("KEY_A", "s3cret-a")
        .run(&["check", "--config", name], "")
        .await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    ended.stdout
}

#[tokio::test]
async fn check_prints_the_resolved_config_without_secrets() {
    let printed = check("c.toml", FULL).await;
    assert!(!printed.contains("s3cret"), "{printed}");
    for line in [
        "api_key = \"[redacted]\"",
        "dedupe_capacity = 5000",
        "mode = \"natural\"",
        "owners = [\"42\"]",
    ] {
        assert!(printed.contains(line), "no `{line}` in {printed}");
    }
}

#[tokio::test]
async fn files_load_as_people_save_them() {
    let expected = check("c.toml", FULL).await;
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{FULL}")
            .encode_utf16()
            .flat_map(to_bytes)
            .collect::<Vec<u8>>()
    };
    let loose = FULL
        .replace("[\"42\"]", "42")
        .replace("\"block\"", "\"Block\"")
        .replace("\"openai\"", "\"OpenAI\"")
        .replace("min_delay_ms", "minDelayMs")
        .replace("= 500", "= \"${UNSET:-500}\"");
    for variant in [
        FULL.replace('\n', "\r\n").into(),
        format!("\u{feff}{FULL}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        loose.into(),
    ] {
        assert_eq!(check("c.toml", variant).await, expected);
    }
}

#[tokio::test]
async fn json5_takes_an_openclaw_retry_block() {
    let json5 = "// pasted\n{ channels: { telegram: { botToken: '1:x', retry: { attempts: 3, minDelayMs: 400, maxDelayMs: 30000, jitter: 0.1 } } } }";
    assert!(check("c.json5", json5).await.contains("min_delay_ms = 400"));
}

#[tokio::test]
async fn a_mistake_names_the_file_the_key_and_the_cause_but_no_secret() {
    let cases = [
        (
            "debounce_ms",
            "debounce_mss",
            "inbound.debounce_mss: unknown key; did you mean `debounce_ms`?",
        ),
        (
            "bot_token",
            "bot_tokn",
            "channels.telegram.bot_tokn: unknown key; did you mean `bot_token`?",
        ),
        (
            "channels.telegram",
            "channels.telgram",
            "channels.telgram: unknown channel; did you mean `telegram`?",
        ),
        (
            "KEY_A",
            "KEY_Z",
            "providers.main.profiles[0].api_key: the environment variable KEY_Z is not set",
        ),
        (
            "jitter = 0.1",
            "jitter = 1.5",
            "channels.telegram.retry.jitter: out of range",
        ),
        (
            "attempts = 3",
            "attempts = 0",
            "channels.telegram.retry.attempts: out of range",
        ),
        ("= 500", "= -1", "inbound.debounce_ms: out of range"),
        (
            "= 500",
            "= \"s3cret\"",
            "inbound.debounce_ms: expected a whole number of 0 or more, found text",
        ),
        (
            "\"block\"",
            "\"s3cret\"",
            "reply.streaming: unknown value; expected one of: block, off, edit",
        ),
        (
            "min_chars = 800",
            "min_chars = 1300",
            "reply.min_chars: must not be above `max_chars`",
        ),
        (
            "backup/other",
            "bakup/other",
            "llm.fallbacks[0]: there is no provider `bakup` under [providers]; did you mean `backup`?",
        ),
        ("main/some-model", "some-model", "llm.model: "),
        (
            "id = \"b\"",
            "id = \"a\"",
            "providers.main.profiles[1].id: another profile",
        ),
        ("\"1:s3cret-e\"", "\"1:s3cret-e", "line 33: "),
        (
            "\"1:s3cret-e\"",
            "\"1:s3cret e\"",
            "channels.telegram.bot_token: must be",
        ),
        (
            "http://127.0.0.1:9000/v1",
            "127.0.0.1:9000",
            "providers.main.base_url: ",
        ),
        (
            "[inbound]",
            "[session]\ntimezone = 'Mars/Base'\n[inbound]",
            "session.timezone: unknown time zone",
        ),
    ];
    for (right, wrong, message) in cases {
        let ended = Program::with_config(&FULL.replace(right, wrong))
            .with_env("KEY_A", "s3cret-a")
            .run(&["check"], "")
            .await;
        assert!(
            ended
                .stderr
                .starts_with(&format!("error: tower-reply.toml: {message}")),
            "{wrong}: {}",
            ended.stderr
        );
        assert!(!ended.stderr.contains("s3cret"), "{}", ended.stderr);
        assert_eq!(ended.stderr.lines().count(), 1, "{}", ended.stderr);
        assert_eq!(ended.code, Some(2));
    }
}

#[tokio::test]
async fn a_named_file_must_exist() {
    let ended = Program::new()
        .run(&["serve", "--config", "gone.toml"], "")
        .await;
    assert_eq!(ended.code, Some(2));
    assert!(
        ended.stderr.starts_with("error: gone.toml: cannot be read"),
        "{}",
        ended.stderr
    );
}

#[tokio::test]
async fn only_probe_uses_the_network_and_it_tries_each_profile() {
    let model =
        Model::start(
            |request| match request.headers["authorization"] == "Bearer sk-model-key" {
                true => says("OK"),
                false => Answer::json(401, json!({ "error": { "message": "wrong key" } })),
            },
        )
        .await;
    let telegram = FakeTelegram::start().await;
    let program = Program::with_config(
        &(model
            .config()
            .replace("}]", "}, { id = 'b', api_key = 'sk-wrong' }]")
            + &telegram.config()),
    );
    assert_eq!(program.run(&["check"], "").await.code, Some(0));
    assert!(model.calls().is_empty() && telegram.0.requests("").is_empty());

    let ended = program.run(&["check", "--probe"], "").await;
    assert_eq!(ended.code, Some(1));
    assert!(ended.stdout.starts_with("# ok      main/m@a: answers\n"));
    assert!(ended.stdout.parse::<toml::Table>().is_ok());
    assert_eq!(ended.stderr, "error: 1 of 4 probes failed: main/m@b\n");
    for line in [
        "# FAILED  main/m@b: ",
        "#         Check this profile's key",
        "# ok      telegram: @testbot",
    ] {
        assert!(
            ended.stdout.contains(line),
            "no `{line}` in {}",
            ended.stdout
        );
    }
}

#[tokio::test]
async fn a_mistake_on_the_command_line_exits_with_two() {
    for args in [
        &["chunk", "--limit", "1"][..],
        &["sevre"],
        &["init", "--config", "c.json"],
        &["--explain", "check"],
    ] {
        assert_eq!(Program::new().run(args, "text").await.code, Some(2));
    }
}

#[tokio::test]
async fn probe_tries_the_store() {
    let program = Program::new().with_file("state.db", "This is not a database. ".repeat(50));
    let ended = program.run(&["check", "--probe"], "").await;
    assert_eq!(ended.code, Some(1));
    assert!(ended.stdout.contains("# FAILED  store: "), "{ended:?}");
}

#[test]
fn a_secret_in_the_place_of_a_name_is_not_quoted() {
    const SECRET: &str = "9f3a1c77d0b24e8f9f3a1c77d0b24e8f";
    let provider = "llm.model: there is no provider `[redacted]`";
    for (name, text, message) in [
        ("c.toml", "llm.model = 'SECRET/a'", provider),
        ("c.toml", "llm.model = '9f3a/SECRET'", provider),
        ("c.toml", "llm.model = 'me:9f3a@host/v1'", provider),
        (
            "c.toml",
            "llm.sk-SECRET = ''",
            "llm.[redacted]: unknown key",
        ),
        (
            "c.toml",
            "providers.openai.api_key = '${SECRET}'",
            "api_key: the environment variable [redacted] is not set",
        ),
        (
            "c.toml",
            "providers.openai.api_key = 77777777777777777777777777",
            "line 1: invalid type: integer `[redacted]`",
        ),
        (
            "c.json",
            "{ channels: { '1:SECRET': {} } }",
            "channels.[redacted]: unknown channel",
        ),
        (
            "c.json",
            "{ 'SECRET': 1, 'SECRET': 2 }",
            "the key `[redacted]` twice",
        ),
        ("c.json", "{ '\\u001b[2J': 1 }", "\u{fffd}[2J: unknown key"),
        // Long names are still shown.
        (
            "c.toml",
            "providers.openai.api_key = '${OPENAI_API_KEY_FOR_THE_PRODUCTION_BOT_2}'",
            "OPENAI_API_KEY_FOR_THE_PRODUCTION_BOT_2 is not set",
        ),
        (
            "c.toml",
            "llm.model = 'ollama/llama3.1:8b'",
            "no provider `ollama`",
        ),
        (
            "c.toml",
            "reply.blockStreamingCoalesce = 1",
            "blockStreamingCoalesce: unknown key",
        ),
    ] {
        let folder = Program::new().with_file(name, text.replace("SECRET", SECRET));
        let loader = tower_reply::gateway::Loader::new().with_environment(|_| None);
        let error = loader.load(folder.path(name)).unwrap_err();
        assert!(error.to_string().contains(message), "{text}: {error}");
        assert!(!format!("{error} {error:?}").contains("9f3a"), "{error:?}");
    }
}
