//! Finds the [`Route`] of a message's place.

use std::{
    collections::HashMap,
    sync::Arc,
    task::{Context, Poll},
};

use tower::{Layer, Service, ServiceExt};

use crate::{
    message::{BoxError, Error, Inbound, Intent, Reply},
    turn::{ParentLookup, Route},
    util::{boxed_future, debug_fields, inner_accessors, ready, take_ready},
};

/// Gives a channel, a chat or a thread its own system prompt, model and tools.
///
/// The most specific [`Route`] wins, key by key: the thread's, the chat's, and then the channel's.
/// One that a layer above has put on the turn wins over them all. Where a place is given twice, the
/// later route wins in the same way.
///
/// It goes below Deliver and above Command, which is `Stage::REPLY`. It knows chats only by their
/// ids, so each channel needs its own.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_reply::{session::RouteLayer, turn::Route, *};
///
/// let billing = Route::new().with_system_prompt("You answer questions about billing.");
/// let bot = ServiceBuilder::new()
///     .layer(RouteLayer::new().with_chat("-100456", billing))
///     .layer(SessionLayer::default())
///     .service_fn(async |prompt: Prompt| Ok::<_, BoxError>(Reply::text(prompt.system().unwrap_or("None"))));
///
/// let topic = Address::new("telegram", "-100456").with_thread("7");
/// let reply = bot.oneshot(Inbound::new(topic, "ann", "Who are you?")).await?;
/// assert_eq!(reply.into_text().await?, "You answer questions about billing.");
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct RouteLayer(Arc<Table>);

#[derive(Clone, Default)]
struct Table {
    channel: Route,
    chats: HashMap<String, Chat>,
    parents: Option<ParentLookup>,
}

#[derive(Clone, Default)]
struct Chat {
    route: Route,
    threads: HashMap<String, Route>,
}

debug_fields!(RouteLayer, 0.channel);

impl RouteLayer {
    /// A layer with no route yet.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, route: Route, place: impl FnOnce(&mut Table) -> &mut Route) -> Self {
        let place = place(Arc::make_mut(&mut self.0));
        *place = route.or(place);
        self
    }

    /// Sets the route of every chat.
    pub fn with_channel(self, route: Route) -> Self {
        self.with(route, |table| &mut table.channel)
    }

    /// Sets the route of a chat and its threads.
    pub fn with_chat(self, chat: impl Into<String>, route: Route) -> Self {
        self.with(route, |table| {
            &mut table.chats.entry(chat.into()).or_default().route
        })
    }

    /// Sets the route of one thread.
    pub fn with_thread(
        self,
        chat: impl Into<String>,
        thread: impl Into<String>,
        route: Route,
    ) -> Self {
        self.with(route, |table| {
            let chat = table.chats.entry(chat.into()).or_default();
            chat.threads.entry(thread.into()).or_default()
        })
    }

    /// Has a chat's route cover its threads where each of those is a chat of its own, as on Discord.
    /// `Channel::parent_lookup` gives the service.
    ///
    /// If it fails, so does the turn, which might otherwise get tools that its chat does not have.
    /// Only what no model answers goes on, without tools: `/stop`, `/status`, `/help`, `/whoami`, a
    /// `/new` with no question, a notice, and a text that the program sends.
    pub fn with_parent_lookup(mut self, parents: ParentLookup) -> Self {
        Arc::make_mut(&mut self.0).parents = Some(parents);
        self
    }
}

impl Table {
    /// The lookup, if its answer can matter to `message`.
    fn parents_for(&self, message: &Inbound) -> Option<ParentLookup> {
        // What the program sends does not say whether its chat is a group.
        let is_direct = message.expects_reply() && !message.is_group();
        let matters = !is_direct && !self.chats.is_empty() && !message.turn().is_resumed();
        self.parents.as_ref().filter(|_| matters).cloned()
    }

    fn route(&self, message: &Inbound, parent: Option<&str>) {
        let (address, sender) = (message.address(), message.sender());
        // A direct chat has the id of its person, and WhatsApp has two for each.
        let other_id = sender.other_id().filter(|_| address.chat() == sender.id());
        let places = [
            (Some(address.chat()), address.thread()),
            (other_id, address.thread()),
            (parent, Some(address.chat())),
        ];
        let chats = places.map(|(id, thread)| Some((self.chats.get(id?)?, thread)));
        let chats = chats.iter().flatten();
        let of_threads = (chats.clone()).filter_map(|(chat, thread)| chat.threads.get((*thread)?));
        let routes = of_threads.chain(chats.map(|(chat, _)| &chat.route));
        let from_above = message.turn().get().unwrap_or_default();
        let route = routes.chain([&self.channel]).fold(from_above, Route::or);
        message.turn().insert(route);
    }
}

/// Whether the chat's route can make a difference to the model's work on `message`.
fn needs_route(message: &Inbound) -> bool {
    let command = message.command().filter(|it| it.arguments().is_empty());
    let command = command.filter(|_| message.is_only_text());
    let is_plain = match message.intent() {
        Intent::Stop | Intent::Status => true,
        Intent::Reset => command.is_some(),
        Intent::Command => command.is_some_and(|it| it.is("help") || it.is("whoami")),
        _ => false,
    };
    message.asks_model() && !is_plain
}

impl<S> Layer<S> for RouteLayer {
    type Service = Routed<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let table = self.0.clone();
        Routed { inner, table }
    }
}

/// The service of [`RouteLayer`].
#[derive(Clone)]
pub struct Routed<S> {
    inner: S,
    table: Arc<Table>,
}

debug_fields!(Routed<S: Debug>, inner);

impl<S> Routed<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`Routed`].
    RouteFuture => Result<Reply, Error>
}

impl<S> Service<Inbound> for Routed<S>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = RouteFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, message: Inbound) -> RouteFuture {
        let Some(parents) = self.table.parents_for(&message) else {
            self.table.route(&message, None);
            let call = self.inner.call(message);
            return RouteFuture::new(async { call.await.map_err(Error::new) });
        };
        // No reservation is held while the platform answers.
        drop(take_ready(&mut self.inner));
        let (mut inner, table) = (self.inner.clone(), self.table.clone());
        // Session must still get a message that a newer one interrupts meanwhile.
        let guard = message.turn().defer_interrupts();
        RouteFuture::new(async move {
            let chat = message.address().clone();
            let parent = match parents.oneshot(chat).await {
                Ok(parent) => parent,
                Err(error) if needs_route(&message) => return Err(error),
                Err(_) => {
                    // It wins over the table's routes, as one from above does.
                    let from_above: Route = message.turn().get().unwrap_or_default();
                    message.turn().insert(from_above.without_tools());
                    None
                }
            };
            table.route(&message, parent.as_deref());
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(guard);
            call.await.map_err(Error::new)
        })
    }
}
