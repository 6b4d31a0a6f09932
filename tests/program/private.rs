//! Keys, conversations and figures reach only those for whom the operator meant them.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{Answer, FakeTelegram, Model, Program, Server, says, update};

#[tokio::test]
async fn a_key_from_the_environment_goes_only_to_the_environments_server() {
    for (api, key, url_variable) in [
        ("openai", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("responses", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
        ("agent", "AGENT_API_KEY", "AGENT_BASE_URL"),
    ] {
        let server = Server::start(|_| Answer::json(400, json!({}))).await;
        let (url, other) = (format!("{}/v1", server.url), format!("{}/b", server.url));
        for (own_url, environments_url, gets_key) in [
            (Some(&url), None, false),
            (Some(&url), Some(&other), false),
            (Some(&url), Some(&url), true),
            (None, Some(&url), true),
        ] {
            let own_url = own_url.map_or(String::new(), |url| format!("base_url = '{url}'"));
            let config = format!("[providers.local]\napi = '{api}'\n{own_url}");
            let mut program = Program::with_config(&config).with_env(key, "sk-from-env");
            if let Some(url) = environments_url {
                program = program.with_env(url_variable, url);
            }
            let before = server.requests("").len();
            program.run(&[], "hi\n").await;
            let headers = &server.requests("")[before].headers;
            let mut values = headers.values().map(|value| value.to_str().unwrap());
            let has_key = values.any(|value| value.contains("sk-from-env"));
            assert_eq!(has_key, gets_key, "{key} {config} {environments_url:?}");
        }
    }
}

/// `check` makes no request without `--probe`.
#[tokio::test]
async fn a_provider_that_spells_out_the_vendors_url_keeps_the_key() {
    let config = "providers.openai.base_url = 'https://api.openai.com/v1/'";
    let program = Program::with_config(config).with_env("OPENAI_API_KEY", "sk-from-env");
    let ended = program.run(&["check"], "").await;
    assert!(ended.stdout.contains("api_key = "), "{ended:?}");
}

#[tokio::test]
async fn a_chosen_model_that_fails_hands_the_chat_only_to_listed_fallbacks() {
    for fallbacks in ["[]", "['main/m']"] {
        let vendor = Model::saying("From the vendor.").await;
        let mut calls = 0;
        let local = Model::start(move |_| {
            calls += 1;
            match calls {
                1 => says("Noted."),
                _ => Answer::json(503, json!({})),
            }
        })
        .await;
        let llm = format!("[llm]\nfallbacks = {fallbacks}\nretry.attempts = 1\n");
        let config = format!(
            "{}[providers.local]\napi = 'openai'\nbase_url = '{}'\nmodels.llama = {{}}\n",
            vendor.config().replace("[llm]\n", &llm),
            local.0.url
        );
        let input = "/model local/llama\nmy diagnosis\nand now?\n/compact\n";
        let ended = Program::with_config(&config).run(&[], input).await;
        assert!(local.calls().len() >= 2, "{ended:?}");
        assert_eq!(vendor.calls().is_empty(), fallbacks == "[]", "{ended:?}");
    }
}

#[tokio::test]
async fn a_model_on_loopback_is_not_reached_through_the_proxy() {
    let proxy = Server::start(|_| says("From the proxy.")).await;
    let model = Model::saying("Direct.").await;
    for variable in ["HTTP_PROXY", "all_proxy"] {
        for host in ["127.0.0.1", "localhost"] {
            let config = model.config().replace("127.0.0.1", host);
            let program = Program::with_config(&config).with_env(variable, &proxy.url);
            let ended = program.run(&[], "hi\n").await;
            assert_eq!(ended.stdout.trim(), "Direct.", "{ended:?}");
        }
    }
    assert!(proxy.requests("").is_empty());
}

#[tokio::test]
async fn a_message_that_a_provider_quotes_is_in_no_log_and_no_status() {
    let model = Model::start(|request| {
        let text = Model::messages(&request.json()).pop().unwrap();
        let message = format!("Invalid content: {text:?}");
        Answer::json(400, json!({ "error": { "message": message } }))
    })
    .await;
    let telegram = FakeTelegram::start().await;
    let config = model.config() + &telegram.config();
    let program = Program::with_config(&config).with_env("RUST_LOG", "trace");
    let mut gateway = program.serve(&config).await;
    let text = "Zebra card 4111 1111 1111 1881";
    gateway.telegram(&update(1, 7, 7, text)).await;
    telegram.wait_for_texts(1).await;
    gateway.stop().await;

    let status = program.run(&["status"], "").await.stdout;
    let json = program.run(&["status", "--json"], "").await.stdout;
    for shown in [gateway.log(), status, json] {
        assert!(shown.contains("Invalid content"), "{shown}");
        assert!(
            !shown.contains("Zebra") && !shown.contains("1111 1881"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn a_request_through_a_tunnel_gets_only_a_status() {
    let model = Model::saying("ok").await;
    let telegram = FakeTelegram::scripted(|_| Some(Answer::json(500, json!({})))).await;
    let program = Program::new();
    let config = model.config() + &telegram.polling_config();
    let gateway = program.serve(&config).await;
    for (path, status) in [("/metrics", "403"), ("/readyz", "503")] {
        assert!(gateway.get(path).await.1.contains("telegram"));
        for header in ["X-Forwarded-For: a", "Forwarded: for=a", "X-Real-IP: a"] {
            let address = gateway.url.trim_start_matches("http://");
            let mut socket = TcpStream::connect(address).await.unwrap();
            let request = format!("GET {path} HTTP/1.0\r\n{header}\r\n\r\n");
            socket.write_all(request.as_bytes()).await.unwrap();
            let mut response = String::new();
            socket.read_to_string(&mut response).await.unwrap();
            assert_eq!(&response[9..12], status, "{response}");
            assert!(response.ends_with("\r\n\r\n"), "{response}");
        }
    }
}

#[tokio::test]
async fn serve_refuses_to_start_without_a_model() {
    let program = Program::with_config("server.listen = '127.0.0.1:0'");
    let ended = program.run(&["serve"], "").await;
    assert_eq!(ended.code, Some(2), "{ended:?}");
    for words in ["llm.model", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"] {
        assert!(ended.stderr.contains(words), "{ended:?}");
    }
}

#[tokio::test]
async fn a_reply_that_a_platform_quotes_is_in_no_log_and_no_status() {
    let model = Model::saying("Dear Wombat, it is due.").await;
    let telegram = FakeTelegram::scripted(|request| {
        let description = format!("Bad Request: gatekeeper refused {}", request.json()["text"]);
        let refusal = json!({ "ok": false, "error_code": 400, "description": description });
        (request.path.ends_with("/sendMessage")).then(|| Answer::json(400, refusal))
    })
    .await;
    let config = model.config() + &telegram.config();
    let program = Program::with_config(&config).with_env("RUST_LOG", "trace");
    let mut gateway = program.serve(&config).await;
    gateway.telegram(&update(1, 7, 7, "when?")).await;
    gateway.wait_for_log("dead letter").await;
    gateway.stop().await;

    for shown in [gateway.log(), program.run(&["status"], "").await.stdout] {
        assert!(shown.contains("gatekeeper refused"), "{shown}");
        assert!(!shown.contains("Wombat"), "{shown}");
    }
}
