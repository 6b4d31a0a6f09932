//! Servers that others wrote, and the protocol's conformance suite.
//!
//! `TOWER_REPLY_PEERS` names the folder of the scripts that install and start them.

use std::{
    env, fs,
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::Stdio,
};

use serde_json::json;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tower_reply::{
    mcp::{McpBuilder, McpConfig, McpServers},
    message::MediaKind,
    transport::Client,
};

use crate::support::*;

fn script(name: &str) -> String {
    let folder = env::var_os("TOWER_REPLY_PEERS").expect("TOWER_REPLY_PEERS is not set");
    PathBuf::from(folder).join(name).display().to_string()
}

fn builder(config: McpConfig) -> McpBuilder {
    let http = Client::builder().without_proxy().build().unwrap();
    McpServers::builder()
        .with_http(http)
        .with_server("peer", config)
}

async fn start(config: McpConfig) -> McpServers {
    let servers = builder(config).start().unwrap();
    servers.started().await;
    assert!(servers.status()[0].is_up);
    servers
}

/// Passes on where the scripts install to.
fn on_stdio(mut config: McpConfig) -> McpConfig {
    for name in ["PEERS_CACHE", "XDG_CACHE_HOME"] {
        if let Ok(value) = env::var(name) {
            config = config.with_env(name, value);
        }
    }
    config
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

async fn listen(name: &str, port: u16, variables: &[(&str, &str)]) -> (Child, McpConfig) {
    let child = Command::new(script(name))
        .arg(port.to_string())
        .envs(variables.iter().copied())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    until("it listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    })
    .await;
    (
        child,
        McpConfig::url(format!("http://127.0.0.1:{port}/mcp")),
    )
}

async fn use_the_hotel(servers: &McpServers) {
    let expected = ["availability", "broken", "environment", "refund", "slow"];
    assert_eq!(names(servers).await, expected);
    let free = call_with(servers, "availability", json!({ "night": "Friday" })).await;
    assert_eq!(free.unwrap().text, "2 rooms free on Friday");
    assert!(call(servers, "availability").await.unwrap().is_error);
    assert!(call(servers, "broken").await.unwrap().is_error);
    tokio::select! {
        biased;
        _ = call_with(servers, "slow", json!({ "seconds": 600 })) => panic!("it answered"),
        quick = call_with(servers, "slow", json!({ "seconds": 0.1 })) => {
            assert_eq!(quick.unwrap().text, "slept 0.1 seconds");
        }
    }
}

#[tokio::test]
#[ignore = "needs TOWER_REPLY_PEERS"]
async fn the_hotel_works_on_stdio() {
    let config = on_stdio(McpConfig::command([&script("mcp-hotel.sh"), "stdio"]));
    let servers = start(config.with_allow(["*"])).await;
    use_the_hotel(&servers).await;
    assert!(
        !answer(&servers, "environment")
            .await
            .contains("TOWER_REPLY_PEERS")
    );
    assert_eq!(servers.status()[0].restarts, 0);
    servers.shutdown().await;
}

#[tokio::test]
#[ignore = "needs TOWER_REPLY_PEERS"]
async fn the_hotel_works_when_it_starts_later_than_the_probe_waits() {
    let late = r#"sleep 11; exec "$0" stdio"#;
    let config = on_stdio(McpConfig::command([
        "sh",
        "-c",
        late,
        &script("mcp-hotel.sh"),
    ]));
    let servers = start(config.with_allow(["*"])).await;
    use_the_hotel(&servers).await;
    servers.shutdown().await;
}

#[tokio::test]
#[ignore = "needs TOWER_REPLY_PEERS"]
async fn the_hotel_works_on_http_and_refunds_once_through_its_death() {
    let folder = TempDir::new().unwrap();
    let ledger = folder.path().join("ledger");
    let variables = [
        ("HOTEL_LEDGER", ledger.to_str().unwrap()),
        ("HOTEL_REFUND_SECONDS", "600"),
    ];
    let port = free_port();
    let (mut hotel, config) = listen("mcp-hotel.sh", port, &variables).await;
    let servers = start(config.with_allow(["*"])).await;
    use_the_hotel(&servers).await;
    assert_eq!(servers.status()[0].restarts, 0);

    let kill = async {
        until("it refunds", || {
            fs::read(&ledger).is_ok_and(|text| !text.is_empty())
        })
        .await;
        hotel.kill().await.unwrap();
    };
    let refund = call_with(&servers, "refund", json!({ "booking": "B7" }));
    assert_unknown(tokio::join!(refund, kill).0);
    until("that is noticed", || !servers.status()[0].is_up).await;
    let _hotel = listen("mcp-hotel.sh", port, &variables).await;
    until("it is back", || servers.status()[0].is_up).await;
    use_the_hotel(&servers).await;
    assert_eq!(fs::read_to_string(&ledger).unwrap(), "B7\n");
    servers.shutdown().await;
}

/// Only these, since another of its tools fetches an outside address.
const REFERENCE_TOOLS: [&str; 7] = [
    "echo",
    "get-annotated-message",
    "get-resource-links",
    "get-resource-reference",
    "get-structured-content",
    "get-tiny-image",
    "trigger-long-running-operation",
];

async fn use_the_reference(servers: &McpServers) {
    assert_eq!(names(servers).await, REFERENCE_TOOLS);
    let call = async |name, arguments| call_with(servers, name, arguments).await.unwrap();
    assert_eq!(
        call("echo", json!({ "message": "hi" })).await.text,
        "Echo: hi"
    );
    assert!(call("echo", json!({})).await.is_error);
    assert_eq!(
        call("get-tiny-image", json!({})).await.files[0].kind(),
        MediaKind::Image
    );
    let links = call("get-resource-links", json!({ "count": 2 })).await;
    assert_eq!(
        (links.text.matches("[Link: ").count(), links.files.len()),
        (2, 0)
    );
    let blob = call("get-resource-reference", json!({ "resourceType": "Blob" })).await;
    assert_eq!(blob.files.len(), 1);
    let weather = call("get-structured-content", json!({ "location": "Chicago" })).await;
    assert_eq!(weather.text.matches("temperature").count(), 1);
    let success = call("get-annotated-message", json!({ "messageType": "success" })).await;
    assert!(
        success.text.starts_with("[For the user] "),
        "{}",
        success.text
    );
    let long = call(
        "trigger-long-running-operation",
        json!({ "duration": 0.3, "steps": 3 }),
    )
    .await;
    assert!(long.text.contains("completed"), "{}", long.text);
}

#[tokio::test]
#[ignore = "needs TOWER_REPLY_PEERS"]
async fn the_reference_server_works_on_stdio() {
    let config = on_stdio(McpConfig::command([&script("mcp-everything.sh"), "stdio"]));
    let servers = start(config.with_allow(REFERENCE_TOOLS)).await;
    use_the_reference(&servers).await;
    assert_eq!(servers.status()[0].restarts, 0);
    servers.shutdown().await;
}

#[tokio::test]
#[ignore = "needs TOWER_REPLY_PEERS"]
async fn the_reference_server_works_on_http_and_after_its_restart() {
    let port = free_port();
    let (mut server, config) = listen("mcp-everything.sh", port, &[]).await;
    let servers = start(config.with_allow(REFERENCE_TOOLS)).await;
    use_the_reference(&servers).await;
    assert_eq!(servers.status()[0].restarts, 0);

    server.kill().await.unwrap();
    let _server = listen("mcp-everything.sh", port, &[]).await;
    until("it is back", || {
        servers.status()[0].restarts > 0 && servers.status()[0].is_up
    })
    .await;
    use_the_reference(&servers).await;
    servers.shutdown().await;
}

/// The suite runs this test again as its client, which calls every tool that it is offered.
#[tokio::test]
#[ignore = "needs TOWER_REPLY_PEERS"]
async fn the_conformance_scenarios_for_tools_pass() {
    if let Ok(url) = env::var("TOWER_REPLY_TEST_URL") {
        let servers = start(McpConfig::url(url).with_allow(["*"])).await;
        for name in names(&servers).await {
            let output = call_with(&servers, &name, json!({ "a": 2, "b": 3 })).await;
            assert!(!output.unwrap().is_error);
        }
        return servers.shutdown().await;
    }
    pass_scenario("initialize").await;
    pass_scenario("tools_call").await;
}

/// The scenario times the client, so it can fail on a busy machine.
#[tokio::test]
#[ignore = "needs TOWER_REPLY_PEERS"]
async fn real_time_conformance_scenario_for_resuming_passes() {
    pass_scenario("sse-retry").await;
}

async fn pass_scenario(scenario: &str) {
    let folder = TempDir::new().unwrap();
    let client = r#"TOWER_REPLY_TEST_URL=$1 exec "$CLIENT" --ignored the_conformance_scenarios"#;
    fs::write(folder.path().join("client.sh"), client).unwrap();
    let output = Command::new(script("mcp-conformance.sh"))
        .args([
            "client",
            "--command",
            "sh client.sh",
            "--scenario",
            scenario,
        ])
        .env("CLIENT", env::current_exe().unwrap())
        .current_dir(&folder)
        .output()
        .await
        .unwrap();
    let report = [output.stdout, output.stderr].concat();
    let report = String::from_utf8_lossy(&report);
    assert!(
        output.status.success() && report.contains("OVERALL: PASSED"),
        "{report}"
    );
}
