//! What passes unchanged.

use http::{HeaderMap, HeaderValue};

use super::support::*;

fn lines(headers: &HeaderMap) -> Vec<String> {
    let line = |(name, value): (_, &HeaderValue)| format!("{name}: {}", value.to_str().unwrap());
    let mut lines: Vec<_> = headers.iter().map(line).collect();
    lines.sort();
    lines
}

#[tokio::test(start_paused = true)]
async fn only_the_model_of_a_body_changes() {
    let body = |model| {
        format!(
            r#" {{ "z":1.0e400, "x":{{"model":"\u00e9"}},  "model" : "{model}", "new":[null] }} "#
        )
    };
    let scripts = [status(500, BUSY), status(500, BUSY), ok(ANSWER)];
    let (proxy, upstream) = proxy(&with_fallbacks(), scripts);
    post(&proxy, CHAT, &body("main/large")).await;
    let sent: Vec<_> = upstream
        .calls()
        .into_iter()
        .map(Request::into_body)
        .collect();
    assert_eq!(sent, ["large", "large", "a-longer-name"].map(body));
}

#[tokio::test(start_paused = true)]
async fn a_stream_passes_as_it_comes_with_its_pings() {
    let opening = format!(": wait\r\n\r\nevent: ping\ndata: {{\"type\": \"ping\"}}\n\n{DELTA}");
    let later = [
        ": ping\n\n",
        "event: new\ndata: {\"x\":  1}\n\n",
        "data: [DONE]\n\n",
    ];
    let script = later
        .iter()
        .fold(ok(&opening), |it, text| it.wait(10).send(text));
    let (proxy, _) = proxy(&layer(), [script]);
    let start = Instant::now();
    let mut response = open(&proxy, CHAT, STREAMED).await;
    for (step, text) in (0..).zip([&*opening].into_iter().chain(later)) {
        assert_eq!(next_frame(&mut response).await, text);
        assert_eq!(start.elapsed(), secs(10 * step));
    }
    assert_eq!(read(response).await.body(), "");
}

#[tokio::test(start_paused = true)]
async fn the_headers_that_go_with_a_body_pass_and_those_of_an_account_do_not() {
    let script = ok(ANSWER)
        .header("content-type", "application/json")
        .header("request-id", "req_1")
        .header("set-cookie", "a=b")
        .header("anthropic-organization-id", "org")
        .header("anthropic-ratelimit-tokens-limit", "9")
        .header("keep-alive", "timeout=5");
    let api = LlmApi::anthropic("http://claude.test/v1").unwrap();
    let api = api.with_header("x-team", HeaderValue::from_static("all"));
    let own = [("x-team", "opus"), ("anthropic-beta", "long")];
    let own = own.map(|(name, value)| (name.parse().unwrap(), HeaderValue::from_static(value)));
    let provider = Provider::new(api).with_model_headers("opus", own.into_iter().collect());
    let upstream = Upstream::new([script]);
    let proxy = upstream.behind(builder(&layer()).with_provider("claude", provider));

    let request = request("/v1/messages?beta=true")
        .header("anthropic-version", "2023-06-01")
        .header("anthropic-beta", "tools")
        .header("anthropic-workspace-id", "w")
        .header("anthropic-hop", "1")
        .header("connection", "keep-alive, Anthropic-Hop")
        .header("openai-organization", "o")
        .header("cookie", "c=d")
        .header("accept-encoding", "gzip")
        .header("proxy-authorization", "Basic eDp5");
    let response = send(&proxy, request, r#"{"model":"opus"}"#).await;
    let call = &upstream.calls()[0];
    assert_eq!(call.uri(), "http://claude.test/v1/messages?beta=true");
    assert_eq!(
        lines(call.headers()),
        [
            "accept-encoding: identity",
            "anthropic-beta: long",
            "anthropic-beta: tools",
            "anthropic-version: 2023-06-01",
            "content-type: application/json",
            &format!("x-api-key: {KEY_CLAUDE}"),
            "x-team: opus",
        ]
    );
    assert_eq!(
        lines(response.headers()),
        ["content-type: application/json", "request-id: req_1"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_comes_back_as_it_is_and_cools_nothing() {
    for (code, body) in [
        (
            400,
            r#"{"error": {"message": "Unknown parameter: ***x***",  "new": 1}}"#,
        ),
        (400, r#"{"error":{"code":"context_length_exceeded"}}"#),
        (404, "404 page not found"),
        (413, "<html>Too large</html>"),
        (422, r#"{"detail":[]}"#),
        (
            429,
            r#"{"error":{"type":"tokens","message":"Request too large for large"}}"#,
        ),
        (
            501,
            r#"{"error":{"message":"This server has no such route"}}"#,
        ),
        (
            200,
            "data: {\"error\":{\"code\":400,\"message\":\"No\"}}\n\n",
        ),
    ] {
        let layer = with_fallbacks();
        let (proxy, upstream) = proxy(&layer, [status(code, body)]);
        let response = post(&proxy, RESPONSES, STREAMED).await;
        assert_eq!(
            (response.status().as_u16(), &**response.body()),
            (code, body)
        );
        assert!(!response.headers().contains_key("retry-after"));
        assert_eq!(
            (upstream.calls().len(), cooling(&layer).len()),
            (1, 0),
            "{body}"
        );
    }
}
