//! The built program through a proxy's pages, a revoked token, restarts, and the store's absence.

mod discord;

use std::{cell::Cell, time::Duration};

use http::StatusCode;
use serde_json::json;
use tokio::time::sleep;

use self::discord::LiveDiscord;
use crate::{
    durability_load::{kill, status, wait_for_empty_backlog},
    redis_server::RedisServer,
    support::{Answer, BOT_TOKEN, FakeTelegram, Model, Program, Serving, eventually, update},
};

const SETTINGS: &str = "inbound.debounce_ms = 0\nreply.streaming = 'off'\n";

async fn wait_until_ready(gateway: &Serving) {
    let is_ready = async || (gateway.get("/readyz").await.0 == 200).then_some(());
    eventually("the gateway to be ready", is_ready).await;
}

#[tokio::test]
async fn replies_outlast_a_proxy_that_answers_with_a_page() {
    let mut statuses = [302, 400, 401, 403, 407].into_iter().cycle().take(20);
    let telegram = FakeTelegram::scripted(move |request| {
        let status = request
            .path
            .ends_with("/sendMessage")
            .then(|| statuses.next())??;
        let status = StatusCode::from_u16(status).unwrap();
        Some(Answer::new((status, "<html>Denied</html>")))
    })
    .await;
    let model = Model::saying("pong").await;
    let config = format!("{SETTINGS}{}{}", model.config(), telegram.config());
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    for chat in 1..=10 {
        assert_eq!(
            gateway
                .telegram(&update(chat, chat as i64, chat, "ping"))
                .await,
            200
        );
    }
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    assert_eq!(telegram.texts(), ["pong"; 20 + 10]);
    assert_eq!(model.calls().len(), 10);
}

#[tokio::test]
async fn replies_wait_for_a_revoked_token_and_are_sent_after_a_restart_with_a_new_one() {
    const OLD_TOKEN: &str = "4242:revoked";
    let mut is_revoked = false;
    let telegram = FakeTelegram::scripted(move |request| {
        is_revoked |= request.path.contains("/send");
        let works = json!({ "ok": true, "result": { "username": "testbot" } });
        (!is_revoked).then(|| Answer::json(200, works))
    })
    .await;
    let model = Model::saying("pong").await;
    let config = format!("{SETTINGS}{}{}", model.config(), telegram.config());
    let old_config = config.replace(BOT_TOKEN, OLD_TOKEN);
    let program = Program::with_config(&old_config);
    let mut gateway = program.serve(&old_config).await;
    gateway.wait_for_log("connected").await;
    for chat in 1..=20 {
        assert_eq!(
            gateway
                .telegram(&update(chat, chat as i64, chat, "ping"))
                .await,
            200
        );
    }
    model.0.wait_for("/chat/completions", 20).await;
    let is_named = async || {
        gateway
            .get("/readyz")
            .await
            .1
            .contains("401: Unauthorized")
            .then_some(())
    };
    eventually("readyz to name the token", is_named).await;
    gateway.stop().await;
    let waiting = status(&program).await;
    assert_eq!(
        (&waiting["backlog"], &waiting["dead_letters"]),
        (&json!(20), &json!(0))
    );
    assert_eq!(model.calls().len(), 20);
    let probe = program.run(&["check", "--probe"], "").await;
    assert!(
        probe.code == Some(1) && format!("{probe:?}").contains("401: Unauthorized"),
        "{probe:?}"
    );

    let calls = model.calls().len();
    let gateway = program.serve(&config).await;
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    let sent = telegram.0.requests(&format!("{BOT_TOKEN}/sendMessage"));
    assert_eq!((sent.len(), model.calls().len()), (20, calls));
    wait_until_ready(&gateway).await;
}

/// A bot on Discord, with the state in `store`.
struct Deployment {
    discord: LiveDiscord,
    program: Program,
    config: String,
    _model: Model,
}

impl Deployment {
    async fn new(store: &str) -> Self {
        let (discord, model) = (LiveDiscord::start().await, Model::saying("pong").await);
        let config = format!("{store}\n{}{}", discord.config(), model.config());
        let program = Program::with_config(&config);
        Self {
            discord,
            program,
            config,
            _model: model,
        }
    }

    async fn serve(&self) -> Serving {
        let gateway = self.program.serve(&self.config).await;
        wait_until_ready(&gateway).await;
        gateway
    }

    async fn wait_for_connections(&self, count: usize) {
        let total = || self.discord.connections().into_iter().sum::<usize>();
        let is_reached = async || (total() >= count).then_some(());
        eventually("a connection to Discord", is_reached).await;
    }

    /// Waits until each of the first `count` messages has exactly one reply.
    async fn assert_answered(&self, count: usize) {
        let replies = || {
            (1_000..)
                .take(count)
                .map(|number| self.discord.replies(number))
        };
        let has_all = async || replies().all(|replies| replies > 0).then_some(());
        eventually("every message to be answered", has_all).await;
        assert_eq!(
            wait_for_empty_backlog(&self.program).await["dead_letters"],
            0
        );
        assert_eq!(Vec::from_iter(replies()), vec![1; count]);
    }

    /// People write ten messages a second while `events` happen. All must be answered, in one session.
    async fn assert_nothing_is_lost_during<T>(&self, events: impl Future<Output = T>) {
        let written = Cell::new(0);
        let write = async {
            for number in 1_000..2_000 {
                self.discord.write(number);
                written.set(written.get() + 1);
                sleep(Duration::from_millis(100)).await;
            }
            std::future::pending().await
        };
        let _running = tokio::select! { running = events => running, never = write => never };
        self.assert_answered(written.get()).await;
        assert_eq!(self.discord.connections().len(), 1);
    }

    /// Ends the leader five times while another stands by: four times cleanly, and then by a kill.
    async fn assert_restarts_lose_nothing(&self) {
        let mut leader = self.serve().await;
        self.wait_for_connections(1).await;
        let restarts = async {
            for restart in 1..=5 {
                let standby = self.serve().await;
                sleep(Duration::from_millis(300)).await;
                match restart {
                    5 => kill(&mut leader).await,
                    _ => leader.stop().await,
                }
                standby.wait_for_log("resumed the Discord session").await;
                leader = standby;
            }
            leader
        };
        self.assert_nothing_is_lost_during(restarts).await;
    }
}

#[tokio::test]
async fn discord_is_resumed_by_a_standby_on_sqlite() {
    let deployment = Deployment::new("store.lease_ms = 3000").await;
    deployment.assert_restarts_lose_nothing().await;
}

#[tokio::test]
async fn discord_is_resumed_by_a_lone_process_after_a_stop_and_after_a_kill() {
    let deployment = Deployment::new("store.lease_ms = 3000").await;
    let mut gateway = deployment.serve().await;
    deployment.wait_for_connections(1).await;
    let restarts = async {
        sleep(Duration::from_millis(500)).await;
        gateway.stop().await;
        sleep(Duration::from_millis(500)).await;
        gateway = deployment.serve().await;
        gateway.wait_for_log("resumed the Discord session").await;
        kill(&mut gateway).await;
        deployment.serve().await
    };
    deployment.assert_nothing_is_lost_during(restarts).await;
}

fn on(server: &RedisServer) -> String {
    format!("store = {{ url = '{}', lease_ms = 3000 }}", server.url())
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn discord_is_resumed_by_a_standby_on_redis() {
    let server = RedisServer::start(&[]);
    let deployment = Deployment::new(&on(&server)).await;
    deployment.assert_restarts_lose_nothing().await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn what_is_written_on_discord_while_the_store_is_down_is_answered() {
    let mut server = RedisServer::start(&[]);
    let deployment = Deployment::new(&on(&server)).await;
    let leader = deployment.serve().await;
    deployment.wait_for_connections(1).await;
    let _standby = deployment.serve().await;
    server.kill();
    for number in (1_000..).take(24) {
        deployment.discord.write(number);
        sleep(Duration::from_millis(250)).await;
    }
    server.restart();
    deployment.assert_answered(24).await;
    assert_eq!(deployment.discord.connections(), [1], "{}", leader.log());
}
