//! Configs that could be misread in silence, or quoted with a secret in them.

use tower_reply::gateway::{Gateway, Loader};

use crate::support::Program;

const TELEGRAM: &str = "[channels.telegram]\nbot_token = '1:x'\n";
const SMS: &str = "[channels.sms]\naccount_sid = 'AC00000000000000000000000000000000'\n\
                   auth_token = 'a'\npublic_url = 'https://bot.example/sms'\n";

/// What `check` would print, or its error.
fn check(name: &str, text: &str, variables: &'static [(&str, &str)]) -> Result<String, String> {
    let folder = Program::new().with_file(name, text);
    let lookup = |name: &str| Some(variables.iter().find(|(set, _)| *set == name)?.1.to_owned());
    let config = Loader::new()
        .with_environment(lookup)
        .load(folder.path(name));
    let printed = config.and_then(|config| {
        Gateway::builder(config.clone())
            .with_http(axum::Router::<()>::new())
            .build()?;
        config.to_toml()
    });
    printed.map_err(|error| error.to_string())
}

fn refuses(name: &str, text: &str, message: &str) {
    let error = check(name, text, &[]).expect_err(message);
    assert!(error.contains(&format!("{name}: {message}")), "{error}");
    assert!(!error.contains("s3cret"), "{error}");
}

fn resolved(text: &str, variables: &'static [(&str, &str)]) -> toml::Table {
    check("c.toml", text, variables).unwrap().parse().unwrap()
}

#[test]
fn a_secret_under_the_wrong_key_is_not_quoted() {
    for (key, message) in [
        ("llm.model", ": the value is not of the form"),
        ("llm.fallbacks", "[0]: the value is not of the form"),
        ("llm.preferred_profile", ": no profile has this id"),
        ("session.think", ": unknown value; expected one of: off"),
        ("session.timezone", ": unknown time zone"),
        ("commands.disabled", "[0]: unknown command"),
        ("server.listen", ": expected a host and a port"),
        (
            "reply.human_delay",
            ": expected a table; its keys are: mode",
        ),
    ] {
        refuses(
            "c.toml",
            &format!("{key} = 's3cret'"),
            &format!("{key}{message}"),
        );
    }
}

#[test]
fn a_setting_that_cannot_work_is_refused_even_where_it_is_not_in_use() {
    for (text, message) in [
        (
            "channels.line.channelAccessToken = 'a'",
            "channels.line.channelAccessToken: unknown key; did you mean `access_token`?",
        ),
        (
            "llm.xyz = 1",
            "llm.xyz: unknown key; expected one of: model, fallbacks, aliases, max_wait_ms, preferred_profile, retry, sticky_sessions",
        ),
        ("server.listen = 8080", "server.listen: expected a host"),
        ("server.listen = '127.0.0.1:99999'", "server.listen: "),
        ("llm.retry.jitter = 7", "llm.retry.jitter: out of range"),
        ("store.max_tries = 0", "store.max_tries: out of range"),
        ("queue.max_turns = 0", "queue.max_turns: out of range"),
        (
            "queue = { max_depth = 1, maxDepth = 2 }",
            "queue.max_depth: this key is given twice",
        ),
        (
            "providers.openai.api_key = '$OPENAI_API_KEY'",
            "providers.openai.api_key: a variable needs braces",
        ),
        (
            "providers.openai.api_key = '[redacted]'",
            "providers.openai.api_key: this is what `check` prints",
        ),
        (
            "providers.openai.api_key = \"s3cret\\nb\"",
            "providers.openai.api_key: holds a line break",
        ),
        (
            "providers.openai.models.gpt-4.1.max_tokens = 5",
            "providers.openai.models.gpt-4.1: unknown key; a name with a dot",
        ),
    ] {
        refuses("c.toml", text, message);
    }
    for (line, message) in [
        (
            "rate_limit = false\nrates.overall.every_ms = -1",
            "rates.overall.every_ms: out of range",
        ),
        ("allow_from = '1, 2'", "allow_from[0]: holds a comma"),
        (
            "retry.min_delay_ms = 60000",
            "retry.min_delay_ms: must not be above",
        ),
    ] {
        refuses(
            "c.toml",
            &format!("{TELEGRAM}{line}"),
            &format!("channels.telegram.{message}"),
        );
    }
    let unquoted = format!("{SMS}owners = [+15551234567]");
    refuses(
        "c.toml",
        &unquoted,
        "channels.sms.owners[0]: write a number in quotes",
    );
}

#[test]
fn a_syntax_error_points_out_characters_that_look_right() {
    for (name, text, hint) in [
        ("c.toml", "[store]\nurl\u{a0}= 's3cret'", "no-break"),
        ("c.toml", "[store]\nurl = “s3cret”", "curly quotes"),
        ("c.toml", "\n```toml\n[store]\n```", "Markdown fence"),
        (
            "c.json5",
            "{ store: {\nurl: \u{200b}'s3cret' } }",
            "zero-width",
        ),
    ] {
        refuses(name, text, "line 2: ");
        assert!(check(name, text, &[]).unwrap_err().contains(hint));
    }
}

#[test]
fn a_file_that_is_not_text_in_a_known_encoding_says_so() {
    let unmarked: Vec<u8> = "[store]"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (bytes, message) in [
        (&b"[store]\n# caf\xe9"[..], "line 2: not valid UTF-8 text"),
        (&unmarked, "line 1: not valid UTF-8 text"),
        (b"\xff\xfe#\0\n\0\0\xd8", "line 2: not valid UTF-16LE text"),
    ] {
        let folder = Program::new().with_file("c.toml", bytes);
        let error = Loader::new().load(folder.path("c.toml")).unwrap_err();
        let expected = format!("c.toml: {message}; save the file as UTF-8");
        assert!(error.to_string().ends_with(&expected), "{error}");
    }
}

#[test]
fn json5_loses_nothing_in_silence() {
    for (text, message) in [
        (
            "{ queue: {\nmode: 'followup',\nmode: 's3cret' } }",
            "line 1: the table that starts here has the key `mode` twice",
        ),
        (
            "{ inbound: { debounceMs: Infinity } }",
            "inbound.debounceMs: expected a whole number",
        ),
        ("{\na: 's3cret\n}", "line 2: "),
        (&"[".repeat(200_000), "line 1: nested more than 64 deep"),
    ] {
        refuses("c.json5", text, message);
    }
}

#[test]
fn check_prints_what_toml_cannot_hold_and_hides_a_secret_in_a_body() {
    let text =
        "{ session: { idleExpiryMs: 18446744073709551615 }, providers: { openai: { apiKey: 'k',
        defaults: { body: { seed: null, top_k: 4, extra: { apiKey: 's3cret' } } } } } }";
    let printed = check("c.json5", text, &[]).unwrap();
    assert!(printed.contains("top_k = 4") && printed.contains("18446744073709551615"));
    assert!(!printed.contains("s3cret"), "{printed}");
}

#[test]
fn an_openclaw_retry_block_loads_as_it_is() {
    let block = "{ channels: { telegram: { retry: { attempts: 3, minDelayMs: 400, maxDelayMs: 30000, jitter: 0.1 } } } }";
    let printed = check("c.json5", block, &[("TELEGRAM_BOT_TOKEN", "1:x")]).unwrap();
    assert!(printed.contains("min_delay_ms = 400"), "{printed}");
    let message = "channels.telegram.bot_token: this key is required, or else TELEGRAM_BOT_TOKEN";
    refuses("c.json5", block, message);
}

#[test]
fn the_environment_gives_a_credential_only_to_a_platforms_one_account() {
    const SET: &[(&str, &str)] = &[
        ("TELEGRAM_BOT_TOKEN", "1:x"),
        ("SLACK_BOT_TOKEN", "xoxb-1"),
        ("SLACK_APP_TOKEN", "xapp-1"),
    ];
    let error = check(
        "c.toml",
        "channels.telegram = [{ name = 'a' }, { name = 'b' }]",
        SET,
    );
    assert!(
        error
            .unwrap_err()
            .ends_with("bot_token: this key is required")
    );
    let uses_socket = |text| {
        resolved(text, SET)["channels"]["slack"][0]
            .get("app_token")
            .is_some()
    };
    assert!(uses_socket("[channels.slack]"));
    assert!(!uses_socket("channels.slack.signingSecret = 's'"));
}

#[test]
fn a_key_from_the_environment_goes_to_the_server_from_the_environment() {
    let text = "llm.model = 'a/m'\nproviders.a.api = 'openai'\n\
                providers.b = { api = 'openai', base_url = 'http://127.0.0.1:2' }";
    const SET: &[(&str, &str)] = &[
        ("OPENAI_API_KEY", "k"),
        ("OPENAI_BASE_URL", "http://127.0.0.1:1"),
    ];
    let url = &resolved(text, SET)["providers"]["a"]["base_url"];
    assert_eq!(url.as_str(), Some("http://127.0.0.1:1"));
    let error = check("c.toml", "", &[("OPENAI_BASE_URL", "nowhere")]).unwrap_err();
    assert!(error.contains("OPENAI_BASE_URL"), "{error}");
}

#[test]
fn a_channel_overrides_single_keys_and_single_notices() {
    let text = format!(
        "[reply]\nmaxChars = 900\ntyping = false\nnotices.cut_short = 'Cut.'\n\
         {TELEGRAM}max_chars = 950\nnotices.failed = 'Failed.'"
    );
    let channel = &resolved(&text, &[])["channels"]["telegram"][0];
    assert_eq!(channel["max_chars"].as_integer(), Some(950));
    assert_eq!(channel["typing"].as_bool(), Some(false));
    assert_eq!(channel["notices"]["cut_short"].as_str(), Some("Cut."));
    assert_eq!(channel["notices"]["failed"].as_str(), Some("Failed."));
}

#[test]
fn a_table_that_is_pasted_twice_is_to_be_merged() {
    let loaded = Loader::new().parse_toml("[session]\n[store]\n[session]\n");
    let error = loaded.unwrap_err().to_string();
    assert!(
        error.contains("line 3: duplicate key") && error.contains("merge"),
        "{error}"
    );
}
