use std::io::{self, Write};

use clap_complete::Shell;
use tower_reply::BoxError;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args, mut program: clap::Command) -> Result<(), BoxError> {
    // The generator panics if its output is closed.
    let mut script = Vec::new();
    let name = program.get_name().to_owned();
    clap_complete::generate(args.shell, &mut program, &name, &mut script);
    // Its bash script spells a program's name with a dash in two ways, and then matches no subcommand.
    let (wrong, right) = (name.replace('-', "__subcmd__"), name.replace('-', "__"));
    let script = String::from_utf8(script)?.replace(&wrong, &right);
    Ok(io::stdout().write_all(script.as_bytes())?)
}
