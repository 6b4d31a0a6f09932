//! Servers that are child processes. These tests run in real time.

use std::{
    env, fs,
    os::unix::{fs::symlink, process::CommandExt},
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;
use tempfile::TempDir;
use tower_reply::mcp::{McpBuilder, McpConfig, McpServers};

use crate::{logs::Logs, support::*};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/server.sh");

fn plain() -> McpConfig {
    McpConfig::command(["sh", SERVER])
}

/// A wrapper and its child, which both ignore the end of their input and `SIGTERM`.
fn stubborn() -> McpConfig {
    let script = r#"trap '' TERM; sleep 120 & echo $$ $! >others; sh "$0"; wait"#;
    McpConfig::command(["sh", "-c", script, SERVER])
}

fn builder(folder: &Path, config: McpConfig) -> McpBuilder {
    let builder = McpServers::builder().with_directory(folder);
    builder.with_server("sh", config.with_allow(["*"]))
}

async fn start(folder: impl AsRef<Path>, config: McpConfig) -> McpServers {
    let servers = builder(folder.as_ref(), config).start().unwrap();
    servers.started().await;
    servers
}

async fn failure(config: McpConfig) -> String {
    let folder = TempDir::new().unwrap();
    let mut probes = builder(folder.path(), config).probe().await.unwrap();
    probes.remove(0).tools.unwrap_err().to_string()
}

fn read(folder: &TempDir, file: &str) -> String {
    fs::read_to_string(folder.path().join(file)).unwrap_or_default()
}

/// A zombie has ended, though a container may have nothing that reaps it.
fn is_running(pid: &str) -> bool {
    let state = match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat.rsplit(") ").next().unwrap().to_owned(),
        Err(_) if Path::new("/proc/self").exists() => return false,
        Err(_) => {
            let ps = Command::new("ps").args(["-o", "stat=", "-p", pid]).output();
            String::from_utf8(ps.unwrap().stdout).unwrap()
        }
    };
    !state.is_empty() && !state.starts_with('Z')
}

/// The ids of a stubborn server's three processes.
fn processes(folder: &TempDir) -> Vec<String> {
    let ids = read(folder, "starts") + &read(folder, "others");
    let ids: Vec<_> = ids.split_whitespace().map(str::to_owned).collect();
    assert!(
        ids.len() == 3 && ids.iter().all(|id| is_running(id)),
        "{ids:?}"
    );
    ids
}

async fn all_end(ids: &[String]) {
    until("they have ended", || !ids.iter().any(|id| is_running(id))).await;
}

#[tokio::test]
async fn a_child_inherits_four_variables_and_gets_its_own() {
    let folder = TempDir::new().unwrap();
    let servers = start(&folder, plain().with_env("HOTEL_DB", "rooms.db")).await;
    let answer = answer(&servers, "environment").await;
    let set_by_the_shell = ["PWD", "SHLVL", "_"];
    let mut names: Vec<_> = answer
        .split_whitespace()
        .filter(|name| !set_by_the_shell.contains(name))
        .collect();
    names.sort();
    let mut expected = vec!["HOME", "HOTEL_DB", "LANG", "PATH", "TMPDIR"];
    expected.retain(|name| *name == "HOTEL_DB" || env::var_os(name).is_some());
    assert_eq!(names, expected);
}

#[tokio::test]
async fn a_relative_program_is_found_from_the_directory() {
    let folder = TempDir::new().unwrap();
    symlink(SERVER, folder.path().join("server")).unwrap();
    let servers = start(&folder, McpConfig::command(["./server"])).await;
    assert_eq!(
        answer(&servers, "pid").await,
        read(&folder, "starts").trim()
    );
}

#[tokio::test]
async fn a_server_that_exits_at_the_probe_is_started_again_without_one() {
    let folder = TempDir::new().unwrap();
    let servers = start(&folder, plain().with_env("STRICT", "1")).await;
    assert!(servers.status()[0].is_up);
    assert_unknown(call(&servers, "die").await);
    until("it is back", || {
        servers.status()[0].restarts == 1 && servers.status()[0].is_up
    })
    .await;
    assert_eq!(read(&folder, "starts").lines().count(), 3);
}

#[tokio::test]
async fn a_child_that_dies_in_a_call_is_restarted_and_not_called_again() {
    let logs = Logs::capture();
    let folder = TempDir::new().unwrap();
    // The child that it leaves behind keeps the pipes open.
    let script = r#"sleep 120 & echo $! >>others; exec sh "$0""#;
    let servers = start(&folder, McpConfig::command(["sh", "-c", script, SERVER])).await;
    let left_behind = read(&folder, "others");
    assert_unknown(call_with(&servers, "die", json!({ "guest": "Marigold" })).await);
    assert_eq!(
        answer(&servers, "pid").await,
        read(&folder, "starts").lines().nth(1).unwrap()
    );
    assert_eq!(read(&folder, "calls"), "die\npid\n");
    assert!(!is_running(left_behind.trim()));

    let logs = logs.text();
    let down = logs
        .lines()
        .find(|line| line.contains("an MCP server is down"))
        .unwrap();
    assert!(
        down.contains("exit status: 3") && !down.contains("Marigold"),
        "{down}"
    );
    servers.shutdown().await;
}

#[tokio::test]
async fn floods_on_either_pipe_do_not_stop_it() {
    let folder = TempDir::new().unwrap();
    let servers = start(&folder, plain()).await;
    assert_eq!(answer(&servers, "noisy").await, "finished");
    let error = call(&servers, "huge").await.unwrap_err().to_string();
    assert!(error.ends_with("larger than 16777216 bytes"), "{error}");
    assert_eq!(
        answer(&servers, "pid").await,
        read(&folder, "starts").trim()
    );
}

#[tokio::test]
async fn a_dropped_call_is_cancelled_and_shutting_down_closes_the_input() {
    let folder = TempDir::new().unwrap();
    let servers = start(&folder, plain()).await;
    tokio::select! {
        _ = call(&servers, "hang") => panic!("it answered"),
        () = until("it is called", || read(&folder, "calls") == "hang\n") => {}
    }
    until("it is cancelled", || {
        read(&folder, "calls").contains("cancelled")
    })
    .await;
    servers.shutdown().await;
    assert_eq!(read(&folder, "calls"), "hang\ncancelled\ninput closed\n");
}

#[tokio::test]
async fn a_failed_start_is_explained_without_secrets() {
    let script = r#"seq 5000 >&2; echo "refused $API_KEY" >&2; exit 7"#;
    let config = McpConfig::command(["sh", "-c", script]);
    let error = failure(config.with_env("API_KEY", "hunter2hunter2")).await;
    let lines: Vec<_> = error.lines().collect();
    let first =
        "the connection closed; the process ended with exit status: 7; its last output was:";
    assert_eq!(
        (lines[0], lines[10], lines.len()),
        (first, "  refused [redacted]", 11)
    );

    let error = failure(McpConfig::command(["./absent"])).await;
    assert!(
        error.starts_with("cannot run `./absent`: No such file"),
        "{error}"
    );
    let error = failure(McpConfig::command(["./absent --key hunter2"])).await;
    assert!(
        error.ends_with("an item of its own in `command`") && !error.contains("hunter2"),
        "{error}"
    );
    let silent = McpConfig::command(["sleep", "120"]).with_start_timeout(seconds(1) / 10);
    assert_eq!(failure(silent).await, "no answer within 100ms");
}

#[tokio::test]
async fn shutting_down_ends_the_whole_group() {
    let folder = TempDir::new().unwrap();
    let servers = start(&folder, stubborn()).await;
    let ids = processes(&folder);
    servers.shutdown().await;
    all_end(&ids).await;
}

#[tokio::test]
async fn a_child_gets_sigterm_before_it_is_killed() {
    let folder = TempDir::new().unwrap();
    let script = r#"trap 'echo terminated >>calls; exit' TERM; sh "$0"; sleep 120 & wait"#;
    start(&folder, McpConfig::command(["sh", "-c", script, SERVER]))
        .await
        .shutdown()
        .await;
    assert_eq!(read(&folder, "calls"), "input closed\nterminated\n");
}

#[tokio::test]
async fn dropping_the_runtime_ends_the_whole_group() {
    let folder = TempDir::new().unwrap();
    let ids = std::thread::scope(|scope| {
        let run = || {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            let _servers = runtime.block_on(start(&folder, stubborn()));
            let ids = processes(&folder);
            drop(runtime);
            ids
        };
        scope.spawn(run).join().unwrap()
    });
    all_end(&ids).await;
}

/// The test runs itself again as the process that is signalled.
#[tokio::test]
async fn a_signal_to_our_group_spares_the_child_until_our_death_ends_it() {
    const FOLDER: &str = "TOWER_REPLY_TEST_FOLDER";
    if let Some(folder) = env::var_os(FOLDER) {
        let servers = start(&folder, stubborn()).await;
        answer(&servers, "pid").await;
        return tokio::time::sleep(seconds(120)).await;
    }
    for signal in ["KILL", "INT"] {
        let folder = TempDir::new().unwrap();
        let mut host = Command::new(env::current_exe().unwrap())
            .arg("a_signal_to_our_group")
            .env(FOLDER, folder.path())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        until("it has called", || read(&folder, "calls") == "pid\n").await;
        let ids = processes(&folder);
        let kill = format!("kill -s {signal} -- -{}", host.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        host.kill().unwrap();
        host.wait().unwrap();
        all_end(&ids).await;
        // It lived to see its input close, so the signal did not reach it.
        assert_eq!(read(&folder, "calls"), "pid\ninput closed\n");
    }
}
