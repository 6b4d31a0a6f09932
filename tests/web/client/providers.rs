//! Each provider has its own address and credential header, and gets only its own keys.

use http::HeaderValue;
use tower::{Layer, ServiceExt};
use tower_reply::{
    failover::{LlmApi, LlmFailoverLayer},
    message::{ErrorClass, LlmError, ModelChoice},
    transport::InvalidSetting,
};

use super::{
    api::{Answer, Api},
    *,
};
use crate::logs::Logs;

fn profiles() -> FailoverLayer {
    let names = ["main", "azure", "claude"];
    FailoverLayer::new(
        names.map(|name| Profile::api_key(name, format!("key-{name}")).with_provider(name)),
    )
}

fn addressed(failover: FailoverLayer) -> LlmFailoverLayer {
    let azure = LlmApi::openai("http://azure.test/openai/v1/?api-version=1").unwrap();
    let azure = azure
        .with_key_header("api-key")
        .with_header("x-team", HeaderValue::from_static("7"));
    failover
        .for_llm()
        .with_provider("main", LlmApi::openai("http://api.test/v1").unwrap())
        .with_provider("azure", azure)
        .with_provider("claude", LlmApi::anthropic("http://claude.test").unwrap())
}

fn with_headers(mut request: Request<String>, headers: &[(&'static str, &str)]) -> Request<String> {
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    request
}

/// Each request's URL and sorted headers, without those that every request has.
fn sent(api: &Api) -> Vec<String> {
    let line = |(head, _): (http::request::Parts, _)| {
        let mut headers: Vec<_> = head
            .headers
            .iter()
            .filter(|(name, _)| !["content-length", "accept-encoding"].contains(&name.as_str()))
            .map(|(name, value)| format!(" {name}={}", value.to_str().unwrap()))
            .collect();
        headers.sort();
        head.uri.to_string() + &headers.concat()
    };
    api.requests().into_iter().map(line).collect()
}

#[tokio::test(start_paused = true)]
async fn a_fallback_changes_the_address_and_the_credential_and_skips_another_dialect() {
    let (logs, api) = (Logs::capture(), Api::new([Answer::new(503, "")]));
    let fallbacks = [
        ModelRef::new("claude", "haiku"),
        ModelRef::new("azure", "small"),
    ];
    let request = with_headers(
        post(&format!("{CHAT}?q=1"), r#"{"model":"large"}"#),
        &[
            ("host", "api.test"),
            ("x-api-key", "own"),
            ("openai-project", "p"),
            ("openai-beta", "b"),
        ],
    );
    addressed(profiles().with_fallbacks(fallbacks))
        .layer(api.clone())
        .oneshot(request)
        .await
        .unwrap();
    assert_eq!(
        sent(&api),
        [
            "http://api.test/v1/chat/completions?q=1 authorization=Bearer key-main openai-beta=b openai-project=p",
            "http://azure.test/openai/v1/chat/completions?api-version=1&q=1 api-key=key-azure openai-beta=b x-team=7",
        ]
    );
    assert_eq!(api.calls(), ["large key-main", "small key-azure"]);
    assert!(logs.text().contains("another dialect model=claude/haiku"));
}

#[tokio::test(start_paused = true)]
async fn a_request_goes_only_to_a_known_address() {
    const MAIN: &str = "authorization=Bearer key-main";
    for (url, expected) in [
        (
            "/v1/responses",
            format!("http://api.test/v1/responses {MAIN}"),
        ),
        (
            "http://other.test/v1/embeddings",
            format!("http://api.test/v1/embeddings {MAIN}"),
        ),
        (
            "http://api.test.other.test/chat/completions",
            format!("{CHAT} {MAIN}"),
        ),
        (
            "/v1/messages?beta=true",
            "http://claude.test/v1/messages?beta=true x-api-key=key-claude".into(),
        ),
        (
            "http://AZURE.test/openai/v1/files?api-version=1",
            "http://azure.test/openai/v1/files?api-version=1 api-key=key-azure x-team=7".into(),
        ),
    ] {
        let api = Api::new([]);
        let request = with_headers(
            post(url, r#"{"model":"m"}"#),
            &[("authorization", "Bearer own")],
        );
        addressed(profiles())
            .layer(api.clone())
            .oneshot(request)
            .await
            .unwrap();
        assert_eq!(sent(&api), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_path_cannot_leave_the_base_url() {
    let api = Api::new([]);
    for url in ["/v1/../admin", "/v1/%2E%2e/admin", "/v1/..%2fadmin", "*"] {
        let error = addressed(profiles())
            .layer(api.clone())
            .oneshot(post(url, ""))
            .await
            .unwrap_err();
        assert_eq!(
            error.find::<LlmError>().unwrap().class(),
            ErrorClass::Format
        );
    }
    assert!(api.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn anthropic_gets_a_token_as_a_bearer_and_a_key_in_its_own_header() {
    let api = Api::new([Answer::new(401, "")]);
    let failover = FailoverLayer::new([Profile::token("t", "token"), Profile::api_key("k", "key")]);
    let request = with_headers(
        post("/v1/messages", "{}"),
        &[("x-api-key", "own"), ("anthropic-beta", "b")],
    );
    failover
        .for_llm()
        .layer(api.clone())
        .oneshot(request)
        .await
        .unwrap();
    assert_eq!(
        sent(&api),
        [
            "/v1/messages anthropic-beta=b anthropic-beta=oauth-2025-04-20 authorization=Bearer token",
            "/v1/messages anthropic-beta=b x-api-key=key",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_resolver_picks_the_provider_among_those_that_can_answer() {
    let api = Api::new([]);
    let layer =
        addressed(profiles()).with_resolver(|name| ModelRef::parse(name).map(ModelChoice::new));
    let ask = |name: &str| {
        layer
            .layer(api.clone())
            .oneshot(post(CHAT, &format!(r#"{{"model":"{name}"}}"#)))
    };
    for name in ["azure/small", "large"] {
        ask(name).await.unwrap();
    }
    for (name, expected) in [
        ("claude/haiku", "does not speak"),
        ("other/m", "`other`, whose address is not known"),
    ] {
        let error = ask(name).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    assert_eq!(api.calls(), ["small key-azure", "large key-main"]);
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_could_send_a_key_astray_is_an_error() {
    let api = Api::new([]);
    let elsewhere = [ModelRef::new("other", "m")];
    for (failover, expected) in [
        (
            two_keys()
                .with_model(model("m"))
                .with_fallbacks(elsewhere.clone()),
            "`fallbacks` names the provider `other`",
        ),
        (profiles(), "`profiles` names the provider `azure`"),
    ] {
        let (plain, llm) = (failover.clone().for_bearer(), failover.for_llm());
        assert!(plain.check().unwrap_err().to_string().contains(expected));
        for error in [
            plain.layer(api.clone()).oneshot(chat()).await.unwrap_err(),
            llm.layer(api.clone()).oneshot(chat()).await.unwrap_err(),
        ] {
            assert_eq!(error.find::<InvalidSetting>(), plain.check().err().as_ref());
        }
    }
    for (failover, expected) in [
        (
            profiles().with_fallbacks(elsewhere),
            "`fallbacks` names the provider `other`",
        ),
        (two_keys(), "has `a` without a provider"),
    ] {
        let error = addressed(failover)
            .layer(api.clone())
            .oneshot(chat())
            .await
            .unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    assert!(api.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_profile_whose_provider_has_no_address_is_warned_of_and_never_sent() {
    let (logs, api) = (Logs::capture(), Api::new([Answer::new(401, "")]));
    let layer = profiles()
        .for_llm()
        .with_provider("main", LlmApi::openai("http://api.test/v1").unwrap());
    assert_eq!(
        layer
            .layer(api.clone())
            .oneshot(chat())
            .await
            .unwrap()
            .status(),
        401
    );
    assert_eq!(api.calls(), ["large key-main"]);
    assert_eq!(logs.text().matches("will not use the profile").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_request_keeps_its_path_where_it_was_addressed() {
    for (url, elsewhere) in [
        ("http://api.test/v1/fim/completions", "completions"),
        (
            "http://api.test/v1/agents/7/chat/completions",
            "chat/completions",
        ),
    ] {
        let api = Api::new([Answer::new(503, "")]);
        let failover = profiles().with_fallbacks([ModelRef::new("azure", "small")]);
        let client = addressed(failover).layer(api.clone());
        let request = post(url, r#"{"model":"large"}"#);
        client.oneshot(request).await.unwrap();
        let requests = api.requests();
        assert_eq!(requests[0].0.uri, url);
        assert_eq!(requests[1].0.uri.path(), format!("/openai/v1/{elsewhere}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_whose_base_url_holds_anothers_gets_no_path_or_account_of_it() {
    let api = Api::new([]);
    let client = profiles()
        .for_llm()
        .with_provider("main", LlmApi::openai("http://api.test").unwrap())
        .with_provider("azure", LlmApi::openai("http://api.test/azure").unwrap())
        .with_resolver(|name| Some(ModelChoice::new(model(name))))
        .layer(api.clone());
    let request = post("http://api.test/azure/responses", r#"{"model":"m"}"#);
    let request = with_headers(request, &[("openai-project", "p")]);
    client.oneshot(request).await.unwrap();
    assert_eq!(
        sent(&api),
        ["http://api.test/responses authorization=Bearer key-main"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_callers_secrets_do_not_reach_a_fallback() {
    let api = Api::new([Answer::new(503, "")]);
    let request = with_headers(
        post(
            &format!("{CHAT}?key=own&page_token=2&API-Key=own"),
            r#"{"model":"large"}"#,
        ),
        &[
            ("cf-access-client-secret", "own"),
            ("helicone-auth", "own"),
            ("idempotency-key", "1"),
            ("ocp-apim-subscription-key", "own"),
            ("proxy-authorization", "own"),
            ("x-amz-security-token", "own"),
        ],
    );
    let failover = profiles().with_fallbacks([ModelRef::new("azure", "small")]);
    let client = addressed(failover).layer(api.clone());
    client.oneshot(request).await.unwrap();
    let sent = sent(&api);
    assert_eq!(sent[0].matches("=own").count(), 7, "{sent:?}");
    assert_eq!(
        sent[1],
        "http://azure.test/openai/v1/chat/completions?api-version=1&page_token=2 api-key=key-azure idempotency-key=1 x-team=7",
    );
}
