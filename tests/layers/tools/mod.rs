//! `ToolLayer` and its approvals.

mod approval;
mod limits;
mod rounds;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, layer::util::Identity, service_fn};
use tower_reply::{
    AccessLayer, BoxError, DefaultStack, Prompt, ToolLayer,
    markup::Format,
    message::{BoxBot, Part, Tool, ToolResult},
    testing::{Contract, RecordingSink, Script, ScriptedModel},
    tools::{Permission, ToolHandler, ToolRequest},
};

use crate::support::{bare_sessions, heap_growth, ms};

/// The requests that tools have begun to serve.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<Vec<ToolRequest>>>);

impl Ledger {
    /// A tool that takes `millis`, and gives its name.
    fn tool(&self, name: &'static str, millis: u64) -> ToolHandler {
        let ledger = self.clone();
        let service = service_fn(move |request| {
            ledger.0.lock().unwrap().push(request);
            async move {
                sleep(ms(millis)).await;
                Ok::<_, BoxError>(format!("{name} done"))
            }
        });
        ToolHandler::new(Tool::new(name, "", json!({ "type": "object" })), service)
    }

    fn requests(&self) -> Vec<ToolRequest> {
        self.0.lock().unwrap().clone()
    }

    fn arguments(&self) -> Vec<Value> {
        self.requests().into_iter().map(|it| it.arguments).collect()
    }
}

/// The results that end `prompt`.
fn results(prompt: &Prompt) -> Vec<ToolResult> {
    let parts = prompt.messages().last().unwrap().parts().iter();
    let results = parts.filter_map(|part| match part {
        Part::ToolResult(result) => Some(result.clone()),
        _ => None,
    });
    results.collect()
}

/// Takes `NAME ARGUMENTS` for a call, and says its results back. To all else it says "Hello".
fn obedient() -> ScriptedModel {
    ScriptedModel::from_fn(|prompt| {
        let outputs: Vec<_> = results(prompt).into_iter().map(|it| it.output).collect();
        match prompt.last_user_text().split_once(" {") {
            _ if !outputs.is_empty() => Script::new().text(outputs.join("; ")),
            Some((name, rest)) => Script::new().tool_call(name, format!("{{{rest}")),
            None => Script::new().text("Hello"),
        }
    })
}

/// The results that the model gets for the calls of `script`.
async fn results_of(layer: ToolLayer, script: Script) -> Vec<ToolResult> {
    let model = ScriptedModel::new([script, "Done".into()]);
    let reply = layer.layer(model.clone()).oneshot(Prompt::user("go")).await;
    assert_eq!(reply.unwrap().into_text().await.unwrap(), "Done");
    results(&model.prompts()[1])
}

/// Olga is an owner, and all others are guests.
fn stack(tools: ToolLayer, model: &ScriptedModel, sink: &RecordingSink) -> DefaultStack {
    let format = Format::plain().with_buttons(3, 1_000);
    DefaultStack::new(model.clone(), sink.clone(), format)
        .with_access(AccessLayer::new().with_owners(["olga"]).with_allowed(["*"]))
        .with_debounce(Identity::new())
        .with_human_delay(Identity::new())
        .with_session(bare_sessions())
        .with_tools(tools)
}

fn bot(tools: ToolLayer, model: &ScriptedModel, sink: &RecordingSink) -> BoxBot {
    stack(tools, model, sink).build()
}

#[test]
fn both_layers_keep_the_contract() {
    let tool = || Ledger::default().tool("book", 0);
    let layer = || ToolLayer::new().with_tool(tool().with_permission(Permission::Confirm));
    Contract::model()
        .with_memory_gauge(heap_growth)
        .check(layer);
    let answer = Contract::answer().with_memory_gauge(heap_growth);
    answer.check(|| layer().approvals());
}
