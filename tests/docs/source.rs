//! Reads a constant, or a field of a default, from the source.

use crate::markdown::read;

/// The expression behind a link such as `[fixed](../src/a.rs "NAME")`, or `None` for any other
/// cell. A number is worked out, and a time is in milliseconds.
pub fn linked(cell: &str) -> Option<Result<String, String>> {
    let (file, name) = cell.split_once("](../")?.1.split_once(" \"")?;
    let name = name.strip_suffix("\")")?;
    let value = value(&read(file), name);
    Some(value.ok_or_else(|| format!("{file} gives `{name}` no plain value")))
}

fn value(source: &str, name: &str) -> Option<String> {
    let (constant, field) = (format!("const {name}: "), format!("{name}: "));
    let scale = if name.ends_with("_SECONDS") { 1e3 } else { 1.0 };
    source.lines().map(str::trim).find_map(|line| {
        let expression = match line.split_once(&constant) {
            Some((_, rest)) => rest.split_once(" = ")?.1.strip_suffix(';')?,
            None => line.strip_prefix(&field)?.strip_suffix(',')?,
        };
        match expression.trim_end_matches(".into()") {
            flag @ ("true" | "false") => Some(flag.into()),
            text if text.starts_with('"') => Some(text.into()),
            _ => Some((evaluate(source, expression)? * scale).to_string()),
        }
    })
}

fn evaluate(source: &str, expression: &str) -> Option<f64> {
    let calls = [
        ("Some(", 1.0),
        ("Duration::from_millis(", 1.0),
        ("Duration::from_secs(", 1e3),
    ];
    for (call, scale) in calls {
        if let Some(rest) = expression.strip_prefix(call) {
            return Some(evaluate(source, rest.strip_suffix(')')?)? * scale);
        }
    }
    if let Some((left, right)) = expression.split_once(" << ") {
        return Some(evaluate(source, left)? * evaluate(source, right)?.exp2());
    }
    if let Some((left, right)) = expression.split_once(" * ") {
        return Some(evaluate(source, left)? * evaluate(source, right)?);
    }
    let is_constant = (expression.chars()).all(|c| c.is_ascii_uppercase() || c == '_');
    match is_constant {
        true => value(source, expression)?.parse().ok(),
        false => expression.replace('_', "").parse().ok(),
    }
}

#[test]
fn values_are_worked_out() {
    let source = "const DAY: u64 = 24 * 3_600;
        pub const KEEP: Duration = Duration::from_secs(7 * DAY);
        const AGE_SECONDS: u64 = 300;
        size: usize,
        size: 4 << 20,
        name: compute(),";
    let found = ["KEEP", "AGE_SECONDS", "size", "name", "GONE"].map(|name| value(source, name));
    let expected = [
        Some("604800000"),
        Some("300000"),
        Some("4194304"),
        None,
        None,
    ];
    assert_eq!(found.each_ref().map(Option::as_deref), expected);
}
