//! What is deleted leaves the store's files, and `status` shows no text.

use serde_json::json;

use crate::{
    durability_load::{SETTINGS, status, wait_for_empty_backlog},
    support::{Answer, FakeTelegram, Model, Program, Serving, eventually, says, update},
};

const CARD: &str = "4111-1111-1111-1111";

fn is_stored(program: &Program, text: &str) -> bool {
    ["state.db", "state.db-wal", "state.db-shm"]
        .iter()
        .filter_map(|name| std::fs::read(program.path(name)).ok())
        .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

async fn say(program: &Program, gateway: &Serving, id: u64, chat: i64, text: &str) {
    assert_eq!(gateway.telegram(&update(id, chat, 7, text)).await, 200);
    wait_for_empty_backlog(program).await;
}

#[tokio::test]
async fn no_byte_stays_of_a_reset_chat_of_group_talk_or_of_an_expired_session() {
    let model = Model::start(|request| {
        let prompt = Model::messages(&request.json()).pop().unwrap();
        says(&prompt.replace("QUESTION", "ANSWER"))
    });
    let (model, telegram) = (model.await, FakeTelegram::start().await);
    let config = format!(
        "inbound.debounce_ms = 0\n{}{}",
        model.config(),
        telegram.config()
    );
    let program = Program::with_config(&config);
    let mut gateway = program.serve(&config).await;
    say(&program, &gateway, 1, 8, "QUESTION-KEPT").await;
    say(&program, &gateway, 2, 7, &"QUESTION-RESET ".repeat(200)).await;
    say(&program, &gateway, 3, 7, "QUESTION-RESET").await;
    say(&program, &gateway, 4, 7, "/new").await;
    say(&program, &gateway, 5, -9, &"GOSSIP ".repeat(500)).await;
    gateway.stop().await;
    assert_eq!(model.calls().len(), 3);
    assert!(is_stored(&program, "ANSWER-KEPT"));
    for gone in ["-RESET", "GOSSIP"] {
        assert!(!is_stored(&program, gone), "{gone}");
    }

    let brief = format!("session.idle_expiry_ms = 1\n{config}");
    let mut gateway = program.serve(&brief).await;
    say(&program, &gateway, 6, 10, "QUESTION-EXPIRED").await;
    gateway.stop().await;
    assert!(model.calls().len() == 4 && !is_stored(&program, "-EXPIRED"));
}

#[tokio::test]
async fn a_process_that_keeps_running_lets_go_of_deleted_text() {
    let (model, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
    let config = format!("{SETTINGS}{}{}", model.config(), telegram.config());
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    say(&program, &gateway, 1, 7, "KEPT").await;
    say(&program, &gateway, 2, -9, "GOSSIP").await;
    let is_gone =
        async || (!is_stored(&program, "GOSSIP") && is_stored(&program, "KEPT")).then_some(());
    eventually("the text to leave the files", is_gone).await;
}

#[tokio::test]
async fn status_shows_nothing_of_a_dead_letter_and_dropping_it_leaves_nothing() {
    let refusal = json!({ "error": { "message": format!("Invalid content: {CARD}") } });
    let model = Model::start(
        move |request| match request.json().to_string().contains(CARD) {
            true => Answer::json(400, refusal.clone()),
            false => says("PRIVATE"),
        },
    );
    let telegram = FakeTelegram::scripted(|request| {
        let refusal =
            json!({ "ok": false, "error_code": 403, "description": "Forbidden: PRIVATE" });
        (request.json()["text"] == "PRIVATE").then(|| Answer::json(403, refusal))
    });
    let (model, telegram) = (model.await, telegram.await);
    let config = format!("{SETTINGS}{}{}", model.config(), telegram.config());
    for is_running in [false, true] {
        let program = Program::with_config(&config);
        let mut gateway = program.serve(&config).await;
        say(&program, &gateway, 1, 7, CARD).await;
        say(&program, &gateway, 2, 8, "hello").await;
        if !is_running {
            gateway.stop().await;
        }
        let (report, shown) = (status(&program).await, program.run(&["status"], "").await);
        let all = format!("{report}{shown:?}");
        assert!(!all.contains(CARD) && !all.contains("PRIVATE"), "{all}");
        let causes = [0, 1].map(|index| &report["oldest_dead_letters"][index]["reason"]);
        assert_eq!(causes, ["no model answered", "the reply could not be sent"]);
        assert!(is_stored(&program, CARD));

        let dropped = program.run(&["dead-letters", "drop", "--all"], "").await;
        assert_eq!((dropped.code, &*dropped.stdout), (Some(0), "Dropped: 2\n"));
        assert!(!is_stored(&program, CARD) && !is_stored(&program, "PRIVATE"));
    }
}
