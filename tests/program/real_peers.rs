//! The program against a real model and a Telegram emulator. `docs/testing.md` starts both.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_reply::transport::Client;

use crate::support::{Program, eventually};

fn peer(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}"))
}

#[tokio::test]
#[ignore = "needs a llama.cpp server; set TOWER_REPLY_LLAMA_URL"]
async fn the_terminal_chats_with_a_real_model_in_all_three_dialects() {
    let url = peer("TOWER_REPLY_LLAMA_URL");
    let v1 = format!("{url}/v1");
    for (vendor, base_url, config) in [
        ("OPENAI", &v1, ""),
        ("OPENAI", &v1, "providers.openai.api = 'responses'"),
        ("ANTHROPIC", &url, ""),
    ] {
        let program = Program::with_config(config)
            .with_env(&format!("{vendor}_API_KEY"), "test-key")
            .with_env(&format!("{vendor}_BASE_URL"), base_url)
            .with_env(&format!("{vendor}_MODEL"), "smollm2");
        let ended = program
            .run(&[], "What is the capital of France?\n/status\n")
            .await;
        assert_eq!(ended.code, Some(0), "{ended:?}");
        let (answer, status) = ended.stdout.split_once("tower-reply ").unwrap();
        assert!(
            !answer.trim().is_empty() && status.contains("/smollm2") && status.contains("Tokens: "),
            "{ended:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server and the Telegram emulator; set TOWER_REPLY_LLAMA_URL and TOWER_REPLY_TELEGRAM_URL"]
async fn a_real_model_answers_through_the_telegram_emulator() {
    let (model, emulator) = (
        peer("TOWER_REPLY_LLAMA_URL"),
        peer("TOWER_REPLY_TELEGRAM_URL"),
    );
    let token = format!("{}:emulated", fastrand::u32(..));
    let config = format!(
        "llm.model = 'local/smollm2'\n\
         providers.local = {{ api = 'openai', base_url = '{model}/v1', api_key = 'test-key', defaults.max_tokens = 40 }}\n\
         channels.telegram = {{ bot_token = '{token}', base_url = '{emulator}', allow_from = ['*'] }}\n"
    );
    let program = Program::new();
    let gateway = program.serve(&config).await;

    let call = async |path: &str, body: Value| -> Value {
        let request = http::Request::post(format!("{emulator}{path}"))
            .header("content-type", "application/json");
        let request = request
            .body(Full::new(Bytes::from(body.to_string())))
            .unwrap();
        let response = Client::builder()
            .without_proxy()
            .build()
            .unwrap()
            .oneshot(request)
            .await
            .unwrap();
        serde_json::from_slice(&response.into_body().collect().await.unwrap().to_bytes()).unwrap()
    };
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis();
    let from = json!({ "id": 7, "first_name": "Ann" });
    call("/sendMessage", json!({ "botToken": token, "from": from, "chat": { "id": 7, "type": "private" }, "date": now, "text": "Say hello." })).await;

    let text = eventually("the bot's answer", async || {
        let seen = call("/getUpdates", json!({ "token": token, "chatId": 7 })).await;
        seen["result"][0]["message"]["text"]
            .as_str()
            .map(str::to_owned)
    })
    .await;
    assert!(
        !text.trim().is_empty() && !gateway.log().contains("the turn failed"),
        "{text}"
    );
}
