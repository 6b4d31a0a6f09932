//! The admin listener.

use std::{io, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::Gateway;

/// Binds the listener, if the config has one. The inner future serves until `closing`, and drains.
pub(super) async fn listen(
    _gateway: &Arc<Gateway>,
    _closing: CancellationToken,
) -> io::Result<Option<futures::future::BoxFuture<'static, ()>>> {
    Ok(None)
}
