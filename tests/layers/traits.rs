//! What the public types implement. These checks are made when this file compiles.

use std::fmt::Debug;

use tower::{Layer, Service};
use tower_reply::{message::*, *};

const fn layer<L, Inner, Request>()
where
    L: Layer<Inner> + Clone + Debug + Send + Sync + 'static,
    L::Service: Service<Request, Error = Error, Future: Debug + Send + 'static>,
    L::Service: Clone + Debug + Send + Sync + 'static,
{
}

const fn error<E: std::error::Error + Send + Sync + 'static>() {}

const fn shared<T: Clone + Debug + Send + Sync + 'static>() {}

const fn owned<T: Debug + Send + 'static>() {}

const _: () = {
    layer::<AccessLayer, BoxBot, Inbound>();
    layer::<InboxLayer, BoxBot, Inbound>();
    layer::<DedupeLayer, BoxBot, Inbound>();
    layer::<DebounceLayer, BoxBot, Inbound>();
    layer::<DirectiveLayer, BoxBot, Inbound>();
    layer::<MentionLayer, BoxBot, Inbound>();
    layer::<QueueLayer, BoxBot, Inbound>();
    layer::<DeliverLayer<BoxDeliverySink>, BoxAnswer, Inbound>();
    layer::<CommandLayer, BoxAnswer, Inbound>();
    layer::<SessionLayer, BoxLlm, Inbound>();
    layer::<FailoverLayer, BoxLlm, Prompt>();
    layer::<PerRequestRetryLayer, BoxLlm, Prompt>();
    layer::<ChunkLayer, BoxSink, Delivery>();
    layer::<HumanDelayLayer, BoxSink, Outbound>();
    layer::<PerRequestRetryLayer, BoxSink, Outbound>();
    layer::<RateLimitLayer, BoxSink, Outbound>();
};

const _: () = {
    error::<Error>();
    error::<Cancelled>();
    error::<LlmError>();
    error::<Overloaded>();
    error::<Panicked>();
    error::<SendError>();
    error::<UnknownValue>();
    error::<chunk::Undelivered>();
    error::<command::RegistryError>();
    error::<failover::Exhausted>();
    error::<store::StoreError>();
};

const _: () = {
    shared::<(
        Address,
        Error,
        Event,
        Outbound,
        Outcome,
        Prompt,
        Receipt,
        Turn,
    )>();
    shared::<(command::Commands, command::Status)>();
    shared::<(dedupe::DedupeCache, directive::Parser, retry::Backoff)>();
    shared::<(
        failover::FailoverHandle,
        inbox::InboxHandle,
        queue::QueueHandle,
    )>();
    shared::<(
        failover::FailoverConfig,
        failover::Profile,
        rate_limit::Rate,
    )>();
    owned::<(
        Delivery,
        Inbound,
        Receipts,
        Reply,
        tower_reply::turn::Stopped,
    )>();
    owned::<(command::Invocation, store::StoreFuture<()>)>();
};
