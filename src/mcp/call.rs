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
    connection::{Link, describe, is_refusal},
    content::output_of,
    error::quote,
    http::HttpError,
    server::Server,
};
use crate::{
    tools::ToolOutput,
    util::{config::Secret, prefix},
};

/// How long a call waits for a server that is down.
const RESTART_WAIT: Duration = Duration::from_secs(10);
/// Bounds the work of looking for secrets.
const MAX_FAILURE_BYTES: usize = 256 << 10;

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
            Ok(without_secrets(output_of(result), &server))
        }
        Ok(CallToolResponse::InputRequired(_)) => Ok(ToolOutput::error(
            "The tool did not finish: it asked for more input, which cannot be given here.",
        )),
        Ok(_) => Err(OutcomeUnknown(
            "the server runs it as a task, which is not followed".into(),
        )),
        Err(error) => match &error {
            ServiceError::McpError(answer) if is_refusal(answer) => {
                let answer = quote(&describe(&error), &server.secrets);
                Ok(ToolOutput::error(format!(
                    "The tool's server answered with {answer}"
                )))
            }
            ServiceError::McpError(answer) => Err(OutcomeUnknown(format!(
                "the server answered with error {}",
                answer.code.0
            ))),
            ServiceError::TransportSend(cause) if had_no_effect(cause) => {
                Ok(not_run(describe(&error)))
            }
            _ => Err(OutcomeUnknown(describe(&error))),
        },
    }
}

/// A failure may quote any part of the config. A success loses only whole credentials, since another
/// value of `env`, such as a folder, may be what the model asked for.
fn without_secrets(mut output: ToolOutput, server: &Server) -> ToolOutput {
    if output.is_error {
        let kept = prefix(&output.text, MAX_FAILURE_BYTES);
        let mark = if kept.len() < output.text.len() {
            "…"
        } else {
            ""
        };
        output.text = server.secrets.scrub(kept) + mark;
    } else {
        for credential in server.config.credentials() {
            output.text = output.text.replace(credential, Secret::HIDDEN);
        }
    }
    output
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
