use std::sync::Arc;

use super::{Action, Address, Delivery, Outbound, PieceKind, Text};
use crate::turn::Turn;

/// Gives the requests of one [`Delivery`] their address, turn, index and idempotency key.
#[derive(Debug)]
pub struct OutboundBuilder {
    address: Address,
    delivery_id: Arc<str>,
    reply_to: Option<Arc<str>>,
    turn: Turn,
    next_index: usize,
    paces_blocks: bool,
    has_block: bool,
}

impl OutboundBuilder {
    /// A builder whose first request has index 0.
    pub fn new(delivery: &Delivery) -> Self {
        Self {
            address: delivery.address().clone(),
            delivery_id: delivery
                .id()
                .map_or_else(Outbound::random_delivery_id, Into::into),
            reply_to: delivery.reply_to().map(Into::into),
            turn: delivery.turn().clone(),
            next_index: 0,
            paces_blocks: true,
            has_block: false,
        }
    }

    /// With `false`, no request [follows a block](Outbound::follows_block), so none gets a human
    /// delay. That suits messages that grow by edits, which have a pace of their own.
    #[must_use]
    pub fn with_paced_blocks(mut self, paced: bool) -> Self {
        self.paces_blocks = paced;
        self
    }

    /// Where the requests go.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The delivery's turn.
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// The name that the idempotency keys derive from.
    pub fn delivery_id(&self) -> &Arc<str> {
        &self.delivery_id
    }

    /// Goes on with a delivery that has already posted this many messages.
    pub fn resume(&mut self, delivery_id: Arc<str>, posted: usize) {
        (self.delivery_id, self.next_index, self.has_block) = (delivery_id, posted, posted > 0);
    }

    /// Sets the index of the next [post](Self::post), as to reuse the key of a request that failed.
    pub fn set_next_index(&mut self, index: usize) {
        self.next_index = index;
    }

    /// The only request of its delivery.
    pub fn only(&self, action: Action) -> Outbound {
        self.quoting(self.request(action))
    }

    /// The next message. Only the first one quotes.
    pub fn post(&mut self, action: Action, kind: PieceKind) -> Outbound {
        let index = self.next_index;
        let request = self
            .request(action)
            .with_position(kind, index)
            .with_follows_block(self.has_block && self.paces_blocks);
        self.next_index = index.saturating_add(1);
        self.has_block |= kind == PieceKind::Block;
        if index == 0 {
            self.quoting(request)
        } else {
            request
        }
    }

    /// An edit of the message that was posted at `index`.
    pub fn edit(&self, message_id: Arc<str>, index: usize, text: Text) -> Outbound {
        self.request(Action::Edit { message_id, text })
            .with_position(PieceKind::Edit, index)
    }

    fn request(&self, action: Action) -> Outbound {
        let (id, turn) = (self.delivery_id.clone(), self.turn.clone());
        Outbound::piece(self.address.clone(), action, id, turn)
    }

    fn quoting(&self, request: Outbound) -> Outbound {
        match &self.reply_to {
            Some(quoted) => request.with_reply_to(quoted.clone()),
            None => request,
        }
    }
}
