//! The default HTTP client, against servers on loopback.

use std::{
    env,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::Command,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use tower::ServiceExt;
use tower_reply::{
    llm::OpenAi,
    message::Credential,
    transport::{Client, TransportError, TransportErrorKind},
};

use crate::support::{ask, hi, logs::Logs, refusal, shown, typed};

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

/// Serves the first connection in a thread, and hands over what `serve` gives.
fn listen<T: Send + 'static>(
    serve: impl FnOnce(TcpStream) -> T + Send + 'static,
) -> (SocketAddr, mpsc::Receiver<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || drop(sender.send(serve(listener.accept().unwrap().0))));
    (address, receiver)
}

/// Reads one request, writes `response`, and gives the request's head in lower case.
fn exchange(stream: &mut (impl Read + Write), response: &str) -> String {
    let mut reader = BufReader::new(&mut *stream);
    let mut head = String::new();
    while reader.read_line(&mut head).unwrap_or(0) > 2 {}
    let head = head.to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    reader
        .read_exact(&mut vec![
            0;
            length.map_or(0, |length| length.parse().unwrap())
        ])
        .unwrap();
    let _client_may_be_gone = stream
        .write_all(response.as_bytes())
        .and_then(|()| stream.flush());
    head
}

fn answering(response: &'static str) -> (SocketAddr, mpsc::Receiver<String>) {
    listen(move |mut stream| exchange(&mut stream, response))
}

/// A port that stays ours, and refuses connections.
fn closed_port() -> (SocketAddr, tokio::net::TcpSocket) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    (socket.local_addr().unwrap(), socket)
}

fn direct() -> Client {
    Client::builder().without_proxy().build().unwrap()
}

fn through(proxy: String) -> Client {
    Client::builder().with_proxy(proxy).build().unwrap()
}

async fn get(client: Client, url: String) -> Result<Bytes, TransportError> {
    let response = client
        .oneshot(http::Request::get(url).body(Full::default()).unwrap())
        .await?;
    Ok(response.into_body().collect().await?.to_bytes())
}

#[tokio::test]
async fn streamed_replies_share_one_connection() {
    let events = "data: {\"choices\":[{\"delta\":{\"content\":\"ok\"},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";
    let unfinished = format!(
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{events}\r\n",
        events.len()
    );
    let (finish, when_to_finish) = mpsc::channel();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    // It accepts once, and ends each body only after the reply has been read and dropped.
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        while !exchange(&mut stream, &unfinished).is_empty() && when_to_finish.recv().is_ok() {
            stream.write_all(b"0\r\n\r\n").unwrap();
        }
    });
    let logs = Logs::capture();
    let llm = OpenAi::new(direct()).with_base_url(&url).unwrap();
    for replies in 1..=3 {
        assert_eq!(ask(&llm, hi()).await.unwrap(), "ok");
        finish.send(()).unwrap();
        let pooled = async {
            while logs.text().matches("pooling idle connection").count() < replies {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(20), pooled)
            .await
            .expect("the connection was lost");
    }
}

#[tokio::test]
async fn a_closed_port_is_a_connect_error_that_shows_no_secret() {
    let logs = Logs::capture();
    let (address, _socket) = closed_port();
    let url = format!("http://{address}/bot123:hunter2/send?key=hunter2");

    let error = get(direct(), url.clone()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.may_have_been_written()),
        (TransportErrorKind::Connect, false)
    );
    assert!(
        error.to_string().starts_with(&address.to_string()),
        "{error}"
    );
    let relative = get(direct(), "/bot123:hunter2".into()).await.unwrap_err();

    let llm = OpenAi::new(direct()).with_base_url(&url).unwrap();
    let failure = refusal(&llm.with_credential(Credential::api_key("hunter2")), hi()).await;
    assert!(typed(&failure).is_connection_fault());
    let shown = format!("{error:?} {relative:?} {} {}", shown(&failure), logs.text());
    assert!(
        shown.contains("connecting to") && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_connection_that_closes_early_may_have_taken_the_request() {
    for response in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"] {
        let (address, _head) = answering(response);
        let error = get(direct(), format!("http://{address}"))
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.may_have_been_written()),
            (TransportErrorKind::Closed, true)
        );
    }
}

#[tokio::test]
async fn the_connect_timeout_covers_the_tls_handshake() {
    let (address, hello) = listen(|mut stream| (stream.read(&mut [0; 64]).unwrap(), stream));
    let limit = Duration::from_secs(3600);
    let client = Client::builder()
        .without_proxy()
        .with_connect_timeout(limit);
    let request = tokio::spawn(get(client.build().unwrap(), format!("https://{address}")));
    let (read, _mute) = tokio::task::spawn_blocking(move || hello.recv().unwrap())
        .await
        .unwrap();

    // Only now, or the clock would leap while TCP is still connecting.
    tokio::time::pause();
    let error = request.await.unwrap().unwrap_err();
    assert!(
        read > 0 && error.to_string().ends_with("no connection within 3600s"),
        "{error}"
    );
    assert_eq!(error.kind(), TransportErrorKind::Connect);
}

#[tokio::test]
async fn plain_http_is_forwarded_by_a_proxy() {
    let (server, _socket) = closed_port();
    let (proxy, head) = answering(OK);
    let body = get(
        through(format!("http://me:pw@{proxy}")),
        format!("http://{server}/a"),
    )
    .await;
    assert_eq!(body.unwrap(), "ok");
    let head = head.recv().unwrap();
    assert!(
        head.starts_with(&format!("get http://{server}/a http/1.1")),
        "{head}"
    );
    assert!(
        head.contains("proxy-authorization: basic bwu6chc=")
            && head.contains("user-agent: tower-reply/")
    );
}

#[tokio::test]
async fn a_socks_proxy_is_told_the_server() {
    let (server, _socket) = closed_port();
    let (proxy, asked) = listen(|mut stream| {
        stream.read_exact(&mut [0; 3]).unwrap();
        stream.write_all(&[5, 0]).unwrap();
        let mut request = [0; 10];
        stream.read_exact(&mut request).unwrap();
        stream.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).unwrap();
        (
            u16::from_be_bytes([request[8], request[9]]),
            exchange(&mut stream, OK),
        )
    });
    assert_eq!(
        get(
            through(format!("socks5://{proxy}")),
            format!("http://{server}/a")
        )
        .await
        .unwrap(),
        "ok"
    );
    let (port, head) = asked.recv().unwrap();
    assert!(
        port == server.port() && head.starts_with("get /a "),
        "{head}"
    );
}

/// A name that only the test's own proxy is asked for, and answers in place of.
const BEHIND_PROXY: &str = "model.invalid";
const FETCH: &str = "TOWER_REPLY_TEST_FETCH";
/// Has the child install a TLS provider that no client can be built with.
const NO_CIPHERS: &str = "TOWER_REPLY_TEST_NO_CIPHERS";

/// A process cannot safely change its own environment, so the test runs again in a child.
fn fetch_in_child(url: &str, variables: &[(&str, &str)]) -> String {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([
        "--exact",
        "client::the_environment_is_honoured",
        "--nocapture",
    ]);
    for name in [
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "ALL_PROXY",
        "NO_PROXY",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
    ] {
        child.env_remove(name).env_remove(name.to_lowercase());
    }
    let output = child
        .env(FETCH, url)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    output
        .lines()
        .find_map(|line| line.split_once("fetched: "))
        .unwrap()
        .1
        .to_owned()
}

/// A certificate for 127.0.0.1 and [`BEHIND_PROXY`], and a server's side of TLS with it.
fn tls_server() -> (String, rustls::ServerConnection) {
    let identity =
        rcgen::generate_simple_self_signed(["127.0.0.1", BEHIND_PROXY].map(String::from)).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated, reason = "it picks ring, as the client does")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = config
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .unwrap();
    (
        identity.cert.pem(),
        rustls::ServerConnection::new(Arc::new(config)).unwrap(),
    )
}

#[tokio::test]
async fn an_unknown_certificate_is_refused() {
    let (_, tls) = tls_server();
    let (address, head) = listen(|stream| exchange(&mut rustls::StreamOwned::new(tls, stream), OK));
    let error = get(direct(), format!("https://{address}/a"))
        .await
        .unwrap_err();
    assert!(
        error.kind() == TransportErrorKind::Connect && error.to_string().contains("certificate"),
        "{error}"
    );
    assert_eq!(head.recv().unwrap(), "");
}

#[tokio::test]
async fn the_environment_is_honoured() {
    if let Ok(url) = env::var(FETCH) {
        if env::var_os(NO_CIPHERS).is_some() {
            #[allow(deprecated, reason = "it is the one provider at hand")]
            let mut provider = rustls::crypto::ring::default_provider();
            provider.cipher_suites.clear();
            provider.install_default().unwrap();
        }
        match Client::new() {
            Ok(client) => println!("fetched: {:?}", get(client, url).await),
            Err(error) => println!("fetched: {error}"),
        }
        return;
    }
    const FETCHED: &str = r#"Ok(b"ok")"#;
    let nowhere = format!("http://{BEHIND_PROXY}");

    for name in ["HTTP_PROXY", "all_proxy"] {
        let (proxy, _head) = answering(OK);
        assert_eq!(
            fetch_in_child(&nowhere, &[(name, &proxy.to_string())]),
            FETCHED
        );
    }
    let malformed = fetch_in_child(
        &nowhere,
        &[("HTTPS_PROXY", "gopher://me:hunter2@127.0.0.1")],
    );
    assert!(malformed.starts_with("HTTPS_PROXY is not a URL") && !malformed.contains("hunter2"));

    let (certificate, tls) = tls_server();
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, certificate).unwrap();
    let (proxy, heads) = listen(|mut stream| {
        let connect = exchange(&mut stream, "HTTP/1.1 200 OK\r\n\r\n");
        (
            connect,
            exchange(&mut rustls::StreamOwned::new(tls, stream), OK),
        )
    });
    let proxy = format!("http://me:pw@{proxy}");
    let variables = [
        ("HTTPS_PROXY", &*proxy),
        ("SSL_CERT_FILE", roots.path().to_str().unwrap()),
    ];
    assert_eq!(
        fetch_in_child(&format!("https://{BEHIND_PROXY}/a"), &variables),
        FETCHED
    );
    let (connect, tunnelled) = heads.recv().unwrap();
    assert!(
        connect.starts_with(&format!("connect {BEHIND_PROXY}:443 "))
            && connect.contains("proxy-authorization")
    );
    assert!(tunnelled.starts_with("get /a ") && !tunnelled.contains("proxy-authorization"));
}

#[test]
fn the_tls_provider_that_the_process_installed_is_used() {
    let (closed, _socket) = closed_port();
    let said = fetch_in_child(&format!("http://{closed}"), &[(NO_CIPHERS, "1")]);
    assert!(said.starts_with("cannot set up TLS"), "{said}");
}
