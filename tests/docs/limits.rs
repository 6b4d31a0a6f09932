//! Each row of `docs/limits.md` has one value, and it is the code's.

use crate::{
    markdown::{assert_none, code_spans, config_keys, read, rows},
    source::linked,
};

/// One quantity, such as `4 MiB`, in bytes or milliseconds.
fn quantity(cell: &str) -> Option<f64> {
    let (number, unit) = cell.split_at(cell.find([' ', '%']).unwrap_or(cell.len()));
    let scale = match unit.trim() {
        "" | "ms" | "bytes" => 1.0,
        "%" => 0.01,
        "s" | "KB" => 1e3,
        "MB" | "million" => 1e6,
        "KiB" => 1024.0,
        "MiB" => 1024.0 * 1024.0,
        "min" => 60e3,
        "h" => 3_600e3,
        "day" | "days" => 86_400e3,
        _ => return None,
    };
    Some(number.replace(',', "").parse::<f64>().ok()? * scale)
}

/// The `config` tests hold the config page's defaults to the program.
fn true_value(setting: &str, keys: &[(String, String)]) -> Result<f64, String> {
    let written = linked(setting).unwrap_or_else(|| {
        let (_, default) = (keys.iter())
            .find(|(key, _)| format!("`{key}`") == setting)
            .ok_or("it names neither one config key nor one value in the source")?;
        Ok(code_spans(default).collect::<String>().replace('_', ""))
    })?;
    written
        .parse()
        .map_err(|_| format!("`{written}` is no number"))
}

#[test]
fn each_limit_is_the_codes() {
    let (page, keys) = (read("docs/limits.md"), config_keys());
    let rows = rows(&page, "Limit");
    let is_row = |line: &&str| line.starts_with('|');
    let headers = 2 * page.matches("\n| --- ").count();
    assert_eq!(rows.len() + headers, page.lines().filter(is_row).count());

    let mut faults = Vec::new();
    for (heading, cells) in rows {
        let [limit, default, _, setting] = cells[..] else {
            panic!("{cells:?} does not have four cells");
        };
        let fault = match (quantity(default), true_value(setting, &keys)) {
            (Some(said), Ok(value)) if (said - value).abs() < 1e-6 => continue,
            (Some(_), Ok(value)) => format!("the page says {default}, and the code {value}"),
            (None, _) => format!("`{default}` is not one quantity"),
            (_, Err(fault)) => fault,
        };
        faults.push(format!("{heading}, {limit}: {fault}"));
    }
    assert_none(&faults);
}
