//! The transcriber shares a provider with the chat's model, and nothing of its health.

use serde_json::{Value, json};

use crate::support::{Answer, FakeTelegram, Model, Program, Seen, says, update};

const ROUTE: &str = "/v1/audio/transcriptions";

async fn telegram() -> FakeTelegram {
    FakeTelegram::scripted(|request| match &request.path {
        path if path.ends_with("/getFile") => {
            let file = json!({ "ok": true, "result": { "file_path": "voice.oga" } });
            Some(Answer::json(200, file))
        }
        path if path.ends_with("/voice.oga") => Some(Answer::new("OggS")),
        _ => None,
    })
    .await
}

fn voice_note() -> Value {
    let mut update = update(1, 7, 7, "");
    let message = update["message"].as_object_mut().unwrap();
    message.remove("text");
    message.insert("voice".into(), json!({ "file_id": "v", "duration": 3 }));
    update
}

fn config(model: &Model, transcribe: &str, provider: &str) -> String {
    let url = &model.0.url;
    format!(
        "inbound.debounce_ms = 0\nmedia.transcribe = {transcribe}\n\
         llm = {{ model = 'main/m', fallbacks = ['main/spare'] }}\n\
         [providers.main]\napi = 'openai'\nbase_url = '{url}/v1'\n{}\n",
        provider.replace("URL", url)
    )
}

fn form(request: &Seen) -> String {
    String::from_utf8_lossy(&request.body).into_owned()
}

#[tokio::test]
async fn a_key_that_may_not_transcribe_still_chats_and_no_chat_model_is_asked_to_listen() {
    let model = Model::start(|request| match request.path == ROUTE {
        true => Answer::json(401, json!({ "error": { "message": "missing scope" } })),
        false => says("ok"),
    });
    let (model, telegram) = (model.await, telegram().await);
    let provider = "profiles = [{ api_key = 'sk-a' }, { api_key = 'sk-b' }]\n\
        defaults = { headers = { x-team = 'red' }, body = { seed = 1 } }\n\
        models.ears.body = { language = 'th' }";
    let program = Program::new();
    let config = config(&model, "'main/ears'", provider) + &telegram.config();
    let gateway = program.serve(&config).await;
    gateway.telegram(&voice_note()).await;
    gateway.wait_for_log("a message waits for the model").await;
    gateway.telegram(&update(2, 8, 8, "hi")).await;
    model.0.wait_for("/chat/completions", 1).await;

    let requests = model.0.requests(ROUTE);
    let keys: Vec<_> = requests
        .iter()
        .map(|it| &it.headers["authorization"])
        .collect();
    assert_eq!(keys[..2], ["Bearer sk-a", "Bearer sk-b"]);
    for request in requests {
        let form = form(&request);
        assert!(
            form.contains("\r\nears\r\n") && form.contains("\r\nth\r\n") && !form.contains("seed")
        );
        assert_eq!(request.headers["x-team"], "red");
    }
    assert_eq!(model.calls()[0]["model"], "m");
    let metrics = gateway.get("/metrics").await.1;
    assert!(
        metrics.contains("failovers_total{class=\"auth\"}"),
        "{metrics}"
    );
    assert!(metrics.contains("profiles_cooling 0"), "{metrics}");
}

#[tokio::test]
async fn a_second_transcriber_takes_over_and_a_login_is_refreshed_once_for_both_apis() {
    for store in ["", "store.url = 'memory'\n"] {
        let model = Model::start(|request| match &*request.path {
            "/token" => {
                let grant =
                    json!({ "access_token": "a1", "refresh_token": "r1", "expires_in": 3600 });
                Answer::json(200, grant)
            }
            ROUTE if form(request).contains("\r\nold\r\n") => {
                Answer::json(404, json!({ "error": { "code": "model_not_found" } }))
            }
            ROUTE => Answer::json(200, json!({ "text": "Is room 12 free?" })),
            _ => says("It is."),
        });
        let (model, telegram) = (model.await, telegram().await);
        let provider = "profiles = [{ oauth = { token_url = 'URL/token', client_id = 'c', refresh_token = 'r0' } }]";
        let config = config(&model, "['main/old', 'main/new']", provider);
        let program = Program::new();
        let gateway = program
            .serve(&format!("{store}{config}{}", telegram.config()))
            .await;
        gateway.telegram(&voice_note()).await;
        assert_eq!(telegram.wait_for_texts(1).await, ["It is."]);
        assert!(Model::messages(&model.calls()[0])[0].contains("Is room 12 free?"));
        assert_eq!(model.0.requests("/token").len(), 1);
    }
}

/// `check` makes no request without `--probe`.
#[tokio::test]
async fn a_transcriber_needs_an_api_that_has_the_route_and_never_becomes_the_chats_model() {
    let listed = "providers.main = { api = 'openai', base_url = 'http://127.0.0.1:9', models = { ears = {}, m = {} } }";
    for (transcriber, more, expected) in [
        (
            "anthropic/m",
            "",
            "media.transcribe: the `anthropic` API cannot transcribe",
        ),
        (
            "nobody/m",
            "",
            "media.transcribe: there is no provider `nobody`",
        ),
        ("main/ears", listed, "model = \"main/m\""),
        (
            "openai/ears",
            "providers.anthropic.api_key = 'sk-a'",
            "model = \"anthropic/",
        ),
    ] {
        let program = Program::with_config(&format!("media.transcribe = '{transcriber}'\n{more}"));
        let ended = program
            .with_env("OPENAI_API_KEY", "sk-env")
            .run(&["check"], "")
            .await;
        let said = format!("{}{}", ended.stdout, ended.stderr);
        assert!(said.contains(expected), "{said}");
    }
}
