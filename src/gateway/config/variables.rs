use serde_json::Value;

use super::ConfigError;

/// Gives the value of an environment variable, or `None` if it is unset or blank.
pub(super) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Replaces `${NAME}` and `${NAME:-default}` in every string. `$${` is a literal `${`.
pub(super) fn expand(value: &mut Value, lookup: Lookup<'_>) -> Result<(), ConfigError> {
    match value {
        Value::String(text) => *text = expand_text(text, lookup)?,
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                expand(item, lookup).map_err(|error| error.under(&format!("[{index}]")))?;
            }
        }
        Value::Object(table) => {
            for (key, item) in table {
                expand(item, lookup).map_err(|error| error.under(key))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn expand_text(mut text: &str, lookup: Lookup<'_>) -> Result<String, ConfigError> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            text = after;
            continue;
        }
        let (reference, rest) = after.split_once('}').unwrap_or_default();
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default.to_owned())),
            None => (reference, None),
        };
        if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            return Err(ConfigError::new(
                "`${` must start a variable, as in `${NAME}`; write `$${` for the characters themselves",
            ));
        }
        let Some(value) = lookup(name).or(default) else {
            let problem = format!("the environment variable {name} is not set, or is empty");
            return Err(ConfigError::new(problem));
        };
        expanded.extend([before, &value]);
        text = rest;
    }
    Ok(expanded + text)
}
