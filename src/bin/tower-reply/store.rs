//! Opens the store for a command.

use tower_reply::{
    BoxError,
    gateway::{Gateway, Loader, Stored},
};

use crate::{Misuse, logging::say, setup::Setup};

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

/// For a command that needs nothing else. Warns if this may not be the store that the operator expects.
pub async fn open(setup: &Setup, access: Access) -> Result<Stored, BoxError> {
    let (gateway, _) = setup.gateway(Loader::new().for_store())?;
    let stored = of(&gateway, access).await?;
    match (stored.exists(), stored.file()) {
        (true, _) => {}
        (false, Some(_)) => say(format_args!("warning: {}", not_found(&stored))),
        (false, None) => say(format_args!("warning: {IN_MEMORY}; ask its /metrics")),
    }
    Ok(stored)
}

/// For a command that would seem to work without a store. `route` does its job in the admin API.
pub async fn require(gateway: &Gateway, access: Access, route: &str) -> Result<Stored, BoxError> {
    let stored = of(gateway, access).await?;
    match (stored.exists(), stored.file()) {
        (true, _) => Ok(stored),
        (false, Some(_)) => Err(not_found(&stored).into()),
        (false, None) => {
            Err(Misuse(format!("{IN_MEMORY}; set `[admin]` and use `{route}`")).into())
        }
    }
}

const IN_MEMORY: &str = "`store.url` is `memory`, which only `serve` itself can see";

async fn of(gateway: &Gateway, access: Access) -> Result<Stored, BoxError> {
    let stored = match access {
        Access::Read => gateway.stored().await?,
        Access::Write => gateway.stored_for_writing().await?,
    };
    if let Some(warning) = stored.warning() {
        say(format_args!("warning: {warning}"));
    }
    Ok(stored)
}

fn not_found(stored: &Stored) -> String {
    format!(
        "no store was found at {}; `serve` makes it. If that has run with another config, name it \
         with `--config FILE`",
        stored.location()
    )
}
