//! Decides which tools a turn is offered. No other can run in it.

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;

use super::{LOG, ToolContext, ToolHandler, ToolSource, approval::SessionQuestions};
use crate::{message::Tool, turn::Route};

/// OpenAI refuses a request with more.
const MOST_TOOLS: usize = 128;

/// In the order of their sources. The tools that came with the prompt keep their names.
pub(super) async fn offered(
    sources: &[Arc<dyn ToolSource>],
    context: &ToolContext,
    callers_tools: &[Tool],
) -> Vec<ToolHandler> {
    let route: Route = context.turn().get().unwrap_or_default();
    if route.tools().is_some_and(<[_]>::is_empty) {
        return Vec::new();
    }
    // As when the program has the model write to a chat. Nobody could approve a call.
    let has_no_asker =
        context.sender().is_none() && context.turn().get::<SessionQuestions>().is_some();
    let is_offered = |handler: &ToolHandler| {
        let is_listed = |entries: &[String]| entries.iter().any(|it| handler.is_named(it));
        let can_run = !has_no_asker || !handler.needs_approval(context);
        handler.is_offered(context) && route.tools().is_none_or(is_listed) && can_run
    };
    let lists = join_all(sources.iter().map(|source| source.tools(context))).await;
    let mut names: HashSet<_> = callers_tools.iter().map(|it| it.name.clone()).collect();
    let mut handlers = Vec::new();
    for handler in lists.into_iter().flatten() {
        let name = &handler.tool().name;
        // Before the other checks, so that a name means one tool for every sender and place.
        if !names.insert(name.clone()) || !Tool::is_valid_name(name) {
            tracing::error!(target: LOG, name, "a tool is left out: its name is taken or not valid");
        } else if is_offered(&handler) {
            handlers.push(handler);
        }
    }
    let room = MOST_TOOLS.saturating_sub(callers_tools.len());
    if handlers.len() > room {
        let left_out = handlers.drain(room..).count();
        tracing::error!(target: LOG, left_out, "a turn is offered only its first {MOST_TOOLS} tools");
    }
    handlers
}
