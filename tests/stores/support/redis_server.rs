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
    kind: Kind,
    child: Option<Child>,
}

#[derive(PartialEq)]
enum Kind {
    Plain,
    Tls,
    /// With its config.
    Sentinel(String),
}

impl RedisServer {
    pub fn start(options: &[&str]) -> Self {
        Self::start_as(Kind::Plain, options)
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
            Kind::Tls,
            &[files, ["--port", "0", "--tls-auth-clients", "no"]].concat(),
        )
    }

    /// A sentinel that watches `primary` under the name `main`, with a quorum of two. `more` is added
    /// to its config.
    pub fn start_sentinel(primary: &Self, more: &str) -> Self {
        let config = format!(
            "sentinel monitor main 127.0.0.1 {} 2\nsentinel down-after-milliseconds main 2000\n\
             sentinel failover-timeout main 5000\n{more}\n",
            primary.port
        );
        Self::start_as(Kind::Sentinel(config), &[])
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn start_as(kind: Kind, options: &[&str]) -> Self {
        let mut server = Self {
            port: 0,
            folder: TempDir::new().unwrap(),
            options: options.iter().map(|&option| option.into()).collect(),
            kind,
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
        let scheme = if self.kind == Kind::Tls {
            "rediss"
        } else {
            "redis"
        };
        format!("{scheme}://{}", self.address())
    }

    /// Waits until its log has `words` at least so many times.
    fn wait_for_log(&self, words: &str, times: usize) {
        let started = Instant::now();
        while self.log().matches(words).count() < times {
            assert!(
                started.elapsed().as_secs() < 60,
                "no {words}: {}",
                self.log()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// A primary, its replica and three sentinels that know of each other.
    pub fn start_with_failover() -> (Self, Self, [Self; 3]) {
        let primary = Self::start(&[]);
        let replica = Self::start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
        replica.wait_for_log("Finished with success", 1);
        let sentinels = [(); 3].map(|()| Self::start_sentinel(&primary, ""));
        for sentinel in &sentinels {
            sentinel.wait_for_log("+slave", 1);
            sentinel.wait_for_log("+sentinel ", 2);
        }
        (primary, replica, sentinels)
    }

    /// The URL of the primary that these sentinels watch.
    pub fn sentinel_url(sentinels: &[Self]) -> String {
        let addresses: Vec<_> = sentinels.iter().map(Self::address).collect();
        format!("redis+sentinel://{}/main", addresses.join(","))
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
        let port = if self.kind == Kind::Tls {
            "--tls-port"
        } else {
            "--port"
        };
        let mut command = Command::new(&program);
        let is_ready = if let Kind::Sentinel(config) = &self.kind {
            std::fs::write(self.folder.path().join("sentinel.conf"), config).unwrap();
            command.args(["sentinel.conf", "--sentinel"]);
            "+monitor"
        } else {
            command.args(["--appendonly", "yes", "--appendfsync", "always"]);
            command.args(["--repl-diskless-sync-delay", "0"]);
            "Ready to accept connections"
        };
        let child = command
            .args(["--bind", "127.0.0.1", port, &self.port.to_string()])
            .args(["--save", "", "--logfile", "log"])
            .args(&self.options)
            .current_dir(&self.folder)
            .stdout(Stdio::null())
            .spawn();
        self.child = Some(child.unwrap_or_else(|error| panic!("cannot run {program}: {error}")));
        let started = Instant::now();
        while !self.log().contains(is_ready) {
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
