//! The caller's key stays on its side, and the providers' keys on theirs.

use http::HeaderValue;

use super::support::*;
use crate::logs::Logs;

fn stars(key: &str) -> String {
    "*".repeat(key.len())
}

#[tokio::test(start_paused = true)]
async fn the_callers_key_never_goes_upstream() {
    let logs = Logs::capture();
    let (proxy, upstream) = proxy(&with_fallbacks(), [status(500, BUSY)]);
    let encoded = KEY.replace('-', "%2D");
    for path in [CHAT, MESSAGES] {
        let request = request(&format!("{path}?beta=true&key=other&t={KEY}&u={encoded}"))
            .header("x-api-key", KEY)
            .header("api-key", KEY)
            .header("anthropic-trace", format!("from {KEY}"));
        send(&proxy, request, WHOLE).await;
    }
    let calls = upstream.calls();
    assert_eq!(calls.len(), 5);
    for call in calls {
        assert_eq!(call.uri().query(), Some("beta=true"));
        let mut values = call.headers().values().map(|it| it.to_str().unwrap());
        assert!(!values.any(|value| value.contains(KEY)));
    }
    let logs = logs.text();
    assert!(
        ![KEY, KEY_A, KEY_CLAUDE]
            .iter()
            .any(|key| logs.contains(key))
    );
}

#[tokio::test(start_paused = true)]
async fn a_provider_without_a_key_gets_none() {
    let (proxy, upstream) = proxy(&one_key(""), [ok(ANSWER)]);
    send(&proxy, request(CHAT).header("x-api-key", KEY), WHOLE).await;
    let headers = upstream.calls()[0].headers().clone();
    assert!(!headers.contains_key("authorization") && !headers.contains_key("x-api-key"));
}

#[tokio::test(start_paused = true)]
async fn a_quoted_key_is_masked_however_it_is_framed() {
    let error = format!(r#"{{"error":{{"message":"no use of {KEY_A}, é"}}}}"#);
    let echo = format!(r#"{{"choices":[],"debug":"Bearer {KEY_A}"}}"#);
    let event = format!("{DELTA}event: error\r\ndata: {error}\r\n\r\n");
    let long = format!(
        r#"{{"a":"{}{KEY_A}{}"}}"#,
        "x".repeat(69_985),
        "y".repeat(99)
    );
    for (code, body, sizes) in [
        (400, &error, &[1, 7, 999][..]),
        (429, &error, &[1, 999]),
        (500, &error, &[1, 999]),
        (200, &echo, &[1, 7, 999]),
        (200, &event, &[1, 7, 999]),
        (200, &long, &[1000, 70_000]),
        (400, &long, &[1000, 70_000]),
    ] {
        for &size in sizes {
            let script = status(code, "")
                .header("x-request-id", &format!("for {KEY_A}"))
                .send(if *body == event { DELTA } else { "" })
                .wait(1)
                .send_in_frames_of(size, body.strip_prefix(DELTA).unwrap_or(body));
            let response = post(&proxy(&one_key(KEY_A), [script]).0, CHAT, WHOLE).await;
            assert_eq!(response.status(), code);
            assert!(
                *response.body() == body.replace(KEY_A, &stars(KEY_A)),
                "{code} {size}"
            );
            assert!(!response.headers().contains_key("x-request-id"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn parts_of_a_key_are_masked_in_errors_and_nothing_else_is() {
    for (key, said, passed) in [
        (KEY_A, "key sk-first****TnBv.", "key ****************."),
        (KEY_A, "key sk-...TnBv", "key **********"),
        (KEY_A, "key sk-first-Zq81mXw4L", "key ******************"),
        (
            KEY_A,
            "***bold*** first... sk-...",
            "***bold*** first... sk-...",
        ),
        (
            "ollama",
            "key ollama, not ollamas",
            "key ******, not ollamas",
        ),
        ("nopass", r"a\nopass", "a*******"),
        (
            "/abcdefghijklmnopq",
            r"a\/abcdefghijklmnopq",
            "a*******************",
        ),
    ] {
        let error = |message| format!(r#"{{"error":{{"message":"{message}"}}}}"#);
        let event = |message| format!("{DELTA}data: {}\n\n", error(message));
        let (proxy, _) = proxy(&one_key(key), [status(400, &error(said)), ok(&event(said))]);
        assert_eq!(*post(&proxy, CHAT, WHOLE).await.body(), error(passed));
        assert_eq!(*post(&proxy, CHAT, STREAMED).await.body(), event(passed));
    }
}

#[tokio::test(start_paused = true)]
async fn a_placeholder_key_may_be_a_word_of_an_answer() {
    let answer = "data: {\"error\":null,\"delta\":\"On an \\\"error\\\": run ollama\"}\n\n";
    let (proxy, _) = proxy(&one_key("ollama"), [ok(answer)]);
    assert_eq!(post(&proxy, RESPONSES, STREAMED).await.body(), answer);
}

#[tokio::test(start_paused = true)]
async fn keys_in_a_providers_url_and_headers_are_masked() {
    let value = HeaderValue::try_from(format!("Bearer {KEY_SPARE}")).unwrap();
    let api = LlmApi::openai(&format!("http://main.test/v1?key={KEY_B}")).unwrap();
    let provider = Provider::new(api.with_header("helicone-auth", value));
    let upstream = Upstream::new([status(400, &format!("{KEY_B} {KEY_SPARE}"))]);
    let proxy = upstream.behind(builder(&one_key(KEY_A)).with_provider("main", provider));
    let expected = format!("{} {}", stars(KEY_B), stars(KEY_SPARE));
    assert_eq!(*post(&proxy, CHAT, WHOLE).await.body(), expected);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_cannot_be_searched_is_not_passed_on() {
    let (proxy, _) = proxy(
        &layer(),
        [status(400, KEY_A).header("content-encoding", "gzip")],
    );
    let response = post(&proxy, CHAT, WHOLE).await;
    assert_eq!(error_at(CHAT, &response).0, 400);
    assert!(!response.body().contains(KEY_A));
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_an_error_only_by_its_name_is_masked() {
    let events = "event: error\r\ndata: bad key ollama\r\n\r\ndata: run ollama\r\n\r\n";
    for size in [1, 999] {
        let (proxy, _) = proxy(
            &one_key("ollama"),
            [ok(DELTA).send_in_frames_of(size, events)],
        );
        let expected = DELTA.to_owned() + &events.replace("key ollama", "key ******");
        assert_eq!(*post(&proxy, CHAT, STREAMED).await.body(), expected);
    }
}
