//! Streams that are split, slow, cut, empty or too large.

use futures::StreamExt;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::ServiceExt;
use tower_reply::{
    llm::ModelSettings,
    message::{BoxLlm, ErrorClass, Event, FinishReason},
};

use super::{
    anthropic, content, delta, dialects, finish, message_end, openai, says, text_block, usage_in,
};
use crate::support::{
    ask, class, events, hi, hours,
    http::{Canned, Server},
    refusal, secs, typed,
};

fn llm(response: Canned) -> tower_reply::llm::OpenAi {
    openai(&Server::always(response))
        .with_first_event_timeout(secs(30))
        .with_idle_timeout(secs(120))
}

#[tokio::test]
async fn events_and_characters_may_be_split_anywhere() {
    let text = "สวัสดี 👩‍👩‍👧 é";
    for newline in ["\n", "\r\n"] {
        let stream = format!(
            "\u{feff}: hello\n\ndata: {}\n\ndata: ping\n\ndata:{}\n\ndata: [DONE]",
            content(text),
            finish("stop")
        );
        let stream = stream.replace('\n', newline);
        for size in 1..40 {
            let pieces = stream.as_bytes().chunks(size).map(<[u8]>::to_vec);
            let response = pieces.fold(Canned::new(200, ""), Canned::bytes);
            assert_eq!(ask(&llm(response), hi()).await.unwrap(), text, "{size}");
        }
    }
}

#[tokio::test]
async fn a_stream_that_ends_with_neither_a_finish_reason_nor_done_is_broken() {
    let begun = || Canned::stream([content("par")]);
    for response in [begun(), begun().bytes("data: {\"choi"), begun().reset()] {
        let (events, error) = events(&llm(response), hi()).await;
        assert_eq!(events[1..], [Event::text("par")]);
        assert!(typed(&error.unwrap()).is_connection_fault());
    }
    assert!(typed(&refusal(&llm(Canned::new(200, "")), hi()).await).is_connection_fault());
}

#[tokio::test]
async fn a_clean_end_without_a_reason_is_a_whole_reply() {
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 3, "completion_tokens": 1 } });
    let done = Canned::stream([content("all"), usage]).bytes("data: [DONE]\n\n");
    let stop = Canned::stream([text_block(0, "all"), message_end("")[1..].to_vec()].concat());
    for llm in [
        BoxLlm::new(llm(done)),
        BoxLlm::new(anthropic(&Server::always(stop))),
    ] {
        let (events, error) = events(&llm, hi()).await;
        assert!(error.is_none(), "{error:?}");
        assert_eq!(
            (&events[1], events.last()),
            (
                &Event::text("all"),
                Some(&Event::Finish(FinishReason::Stop))
            )
        );
    }
}

#[tokio::test]
async fn a_proxy_is_told_not_to_compress() {
    let gzipped = || {
        Canned::new(200, "")
            .header("content-encoding", "gzip")
            .bytes(&b"\x1f\x8b\x08\0"[..])
    };
    let proxy = Server::new(
        move |request| match request.headers.get("accept-encoding") {
            Some(accepted) if accepted == "identity" => says(request, "ok"),
            _ => gzipped(),
        },
    );
    for llm in dialects(&proxy, &ModelSettings::new()) {
        assert_eq!(ask(&llm, hi()).await.unwrap(), "ok");
    }
    assert_eq!(proxy.received().len(), 3);

    let error = refusal(&llm(gzipped()), hi()).await;
    assert!(
        class(&error) == ErrorClass::Format && error.to_string().contains("gzip"),
        "{error}"
    );
}

#[tokio::test]
async fn only_message_stop_ends_a_messages_stream_and_what_was_used_is_still_told() {
    let start = json!({ "type": "message_start", "message": { "usage": { "input_tokens": 9 } } });
    let stream = [
        vec![start],
        text_block(0, "par"),
        message_end("end_turn")[..1].to_vec(),
    ]
    .concat();
    let (events, error) = events(&anthropic(&Server::always(Canned::stream(stream))), hi()).await;
    assert!(typed(&error.unwrap()).is_connection_fault());
    assert_eq!(usage_in(&events).input_tokens, 9);
}

#[tokio::test]
async fn an_error_in_mid_stream_follows_the_text_before_it() {
    let failure = json!({ "error": { "code": 429, "message": "no" } });
    let (events, error) = events(&llm(Canned::stream([content("par"), failure])), hi()).await;
    assert_eq!(
        (&events[1], class(&error.unwrap())),
        (&Event::text("par"), ErrorClass::RateLimit)
    );
}

#[tokio::test(start_paused = true)]
async fn a_whole_reply_survives_the_loss_of_its_usage() {
    let whole = || Canned::stream([content("all"), finish("stop")]);
    for response in [whole(), whole().reset(), whole().pause(hours(1))] {
        let start = Instant::now();
        assert_eq!(ask(&llm(response), hi()).await.unwrap(), "all");
        assert!(start.elapsed() <= secs(5));
    }
}

#[tokio::test]
async fn nothing_is_an_empty_reply_unless_the_limit_or_a_filter_explains_it() {
    let blank = |reason| {
        llm(Canned::stream([
            content(""),
            content(" \n"),
            finish(reason),
        ]))
    };
    assert_eq!(
        class(&refusal(&blank("stop"), hi()).await),
        ErrorClass::EmptyReply
    );
    assert_eq!(
        class(&refusal(&blank("content_filter"), hi()).await),
        ErrorClass::Format
    );
    let (cut, error) = events(&blank("length"), hi()).await;
    assert!(error.is_none() && cut.last() == Some(&Event::Finish(FinishReason::Length)));

    let silent = anthropic(&Server::always(Canned::stream(message_end("end_turn"))));
    assert_eq!(class(&refusal(&silent, hi()).await), ErrorClass::EmptyReply);

    let pensive = llm(Canned::stream([
        delta(json!({ "reasoning": "hm" })),
        finish("stop"),
    ]));
    assert_eq!(
        class(&events(&pensive, hi()).await.1.unwrap()),
        ErrorClass::EmptyReply
    );
}

#[tokio::test(start_paused = true)]
async fn reasoning_for_150_seconds_is_not_idle() {
    let think = |response: Canned, _| {
        response
            .event(delta(json!({ "reasoning": "hm" })))
            .pause(secs(10))
    };
    let response = (0..15)
        .fold(Canned::stream([]), think)
        .event(content("42"))
        .event(finish("stop"));
    let start = Instant::now();
    assert_eq!(ask(&llm(response), hi()).await.unwrap(), "42");
    assert_eq!(start.elapsed(), secs(150));
}

#[tokio::test(start_paused = true)]
async fn the_arguments_of_a_tool_call_are_progress() {
    let piece = delta(
        json!({ "tool_calls": [{ "index": 0, "function": { "name": "f", "arguments": "1" } }] }),
    );
    let response = (0..3).fold(Canned::stream([]), |response, _| {
        response.event(piece.clone()).pause(secs(100))
    });
    let (events, _) = events(&llm(response.event(finish("tool_calls"))), hi()).await;
    assert!(matches!(&events[1], Event::ToolCall(call) if call.arguments == "111"));
}

#[tokio::test(start_paused = true)]
async fn keep_alives_are_not_progress() {
    let chatter = |response: Canned, _| {
        let response = response.pause(secs(7)).bytes(": OPENROUTER PROCESSING\n\n");
        response.event(json!({ "type": "ping" })).event(content(""))
    };
    let start = Instant::now();
    let error = refusal(&llm((0..50).fold(Canned::stream([]), chatter)), hi()).await;
    assert_eq!(
        (class(&error), start.elapsed()),
        (ErrorClass::Timeout, secs(30))
    );

    let server = Server::always((0..50).fold(
        Canned::stream(text_block(0, "a")).event(content("a")),
        chatter,
    ));
    for llm in [
        BoxLlm::new(openai(&server)),
        BoxLlm::new(anthropic(&server)),
    ] {
        let start = Instant::now();
        let error = events(&llm, hi()).await.1.unwrap();
        assert_eq!(
            (class(&error), start.elapsed()),
            (ErrorClass::Timeout, secs(120))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn blanks_are_not_progress_before_the_first_output_or_after_it() {
    use serde_json::Value;
    type Delta = fn(&str) -> Value;
    fn block_delta(delta: Value) -> Value {
        json!({ "type": "content_block_delta", "index": 0, "delta": delta })
    }
    let opened =
        |block| json!({ "type": "content_block_start", "index": 0, "content_block": block });
    let ping = || json!({ "type": "ping" });
    let fields: [(usize, Value, Delta); 9] = [
        (0, ping(), content),
        (0, ping(), |text| delta(json!({ "reasoning": text }))),
        (0, ping(), |text| {
            let function = json!({ "name": "f", "arguments": text });
            delta(json!({ "tool_calls": [{ "index": 0, "function": function }] }))
        }),
        (1, ping(), super::text_delta),
        (
            1,
            ping(),
            |text| json!({ "type": "response.reasoning_text.delta", "delta": text }),
        ),
        (
            1,
            ping(),
            |text| json!({ "type": "response.function_call_arguments.delta", "delta": text }),
        ),
        (2, ping(), |text| block_delta(json!({ "text": text }))),
        (2, opened(json!({ "type": "thinking" })), |text| {
            block_delta(json!({ "thinking": text }))
        }),
        (2, opened(json!({ "type": "tool_use" })), |text| {
            block_delta(json!({ "partial_json": text }))
        }),
    ];
    for (field, (dialect, opening, delta)) in fields.into_iter().enumerate() {
        for (first, blank) in [
            ("", " "),
            ("", ""),
            ("a", " "),
            ("a", "\n\u{200b}"),
            ("a", ""),
        ] {
            let begun = Canned::stream([opening.clone(), delta(first)]);
            let response = (0..300).fold(begun, |it, _| it.pause(secs(1)).event(delta(blank)));
            let llm = &dialects(&Server::always(response), &ModelSettings::new())[dialect];
            let start = Instant::now();
            let error = ask(llm, hi()).await.unwrap_err();

            let case = format!("field {field}, {first:?} and then {blank:?}: {error}");
            assert_eq!(class(&error), ErrorClass::Timeout, "{case}");
            assert!((secs(120)..=secs(180)).contains(&start.elapsed()), "{case}");
            assert!(first.is_empty() || start.elapsed() == secs(120), "{case}");
            let advice = (!blank.is_empty()).then_some(false);
            assert_eq!(typed(&error).should_retry(), advice, "{case}");
            assert_eq!(typed(&error).is_transient(), blank.is_empty(), "{case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_prompt_arrives_whole() {
    let server = Server::new(|request| says(request, "ok"));
    let text = "word ".repeat(100_000) + "end";
    for llm in dialects(&server, &ModelSettings::new()) {
        let prompt = tower_reply::Prompt::user(&text);
        assert_eq!(ask(&llm, prompt).await.unwrap(), "ok");
        assert!(server.last().body.contains(&text));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_answers_times_out() {
    let router = axum::Router::new().fallback(std::future::pending::<()>);
    let llm = tower_reply::llm::OpenAi::new(router)
        .with_base_url("http://model.test")
        .unwrap();
    let start = Instant::now();
    assert_eq!(
        (class(&refusal(&llm, hi()).await), start.elapsed()),
        (ErrorClass::Timeout, secs(180))
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_not_a_slow_model() {
    let response = Canned::stream([content("a")])
        .pause(secs(1))
        .event(content("b"))
        .event(finish("stop"));
    let mut reply = llm(response).oneshot(hi()).await.unwrap();
    reply.next().await.unwrap().unwrap();
    sleep(hours(1)).await;
    assert_eq!(reply.into_text().await.unwrap(), "ab");
}

#[tokio::test]
async fn an_endless_event_or_tool_call_is_cut_off() {
    let megabyte = bytes::Bytes::from("x".repeat(1 << 20));
    for opening in ["data: {\"x\":\"", ": ", "{\"x\":\""] {
        let response = (0..10).fold(Canned::new(200, opening), |response, _| {
            response.bytes(megabyte.clone())
        });
        let error = refusal(&llm(response), hi()).await;
        assert!(
            format!("{error:#}").contains("larger than 8388608 bytes"),
            "{error:#}"
        );
    }
    let piece = delta(
        json!({ "tool_calls": [{ "index": 0, "function": { "arguments": "x".repeat(1 << 20) } }] }),
    );
    let piece = bytes::Bytes::from(format!("data: {piece}\n\n"));
    let response = (0..17).fold(Canned::stream([]), |response, _| {
        response.bytes(piece.clone())
    });
    assert!(
        refusal(&llm(response), hi())
            .await
            .to_string()
            .contains("too large")
    );
}

#[tokio::test]
async fn a_damaged_stream_ends_in_a_finish_or_a_typed_error() {
    let mut random = fastrand::Rng::with_seed(7);
    let captures = [
        include_str!("../captures/openai-stream.http"),
        include_str!("../captures/anthropic-stream.http"),
    ];
    for round in 0..600 {
        let capture = captures[round % 2];
        let mut body = capture.as_bytes()[capture.find("\r\n\r\n").unwrap_or(0)..].to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..body.len());
            match random.u8(..3) {
                0 => body[at] = random.u8(..),
                1 => body.truncate(at + 1),
                _ => body.insert(at, *random.choice(b"\n{}[]\":9").unwrap()),
            }
        }
        let server = Server::always(Canned::new(200, "").bytes(body));
        let llm = [
            BoxLlm::new(openai(&server)),
            BoxLlm::new(anthropic(&server)),
        ][round % 2]
            .clone();
        let last = match llm.oneshot(hi()).await {
            Ok(reply) => reply.collect::<Vec<_>>().await.pop().unwrap(),
            Err(error) => Err(error),
        };
        match last {
            Ok(event) => assert!(
                matches!(event, Event::Finish(_)),
                "round {round}: {event:?}"
            ),
            Err(error) => assert!(!matches!(
                class(&error),
                ErrorClass::Auth | ErrorClass::Billing
            )),
        }
    }
}
