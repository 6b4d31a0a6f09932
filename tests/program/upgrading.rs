//! The program goes on from what the program of the first release (commit e781db0) left.
//!
//! That one served each store with [`config`], and with a hundred years for every expiry and
//! cooldown. The model refused the key `old`. Then, on Telegram:
//!
//! - chat 1 sent `/think high` and two photos, as updates 1 to 3;
//! - chat 3 sent `doomed`, which the model rejected;
//! - chat 2 sent `half` and `waiting`, and the program was killed while it sent the second piece.
//!
//! `program-1.db` is its file, with the log moved in. `program-1.redis` is the server's keys as
//! commands, without the roster and with the lease ended. Neither is ever made anew.

use serde_json::Value;

use crate::{
    durability_load::{self as load, SETTINGS, pieces, status, wait_for_empty_backlog},
    redis_server::RedisServer,
    support::{FakeTelegram, Model, Program, update},
};

/// The ends of the two photos in base64.
const PHOTOS: [&str; 2] = [
    "nGNgBAAAAwACS/Xd6gAAAABJRU5ErkJggg==",
    "nGNgAgAABAAD7+QY5AAAAABJRU5ErkJggg==",
];

fn config(store: &str, model: &Model, telegram: &FakeTelegram) -> String {
    let both_keys = "profiles = [{ id = 'old', api_key = 'sk-revoked' }, ";
    let model = model.config().replace("profiles = [", both_keys);
    format!(
        "{SETTINGS}store.url = '{store}'\n{model}{}",
        telegram.config()
    )
}

#[tokio::test]
async fn the_first_releases_file_opens_whole() {
    let file = include_bytes!("../stores/fixtures/program-1.db");
    goes_on(
        Program::new().with_file("state.db", file),
        "sqlite://state.db",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_first_releases_keys_open_whole() {
    let server = RedisServer::start(&[]);
    for command in include_str!("../stores/fixtures/program-1.redis").lines() {
        assert!(!server.command(command).starts_with('-'), "{command}");
    }
    goes_on(Program::new(), &server.url()).await;
    // The first release refuses every request from then on.
    assert_eq!(server.command("INCRBY tower-reply:version 0"), ":2");
}

#[tokio::test]
async fn a_file_that_the_first_release_still_serves_is_refused_and_left_as_it_is() {
    let file = include_bytes!("../stores/fixtures/program-1.db");
    let (model, telegram) = (load::model().await, FakeTelegram::start().await);
    let config = config("sqlite://state.db", &model, &telegram);
    let program = Program::with_config(&format!("server.listen = '127.0.0.1:0'\n{config}"));
    let program = program.with_file("state.db", file);
    let presence = std::fs::File::create(program.path("state.db-lock")).unwrap();
    presence.lock_shared().unwrap();

    let ended = program.run(&["serve"], "").await;
    assert_ne!(ended.code, Some(0));
    assert!(ended.stderr.contains("earlier release"), "{ended:?}");
    assert!(std::fs::read(program.path("state.db")).unwrap() == file);
}

async fn goes_on(program: Program, store: &str) {
    let (model, telegram) = (load::model().await, FakeTelegram::start().await);
    let config = config(store, &model, &telegram);
    let program = program.with_file("tower-reply.toml", &config);
    let figures = |status: &Value| ["backlog", "dead_letters"].map(|name| status[name].clone());
    assert_eq!(figures(&status(&program).await), [2, 1]);

    let mut gateway = program.serve(&config).await;
    wait_for_empty_backlog(&program).await;
    let expected = [&pieces("half")[1..], &pieces("waiting")].concat();
    assert_eq!(telegram.texts(), expected);
    let history = Model::messages(&model.calls()[0]);
    assert_eq!(history[history.len() - 2], pieces("half").join("\n\n"));

    for (id, chat) in [(1, 1), (2, 1), (3, 1), (4, 3), (5, 2), (6, 2)] {
        let again = update(id, chat, chat as u64, "again");
        assert_eq!(gateway.telegram(&again).await, 200);
    }
    // The first turn reads the session as it was, and the second as the first has saved it.
    for id in [7, 8] {
        assert_eq!(gateway.telegram(&update(id, 1, 1, "more")).await, 200);
        wait_for_empty_backlog(&program).await;
        let call = model.calls().pop().unwrap().to_string();
        for kept in [PHOTOS[0], "About cat.", PHOTOS[1], "About dog."] {
            assert!(call.contains(kept), "{kept} in {call}");
        }
    }
    assert_eq!(model.calls().len(), 3, "no redelivery was answered");
    assert_eq!(gateway.telegram(&update(9, 1, 1, "/think")).await, 200);
    let report = wait_for_empty_backlog(&program).await;
    assert!(telegram.texts().pop().unwrap().contains("high"));

    assert_eq!(report["profiles"][0]["reason"], "auth", "{report}");
    for call in model.0.requests("/chat/completions") {
        assert_eq!(call.headers["authorization"], "Bearer sk-model-key");
    }

    let replay = program.run(&["dead-letters", "replay", "--all"], "").await;
    assert_eq!(replay.code, Some(0), "{replay:?}");
    assert_eq!(figures(&wait_for_empty_backlog(&program).await), [0, 0]);
    assert!(telegram.texts().ends_with(&pieces("doomed")));
    gateway.stop().await;
}
