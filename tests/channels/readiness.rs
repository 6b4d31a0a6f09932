//! What `/readyz` says of a channel that holds no connection.

use std::{
    future::pending,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{self, sleep, timeout},
};
use tower_reply::gateway::{Gateway, Loader};

use crate::support::{FakeHttp, Reply};

const CONFIG: &str = "
store.url = 'memory'
providers.openai.base_url = 'http://127.0.0.1:1'

[channels.line]
access_token = 'token'
channel_secret = 'secret'
base_url = 'http://127.0.0.1:1'

[channels.slack]
bot_token = 'token'
signing_secret = 'secret'
base_url = 'http://127.0.0.1:1'
";

async fn readyz(address: SocketAddr) -> String {
    // A paused clock would race ahead while the socket is awaited.
    time::resume();
    let mut response = String::new();
    let exchange = async {
        let mut socket = TcpStream::connect(address).await?;
        socket.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
        socket.read_to_string(&mut response).await
    };
    let patience = Duration::from_secs(60);
    timeout(patience, exchange).await.unwrap().unwrap();
    time::pause();
    response
}

#[tokio::test(start_paused = true)]
async fn a_token_that_expires_after_start_up_shows_until_it_works_again() {
    let expired = Arc::new(AtomicBool::new(false));
    let is_expired = expired.clone();
    let http = FakeHttp::new(move |_| match is_expired.load(Ordering::Relaxed) {
        // Each body has the fields of both platforms.
        true => Reply::json(
            401,
            json!({ "ok": false, "error": "token_expired", "message": "Authentication failed" }),
        ),
        false => Reply::json(
            200,
            json!({ "ok": true, "user": "bot", "user_id": "U1", "userId": "U1" }),
        ),
    });
    let loader = Loader::new().with_environment(|_| None);
    let gateway = Gateway::builder(loader.parse_toml(CONFIG).unwrap())
        .with_http(http.clone())
        .build()
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let watch = async {
        for is_down in [false, true, false] {
            expired.store(is_down, Ordering::Relaxed);
            sleep(Duration::from_secs(310)).await;
            let said = readyz(address).await;
            let named = ["line: ", "slack: "].map(|label| said.contains(label));
            assert_eq!(named, [is_down; 2], "{said}");
        }
    };
    tokio::select! {
        ended = gateway.serve(listener, pending()) => panic!("{ended:?}"),
        () = watch => assert!(http.requests().len() < 100),
    }
}

#[tokio::test(start_paused = true)]
async fn a_telegram_webhook_is_registered_again_until_it_is_taken() {
    const CONFIG: &str = "
        store.url = 'memory'
        providers.openai.base_url = 'http://127.0.0.1:1'
        [channels.telegram]
        bot_token = '1:token'
        webhook_secret = 'secret'
        webhook_url = 'https://127.0.0.1:2/telegram'
        base_url = 'http://127.0.0.1:1'
    ";
    let mut refusals = 1..=2;
    let http = FakeHttp::new(move |request| {
        if request.is("/setWebhook") && refusals.next().is_some() {
            let description = "Bad Request: bad webhook: Failed to resolve host";
            return Reply::json(400, json!({ "ok": false, "description": description }));
        }
        Reply::json(200, json!({ "ok": true, "result": { "username": "bot" } }))
    });
    let loader = Loader::new().with_environment(|_| None);
    let gateway = Gateway::builder(loader.parse_toml(CONFIG).unwrap())
        .with_http(http.clone())
        .build()
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let watch = async {
        for is_down in [true, false, false] {
            sleep(Duration::from_secs(310)).await;
            let said = readyz(address).await;
            assert_eq!(said.contains("bad webhook"), is_down, "{said}");
        }
        assert!(!http.requests_to("/setMyCommands").is_empty());
        http.requests_to("/setWebhook").len()
    };
    tokio::select! {
        ended = gateway.serve(listener, pending()) => panic!("{ended:?}"),
        calls = watch => assert_eq!(calls, 3),
    }
}

#[tokio::test(start_paused = true)]
async fn a_poller_notices_within_half_a_minute_that_its_token_works_again() {
    const CONFIG: &str = "
        store.url = 'memory'
        providers.openai.base_url = 'http://127.0.0.1:1'
        channels.telegram = { bot_token = '1:token', base_url = 'http://127.0.0.1:1' }
    ";
    for seconds in [60, 3_600] {
        let mended = time::Instant::now() + Duration::from_secs(seconds);
        let http = FakeHttp::new(move |request| match request.at < mended {
            true => Reply::json(401, json!({ "ok": false, "description": "Unauthorized" })),
            false => Reply::json(200, json!({ "ok": true, "result": { "username": "bot" } })),
        });
        let loader = Loader::new().with_environment(|_| None);
        let gateway = Gateway::builder(loader.parse_toml(CONFIG).unwrap());
        let gateway = gateway.with_http(http.clone()).build().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let watch = async {
            sleep(Duration::from_secs(seconds / 2)).await;
            assert!(readyz(address).await.contains("Unauthorized"));
            time::sleep_until(mended).await;
            assert!(http.requests().len() as u64 <= 10 + seconds / 5);
            sleep(Duration::from_secs(33)).await;
            assert!(http.requests_to("/getUpdates").last().unwrap().at >= mended);
            assert!(readyz(address).await.contains("200 OK"));
        };
        tokio::select! {
            ended = gateway.serve(listener, pending()) => panic!("{ended:?}"),
            () = watch => {}
        }
    }
}
