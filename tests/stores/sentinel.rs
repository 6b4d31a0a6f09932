//! A primary that is found through Sentinel, and replaced.

use std::time::{Duration, Instant};

use tokio::time::sleep;
use tower_reply::{
    inbox::{InboxStore, NewEntry},
    store::redis::RedisStore,
};

use crate::support::{RedisServer, secs};

fn entry(key: u64) -> NewEntry {
    NewEntry::new("a", key.to_string()).with_key(key.into(), secs(600))
}

/// Offers it until it is taken, as a platform does.
async fn deliver(store: &RedisStore, key: u64) {
    let started = Instant::now();
    while let Err(error) = store.insert("bot", entry(key), 99_999).await {
        assert!(started.elapsed() < secs(60), "{error:#}");
        sleep(Duration::from_millis(20)).await;
    }
}

async fn messages_on(server: &RedisServer) -> Option<u64> {
    let backlog = RedisStore::new(&server.url()).unwrap().backlog().await;
    Some(backlog.ok()?.entries.values().sum())
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn it_leaves_a_deposed_primary_that_still_takes_writes_and_reuses_no_id() {
    let (old, new) = (RedisServer::start(&[]), RedisServer::start(&[]));
    // The new primary lacks the latest write, as a replica may.
    assert_eq!(new.command("SET tower-reply:v1:last-id 0"), "+OK");
    let stale = RedisServer::start_sentinel(&old, "");
    let mut informed = RedisServer::start_sentinel(&new, "sentinel config-epoch main 1");
    informed.kill();
    let mut sentinels = [stale, informed];
    let store = RedisStore::new(&RedisServer::sentinel_url(&sentinels)).unwrap();
    deliver(&store, 0).await;
    assert_eq!(messages_on(&old).await, Some(1));

    sentinels[1].restart();
    for key in 1.. {
        assert!(key < 3_000, "it still writes to the old primary");
        deliver(&store, key).await;
        if messages_on(&new).await > Some(0) {
            break;
        }
        sleep(Duration::from_millis(10)).await;
    }
    let lease = &store.acquire("bot", 1, 1, secs(60), 9).await.unwrap()[0];
    assert!(store.read(lease, 0, 9).await.unwrap()[0].id > 3_000);

    // Neither an outdated sentinel nor the loss of them all leads it away again.
    let left_behind = messages_on(&old).await;
    for nth in [1, 0] {
        sentinels[nth].kill();
        sleep(Duration::from_millis(300)).await;
        let taken = store.insert("bot", entry(5_000 + nth as u64), 99_999);
        taken.await.unwrap();
    }
    assert_eq!(messages_on(&old).await, left_behind);
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn it_follows_a_planned_failover_under_steady_writes() {
    let (old, new, sentinels) = RedisServer::start_with_failover();
    let store = RedisStore::new(&RedisServer::sentinel_url(&sentinels)).unwrap();
    deliver(&store, 0).await;
    assert_eq!(sentinels[0].command("SENTINEL FAILOVER main"), "+OK");
    let on_new = || {
        let is_named = "EVAL \"return redis.call('GET', KEYS[1]) == ARGV[1]\" 1";
        let address = new.address();
        new.command(&format!("{is_named} tower-reply:v2:primary {address}")) == ":1"
    };
    let mut acknowledged = 1;
    while !on_new() {
        assert!(acknowledged < 3_000, "it never left {}", old.address());
        deliver(&store, acknowledged).await;
        acknowledged += 1;
        sleep(Duration::from_millis(10)).await;
    }
    // The old primary takes writes for about ten seconds. On a busy machine a few may reach it.
    let lost = acknowledged - messages_on(&new).await.unwrap();
    assert!(lost < 100, "{lost} of {acknowledged} were lost");
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_primary_and_the_sentinels_have_their_own_logins_and_no_error_shows_one() {
    let primary = RedisServer::start(&[]);
    let user = "ACL SETUSER bot on >hunter@2 ~* +@all";
    assert_eq!(primary.command(user), "+OK");
    let sentinel = RedisServer::start_sentinel(&primary, "requirepass hunter+3");
    let store = |password: &str, name: &str, other: &str| {
        let address = sentinel.address();
        let url = format!("redis+sentinel://bot:{password}@{address}/{name}/2");
        RedisStore::new(&format!("{url}?sentinel_password={other}")).unwrap()
    };
    deliver(&store("hunter%402", "main", "hunter+3"), 1).await;
    let direct = RedisStore::new(&format!("{}/2", primary.url())).unwrap();
    assert_eq!(direct.backlog().await.unwrap().entries["bot"], 1);

    for (store, cause) in [
        (store("hunter9", "main", "hunter+3"), primary.address()),
        (store("hunter%402", "main", "hunter9"), sentinel.address()),
        (
            store("hunter%402", "x", "hunter+3"),
            "No such master".into(),
        ),
    ] {
        let error = store.backlog().await.unwrap_err();
        let error = format!("{error:#} {error:?}");
        assert!(
            error.contains(&cause) && !error.contains("hunter"),
            "{error}"
        );
    }
}
