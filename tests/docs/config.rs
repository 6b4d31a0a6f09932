//! `docs/config.md` has every key that the program accepts, with its default, and no other.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tower_reply::gateway::{Gateway, Loader};

use crate::{
    markdown::{assert_none, code_spans, config_keys, pages, read},
    source::linked,
};

/// Stands for a name that the user chooses. No key is like it, so an error lists them all.
const NAME: &str = "qqqq";

/// One of everything, with only what is required.
const SMALLEST: &str = "
    providers.qqqq = { api = 'openai', base_url = 'http://127.0.0.1:1' }
    tools.mcp.qqqq.command = ['server']
    routes = { channel = 'line', system_prompt = 'a' }
    budget = {}
    handoff.staff = { channel = 'telegram', chat = '1' }
    admin.token = '0123456789abcdef'
    proxy.keys = { id = 'a', key = '0123456789abcdefg' }
    [channels]
    telegram = { bot_token = '1:a' }
    discord = { bot_token = 'MTIz.a.b' }
    slack = { bot_token = 'xoxb-a', signing_secret = 'a' }
    line = { access_token = 'a', channel_secret = 'a' }
    whatsapp = { access_token = 'a', app_secret = 'a', verify_token = 'a', phone_number_id = '1' }
    sms = { account_sid = 'AC1', auth_token = 'a', public_url = 'https://example.com/webhooks/sms' }
";

/// Tables that have one row. The lines have a page and a test of their own.
const ONE_ROW: [&str; 4] = ["notices", "cools", "aliases", "stickers"];

fn loader() -> Loader {
    Loader::new().with_environment(|_| None)
}

fn parse(text: &str) -> Value {
    toml::from_str(text).unwrap()
}

/// The keys of the table at `path`, as the program lists them for one that it does not know.
fn keys_under(path: &[String]) -> Vec<String> {
    let mut config = parse(SMALLEST);
    let table = path.iter().fold(&mut config, |table, key| {
        if !table.is_object() {
            *table = json!({});
        }
        &mut table[key]
    });
    if !table.is_object() {
        *table = json!({});
    }
    table[NAME] = json!(true);
    let Err(error) = loader().parse_toml(&toml::to_string(&config).unwrap()) else {
        return Vec::new();
    };
    // One table stands for a list of one.
    let error = error.to_string().replace("[0]", "");
    let at = format!("{}: ", [path, &[NAME.into()]].concat().join("."));
    let problem = error
        .split_once(&at)
        .and_then(|(_, rest)| rest.lines().next());
    match problem.unwrap_or_default() {
        problem if problem.starts_with("expected a table") => vec![NAME.into()],
        problem => match problem.split_once("; expected one of: ") {
            Some((_, keys)) => keys.split(", ").map(str::to_owned).collect(),
            None => Vec::new(),
        },
    }
}

/// The path of each key under `path` that holds a value.
fn accepted(path: Vec<String>) -> Vec<Vec<String>> {
    let is_one_row = path.last().is_some_and(|key| ONE_ROW.contains(&&**key));
    match keys_under(&path) {
        keys if keys.is_empty() || is_one_row => vec![path],
        keys => (keys.into_iter())
            .flat_map(|key| accepted([&path[..], &[key]].concat()))
            .collect(),
    }
}

/// The names that a key's row may have, best first. Shared keys are listed once.
fn names(path: &[String]) -> Vec<String> {
    let path: Vec<_> = path
        .iter()
        .map(|key| if key == NAME { "<name>" } else { key })
        .collect();
    match &path[..] {
        [.., "retry", key] => vec![format!("retry.{key}")],
        ["providers", _, "defaults", key @ ..] | ["providers", _, "models", _, key @ ..] => {
            vec![format!("Model settings.{}", key.join("."))]
        }
        [.., "budget", key] | ["budget", _, key] => vec![format!("Budget limits.{key}")],
        ["channels", platform, key @ ..] => {
            let sections = [
                &format!("channels.{platform}"),
                "channels.<platform>",
                "reply",
            ];
            sections.map(|it| format!("{it}.{}", key.join("."))).into()
        }
        _ => vec![path.join(".")],
    }
}

fn get<'a>(mut value: &'a Value, path: &[String]) -> &'a Value {
    for key in path {
        value = &value.get(0).unwrap_or(value)[key];
    }
    value
}

/// `printed` is what `check` shows for the key, if that was not given or derived.
fn check_default(cell: &str, printed: &Value) -> Result<(), String> {
    let literal = |text: &str| parse(&format!("it = {text}"))["it"].take();
    let is_literal = cell.starts_with('`') || cell.starts_with("[`");
    let said = is_literal.then(|| literal(code_spans(cell).next().unwrap()));
    let actual = match linked(cell) {
        Some(value) => literal(&value?),
        None => printed.clone(),
    };
    let is_empty = [json!(null), json!([]), json!({})].contains(&actual);
    match said {
        Some(said) if said == actual => Ok(()),
        None if is_empty => Ok(()),
        _ => Err(format!("the page says {cell}, and the code {actual}")),
    }
}

#[test]
fn the_page_has_each_key_with_its_default_and_no_other() {
    let rows = BTreeMap::from_iter(config_keys());
    assert_eq!(rows.len(), config_keys().len(), "a key has two rows");
    let given = parse(SMALLEST);
    let resolved = parse(&loader().parse_toml(SMALLEST).unwrap().to_toml().unwrap());

    let (mut faults, mut used) = (Vec::new(), Vec::new());
    for path in accepted(Vec::new()) {
        let key = path.join(".");
        let Some((name, cell)) = names(&path).iter().find_map(|it| rows.get_key_value(it)) else {
            faults.push(format!("{key}: it has no row"));
            continue;
        };
        used.push(name);
        let is_one_row = ONE_ROW.contains(&&**path.last().unwrap());
        let is_derived = key == "llm.model" || !get(&given, &path).is_null();
        if !is_one_row && !is_derived {
            let fault = check_default(cell, get(&resolved, &path)).err();
            faults.extend(fault.map(|fault| format!("{key}: {fault}")));
        }
    }
    // A row may only lead to a table's own section.
    let is_table = |name: &str| {
        let path: Vec<_> = (name.replace("<name>", NAME).replace("<platform>", "line"))
            .split('.')
            .map(str::to_owned)
            .collect();
        !keys_under(&path).is_empty()
    };
    let unknown = rows
        .keys()
        .filter(|name| !used.contains(name) && !is_table(name));
    faults.extend(unknown.map(|name| format!("{name}: the program has no such key")));
    assert_none(&faults);
}

#[test]
fn each_config_in_the_pages_loads() {
    let variable = |name: &str| {
        let value = match name {
            "TELEGRAM_BOT_TOKEN" => "1:a",
            "DISCORD_BOT_TOKEN" => "MTIz.a.b",
            "SLACK_BOT_TOKEN" => "xoxb-a",
            "SLACK_APP_TOKEN" => "xapp-a",
            "TWILIO_ACCOUNT_SID" => "AC1",
            "WHATSAPP_PHONE_NUMBER_ID" => "1",
            _ if ["KEY", "TOKEN", "SECRET", "PASSWORD"]
                .iter()
                .any(|it| name.contains(it)) =>
            {
                return Some(format!("a-secret-for-{name}"));
            }
            _ => return None,
        };
        Some(value.to_owned())
    };
    let mut faults = Vec::new();
    for page in pages() {
        let text = read(&page);
        // The walkthrough has files beside its config, and a test of its own.
        let configs = text
            .split("```toml\n")
            .skip(1)
            .filter_map(|it| it.split("```").next());
        for config in configs.filter(|it| !it.contains("${file:")) {
            let loaded = Loader::new().with_environment(variable).parse_toml(config);
            // A custom provider comes from the program that embeds the gateway.
            let built = match config.contains("\"custom\"") {
                true => loaded.map(drop),
                false => loaded.and_then(Gateway::new).map(drop),
            };
            faults.extend(
                built
                    .err()
                    .map(|it| format!("{}: {it}\n{config}", page.display())),
            );
        }
    }
    assert_none(&faults);
}
