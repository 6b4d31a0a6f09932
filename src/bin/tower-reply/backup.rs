use std::{
    io::{self, Write},
    path::PathBuf,
};

use tower_reply::{
    BoxError,
    gateway::{Config, Gateway},
};

use crate::dead_letters;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to write the copy; it must not exist
    file: PathBuf,
}

pub async fn run(args: Args, config: Config) -> Result<(), BoxError> {
    let stored = Gateway::new(config)?.stored().await?;
    dead_letters::warn_of_folder(&stored);
    let size = stored.backup(&args.file).await?;
    let (from, to) = (stored.location(), args.file.display());
    Ok(writeln!(
        io::stdout(),
        "Copied {from} to {to}: {size} bytes"
    )?)
}
