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
//! Each request carries the same [`Turn`], through which layers cooperate without knowing of each
//! other.

mod address;
mod annotation;
mod attachment;
mod content;
mod delivery;
mod directive;
mod error;
mod handled;
mod inbound;
mod intent;
mod journal;
pub(crate) mod lease;
mod llm_error;
mod outbound;
mod outcome;
mod prompt;
mod quote;
mod reply;
mod send_error;
mod sender;
mod service;
mod settings;
mod target;
mod trust;
mod turn;
mod usage_listeners;

pub(crate) use self::error::{causes, find_cause};
pub use self::{
    address::Address,
    attachment::{Attachment, MediaKind, MediaSource},
    content::{Message, Opaque, Part, Role, Tool, ToolCall, ToolResult},
    delivery::{Content, Delivery, Receipts},
    directive::{Argument, Directive},
    error::{BoxError, Cancelled, Error, Overloaded, Panicked},
    inbound::{Inbound, InboundKind},
    intent::{CommandLine, Intent},
    llm_error::{ErrorClass, LlmError},
    outbound::{Action, IdempotencyKey, Outbound, PieceKind, Poll, Receipt, Text},
    outcome::{FromOutcome, Outcome},
    prompt::Prompt,
    quote::Quote,
    reply::{Answerer, Attempt, Event, FinishReason, Reply, Restarts, Usage},
    send_error::{SendError, SendErrorKind},
    sender::Sender,
    service::{
        BoxAnswer, BoxBot, BoxDeliverySink, BoxLlm, BoxSink, BoxedFuture, ChannelSink,
        DeliverySink, LlmService,
    },
    settings::{Elevated, Settings, ShowReasoning, Think, UnknownValue, Verbose},
    target::{Credential, CredentialKind, ModelChoice, ModelRef, Target},
    trust::Trust,
    turn::{Stopped, Turn},
    usage_listeners::UsageListeners,
};
pub(crate) use self::{
    annotation::{ModelList, SessionChange, SessionReport, SessionRequest, Totals},
    handled::{HandledHooks, HeldHooks, OnHandled},
    inbound::DeliveryIds,
    intent::{is_indented_code, skip_gap, strip_leading_mention, take_slash_word},
    journal::{Journal, Planned, Record, Transcript, while_leased},
    lease::{Lease, Tenancy},
    trust::Opened,
    turn::{Ending, Presentation, Shield},
};
