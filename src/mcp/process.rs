//! A server's process, which ends with ours together with the processes that it starts.

use std::{
    env,
    ffi::OsString,
    io,
    path::{self, Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::{
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::{McpConfig, stderr::Stderr};

const INHERITED: [&str; 4] = ["PATH", "HOME", "LANG", "TMPDIR"];

/// How long it has to exit once its input is closed, and again after `SIGTERM`.
const EXIT_GRACE: Duration = Duration::from_millis(1500);

/// The leader of a process group. A Ctrl-C at our terminal therefore does not reach it, and its calls
/// can finish while we drain. Dropping it kills the group.
pub(super) struct Process {
    leader: Box<dyn ChildWrapper>,
    watchdog: Option<Child>,
    stderr: Stderr,
    is_killed: bool,
}

/// How a process ended.
pub(super) struct Exit {
    /// `None` if it had to be signalled.
    pub(super) status: Option<ExitStatus>,
    pub(super) last_lines: Vec<String>,
}

impl Process {
    pub(super) fn spawn(
        config: &McpConfig,
        directory: Option<&Path>,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let mut command = CommandWrap::from(command(config, directory)?);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        let mut leader = command.spawn()?;
        let pipes = (
            leader.stdin().take(),
            leader.stdout().take(),
            leader.stderr().take(),
        );
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let process = Self {
            watchdog: leader.id().and_then(watchdog),
            leader,
            stderr: Stderr::drain(stderr),
            is_killed: false,
        };
        Ok((process, stdout, stdin))
    }

    /// Resolves when the leader has exited. The wrapper's own `wait` would wait for the watchdog too.
    pub(super) async fn exited(&mut self) -> Option<ExitStatus> {
        self.leader.inner_mut().wait().await.ok()
    }

    /// Ends the whole group. The caller closes its input.
    pub(super) async fn stop(mut self) -> Exit {
        let status = timeout(EXIT_GRACE, self.exited()).await.ok().flatten();
        // Even if the leader is gone, since a wrapper such as `npx` may have left its child behind.
        #[cfg(unix)]
        {
            const SIGTERM: i32 = 15;
            let _ = self.leader.signal(SIGTERM);
        }
        let all_gone = async {
            self.exited().await;
            self.stderr.closed().await;
        };
        let _ = timeout(EXIT_GRACE, all_gone).await;
        self.kill();
        let reaped = async {
            self.exited().await;
            if let Some(watchdog) = &mut self.watchdog {
                let _ = watchdog.wait().await;
            }
        };
        let _ = timeout(EXIT_GRACE, reaped).await;
        Exit {
            status,
            last_lines: self.stderr.last_lines(),
        }
    }

    /// Only once, since the group's id is free for another process after that.
    fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_killed, true) {
            let _ = self.leader.start_kill();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn inherited() -> impl Iterator<Item = (&'static str, OsString)> {
    let variables = INHERITED.into_iter();
    variables.filter_map(|name| Some((name, env::var_os(name)?)))
}

fn command(config: &McpConfig, directory: Option<&Path>) -> io::Result<Command> {
    let no_program = io::ErrorKind::InvalidInput;
    let (program, arguments) = config.command.split_first().ok_or(no_program)?;
    let directory = directory.filter(|directory| !directory.as_os_str().is_empty());
    // Platforms differ on the directory that a relative program is found from.
    let mut command = Command::new(match directory {
        Some(directory) if program.contains(path::is_separator) => {
            path::absolute(directory.join(program))?
        }
        _ => PathBuf::from(program),
    });
    if let Some(directory) = directory {
        command.current_dir(directory);
    }
    let own = config.env.iter();
    command
        .args(arguments)
        .env_clear()
        .envs(inherited())
        .envs(own.map(|(name, value)| (name, value.expose())))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Ok(command)
}

/// Puts a shell into the group, which ends the group once its own input closes. That happens however
/// our process dies, even by `SIGKILL`. While it lives, no other group can get the same id.
#[cfg(unix)]
fn watchdog(group: u32) -> Option<Child> {
    const SCRIPT: &str = r#"trap '' HUP INT TERM; read -r _
        sleep 1; kill -s TERM -- "-$1"; sleep 2; kill -s KILL -- "-$1""#;
    let spawned = Command::new("/bin/sh")
        .args(["-c", SCRIPT, "mcp-watchdog", &group.to_string()])
        .env_clear()
        .envs(inherited())
        .process_group(group.try_into().ok()?)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let warn = |error: &io::Error| {
        tracing::warn!(
            target: "tower_reply::mcp", %error,
            "cannot run /bin/sh; if this process is killed, an MCP server only sees its input close"
        );
    };
    spawned.inspect_err(warn).ok()
}

#[cfg(not(unix))]
fn watchdog(_: u32) -> Option<Child> {
    None
}
