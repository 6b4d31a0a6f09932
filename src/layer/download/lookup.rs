//! Asks the platform for what its event left out of a message.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::time::timeout;

use super::LOG;
use crate::message::{Error, Inbound};

/// The sender is waiting, and the model can do without.
const DEADLINE: Duration = Duration::from_secs(10);

pub(super) type Lookup =
    Arc<dyn for<'a> Fn(&'a mut Inbound) -> BoxFuture<'a, Result<(), Error>> + Send + Sync>;

/// What the lookup has added stays, also if it then fails.
pub(super) async fn complete(lookup: &Lookup, message: &mut Inbound) {
    let late = |_| Error::new(format!("it took more than {DEADLINE:?}"));
    let looked_up = timeout(DEADLINE, lookup(message)).await;
    if let Err(error) = looked_up.map_err(late).flatten() {
        let error = format_args!("{error:#}");
        tracing::warn!(target: LOG, error, "could not look up the names or the context of a message");
    }
}
