//! Opens the store for the commands that need nothing else.

use tower_reply::{
    BoxError,
    gateway::{Loader, Stored},
};

use crate::{logging::say, setup::Setup};

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

/// Warns if this may not be the store that the operator expects.
pub async fn open(setup: &Setup, access: Access) -> Result<Stored, BoxError> {
    let (gateway, _) = setup.gateway(Loader::new().for_store())?;
    let stored = match access {
        Access::Read => gateway.stored().await?,
        Access::Write => gateway.stored_for_writing().await?,
    };
    if let Some(warning) = stored.warning() {
        say(format_args!("warning: {warning}"));
    }
    let location = stored.location();
    match (stored.exists(), stored.file()) {
        (true, _) => {}
        (false, Some(_)) => say(format_args!(
            "warning: no store was found at {location}; `serve` makes it. If that has run with \
             another config, name it with `--config FILE`"
        )),
        (false, None) => say(
            "warning: `store.url` is `memory`, which only `serve` itself can see; ask its /metrics",
        ),
    }
    Ok(stored)
}
