use std::sync::Arc;

use super::{Account, BudgetConfig, Ledger, Limits};
use crate::{
    message::{Address, Inbound, InboundKind, ModelRef, Prompt, Sender, Trust},
    util::{config::InvalidValue, debug_fields},
};

/// Holds senders, chats and the whole bot to their [`Limits`]. Clones share their counters.
///
/// It needs its [meter](Self::meter) to count tokens and dollars. The [module](super) says where
/// each goes. Set all of it before you take the meter, which keeps the settings that it was made with.
#[derive(Clone, Default)]
#[must_use]
pub struct BudgetLayer(Arc<Settings>);

#[derive(Clone, Default)]
struct Settings {
    limits: BudgetConfig,
    ledger: Ledger,
    max_tokens: Option<Arc<MaxTokens>>,
}

type MaxTokens = dyn Fn(&ModelRef) -> Option<u64> + Send + Sync;

debug_fields!(BudgetLayer);

/// In the extensions of a message whose turn is counted, and so of each prompt that it leads to.
#[derive(Clone, Copy, Default)]
pub(super) struct Admitted {
    /// Whether it is the program's own prompt, which only the total pays for.
    pub(super) is_programs: bool,
}

impl Admitted {
    pub(super) fn of(message: &Inbound) -> Self {
        let is_programs = *message.kind() == InboundKind::SendPrompt;
        Self { is_programs }
    }

    /// How the prompt's turn was counted, if it was.
    pub(super) fn on(prompt: &Prompt) -> Option<Self> {
        let of_message = prompt.extensions().get().copied();
        of_message.or_else(|| prompt.turn().get())
    }
}

impl BudgetConfig {
    /// The layer, with its counters in memory.
    pub fn layer(&self) -> Result<BudgetLayer, InvalidValue> {
        for (key, limits) in self.tables() {
            limits.check().map_err(|error| error.under(key))?;
        }
        Ok(BudgetLayer::new()
            .with_sender(self.sender)
            .with_guest(self.guest)
            .with_chat(self.chat)
            .with_total(self.total))
    }
}

impl BudgetLayer {
    /// No limits, and a ledger in memory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits each sender but an owner, over all their chats on one platform.
    pub fn with_sender(mut self, limits: Limits) -> Self {
        Arc::make_mut(&mut self.0).limits.sender = limits;
        self
    }

    /// Limits each guest. What this leaves open comes from [`with_sender`](Self::with_sender).
    pub fn with_guest(mut self, limits: Limits) -> Self {
        Arc::make_mut(&mut self.0).limits.guest = limits;
        self
    }

    /// Limits each chat, with its threads. An owner's turns do not count.
    pub fn with_chat(mut self, limits: Limits) -> Self {
        Arc::make_mut(&mut self.0).limits.chat = limits;
        self
    }

    /// Limits everybody together, owners and the program's own prompts too.
    pub fn with_total(mut self, limits: Limits) -> Self {
        Arc::make_mut(&mut self.0).limits.total = limits;
        self
    }

    /// Counts in `ledger`, which has the store and the prices.
    pub fn with_ledger(mut self, ledger: Ledger) -> Self {
        Arc::make_mut(&mut self.0).ledger = ledger;
        self
    }

    /// Says how many tokens a model may write in one call, where that is known. A call that is cut
    /// off is [charged by its time](super::MeterLayer) only up to that.
    pub fn with_max_tokens(
        mut self,
        of_model: impl Fn(&ModelRef) -> Option<u64> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.0).max_tokens = Some(Arc::new(of_model));
        self
    }

    pub(super) fn max_tokens(&self, model: &ModelRef) -> Option<u64> {
        self.0.max_tokens.as_ref()?(model)
    }

    /// The ledger that it counts in.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// The account of everybody together.
    pub fn total(&self) -> Account {
        Account::total(self.0.limits.total)
    }

    pub(super) fn accounts_of(&self, message: &Inbound) -> Vec<Account> {
        let chat = Some(message.address()).filter(|_| !Admitted::of(message).is_programs);
        self.accounts(chat, Some(message.sender()), message.trust())
    }

    pub(super) fn accounts_of_prompt(&self, prompt: &Prompt) -> Vec<Account> {
        let is_programs = Admitted::on(prompt).is_some_and(|it| it.is_programs);
        let chat = prompt.address().filter(|_| !is_programs);
        self.accounts(chat, prompt.sender(), prompt.trust())
    }

    /// The accounts with limits that a turn or a call counts in, the narrowest first.
    fn accounts(
        &self,
        chat: Option<&Address>,
        sender: Option<&Sender>,
        trust: Trust,
    ) -> Vec<Account> {
        let (limits, mut accounts) = (&self.0.limits, Vec::new());
        if let Some(chat) = chat.filter(|_| trust != Trust::Owner) {
            let own = match trust {
                Trust::Guest => limits.guest.or(limits.sender),
                _ => limits.sender,
            };
            if let Some(sender) = sender.filter(|_| !own.is_unlimited()) {
                accounts.push(Account::of_sender(chat, sender, own));
            }
            if !limits.chat.is_unlimited() {
                accounts.push(Account::of_chat(chat, limits.chat));
            }
        }
        if !limits.total.is_unlimited() {
            accounts.push(self.total());
        }
        accounts
    }
}
