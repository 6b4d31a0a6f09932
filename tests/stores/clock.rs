//! The machine's clock goes back an hour while a reply waits for its next try.
//!
//! To a store that is the same as if every time that it has noted were an hour later.

use tokio::time::{sleep, timeout};
use tower::ServiceExt;
use tower_reply::{
    inbox::{InboxConfig, InboxStore},
    session::MemorySessions,
    store::{redis::RedisStore, sqlite::SqliteStore},
};

use crate::support::*;

const HOUR_MS: i64 = 3_600_000;

async fn is_tried_after(store: impl InboxStore + Clone, set_back: impl FnOnce()) {
    let sink = down_for(2..=2);
    let world = World::new(&three_pieces(), &sink);
    let mut config = InboxConfig::default();
    config.min_delay_ms = 2_000;
    let start = || {
        let inbox = config.layer(store.clone(), "bot").unwrap();
        (
            inbox.handle(),
            world.stack(inbox, MemorySessions::default()),
        )
    };
    let (inbox, bot) = start();
    bot.clone().oneshot(message("a")).await.unwrap();
    inbox.drain().await;
    assert_eq!(sink.texts(), ["a 1"]);

    set_back();
    let _next = start();
    let answered = async {
        while sink.texts().len() < 3 {
            sleep(secs(1) / 20).await;
        }
    };
    timeout(secs(60), answered).await.unwrap();
    assert_eq!(sink.texts(), ["a 1", "a 2", "a 3"]);
}

#[tokio::test]
async fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let set_back = || {
        let sql = format!(
            "BEGIN IMMEDIATE;
             UPDATE entries SET stored_at = stored_at + {HOUR_MS};
             UPDATE chats SET due_at = due_at + {HOUR_MS};
             UPDATE clock SET latest = latest + {HOUR_MS};
             COMMIT"
        );
        rusqlite::Connection::open(&path)
            .unwrap()
            .execute_batch(&sql)
            .unwrap();
    };
    is_tried_after(SqliteStore::open(&path).await.unwrap(), set_back).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn redis() {
    let server = RedisServer::start(&[]);
    let set_back = || {
        let mut client = redis::Client::open(server.url()).unwrap();
        let chat = r#"["test",null,"1",null]"#;
        let mut commands = redis::pipe();
        commands.hincr("tower-reply:v1:entry:1", "at", HOUR_MS);
        commands.zincr("tower-reply:v1:in:3:bot:due", chat, HOUR_MS);
        commands.hincr("tower-reply:v2:clock", "latest", HOUR_MS);
        let times: Vec<f64> = commands.query(&mut client).unwrap();
        assert!(times.iter().all(|time| *time > 1e12), "{times:?}");
    };
    is_tried_after(RedisStore::new(&server.url()).unwrap(), set_back).await;
}
