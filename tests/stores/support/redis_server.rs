//! A Redis or Valkey server of a test's own: `redis-server`, or what `TOWER_REPLY_REDIS_SERVER` names.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use tempfile::TempDir;

/// It listens on loopback, flushes every write, and is killed on drop.
pub struct RedisServer {
    port: u16,
    folder: TempDir,
    options: Vec<String>,
    is_tls: bool,
    child: Option<Child>,
}

impl RedisServer {
    pub fn start(options: &[&str]) -> Self {
        Self::start_as(false, options)
    }

    /// It takes no plain connection.
    #[allow(
        dead_code,
        reason = "only the program's tests can choose the roots to trust"
    )]
    pub fn start_with_tls(certificate: &Path, key: &Path) -> Self {
        let [certificate, key] = [certificate, key].map(|path| path.to_str().unwrap());
        let files = ["--tls-cert-file", certificate, "--tls-key-file", key];
        Self::start_as(
            true,
            &[files, ["--port", "0", "--tls-auth-clients", "no"]].concat(),
        )
    }

    fn start_as(is_tls: bool, options: &[&str]) -> Self {
        let mut server = Self {
            port: 0,
            folder: TempDir::new().unwrap(),
            options: options.iter().map(|&option| option.into()).collect(),
            is_tls,
            child: None,
        };
        // Another test may take the port between the look and the start.
        for _ in 0..5 {
            let free = TcpListener::bind("127.0.0.1:0").unwrap();
            server.port = free.local_addr().unwrap().port();
            drop(free);
            if server.try_run() {
                return server;
            }
        }
        panic!("the server did not start: {}", server.log());
    }

    pub fn url(&self) -> String {
        let scheme = if self.is_tls { "rediss" } else { "redis" };
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// On the same port, from the same files.
    pub fn restart(&mut self) {
        self.kill();
        assert!(self.try_run(), "the server did not start: {}", self.log());
    }

    /// Gives the first line of the answer.
    pub fn command(&self, command: &str) -> String {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket
            .write_all(format!("{command}\r\n").as_bytes())
            .unwrap();
        BufReader::new(socket).lines().next().unwrap().unwrap()
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn try_run(&mut self) -> bool {
        let program = std::env::var("TOWER_REPLY_REDIS_SERVER").unwrap_or("redis-server".into());
        let _ = std::fs::remove_file(self.folder.path().join("log"));
        let port = if self.is_tls { "--tls-port" } else { "--port" };
        let child = Command::new(&program)
            .args(["--bind", "127.0.0.1", port, &self.port.to_string()])
            .args(["--appendonly", "yes", "--appendfsync", "always"])
            .args(["--save", "", "--logfile", "log"])
            .args(&self.options)
            .current_dir(&self.folder)
            .stdout(Stdio::null())
            .spawn();
        self.child = Some(child.unwrap_or_else(|error| panic!("cannot run {program}: {error}")));
        let started = Instant::now();
        while !self.log().contains("Ready to accept connections") {
            let has_ended = self.child.as_mut().unwrap().try_wait().unwrap().is_some();
            if has_ended || started.elapsed() > Duration::from_secs(30) {
                self.kill();
                return false;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        true
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}
