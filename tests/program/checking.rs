//! All that one `check` finds: every mistake, and what parses and cannot work.

use tower_reply::gateway::Loader;

use crate::support::Program;

/// The key of each error.
async fn mistakes(config: &str) -> Vec<String> {
    let ended = Program::with_config(config).run(&["check"], "").await;
    assert_eq!((ended.code, &*ended.stdout), (Some(2), ""), "{ended:?}");
    let key = |line: &str| {
        let line = line.strip_prefix("error: ").expect(line);
        let line = line.trim_start_matches("tower-reply.toml: ");
        line.split(": ").next().unwrap().to_owned()
    };
    let errors = ended
        .stderr
        .lines()
        .filter(|it| !it.starts_with("warning: "));
    let mut keys: Vec<_> = errors.map(key).collect();
    keys.sort();
    keys
}

#[tokio::test]
async fn every_mistake_is_reported_at_once() {
    let config = r#"
        sever.listen = "nowhere"
        store = { url = "postgres://db", lease_ms = "soon" }
        llm = { model = "mian/m", fallbacks = ["a", "main/m", "b"], retry.jitter = 7 }
        providers.main = { api = "openai", api_key = "${KEY_A}", max_concurrency = 0 }
        providers.other = { api = "antropic", api_key = "k" }
        inbound = { debounceMs = -1, colour = "red" }
        session = { timezone = "Mars/Base", system_prompt = "${file:gone.md} ${NAME}" }
        commands.disabled = ["nope"]
        reply.streaming = "fast"
        channels.line = { owners = ["", "U1", "a,b"] }
        channels.telgram = { bot_token = "no good", mentions = "maybe" }
        channels.slack = [{ name = "a" }, { name = "b", bot_token = "x", app_token = [] }]
    "#;
    let expected = [
        "channels.line.access_token",
        "channels.line.channel_secret",
        "channels.line.owners[0]",
        "channels.line.owners[2]",
        "channels.slack[0].bot_token",
        "channels.slack[0].signing_secret",
        "channels.slack[1].app_token",
        "channels.telegram.bot_token",
        "channels.telegram.mentions",
        "channels.telgram",
        "commands.disabled[0]",
        "inbound.colour",
        "inbound.debounceMs",
        "llm.fallbacks[0]",
        "llm.fallbacks[2]",
        "llm.model",
        "llm.retry.jitter",
        "providers.main.api_key",
        "providers.main.max_concurrency",
        "providers.other.api",
        "reply.streaming",
        "server.listen",
        "session.system_prompt",
        "session.system_prompt",
        "session.timezone",
        "sever",
        "store.lease_ms",
        "store.url",
    ];
    assert_eq!(mistakes(config).await, expected);
}

#[tokio::test]
async fn one_mistake_is_one_line_and_hides_no_other() {
    const MODEL: &str = "llm.model = 'a/m'\nproviders.a = { api = 'openai', api_key = 'k' }\n";
    let sms = "channels.sms = { account_sid = '${SID}', auth_token = 'a', public_url = 'https://a.example/a' }";
    for (config, key) in [
        ("llm.model = 'openai/m'", "providers.openai.profiles"),
        ("llm.model = '${MODEL}'", "llm.model"),
        ("llm.fallbacks = '${MODEL}'", "llm.fallbacks"),
        ("inbound.debounce_ms = '${WAIT}'", "inbound.debounce_ms"),
        ("inbound = 5", "inbound"),
        (&MODEL.replace("providers", "provders"), "provders"),
        (&MODEL.replace("api_key", "key"), "providers.a.key"),
        (&MODEL.replace("'k'", "'$A_B'"), "providers.a.api_key"),
        (&MODEL.replace("'openai'", "1"), "providers.a.api"),
        (&format!("{MODEL}providers.a2 = 1"), "providers.a2"),
        (
            "providers.a = { api = 'agent', base_url = '${URL}' }",
            "providers.a.base_url",
        ),
        (
            "providers.openai.profiles = [{ api_key = [] }]",
            "providers.openai.profiles[0].api_key",
        ),
        (
            "channels.telegram.bot_tokn = '1:x'",
            "channels.telegram.bot_tokn",
        ),
        (
            "channels.telegram.bot_token = []",
            "channels.telegram.bot_token",
        ),
        ("channels.discord.token = 'a'", "channels.discord.token"),
        (
            "channels.slack = { bot_token = 'a', app_token = [] }",
            "channels.slack.app_token",
        ),
        ("providers.a.api = 'opnai'", "providers.a.api"),
        (
            "llm = { model = 'gpt-5', preferred_profile = 'default' }",
            "llm.model",
        ),
        (
            "store = { min_delay_ms = 99999999, max_delay_ms = 'x' }",
            "store.max_delay_ms",
        ),
        (
            "store.max_per_chat = 'x'\nstore.max_per_sender = 999999",
            "store.max_per_chat",
        ),
        (sms, "channels.sms.account_sid"),
        (
            "llm.retry = { min_delay_ms = 60000, max_delay_ms = 'x' }",
            "llm.retry.max_delay_ms",
        ),
        (
            "reply.typing = 5\nchannels.telegram.bot_token = '1:x'",
            "reply.typing",
        ),
    ] {
        // This one is found last.
        let last = "channels.whatsapp = { access_token = 'a', app_secret = 'a', verify_token = 'a', phone_number_id = '+1' }";
        let mut expected = [key, "channels.whatsapp.phone_number_id"];
        expected.sort();
        assert_eq!(
            mistakes(&format!("{config}\n{last}")).await,
            expected,
            "{config}"
        );
    }
}

#[tokio::test]
async fn a_mistake_hides_no_other_in_its_table() {
    let provider = "providers.a = { api = 'opnai', base_url = 'nowhere' }";
    assert_eq!(
        mistakes(provider).await,
        ["providers.a.api", "providers.a.base_url"]
    );
    assert_eq!(
        mistakes("[channels.slack]").await,
        ["channels.slack.bot_token", "channels.slack.signing_secret"]
    );
}

#[tokio::test]
async fn a_suggestion_is_something_that_can_be_written() {
    for (config, words) in [
        (
            "llm = { model = 'gpt-5', fallbacks = ['opnai/gpt-5-mini'] }",
            "did you mean `openai`?",
        ),
        (
            "llm = { model = 'gpt-5', fallbacks = ['x/m'] }",
            "expected one of: openai, anthropic",
        ),
        (
            "llm = { model = 'gpt-5', aliases.a = 'standin/m' }",
            "expected one of: openai, anthropic",
        ),
        ("channels.discord.token = 'a'", "did you mean `bot_token`?"),
        ("channels.slack.token = 'a'", "did you mean `bot_token`?"),
        (
            "channels.line.secret = 'a'",
            "did you mean `channel_secret`?",
        ),
    ] {
        let said = Program::with_config(config)
            .run(&["check"], "")
            .await
            .stderr;
        assert!(said.contains(words) && !said.contains("stand-in"), "{said}");
    }
}

#[test]
fn a_mistake_hides_no_warning_and_causes_none() {
    let config = "llm.model = '${MODEL}'
        channels.line = { access_token = '${A}', channel_secret = 'a', owners = '${OWNER}' }
        channels.discord = { bot_token = 'a', owners = [[]] }
        channels.telegram = { bot_token = '${B}', owners = ['', '@alice'] }";
    let error = Loader::new()
        .with_environment(|_| None)
        .parse_toml(config)
        .unwrap_err();
    assert!(
        matches!(error.warnings(), [one] if one.starts_with("channels.telegram.owners[1]: ")),
        "{:?}",
        error.warnings()
    );
}

#[tokio::test]
async fn a_file_of_nothing_but_mistakes_is_cut_short() {
    let config: String = (0..999).map(|n| format!("key{n} = 1\n")).collect();
    let keys = mistakes(&config).await;
    assert_eq!(
        (keys.len(), &*keys[50]),
        (51, "only the first 50 mistakes are shown")
    );
}

fn warnings(config: &str) -> Vec<String> {
    let loader = Loader::new().with_environment(|name| match name {
        "TWILIO_PUBLIC_URL" => Some("https://bot.example/webhooks/sms".into()),
        "TELEGRAM_BOT_TOKEN" => Some("1:x".into()),
        _ if name.contains("WAIT") || name.contains("BASE_URL") => None,
        _ => Some("1".into()),
    });
    loader.parse_toml(config).unwrap().warnings()
}

#[test]
fn an_id_of_the_wrong_shape_is_a_warning() {
    let line = "U4af4980629d1b0c3a1f2e3d4c5b6a798";
    let (group, capitals) = (line.replace('U', "C"), line.to_uppercase());
    for (channel, good, bad) in [
        (
            "telegram",
            &["123456789", " 7 "][..],
            &["-100123", "+66812345678"][..],
        ),
        (
            "discord",
            &["80351110224678912"],
            &["alice#1234", "<@80351110224678912>", "1234"],
        ),
        (
            "slack",
            &["U012AB3CDE", "W012AB3CDE"],
            &["C012AB3CDE", "Ursula", "a@b.example"],
        ),
        ("line", &[line], &[&group, &capitals, "1234567890"]),
        (
            "whatsapp",
            &["+66812345678", "US.1349"],
            &["0812345678", "+66 81 234 5678"],
        ),
        (
            "sms",
            &["+15551234567", "12345", "whatsapp:+1555"],
            &["(555) 123-4567", "tel:+1555"],
        ),
    ] {
        let config = |key, id| format!("channels.{channel}.{key} = ['{id}']");
        for id in good.iter().chain(&["*"]) {
            assert_eq!(
                warnings(&config("allow_from", id)),
                [""; 0],
                "{channel} {id}"
            );
        }
        for id in bad.iter().chain(&["@alice", "alice"]) {
            for key in ["owners", "allow_from"] {
                let found = warnings(&config(key, id));
                let start = format!("channels.{channel}.{key}[0]: ");
                assert!(
                    matches!(&found[..], [one] if one.starts_with(&start)),
                    "{id}: {found:?}"
                );
            }
        }
    }
}

#[test]
fn other_settings_that_cannot_work_are_warnings() {
    let open = |channel, keys: &str| format!("channels.{channel} = {{ allow_from = '*', {keys} }}");
    let hook = |url| {
        open(
            "telegram",
            &format!("webhook_secret = 's', webhook_url = '{url}'"),
        )
    };
    let swapped = format!(
        "access_token = '{}', channel_secret = '{}'",
        "a".repeat(32),
        "b".repeat(172)
    );
    let expiring = |year| {
        format!(
            "providers.openai.profiles = [{{ token = 't', expires_at = '{year}-01-01T00:00:00Z' }}]"
        )
    };
    for (config, start) in [
        (
            "[channels.line]".into(),
            "channels.line: `owners` and `allow_from` are empty",
        ),
        (
            "session.system_prompt = 'prompt.md'".into(),
            "session.system_prompt: this is a file's name",
        ),
        (
            expiring(2020),
            "providers.openai.profiles[0].expires_at: this time has passed",
        ),
        (
            hook("http://bot.example/a"),
            "channels.telegram.webhook_url: Telegram posts only",
        ),
        (
            hook("bot.example/a"),
            "channels.telegram.webhook_url: Telegram posts only",
        ),
        (
            hook("https://bot.example"),
            "channels.telegram.webhook_url: it has no path",
        ),
        (
            open("sms", "public_url = 'http://localhost/a'"),
            "channels.sms.public_url: Twilio cannot",
        ),
        (
            open("sms", "public_url = 'https://a.example'"),
            "channels.sms.public_url: it has no path",
        ),
        (
            open("slack", "bot_token = 'xapp-1'"),
            "channels.slack.bot_token: this is another kind",
        ),
        (
            open("slack", "app_token = 'xoxb-1'"),
            "channels.slack.app_token: this is another kind",
        ),
        (
            open("telegram", "bot_token = 'abc'"),
            "channels.telegram.bot_token: Telegram's token is",
        ),
        (
            open("telegram", "bot_token = 'bot1:x'"),
            "channels.telegram.bot_token: Telegram's token is",
        ),
        (
            open("line", &swapped),
            "channels.line.channel_secret: it seems to be swapped",
        ),
    ] {
        let found = warnings(&config);
        assert!(
            matches!(&found[..], [one] if one.starts_with(start)),
            "{config}: {found:?}"
        );
    }
    for config in [
        hook("https://bot.example/a"),
        hook("http://127.0.0.1:8080/webhooks/telegram"),
        expiring(2999),
        "session.system_prompt = 'Answer from faq.md'".into(),
    ] {
        assert_eq!(warnings(&config), [""; 0], "{config}");
    }
}

#[tokio::test]
async fn a_warning_leaves_the_output_toml_and_the_status_zero() {
    let config = "channels.telegram = { bot_token = '1:x', owners = ['@alice'] }";
    let program = Program::with_config(config).with_env("OPENAI_API_KEY", "k");
    let ended = program.run(&["check"], "").await;
    assert!(ended.code == Some(0) && ended.stdout.parse::<toml::Table>().is_ok());
    assert!(
        ended
            .stderr
            .starts_with("warning: channels.telegram.owners[0]: Telegram's id is a number")
    );
    assert!(
        ended
            .stderr
            .ends_with("\nThe config is valid, with 1 warning.\n"),
        "{ended:?}"
    );
}
