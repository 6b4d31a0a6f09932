//! A server under test, as a process of its own.

use std::{
    fs::{self, File},
    path::Path,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

/// A peer's first start may install it.
const START_LIMIT: Duration = Duration::from_secs(600);
const STOP_LIMIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// It is stopped on drop.
pub struct Server {
    pub url: String,
    child: Child,
}

impl Server {
    /// `tower-reply serve` in `folder`. Its address is the one that it logs with `words`.
    pub fn program(folder: &Path, config: &str, words: &str) -> Self {
        fs::write(folder.join("tower-reply.toml"), config).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-reply"));
        command.arg("serve").current_dir(folder).env_clear();
        Self::start(&mut command, |log| logged_address(log, words))
    }

    /// Waits until `address`, which is given the log so far, says where the server is.
    pub fn start(command: &mut Command, address: impl Fn(&str) -> Option<String>) -> Self {
        let log = NamedTempFile::new().unwrap();
        let stderr = File::create(&log).unwrap();
        let mut server = Self {
            url: String::new(),
            child: command
                .stdout(Stdio::null())
                .stderr(stderr)
                .spawn()
                .unwrap(),
        };
        let started = Instant::now();
        loop {
            let may_start = server.is_running() && started.elapsed() < START_LIMIT;
            let log = fs::read_to_string(&log).unwrap();
            assert!(may_start, "it did not start: {log}");
            if let Some(address) = address(&log) {
                server.url = format!("http://{address}");
                return server;
            }
            sleep(POLL);
        }
    }

    /// The time that its threads have run, and its workers'. Linux only.
    pub fn cpu(&self) -> Option<Duration> {
        let tasks = |id| fs::read_dir(format!("/proc/{id}/task")).ok();
        let threads = self.process_ids().filter_map(tasks).flatten();
        let nanoseconds = threads.filter_map(|thread| {
            let figures = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
            figures.split(' ').next()?.parse().ok()
        });
        nanoseconds.map(Duration::from_nanos).reduce(|a, b| a + b)
    }

    /// With its workers'. Linux only.
    pub fn resident_bytes(&self) -> Option<u64> {
        let bytes = |id| Some(status_field(id, "VmRSS:")? * 1024);
        self.process_ids().filter_map(bytes).reduce(|a, b| a + b)
    }

    /// Its own id, and those of its children.
    fn process_ids(&self) -> impl Iterator<Item = u64> {
        let own = u64::from(self.child.id());
        let entries = fs::read_dir("/proc").into_iter().flatten();
        entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(move |id| *id == own || status_field(*id, "PPid:") == Some(own))
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

/// The address in a line that has `WORDS address=`.
pub fn logged_address(log: &str, words: &str) -> Option<String> {
    let (_, rest) = log.split_once(&format!("{words} address="))?;
    Some(rest.split_once('\n')?.0.to_owned())
}

fn status_field(process: u64, name: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = status.split_once(name)?.1.split_whitespace().next()?;
    value.parse().ok()
}

impl Drop for Server {
    fn drop(&mut self) {
        // One that is killed outright leaves its workers running.
        let terminate = format!("kill -TERM {}", self.child.id());
        if self.is_running() && Command::new("sh").args(["-c", &terminate]).status().is_ok() {
            let asked = Instant::now();
            while self.is_running() && asked.elapsed() < STOP_LIMIT {
                sleep(POLL);
            }
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
