use std::{fmt, sync::Arc};

/// A conversation: a channel, the bot's account on it, a chat, and a thread within that chat.
///
/// Cloning is cheap. The parts are compared one by one, so no id can pose as another address.
///
/// ```
/// use tower_reply::Address;
///
/// let topic = Address::new(" Telegram ", "-100").with_thread("5");
/// assert_eq!(topic.channel(), "telegram");
/// assert_eq!(topic.to_string(), "telegram:-100#5");
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
#[must_use]
pub struct Address(Arc<Parts>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Parts {
    channel: Box<str>,
    account: Option<Box<str>>,
    chat: Box<str>,
    thread: Option<Box<str>>,
}

impl Address {
    /// A chat on a channel. The channel's name is trimmed and lower-cased.
    pub fn new(channel: impl AsRef<str>, chat: impl Into<String>) -> Self {
        Self(Arc::new(Parts {
            channel: channel.as_ref().trim().to_lowercase().into(),
            account: None,
            chat: chat.into().into(),
            thread: None,
        }))
    }

    /// Names the bot's account, which tells several bots on one channel apart.
    pub fn with_account(mut self, account: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).account = Some(account.into().into());
        self
    }

    /// Narrows the address to a thread or topic.
    pub fn with_thread(mut self, thread: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).thread = Some(thread.into().into());
        self
    }

    /// The channel, such as `telegram`.
    pub fn channel(&self) -> &str {
        &self.0.channel
    }

    /// The bot's account on the channel.
    pub fn account(&self) -> Option<&str> {
        self.0.account.as_deref()
    }

    /// The platform's id of the chat.
    pub fn chat(&self) -> &str {
        &self.0.chat
    }

    /// The platform's id of the thread.
    pub fn thread(&self) -> Option<&str> {
        self.0.thread.as_deref()
    }
}

/// `channel[@account]:chat[#thread]`, for people to read.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.channel())?;
        if let Some(account) = self.account() {
            write!(f, "@{account}")?;
        }
        write!(f, ":{}", self.chat())?;
        if let Some(thread) = self.thread() {
            write!(f, "#{thread}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Address").field(&self.to_string()).finish()
    }
}
