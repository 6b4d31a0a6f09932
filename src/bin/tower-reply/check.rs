use std::io::{self, Write};

use tower_reply::{
    BoxError, Error,
    gateway::{Loader, Probe},
    message::{ErrorClass, LlmError, SendError, SendErrorKind},
    transport::TransportError,
};

use crate::{logging::say, setup::Setup};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also try each credential against its server, and the store; the short model calls are billed as usual
    #[arg(long)]
    probe: bool,
    /// Print only the lines that the bot says in its own words, as a table to translate
    #[arg(long, conflicts_with = "probe")]
    lines: bool,
}

pub async fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    if args.lines {
        let (_, config) = setup.gateway(Loader::new().without_channels())?;
        return Ok(io::stdout().write_all(config.lines_to_toml().as_bytes())?);
    }
    let (gateway, config) = setup.gateway(Loader::new())?;
    let resolved = config.to_toml()?;
    let (mut report, mut failure) = (String::new(), None);
    if args.probe {
        let probes = gateway.probe().await;
        report.extend(probes.iter().map(verdict));
        report.push('\n');
        let failures = probes.iter().filter(|probe| probe.result.is_err());
        let failed: Vec<_> = failures.map(|probe| probe.subject.as_str()).collect();
        let (count, all) = (failed.len(), probes.len());
        failure =
            (count > 0).then(|| format!("{count} of {all} probes failed: {}", failed.join(", ")));
    }
    report += &resolved;
    if gateway.model().is_none() {
        report +=
            "\n# No model is configured, so `serve` would not start, and `chat` would echo.\n";
    }
    // A closed output, as with `| head`, must not hide a failed probe.
    let written = io::stdout().write_all(report.as_bytes());

    // These come last, where a terminal still shows them.
    let mut warnings = gateway.warnings();
    warnings.extend(gateway.require_model().err().map(|it| it.to_string()));
    if !setup.has_config() {
        let (file, init) = (setup.config_file().display(), setup.command("init"));
        warnings.insert(
            0,
            format!("there is no {file} here, so these are the defaults; `{init}` writes one"),
        );
    }
    warn(&warnings);
    if let Some(failure) = failure {
        return Err(failure.into());
    }
    match warnings.len() {
        0 => say("The config is valid."),
        1 => say("The config is valid, with 1 warning."),
        count => say(format_args!("The config is valid, with {count} warnings.")),
    }
    Ok(written?)
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        say(format_args!("warning: {warning}"));
    }
}

/// Comment lines, so that the output stays TOML.
fn verdict(probe: &Probe) -> String {
    let subject = &probe.subject;
    let mut lines = match &probe.result {
        Ok(answer) => vec![format!("ok      {subject}: {answer}")],
        Err(error) => vec![format!("FAILED  {subject}: {error:#}")],
    };
    let step = probe.result.as_ref().err().and_then(next_step);
    lines.extend(step.map(|step| format!("        {step}")));
    let warnings = probe.warnings.iter();
    lines.extend(warnings.map(|warning| format!("WARNING {subject}: {warning}")));
    let comment = |line: &String| format!("# {}\n", line.replace(char::is_control, " "));
    lines.iter().map(comment).collect()
}

fn next_step(error: &Error) -> Option<&'static str> {
    if error.find::<TransportError>().is_some() {
        return Some("Check the network, any proxy variables, and `base_url` if it is set.");
    }
    if error.find().map(SendError::kind) == Some(SendErrorKind::BadCredentials) {
        return Some("Copy the channel's token from the platform again.");
    }
    match error.find().map(LlmError::class)? {
        ErrorClass::Auth => Some("Check this profile's key, and that it is for this server."),
        ErrorClass::Billing => Some("Add credit to the account, or use another key."),
        ErrorClass::ModelNotFound => Some("Check the model's name, and the path in `base_url`."),
        ErrorClass::RateLimit | ErrorClass::Overloaded => Some("Try again in a minute."),
        _ => None,
    }
}
