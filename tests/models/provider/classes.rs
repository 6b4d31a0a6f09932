//! From a provider's error to its class.

use std::time::Duration;

use serde_json::{Value, json};
use tower_reply::{
    Error,
    message::ErrorClass::{
        self, Auth, Billing, ContextOverflow, Format, ModelNotFound, Overloaded, RateLimit,
        Timeout, Unknown,
    },
};

use super::{KEY, anthropic, openai};
use crate::support::{
    class, hi, hours,
    http::{Canned, Server},
    refusal, secs, shown, typed,
};

async fn error_of(response: Canned) -> Error {
    refusal(&openai(&Server::always(response)), hi()).await
}

/// Both dialects must agree, since gateways serve one vendor's errors in the other's API.
async fn check(response: Canned, expected: ErrorClass) {
    let server = Server::always(response);
    for error in [
        refusal(&openai(&server), hi()).await,
        refusal(&anthropic(&server), hi()).await,
    ] {
        assert_eq!(class(&error), expected, "{error}");
    }
}

fn coded(kind: &str, code: impl Into<Value>) -> Value {
    json!({ "error": { "message": "Sorry.", "type": kind, "param": null, "code": code.into() } })
}

fn worded(kind: &str, message: &str) -> Value {
    json!({ "type": "error", "error": { "type": kind, "message": message }, "request_id": "r" })
}

fn gemini(status: &str, message: &str, details: Value) -> Value {
    json!([{ "error": { "message": message, "status": status, "details": details } }])
}

fn router(message: &str, metadata: Value) -> Value {
    json!({ "error": { "message": message, "metadata": metadata } })
}

const INVALID: &str = "invalid_request_error";
const QUOTA: &str = "You exceeded your current quota, please check your plan and billing details.";

macro_rules! rows {
    ($($name:ident: $class:ident <= $(($status:literal, $body:expr)),+;)+) => {$(
        #[tokio::test]
        async fn $name() {
            $(check(Canned::new($status, $body), $class).await;)+
        }
    )+};
}

rows! {
    openai_429_without_money: Billing <=
        (429, coded("insufficient_quota", Value::Null)),
        (429, coded("x", "insufficient_quota")),
        (429, coded("x", "credit_balance_exhausted")),
        (429, coded("x", "organization_usage_limit_exceeded")),
        (429, coded("x", "organization_spend_limit_exceeded")),
        (429, coded("x", "project_spend_limit_exceeded")),
        (429, coded("x", "api_key_spend_limit_exceeded"));
    openai_other_429: RateLimit <= (429, coded("tokens", "rate_limit_exceeded")), (429, coded("x", "slow_down"));
    openai_bad_key_or_region: Auth <=
        (401, coded(INVALID, "invalid_api_key")), (403, coded("x", "unsupported_country_region_territory"));
    openai_context: ContextOverflow <= (400, coded(INVALID, "context_length_exceeded"));
    openai_model: ModelNotFound <= (404, coded(INVALID, "model_not_found")), (403, coded(INVALID, "model_not_found"));
    openai_overloaded: Overloaded <= (503, coded("x", "server_is_overloaded"));

    anthropic_400_credit: Billing <= (400, worded(INVALID, "Your credit balance is too low to access the API."));
    anthropic_400_spend_limit: Billing <=
        (400, worded(INVALID, "You've reached your specified API usage limits. Access returns at 00:00 UTC."));
    anthropic_400_too_long: ContextOverflow <=
        (400, worded(INVALID, "prompt is too long: 204291 tokens > 200000 maximum")),
        (400, worded(INVALID, "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000"));
    anthropic_400_disabled: Auth <= (400, worded(INVALID, "This organization has been disabled."));
    anthropic_auth: Auth <= (401, worded("authentication_error", "no")), (403, worded("permission_error", "no"));
    anthropic_402: Billing <= (402, worded("billing_error", "no"));
    anthropic_404: ModelNotFound <= (404, worded("not_found_error", "model: m"));
    anthropic_413: ContextOverflow <= (413, worded("request_too_large", "no"));
    anthropic_429_monthly_cap: Billing <=
        (429, json!({ "error": { "type": "rate_limit_error", "details": { "error_code": "enforced_spend_limit_reached" } } }));
    anthropic_other_429: RateLimit <= (429, worded("rate_limit_error", "Reduce the maximum context length."));
    anthropic_5xx: Overloaded <= (529, worded("overloaded_error", "no")), (500, worded("api_error", "no"));
    anthropic_504: Timeout <= (504, worded("timeout_error", "no"));

    gemini_400_key: Auth <=
        (400, gemini("INVALID_ARGUMENT", "Please pass a valid API key", json!([]))),
        (400, gemini("INVALID_ARGUMENT", "API key expired. Please renew it.", json!([]))),
        (400, gemini("INVALID_ARGUMENT", "no", json!([{ "reason": "API_KEY_INVALID" }])));
    gemini_400_too_long: ContextOverflow <=
        (400, gemini("INVALID_ARGUMENT", "The count (9) exceeds the maximum number of tokens allowed (8).", json!([])));
    gemini_429_is_not_billing: RateLimit <= (429, gemini("RESOURCE_EXHAUSTED", QUOTA, json!([])));
    gemini_403: Auth <= (403, gemini("PERMISSION_DENIED", "no", json!([])));
    gemini_404: ModelNotFound <= (404, gemini("NOT_FOUND", "no", json!([])));
    gemini_503: Overloaded <= (503, gemini("UNAVAILABLE", "no", json!([])));
    gemini_504: Timeout <= (504, gemini("DEADLINE_EXCEEDED", "no", json!([])));

    openrouter_402: Billing <= (402, router("Insufficient credits", json!({})));
    openrouter_402_in_flight: RateLimit <= (402, router("no", json!({ "limit_source": "openrouter_in_flight_budget" })));
    openrouter_403_moderation: Format <=
        (403, router("no", json!({ "reasons": ["violence"], "error_type": "permission_denied" }))),
        (403, router("no", json!({ "flagged_input": "invalid api key" }))),
        (403, router("Request blocked: prompt injection", Value::Null));
    openrouter_auth: Auth <=
        (401, router("no", json!({ "error_type": "authentication" }))),
        (403, router("no", json!({ "error_type": "permission_denied" })));
    openrouter_context: ContextOverflow <= (400, router("no", json!({ "error_type": "context_length_exceeded" })));
    openrouter_timeouts: Timeout <= (408, router("no", json!({}))), (524, router("no", json!({})));
    openrouter_down: Overloaded <= (502, router("no", json!({}))), (503, router("no", json!({}))), (529, router("no", json!({})));

    ollama_404: ModelNotFound <= (404, json!({ "error": "model 'm' not found" }));
    ollama_busy: Overloaded <= (503, json!({ "error": "server busy, please try again" }));
    ollama_context: ContextOverflow <=
        (400, json!({ "error": "the input length exceeds the context length" })),
        (400, worded(INVALID, "the prompt is longer than the context length"));
    llama_cpp_context: ContextOverflow <= (400, coded("exceed_context_size_error", 400));
    llama_cpp_unavailable: Overloaded <= (503, coded("unavailable_error", 503));
    llama_cpp_500_for_an_image: Format <= (500, worded("server_error", "image input is not supported - hint: add mmproj"));
    vllm_context: ContextOverflow <= (400, json!({ "object": "error", "message": "This model's maximum context length is 8 tokens." }));
    vllm_404: ModelNotFound <= (404, json!({ "object": "error", "message": "The model `m` does not exist." }));

    llama_cpp_context_in_words: ContextOverflow <=
        (400, worded(INVALID, "Context size has been exceeded.")),
        (500, worded("server_error", "Context size has been exceeded."));
    xai_and_groq_context: ContextOverflow <=
        (400, json!({ "error": "This model's maximum prompt length is 131072 but the request contains 140000 tokens." })),
        (400, worded(INVALID, "Please reduce the length of the messages or completion."));
    openai_429_that_no_wait_helps: ContextOverflow <=
        (429, json!({ "error": {
            "message": "Request too large for gpt-x in organization org-1 on tokens per min (TPM): Limit 30000, Requested 41000.",
            "type": "tokens",
            "code": "rate_limit_exceeded",
        } }));
    litellm_budget: Billing <=
        (400, coded("budget_exceeded", "400")), (422, coded("budget_exceeded", "422")), (429, coded("budget_exceeded", "429"));
    an_image_that_the_model_cannot_take: Format <=
        (404, router("No endpoints found that support image input", json!({}))),
        (400, worded(INVALID, "Invalid content type. image_url is only supported by certain models."));
    a_400_about_the_key: Auth <=
        (400, worded(INVALID, "Invalid API key")), (400, json!({ "error": "Incorrect API key provided: xa***bc." }));

    other_400s: Format <= (400, ""), (422, json!({ "detail": [{ "msg": "no" }] }));
    other_auth: Auth <= (401, ""), (403, "<html>Forbidden</html>");
    other_402: Billing <= (402, "");
    other_timeouts: Timeout <= (408, ""), (504, "<html>Gateway Timeout</html>");
    other_429: RateLimit <= (429, "slow down");
    other_5xx: Overloaded <= (500, ""), (502, "<html>Bad Gateway</html>"), (599, "null");
    anything_else: Unknown <= (302, ""), (409, ""), (200, "<html>Sign in to the Wi-Fi</html>"), (200, "{}");

    a_quoted_message_cannot_disable_a_key: Format <=
        (400, worded(INVALID, "Invalid content 'my credit balance is too low'")),
        (400, worded(INVALID, "'insufficient credits' is not one of the roles")),
        (422, worded(INVALID, "Unexpected value: budget has been exceeded")),
        (400, worded(INVALID, "messages.0: unexpected organization has been disabled")),
        (400, worded(INVALID, "1 validation error [input=Please pass a valid API key]"));
    an_unstreamed_error_under_200: Overloaded <= (200, json!({ "error": { "code": 502, "message": "down" } }));
}

#[tokio::test]
async fn real_errors_of_llama_cpp() {
    for (raw, expected) in [
        (include_str!("../captures/openai-401.http"), Auth),
        (include_str!("../captures/anthropic-401.http"), Auth),
        (
            include_str!("../captures/openai-overflow-stream.http"),
            ContextOverflow,
        ),
        (
            include_str!("../captures/anthropic-overflow-stream.http"),
            ContextOverflow,
        ),
        (
            include_str!("../captures/llama-health-503-loading.http"),
            Overloaded,
        ),
        (include_str!("../captures/openai-bad-json.http"), Format),
    ] {
        check(Canned::captured(raw), expected).await;
    }
}

#[tokio::test]
async fn an_error_that_opens_a_200_stream_fails_the_call() {
    let late = json!({
        "error": { "code": 502, "message": "down", "metadata": { "error_type": "provider_unavailable" } },
        "choices": [{ "index": 0, "delta": { "content": "" }, "finish_reason": "error" }],
    });
    for (event, expected) in [
        (late, Overloaded),
        (worded("overloaded_error", "no"), Overloaded),
        (worded("rate_limit_error", "no"), RateLimit),
        (worded(INVALID, "Your credit balance is too low"), Billing),
        (gemini("UNAVAILABLE", "no", json!([])), Overloaded),
        (json!({ "error": "out of memory" }), Unknown),
    ] {
        check(Canned::stream([event]), expected).await;
    }
    let error = error_of(Canned::stream([worded("overloaded_error", "no")])).await;
    assert_eq!(typed(&error).status(), Some(529));
}

#[tokio::test]
async fn status_wait_and_advice_are_carried() {
    let response = Canned::new(429, "")
        .header("retry-after-ms", "1500")
        .header("x-should-retry", "false");
    let error = error_of(response).await;
    let error = typed(&error);
    let found = (error.status(), error.retry_after(), error.should_retry());
    assert_eq!(
        found,
        (Some(429), Some(Duration::from_millis(1500)), Some(false))
    );
}

#[tokio::test]
async fn geminis_wait_is_in_the_body_and_a_daily_quota_is_not_worth_it() {
    for (quota, advice) in [
        ("RequestsPerMinute", None),
        ("RequestsPerDayPerModel", Some(false)),
    ] {
        let details = json!([{ "violations": [{ "quotaId": quota }] }, { "retryDelay": "37s" }]);
        let error = error_of(Canned::new(
            429,
            gemini("RESOURCE_EXHAUSTED", QUOTA, details),
        ))
        .await;
        assert_eq!(
            (typed(&error).retry_after(), typed(&error).should_retry()),
            (Some(secs(37)), advice)
        );
    }
}

#[tokio::test]
async fn a_quoted_key_is_scrubbed() {
    for quote in [KEY, &KEY[10..], "sk-live-************2b1c"] {
        let body = worded(
            INVALID,
            &format!("Incorrect API key provided: {quote} (see the docs)"),
        );
        for response in [Canned::new(401, &body), Canned::stream([body])] {
            let shown = shown(&error_of(response).await);
            assert!(
                shown.contains("provided: [redacted] (see") && !shown.contains("2b1c"),
                "{shown}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_or_stalled_error_body_still_gives_its_class() {
    let error = error_of(Canned::new(502, "ก\n".repeat(100_000)).pause(hours(1))).await;
    assert!(class(&error) == Overloaded && error.to_string().chars().count() < 600);
    check(Canned::new(429, "{").pause(hours(1)), RateLimit).await;
    check(Canned::new(401, "{").reset(), Auth).await;
}
