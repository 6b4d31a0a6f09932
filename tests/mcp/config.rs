//! What a config may say.

use serde_json::{Value, json};
use tower_reply::mcp::{McpConfig, McpServers};

fn read(config: Value) -> McpConfig {
    serde_json::from_value(config).unwrap()
}

#[test]
fn a_mistake_names_its_key() {
    let url = "http://hotel.test/mcp";
    let cases = [
        (json!({}), "command: this key or `url` is required"),
        (
            json!({ "command": ["a"], "url": url }),
            "url: cannot be used with `command`",
        ),
        (json!({ "command": [""] }), "command[0]: must not be empty"),
        (
            json!({ "command": ["a"], "headers": { "a": "b" } }),
            "headers: is only for a `url`",
        ),
        (
            json!({ "command": ["a"], "env": { "A=": "b" } }),
            "env.A=: is not a variable's name",
        ),
        (
            json!({ "url": url, "env": { "A": "b" } }),
            "env: is only for a `command`",
        ),
        (
            json!({ "url": "hotel.test" }),
            "url: must start with http:// or https://",
        ),
        (
            json!({ "url": url, "headers": { "a b": "c" } }),
            "headers.a b: is not a header's name",
        ),
        (
            json!({ "url": url, "headers": { "Mcp-Session-Id": "c" } }),
            "headers.Mcp-Session-Id: the protocol",
        ),
        (
            json!({ "url": url, "allow": ["a"], "confirm": ["b", "a"] }),
            "confirm[1]: this is also in `allow`",
        ),
        (
            json!({ "url": url, "confirm": ["*"], "elevated": ["*"] }),
            "elevated[0]: this is also in `confirm`",
        ),
        (
            json!({ "url": url, "confirm": ["delete_*"] }),
            "confirm[0]: expected a whole name",
        ),
        (
            json!({ "url": url, "allow": [""] }),
            "allow[0]: must not be empty",
        ),
        (
            json!({ "url": url, "allow": ["a"], "repeatable": ["b"] }),
            "repeatable[0]: this tool is not in",
        ),
        (
            json!({ "url": url, "start_timeout_ms": 0 }),
            "start_timeout_ms: out of range",
        ),
    ];
    for (config, expected) in cases {
        let builder = McpServers::builder().with_server("hotel", read(config));
        let error = builder.validate().unwrap_err().to_string();
        assert!(error.starts_with(&format!("hotel.{expected}")), "{error}");
    }
}

#[test]
fn a_servers_name_must_make_a_prefix_of_its_own() {
    let with = |name: &str| McpServers::builder().with_server(name, McpConfig::command(["a"]));
    for name in ["", "a.b", "a__b", "a_", "é", &"a".repeat(33)] {
        assert_eq!(with(name).validate().unwrap_err().key(), name);
    }
    assert_eq!(with("My-hotel_2").validate(), Ok(()));
    let twice = with("a").with_server("a", McpConfig::command(["b"]));
    assert_eq!(
        twice.validate().unwrap_err().problem(),
        "two servers have this name"
    );
}

#[test]
fn a_url_needs_a_client() {
    let builder = McpServers::builder().with_server("a", McpConfig::url("http://a.test"));
    assert_eq!(builder.start().unwrap_err().key(), "a.url");
}

#[test]
fn printing_a_config_shows_no_secret() {
    let config = read(json!({
        "command": ["npx", "hotel", "--api-key", "s3cret", "--token=s3cret", "db://u:s3cret@h", "-v"],
        "env": { "KEY": "s3cret" },
        "url": "http://hotel.test/mcp?key=s3cret",
        "headers": { "Authorization": "Bearer s3cret" },
    }));
    let printed = serde_json::to_value(&config).unwrap();
    assert!(
        !format!("{printed} {config:?}").contains("s3cret"),
        "{printed}"
    );
    let hidden = "[redacted]";
    assert_eq!(
        printed["command"],
        json!(["npx", "hotel", "--api-key", hidden, hidden, hidden, "-v"])
    );
}

/// Arguments that hold the secret `s3cret`.
const WITH_SECRETS: [&[&str]; 8] = [
    &["-H", "Authorization: Bearer s3cret"],
    &["-H", "X-Tenant: s3cret"],
    &["--header", "Authorization:Bearer s3cret"],
    &["X-Api-Key: s3cret"],
    &["srv --token s3cret"],
    &["srv -H 'X-Tenant: s3cret' -v"],
    &["API_KEY=\"s3cret\" srv"],
    &["https://hotel.test/s/s3cret0123456789/mcp"],
];

#[test]
fn a_secret_is_found_in_a_header_a_shells_line_and_a_path() {
    let printed = |config| serde_json::to_value::<McpConfig>(config).unwrap();
    for arguments in WITH_SECRETS {
        let shown = printed(McpConfig::command(arguments.iter().copied()));
        assert!(!shown.to_string().contains("s3cret"), "{shown}");
    }
    let plain = [
        "sh",
        "-c",
        "srv --port 80 https://auth.test/mcp",
        "org/keycloak:latest",
    ];
    assert_eq!(printed(McpConfig::command(plain))["command"], json!(plain));
    let url = McpConfig::url("https://hotel.test/s/s3cret0123456789/mcp");
    assert_eq!(printed(url)["url"], "https://hotel.test/s/[redacted]/mcp");
}

#[cfg(unix)]
#[tokio::test]
async fn a_secret_of_the_command_is_not_in_the_error_of_a_failed_start() {
    for arguments in WITH_SECRETS {
        let command = ["sh", "-c", "echo usage: \"$@\" >&2", "sh"]
            .iter()
            .chain(arguments);
        let builder = McpServers::builder().with_server("a", McpConfig::command(command.copied()));
        let error = builder
            .probe()
            .await
            .unwrap()
            .remove(0)
            .tools
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("usage:") && !error.contains("s3cret"),
            "{error}"
        );
    }
}
