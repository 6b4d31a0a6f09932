use std::{
    fs::{self, File},
    path::PathBuf,
    process::Stdio,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    time::timeout,
};
use tower::ServiceExt;
use tower_reply::transport::Client;

use super::{Model, PATIENCE, eventually, says};

/// The built program, in a folder of its own and with an empty environment.
pub struct Program {
    folder: TempDir,
    environment: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            environment: Vec::new(),
        }
    }

    pub fn with_config(config: &str) -> Self {
        Self::new().with_file("tower-reply.toml", config)
    }

    pub fn with_file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_under(&[], args)
    }

    /// The same through a program that starts another, such as `nohup`.
    pub fn command_under(&self, starter: &[&str], args: &[&str]) -> Command {
        let words = [starter, &[env!("CARGO_BIN_EXE_tower-reply")], args].concat();
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.environment.clone())
            .kill_on_drop(true);
        command
    }

    pub async fn run(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ended {
        let mut child = self
            .command(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // The program may end without reading.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref()).await;
        let output = timeout(PATIENCE * 3, child.wait_with_output())
            .await
            .expect("the program did not end")
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ended {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Starts `serve` with `config` on a free port. If that names no model, a stand-in echoes.
    pub async fn serve(&self, config: &str) -> Serving {
        self.serve_with(&[], config).await
    }

    pub async fn serve_with(&self, flags: &[&str], config: &str) -> Serving {
        let file = self.path(&format!("serve-{}.toml", fastrand::u32(..)));
        fs::write(&file, format!("server.listen = '127.0.0.1:0'\n{config}")).unwrap();
        let mut command = self.command(&["serve", "--config", file.to_str().unwrap()]);
        let echo = Model::start(|call| says(&Model::messages(&call.json()).pop().unwrap())).await;
        let names_server = (self.environment.iter()).any(|(name, _)| name.ends_with("_BASE_URL"));
        if !names_server && !config.contains("providers") {
            command.env("OPENAI_BASE_URL", &echo.0.url);
        }
        command.args(flags);
        let mut serving = self.start(command).await;
        serving._echo = Some(echo);
        serving
    }

    /// Runs a `serve` command, and waits until it listens.
    pub async fn start(&self, mut command: Command) -> Serving {
        let log = self.path(&format!("serve-{}.log", fastrand::u32(..)));
        let child = command
            .stdin(Stdio::null())
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let mut serving = Serving {
            child,
            log,
            _echo: None,
            url: String::new(),
            http: Client::builder().without_proxy().build().unwrap(),
        };
        let address = eventually("the gateway to listen", async || {
            let log = serving.log();
            assert!(
                serving.child.try_wait().unwrap().is_none(),
                "the gateway ended: {}",
                serving.log()
            );
            // In a plain line or in JSON.
            let (_, rest) = log.split_once("listening")?;
            let rest = &rest[rest.find("127.0.0.1:")?..];
            Some(rest.split_once(['\n', '"'])?.0.to_owned())
        })
        .await;
        serving.url = format!("http://{address}");
        serving
    }
}

/// A running gateway, which is killed on drop.
pub struct Serving {
    pub url: String,
    child: Child,
    log: PathBuf,
    _echo: Option<Model>,
    http: Client,
}

impl Serving {
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    pub async fn wait_for_log(&self, words: &str) {
        eventually(&format!("`{words}` in the log"), async || {
            self.log().contains(words).then_some(())
        })
        .await;
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        self.send(
            http::Request::get(format!("{}{path}", self.url)),
            Bytes::new(),
        )
        .await
    }

    pub async fn post(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> (u16, String) {
        let request = http::Request::post(format!("{}{path}", self.url));
        self.send(
            headers.iter().fold(request, |request, (name, value)| {
                request.header(*name, *value)
            }),
            body.into(),
        )
        .await
    }

    async fn send(&self, request: http::request::Builder, body: Bytes) -> (u16, String) {
        let response = timeout(
            PATIENCE,
            self.http
                .clone()
                .oneshot(request.body(Full::new(body)).unwrap()),
        )
        .await
        .unwrap()
        .unwrap();
        let status = response.status().as_u16();
        (
            status,
            String::from_utf8(
                response
                    .into_body()
                    .collect()
                    .await
                    .unwrap()
                    .to_bytes()
                    .into(),
            )
            .unwrap(),
        )
    }

    /// The id of the process.
    pub fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    /// Sends a signal such as `TERM`.
    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .await
                .unwrap()
                .success()
        );
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        timeout(PATIENCE, self.child.wait())
            .await
            .expect("the gateway did not end")
            .unwrap()
            .code()
    }

    /// Lets the running turns finish, so that nothing more can be sent.
    pub async fn stop(&mut self) {
        self.signal("TERM").await;
        assert_eq!(self.exit_code().await, Some(0), "{}", self.log());
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "the gateway's log:\n{}",
                String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default())
            );
        }
    }
}
