//! Decides whether a request is a reply or a push.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::{
    channel::Recent,
    message::{IdempotencyKey, Outbound},
};

const TOKENS_PER_CHAT: usize = 32;

/// LINE takes no token of an event older than this, even a redelivered one.
const LONGEST_TOKEN_LIFE: Duration = Duration::from_secs(20 * 60);

/// LINE remembers a retry key for this long.
const RETRY_KEY_LIFE: Duration = Duration::from_secs(24 * 3_600);

/// Any reply token of a chat posts to that chat, so a burst of three messages pays for three
/// requests, whichever of them they answer.
#[derive(Clone)]
pub(super) struct Routes {
    pub(super) reply_window: Duration,
    /// Oldest first. Spent tokens stay, so that a redelivery does not bring them back.
    tokens: Recent<String, VecDeque<ReplyToken>>,
    /// A retry must use the route of its first attempt, or LINE cannot recognise the repeat.
    unsettled: Recent<IdempotencyKey, Route>,
}

#[derive(Clone)]
pub(super) struct ReplyToken {
    pub(super) value: String,
    /// Whether it came in a redelivery, so that another process may have used it.
    pub(super) is_redelivered: bool,
    arrived: Instant,
    is_spent: bool,
}

#[derive(Clone)]
pub(super) enum Route {
    Reply {
        token: ReplyToken,
        /// Whether the token was used in a request that got no response.
        unanswered: bool,
    },
    Push,
}

impl Routes {
    pub(super) fn new() -> Self {
        Self {
            reply_window: Duration::from_secs(50),
            tokens: Recent::new(LONGEST_TOKEN_LIFE),
            unsettled: Recent::new(RETRY_KEY_LIFE),
        }
    }

    pub(super) fn add_token(&self, chat: &str, value: String, is_redelivered: bool) {
        self.tokens.update(chat.to_owned(), |held| {
            let held = held.get_or_insert_default();
            if held.iter().any(|other| other.value == value) {
                return;
            }
            if held.len() == TOKENS_PER_CHAT {
                held.pop_front();
            }
            held.push_back(ReplyToken {
                value,
                is_redelivered,
                arrived: Instant::now(),
                is_spent: false,
            });
        });
    }

    /// The route of an earlier attempt at `piece`, or else a reply if there is a token.
    pub(super) fn choose(&self, piece: &Outbound) -> Route {
        match self.unsettled.get(piece.idempotency_key()) {
            Some(Route::Reply { token, .. }) if !self.is_fresh(&token) => Route::Push,
            Some(route) => route,
            None => match self.take_fresh_token(piece.address().chat()) {
                Some(token) => Route::Reply {
                    token,
                    unanswered: false,
                },
                None => Route::Push,
            },
        }
    }

    /// Records the route for a retry of `piece`.
    pub(super) fn keep(&self, piece: &Outbound, route: Route) {
        self.unsettled.set(piece.idempotency_key(), Some(route));
    }

    /// Forgets a piece that has arrived.
    pub(super) fn settle(&self, piece: &Outbound) {
        self.unsettled.set(piece.idempotency_key(), None);
    }

    /// The chat's latest unspent token, even past its window: LINE may take it all the same.
    pub(super) fn take_late_token(&self, chat: &str) -> Option<ReplyToken> {
        self.tokens.update(chat.to_owned(), |held| {
            let latest = held.iter_mut().flatten().rfind(|token| !token.is_spent);
            latest.filter(|_| !self.reply_window.is_zero()).map(spend)
        })
    }

    fn take_fresh_token(&self, chat: &str) -> Option<ReplyToken> {
        self.tokens.update(chat.to_owned(), |held| {
            let mut unspent = held.iter_mut().flatten().filter(|token| !token.is_spent);
            unspent.find(|token| self.is_fresh(token)).map(spend)
        })
    }

    fn is_fresh(&self, token: &ReplyToken) -> bool {
        token.arrived.elapsed() < self.reply_window
    }
}

fn spend(token: &mut ReplyToken) -> ReplyToken {
    token.is_spent = true;
    token.clone()
}
