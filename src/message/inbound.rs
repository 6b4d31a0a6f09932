use std::{any::Any, mem, sync::Arc, time::SystemTime};

use http::Extensions;

use super::{
    Address, Attachment, CommandLine, CommandStyle, Directive, InboundKind, Intent, ModelMenu,
    Quote, QuoteKind, Sender, Trust,
};
use crate::turn::Turn;

/// A message from a chat, or several from one sender merged into one.
///
/// It is not `Clone`: a message has one [`Turn`], and a redelivery is a new `Inbound`.
///
/// ```
/// use tower_reply::{Address, Inbound};
///
/// let chat = Address::new("telegram", "42");
/// let mut message = Inbound::new(chat.clone(), "ann", "hello").with_id("1");
/// message.merge(Inbound::new(chat, "ann", "how are you").with_id("2"));
/// assert_eq!(message.text(), "hello\nhow are you");
/// assert_eq!(message.ids().collect::<Vec<_>>(), ["1", "2"]);
/// ```
#[derive(Debug)]
#[must_use]
pub struct Inbound(Box<Parts>);

// Boxed, because every layer's future holds a message and moves it. A field that a receiver sets
// must also be in the inbox's stored format.
#[derive(Debug)]
struct Parts {
    kind: InboundKind,
    address: Address,
    sender: Sender,
    text: String,
    id: Option<Arc<str>>,
    event_id: Option<Arc<str>>,
    /// Empty unless it is a merge.
    merged: Vec<MergedPart>,
    session: Option<Arc<str>>,
    bot_name: Option<Arc<str>>,
    command_style: CommandStyle,
    sent_at: Option<SystemTime>,
    received_at: SystemTime,
    attachments: Vec<Attachment>,
    quotes: Vec<Quote>,
    is_group: bool,
    in_album: bool,
    mentions_bot: bool,
    trust: Trust,
    model_menu: Option<Arc<ModelMenu>>,
    intent: Option<Intent>,
    directives: Vec<Directive>,
    turn: Turn,
    extensions: Extensions,
}

/// One message of a [merge](Inbound::merged), as it came.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergedPart {
    /// The platform's id of the message.
    pub id: Option<Arc<str>>,
    /// The id of the event that carried it.
    pub event_id: Option<Arc<str>>,
    /// Its text.
    pub text: String,
    /// Whether `text` is known to be all that it had, with no attachment or forward.
    pub is_only_text: bool,
}

impl Inbound {
    /// A direct message. A string serves as the sender's id.
    pub fn new(address: Address, sender: impl Into<Sender>, text: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            kind: InboundKind::Message,
            address,
            sender: sender.into(),
            text: text.into(),
            id: None,
            event_id: None,
            merged: Vec::new(),
            session: None,
            bot_name: None,
            command_style: CommandStyle::Plain,
            sent_at: None,
            received_at: SystemTime::now(),
            attachments: Vec::new(),
            quotes: Vec::new(),
            is_group: false,
            in_album: false,
            mentions_bot: false,
            trust: Trust::Guest,
            model_menu: None,
            intent: None,
            directives: Vec::new(),
            turn: Turn::new(),
            extensions: Extensions::new(),
        }))
    }

    /// The request as a message, if its type is `Inbound`.
    ///
    /// This is the default of the layers that take closures over any type of request, so that a
    /// closure over `Inbound` needs no more. It cannot see into a type that wraps a message: those
    /// layers have a `with_message` for that.
    pub fn from_request<R: 'static>(request: &R) -> Option<&Self> {
        (request as &dyn Any).downcast_ref()
    }

    /// Sets the platform's id of the message. An empty id counts as none.
    pub fn with_id(mut self, id: impl Into<Arc<str>>) -> Self {
        self.0.id = non_empty(id.into());
        if let Some(last) = self.0.merged.last_mut() {
            last.id.clone_from(&self.0.id);
        }
        self
    }

    /// Sets what [`ids`](Self::ids) gives, to restore a stored message. Several ids make it a merge
    /// whose parts have only those.
    pub fn with_ids(mut self, ids: Vec<Arc<str>>) -> Self {
        self.0.id = ids.last().cloned();
        let part = |id| MergedPart {
            id: Some(id),
            ..MergedPart::default()
        };
        self.0.merged = match ids.len() {
            0 | 1 => Vec::new(),
            _ => ids.into_iter().map(part).collect(),
        };
        self
    }

    /// Sets the id of the event that carried the message, where the platform says to tell
    /// redeliveries by that and not by the message's id. An empty id counts as none.
    pub fn with_event_id(mut self, id: impl Into<Arc<str>>) -> Self {
        self.0.event_id = non_empty(id.into());
        self
    }

    /// Puts the message in a named session of its chat, apart from the chat's own.
    pub fn with_session(mut self, session: impl Into<Arc<str>>) -> Self {
        self.0.session = Some(session.into());
        self
    }

    /// Sets the name that people address the bot by, without the `@`.
    pub fn with_bot_name(mut self, name: impl Into<Arc<str>>) -> Self {
        self.0.bot_name = Some(name.into());
        self
    }

    /// Says how a command must be typed in its chat.
    pub fn with_command_style(mut self, style: CommandStyle) -> Self {
        self.0.command_style = style;
        self
    }

    /// Sets when the platform says that it was sent.
    pub fn with_sent_at(mut self, time: SystemTime) -> Self {
        self.0.sent_at = Some(time);
        self
    }

    /// Sets when it arrived, to restore a stored message.
    pub fn with_received_at(mut self, time: SystemTime) -> Self {
        self.0.received_at = time;
        self
    }

    /// Adds an attachment.
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.0.attachments.push(attachment);
        self
    }

    /// Adds words that the sender did not type, such as the message that this one replies to.
    pub fn with_quote(mut self, quote: Quote) -> Self {
        self.0.quotes.push(quote);
        self
    }

    /// Says whether the chat has several people in it.
    pub fn with_group(mut self, is_group: bool) -> Self {
        self.0.is_group = is_group;
        self
    }

    /// Says whether it is one of several messages that the sender sent as one album. Debounce waits
    /// for the rest of an album even when it is off.
    pub fn with_album(mut self, in_album: bool) -> Self {
        self.0.in_album = in_album;
        self
    }

    /// Says whether the message mentions the bot or replies to it.
    pub fn with_mention(mut self, mentions_bot: bool) -> Self {
        self.0.mentions_bot = mentions_bot;
        self
    }

    /// Says how far the sender is trusted: as a guest by default.
    pub fn with_trust(mut self, trust: Trust) -> Self {
        self.0.trust = trust;
        self
    }

    /// Makes the sender one of the bot's owners, or else a guest.
    pub fn with_owner(self, from_owner: bool) -> Self {
        self.with_trust(if from_owner {
            Trust::Owner
        } else {
            Trust::Guest
        })
    }

    /// Makes it a tap, or news of an earlier message or of the chat. A kind that
    /// [the program makes](InboundKind::is_made_by_program) loses the directives and the intent.
    pub fn with_kind(mut self, kind: InboundKind) -> Self {
        if kind.is_made_by_program() {
            (self.0.directives, self.0.intent) = (Vec::new(), None);
        }
        self.0.kind = kind;
        self
    }

    /// Overrides what [`intent`](Self::intent) would read from the text.
    pub fn with_intent(mut self, intent: Intent) -> Self {
        self.0.intent = Some(intent);
        self
    }

    /// Replaces the directives.
    pub fn with_directives(mut self, directives: Vec<Directive>) -> Self {
        self.0.directives = directives;
        self
    }

    /// Appends a later message: its text on a new line, and all of its ids, attachments, quotes,
    /// directives and extensions. The two turns become one.
    pub fn merge(&mut self, mut later: Self) {
        self.0.merged = self.take_merged();
        self.0.merged.extend(later.take_merged());
        let (this, later) = (&mut *self.0, *later.0);
        if !this.text.is_empty() && !later.text.is_empty() {
            this.text.push('\n');
        }
        this.text.push_str(&later.text);
        this.id = later.id.or(this.id.take());
        this.event_id = later.event_id;
        this.sent_at = later.sent_at.or(this.sent_at);
        this.attachments.extend(later.attachments);
        for quote in later.quotes {
            if !this.quotes.contains(&quote) {
                this.quotes.push(quote);
            }
        }
        this.mentions_bot |= later.mentions_bot;
        this.trust = this.trust.min(later.trust);
        this.directives.extend(later.directives);
        this.extensions.extend(later.extensions);
        this.turn.merge(&later.turn);
    }

    /// The conversation that it came from.
    pub fn address(&self) -> &Address {
        &self.0.address
    }

    /// Who sent it.
    pub fn sender(&self) -> &Sender {
        &self.0.sender
    }

    /// Who sent it, to change.
    pub fn sender_mut(&mut self) -> &mut Sender {
        &mut self.0.sender
    }

    /// Its text, or the caption of its attachment.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Its text, to change.
    pub fn text_mut(&mut self) -> &mut String {
        &mut self.0.text
    }

    /// The platform's id of the message; after a merge, of the last one that has an id.
    pub fn id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    /// The ids of all the messages merged into this one, oldest first.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let own = self.id().filter(|_| self.0.merged.is_empty());
        self.0
            .merged
            .iter()
            .filter_map(|part| part.id.as_deref())
            .chain(own)
    }

    /// The id of the event that carried it.
    pub fn event_id(&self) -> Option<&str> {
        self.0.event_id.as_deref()
    }

    /// The named session that it belongs to.
    pub fn session(&self) -> Option<&str> {
        self.0.session.as_deref()
    }

    /// The name that people address the bot by.
    pub fn bot_name(&self) -> Option<&str> {
        self.0.bot_name.as_deref()
    }

    /// How a command must be typed in its chat.
    pub fn command_style(&self) -> CommandStyle {
        self.0.command_style
    }

    /// What to type in its chat for `command`: a name without its slash, and any arguments.
    ///
    /// ```
    /// use tower_reply::{Address, Inbound, message::CommandStyle};
    ///
    /// let message = Inbound::new(Address::new("telegram", "-42"), "ann", "hi").with_bot_name("MyBot");
    /// let message = message.with_command_style(CommandStyle::Addressed);
    /// assert_eq!(message.command_text("think high"), "/think@MyBot high");
    /// ```
    pub fn command_text(&self, command: &str) -> String {
        self.0.command_style.write(command, self.bot_name())
    }

    /// When the platform says that it was sent.
    pub fn sent_at(&self) -> Option<SystemTime> {
        self.0.sent_at
    }

    /// When it arrived, by this machine's clock. After a merge, when the first message did.
    pub fn received_at(&self) -> SystemTime {
        self.0.received_at
    }

    /// Its attachments.
    pub fn attachments(&self) -> &[Attachment] {
        &self.0.attachments
    }

    /// Its attachments, to change.
    pub fn attachments_mut(&mut self) -> &mut Vec<Attachment> {
        &mut self.0.attachments
    }

    /// What it replies to, forwards, or otherwise brings of other people's words.
    pub fn quotes(&self) -> &[Quote] {
        &self.0.quotes
    }

    /// Its quotes, to change.
    pub fn quotes_mut(&mut self) -> &mut Vec<Quote> {
        &mut self.0.quotes
    }

    /// Whether the chat has several people in it.
    pub fn is_group(&self) -> bool {
        self.0.is_group
    }

    /// Whether it is part of an album.
    pub fn is_in_album(&self) -> bool {
        self.0.in_album
    }

    /// Whether it mentions the bot or replies to it.
    pub fn mentions_bot(&self) -> bool {
        self.0.mentions_bot
    }

    /// Whether the sender is one of the bot's owners.
    pub fn is_from_owner(&self) -> bool {
        self.0.trust == Trust::Owner
    }

    /// How far the sender is trusted.
    pub fn trust(&self) -> Trust {
        self.0.trust
    }

    /// Whether it is a message to answer, or other news.
    pub fn kind(&self) -> &InboundKind {
        &self.0.kind
    }

    /// The `/command` that the text starts with, after any leading mention of the bot.
    pub fn command(&self) -> Option<CommandLine<'_>> {
        CommandLine::parse(self.text(), self.bot_name()).filter(|_| self.is_message())
    }

    /// How the layers that hold messages back should treat this one.
    pub fn intent(&self) -> Intent {
        let may_reset = !self.is_group() || self.trust() != Trust::Guest;
        let read = || match (self.command(), self.directives()) {
            _ if !self.is_message() => Intent::Command,
            (Some(command), _) => Intent::of(command, may_reset),
            (None, []) => Intent::Chat,
            (None, [Directive::Status]) if self.text().is_empty() => Intent::Status,
            (None, _) => Intent::Command,
        };
        self.0.intent.unwrap_or_else(read)
    }

    /// The directives that were taken out of its text.
    pub fn directives(&self) -> &[Directive] {
        &self.0.directives
    }

    /// Its turn.
    pub fn turn(&self) -> &Turn {
        &self.0.turn
    }

    /// Your own data, which the [`Prompt`](super::Prompt) and the [`Delivery`](super::Delivery)
    /// carry on.
    pub fn extensions(&self) -> &Extensions {
        &self.0.extensions
    }

    /// Your own data, to change.
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.0.extensions
    }

    /// Whether it has no text, no attachment and no forward.
    pub fn is_blank(&self) -> bool {
        self.text().trim().is_empty() && self.is_only_text()
    }

    /// Whether it has no attachment and no forward.
    pub fn is_only_text(&self) -> bool {
        let is_forward = |quote: &Quote| quote.kind == QuoteKind::Forward;
        self.attachments().is_empty() && !self.quotes().iter().any(is_forward)
    }

    /// Whether it has something for the model to answer, and is not only a command or directives.
    pub fn is_talk(&self) -> bool {
        if self.0.kind.is_made_by_program() {
            return self.asks_model();
        }
        matches!(self.intent(), Intent::Chat | Intent::Start)
            || self.tapped().is_some()
            || (self.command().is_none() && !self.is_blank())
    }

    /// Whether its [kind](Self::kind) is a message.
    pub fn is_message(&self) -> bool {
        self.0.kind == InboundKind::Message
    }

    /// The payload of the button, if it is a tap.
    pub fn tapped(&self) -> Option<&str> {
        match &self.0.kind {
            InboundKind::Tap(payload) => Some(payload),
            _ => None,
        }
    }

    /// Whether a person waits for the reply to it, as for a message and a tap.
    pub fn expects_reply(&self) -> bool {
        matches!(self.0.kind, InboundKind::Message | InboundKind::Tap(_))
    }

    /// Whether its kind is one that the model answers: a message, a tap or a prompt.
    pub fn asks_model(&self) -> bool {
        self.expects_reply() || self.0.kind == InboundKind::SendPrompt
    }

    /// What `/model` offers, if a layer above has said so.
    pub fn model_menu(&self) -> Option<&Arc<ModelMenu>> {
        self.0.model_menu.as_ref()
    }

    /// Says what `/model` offers. The directive layer does this.
    pub fn with_model_menu(mut self, menu: Arc<ModelMenu>) -> Self {
        self.0.model_menu = Some(menu);
        self
    }

    /// The messages that it is a merge of, oldest first. Empty if it is no merge.
    pub fn merged(&self) -> &[MergedPart] {
        &self.0.merged
    }

    fn take_merged(&mut self) -> Vec<MergedPart> {
        if self.0.merged.is_empty() {
            self.0.merged.push(MergedPart {
                id: self.0.id.clone(),
                event_id: self.0.event_id.clone(),
                text: self.text().to_owned(),
                is_only_text: self.is_only_text(),
            });
        }
        mem::take(&mut self.0.merged)
    }

    /// The intent that overrides the text's.
    pub fn given_intent(&self) -> Option<Intent> {
        self.0.intent
    }

    /// What a redelivery of this message has in common with it: its event's id, or else its own.
    /// That of a [send](Self::is_send) has a prefix, since the platform may use the same id.
    pub fn delivery_id(&self) -> Option<Arc<str>> {
        let id = self.0.event_id.as_ref().or(self.0.id.as_ref())?;
        Some(match self.is_send() {
            // A slash would make it the name of another send's replay.
            true => format!("send:{}", id.replace('%', "%25").replace('/', "%2F")).into(),
            false => id.clone(),
        })
    }

    /// The bytes of text and media that it keeps in memory.
    pub fn size(&self) -> usize {
        let quoted: usize = self.quotes().iter().map(|quote| quote.text.len()).sum();
        let attached: usize = self.attachments().iter().map(Attachment::size).sum();
        self.text().len() + quoted + attached
    }
}

fn non_empty(id: Arc<str>) -> Option<Arc<str>> {
    (!id.is_empty()).then_some(id)
}
