//! What `model` may say, and what a wrong one can do.

use super::support::*;

#[tokio::test(start_paused = true)]
async fn a_name_is_a_providers_model_an_alias_or_the_default_providers() {
    let upstream = Upstream::new([ok(ANSWER)]);
    let proxy = upstream.behind(builder(&layer()).with_alias("fast", model("spare/org/small")));
    for (path, name, asked) in [
        (CHAT, "large", "main large"),
        (CHAT, "main/large", "main large"),
        (CHAT, "Fast", "spare org/small"),
        (CHAT, "spare/org/new", "spare org/new"),
        (CHAT, "org/small", "main org/small"),
        (CHAT, "main/claude/opus", "main claude/opus"),
        (RESPONSES, "new", "main new"),
        (MESSAGES, "claude/opus", "claude opus"),
        (MESSAGES, "haiku", "claude haiku"),
    ] {
        assert_eq!(ask_for(&proxy, path, name).await.status(), 200);
        assert_eq!(upstream.asked().pop().unwrap(), asked);
    }
    for (body, sent) in [
        ("{}", r#"{"model":"large"}"#),
        (r#"{"n":1}"#, r#"{"model":"large","n":1}"#),
        (r#"{"mod\u0065l":null}"#, r#"{"mod\u0065l":"large"}"#),
    ] {
        post(&proxy, CHAT, body).await;
        assert_eq!(upstream.calls().pop().unwrap().body(), sent);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_no_provider_can_take_goes_nowhere() {
    let (proxy, upstream) = proxy(&with_fallbacks(), [ok(ANSWER)]);
    for (path, name, code) in [
        (CHAT, "claude/opus", 400),
        (MESSAGES, "main/large", 400),
        (CHAT, "agent/own", 404),
        (CHAT, "main/", 400),
        (CHAT, "a\nb", 400),
        (CHAT, &"x".repeat(257), 400),
    ] {
        assert_eq!(
            error_at(path, &ask_for(&proxy, path, name).await).0,
            code,
            "{name}"
        );
    }
    for body in [
        "",
        "[]",
        r#"{"model":"large""#,
        r#"{"model":7}"#,
        r#"{"model":"large"} {"model":"dear"}"#,
        r#"{"model":"large","model":"dear"}"#,
        r#"{"model":"large","mod\u0065l":"dear"}"#,
        r#"{"model":"large","MODEL":"dear"}"#,
    ] {
        assert_eq!(
            error_at(CHAT, &post(&proxy, CHAT, body).await).0,
            400,
            "{body}"
        );
    }
    assert!(upstream.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unknown_name_gets_the_providers_404_and_no_fallback() {
    let layer = with_fallbacks();
    let (proxy, upstream) = proxy(&layer, [status(404, NO_MODEL)]);
    let response = ask_for(&proxy, CHAT, "typo").await;
    assert_eq!(
        (response.status().as_u16(), &**response.body()),
        (404, NO_MODEL)
    );
    assert!(!response.headers().contains_key("retry-after"));
    assert_eq!(upstream.asked(), ["main typo"; 2]);
    assert!(cooling(&layer).is_empty());
}

#[tokio::test(start_paused = true)]
async fn another_key_may_know_the_name_but_a_wrong_one_does_not_hide_the_404() {
    for (second, body) in [(ok(ANSWER), ANSWER), (status(401, BAD_KEY), NO_MODEL)] {
        let (proxy, _) = proxy(&with_fallbacks(), [status(404, NO_MODEL), second]);
        assert_eq!(ask_for(&proxy, CHAT, "rare").await.body(), body);
    }
}

#[tokio::test(start_paused = true)]
async fn a_listed_model_that_is_gone_and_an_unlisted_one_that_is_down_fall_back() {
    let layer = with_fallbacks();
    let down = status(503, BUSY);
    let scripts = [
        down.clone(),
        down,
        ok(ANSWER),
        status(404, NO_MODEL),
        ok(ANSWER),
    ];
    let (proxy, upstream) = proxy(&layer, scripts);
    for name in ["new", "large"] {
        assert_eq!(ask_for(&proxy, CHAT, name).await.body(), ANSWER);
        assert_eq!(upstream.asked().pop().unwrap(), "spare a-longer-name");
    }
    assert_eq!(cooling(&layer), ["a large", "a new", "b new"]);
}

#[tokio::test(start_paused = true)]
async fn unlisted_names_neither_cool_a_key_nor_push_out_a_cooldown() {
    for code in [401, 402, 429, 503] {
        let layer = one_key(KEY_A);
        let (proxy, _) = proxy(&layer, [status(500, BUSY), status(code, "{}")]);
        post(&proxy, CHAT, WHOLE).await;
        for number in 0..270 {
            ask_for(&proxy, CHAT, &format!("made-up-{number}")).await;
        }
        let mut cooling = cooling(&layer);
        assert_eq!(cooling.len(), 65, "{code}");
        cooling.retain(|cooldown| !cooldown.contains("made-up"));
        assert_eq!(cooling, ["a large"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_list_has_the_names_of_the_callers_dialect() {
    let builder = builder(&with_fallbacks()).with_alias("deep", model("claude/opus"));
    let proxy = Upstream::new([]).behind(builder);
    let list = async |request: http::request::Builder| -> Value {
        serde_json::from_str(send(&proxy, request.method("GET"), "").await.body()).unwrap()
    };
    let entry = |id, owner| json!({"id": id, "object": "model", "created": 0, "owned_by": owner});
    assert_eq!(
        list(request("/v1/models")).await,
        json!({"object": "list", "data": [entry("main/large", "main"), entry("spare/a-longer-name", "spare")]})
    );
    let entry = |id| json!({"type": "model", "id": id, "display_name": id, "created_at": "1970-01-01T00:00:00Z"});
    assert_eq!(
        list(request("/v1/models?limit=20").header("anthropic-version", "2023-06-01")).await,
        json!({"data": [entry("claude/opus"), entry("deep")], "has_more": false, "first_id": "claude/opus", "last_id": "deep"})
    );
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_name_that_the_keys_may_not_use_gets_no_fallback() {
    let (layer, denied) = (with_fallbacks(), r#"{"error":{"type":"permission_error"}}"#);
    let (proxy, upstream) = proxy(&layer, [status(403, denied)]);
    let response = ask_for(&proxy, CHAT, "dear").await;
    assert_eq!(
        (response.status().as_u16(), &**response.body()),
        (403, denied)
    );
    assert_eq!(upstream.asked(), ["main dear"; 2]);
    assert!(cooling(&layer).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_background_job_is_refused() {
    let (proxy, upstream) = proxy(&layer(), [ok(ANSWER)]);
    for (body, code) in [
        (r#"{"background":true}"#, 400),
        (r#"{"background":true,"background":false}"#, 400),
        (
            r#"{"background":false,"metadata":{"background":true}}"#,
            200,
        ),
    ] {
        assert_eq!(post(&proxy, RESPONSES, body).await.status(), code);
    }
    assert_eq!(upstream.calls().len(), 1);
}
