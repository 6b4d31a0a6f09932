use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use tower::service_fn;

use super::{
    ChatTool,
    arguments::{Question, Reaction, Sticker, Stickers, parse},
    file::File,
    send::{Failure, send},
};
use crate::{
    layer::tools::{ToolContext, ToolHandler, ToolOutput, ToolRequest, ToolSource},
    message::{Action, BoxDeliverySink, Delivery, DeliverySink, Error, Event, MediaSource, Reply},
    util::debug_fields,
};

/// Lets the model react, poll, send a file or a sticker, and offer choices.
///
/// Each call is one delivery to the chat that is being answered, with its own retry, pace and
/// idempotency key. The model names no chat, message, path or URL. Offer only the tools that the
/// platform has: it refuses any other, and the model is told so.
///
/// ```
/// use tower::Layer;
/// use tower_reply::tools::{ChatTool, ChatTools, ToolLayer};
/// use tower_reply::{ChunkLayer, markup::Format, testing::RecordingSink};
///
/// let sink = ChunkLayer::new(Format::telegram()).layer(RecordingSink::new());
/// let chat = ChatTools::new(sink, [ChatTool::React, ChatTool::OfferChoices]);
/// let tools = ToolLayer::new().with_source(chat);
/// ```
#[derive(Clone)]
#[must_use]
pub struct ChatTools {
    sink: BoxDeliverySink,
    tools: Arc<[ChatTool]>,
    stickers: Arc<Stickers>,
    max_sends: usize,
}

debug_fields!(ChatTools, tools, max_sends);

impl ChatTools {
    /// The default of [`with_max_sends`](Self::with_max_sends).
    pub const DEFAULT_MAX_SENDS: usize = 5;

    /// Offers `tools`, which send through `sink`. Give it the sink that the replies go through, so
    /// that they share its pace.
    pub fn new(sink: impl DeliverySink, tools: impl IntoIterator<Item = ChatTool>) -> Self {
        Self {
            sink: BoxDeliverySink::new(sink),
            tools: tools.into_iter().collect(),
            stickers: Arc::default(),
            max_sends: Self::DEFAULT_MAX_SENDS,
        }
    }

    /// Lists a sticker, which the model asks for by `name`. It can then send only listed ones.
    ///
    /// With none listed, the model gives a platform's id. List them where an id that can be guessed
    /// may name somebody's file, as on WhatsApp.
    pub fn with_sticker(mut self, name: impl Into<String>, sticker: MediaSource) -> Self {
        Arc::make_mut(&mut self.stickers).insert(name.into(), sticker);
        self
    }

    /// Sets how many sends the tools can make in one turn, failed ones included.
    pub fn with_max_sends(mut self, sends: usize) -> Self {
        self.max_sends = sends;
        self
    }

    fn handler(&self, tool: ChatTool) -> ToolHandler {
        let tools = self.clone();
        let service = service_fn(move |request| {
            tools
                .clone()
                .run(tool, request)
                .map(move |sent| match sent {
                    Ok(()) => Ok(ToolOutput::text(tool.confirmation())),
                    Err(Failure::NotSent(reason)) => Ok(ToolOutput::error(reason)),
                    // As an error, so that the loop does not let the model repeat it.
                    Err(Failure::MayHaveArrived(reason)) => Err(Error::new(reason)),
                })
        });
        // The same reaction twice is one.
        ToolHandler::new(tool.describe(&self.stickers), service)
            .with_repeatable(tool == ChatTool::React)
    }

    async fn run(self, tool: ChatTool, request: ToolRequest) -> Result<(), Failure> {
        let (arguments, context) = (request.arguments, &request.context);
        let chat = context
            .address()
            .ok_or("This turn has no chat.".to_owned())?
            .clone();
        let act = |action| Delivery::action(chat.clone(), action);
        let delivery = match tool {
            ChatTool::React => act(parse::<Reaction>(arguments)?.to(context.message_id())?),
            ChatTool::Poll => act(Action::Poll(parse::<Question>(arguments)?.into_poll()?)),
            ChatTool::SendFile => act(Action::Attachment(parse::<File>(arguments)?.find(context)?)),
            ChatTool::SendSticker => {
                let sticker = parse::<Sticker>(arguments)?.among(&self.stickers)?;
                act(Action::Attachment(sticker))
            }
            // As a reply, so that Chunk writes it in the platform's markup, with buttons or without.
            ChatTool::OfferChoices => {
                let choices = parse::<Question>(arguments)?.into_choices()?;
                Delivery::new(
                    chat.clone(),
                    Reply::from_events([Event::Buttons(choices.into())]),
                )
            }
        };
        let mut delivery = delivery.with_id(format!("tool/{}", request.context.call_id()));
        delivery.extensions_mut().clone_from(context.extensions());
        send(self.sink, delivery, context.turn(), self.max_sends).await
    }
}

impl ToolSource for ChatTools {
    fn tools(&self, context: &ToolContext) -> BoxFuture<'static, Vec<ToolHandler>> {
        let tools = self.tools.iter().filter(|_| context.address().is_some());
        ready(tools.map(|tool| self.handler(*tool)).collect()).boxed()
    }

    fn may_need_approval(&self) -> bool {
        false
    }
}
