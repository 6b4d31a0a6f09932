//! Tokens are read in passing, or estimated.

use super::support::*;

/// Input, output, read from the cache, written to it, and reasoning; and whether it is an estimate.
type Counts = ([u64; 5], bool);

fn events(events: &[Value]) -> String {
    events
        .iter()
        .map(|it| format!("event: e\r\ndata: {it}\r\n\r\n"))
        .collect()
}

async fn used(path: &str, request: &str, scripts: impl IntoIterator<Item = Script>) -> Vec<Counts> {
    let (seen, upstream) = (Seen::default(), Upstream::new(scripts));
    let proxy = upstream.behind(builder(&layer()).with_observer(seen.clone()));
    post(&proxy, path, request).await;
    assert_eq!(upstream.calls()[0].body(), request);
    let counts = |it: Usage| {
        let (read, written) = (it.cached_tokens, it.cache_write_tokens);
        (
            [
                it.input_tokens,
                it.output_tokens,
                read,
                written,
                it.reasoning_tokens,
            ],
            it.is_estimate,
        )
    };
    seen.usage().into_iter().map(counts).collect()
}

async fn check(path: &str, body: &str, expected: Counts) {
    for size in [1, 2, 13, 1 << 20] {
        let script = ok("").send_in_frames_of(size, body);
        assert_eq!(
            used(path, STREAMED, [script]).await,
            [expected],
            "{size}: {body}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn chat_completions_report_their_usage() {
    let usage = json!({
        "prompt_tokens": 90, "completion_tokens": 30, "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 64},
        "completion_tokens_details": {"reasoning_tokens": 20},
    });
    let text = json!({"content": "\\\"usage\":{\"prompt_tokens\":1}}]\\"});
    let whole = json!({"choices": [{"message": text}], "usage": usage});
    let first = format!(r#"{{"usage":{usage},"choices":[{{"message":{text}}}]}}"#);
    let stream = events(&[
        json!({"choices": [{"delta": text}], "usage": null}),
        json!({"choices": [], "usage": usage}),
    ]);
    let stream = format!(": {{\"odd\n\n{stream}data: [DONE]\n\n");
    for body in [format!("{whole:#}"), first, stream] {
        check(CHAT, &body, ([90, 30, 64, 0, 20], false)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn responses_report_their_usage() {
    let whole = json!({"error": null, "output": [{"content": [{"text": "Hi"}]}], "usage": {
        "input_tokens": 90, "output_tokens": 30,
        "input_tokens_details": {"cached_tokens": 64},
        "output_tokens_details": {"reasoning_tokens": 20},
    }});
    let stream = events(&[
        json!({"type": "response.created", "response": {"usage": null}}),
        json!({"type": "response.output_text.delta", "delta": "Hi"}),
        json!({"type": "response.completed", "response": whole}),
    ]);
    for body in [whole.to_string(), stream] {
        check(RESPONSES, &body, ([90, 30, 64, 0, 20], false)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn messages_report_their_usage_without_the_caches_part() {
    let usage = |output| json!({"input_tokens": 6, "cache_read_input_tokens": 64, "cache_creation_input_tokens": 20, "output_tokens": output});
    let tool = json!({"type": "tool_use", "input": {"usage": {"output_tokens": 1}}});
    let whole = format!(r#"{{"usage":{},"content":[{tool}]}}"#, usage(30));
    let stream = [
        json!({"type": "message_start", "message": {"usage": usage(1)}}),
        json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Good day"}}),
        json!({"type": "message_delta", "usage": {"output_tokens": 30}}),
    ];
    for body in [whole, events(&stream)] {
        check(MESSAGES, &body, ([90, 30, 64, 20, 0], false)).await;
    }
    check(MESSAGES, &events(&stream[..2]), ([90, 3, 64, 20, 0], true)).await;
}

#[tokio::test(start_paused = true)]
async fn a_real_servers_streams_are_counted() {
    for (path, file, expected) in [
        (CHAT, "openai-stream.http", ([37, 8, 36, 0, 0], false)),
        (CHAT, "openai-stream-length.http", ([8, 4, 0, 0, 0], true)),
        (
            RESPONSES,
            "responses-tool-call.sse",
            ([172, 42, 171, 0, 0], false),
        ),
        (
            MESSAGES,
            "anthropic-stream.http",
            ([37, 8, 36, 0, 0], false),
        ),
    ] {
        let capture = std::fs::read_to_string(format!("tests/models/captures/{file}")).unwrap();
        let start = ["event:", "data:"]
            .iter()
            .find_map(|field| capture.find(field));
        check(path, &capture[start.unwrap()..], expected).await;
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_not_reported_is_estimated() {
    let call = json!({"choices": [{"delta": {"tool_calls": [{"function": {"arguments": "{\"a\":12}"}}]}}]});
    check(
        CHAT,
        &(DELTA.repeat(9) + &events(&[call])),
        ([8, 20, 0, 0, 0], true),
    )
    .await;
    let zeros = r#"{"choices":[{"message":{"content":"Good day"}}],"usage":{"prompt_tokens":0,"completion_tokens":0}}"#;
    check(CHAT, zeros, ([8, 2, 0, 0, 0], true)).await;
    let repeated = events(&[
        json!({"type": "response.output_text.delta", "delta": "Good day"}),
        json!({"type": "response.output_text.done", "text": "Good day"}),
    ]);
    check(RESPONSES, &repeated, ([8, 2, 0, 0, 0], true)).await;
}

#[tokio::test(start_paused = true)]
async fn a_picture_is_not_estimated_as_text() {
    for (content, range) in [
        (
            format!("data:image/png;base64,{}", "QUJD".repeat(100_000)),
            1500..4000,
        ),
        ("word\n".repeat(66_667), 100_000..100_100),
        ("word ".repeat(80_000), 100_000..100_100),
        ("ก".repeat(133_334), 100_000..100_100),
    ] {
        let request = json!({"model": "large", "input": content}).to_string();
        let input = used(CHAT, &request, [ok(DELTA)]).await[0].0[0];
        assert!(range.contains(&input), "{input}");
    }
}

#[tokio::test(start_paused = true)]
async fn usage_is_found_after_an_answer_of_any_length() {
    let long = ANSWER.replace("Hi", &"Hi ".repeat(1 << 19));
    let script = ok("").send_in_frames_of(16_000, &long);
    assert_eq!(
        used(CHAT, WHOLE, [script]).await,
        [([90, 30, 0, 0, 0], false)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_attempt_counts_if_the_provider_charged_for_it() {
    let answered = ([90, 30, 0, 0, 0], false);
    for free in [status(500, BUSY), status(429, SLOW_DOWN), ok(BUSY)] {
        assert_eq!(used(CHAT, WHOLE, [free, ok(ANSWER)]).await, [answered]);
    }
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error"}, "usage": {"input_tokens": 70}}});
    let counts = used(RESPONSES, WHOLE, [ok(&events(&[failed])), ok(ANSWER)]).await;
    assert_eq!(counts, [([70, 0, 0, 0, 0], false), answered]);
}

#[tokio::test(start_paused = true)]
async fn any_bytes_pass_unchanged() {
    let pieces = [
        "{",
        "}",
        "[",
        "]",
        "\"",
        "\\",
        ":",
        ",",
        "\n",
        "\r",
        "\"usage\":{",
        "\"error\"",
        "data:",
        "\"text\":\"",
        "\"input_tokens\":18446744073709551615",
        "***",
        "...",
        "é",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let noise: String = (0..60)
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let script = ok(DELTA).send_in_frames_of(random.usize(1..40), &noise);
        let response = post(&proxy(&layer(), [script]).0, MESSAGES, STREAMED).await;
        assert_eq!(*response.body(), format!("{DELTA}{noise}"));
    }
}
