//! Obeys Discord's `X-RateLimit-*` headers.
//!
//! Each route belongs to a bucket, which a response names and other routes may share. A bucket counts
//! each channel or server apart.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use http::{HeaderMap, Method};
use tokio::time::{Instant, sleep};

use super::json::is_id;
use crate::{
    channel::Recent,
    message::SendError,
    util::{Ticket, Tickets, lock, net::seconds},
};

/// A channel's bucket for messages is refilled within this. A longer hold fails the request with the
/// wait, which leaves it to the layers that know the turn's stop and their own limits.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_HOLD: Duration = Duration::from_secs(3_600);

/// The holds of one credential. Clones share them.
#[derive(Clone)]
pub(super) struct Buckets {
    /// The bucket of each route's pattern.
    names: Recent<String, String>,
    /// When each hold ends, by bucket and resource.
    holds: Recent<(String, String), Instant>,
    global_hold: Arc<Mutex<Option<Instant>>>,
    queues: Tickets<Route>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    /// The method and the path, without ids.
    pattern: String,
    /// The id of the channel or the server.
    resource: String,
}

/// The right to make one request. The route's next request waits until it is dropped, since only this
/// one's response tells what is left.
pub(super) struct Permit<'a> {
    buckets: &'a Buckets,
    route: Route,
    _ticket: Ticket<Route>,
}

impl Route {
    fn new(method: &Method, path: &str) -> Self {
        let path = path.split('?').next().unwrap_or_default();
        let steps: Vec<_> = path.split('/').skip(1).collect();
        let resource = match steps[..] {
            ["channels" | "guilds", id, ..] => id.to_owned(),
            _ => String::new(),
        };
        let mut pattern = method.to_string();
        for step in steps {
            pattern.extend(["/", if is_id(step) { "*" } else { step }]);
            // An emoji follows.
            if step == "reactions" {
                break;
            }
        }
        Self { pattern, resource }
    }
}

impl Buckets {
    pub(super) fn new() -> Self {
        Self {
            names: Recent::new(LONGEST_HOLD),
            holds: Recent::new(LONGEST_HOLD),
            global_hold: Arc::default(),
            queues: Tickets::default(),
        }
    }

    /// Waits for the route's earlier requests, and for the end of any short hold.
    pub(super) async fn admit(&self, method: &Method, path: &str) -> Result<Permit<'_>, SendError> {
        let route = Route::new(method, path);
        let mut ticket = self.queues.take(route.clone());
        ticket.wait().await;
        // A late typing sign could come after the reply, and stay on.
        let is_typing = path.ends_with("/typing");
        let deadline = Instant::now()
            + if is_typing {
                Duration::ZERO
            } else {
                LONGEST_WAIT
            };
        loop {
            let (now, global) = (Instant::now(), *lock(&self.global_hold));
            let own = self.holds.get(self.key(&route));
            let Some(end) = own.max(global).filter(|end| *end > now) else {
                return Ok(Permit {
                    buckets: self,
                    route,
                    _ticket: ticket,
                });
            };
            if end > deadline {
                let held = SendError::rate_limited(end - now);
                return Err(held.with_bot_wide(Some(end) == global));
            }
            sleep(end - now).await;
        }
    }

    fn key(&self, route: &Route) -> (String, String) {
        let name = self.names.get(route.pattern.clone());
        let name = name.unwrap_or_else(|| route.pattern.clone());
        (name, route.resource.clone())
    }
}

impl Permit<'_> {
    /// Holds the bucket if the response says that it is empty.
    pub(super) fn read(&self, headers: &HeaderMap) {
        const LONGEST_NAME: usize = 128;
        let header = |name: &str| headers.get(name)?.to_str().ok();
        if let Some(name) = header("x-ratelimit-bucket").filter(|it| it.len() <= LONGEST_NAME) {
            (self.buckets.names).set(self.route.pattern.clone(), Some(name.to_owned()));
        }
        let wait = header("x-ratelimit-reset-after").and_then(|it| seconds(it.parse().ok()?));
        if let (Some("0"), Some(wait)) = (header("x-ratelimit-remaining"), wait) {
            self.hold(wait, false);
        }
    }

    /// Holds the bucket, or if it `is_global` every request.
    pub(super) fn hold(&self, wait: Duration, is_global: bool) {
        let end = Some(Instant::now() + wait.min(LONGEST_HOLD));
        let extend = |held: &mut Option<Instant>| *held = end.max(*held);
        match is_global {
            true => extend(&mut lock(&self.buckets.global_hold)),
            false => (self.buckets.holds).update(self.buckets.key(&self.route), extend),
        }
    }
}
