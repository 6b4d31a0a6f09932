use std::time::Duration;

use serde_json::{Value, json};

use super::{CHAT, KEY, PROXY, Proxy, answering, asking, header, rest};
use crate::support::{Answer, Model, Program, Server};

#[tokio::test]
async fn each_route_reaches_its_provider_with_the_configs_url_key_and_headers() {
    let upstream = Server::start(answering).await;
    let url = &upstream.url;
    let config = format!(
        "llm = {{ model = 'main/m', aliases.small = 'claude/c' }}
        providers.claude = {{ api = 'anthropic', base_url = '{url}/claude/v1', api_key = 'sk-claude' }}
        providers.local = {{ api = 'openai', base_url = '{url}/local/' }}
        [providers.main]
        api = 'responses'
        base_url = '{url}/main/v1'
        api_key = 'sk-main'
        defaults.headers = {{ x-team = 'all', x-site = 'hotel' }}
        models.big.headers = {{ x-team = 'big' }}
        {PROXY}"
    );
    let program = Program::new().with_env("RUST_LOG", "trace");
    let mut proxy = Proxy::start_in(program, &config).await;

    let main = [Some("Bearer sk-main"), None, Some("all"), Some("hotel")];
    let big = [Some("Bearer sk-main"), None, Some("big"), Some("hotel")];
    let claude = [None, Some("sk-claude"), None, None];
    for (route, asked, path, model, headers) in [
        (CHAT, "m", "/main/v1/chat/completions", "m", main),
        (
            "/v1/responses",
            "main/big",
            "/main/v1/responses",
            "big",
            big,
        ),
        ("/v1/messages", "small", "/claude/v1/messages", "c", claude),
        (
            CHAT,
            "local/org/l",
            "/local/chat/completions",
            "org/l",
            [None; 4],
        ),
    ] {
        let (status, body) = proxy.ask(route, asked).await;
        assert!(status == 200 && body.contains("Hello."), "{asked}: {body}");
        let call = upstream.requests("").pop().unwrap();
        assert_eq!((&*call.path, call.json()), (path, asking(model)));
        let names = ["authorization", "x-api-key", "x-team", "x-site"];
        assert_eq!(names.map(|name| header(&call, name)), headers, "{asked}");
    }

    let list = proxy.open_as(KEY, "/v1/models", &Value::Null).await;
    let list = rest(list.into_body()).await;
    for model in [r#""main/m""#, r#""main/big""#] {
        assert!(list.contains(model), "{list}");
    }
    proxy.gateway.stop().await;
    let log = proxy.gateway.log();
    for words in [
        KEY,
        "sk-main",
        "sk-claude",
        "a caller's words",
        "no channel is",
    ] {
        assert!(!log.contains(words), "{words}: {log}");
    }
}

#[tokio::test]
async fn the_two_listeners_share_no_route_and_a_stranger_reaches_nothing() {
    let model = Model::start(answering).await;
    let proxy = Proxy::start(&(model.config() + PROXY)).await;
    let stranger = proxy.open_as("sk-model-key", CHAT, &asking("m")).await;
    assert_eq!(stranger.status(), 401);
    let metrics = proxy.open_as(KEY, "/metrics", &Value::Null).await;
    assert_eq!(metrics.status(), 404);
    let headers = [("x-api-key", KEY)];
    let on_main = proxy.gateway.post(CHAT, &headers, asking("m").to_string());
    assert_eq!(on_main.await.0, 404);

    assert!(model.calls().is_empty());
    assert_eq!(proxy.gateway.get("/readyz").await.0, 200);
    proxy
        .wait_for_metric(r#"proxy_requests_total{key="",status="401"}"#, 1)
        .await;
}

#[tokio::test]
async fn an_agent_and_another_dialect_are_skipped_on_the_way_to_a_fallback() {
    let upstream = Server::start(|call| match call.path.starts_with("/spare") {
        true => answering(call),
        false => Answer::json(503, json!({ "error": { "message": "Overloaded" } })),
    })
    .await;
    let url = &upstream.url;
    let proxy = Proxy::start(&format!(
        "llm = {{ model = 'main/m', fallbacks = ['own/o', 'claude/c', 'spare/s'] }}
        providers.main = {{ api = 'openai', base_url = '{url}/main' }}
        providers.own = {{ api = 'agent', base_url = '{url}/own' }}
        providers.claude = {{ api = 'anthropic', base_url = '{url}/claude' }}
        providers.spare = {{ api = 'openai', base_url = '{url}/spare' }}
        {PROXY}"
    ))
    .await;
    assert_eq!(proxy.ask(CHAT, "own/o").await.0, 404);
    assert_eq!(proxy.ask(CHAT, "m").await.0, 200);
    let mut paths: Vec<_> = upstream
        .requests("")
        .into_iter()
        .map(|it| it.path)
        .collect();
    paths.dedup();
    assert_eq!(paths, ["/main/chat/completions", "/spare/chat/completions"]);
}

#[tokio::test]
async fn the_configs_timeouts_bound_a_silent_provider() {
    let model = Model::start(|call| answering(call).after(Duration::from_secs(3_600))).await;
    let config = model.config() + "first_event_timeout_ms = 100\n" + PROXY;
    let mut streamed = asking("m");
    streamed["stream"] = true.into();
    let proxy = Proxy::start(&config).await;
    assert_eq!(proxy.open_as(KEY, CHAT, &streamed).await.status(), 504);

    let proxy = Proxy::start(&(model.config() + PROXY + "answer_timeout_ms = 100")).await;
    assert_eq!(proxy.ask(CHAT, "m").await.0, 504);
}
