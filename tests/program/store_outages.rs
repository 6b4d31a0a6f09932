//! The program on a store that is full, misconfigured, deleted, copied or failing over.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use futures::future::join_all;

use crate::{
    durability_load::{self as load, SETTINGS, wait_for_empty_backlog},
    redis_server::RedisServer,
    support::{FakeTelegram, Model, Program, Serving, eventually, says, update},
};

async fn readiness(gateway: &Serving, status: u16) -> String {
    let reached = async || Some(gateway.get("/readyz").await).filter(|it| it.0 == status);
    let (_, body) = eventually(&format!("{status} from /readyz"), reached).await;
    body
}

/// A model that gives no answer in a test's time, so that messages stay stored.
async fn slow_model() -> Model {
    Model::start(|_| says("late").after(Duration::from_secs(600))).await
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_cannot_grow_is_not_ready_until_it_can() {
    use http_body_util::{BodyExt, Full};
    use tower::ServiceExt;

    let model = Model::saying("hi").await;
    let config = format!("server.listen = '127.0.0.1:0'\n{}", model.config());
    let program = Program::with_config(&config);
    // With the signal ignored, a write past the limit fails, as one to a full disk does.
    let script = "trap '' XFSZ; exec \"$0\" serve 2>log";
    let gateway = tokio::process::Command::new("/bin/sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_tower-reply")])
        .current_dir(program.path(""))
        .env_clear()
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let address = eventually("the gateway to listen", async || {
        let log = fs::read_to_string(program.path("log")).ok()?;
        let (_, rest) = log.split_once("listening address=")?;
        Some(rest.split_once('\n')?.0.to_owned())
    });
    let url = format!("http://{}/readyz", address.await);
    let http = tower_reply::transport::Client::builder().without_proxy();
    let http = http.build().unwrap();

    let (_, most) = rlimit::Resource::FSIZE.get().unwrap();
    for (limit, expected) in [(most, "ready"), (20_000, "store: "), (most, "ready")] {
        let process = gateway.id().unwrap().cast_signed();
        rlimit::prlimit(process, rlimit::Resource::FSIZE, Some((limit, most)), None).unwrap();
        eventually(expected, async || {
            let request = http::Request::get(&url).body(Full::default()).unwrap();
            let response = http.clone().oneshot(request).await.unwrap();
            let body = response.into_body().collect().await.unwrap().to_bytes();
            body.starts_with(expected.as_bytes()).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_deleted_file_gives_503_and_what_was_acknowledged_is_answered_after_a_restart() {
    for name in ["state.db", "state.db-wal"] {
        let (slow, telegram) = (slow_model().await, FakeTelegram::start().await);
        let config = |model: &Model| format!("{SETTINGS}{}{}", model.config(), telegram.config());
        let program = Program::new();
        let mut gateway = program.serve(&config(&slow)).await;
        assert_eq!(gateway.telegram(&update(1, 7, 7, "a")).await, 200);

        fs::remove_file(program.path(name)).unwrap();
        assert_eq!(gateway.telegram(&update(2, 8, 8, "b")).await, 503);
        let cause = readiness(&gateway, 503).await;
        assert!(cause.contains(&format!("{name} was deleted")), "{cause}");
        load::kill(&mut gateway).await;

        if let Some((_, rest)) = gateway.log().split_once("state.db.rescued-") {
            let time = rest.split_whitespace().next().unwrap();
            let rescued = program.path(&format!("state.db.rescued-{time}"));
            fs::rename(rescued, program.path("state.db")).unwrap();
        }
        let model = Model::saying("hi").await;
        let _gateway = program.serve(&config(&model)).await;
        assert_eq!(telegram.wait_for_texts(1).await, ["hi"]);
    }
}

#[tokio::test]
async fn a_backup_of_a_live_store_is_private_and_serves_its_backlog() {
    let (slow, telegram) = (slow_model().await, FakeTelegram::start().await);
    let config = |model: &Model| format!("{SETTINGS}{}{}", model.config(), telegram.config());
    let program = Program::with_config(&config(&slow));
    let gateway = program.serve(&config(&slow)).await;
    assert_eq!(gateway.telegram(&update(1, 7, 7, "a")).await, 200);

    let copied = program.run(&["backup", "copy.db"], "").await;
    assert_eq!(copied.code, Some(0), "{copied:?}");
    let mode = fs::metadata(program.path("copy.db")).unwrap().permissions();
    assert_eq!(mode.mode() & 0o777, 0o600);
    let again = program.run(&["backup", "copy.db"], "").await;
    assert!(again.code == Some(1) && again.stderr.contains("exists already"));

    let model = Model::saying("hi").await;
    let restored = format!("store.url = 'sqlite://copy.db'\n{}", config(&model));
    let _restored = program.serve(&restored).await;
    assert_eq!(telegram.wait_for_texts(1).await, ["hi"]);
}

#[tokio::test]
async fn only_a_sqlite_store_that_exists_is_backed_up_and_no_password_is_shown() {
    for (url, problem) in [
        ("sqlite://state.db", "there is no store at sqlite://"),
        ("memory", "`memory`"),
        ("redis://:hunter2@127.0.0.1:1", "only a SQLite store"),
        (
            "redis+sentinel://:hunter2@127.0.0.1:1/main?sentinel_password=hunter@hunter",
            "only a SQLite store",
        ),
    ] {
        let program = Program::with_config(&format!("store.url = '{url}'"));
        let ended = program.run(&["backup", "copy.db"], "").await;
        assert!(
            ended.code == Some(1) && ended.stderr.contains(problem),
            "{ended:?}"
        );
        assert_eq!(fs::read_dir(program.path("")).unwrap().count(), 1);
        let checked = program.run(&["check"], "").await;
        assert_eq!(checked.code, Some(0));
        assert!(!format!("{ended:?}{checked:?}").contains("hunter"));
    }
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_full_server_is_not_ready_and_a_flood_of_polls_costs_it_little() {
    let server = RedisServer::start(&[]);
    let program = Program::new();
    let config = format!("store.url = '{}'", server.url());
    let gateway = program.serve(&config).await;
    readiness(&gateway, 200).await;
    server.command("CONFIG SET maxmemory 1");
    assert!(readiness(&gateway, 503).await.contains("OOM"));
    server.command("CONFIG SET maxmemory 0");
    readiness(&gateway, 200).await;

    server.command("CONFIG RESETSTAT");
    let started = std::time::Instant::now();
    for _ in 0..10 {
        join_all((0..20).map(|_| gateway.get("/readyz"))).await;
    }
    let calls = "redis.call('INFO', 'commandstats'):match('cmdstat_del:calls=(%d+)')";
    let probes = server.command(&format!("EVAL \"return tonumber({calls} or 0)\" 0"));
    let probes: u128 = probes[1..].parse().unwrap();
    assert!(
        probes <= 2 + started.elapsed().as_millis() / 250,
        "{probes}"
    );
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_server_that_would_lose_messages_is_named_also_if_it_comes_up_later() {
    let mut server =
        RedisServer::start(&["--maxmemory-policy", "allkeys-random", "--appendonly", "no"]);
    let config = format!("store.url = '{}'", server.url());
    let program = Program::with_config(&config);
    let probed = program.run(&["check", "--probe"], "").await;
    assert_eq!(probed.code, Some(0));

    server.kill();
    let gateway = program.serve(&config).await;
    readiness(&gateway, 503).await;
    server.restart();
    for setting in ["`maxmemory-policy allkeys-random`", "`appendonly no`"] {
        assert!(probed.stdout.contains(setting), "{probed:?}");
        gateway.wait_for_log(setting).await;
    }
    readiness(&gateway, 200).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn every_chat_is_answered_when_the_primary_is_killed_under_load() {
    let (mut primary, replica, sentinels) = RedisServer::start_with_failover();
    let (model, telegram) = (load::model().await, load::slow_telegram().await);
    let config = format!(
        "store.url = '{}'\n{SETTINGS}{}{}",
        RedisServer::sentinel_url(&sentinels),
        model.config(),
        telegram.config()
    );
    let program = Program::with_config(&config);
    let (first, second) = (program.serve(&config).await, program.serve(&config).await);
    for round in 0..3 {
        load::post_round(round, &[&first, &second]).await;
    }
    // Replication is asynchronous, so only messages that have reached the replica are promised.
    assert_eq!(primary.command("SET posted 1"), "+OK");
    let has_all = async || (replica.command("EXISTS posted") == ":1").then_some(());
    eventually("the replica to catch up", has_all).await;
    telegram.wait_for_texts(25).await;
    primary.kill();

    load::post_round(3, &[&first, &second]).await;
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    load::judge(&telegram, 4, 1);
}
