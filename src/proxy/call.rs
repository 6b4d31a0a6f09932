//! What the attempts of one request share, and the count of what they use.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use super::{Key, route::Api, shared::Shared, usage::UsageReader};
use crate::{
    budget::Reservation,
    message::{Credential, Error, ModelRef, Usage},
    util::lock,
};

/// One request. Its key's budget is settled when this is dropped, which is when its last attempt has
/// ended or the caller has hung up.
pub(super) struct Call {
    pub(super) shared: Arc<Shared>,
    key: usize,
    api: Api,
    pub(super) wants_stream: bool,
    input_estimate: u64,
    reservation: Option<Reservation>,
    has_begun: AtomicBool,
    used: Mutex<Usage>,
    sent_keys: Mutex<Vec<Credential>>,
}

impl Call {
    pub(super) fn new(
        shared: Arc<Shared>,
        key: usize,
        api: Api,
        wants_stream: bool,
        input_estimate: u64,
    ) -> Self {
        Self {
            shared,
            key,
            api,
            wants_stream,
            input_estimate,
            reservation: None,
            has_begun: AtomicBool::new(false),
            used: Mutex::default(),
            sent_keys: Mutex::default(),
        }
    }

    fn key(&self) -> &Key {
        &self.shared.keys[self.key]
    }

    /// Checks the key's budget, and charges it the prompt until the true figures are known.
    pub(super) async fn reserve(&mut self, model: &ModelRef) -> Result<(), Error> {
        let (ledger, accounts) = (&self.shared.ledger, self.key().account.as_slice());
        if accounts.is_empty() {
            return Ok(());
        }
        let mut estimate = Usage::new(self.input_estimate, 0);
        estimate.cost = ledger.price(model, &estimate);
        ledger.admit(accounts).await?;
        self.reservation = Some(ledger.reserve(accounts, &estimate).await?);
        Ok(())
    }

    /// Whether what `model` uses can be counted against the key's budget.
    pub(super) fn can_pay_for(&self, model: &ModelRef) -> bool {
        !self.key().counts_dollars() || self.shared.ledger.price(model, &Usage::default()).is_some()
    }

    pub(super) fn note_key(&self, key: &Credential) {
        lock(&self.sent_keys).push(key.clone());
    }

    /// Notes that no more attempts are made, and gives the keys that a provider could quote.
    pub(super) fn begin_response(&self) -> Vec<Credential> {
        self.has_begun.store(true, Ordering::Relaxed);
        let mut keys = std::mem::take(&mut *lock(&self.sent_keys));
        keys.extend_from_slice(&self.shared.secrets);
        keys
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    fn add(&self, usage: &Usage) {
        self.shared.observer.on_usage(&self.key().id, usage);
        let mut used = lock(&self.used);
        used.input_tokens = used.input_tokens.saturating_add(usage.input_tokens);
        used.output_tokens = used.output_tokens.saturating_add(usage.output_tokens);
        used.cost = usage.cost.into_iter().chain(used.cost).reduce(|a, b| a + b);
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Some(reservation) = self.reservation.take() {
            // The future finishes by itself.
            drop(reservation.settle(&lock(&self.used)));
        }
    }
}

/// Counts what one attempt has used, when it is dropped.
pub(super) struct Meter {
    pub(super) call: Arc<Call>,
    model: ModelRef,
    pub(super) reader: UsageReader,
    /// Whether the provider may be at work on the request. If not, nothing is estimated.
    pub(super) is_billed: bool,
}

impl Meter {
    pub(super) fn new(call: Arc<Call>, model: ModelRef) -> Self {
        Self {
            reader: UsageReader::new(call.api),
            call,
            model,
            is_billed: true,
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let input = self.is_billed.then_some(self.call.input_estimate);
        if let Some(mut usage) = self.reader.usage(input) {
            usage.cost = self.call.shared.ledger.price(&self.model, &usage);
            self.call.add(&usage);
        }
    }
}
