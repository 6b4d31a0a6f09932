use std::{process::Stdio, time::Duration};

use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::{Answer, Model, Program, Server, says};

#[tokio::test]
async fn without_a_model_it_echoes_and_says_so() {
    let ended = Program::new().run(&[], "hello\r\n\nสวัสดี").await;
    assert_eq!(
        (ended.code, ended.stdout.as_str()),
        (Some(0), "hello\n\nสวัสดี\n\n")
    );
    for words in ["built-in echo", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"] {
        assert!(ended.stderr.contains(words), "{}", ended.stderr);
    }
}

#[tokio::test]
async fn the_openai_variables_connect_a_model() {
    let model = Model::saying("Hi \u{1b}[2Jthere").await;
    let program = Program::new()
        .with_env("OPENAI_API_KEY", "sk-env\n")
        .with_env("OPENAI_BASE_URL", &format!("{}/v1/", model.0.url));
    assert_eq!(
        program.run(&["chat"], "hello\n").await.stdout,
        "Hi \u{fffd}[2Jthere\n\n"
    );
    program
        .with_env("OPENAI_MODEL", "named")
        .run(&["chat"], "hello\n")
        .await;

    let calls = model.0.requests("/v1/chat/completions");
    assert_eq!(calls[0].headers["authorization"], "Bearer sk-env");
    assert_eq!(
        [&calls[0].json()["model"], &calls[1].json()["model"]],
        [tower_reply::llm::OpenAi::DEFAULT_MODEL, "named"]
    );
}

#[tokio::test]
async fn the_anthropic_variables_connect_a_model() {
    let events = [
        json!({ "type": "message_start", "message": { "usage": { "input_tokens": 3 } } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "Hello" } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 1 } }),
        json!({ "type": "message_stop" }),
    ];
    let stream: String = events
        .iter()
        .map(|event| {
            format!(
                "event: {}\ndata: {event}\n\n",
                event["type"].as_str().unwrap()
            )
        })
        .collect();
    let server = Server::start(move |_| {
        Answer::new(([("content-type", "text/event-stream")], stream.clone()))
    })
    .await;
    let program = Program::new()
        .with_env("ANTHROPIC_API_KEY", "sk-ant")
        .with_env("ANTHROPIC_BASE_URL", &server.url);

    assert_eq!(program.run(&[], "hi\n").await.stdout, "Hello\n\n");
    assert_eq!(
        server.requests("/v1/messages")[0].headers["x-api-key"],
        "sk-ant"
    );
}

#[tokio::test]
async fn a_failed_turn_gets_a_neutral_line_and_the_next_line_is_answered() {
    let mut answers = [
        Answer::json(400, json!({ "error": { "message": "bad request" } })),
        says("fine"),
    ]
    .into_iter();
    let model = Model::start(move |_| answers.next().unwrap()).await;
    let ended = Program::with_config(&model.config())
        .run(&[], "one\ntwo\n")
        .await;
    assert_eq!(
        ended.stdout,
        "Sorry, I couldn't answer that. Please try again.\n\nfine\n\n"
    );
    assert!(ended.stderr.contains("bad request"), "{}", ended.stderr);
    assert_eq!(ended.code, Some(1));
}

#[tokio::test]
async fn the_variable_for_the_longest_wait_is_obeyed() {
    for (name, value, waits) in [
        ("TOWER_REPLY_RETRY_MAX_WAIT_SECONDS", "0.5", false),
        ("OPENCLAW_SDK_RETRY_MAX_WAIT_SECONDS", "0.5", false),
        ("TOWER_REPLY_RETRY_MAX_WAIT_SECONDS", "Off", true),
    ] {
        let busy = Answer::new((
            http::StatusCode::TOO_MANY_REQUESTS,
            [("retry-after", "1")],
            "{}",
        ));
        let mut answers = [busy, says("at last")].into_iter();
        let model = Model::start(move |_| answers.next().unwrap()).await;
        // The variable overrides the file.
        let config = model.config().replace(
            "[llm]",
            &format!("[llm]\nmax_wait_ms = {}", if waits { 100 } else { 5_000 }),
        );
        let ended = Program::with_config(&config)
            .with_env(name, value)
            .run(&[], "hi\n")
            .await;

        assert_eq!(
            ended.stdout.contains("at last"),
            waits,
            "{name}={value}: {ended:?}"
        );
        let calls = model.0.requests("");
        assert!(if waits {
            calls[1].at - calls[0].at >= Duration::from_secs(1)
        } else {
            calls.len() == 1
        });
    }
}

#[tokio::test]
async fn a_fallback_answers_when_every_key_of_the_model_fails() {
    let main =
        Model::start(|_| Answer::json(401, json!({ "error": { "code": "invalid_api_key" } })))
            .await;
    let backup = Model::saying("from the backup").await;
    let config = main
        .config()
        .replace("[llm]", "[llm]\nfallbacks = ['backup/small']")
        + &format!(
            "[providers.backup]\napi = 'openai'\nbase_url = '{}'\n",
            backup.0.url
        );
    let ended = Program::with_config(&config)
        .with_env("OPENAI_API_KEY", "sk-not-for-the-backup")
        .run(&[], "one\ntwo\n/status\n")
        .await;

    assert!(
        ended
            .stdout
            .starts_with("from the backup\n\nfrom the backup\n\n"),
        "{ended:?}"
    );
    assert!(
        ended
            .stdout
            .contains("Model: main/m\nFallback: backup/small\n"),
        "{ended:?}"
    );
    assert!(
        ended.stdout.contains("Cooling: main@a (auth, "),
        "{ended:?}"
    );
    assert_eq!(main.calls().len(), 1);
    assert!(
        !backup.0.requests("")[0]
            .headers
            .contains_key("authorization")
    );
}

#[tokio::test]
async fn input_that_is_not_utf8_is_named() {
    let ended = Program::new().run(&[], b"fine\n\xff\n").await;
    assert_eq!((ended.code, ended.stdout.as_str()), (Some(1), "fine\n\n"));
    assert!(
        ended.stderr.contains("line 2") && ended.stderr.contains("UTF-8"),
        "{}",
        ended.stderr
    );
}

#[tokio::test]
async fn a_closed_pipe_is_quiet() {
    let program = Program::new();
    let mut child = program
        .command(&[])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    child
        .stdin
        .take()
        .unwrap()
        .write_all(b"one\ntwo\n")
        .await
        .unwrap();
    let output = child.wait_with_output().await.unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && !stderr.to_lowercase().contains("error"),
        "{stderr}"
    );
}

#[tokio::test]
async fn a_closed_standard_error_stops_nothing() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let program = Program::new()
        .with_env("RUST_LOG", "debug")
        .with_file("input", "hi\n");
    let child = (program.command(&[]).stderr(writer).stdout(Stdio::piped()))
        .stdin(std::fs::File::open(program.path("input")).unwrap())
        .spawn();
    let output = child.unwrap().wait_with_output().await.unwrap();
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(0), &b"hi\n\n"[..])
    );
}

#[tokio::test]
async fn explain_shows_each_layers_part_without_text_or_secrets() {
    for args in [&["--explain"][..], &["chat", "--explain"]] {
        let busy = Answer::json(
            503,
            json!({ "error": { "message": "sk-model-key \u{1b}[2J" } }),
        );
        let mut answers = [busy, says("Private answer")].into_iter();
        let model = Model::start(move |_| answers.next().unwrap()).await;
        let program = Program::with_config(&model.config());
        let ended = program
            .run(args, "/think low Private question\n/status\n")
            .await;

        assert!(ended.stdout.starts_with("Private answer\n\n"), "{ended:?}");
        let mut layers = (ended.stderr.lines()).filter_map(|line| line.split_whitespace().next());
        for layer in [
            "Access",
            "Dedupe",
            "Directive",
            "Queue",
            "Session",
            "Failover",
            "Retry",
            "Chunk",
            "Deliver",
            "Debounce",
            "Command",
        ] {
            assert!(
                layers.any(|seen| seen == layer),
                "{layer}: {}",
                ended.stderr
            );
        }
        for hidden in ["Private", "sk-model-key", "\u{1b}"] {
            assert!(!ended.stderr.contains(hidden), "{}", ended.stderr);
        }
    }
}

#[tokio::test]
async fn a_chat_and_a_probe_keep_the_oauth_token_that_they_rotate() {
    let mut issued = 0;
    let tokens = Server::start(move |_| {
        issued += 1;
        let grant = json!({ "access_token": format!("access-{issued}"), "refresh_token": format!("refresh-{issued}"), "expires_in": 3600 });
        Answer::json(200, grant)
    })
    .await;
    let model = Model::saying("OK").await;
    let oauth = format!(
        "oauth = {{ token_url = '{}', client_id = 'c', refresh_token = 'refresh-0' }}",
        tokens.url
    );
    let config = model.config().replace("api_key = 'sk-model-key'", &oauth);
    let (chat, probe) = (&["chat"][..], &["check", "--probe"][..]);
    for (round, commands) in [(1, [chat, probe]), (2, [probe, chat])] {
        let program = Program::with_config(&config);
        for command in [&["check"][..], &["status"]] {
            assert_eq!(program.run(command, "").await.code, Some(0));
        }
        assert!(!program.path("state.db").exists());
        for command in commands {
            let ended = program.run(command, "hi\n").await;
            assert_eq!(ended.code, Some(0), "{ended:?}");
        }
        assert_eq!(tokens.requests("").len(), round);
    }
}
