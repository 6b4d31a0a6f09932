//! Writes the commands that advice tells an operator to run.

use std::path::Path;

/// The `tower-reply` command line that runs `command` on these files, to paste into a shell.
pub fn command_line(command: &str, config: Option<&Path>, env_file: Option<&Path>) -> String {
    let mut line = format!("tower-reply {command}");
    for (flag, path) in [("config", config), ("env-file", env_file)] {
        if let Some(path) = path {
            line += &format!(" --{flag} {}", shell_word(&path.to_string_lossy()));
        }
    }
    line
}

fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    match text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
