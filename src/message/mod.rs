//! What travels between the layers.
//!
//! | Stage | Request | Response |
//! | --- | --- | --- |
//! | Admitting a message | [`Inbound`] | [`Outcome`] |
//! | Answering it | [`Inbound`] | [`Reply`] |
//! | Calling a model ([`LlmService`]) | [`Prompt`] | [`Reply`] |
//! | Shaping the reply | [`Delivery`] | [`Receipts`] |
//! | One platform request ([`ChannelSink`]) | [`Outbound`] | [`Receipt`] |
//!
//! Each request carries the same [`Turn`](crate::Turn), through which layers cooperate without knowing of each
//! other.

mod address;
mod attachment;
mod buttons;
mod command_line;
pub mod common_lines;
mod content;
mod delivery;
mod directive;
mod error;
pub(crate) mod forged_header;
mod inbound;
mod inbound_kind;
mod intent;
mod levels;
mod line;
mod lines;
mod llm_error;
mod map_text;
mod not_ready;
mod notice;
mod outbound;
mod outbound_builder;
mod outcome;
mod prompt;
mod quote;
mod reply;
mod send_error;
mod sender;
mod sending;
mod service;
mod settings;
mod target;
mod trust;
mod usage_listeners;

pub use self::{
    address::Address,
    attachment::{Attachment, MediaKind, MediaSource},
    buttons::{Button, Choices},
    command_line::{CommandLine, CommandStyle, strip_leading_mention},
    content::{CallStatus, Message, Opaque, Part, Role, Tool, ToolCall, ToolResult},
    delivery::{Content, Delivery, Receipts},
    directive::{Argument, Directive, ModelMenu},
    error::{BoxError, Cancelled, Error, Overloaded, Panicked},
    inbound::{Inbound, MergedPart},
    inbound_kind::InboundKind,
    intent::Intent,
    levels::{Elevated, ShowReasoning, Think, UnknownValue, Verbose},
    line::{Line, LineValues},
    lines::Lines,
    llm_error::{ErrorClass, LlmError},
    not_ready::NotReady,
    notice::Notice,
    outbound::{Action, IdempotencyKey, Outbound, PieceKind, Poll, Receipt, Text},
    outbound_builder::OutboundBuilder,
    outcome::{FromOutcome, Outcome},
    prompt::Prompt,
    quote::{Quote, QuoteKind},
    reply::{Answerer, Attempt, Event, FinishReason, Reply, Restarts, Usage},
    send_error::{SendError, SendErrorKind},
    sender::Sender,
    service::{
        BoxAnswer, BoxBot, BoxDeliverySink, BoxLlm, BoxSink, BoxedFuture, ChannelSink,
        DeliverySink, LlmService,
    },
    settings::Settings,
    target::{Credential, CredentialKind, ModelChoice, ModelRef, Target},
    trust::Trust,
    usage_listeners::UsageListeners,
};
#[doc(inline)]
pub use crate::__declare_lines as declare_lines;
pub use crate::util::{Quotable, Secrets};
