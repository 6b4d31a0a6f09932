//! Starts the proxies that are compared.

use std::{
    env,
    ffi::OsString,
    fs,
    net::{SocketAddr, TcpListener, TcpStream},
    path::Path,
    process::Command,
    thread::available_parallelism,
};

use crate::{
    process::Server,
    upstream::{KEY, MODEL},
};

pub const OURS: &str = "tower-reply";

/// The one that LiteLLM's script sets.
const CALLERS_KEY: &str = "sk-test-0123456789abcdef0123456789abcdef";

pub struct Subject {
    pub name: &'static str,
    /// As `host:port`.
    pub address: String,
    pub key: &'static str,
    pub model: String,
    /// `None` for the upstream itself.
    pub server: Option<Server>,
}

/// The upstream itself, each peer that is installed, and last the program.
pub fn start_all(upstream: SocketAddr, folder: &Path, streams: usize) -> Vec<Subject> {
    let proxy = |name, model: &str, server: Server| Subject {
        name,
        address: server.url.trim_start_matches("http://").into(),
        key: CALLERS_KEY,
        model: model.into(),
        server: Some(server),
    };
    let mut subjects = vec![Subject {
        name: "direct",
        address: upstream.to_string(),
        key: KEY,
        model: MODEL.into(),
        server: None,
    }];
    if let Some(program) = named_by("TOWER_REPLY_NGINX") {
        subjects.push(proxy("nginx", MODEL, nginx(program, upstream, folder)));
    }
    if let Some(script) = named_by("TOWER_REPLY_LITELLM") {
        subjects.push(proxy("LiteLLM", MODEL, litellm(script, upstream)));
    }
    // Under this name the model has to be rewritten in each request.
    let model = format!("main/{MODEL}");
    subjects.push(proxy(OURS, &model, program(upstream, folder, streams)));
    subjects
}

fn named_by(variable: &str) -> Option<OsString> {
    let program = env::var_os(variable);
    if program.is_none() {
        eprintln!("{variable} is not set, so that proxy is left out.");
    }
    program
}

/// All but the provider's limit is the default, the store too.
fn program(upstream: SocketAddr, folder: &Path, streams: usize) -> Server {
    let config = format!(
        "server.listen = '127.0.0.1:0'
        llm.model = 'main/{MODEL}'
        proxy = {{ listen = '127.0.0.1:0', keys = [{{ id = 'app', key = '{CALLERS_KEY}' }}] }}

        [providers.main]
        api = 'openai'
        base_url = 'http://{upstream}/v1'
        api_key = '{KEY}'
        max_concurrency = {streams}"
    );
    Server::program(folder, &config, "serving the proxy")
}

/// It has a worker for each of the program's threads, and keeps its connections and bodies in memory.
fn nginx(program: OsString, upstream: SocketAddr, folder: &Path) -> Server {
    let (address, workers) = (free_address(), available_parallelism().unwrap());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .join(" ");
    // Only root's nginx reads `user`. The default names a group that Debian lacks.
    let config = format!(
        "daemon off; user daemon; pid nginx.pid; error_log stderr; worker_processes {workers};
        events {{ worker_connections 4096; }}
        http {{
            access_log off; {temporary}
            client_body_buffer_size 256k; keepalive_requests 1000000000;
            upstream model {{ server {upstream}; keepalive 256; keepalive_requests 1000000000; }}
            server {{
                listen {address} reuseport backlog=4096;
                location / {{
                    proxy_pass http://model; proxy_http_version 1.1; proxy_read_timeout 600s;
                    proxy_set_header Connection ''; proxy_set_header Authorization 'Bearer {KEY}';
                }}
            }}
        }}"
    );
    let file = folder.join("nginx.conf");
    fs::write(&file, config).unwrap();
    let mut command = Command::new(program);
    command.args(["-e", "stderr", "-p"]).arg(folder);
    start_at(command.arg("-c").arg(file), address)
}

fn litellm(script: OsString, upstream: SocketAddr) -> Server {
    let address = free_address();
    let args = [address.port().to_string(), format!("http://{upstream}/v1")];
    start_at(Command::new(script).args(args), address)
}

fn start_at(command: &mut Command, address: SocketAddr) -> Server {
    let accepts = |_: &str| {
        TcpStream::connect(address)
            .ok()
            .map(|_| address.to_string())
    };
    Server::start(command, accepts)
}

fn free_address() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}
