//! `ToolLayer` runs the model's calls. Retry and failover go inside it, around the model.

use tower::{Layer, ServiceExt};
use tower_reply::{message::*, testing::*, tools::ToolHandler, *};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Sum {
    numbers: Vec<f64>,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let add = async |sum: Sum, _| Ok(sum.numbers.iter().sum::<f64>());
    let tools = ToolLayer::new().with_tool(ToolHandler::from_fn("sum", "Adds numbers", add));

    // Stands in for a provider: it asks for the tool, and then reads its result.
    let model =
        ScriptedModel::from_fn(
            |prompt| match prompt.messages().last().map(Message::parts) {
                Some([Part::ToolResult(result)]) => Script::new().text(&result.output),
                _ => Script::new().tool_call("sum", r#"{"numbers": [19, 23]}"#),
            },
        );
    let reply = tools.layer(model).oneshot(Prompt::user("19 + 23?")).await?;
    assert_eq!(reply.into_text().await?, "42");
    Ok(())
}
