use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    time::timeout,
};

use super::{CHAT, KEY, PATIENCE, PROXY, Proxy, answering, asking, held, rest};
use crate::support::{Model, Program, eventually};

async fn holding() -> (Model, watch::Sender<bool>) {
    let (end, may_end) = watch::channel(false);
    (Model::start(move |_| held(may_end.clone())).await, end)
}

async fn connect(proxy: &Proxy) -> TcpStream {
    let address = proxy.url.trim_start_matches("http://");
    TcpStream::connect(address).await.unwrap()
}

#[tokio::test]
async fn a_thousand_streams_are_open_at_once() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (model, end) = holding().await;
    let proxy = Proxy::start(&(model.config() + "max_concurrency = 1000\n" + PROXY)).await;
    let opening = stream::iter(0..1_000).map(|_| proxy.open_stream());
    let streams: Vec<_> = opening.buffer_unordered(32).collect().await;
    end.send_replace(true);
    for stream in streams {
        assert!(rest(stream).await.contains("the end."));
    }
}

#[tokio::test]
async fn no_limit_of_a_listener_cuts_a_slow_answer_or_a_quiet_stream() {
    const SLOW: Duration = Duration::from_secs(3);
    let (end, may_end) = watch::channel(false);
    let model = Model::start(move |call| match call.json()["stream"] == true {
        true => held(may_end.clone()),
        false => answering(call).after(SLOW),
    })
    .await;
    let config = format!(
        "server.request_timeout_ms = 1000\n{}{PROXY}header_timeout_ms = 2000",
        model.config()
    );
    let proxy = Proxy::start(&config).await;
    // A stall of this machine can make a request's head late, so each is tried until it is taken.
    let open = async |is_streamed: bool| {
        let mut body = asking("m");
        body["stream"] = is_streamed.into();
        eventually("a response", async || {
            proxy.try_open(KEY, CHAT, &body).await.ok()
        })
        .await
    };
    let (stream, mut silent) = (open(true).await.into_body(), connect(&proxy).await);
    assert_eq!(open(false).await.status(), 200);

    let closed = timeout(PATIENCE, silent.read_to_end(&mut Vec::new())).await;
    assert!(closed.is_ok(), "a connection that sends nothing is kept");
    end.send_replace(true);
    assert!(rest(stream).await.contains("the end."));
}

#[tokio::test]
async fn an_idle_connection_yields_to_a_caller_and_a_stream_does_not() {
    let (model, end) = holding().await;
    let limits = "max_connections = 2\nheader_timeout_ms = 600000";
    let proxy = Proxy::start(&(model.config() + PROXY + limits)).await;
    let first = proxy.open_stream().await;
    let _idle = connect(&proxy).await;
    let second = proxy.open_stream().await;
    proxy
        .wait_for_metric("proxy_connections_displaced_total", 1)
        .await;
    proxy.gateway.wait_for_log("`proxy.max_connections`").await;
    end.send_replace(true);
    for stream in [first, second] {
        assert!(rest(stream).await.contains("the end."));
    }
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_before_it_is_sent() {
    let model = Model::start(answering).await;
    for (limit, length) in [("", (64 << 20) + 1), ("max_body_bytes = 100", 101)] {
        let proxy = Proxy::start(&(model.config() + PROXY + limit)).await;
        let head = format!(
            "POST {CHAT} HTTP/1.1\r\nhost: x\r\nx-api-key: {KEY}\r\ncontent-length: {length}\r\n\r\n"
        );
        let (mut socket, mut status) = (connect(&proxy).await, [0; 12]);
        socket.write_all(head.as_bytes()).await.unwrap();
        let read = timeout(PATIENCE, socket.read_exact(&mut status)).await;
        read.unwrap().unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}

#[tokio::test]
async fn a_caller_that_hangs_up_ends_the_call_upstream() {
    let (model, end) = holding().await;
    let proxy = Proxy::start(&(model.config() + PROXY)).await;
    let at_rest = end.receiver_count();
    let stream = proxy.open_stream().await;
    assert_eq!(end.receiver_count(), at_rest + 1);
    drop(stream);
    let has_ended = async || (end.receiver_count() == at_rest).then_some(());
    eventually("the upstream to drop its stream", has_ended).await;
}

#[tokio::test]
async fn a_shutdown_lets_an_open_stream_end() {
    let (model, end) = holding().await;
    let config = format!(
        "server.shutdown_timeout_ms = 600000\n{}{PROXY}",
        model.config()
    );
    let mut proxy = Proxy::start(&config).await;
    let stream = proxy.open_stream().await;
    proxy.gateway.signal("TERM").await;
    proxy.gateway.wait_for_log("shutting down").await;
    end.send_replace(true);
    assert!(rest(stream).await.ends_with("data: [DONE]\n\n"));
    assert_eq!(proxy.gateway.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_stream_that_never_ends_does_not_hold_up_a_shutdown() {
    let (model, _end) = holding().await;
    let config = format!(
        "server.shutdown_timeout_ms = 100\n{}{PROXY}",
        model.config()
    );
    let mut proxy = Proxy::start(&config).await;
    let _stream = proxy.open_stream().await;
    proxy.gateway.stop().await;
    assert!(proxy.gateway.log().contains("deadline has passed"));
}

#[tokio::test]
async fn a_taken_port_names_its_key() {
    let (model, taken) = (
        Model::saying("").await,
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let proxy = PROXY.replace("127.0.0.1:0", &taken.local_addr().unwrap().to_string());
    let config = format!("server.listen = '127.0.0.1:0'\n{}{proxy}", model.config());
    let ended = Program::with_config(&config).run(&["serve"], "").await;
    assert_eq!(ended.code, Some(1));
    let step = "choose another port in `proxy.listen`";
    assert!(ended.stderr.contains(step), "{ended:?}");
}
