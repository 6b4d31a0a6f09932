use std::io::{self, Write};

use tower_reply::{
    BoxError,
    gateway::{Config, Gateway},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also try each credential against its server, and the store; the short model calls are billed as usual
    #[arg(long)]
    probe: bool,
}

pub async fn run(args: Args, config: Config) -> Result<(), BoxError> {
    let resolved = config.to_toml()?;
    let gateway = Gateway::new(config)?;
    let mut out = io::stdout();
    write!(out, "{resolved}")?;
    if gateway.model().is_none() {
        writeln!(
            out,
            "\n# No model is configured, so `serve` would not start, and `chat` would echo."
        )?;
    }
    if !args.probe {
        return Ok(());
    }
    let probes = gateway.probe().await;
    writeln!(out)?;
    if probes.is_empty() {
        writeln!(out, "# There is no model, channel or store to probe.")?;
    }
    for probe in &probes {
        match &probe.result {
            Ok(answer) => writeln!(out, "# ok      {}: {answer}", probe.subject)?,
            Err(error) => writeln!(
                out,
                "# FAILED  {}: {}",
                probe.subject,
                format!("{error:#}").replace('\n', " ")
            )?,
        }
        for warning in &probe.warnings {
            writeln!(out, "# WARNING {}: {warning}", probe.subject)?;
        }
    }
    match probes.iter().filter(|probe| probe.result.is_err()).count() {
        0 => Ok(()),
        failed => Err(format!("{failed} of {} probes failed", probes.len()).into()),
    }
}
