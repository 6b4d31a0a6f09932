//! A tool that can be run, and where tools come from.

use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tower::{Layer, Service, ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{ToolContext, ToolOutput, ToolRequest, schema::schema_of};
use crate::{
    message::{BoxError, Elevated, Error, Tool},
    util::debug_fields,
};

/// A tool's service, with its type erased.
pub type BoxTool = BoxCloneSyncService<ToolRequest, ToolOutput, Error>;

/// Who may have a tool run, and whether they are asked first. A later one is stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Permission {
    /// It is offered to every sender, and runs at once.
    #[default]
    Allow,
    /// It is offered to every sender, and runs once they or an owner approve the call.
    Confirm,
    /// It is offered only to an owner under `/elevated`. With `ask` and `on` each call is confirmed,
    /// and with `full` it runs at once.
    Elevated,
}

/// A tool that the model can call: its description, the service that runs it, and its rules.
/// Cloning is cheap.
#[derive(Clone)]
#[must_use]
pub struct ToolHandler {
    tool: Arc<Tool>,
    service: BoxTool,
    permission: Permission,
    is_repeatable: bool,
    origin: Option<Arc<(String, String)>>,
}

debug_fields!(ToolHandler, tool.name, permission, is_repeatable);

impl ToolHandler {
    /// Runs `tool` with `service`. The model reads the text of the service's errors.
    pub fn new<S>(tool: Tool, service: S) -> Self
    where
        S: Service<ToolRequest, Response: Into<ToolOutput>, Error: Into<BoxError>>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send + 'static,
    {
        Self {
            tool: Arc::new(tool),
            service: boxed(service),
            permission: Permission::default(),
            is_repeatable: false,
            origin: None,
        }
    }

    /// Makes a tool of an async closure. The schema comes from the type of its first argument, which
    /// is a struct, and the fields' doc comments describe them to the model.
    pub fn from_fn<A, T, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        run: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Into<ToolOutput>,
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        let run = Arc::new(run);
        let service = service_fn(move |request: ToolRequest| {
            let arguments = serde_json::from_value(request.arguments);
            let call = arguments.map(|arguments| run(arguments, request.context));
            async move {
                match call {
                    Ok(call) => call.await.map(Into::into),
                    Err(error) => Ok(ToolOutput::error(format!("Invalid arguments: {error}"))),
                }
            }
        });
        Self::new(Tool::new(name, description, schema_of::<A>()), service)
    }

    /// Puts a tower layer around its service, such as a timeout or a concurrency limit.
    pub fn with_layer<L>(self, layer: L) -> Self
    where
        L: Layer<BoxTool>,
        L::Service: Service<ToolRequest, Response: Into<ToolOutput>, Error: Into<BoxError>>,
        L::Service: Clone + Send + Sync + 'static,
        <L::Service as Service<ToolRequest>>::Future: Send + 'static,
    {
        Self {
            service: boxed(layer.layer(self.service)),
            ..self
        }
    }

    /// Sets who may have it run. By default anyone may, unasked.
    pub fn with_permission(mut self, permission: Permission) -> Self {
        self.permission = permission;
        self
    }

    /// With `true`, a call that a crash cut off is run again. By default it is not, and the model is
    /// told that its outcome is unknown.
    pub fn with_repeatable(mut self, is_repeatable: bool) -> Self {
        self.is_repeatable = is_repeatable;
        self
    }

    /// Says that it is the tool `name` of `source`, such as an MCP server. A
    /// [route](crate::turn::Route::with_tools) can then name it as `source.name`, or as `source.*`.
    pub fn with_origin(mut self, source: impl Into<String>, name: impl Into<String>) -> Self {
        self.origin = Some(Arc::new((source.into(), name.into())));
        self
    }

    /// What the model is told of it.
    pub fn tool(&self) -> &Tool {
        &self.tool
    }

    /// Who may have it run.
    pub fn permission(&self) -> Permission {
        self.permission
    }

    /// Whether it is safe to run again.
    pub fn is_repeatable(&self) -> bool {
        self.is_repeatable
    }

    /// Its service, which checks no permission.
    pub fn service(&self) -> BoxTool {
        self.service.clone()
    }

    /// Whether an entry of a route's tools stands for it.
    pub(super) fn is_named(&self, entry: &str) -> bool {
        let by_origin = self.origin.as_deref().is_some_and(|(source, name)| {
            let rest = (entry.strip_prefix(source)).and_then(|rest| rest.strip_prefix('.'));
            rest.is_some_and(|rest| rest == "*" || rest == name)
        });
        by_origin || entry == "*" || entry == self.tool.name
    }

    pub(super) fn is_offered(&self, context: &ToolContext) -> bool {
        self.permission != Permission::Elevated || context.elevated() != Elevated::Off
    }

    pub(super) fn needs_approval(&self, context: &ToolContext) -> bool {
        match self.permission {
            Permission::Allow => false,
            Permission::Confirm => true,
            Permission::Elevated => context.elevated() != Elevated::Full,
        }
    }
}

fn boxed<S>(service: S) -> BoxTool
where
    S: Service<ToolRequest, Response: Into<ToolOutput>, Error: Into<BoxError>>,
    S: Clone + Send + Sync + 'static,
    S::Future: Send + 'static,
{
    BoxTool::new(service.map_response(Into::into).map_err(Error::new))
}

/// Tools that vary with the time, the chat or the sender, as those of an MCP server do.
///
/// A closure from a [`ToolContext`] to a list of tools is one, and so is a single [`ToolHandler`].
pub trait ToolSource: Send + Sync + 'static {
    /// The tools for one turn. The turn waits for this, so answer from memory.
    fn tools(&self, context: &ToolContext) -> BoxFuture<'static, Vec<ToolHandler>>;

    /// Whether any of its tools could need approval. If none can, a bot has no `/approve`, and
    /// does not look for a question at each message.
    fn may_need_approval(&self) -> bool {
        true
    }
}

impl ToolSource for ToolHandler {
    fn tools(&self, _: &ToolContext) -> BoxFuture<'static, Vec<ToolHandler>> {
        ready(vec![self.clone()]).boxed()
    }

    fn may_need_approval(&self) -> bool {
        self.permission != Permission::Allow
    }
}

impl<F> ToolSource for F
where
    F: Fn(&ToolContext) -> Vec<ToolHandler> + Send + Sync + 'static,
{
    fn tools(&self, context: &ToolContext) -> BoxFuture<'static, Vec<ToolHandler>> {
        ready(self(context)).boxed()
    }
}
