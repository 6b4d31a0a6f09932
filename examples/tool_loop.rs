//! A tool loop is an `LlmService` around another one, so it goes wherever a model does.

use futures::TryStreamExt;
use serde_json::json;
use tower::{ServiceExt, service_fn};
use tower_reply::{BoxError, LlmService, Prompt, Reply, message::*};

const MAX_ROUNDS: usize = 8;

/// Put retry and failover around `model`, and not around the loop: they would run the tools again.
fn with_tools(model: impl LlmService) -> impl LlmService {
    let model = BoxLlm::new(model);
    service_fn(move |prompt| answer(model.clone(), prompt))
}

async fn answer(model: BoxLlm, prompt: Prompt) -> Result<Reply, Error> {
    let numbers = json!({ "type": "array", "items": { "type": "number" } });
    let schema = json!({ "type": "object", "properties": { "numbers": numbers } });
    let mut prompt = prompt.with_tool(Tool::new("sum", "Adds numbers", schema));
    let mut shown = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let mut reply = model.clone().oneshot(prompt.clone()).await?;
        reply.accept_restarts();
        let mut events: Vec<_> = reply.try_collect().await?;
        let restart = events.iter().rposition(|event| *event == Event::Restart);
        events.drain(..restart.map_or(0, |position| position + 1));

        let (mut said, mut results) = (Vec::new(), Vec::new());
        for event in &events {
            match event {
                Event::Text(text) => said.push(Part::Text(text.clone())),
                Event::Opaque(data) => said.push(Part::Opaque(data.clone())),
                Event::ToolCall(call) => {
                    said.push(Part::ToolCall(call.clone()));
                    results.push(run(call));
                }
                _ => {}
            }
        }
        shown.extend(events);
        if results.is_empty() {
            return Ok(Reply::from_events(shown));
        }
        shown.extend(results.iter().cloned().map(Event::ToolResult));
        prompt.push(Message::new(Role::Assistant, said));
        prompt.push(Message::new(
            Role::User,
            results.into_iter().map(Part::ToolResult),
        ));
    }
    Err(Error::new(format!(
        "no answer after {MAX_ROUNDS} rounds of tools"
    )))
}

fn run(call: &ToolCall) -> ToolResult {
    #[derive(serde::Deserialize)]
    struct Sum {
        numbers: Vec<f64>,
    }
    match (&*call.name, serde_json::from_str(&call.arguments)) {
        ("sum", Ok(Sum { numbers })) => {
            ToolResult::new(call, numbers.iter().sum::<f64>().to_string())
        }
        ("sum", Err(error)) => ToolResult::error(call, error.to_string()),
        _ => ToolResult::error(call, "no such tool"),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // Stands in for a provider: it asks for the tool, and then reads its result.
    let model = service_fn(async |prompt: Prompt| {
        let event = match prompt.messages().last().map(Message::parts) {
            Some([Part::ToolResult(result)]) => Event::text(format!("That is {}.", result.output)),
            _ => Event::ToolCall(ToolCall::new("1", "sum", r#"{"numbers": [19, 23]}"#)),
        };
        Ok::<_, Error>(Reply::from_events([event]))
    });

    let reply = with_tools(model).oneshot(Prompt::user("19 + 23?")).await;
    let answer = reply.map_err(Into::into)?.into_text().await?;
    assert_eq!(answer, "That is 42.");
    println!("{answer}");
    Ok(())
}
