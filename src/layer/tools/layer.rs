use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tower::{Layer, Service};

use super::{
    ApprovalLayer, ToolHandler, ToolSource, ToolsConfig,
    approval::QuestionStore,
    config::{MOST_RESULT_BYTES_IN_TURN, MOST_ROUNDS},
    runner::Toolbox,
    tool_loop,
};
use crate::{
    message::{BoxError, Error, Prompt, Reply},
    state::{MemoryRecords, RecordStore},
    util::{
        boxed_future,
        config::{InvalidValue, to_millis},
        debug_fields, inner_accessors, take_ready,
    },
};

/// Offers tools to the model, and runs its calls. The [module](super) says where it goes.
///
/// A turn has one loop, and a second one beside it fails. A layer or a tool that asks the model
/// something else uses a new turn, or marks its prompt with [`Prompt::without_tool_loop`].
#[derive(Clone)]
#[must_use]
pub struct ToolLayer {
    toolbox: Toolbox,
    store: Arc<dyn RecordStore>,
}

debug_fields!(ToolLayer, toolbox.config);

impl ToolsConfig {
    /// A layer with these settings, and no tool yet.
    pub fn layer(&self) -> Result<ToolLayer, InvalidValue> {
        self.check()?;
        let mut layer = ToolLayer::new();
        layer.toolbox.config = self.clone();
        Ok(layer)
    }
}

impl Default for ToolLayer {
    fn default() -> Self {
        Self {
            toolbox: Toolbox::default(),
            store: Arc::new(MemoryRecords::default()),
        }
    }
}

impl ToolLayer {
    /// A layer with no tool yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool. Its name has 1 to 64 letters, digits, `_` or `-`. A tool with any other name, or
    /// with that of an earlier one, is left out, and an error is logged.
    pub fn with_tool(self, tool: ToolHandler) -> Self {
        self.with_source(tool)
    }

    /// Adds the tools that `source` gives for each turn.
    pub fn with_source(mut self, source: impl ToolSource) -> Self {
        self.toolbox.sources.push(Arc::new(source));
        self
    }

    /// Keeps the calls that wait for approval in `store`, so that they survive a restart and reach
    /// every replica. By default they are in memory.
    pub fn with_store(mut self, store: impl RecordStore) -> Self {
        self.store = Arc::new(store);
        self
    }

    /// Sets [`max_rounds`](ToolsConfig::max_rounds), within its range.
    pub fn with_max_rounds(mut self, rounds: usize) -> Self {
        self.toolbox.config.max_rounds = rounds.clamp(1, MOST_ROUNDS);
        self
    }

    /// Sets [`max_concurrency`](ToolsConfig::max_concurrency), to at least 1.
    pub fn with_max_concurrency(mut self, calls: usize) -> Self {
        self.toolbox.config.max_concurrency = calls.max(1);
        self
    }

    /// Sets the [time](ToolsConfig::timeout_ms) that one call may take.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.toolbox.config.timeout_ms = to_millis(timeout).max(1);
        self
    }

    /// Sets [`max_result_bytes`](ToolsConfig::max_result_bytes), to at most 512 KiB.
    pub fn with_max_result_bytes(mut self, bytes: usize) -> Self {
        self.toolbox.config.max_result_bytes = bytes.clamp(1, MOST_RESULT_BYTES_IN_TURN);
        self
    }

    /// Sets the [time](ToolsConfig::approval_timeout_ms) that a call waits for its approval.
    pub fn with_approval_timeout(mut self, timeout: Duration) -> Self {
        self.toolbox.config.approval_timeout_ms = to_millis(timeout).max(1);
        self
    }

    /// Whether any of its tools [could need approval](ToolSource::may_need_approval).
    pub fn may_need_approval(&self) -> bool {
        self.toolbox
            .sources
            .iter()
            .any(|source| source.may_need_approval())
    }

    /// The layer that takes people's answers, with this layer's store and timeout as they are now.
    pub fn approvals(&self) -> ApprovalLayer {
        let ttl = Duration::from_millis(self.toolbox.config.approval_timeout_ms);
        ApprovalLayer::new(QuestionStore::new(self.store.clone(), ttl))
    }
}

impl<S> Layer<S> for ToolLayer {
    type Service = Tools<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let toolbox = Arc::new(self.toolbox.clone());
        Tools { inner, toolbox }
    }
}

/// The service of [`ToolLayer`].
#[derive(Clone)]
pub struct Tools<S> {
    inner: S,
    toolbox: Arc<Toolbox>,
}

debug_fields!(Tools<S: Debug>, inner, toolbox.config);

impl<S> Tools<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`Tools`].
    ResponseFuture => Result<Reply, Error>
}

impl<S> Service<Prompt> for Tools<S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, prompt: Prompt) -> ResponseFuture {
        if !prompt.allows_tool_loop() {
            let call = self.inner.call(prompt);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation is held while the sources answer, or while tools run.
        drop(take_ready(&mut self.inner));
        let model = self.inner.clone();
        ResponseFuture::new(tool_loop::start(self.toolbox.clone(), model, prompt))
    }
}
