//! A server under test, as a process of its own.

use std::{
    env,
    fs::{self, File},
    path::Path,
    process::{Child, Command},
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

use crate::{
    bare,
    peers::{BOT_TOKEN, WEBHOOK_SECRET},
};

/// It is killed on drop.
pub struct Server {
    pub url: String,
    child: Child,
}

impl Server {
    pub fn bare(peers_url: &str) -> Self {
        Self::start(Command::new(env::current_exe().unwrap()).args([bare::FLAG, peers_url]))
    }

    /// Debounce, pacing and typing are off; all else is the default.
    pub fn gateway(folder: &Path, peers_url: &str, store_url: &str) -> Self {
        let config = format!(
            "server.listen = '127.0.0.1:0'
            store.url = '{store_url}'
            llm.model = 'main/m'
            providers.main = {{ api = 'openai', base_url = '{peers_url}/v1', api_key = 'key' }}
            inbound.debounce_ms = 0
            reply.typing = false

            [channels.telegram]
            bot_token = '{BOT_TOKEN}'
            webhook_secret = '{WEBHOOK_SECRET}'
            base_url = '{peers_url}'
            allow_from = ['*']
            rate_limit = false"
        );
        fs::write(folder.join("tower-reply.toml"), config).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-reply"));
        Self::start(command.arg("serve").current_dir(folder))
    }

    fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let stderr = File::create(&log).unwrap();
        let mut server = Self {
            url: String::new(),
            child: command.env_clear().stderr(stderr).spawn().unwrap(),
        };
        let started = Instant::now();
        loop {
            let log = fs::read_to_string(&log).unwrap();
            let rest = log.split_once("listening address=").unwrap_or_default().1;
            if let Some((address, _)) = rest.split_once('\n') {
                server.url = format!("http://{address}");
                return server;
            }
            assert!(started.elapsed().as_secs() < 30, "it did not start: {log}");
            sleep(Duration::from_millis(10));
        }
    }

    /// The time that its threads have run. Linux only.
    pub fn cpu(&self) -> Option<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).ok()?;
        let nanoseconds = threads.filter_map(|thread| {
            let figures = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
            figures.split(' ').next()?.parse().ok()
        });
        nanoseconds.map(Duration::from_nanos).reduce(|a, b| a + b)
    }

    /// Linux only.
    pub fn resident_bytes(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? * 1024)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
