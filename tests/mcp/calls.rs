//! A call is sent once, and its result says whether it ran.

use std::io;

use futures::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    scripted::{Act, ERAS, Era, Scripted, event, text},
    support::*,
};

#[tokio::test(start_paused = true)]
async fn a_call_carries_its_arguments_and_the_headers_of_its_era() {
    for era in ERAS {
        let hotel = Scripted::new("hotel", era, &["book"]);
        let config = hotel.config().with_header("Authorization", "Bearer abc");
        let servers = hotel.builder(config.with_allow(["book"])).start().unwrap();
        let output = call_with(&servers, "book", json!({ "room": 7 })).await;
        assert_eq!(output.unwrap().text, "hotel ran book");
        servers.shutdown().await;

        assert_eq!(hotel.count("DELETE"), usize::from(era == Era::Legacy));
        let script = hotel.script();
        assert!(
            script
                .seen
                .iter()
                .all(|seen| seen.headers["authorization"] == "Bearer abc")
        );
        let call = script
            .seen
            .iter()
            .find(|seen| seen.method == "tools/call")
            .unwrap();
        assert_eq!(call.message["params"]["arguments"], json!({ "room": 7 }));
        let (version, (header, value)) = match era {
            Era::Modern => ("2026-07-28", ("mcp-name", "book")),
            Era::Legacy => ("2025-11-25", ("mcp-session-id", "0")),
        };
        assert_eq!(call.headers["mcp-protocol-version"], version);
        assert_eq!(call.headers[header], value);
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_that_are_no_object_are_not_sent() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    assert_not_run(call_with(&hotel.start().await, "book", json!([1])).await);
    assert_eq!(hotel.count("tools/call"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_may_have_run_has_an_unknown_outcome_and_is_not_repeated() {
    let huge = "x".repeat(17 << 20);
    let acts = [
        Act::Reset,
        Act::Status(500),
        Act::Status(504),
        Act::Status(408),
        Act::Status(303),
        Act::Failure(200, -32603),
        Act::Failure(200, -32001),
        Act::Failure(200, 0),
        Act::Failure(400, -32603),
        Act::Failure(460, -32602),
        Act::Failure(499, -32600),
        Act::Body("<html>".into()),
        Act::Result(json!({ "content": 7 })),
        Act::Body(huge.clone()),
        Act::Stream(format!("data: {huge}")),
        Act::Stream("not an event\n\n".into()),
    ];
    for era in ERAS {
        for act in acts.clone() {
            let hotel = Scripted::new("hotel", era, &["book"]);
            hotel.on("book", act);
            let servers = hotel.start().await;
            assert_unknown(timeout(seconds(60), call(&servers, "book")).await.unwrap());
            sleep(seconds(600)).await;
            assert_eq!(hotel.count("tools/call"), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_turned_away_says_that_it_did_not_run() {
    for era in ERAS {
        for status in [307, 400, 401, 403, 404, 413, 429] {
            let hotel = Scripted::new("hotel", era, &["book"]);
            hotel.on("book", Act::Status(status));
            let servers = hotel.start().await;
            assert_not_run(call(&servers, "book").await);
            sleep(seconds(600)).await;
            assert_eq!(hotel.count("tools/call"), 1, "{era:?} {status}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_session_is_replaced_without_sending_the_call_again() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
    let servers = hotel.start().await;
    hotel.script().session += 1;
    assert_not_run(call(&servers, "book").await);
    until("it has a new session", || hotel.count("initialize") == 2).await;
    sleep(seconds(5)).await;
    assert_eq!(hotel.count("tools/call"), 1);
    assert_eq!(answer(&servers, "book").await, "hotel ran book");
}

/// Starts a call whose stream has given an event id, and then breaks.
async fn break_stream(hotel: &Scripted) {
    until("the call arrives", || hotel.count("tools/call") == 1).await;
    let stream = hotel.script().streams.remove(0);
    stream
        .send(Err(io::ErrorKind::ConnectionReset.into()))
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_broken_stream_is_resumed_without_a_second_call() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
    hotel.on("book", Act::Stream("id: 41\ndata:\n\n".into()));
    let servers = hotel.start().await;
    let finish = async {
        break_stream(&hotel).await;
        let id = &hotel.messages("tools/call")[0]["id"];
        let result = json!({ "jsonrpc": "2.0", "id": id, "result": text("booked") });
        hotel.on("RESUME", Act::Stream(event(result)));
    };
    assert_eq!(tokio::join!(answer(&servers, "book"), finish).0, "booked");
    assert_eq!((hotel.count("tools/call"), hotel.count("RESUME")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_cannot_be_resumed_leaves_the_outcome_unknown() {
    for act in [
        Act::Status(404),
        Act::Status(405),
        Act::Status(503),
        Act::Reset,
    ] {
        let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
        hotel.on("book", Act::Stream("id: 41\ndata:\n\n".into()));
        hotel.on("RESUME", act);
        let servers = hotel.start().await;
        let call = timeout(seconds(30), call(&servers, "book"));
        assert_unknown(tokio::join!(call, break_stream(&hotel)).0.unwrap());
        assert_eq!(hotel.count("tools/call"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_too_large_is_not_asked_for_again() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
    hotel.on("book", Act::Stream("id: 41\ndata:\n\n".into()));
    let servers = hotel.start().await;
    let flood = async {
        until("the call arrives", || hotel.count("tools/call") == 1).await;
        let stream = hotel.script().streams[0].clone();
        for _ in 0..17 {
            stream
                .send(Ok(format!("data: {}\n", "x".repeat(1 << 20))))
                .unwrap();
        }
    };
    assert_unknown(tokio::join!(call(&servers, "book"), flood).0);
    assert_eq!(hotel.count("RESUME"), 0);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_call_cancels_it() {
    for era in ERAS {
        let hotel = Scripted::new("hotel", era, &["book"]);
        hotel.on("book", Act::Stream(String::new()));
        let servers = hotel.start().await;
        assert!(timeout(seconds(5), call(&servers, "book")).await.is_err());
        until("it hangs up", || hotel.script().streams[0].is_closed()).await;
        let cancelled = hotel.messages("notifications/cancelled");
        let ids: Vec<_> = cancelled
            .iter()
            .map(|message| &message["params"]["requestId"])
            .collect();
        match era {
            Era::Modern => assert!(ids.is_empty()),
            Era::Legacy => assert_eq!(ids, [&hotel.messages("tools/call")[0]["id"]]),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn slow_calls_hold_up_no_other() {
    for era in ERAS {
        let hotel = Scripted::new("hotel", era, &["slow", "book"]);
        hotel.on("slow", Act::Hang);
        let servers = hotel.start().await;
        let slow = join_all((0..100).map(|_| timeout(seconds(60), call(&servers, "slow"))));
        let quick = async {
            sleep(seconds(1)).await;
            let start = Instant::now();
            answer(&servers, "book").await;
            start.elapsed()
        };
        assert_eq!(tokio::join!(slow, quick).1, seconds(0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_error_goes_to_the_model_without_our_secrets() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    hotel.on("book", Act::Error("key hunter2hunter2 may not book"));
    let config = hotel.config().with_header("x-key", "hunter2hunter2");
    let servers = hotel.builder(config.with_allow(["*"])).start().unwrap();
    let output = call(&servers, "book").await.unwrap();
    assert!(output.is_error);
    assert_eq!(
        output.text,
        "The tool's server answered with error -32602: key [redacted] may not book"
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_code_that_means_refused_is_a_result() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    let servers = hotel.start().await;
    for code in [-32700, -32600, -32601, -32602, -32020, -32021, -32022] {
        hotel.on("book", Act::Failure(400, code));
        assert!(call(&servers, "book").await.unwrap().is_error, "{code}");
    }
    hotel.on("book", Act::Failure(200, -32603));
    let error = call(&servers, "book").await.unwrap_err().to_string();
    assert!(
        error.ends_with("unknown: the server answered with error -32603"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_has_no_secret_and_a_success_no_credential() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    let config = hotel
        .config()
        .with_header("Authorization", "Bearer hunter2hunter2");
    let config = config.with_header("x-branch", "riverside");
    let servers = hotel.builder(config.with_allow(["*"])).start().unwrap();
    for (is_error, expected) in [
        (true, "[redacted] at [redacted]"),
        (false, "[redacted] at riverside"),
    ] {
        let mut result = text("hunter2hunter2 at riverside");
        result["isError"] = is_error.into();
        hotel.on("book", Act::Result(result));
        assert_eq!(call(&servers, "book").await.unwrap().text, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_asks_for_input_is_not_called_again() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    hotel.on(
        "book",
        Act::Result(json!({ "resultType": "input_required", "requestState": "1" })),
    );
    let output = call(&hotel.start().await, "book").await.unwrap();
    assert!(output.is_error && output.text.contains("asked for more input"));
    assert_eq!(hotel.count("tools/call"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_servers_requests_are_refused_but_for_a_ping() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
    let form =
        json!({ "message": "Name?", "requestedSchema": { "type": "object", "properties": {} } });
    let requests = [
        (
            "sampling/createMessage",
            json!({ "messages": [], "maxTokens": 5 }),
        ),
        ("elicitation/create", form),
        ("roots/list", json!({})),
        ("ping", json!({})),
    ];
    let requests = requests.map(|(method, params)| {
        event(json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }))
    });
    hotel.on("book", Act::Stream(requests.concat()));
    let servers = hotel.start().await;
    let _ = timeout(seconds(5), call(&servers, "book")).await;

    assert_eq!(
        hotel.messages("initialize")[0]["params"]["capabilities"],
        json!({})
    );
    let answers = hotel.messages("POST");
    assert_eq!(answers.len(), 4);
    for answer in answers {
        match answer["id"] == "ping" {
            true => assert_eq!(answer["result"], json!({})),
            false => assert_eq!(answer["error"]["code"], -32601, "{answer}"),
        }
    }
}

#[cfg(feature = "testing")]
#[tokio::test(start_paused = true)]
async fn the_layer_runs_a_listed_tool_and_no_other() {
    use tower::{Layer, ServiceExt};
    use tower_reply::{
        Prompt,
        testing::{Script, ScriptedModel},
        tools::ToolLayer,
    };

    let hotel = Scripted::new("hotel", Era::Modern, &["rooms", "refund"]);
    let servers = hotel
        .builder(hotel.config().with_allow(["rooms"]))
        .start()
        .unwrap();
    let calls = Script::new()
        .tool_call("refund", "{}")
        .tool_call("rooms", "{}");
    let model = ScriptedModel::new([calls, Script::new().text("Two.")]);
    let service = ToolLayer::new().with_source(servers).layer(model.clone());
    let reply = service.oneshot(Prompt::user("Any rooms?")).await.unwrap();
    assert!(futures::StreamExt::all(reply, async |event| event.is_ok()).await);

    let sent = hotel.messages("tools/call");
    assert_eq!(
        (sent.len(), &sent[0]["params"]["name"]),
        (1, &json!("rooms"))
    );
    assert_eq!(model.calls(), 2);
}
