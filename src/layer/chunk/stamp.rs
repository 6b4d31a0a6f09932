use std::sync::Arc;

use crate::{
    message::{Action, Address, Delivery, Outbound, PieceKind, Text},
    turn::Turn,
};

/// Gives the requests of one delivery their address, position and idempotency key.
pub(super) struct OutboundBuilder {
    address: Address,
    delivery_id: Arc<str>,
    reply_to: Option<Arc<str>>,
    turn: Turn,
    next_index: usize,
    /// Edits have a pace of their own, so their messages take no pause between blocks.
    paces_blocks: bool,
    has_block: bool,
}

/// A message of the reply that can be edited.
#[derive(Clone)]
pub(super) struct Posted {
    pub(super) message_id: Arc<str>,
    pub(super) index: usize,
}

impl OutboundBuilder {
    pub(super) fn new(delivery: &Delivery, paces_blocks: bool) -> Self {
        Self {
            address: delivery.address().clone(),
            delivery_id: delivery
                .id()
                .map_or_else(Outbound::random_delivery_id, Into::into),
            reply_to: delivery.reply_to().map(Into::into),
            turn: delivery.turn().clone(),
            next_index: 0,
            paces_blocks,
            has_block: false,
        }
    }

    pub(super) fn turn(&self) -> &Turn {
        &self.turn
    }

    pub(super) fn delivery_id(&self) -> &Arc<str> {
        &self.delivery_id
    }

    /// Goes on with a delivery that has posted this many messages.
    pub(super) fn go_on(&mut self, delivery_id: Arc<str>, posted: usize) {
        (self.delivery_id, self.next_index, self.has_block) = (delivery_id, posted, posted > 0);
    }

    /// The only request of its delivery.
    pub(super) fn alone(&self, action: Action) -> Outbound {
        self.quoting(self.request(action))
    }

    /// The next message.
    pub(super) fn post(&mut self, action: Action, kind: PieceKind) -> Outbound {
        let index = self.next_index;
        let request = self
            .request(action)
            .with_position(kind, index)
            .with_follows_block(self.has_block && self.paces_blocks);
        self.next_index += 1;
        self.has_block |= kind == PieceKind::Block;
        if index == 0 {
            self.quoting(request)
        } else {
            request
        }
    }

    /// Hands the position of the latest post to the next one.
    pub(super) fn take_back(&mut self) {
        self.next_index = self.next_index.saturating_sub(1);
    }

    pub(super) fn edit(&self, message: &Posted, text: Text) -> Outbound {
        let message_id = message.message_id.clone();
        self.request(Action::Edit { message_id, text })
            .with_position(PieceKind::Edit, message.index)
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
