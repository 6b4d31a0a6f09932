//! Tower middleware for everything between a chat platform and a language model.
//!
//! Platforms deliver a message twice, people type in bursts, keys run dry, models stream Markdown
//! that no chat accepts whole, and a careless retry posts twice. Each of these is one
//! [`tower::Layer`] here, and each layer works without the others.
//!
//! # The layers
//!
//! A request goes down once and its reply comes up once. [`message`] has the types, and [`turn`] is how
//! layers work together, yours as well as ours.
//!
//! | Stack | Layers, outermost first |
//! | --- | --- |
//! | The bot, [`Inbound`] to [`Outcome`] | [`AccessLayer`], [`InboxLayer`], [`DedupeLayer`], [`DebounceLayer`], [`DirectiveLayer`], [`MentionLayer`], [`QueueLayer`], [`DeliverLayer`], [`CommandLayer`], [`DownloadLayer`], [`MediaLayer`], [`SessionLayer`], then the model |
//! | The model, an [`LlmService`] | [`FailoverLayer`], [`PerRequestRetryLayer`], [`ConcurrencyLimitLayer`], then a provider from [`llm`] |
//! | The sink, which Deliver holds | [`ChunkLayer`], [`HumanDelayLayer`], [`PerRequestRetryLayer`], [`RateLimitLayer`], then a [`ChannelSink`] from [`channel`] |
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{markup::Format, *};
//!
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(Format::discord()))
//!     .layer(PerRequestRetryLayer::discord())
//!     .service_fn(|piece: Outbound| async move {
//!         println!("{:?}", piece.action());
//!         Ok::<_, BoxError>(Receipt::default())
//!     });
//!
//! let bot = ServiceBuilder::new()
//!     .layer(DedupeLayer::default())
//!     .layer(DebounceLayer::default())
//!     .layer(DeliverLayer::new(sink))
//!     .layer(SessionLayer::default())
//!     .service_fn(|_: Prompt| async { Ok::<_, BoxError>(Reply::text("Hello!")) });
//!
//! let message = Inbound::new(Address::new("discord", "42"), "ann", "hi").with_id("1");
//! assert_eq!(bot.oneshot(message).await?, Outcome::Answered);
//! # Ok(()) }
//! ```
//!
//! [`DefaultStack`] has them all in place, and [`ServiceBuilderExt`] adds them by name. [`web`] puts
//! them around a hyper or axum service, or a hyper client.
//!
//! The decisions are also there without tower: [`chunker::Chunker`], [`dedupe::DedupeCache`],
//! [`directive::Parser`] and [`retry::Backoff`].
//!
//! # Features
//!
//! The default build is `stack`, `http` and `channel`. With `default-features = false`, take only what
//! you use.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `access`, `inbox`, `dedupe`, `debounce`, `directive`, `mention`, `queue`, `deliver`, `command`, `download`, `session`, `failover`, `retry`, `empty-reply`, `chunk`, `human-delay`, `rate-limit` | that layer, and its config type |
//! | `stack` | all of them, with [`DefaultStack`] and [`ServiceBuilderExt`] |
//! | `concurrency-limit` | [`ConcurrencyLimitLayer`], which goes around one provider |
//! | `budget` | [`BudgetLayer`], which limits turns, tokens and dollars |
//! | `handoff` | [`HandoffLayer`], with which a person takes over a chat |
//! | `group-context` | [`GroupContextLayer`], with which a mention brings a group's last messages |
//! | `media` | [`MediaLayer`], which reads voice notes and text files |
//! | `image`, `pdf` | the same, and it scales photos or reads the text of PDFs |
//! | `tools` | [`ToolLayer`], with approval and the chat tools |
//! | `mcp` | the same, and the tools of MCP servers |
//! | `http` | Dedupe, Debounce, Directive, Failover and Retry, with their forms for an HTTP server or client |
//! | `proxy` | [`proxy`], a service that gives any OpenAI or Anthropic client failover |
//! | `text` | [`chunker`] and [`markup`] |
//! | `channel` | the [`Channel`](channel::Channel) trait, and what the platforms share |
//! | `signature`, `websocket` | more of that, for a channel of your own |
//! | `transport` | [`HttpService`](transport::HttpService), and the classes of its errors |
//! | `client` | the default HTTP client, hyper with rustls |
//! | `openai`, `responses`, `anthropic` | a provider |
//! | `agent` | an HTTP service of your own as the model |
//! | `oauth` | a token endpoint for OAuth profiles |
//! | `telegram`, `discord`, `slack`, `line`, `whatsapp`, `sms`, `terminal` | a channel |
//! | `sqlite`, `redis` | a store that outlives the process, for [`inbox`] and the layers' state |
//! | `testing` | a scripted model, a recording sink, and the contract to hold a layer to |
//! | `gateway` | a bot from a config file. It takes `handoff`, `proxy` and the features for media, tools and group context only if they are on |
//! | `admin` | the gateway's admin API |
//! | `cli` | the `tower-reply` program |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "channel")]
pub mod channel;
pub mod config;
#[cfg(feature = "gateway")]
pub mod gateway;
mod layer;
pub mod lines;
#[cfg(feature = "transport")]
pub mod llm;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod message;
#[cfg(feature = "proxy")]
pub mod proxy;
#[cfg(feature = "stack")]
pub mod stack;
mod state;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "text")]
mod text;
#[cfg(feature = "transport")]
pub mod transport;
pub mod turn;
pub mod util;
#[cfg(feature = "http")]
pub mod web;

#[cfg(any(feature = "_wraps", feature = "inbox"))]
pub use self::layer::*;
#[cfg(feature = "stack")]
#[doc(no_inline)]
pub use self::stack::{DefaultStack, ServiceBuilderExt, Stage};
#[cfg(feature = "text")]
pub use self::text::{chunker, markup};
#[doc(no_inline)]
pub use self::{
    message::{
        Address, BoxError, ChannelSink, Delivery, Error, Inbound, LlmService, Outbound, Outcome,
        Prompt, Receipt, Receipts, Reply,
    },
    turn::Turn,
};

#[cfg(all(doctest, feature = "gateway", feature = "testing"))]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(all(doctest, feature = "testing"))]
#[doc = include_str!("../docs/layers.md")]
struct Layers;

#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../docs/own-gateway.md")]
struct OwnGateway;

#[cfg(all(doctest, feature = "testing"))]
#[doc = include_str!("../docs/writing-a-layer.md")]
struct WritingALayer;

#[cfg(all(doctest, feature = "gateway", feature = "testing"))]
#[doc = include_str!("../docs/first-stack.md")]
struct FirstStack;

#[cfg(all(doctest, feature = "gateway"))]
#[doc = include_str!("../docs/channels/telegram.md")]
struct TelegramBot;

#[cfg(all(doctest, feature = "stack", feature = "testing", feature = "tools"))]
#[doc = include_str!("../docs/tools.md")]
struct ToolsPage;

#[cfg(all(doctest, feature = "budget", feature = "gateway", feature = "testing"))]
#[doc = include_str!("../docs/budgets.md")]
struct BudgetsPage;
