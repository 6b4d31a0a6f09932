use std::{
    fs::File,
    io::{self, Write},
};

use clap::builder::PossibleValuesParser;
use tower_reply::{
    BoxError,
    gateway::{Loader, Starter},
};

use crate::{Misuse, setup::Setup};

const MODEL_VARIABLE: (&str, &str) = (
    "OPENAI_API_KEY",
    "the model's key; or set ANTHROPIC_API_KEY, or OPENAI_BASE_URL and OPENAI_MODEL for your own server",
);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The platforms to connect
    #[arg(
        value_name = "CHANNEL",
        ignore_case = true,
        value_delimiter = ',',
        value_parser = PossibleValuesParser::new(Loader::new().channel_names())
    )]
    channels: Vec<String>,
}

pub fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    let file = setup.config_file();
    let name = file.display();
    if Loader::reads_as_json5(file) {
        return Err(Misuse(format!(
            "the starter config is TOML, but {name} would be read as JSON5; end its name in .toml"
        ))
        .into());
    }
    let channels: Vec<_> = args.channels.iter().map(String::as_str).collect();
    let starter = Loader::new().starter(&channels)?;
    File::create_new(file)
        .and_then(|mut file| file.write_all(starter.text.as_bytes()))
        .map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => format!(
                "{name} exists already, and was left as it is; edit it, or write another with `--config FILE`"
            ),
            io::ErrorKind::NotFound => format!("cannot write {name}: make its folder first"),
            _ => format!("cannot write {name}: {error}; choose another place with `--config FILE`"),
        })?;
    let mut out = io::stdout();
    writeln!(out, "Wrote {name}. Next:")?;
    let steps = next_steps(&starter, !channels.is_empty(), setup);
    for (number, step) in (1..).zip(steps) {
        writeln!(out, "\n{number}. {}", step.replace('\n', "\n   "))?;
    }
    Ok(())
}

fn next_steps(starter: &Starter, has_channels: bool, setup: &Setup) -> Vec<String> {
    let mut variables = format!(
        "Put these in {}, and keep that file out of version control:",
        setup.env_file().display()
    );
    for (variable, hint) in [MODEL_VARIABLE].iter().chain(&starter.variables) {
        // On the variable's own line, a hint could end up in the value that is pasted there.
        if !hint.is_empty() {
            variables += &format!("\n  # {hint}");
        }
        variables += &format!("\n  {variable}=");
    }
    let prompt = format!(
        "To give the bot a prompt, write {}, and remove the # before `system_prompt`.",
        setup.config_file().with_file_name("prompt.md").display()
    );
    let [chat, probe, serve] = ["chat", "check --probe", "serve"].map(|it| setup.command(it));
    let channels = match has_channels {
        false => vec![
            format!("Run `{chat}` to talk to the bot here."),
            format!("To connect a platform, fill in the table at the end of the file, and run `{serve}`."),
        ],
        true => vec![
            format!(
                "Run `{probe}` to try them, and then `{serve}`.\n\
                 If it logs a webhook's path, give the platform a public HTTPS address that leads there."
            ),
            "Write to the bot. It admits nobody yet, so the log says `refused a sender` with your id.\n\
             Put that id in `owners`, and start `serve` again."
                .into(),
            "To admit other people, list their ids in `allow_from`. `[\"*\"]` admits anyone as a guest.".into(),
        ],
    };
    [vec![variables], channels, vec![prompt]].concat()
}
