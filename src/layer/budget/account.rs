//! Whose budget is meant.

use std::fmt;

use sha2::{Digest, Sha256};

use super::Limits;
use crate::message::{Address, Sender};

/// A name with its [`Limits`]. Accounts of one name share their counters.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    /// A digest of the name, so that the store holds nobody's id.
    pub(super) id: u128,
    scope: Scope,
    limits: Limits,
}

/// What an [`Account`] stands for. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// One person on one platform, in all their chats.
    Sender,
    /// One chat, with its threads.
    Chat,
    /// All chats together.
    Total,
    /// Whatever [`Account::new`] named.
    Account,
}

impl Account {
    /// An account of your own. No name is that of a sender, a chat or the total.
    pub fn new(name: &str, limits: Limits) -> Self {
        Self::named(Scope::Account, &[name], limits)
    }

    pub(super) fn of_sender(chat: &Address, sender: &Sender, limits: Limits) -> Self {
        Self::named(Scope::Sender, &[chat.channel(), sender.id()], limits)
    }

    pub(super) fn of_chat(chat: &Address, limits: Limits) -> Self {
        let bot = chat.account().unwrap_or_default();
        Self::named(Scope::Chat, &[chat.channel(), bot, chat.chat()], limits)
    }

    pub(super) fn total(limits: Limits) -> Self {
        Self::named(Scope::Total, &[], limits)
    }

    fn named(scope: Scope, parts: &[&str], limits: Limits) -> Self {
        let mut digest = Sha256::new_with_prefix(scope.as_str());
        for part in parts {
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        }
        let bytes = digest.finalize().into_iter().take(16);
        let id = bytes.fold(0, |id, byte| id << 8 | u128::from(byte));
        Self { id, scope, limits }
    }

    /// What it stands for.
    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// Its limits.
    pub fn limits(&self) -> Limits {
        self.limits
    }
}

impl Scope {
    fn as_str(self) -> &'static str {
        match self {
            Self::Sender => "sender",
            Self::Chat => "chat",
            Self::Total => "total",
            Self::Account => "account",
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
