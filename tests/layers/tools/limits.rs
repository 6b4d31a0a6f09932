//! The caps on rounds, calls, results and context.

use tokio::time::Instant;
use tower::{Layer, ServiceExt};
use tower_reply::{
    Prompt, ToolLayer,
    message::{ErrorClass, Message},
    testing::{RecordingSink, Script, ScriptedModel},
    tools::{ToolHandler, ToolsConfig},
};

use super::{Ledger, bot, results, results_of};
use crate::support::{llm_error, ms, say};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Count {
    times: usize,
}

fn repeat() -> ToolHandler {
    ToolHandler::from_fn("repeat", "", async |count: Count, _| {
        Ok("ก".repeat(count.times))
    })
}

fn calls(name: &str, arguments: &str, count: usize) -> Script {
    (0..count).fold(Script::new(), |script, _| script.tool_call(name, arguments))
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_a_round_run_side_by_side_within_the_bound() {
    let (ledger, start) = (Ledger::default(), Instant::now());
    let layer = ToolLayer::new().with_tool(ledger.tool("look", 100));
    let results = results_of(layer.with_max_concurrency(4), calls("look", "{}", 9)).await;
    assert_eq!((results.len(), start.elapsed()), (9, ms(300)));
    let ids: std::collections::HashSet<_> = ledger
        .requests()
        .into_iter()
        .map(|it| it.context.call_id().to_owned())
        .collect();
    assert_eq!(ids.len(), 9);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_never_stops_calling_is_told_and_then_stopped() {
    let (ledger, sink) = (Ledger::default(), RecordingSink::new());
    let model = ScriptedModel::from_fn(|_| calls("look", "{}", 1));
    let tools = ToolLayer::new().with_tool(ledger.tool("look", 0));
    say(&bot(tools.with_max_rounds(3), &model, &sink), "go").await;
    assert_eq!((ledger.requests().len(), model.calls()), (3, 5));
    assert!(
        results(&model.prompts()[4])[0]
            .output
            .contains("no more tools")
    );
    assert_eq!(sink.texts(), ["(That took too many steps, so I stopped.)"]);
}

#[tokio::test(start_paused = true)]
async fn the_most_that_a_turn_may_do_fits_in_its_checkpoints() {
    for calls_in_round in [1, 3, 64] {
        let script = move |_: &Prompt| calls("repeat", r#"{"times": 20000}"#, calls_in_round);
        let (model, sink) = (ScriptedModel::from_fn(script), RecordingSink::new());
        let tools = ToolLayer::new()
            .with_tool(repeat())
            .with_max_rounds(usize::MAX);
        say(&bot(tools, &model, &sink), "go").await;
        assert_eq!(sink.texts(), ["(That took too many steps, so I stopped.)"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_with_too_many_calls_runs_none() {
    let ledger = Ledger::default();
    let llm = ToolLayer::new().with_tool(ledger.tool("look", 0));
    let llm = llm.layer(ScriptedModel::always(calls("look", "{}", 65)));
    let reply = llm.oneshot(Prompt::user("go")).await.unwrap();
    let error = reply.into_text().await.unwrap_err();
    assert!(error.to_string().contains("64 calls") && ledger.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_long_result_is_cut_and_says_so() {
    let layer = ToolLayer::new()
        .with_tool(repeat())
        .with_max_result_bytes(10);
    let results = results_of(layer, calls("repeat", r#"{"times": 100}"#, 1)).await;
    let expected = "กกก\n[The result is cut here. 291 more bytes are left out.]";
    assert_eq!(results[0].output, expected);
}

#[tokio::test(start_paused = true)]
async fn an_overflow_after_a_tool_shrinks_the_prompt() {
    let size = |prompt: &Prompt| {
        let earlier: usize = prompt.messages().iter().map(|it| it.text().len()).sum();
        earlier
            + results(prompt)
                .iter()
                .map(|it| it.output.len())
                .sum::<usize>()
    };
    for (history, times, room, fits) in [
        (0, 9_000, 5_000, true),
        (8, 300, 3_000, true),
        (0, 9_000, 10, false),
    ] {
        let model = ScriptedModel::from_fn(move |prompt| match results(prompt).len() {
            0 => calls("repeat", &format!(r#"{{"times": {times}}}"#), 1),
            _ if size(prompt) > room => Script::new().fail(llm_error(ErrorClass::ContextOverflow)),
            _ => "Done".into(),
        });
        let exchange = [Message::user("x".repeat(500)), Message::assistant("y")];
        let earlier = exchange.iter().cycle().take(2 * history).cloned();
        let prompt = Prompt::new(earlier.chain([Message::user("go")]));
        let reply = ToolLayer::new()
            .with_tool(repeat())
            .layer(model.clone())
            .oneshot(prompt);
        assert_eq!(reply.await.unwrap().into_text().await.is_ok(), fits);
        let last = model.prompts().pop().unwrap();
        assert!(model.calls() < 10 && last.messages().iter().any(|it| it.text() == "go"));
    }
}

#[test]
fn a_setting_out_of_range_names_its_key() {
    for key in [
        "max_rounds",
        "max_concurrency",
        "timeout_ms",
        "max_result_bytes",
        "approval_timeout_ms",
    ] {
        let config: ToolsConfig = serde_json::from_value(serde_json::json!({ key: 0 })).unwrap();
        assert_eq!(config.layer().unwrap_err().key(), key);
    }
}
