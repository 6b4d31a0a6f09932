use std::io::{self, Write};

use tower_reply::{
    BoxError,
    chunker::{ChunkOptions, Chunker},
    markup::Format,
};

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<(), BoxError> {
    let mut chunker = Chunker::whole(Format::markdown(), &ChunkOptions::default())?;
    chunker.push(&io::read_to_string(io::stdin())?);
    chunker.finish();
    while let Some(piece) = chunker.next_piece() {
        writeln!(io::stdout(), "{}\n", piece.text())?;
    }
    Ok(())
}
