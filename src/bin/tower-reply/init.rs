use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use tower_reply::{BoxError, gateway::Config};

pub fn run(file: &Path) -> Result<(), BoxError> {
    let name = file.display();
    let extension = file.extension().unwrap_or_default();
    if extension.eq_ignore_ascii_case("json") || extension.eq_ignore_ascii_case("json5") {
        let problem = format!("the starter config is TOML, but {name} would be read as JSON5");
        return Err(crate::Misuse(problem).into());
    }
    File::create_new(file)
        .and_then(|mut file| file.write_all(Config::STARTER.as_bytes()))
        .map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => format!("{name} exists already, and was left as it is"),
            _ => format!("cannot write {name}: {error}"),
        })?;
    Ok(writeln!(
        io::stdout(),
        "Wrote {name}. Edit it, then run `tower-reply check`."
    )?)
}
