//! Counts the calls of tools, for `/metrics`.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use futures::{FutureExt, future::BoxFuture};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use tower::util::MapFutureLayer;

use crate::{
    Error,
    message::Tool,
    tools::{ToolContext, ToolHandler, ToolOutput, ToolSource},
};

/// A server names its own tools, and may keep renaming them.
const MOST_TOOL_LABELS: usize = 256;
/// No tool can have this name.
const OTHER_TOOLS: &str = "(other)";

#[derive(Clone, Default)]
pub(super) struct CallCounter {
    family: Family<[(&'static str, String); 2], Counter>,
    tools: Arc<Mutex<HashMap<String, Outcomes>>>,
}

#[derive(Clone)]
struct Outcomes {
    succeeded: Counter,
    failed: Counter,
    interrupted: Counter,
}

/// A source whose tools' calls are counted.
pub(super) struct Counted {
    source: Arc<dyn ToolSource>,
    counter: CallCounter,
}

impl CallCounter {
    pub(super) fn around(&self, source: Arc<dyn ToolSource>) -> Counted {
        let counter = self.clone();
        Counted { source, counter }
    }

    pub(super) fn register_in(&self, registry: &mut Registry) {
        registry.register("tool_calls", "Tool calls that ran", self.family.clone());
    }

    fn count(&self, handler: ToolHandler) -> ToolHandler {
        let outcomes = self.outcomes(&handler.tool().name);
        handler.with_layer(MapFutureLayer::new(
            move |call: BoxFuture<'static, Result<ToolOutput, Error>>| {
                let outcomes = outcomes.clone();
                let mut count = CountOnDrop(outcomes.interrupted);
                call.inspect(move |result| {
                    count.choose(match result {
                        Ok(output) if !output.is_error => outcomes.succeeded,
                        _ => outcomes.failed,
                    });
                })
            },
        ))
    }

    fn outcomes(&self, tool: &str) -> Outcomes {
        let mut tools = self.tools.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcomes) = tools.get(tool) {
            return outcomes.clone();
        }
        // A label is not escaped.
        let tool = match tools.len() < MOST_TOOL_LABELS && Tool::is_valid_name(tool) {
            true => tool,
            false => OTHER_TOOLS,
        };
        let counter = |outcome: &str| {
            let labels = [("tool", tool.to_owned()), ("outcome", outcome.to_owned())];
            self.family.get_or_create(&labels).clone()
        };
        let outcomes = tools.entry(tool.into()).or_insert_with(|| Outcomes {
            succeeded: counter("succeeded"),
            failed: counter("failed"),
            interrupted: counter("interrupted"),
        });
        outcomes.clone()
    }
}

impl ToolSource for Counted {
    fn tools(&self, context: &ToolContext) -> BoxFuture<'static, Vec<ToolHandler>> {
        let counter = self.counter.clone();
        let count = move |tools: Vec<_>| tools.into_iter().map(|it| counter.count(it)).collect();
        self.source.tools(context).map(count).boxed()
    }

    fn may_need_approval(&self) -> bool {
        self.source.may_need_approval()
    }
}

/// A timeout, a stop or a panic drops a call.
struct CountOnDrop(Counter);

impl CountOnDrop {
    fn choose(&mut self, counter: Counter) {
        self.0 = counter;
    }
}

impl Drop for CountOnDrop {
    fn drop(&mut self) {
        self.0.inc();
    }
}
