//! Sends one call, once, and tells a call that did not run from one that may have.

use std::{fmt::Display, io, sync::Arc, time::Duration};

use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResponse},
    transport::DynamicTransportError,
};
use serde_json::Value;
use tokio::{sync::Notify, time::timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    connection::{Link, describe},
    content::output_of,
    error::quote,
    http::HttpError,
    server::Server,
};
use crate::tools::ToolOutput;

/// How long a call waits for a server that is down.
const RESTART_WAIT: Duration = Duration::from_secs(10);

/// It quotes neither the call nor the server, so it can be logged.
#[derive(Debug, thiserror::Error)]
#[error("the call was sent, but its outcome is unknown: {0}")]
pub(super) struct OutcomeUnknown(String);

/// Has the server checked, unless the call gets a result. One that is dropped may have timed out on a
/// server that hangs.
struct RecheckOnDrop(Option<Arc<Notify>>);

impl Drop for RecheckOnDrop {
    fn drop(&mut self) {
        if let Some(recheck) = &self.0 {
            recheck.notify_one();
        }
    }
}

pub(super) async fn call(
    server: Arc<Server>,
    tool: String,
    arguments: Value,
) -> Result<ToolOutput, OutcomeUnknown> {
    let Value::Object(arguments) = arguments else {
        return Ok(not_run("its arguments must be a JSON object"));
    };
    let Some((link, _running)) = link_of(&server).await else {
        return Ok(not_run("its server is down"));
    };
    let mut recheck = RecheckOnDrop(Some(link.recheck.clone()));
    let params = CallToolRequestParams::new(tool).with_arguments(arguments);
    // The other forms of this method call again when the server asks for input.
    match link.peer.call_tool_once(params).await {
        Ok(CallToolResponse::Complete(result)) => {
            recheck.0 = None;
            Ok(output_of(result))
        }
        Ok(CallToolResponse::InputRequired(_)) => Ok(ToolOutput::error(
            "The tool did not finish: it asked for more input, which cannot be given here.",
        )),
        Ok(_) => Err(OutcomeUnknown(
            "the server runs it as a task, which is not followed".into(),
        )),
        Err(error) => match &error {
            ServiceError::McpError(_) => {
                let answer = quote(&describe(&error), &server.secrets);
                Ok(ToolOutput::error(format!(
                    "The tool's server answered with {answer}"
                )))
            }
            ServiceError::TransportSend(cause) if had_no_effect(cause) => {
                Ok(not_run(describe(&error)))
            }
            _ => Err(OutcomeUnknown(describe(&error))),
        },
    }
}

/// The connection, which is not replaced while the token lives.
async fn link_of(server: &Server) -> Option<(Link, TaskTrackerToken)> {
    let is_open = |link: &Link| !link.peer.is_transport_closed();
    let mut states = server.state.clone();
    let up = states.wait_for(|state| state.link.as_ref().is_some_and(is_open));
    let state = timeout(RESTART_WAIT, up).await.ok()?.ok()?;
    let link = state.link.clone()?;
    let running = link.calls.token();
    Some((link, running))
}

fn had_no_effect(error: &DynamicTransportError) -> bool {
    match error.error.downcast_ref::<io::Error>() {
        // Nobody was left to read the end of the line.
        Some(error) => error.kind() == io::ErrorKind::BrokenPipe,
        None => HttpError::find(&*error.error).is_some_and(HttpError::had_no_effect),
    }
}

fn not_run(why: impl Display) -> ToolOutput {
    ToolOutput::error(format!("The tool was not run: {why}."))
}
