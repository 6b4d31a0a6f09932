use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::ServiceExt;
use tower_reply::{
    Error, Prompt,
    mcp::McpServers,
    tools::{ToolContext, ToolHandler, ToolOutput, ToolRequest, ToolSource},
};

pub fn context() -> ToolContext {
    ToolContext::of(&Prompt::user("hi"))
}

pub async fn tools(servers: &McpServers) -> Vec<ToolHandler> {
    servers.tools(&context()).await
}

pub async fn names(servers: &McpServers) -> Vec<String> {
    let tools = tools(servers).await;
    tools.iter().map(|tool| tool.tool().name.clone()).collect()
}

pub async fn tool(servers: &McpServers, name: &str) -> ToolHandler {
    let mut tools = tools(servers).await.into_iter();
    let found = tools.find(|tool| tool.tool().name == name);
    found.unwrap_or_else(|| panic!("{name} is not offered: {:?}", servers.status()))
}

pub async fn call_with(
    servers: &McpServers,
    name: &str,
    arguments: Value,
) -> Result<ToolOutput, Error> {
    let request = ToolRequest::new("1", arguments, context());
    tool(servers, name).await.service().oneshot(request).await
}

pub async fn call(servers: &McpServers, name: &str) -> Result<ToolOutput, Error> {
    call_with(servers, name, json!({})).await
}

/// The text of a call that succeeds.
pub async fn answer(servers: &McpServers, name: &str) -> String {
    let output = call(servers, name).await.unwrap();
    assert!(!output.is_error, "{}", output.text);
    output.text
}

#[track_caller]
pub fn assert_not_run(result: Result<ToolOutput, Error>) {
    let output = result.unwrap();
    assert!(
        output.is_error && output.text.starts_with("The tool was not run"),
        "{}",
        output.text
    );
}

#[track_caller]
pub fn assert_unknown(result: Result<ToolOutput, Error>) {
    let error = result.map(|output| output.text).unwrap_err().to_string();
    assert!(error.contains("its outcome is unknown"), "{error}");
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + seconds(90);
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        sleep(Duration::from_millis(20)).await;
    }
}

pub fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
