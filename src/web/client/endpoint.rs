//! What a request's method and path say of it.

use std::sync::Arc;

use http::{Method, request::Parts};

use crate::util::debug_fields;

/// The shape of an LLM's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    OpenAi,
    Anthropic,
}

/// The routes at which a model answers. A longer one comes before one that it ends with.
pub(crate) const CHAT_ROUTES: [(&str, Dialect); 4] = [
    ("/chat/completions", Dialect::OpenAi),
    ("/completions", Dialect::OpenAi),
    ("/responses", Dialect::OpenAi),
    ("/messages", Dialect::Anthropic),
];

/// Path segments of calls that keep nothing, and name a model that no chat model can stand in for.
const STATELESS: &[&str] = &[
    "audio",
    "classify",
    "count_tokens",
    "detokenize",
    "embed",
    "embedding",
    "embeddings",
    "images",
    "input_tokens",
    "moderations",
    "ocr",
    "rerank",
    "reranking",
    "score",
    "tokenize",
];

/// Path segments of calls that create or change something at the provider.
const STATEFUL: &[&str] = &[
    "agents",
    "assistants",
    "batch",
    "batches",
    "cachedContents",
    "containers",
    "conversations",
    "create",
    "evals",
    "files",
    "fine-tunes",
    "fine-tuning",
    "fine_tuning",
    "jobs",
    "pull",
    "push",
    "realtime",
    "sessions",
    "skills",
    "threads",
    "uploads",
    "vector_stores",
    "video",
    "videos",
];

/// What a request to an LLM's API is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Endpoint {
    /// A `POST` to one of the routes at which a model answers.
    Chat(&'static str, Dialect),
    /// A `POST` to a path that is not known here. It asks a model if its body names one.
    Unknown,
    /// A `POST` such as for embeddings.
    Stateless,
    /// Any other method, or a `POST` such as for a fine-tuning job.
    Other,
}

impl Endpoint {
    pub(crate) fn of(head: &Parts) -> Self {
        let path = head.uri.path().trim_end_matches('/');
        // What comes before `/v1` is the base URL, in which any word may stand.
        let own = path.split_once("/v1/").map_or(path, |(_, own)| own);
        let has = |names: &[&str]| own.split('/').any(|segment| names.contains(&segment));
        // `/threads/1/messages` is no chat, but `/agents/1/chat/completions` is.
        let is_stateful = has(STATEFUL) && !path.ends_with("/chat/completions");
        if head.method != Method::POST || is_stateful {
            Self::Other
        } else if let Some(&(route, dialect)) =
            CHAT_ROUTES.iter().find(|(route, _)| path.ends_with(route))
        {
            Self::Chat(route, dialect)
        } else if has(STATELESS) {
            Self::Stateless
        } else {
            Self::Unknown
        }
    }
}

/// Whether making the request twice does no more than making it once.
pub(crate) fn is_idempotent(head: &Parts) -> bool {
    head.method.is_idempotent() || head.headers.contains_key("idempotency-key")
}

type Rule = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;

/// Decides which requests may be made again after they may have run.
#[derive(Clone, Default)]
pub(crate) struct Repeatable(Option<Rule>);

impl Repeatable {
    pub(crate) fn new(may: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(may)))
    }

    /// The user's rule, or else: an idempotent request, and one that `is_stateless` at the server.
    pub(crate) fn allows(&self, head: &Parts, is_stateless: bool) -> bool {
        match &self.0 {
            Some(may) => may(head),
            None => is_stateless || is_idempotent(head),
        }
    }
}

debug_fields!(Repeatable);
