//! The loop: what the model is offered, what runs, and what the chat sees.

use std::time::Duration;

use serde_json::json;
use tower::{Layer, ServiceExt, service_fn, timeout::TimeoutLayer};
use tower_reply::{
    BoxError, DedupeLayer, Outcome, PerRequestRetryLayer, Prompt, ToolLayer,
    message::{Attachment, ErrorClass, Event, FinishReason, Opaque, Part, Trust},
    testing::{RecordingSink, Script, ScriptedModel},
    tools::{Permission, ToolContext, ToolHandler, ToolOutput},
};

use super::{Ledger, bot, obedient, results, results_of, stack};
use crate::dedupe::SlowStore;
use crate::support::{call_at, chat, direct, llm_error, ms, say, timeline};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Stay {
    /// How many nights.
    nights: u32,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

#[tokio::test(start_paused = true)]
async fn a_typed_closure_has_a_schema_and_knows_who_asks() {
    let price = ToolHandler::from_fn(
        "price",
        "Prices a stay",
        async |stay: Stay, by: ToolContext| {
            let (who, chat) = (by.sender().unwrap().id(), by.address().unwrap());
            Ok(format!(
                "{} for {who}, a {}, in {chat}",
                stay.nights * 90,
                by.trust()
            ))
        },
    );
    let (model, sink) = (obedient(), RecordingSink::new());
    let bot = bot(ToolLayer::new().with_tool(price), &model, &sink);
    say(&bot, r#"price {"nights": 2}"#).await;
    assert_eq!(sink.texts(), ["180 for ann, a guest, in test:1"]);
    let schema = model.prompts()[0].tools()[0].parameters.clone();
    assert_eq!(schema["required"], json!(["nights"]));
    assert_eq!(
        schema["properties"]["nights"]["description"],
        "How many nights."
    );
    assert_eq!((schema.get("$schema"), schema.get("title")), (None, None));
}

#[tokio::test(start_paused = true)]
async fn words_go_before_a_slow_tool_and_typing_goes_on() {
    let first = Script::new().text("One moment.").tool_call("book", "{}");
    let model = ScriptedModel::new([first, "Booked.".into()]);
    let (ledger, sink) = (Ledger::default(), RecordingSink::new());
    let tools = ToolLayer::new().with_tool(ledger.tool("book", 20_000));
    say(&bot(tools, &model, &sink), "book it").await;
    assert_eq!(timeline(&sink), ["0 One moment.", "20000 Booked."]);
    assert!(
        sink.typing()
            .iter()
            .any(|at| (ms(10_000)..ms(20_000)).contains(at))
    );
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_failure_is_an_error_result() {
    let ledger = Ledger::default();
    let fails = async |_: Nothing, _| Err::<String, BoxError>("no rooms".into());
    let panics = async |_: Nothing, _| -> Result<String, BoxError> { panic!("a secret") };
    let layer = ToolLayer::new()
        .with_tool(ToolHandler::from_fn("typed", "", async |stay: Stay, _| {
            Ok(stay.nights)
        }))
        .with_tool(ToolHandler::from_fn("fails", "", fails))
        .with_tool(ToolHandler::from_fn("panics", "", panics))
        .with_tool(ledger.tool("slow", 61_000))
        .with_tool(
            ledger
                .tool("own_limit", 50)
                .with_layer(TimeoutLayer::new(ms(10))),
        );
    let cases = [
        (
            "typed",
            r#"{"nights": "two"}"#,
            "Invalid arguments: invalid type",
        ),
        ("slow", r#"{"nights": "#, "must be a JSON object"),
        ("slow", "[1]", "must be a JSON object"),
        ("fails", "{}", "no rooms"),
        ("panics", "", "the tool crashed"),
        ("slow", "{}", "timed out after 60s"),
        ("own_limit", "{}", "timed out"),
        ("made_up", "{}", "no such tool"),
    ];
    let script = cases
        .iter()
        .fold(Script::new(), |script, it| script.tool_call(it.0, it.1));
    let results = results_of(layer, script).await;
    assert_eq!(results.len(), cases.len());
    for (result, (name, _, words)) in results.iter().zip(cases) {
        assert!(result.is_error && result.name == name, "{result:?}");
        assert!(
            result.output.contains(words) && !result.output.contains("secret"),
            "{result:?}"
        );
    }
    assert_eq!(ledger.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_was_not_offered_is_not_run() {
    let (ledger, model, sink) = (Ledger::default(), obedient(), RecordingSink::new());
    let refund = ledger
        .tool("refund", 0)
        .with_permission(Permission::Elevated);
    let staff = ledger.tool("staff", 0);
    let for_members =
        move |by: &ToolContext| Vec::from_iter((by.trust() > Trust::Guest).then(|| staff.clone()));
    let bot = bot(
        ToolLayer::new().with_tool(refund).with_source(for_members),
        &model,
        &sink,
    );
    for text in ["refund {}", "staff {}"] {
        say(&bot, text).await;
    }
    assert_eq!(sink.texts(), ["There is no such tool."; 2]);
    assert!(ledger.requests().is_empty() && model.prompts()[0].tools().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_retry_or_a_restart_repeats_the_model_and_never_the_tool() {
    let ledger = Ledger::default();
    let model = ScriptedModel::new([
        // The reply starts over, so its first call must be forgotten.
        Script::new()
            .tool_call("book", r#"{"try": 1}"#)
            .event(Event::Restart)
            .tool_call("book", r#"{"try": 2}"#),
        Script::new().fail(llm_error(ErrorClass::Overloaded)),
        "Booked.".into(),
    ]);
    let llm = ToolLayer::new().with_tool(ledger.tool("book", 0));
    let llm = llm.layer(PerRequestRetryLayer::llm().layer(model.clone()));
    let prompt = Prompt::user("book it");
    let reply = llm.oneshot(prompt.clone()).await.unwrap();
    assert_eq!(reply.into_text().await.unwrap(), "Booked.");
    assert_eq!(ledger.arguments(), [json!({ "try": 2 })]);
    assert_eq!((model.calls(), prompt.turn().effects()), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn a_layer_above_that_asks_again_gets_the_same_calls_without_their_effects() {
    let ledger = Ledger::default();
    let first = Script::new().text("Wait.").tool_call("book", "{}");
    let model = ScriptedModel::new([first, Script::new().fail("down"), "Booked.".into()]);
    let llm = ToolLayer::new()
        .with_tool(ledger.tool("book", 0))
        .layer(model);
    let prompt = Prompt::user("book it");
    let ask = async || llm.clone().oneshot(prompt.clone()).await?.into_text().await;
    assert!(ask().await.is_err());
    assert_eq!(ask().await.unwrap(), "Wait.\n\nBooked.");
    assert_eq!(ledger.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_model_cannot_repeat_a_call_whose_outcome_is_unknown() {
    for (is_repeatable, runs) in [(false, 1), (true, 2)] {
        let ledger = Ledger::default();
        let call = |arguments| Script::new().tool_call("book", arguments);
        let model =
            ScriptedModel::new([call(r#"{"a":1}"#), call(r#"{ "a": 1 }"#), "Sorry.".into()]);
        let tool = ledger.tool("book", 99_000).with_repeatable(is_repeatable);
        let llm = ToolLayer::new().with_tool(tool).layer(model);
        let reply = llm.oneshot(Prompt::user("book it")).await.unwrap();
        reply.into_text().await.unwrap();
        assert_eq!(ledger.requests().len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn stop_cancels_the_tool_and_its_call_still_gets_a_result() {
    let calls = Script::new()
        .tool_call("book", "{}")
        .tool_call("book", "{}");
    let model = ScriptedModel::new([calls, "Hello".into()]);
    let (ledger, sink) = (Ledger::default(), RecordingSink::new());
    let tools = ToolLayer::new().with_tool(ledger.tool("book", 9_000));
    let bot = bot(tools.with_max_concurrency(1), &model, &sink);
    let stop = call_at(100, &bot, direct("/stop"));
    say(&bot, "book it").await;
    stop.await.unwrap().unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    say(&bot, "and?").await;

    let prompt = model.prompts().pop().unwrap();
    let parts = prompt.messages().iter().flat_map(|message| message.parts());
    let outputs: Vec<_> = parts
        .filter_map(|part| match part {
            Part::ToolResult(result) => Some(&result.output),
            _ => None,
        })
        .collect();
    assert!(
        outputs[0].contains("unknown") && outputs[1].contains("did not run"),
        "{outputs:?}"
    );
    assert_eq!(ledger.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn opaque_data_goes_back_and_a_note_is_said_once() {
    let (thought, note) = (
        Opaque::new("thinking", json!("x")),
        Event::Note("No images.".into()),
    );
    let start = Script::new().event(note);
    let first = start
        .clone()
        .event(Event::Opaque(thought.clone()))
        .tool_call("book", "{}");
    let model = ScriptedModel::new([first, start.text("Booked.")]);
    let sink = RecordingSink::new();
    let tools = ToolLayer::new().with_tool(Ledger::default().tool("book", 0));
    say(&bot(tools, &model, &sink), "book it").await;
    assert_eq!(sink.texts(), ["No images.", "Booked."]);
    assert_eq!(
        model.prompts()[1].messages()[1].parts()[0],
        Part::Opaque(thought)
    );
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_a_reply_that_was_cut_off_do_not_run() {
    let script = Script::new().tool_call("book", "{}");
    let model = ScriptedModel::always(script.event(Event::Finish(FinishReason::Length)));
    let (ledger, sink) = (Ledger::default(), RecordingSink::new());
    say(
        &bot(
            ToolLayer::new().with_tool(ledger.tool("book", 0)),
            &model,
            &sink,
        ),
        "go",
    )
    .await;
    assert_eq!(sink.texts(), ["(The reply reached its length limit.)"]);
    assert!(ledger.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_summary_is_offered_no_tool() {
    let (model, sink) = (obedient(), RecordingSink::new());
    let bot = bot(
        ToolLayer::new().with_tool(Ledger::default().tool("book", 0)),
        &model,
        &sink,
    );
    for text in ["hi", "/compact"] {
        say(&bot, text).await;
    }
    let offered: Vec<_> = model.prompts().iter().map(|it| it.tools().len()).collect();
    assert_eq!(offered, [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn one_tool_takes_the_file_of_another_by_its_id() {
    let photo = Attachment::image("image/png", "pixels");
    let output = ToolOutput::text("A map.").with_file(photo.clone());
    let draw = ToolHandler::from_fn("draw", "", move |_: Nothing, _| {
        std::future::ready(Ok(output.clone()))
    });
    let ledger = Ledger::default();
    let call = |name| Script::new().tool_call(name, "{}");
    let model = ScriptedModel::new([call("draw"), call("send"), "Sent.".into()]);
    let llm = ToolLayer::new()
        .with_tool(draw)
        .with_tool(ledger.tool("send", 0));
    let reply = llm
        .layer(model.clone())
        .oneshot(Prompt::user("go").with_address(chat()));
    reply.await.unwrap().into_text().await.unwrap();
    assert!(
        results(&model.prompts()[1])[0]
            .output
            .contains("file-0-0-0")
    );
    assert_eq!(ledger.requests()[0].context.file("file-0-0-0"), Some(photo));
}

#[tokio::test(start_paused = true)]
async fn a_name_that_no_provider_takes_or_that_is_taken_is_left_out() {
    let (ledger, model) = (Ledger::default(), obedient());
    let open = ToolHandler::new(
        ledger.tool("refund", 0).tool().clone(),
        service_fn(async |_| Ok::<_, BoxError>("")),
    );
    let layer = ToolLayer::new()
        .with_tool(ledger.tool("a.b", 0))
        .with_tool(
            ledger
                .tool("refund", 0)
                .with_permission(Permission::Elevated),
        )
        .with_tool(open)
        .with_tool(ledger.tool("book", 0));
    drop(
        layer
            .layer(model.clone())
            .oneshot(Prompt::user("hi"))
            .await
            .unwrap(),
    );
    let prompt = model.prompts().remove(0);
    assert_eq!(
        Vec::from_iter(prompt.tools().iter().map(|it| &it.name)),
        ["book"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_second_loop_on_a_turn_is_refused() {
    let ledger = Ledger::default();
    let llm = ToolLayer::new()
        .with_tool(ledger.tool("book", 10))
        .layer(obedient());
    let prompt = Prompt::user("book {}");
    let ask = async || llm.clone().oneshot(prompt.clone()).await?.into_text().await;
    let (first, second) = tokio::join!(biased; ask(), ask());
    assert!(
        first.is_ok()
            && second
                .unwrap_err()
                .to_string()
                .contains("tool loop already")
    );
    assert_eq!(ledger.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn without_an_inbox_a_redelivery_after_a_crash_repeats_no_effect() {
    let (ledger, store) = (Ledger::default(), SlowStore::seeded(1));
    let replica = || {
        let tools = ToolLayer::new()
            .with_tool(ledger.tool("book", 9_000_000))
            .with_timeout(Duration::MAX);
        let dedupe = DedupeLayer::default().with_store(store.clone());
        let stack = stack(tools, &obedient(), &RecordingSink::new());
        stack.with_dedupe(dedupe).build()
    };
    let message = || direct("book {}").with_id("1");
    let _running = call_at(0, &replica(), message());
    tokio::time::sleep(ms(5_000)).await;
    // It is told at once, where a key that is only claimed would make it wait for the first.
    let repeat = tokio::time::timeout(ms(5_000), replica().oneshot(message()));
    assert_eq!(repeat.await.unwrap().unwrap(), Outcome::Duplicate);
    assert_eq!(ledger.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn no_more_tools_are_offered_than_a_provider_takes() {
    let tool = |n| ToolHandler::from_fn(format!("t{n}"), "", async |_: Nothing, _| Ok(""));
    let (layer, model) = (
        (0..130)
            .map(tool)
            .fold(ToolLayer::new(), ToolLayer::with_tool),
        obedient(),
    );
    drop(
        layer
            .layer(model.clone())
            .oneshot(Prompt::user("hi"))
            .await
            .unwrap(),
    );
    assert_eq!(model.prompts()[0].tools().len(), 128);
}
