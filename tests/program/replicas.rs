//! Two of `serve` on one Redis or Valkey server.

use std::time::Duration;

use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    durability_load::{self as load, Issuer, SETTINGS, kill, wait_for_empty_backlog},
    redis_server::RedisServer,
    support::{
        Answer, FakeTelegram, Model, Program, Server, Serving, SocketServer, eventually, says,
        update,
    },
};

fn store(server: &RedisServer) -> String {
    format!("store = {{ url = '{}', lease_ms = 3000 }}\n", server.url())
}

async fn wait_for_readiness(gateway: &Serving, status: u16) -> String {
    let reached = async || Some(gateway.get("/readyz").await).filter(|it| it.0 == status);
    eventually(&format!("{status} from /readyz"), reached)
        .await
        .1
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_chats_of_a_killed_replica_move_to_the_other() {
    let server = RedisServer::start(&[]);
    let (model, telegram) = (load::model().await, load::slow_telegram().await);
    let config = format!(
        "{}{SETTINGS}{}{}",
        store(&server),
        model.config(),
        telegram.config()
    );
    let program = Program::with_config(&config);
    let (mut first, mut second) = (program.serve(&config).await, program.serve(&config).await);
    for round in 0..3 {
        load::post_round(round, &[&first, &second]).await;
    }
    telegram.wait_for_texts(25).await;
    kill(&mut first).await;
    load::post_round(3, &[&second]).await;
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    second.stop().await;
    load::judge(&telegram, 4, 1);
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn replicas_answer_503_while_the_server_is_away_or_full_and_recover() {
    let mut server = RedisServer::start(&[]);
    let (model, telegram) = (load::model().await, load::slow_telegram().await);
    let config = format!(
        "{}{SETTINGS}{}{}",
        store(&server),
        model.config(),
        telegram.config()
    );
    let program = Program::with_config(&config);
    let (first, second) = (program.serve(&config).await, program.serve(&config).await);
    for round in 0..2 {
        load::post_round(round, &[&first, &second]).await;
    }
    server.kill();
    let refused = update(2 * load::CHATS + 1, 1, 1, "m2");
    for gateway in [&first, &second] {
        assert_eq!(gateway.telegram(&refused).await, 503);
        assert!(
            wait_for_readiness(gateway, 503)
                .await
                .starts_with("store: ")
        );
    }
    server.restart();
    wait_for_readiness(&first, 200).await;
    server.command("CONFIG SET maxmemory 1");
    assert_eq!(first.telegram(&refused).await, 503);
    wait_for_empty_backlog(&program).await;
    server.command("CONFIG SET maxmemory 0");

    load::post_round(2, &[&first, &second]).await;
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    // A lease that ran out meanwhile may go to the other replica, which then acts as after a kill.
    load::judge(&telegram, 3, 1);
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_paused_replica_that_wakes_sends_nothing_more() {
    let server = RedisServer::start(&[]);
    let (model, mut is_first) = (load::model().await, true);
    let telegram = FakeTelegram::scripted(move |request| {
        let sent = Answer::json(200, json!({ "ok": true, "result": { "message_id": 1 } }));
        let is_held = request.path.ends_with("/sendMessage") && std::mem::take(&mut is_first);
        is_held.then(|| sent.after(Duration::from_secs(3)))
    })
    .await;
    let config = format!(
        "{}{SETTINGS}{}{}",
        store(&server),
        model.config(),
        telegram.config()
    );
    let program = Program::with_config(&config);
    let mut paused = program.serve(&config).await;
    paused.telegram(&update(1, 7, 7, "a")).await;
    telegram.wait_for_texts(1).await;
    let mut other = program.serve(&config).await;
    paused.signal("STOP").await;
    wait_for_empty_backlog(&program).await;
    paused.signal("CONT").await;
    paused.stop().await;
    other.stop().await;

    let [one, two, three] = load::pieces("a");
    assert_eq!(telegram.texts(), [one.clone(), one, two, three]);
    assert_eq!(model.calls().len(), 1);
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn one_replica_polls_at_a_time() {
    let server = RedisServer::start(&[]);
    let model = Model::start(|_| says("hi")).await;
    let (seen_by_first, seen_by_second) =
        (FakeTelegram::start().await, FakeTelegram::start().await);
    let config = |telegram: &FakeTelegram| {
        format!(
            "{}{}{}",
            store(&server),
            model.config(),
            telegram.polling_config()
        )
    };
    let program = Program::new();
    let mut first = program.serve(&config(&seen_by_first)).await;
    let polls = seen_by_first.0.wait_for("/getUpdates", 1).await.len();
    let second = program.serve(&config(&seen_by_second)).await;
    // Longer than a lease.
    seen_by_first.0.wait_for("/getUpdates", polls + 16).await;
    assert!(seen_by_second.0.requests("/getUpdates").is_empty());
    assert_eq!(second.get("/readyz").await.0, 200);

    kill(&mut first).await;
    seen_by_second.0.wait_for("/getUpdates", 1).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn one_replica_holds_the_gateway_socket_at_a_time() {
    let (server, sockets) = (RedisServer::start(&[]), SocketServer::start().await);
    let answer = json!({ "url": sockets.url, "shards": 1, "id": "99", "username": "testbot" });
    let api = Server::start(move |_| Answer::json(200, answer.clone())).await;
    let config = format!(
        "{}channels.discord = {{ bot_token = 'OTk.a.b', base_url = '{}' }}",
        store(&server),
        api.url
    );
    let greet = async || {
        let mut socket = sockets.accept().await;
        let hello = json!({ "op": 10, "d": { "heartbeat_interval": 300_000 } });
        socket.send(hello).await;
        assert_eq!(socket.next().await["op"], 2);
        socket
    };
    let program = Program::new();
    let mut first = program.serve(&config).await;
    let _held = greet().await;
    let second = program.serve(&config).await;
    let longer_than_a_lease = Duration::from_secs(4);
    assert!(
        timeout(longer_than_a_lease, sockets.accept())
            .await
            .is_err()
    );
    assert_eq!(second.get("/readyz").await.0, 200);

    kill(&mut first).await;
    greet().await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn replicas_refresh_a_login_once() {
    let (server, issuer) = (RedisServer::start(&[]), Issuer::start().await);
    let (model, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
    let config = format!(
        "{}{SETTINGS}{}{}",
        store(&server),
        issuer.config(&model),
        telegram.config()
    );
    let program = Program::new();
    let refreshing = program.serve(&config).await;
    assert_eq!(refreshing.telegram(&update(1, 7, 7, "a")).await, 200);
    issuer.wait_for_refresh().await;
    // So the next chat goes to the other replica, which finds the refresh unfinished.
    refreshing.signal("STOP").await;
    let other = program.serve(&config).await;
    assert_eq!(other.telegram(&update(2, 8, 8, "b")).await, 200);
    sleep(Duration::from_secs(1)).await;
    refreshing.signal("CONT").await;
    assert_eq!(telegram.wait_for_texts(2).await, ["hi"; 2]);
    issuer.assert_refreshed_once_for(&model);
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn over_tls_only_a_server_with_a_trusted_certificate_is_used() {
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let own = certify();
    let program = Program::new()
        .with_file("own.pem", own.cert.pem())
        .with_file("own.key", own.signing_key.serialize_pem());
    let (certificate, key) = (program.path("own.pem"), program.path("own.key"));
    let server = RedisServer::start_with_tls(&certificate, &key);
    let (model, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
    let config = format!("{}{}{}", store(&server), model.config(), telegram.config());
    assert!(config.contains("rediss://"));

    let wary = (Program::with_config(&config).with_file("roots.pem", certify().cert.pem()))
        .with_env("SSL_CERT_FILE", "roots.pem");
    let refused = wary.run(&["status"], "").await;
    assert!(
        refused.code == Some(1) && refused.stderr.contains("certificate"),
        "{refused:?}"
    );

    let program = program.with_env("SSL_CERT_FILE", "own.pem");
    let gateway = program.serve(&config).await;
    assert_eq!(gateway.telegram(&update(1, 7, 7, "a")).await, 200);
    assert_eq!(telegram.wait_for_texts(1).await, ["hi"]);
}
