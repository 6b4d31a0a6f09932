use std::{
    io::{self, Write},
    path::PathBuf,
};

use tower_reply::BoxError;

use crate::{
    setup::Setup,
    store::{self, Access},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to write the copy; it must not exist
    file: PathBuf,
}

pub async fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    let stored = store::open(setup, Access::Read).await?;
    let size = stored.backup(&args.file).await?;
    let (from, to) = (stored.location(), args.file.display());
    Ok(writeln!(
        io::stdout(),
        "Copied {from} to {to}: {size} bytes"
    )?)
}
