//! `.env` and `${file:..}`.

use std::fs;

use tower_reply::gateway::{Config, Loader};

use crate::support::{Answer, Model, Program, Server};

const PROMPT: &str = "session.system_prompt = '${VALUE}'";

fn load(folder: &Program) -> Result<Config, String> {
    let loader = Loader::new().with_environment(|name| (name == "REAL").then(|| "real".into()));
    let config = loader.load(folder.path("tower-reply.toml"));
    config.map_err(|error| error.to_string())
}

fn prompt(folder: &Program) -> Result<String, String> {
    let printed: toml::Table = load(folder)?.to_toml().unwrap().parse().unwrap();
    let escaped = printed["session"]["system_prompt"].as_str().unwrap();
    Ok(escaped.replace("$${", "${"))
}

fn utf16(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{text}");
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_value_is_read_as_it_was_written() {
    for (text, value) in [
        ("VALUE=a", "a"),
        ("  export VALUE = a b  # c\n", "a b"),
        ("VALUE=pa$word$", "pa$word$"),
        ("VALUE=$2b$10$AB", "$2b$10$AB"),
        ("VALUE=\"pa$word \\${A}\" # \"c\"", "pa$word ${A}"),
        ("VALUE='C:\\d\\'", "C:\\d\\"),
        ("VALUE=\"C:\\\\d\\\\\"", "C:\\d\\"),
        ("VALUE=\"It's\"", "It's"),
        ("VALUE='{\n \"a\": 1 # b\n}' # c", "{\n \"a\": 1 # b\n}"),
        ("VALUE=a#b=c", "a#b=c"),
        ("VALUE=it's \"x\" C:\\new", "it's \"x\" C:\\new"),
        ("VALUE='pa$word ${REAL} \\$' # it's", "pa$word ${REAL} \\$"),
        ("VALUE=\"a\\n\\\"b\\$c\"", "a\n\"b$c"),
        ("VALUE=\"a\nOTHER=b\"\n", "a\nOTHER=b"),
        ("OTHER=\"open\nVALUE=\"a\"", "a"),
        ("OTHER=${UNUSED}\nVALUE=a", "a"),
        ("\u{feff}VALUE=ก\r\nOTHER=b\r\n", "ก"),
        ("# c\rVALUE=a\r", "a"),
        ("VALUE=\nVALUE=b", "b"),
    ] {
        let folder = Program::with_config(PROMPT).with_file(".env", text);
        assert_eq!(prompt(&folder).as_deref(), Ok(value), "{text}");
        assert_eq!(load(&folder).unwrap().warnings(), [""; 0], "{text}");
    }
    let folder = Program::with_config(PROMPT).with_file(".env", utf16("VALUE=ก\r\n"));
    assert_eq!(prompt(&folder).unwrap(), "ก");
}

#[test]
fn a_bad_line_is_named_and_not_quoted() {
    for (line, cause) in [
        ("VALUE=${s3cret}", "VALUE refers to a variable"),
        ("VALUE=\"s3cret${A}\"", "VALUE refers to a variable"),
        ("VALUE=$HOME/s3cret", "VALUE refers to a variable"),
        ("VALUE=$(cat s3cret)", "VALUE refers to a variable"),
        ("VALUE=\"s3cret\";", "VALUE has text after its closing"),
        ("VALUE=\"s3cret\",", "VALUE has text after its closing"),
        ("VALUE=\"s3cret\"#c", "VALUE has text after its closing"),
        ("VALUE='s3cret''s'", "VALUE has text after its closing"),
        ("VALUE=\"s3cret\\\"", "VALUE has a quote that is not closed"),
        ("VALUE='s3cret", "VALUE has a quote that is not closed"),
        ("VALUE=\"s3cret\\q\"", "VALUE has an unknown `\\` escape"),
        ("VALUE=“s3cret”", "VALUE is in curly quotes"),
        ("VALUE: s3cret", "expected `NAME=value`"),
        ("s3cret", "expected `NAME=value`"),
    ] {
        let folder = Program::with_config(PROMPT).with_file(".env", format!("A=1\n{line}\nB=2"));
        let error = load(&folder).unwrap_err();
        assert!(error.contains(&format!(".env: line 2: {cause}")), "{error}");
        assert!(!error.contains("s3cret"), "{error}");
    }
}

#[test]
fn the_environment_wins_and_a_line_without_effect_is_named() {
    let folder = Program::with_config("session.system_prompt = '${REAL} ${TWICE}'")
        .with_file(".env", "REAL=s3cret$\nTWICE=a\nTWICE=b\nTZ=UTC\ns3cret");
    assert_eq!(prompt(&folder).unwrap(), "real b");
    let warnings = load(&folder).unwrap().warnings().join("\n");
    for words in [
        "line 1: REAL has another value in the environment",
        "line 3: TWICE replaces the value on line 2",
        "line 4: TZ has no effect",
        "line 5: expected `NAME=value`",
    ] {
        assert!(warnings.contains(words), "{warnings}");
    }
    assert!(!warnings.contains("s3cret"), "{warnings}");
}

#[tokio::test]
async fn a_named_env_file_must_exist_and_replaces_the_one_beside_the_config() {
    let program = Program::with_config("session.system_prompt = '${VALUE} ${OTHER:-none}'")
        .with_file(".env", "VALUE=beside\nOTHER=beside")
        .with_file("named", "VALUE=named");
    let ended = program.run(&["check", "--env-file", "named"], "").await;
    assert!(ended.stdout.contains("\"named none\""), "{ended:?}");
    let ended = program.run(&["--env-file", "gone", "check"], "").await;
    assert_eq!(ended.code, Some(2));
    assert!(ended.stderr.starts_with("error: gone: cannot be read"));

    let folder = Program::with_config("");
    fs::create_dir(folder.path(".env")).unwrap();
    assert_eq!(load(&folder).unwrap().warnings(), [""; 0]);
}

#[tokio::test]
async fn without_a_config_it_gives_the_model_and_the_log_level() {
    let model = Model::saying("Hello.").await;
    let variables = format!(
        "OPENAI_BASE_URL={}\nRUST_LOG=tower_reply=debug",
        model.0.url
    );
    let ended = Program::new()
        .with_file(".env", variables)
        .run(&[], "hi\n")
        .await;
    assert_eq!(ended.stdout.trim(), "Hello.");
    assert!(ended.stderr.contains("DEBUG"), "{ended:?}");
}

#[tokio::test]
async fn it_gives_the_proxy_unless_the_environment_does() {
    let start = async || Server::start(|_| Answer::json(401, serde_json::json!({}))).await;
    let (in_file, in_process) = (start().await, start().await);
    let variables = format!(
        "OPENAI_BASE_URL=http://model.invalid\nHTTP_PROXY={}",
        in_file.url
    );
    let program = Program::new().with_file(".env", variables);
    program.run(&["check", "--probe"], "").await;
    let seen = in_file.requests("/chat/completions").len();
    assert!(seen > 0);
    let program = program.with_env("http_proxy", &in_process.url);
    program.run(&["check", "--probe"], "").await;
    assert_eq!(
        (in_file.requests("").len(), in_process.requests("").len()),
        (seen, seen)
    );
}

#[test]
fn a_file_is_found_beside_the_config_and_is_not_expanded_again() {
    const TEXT: &str = "สวัสดี ${REAL} ${file:p.md} $${x}\n\nCosts $5.";
    let saved = format!("{TEXT}\n").replace('\n', "\r\n");
    for bytes in [
        TEXT.into(),
        format!("\u{feff}{saved}").into(),
        utf16(&saved),
        (saved.replace('\n', "") + " ").into(),
    ] {
        let folder = Program::with_config("session.system_prompt = '<${file:p.md}>'");
        assert_eq!(
            prompt(&folder.with_file("p.md", bytes)),
            Ok(format!("<{TEXT}>"))
        );
    }
    for (written, value) in [
        ("${file:${REAL}.md}", "a b"),
        ("${file:${UNSET:-real}.md:-c}", "a b"),
        ("${file:gone.md:-c d}", "c d"),
        ("${file:-e}", "e"),
        ("$${file:real.md}", "${file:real.md}"),
    ] {
        let folder = Program::with_config(&format!("session.system_prompt = '{written}'"));
        assert_eq!(
            prompt(&folder.with_file("real.md", "a b\n")).unwrap(),
            value
        );
    }
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let many = "${file:large}".repeat(17);
    for (written, cause) in [
        ("${file:gone}", "/gone: cannot be read"),
        ("${file:blank}", "/blank: it is empty"),
        ("${file:latin}", "/latin: line 1: not valid UTF-8"),
        ("${file:huge}", "/huge: larger than the limit of 1 MiB"),
        (&many, "add up to more than 16 MiB"),
        ("${file:${UNSET}/a}", "UNSET is not set"),
        ("${file:}", "must start a variable or a file"),
        ("${file:blank", "must start a variable or a file"),
    ] {
        let folder = Program::with_config(&format!("session.system_prompt = '{written}'"))
            .with_file("blank", " \n")
            .with_file("latin", b"s3cret \xe9")
            .with_file("large", "a ".repeat(1 << 19))
            .with_file("huge", "a ".repeat(1 << 19) + "a");
        let error = load(&folder).unwrap_err();
        assert!(
            error.contains("session.system_prompt: ") && error.contains(cause),
            "{error}"
        );
        assert!(
            !error.contains("s3cret") && !error.contains('\n'),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_secret_from_a_file_is_sent_and_never_shown() {
    let model = Model::saying("OK").await;
    let config = model.config().replace("sk-model-key", "${file:key}");
    let config =
        format!("session.system_prompt = 'Wi-Fi: ${{file:key}}, ${{DOOR_PASSWORD}}'\n{config}");
    let program = Program::with_config(&config)
        .with_file("key", "s3cret-key\r\n")
        .with_file(".env", "DOOR_PASSWORD=s3cret-door");
    let ended = program.run(&["check", "--probe"], "").await;
    assert_eq!(
        model.0.requests("")[0].headers["authorization"],
        "Bearer s3cret-key"
    );
    assert!(
        ended.stdout.contains("Wi-Fi: [redacted], [redacted]"),
        "{ended:?}"
    );
    assert!(!format!("{ended:?}").contains("s3cret"), "{ended:?}");

    let misplaced =
        "llm.model = '${file:key}/a'\nsession.system_prompt = '${file:${DOOR_PASSWORD}}'";
    let error = load(&program.with_file("tower-reply.toml", misplaced)).unwrap_err();
    assert!(
        error.lines().count() == 2 && !error.contains("s3cret"),
        "{error}"
    );
}

#[tokio::test]
async fn a_path_is_shown_though_it_looks_like_a_secret() {
    let program = Program::new();
    fs::create_dir(program.path("hotel2025bangkok")).unwrap();
    let config = "session = { system_prompt = '${file:gone.md} ${file:s3cret0123456789} ${A}' }";
    let program = program
        .with_file("hotel2025bangkok/c.toml", config)
        .with_file("hotel2025bangkok/vars", "");
    let args = [
        "check",
        "-c",
        "hotel2025bangkok/c.toml",
        "--env-file",
        "hotel2025bangkok/vars",
    ];
    let said = program.run(&args, "").await.stderr;
    for words in [
        "/hotel2025bangkok/gone.md: cannot be read",
        "add it to `hotel2025bangkok/vars`",
        "in the environment or in `hotel2025bangkok/vars`",
    ] {
        assert!(said.contains(words), "{said}");
    }
    assert!(!said.contains("s3cret") && !said.contains(".env"), "{said}");
}

#[test]
fn an_ordinary_value_is_shown_and_a_doubtful_one_is_not() {
    let config = "llm.model = 'ollama/llama3'\nsession.timezone = '${file:tz}'\n\
        providers.ollama = { api = 'openai', api_key = '${OPENAI_API_KEY}' }";
    let folder = Program::with_config(config)
        .with_file(".env", "OPENAI_API_KEY=ollama")
        .with_file("tz", "Asia/Bangkok\n");
    let printed = load(&folder).unwrap().to_toml().unwrap();
    for line in [
        "\"ollama/llama3\"",
        "\"Asia/Bangkok\"",
        "api_key = \"[redacted]\"",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    for (written, name, text, shown) in [
        ("${DOOR_KEY}", ".env", "DOOR_KEY=orchid", "[redacted]"),
        ("Say ${file:a}", "a", "orchid", "Say [redacted]"),
        ("${file:password}", "password", "orchid", "[redacted]"),
        ("${file:a}", "a", "hunter22", "[redacted]"),
        (
            "${file:a}",
            "a",
            "correct-horse-battery-staple-again",
            "[redacted]",
        ),
    ] {
        let folder = Program::with_config(&format!("session.system_prompt = '{written}'"));
        assert_eq!(prompt(&folder.with_file(name, text)).unwrap(), shown);
    }
}
