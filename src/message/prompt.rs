use std::sync::Arc;

use http::Extensions;

use super::{
    Address, Elevated, Message, ModelChoice, Role, Sender, Settings, Target, Think, Tool, Trust,
};
use crate::turn::Turn;

/// A request to a language model. Cloning is cheap, since each attempt takes a copy.
///
/// ```
/// use tower_reply::{Prompt, message::Think};
///
/// let prompt = Prompt::user("Why is the sky blue?").with_system("Be brief.").with_think(Think::Low);
/// assert_eq!(prompt.last_user_text(), "Why is the sky blue?");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Prompt {
    parts: Arc<Parts>,
    target: Option<Target>,
}

#[derive(Clone, Debug)]
struct Parts {
    system: Option<Arc<str>>,
    messages: Vec<Message>,
    tools: Vec<Tool>,
    settings: Settings,
    can_compact: bool,
    allows_tools: bool,
    answers_calls: bool,
    address: Option<Address>,
    message_id: Option<Arc<str>>,
    sender: Option<Sender>,
    trust: Trust,
    cache_key: Option<Arc<str>>,
    cached_at: Option<ModelChoice>,
    turn: Turn,
    extensions: Extensions,
}

impl Prompt {
    /// A conversation, oldest message first.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        let parts = Parts {
            system: None,
            messages: messages.into_iter().collect(),
            tools: Vec::new(),
            settings: Settings::default(),
            can_compact: false,
            allows_tools: true,
            answers_calls: false,
            address: None,
            message_id: None,
            sender: None,
            trust: Trust::Guest,
            cache_key: None,
            cached_at: None,
            turn: Turn::new(),
            extensions: Extensions::new(),
        };
        Self {
            parts: Arc::new(parts),
            target: None,
        }
    }

    /// A single message from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new([Message::user(text)])
    }

    fn parts_mut(&mut self) -> &mut Parts {
        Arc::make_mut(&mut self.parts)
    }

    /// Sets the system prompt.
    pub fn with_system(mut self, system: impl Into<Arc<str>>) -> Self {
        self.parts_mut().system = Some(system.into());
        self
    }

    /// Offers the model a tool.
    pub fn with_tool(mut self, tool: Tool) -> Self {
        self.parts_mut().tools.push(tool);
        self
    }

    /// Says that the caller answers each tool call, even if it offers no tool, as a tool loop does.
    pub fn with_calls_answered(mut self) -> Self {
        self.parts_mut().answers_calls = true;
        self
    }

    /// Has a tool loop pass it on as it is. Session does so when it asks for a summary, and so should
    /// any layer that asks the model something besides the turn's question.
    pub fn without_tool_loop(mut self) -> Self {
        self.parts_mut().allows_tools = false;
        self
    }

    /// Sets how hard the model should think.
    pub fn with_think(mut self, level: Think) -> Self {
        self.parts_mut().settings.think = Some(level);
        self
    }

    /// Asks for a model other than the default one.
    pub fn with_model(mut self, choice: ModelChoice) -> Self {
        self.parts_mut().settings.model = Some(choice);
        self
    }

    /// Replaces everything that directives can set.
    pub fn with_settings(mut self, settings: Settings) -> Self {
        self.parts_mut().settings = settings;
        self
    }

    /// Says whether the caller can shorten the prompt. If so, failover hands a context overflow
    /// back and does not try the next model.
    pub fn with_can_compact(mut self, can_compact: bool) -> Self {
        self.parts_mut().can_compact = can_compact;
        self
    }

    /// Names the conversation that it comes from.
    pub fn with_address(mut self, address: Address) -> Self {
        self.parts_mut().address = Some(address);
        self
    }

    /// Names the message that it answers, by the platform's id.
    pub fn with_message_id(mut self, id: impl Into<Arc<str>>) -> Self {
        self.parts_mut().message_id = Some(id.into());
        self
    }

    /// Says who is asking, and how far they are trusted.
    pub fn with_sender(mut self, sender: impl Into<Sender>, trust: Trust) -> Self {
        let parts = self.parts_mut();
        (parts.sender, parts.trust) = (Some(sender.into()), trust);
        self
    }

    /// Groups it with the prompts that start as it does, for a provider's prompt cache. The provider
    /// sees the key, so it should say nothing of the user. A session sets a random one.
    pub fn with_cache_key(mut self, key: impl Into<Arc<str>>) -> Self {
        self.parts_mut().cache_key = Some(key.into());
        self
    }

    /// Names the model and profile that answered the conversation's last prompt, and so may have
    /// its start in their cache. Failover stays on that profile while it is ready.
    pub fn with_cached_at(mut self, target: ModelChoice) -> Self {
        self.parts_mut().cached_at = Some(target);
        self
    }

    /// Makes it part of a turn.
    pub fn with_turn(mut self, turn: Turn) -> Self {
        self.parts_mut().turn = turn;
        self
    }

    /// Says where this attempt goes. Failover does this.
    pub fn with_target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self
    }

    /// Appends a message, as a tool loop does.
    pub fn push(&mut self, message: Message) {
        self.parts_mut().messages.push(message);
    }

    /// The conversation, to change.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        &mut self.parts_mut().messages
    }

    /// The system prompt.
    pub fn system(&self) -> Option<&str> {
        self.parts.system.as_deref()
    }

    /// The conversation, oldest message first.
    pub fn messages(&self) -> &[Message] {
        &self.parts.messages
    }

    /// The text of the user's latest message, with that of its files, or nothing.
    pub fn last_user_text(&self) -> String {
        let latest = self
            .messages()
            .iter()
            .rfind(|message| message.role() == Role::User);
        latest.map(Message::text).unwrap_or_default()
    }

    /// Whether it ends with the results of tools.
    pub fn follows_tool_results(&self) -> bool {
        self.messages()
            .last()
            .is_some_and(Message::has_tool_results)
    }

    /// Whether the model may have nothing to add: the prompt ends with results, and a tool has
    /// [shown something in the chat](Turn::mark_shown_by_tool).
    pub fn allows_empty_reply(&self) -> bool {
        self.follows_tool_results() && self.turn().is_shown_by_tool()
    }

    /// The tools on offer.
    pub fn tools(&self) -> &[Tool] {
        &self.parts.tools
    }

    /// All that directives have set.
    pub fn settings(&self) -> &Settings {
        &self.parts.settings
    }

    /// Whether anyone will answer a tool call. If not, a reply of only calls is an empty one.
    pub fn has_calls_answered(&self) -> bool {
        self.parts.answers_calls || !self.parts.tools.is_empty()
    }

    /// Whether a tool loop may offer its tools, and run them.
    pub fn allows_tool_loop(&self) -> bool {
        self.parts.allows_tools
    }

    /// How hard the model should think; `None` leaves it to the model.
    pub fn think(&self) -> Option<Think> {
        self.parts.settings.think
    }

    /// What an owner has allowed. It is off for anyone else.
    pub fn elevated(&self) -> Elevated {
        self.parts.settings.elevated.unwrap_or_default()
    }

    /// The model that was asked for in place of the default one.
    pub fn model(&self) -> Option<&ModelChoice> {
        self.parts.settings.model.as_ref()
    }

    /// Whether the caller can shorten the prompt after a context overflow.
    pub fn can_compact(&self) -> bool {
        self.parts.can_compact
    }

    /// The conversation that it comes from.
    pub fn address(&self) -> Option<&Address> {
        self.parts.address.as_ref()
    }

    /// The platform's id of the message that it answers.
    pub fn message_id(&self) -> Option<&str> {
        self.parts.message_id.as_deref()
    }

    /// Who is asking. On a prompt for a summary, it is the sender whose message called for one.
    pub fn sender(&self) -> Option<&Sender> {
        self.parts.sender.as_ref()
    }

    /// How far the [sender](Self::sender) is trusted: as a guest, if there is none.
    pub fn trust(&self) -> Trust {
        self.parts.trust
    }

    /// The key that groups it with the other prompts of its conversation.
    pub fn cache_key(&self) -> Option<&str> {
        self.parts.cache_key.as_deref()
    }

    /// The model and profile that may have its start in their cache.
    pub fn cached_at(&self) -> Option<&ModelChoice> {
        self.parts.cached_at.as_ref()
    }

    /// Where this attempt goes. Without a target, a provider uses its own model and credential.
    pub fn target(&self) -> Option<&Target> {
        self.target.as_ref()
    }

    /// The turn that it belongs to.
    pub fn turn(&self) -> &Turn {
        &self.parts.turn
    }

    /// Your own data.
    pub fn extensions(&self) -> &Extensions {
        &self.parts.extensions
    }

    /// Your own data, to change.
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.parts_mut().extensions
    }
}
