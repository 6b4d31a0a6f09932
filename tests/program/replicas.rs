//! Two of `serve` on one Redis or Valkey server.

use std::time::Duration;

use serde_json::json;

use crate::{
    durability_load::{self as load, SETTINGS, kill, wait_for_empty_backlog},
    redis_server::RedisServer,
    support::{Answer, FakeTelegram, Model, Program, Serving, eventually, says, update},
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
