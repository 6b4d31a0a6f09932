//! `serve` while its model is down, and at a shutdown with a backlog.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::json;

use crate::{
    durability_load::{status, wait_for_empty_backlog},
    support::{Answer, FakeTelegram, Model, Program, eventually, says, update},
};

const AT_ONCE: &str = "inbound.debounce_ms = 0\n";

#[tokio::test]
async fn ten_chats_are_answered_once_the_model_is_back() {
    let is_back = Arc::new(AtomicBool::new(false));
    let seen = is_back.clone();
    let model = Model::start(move |_| match seen.load(Ordering::Relaxed) {
        true => says("Answer."),
        false => Answer::json(503, json!({})),
    })
    .await;
    let telegram = FakeTelegram::start().await;
    let config = format!("{AT_ONCE}{}{}", model.config(), telegram.config());
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    for chat in 1..=10 {
        gateway
            .telegram(&update(chat, chat as i64, chat, "hi"))
            .await;
    }
    let all_wait =
        async || (gateway.log().matches("waits for the model").count() == 10).then_some(());
    eventually("every message to fail", all_wait).await;
    is_back.store(true, Ordering::Relaxed);
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    assert_eq!(
        telegram
            .texts()
            .iter()
            .filter(|it| *it == "Answer.")
            .count(),
        10
    );
}

#[tokio::test]
async fn the_backlog_of_a_refused_key_is_answered_once_the_operator_has_replaced_it() {
    let model = Model::start(
        |call| match call.headers["authorization"] == "Bearer sk-new" {
            true => says("Answer."),
            false => Answer::json(401, json!({ "error": { "code": "invalid_api_key" } })),
        },
    )
    .await;
    let telegram = FakeTelegram::start().await;
    let config = format!("{AT_ONCE}{}{}", model.config(), telegram.config());
    let program = Program::with_config(&config);
    let mut gateway = program.serve(&config).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    gateway.wait_for_log("waits for the model").await;
    gateway.stop().await;

    let _gateway = program
        .serve(&config.replace("sk-model-key", "sk-new"))
        .await;
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    assert_eq!(telegram.texts(), ["Answer."]);
}

#[tokio::test]
async fn no_turn_starts_in_the_second_half_of_the_shutdown_deadline() {
    // The first turn ends in that half, where the second would have too little time.
    let mut delay = Some(Duration::from_secs(12));
    let model =
        Model::start(move |_| says("Answer.").after(delay.take().unwrap_or_default())).await;
    let telegram = FakeTelegram::start().await;
    let (llm, channel) = (model.config(), telegram.config());
    let config = format!("server.shutdown_timeout_ms = 16000\n{AT_ONCE}{llm}{channel}");
    let program = Program::with_config(&config);
    let mut gateway = program.serve(&config).await;
    gateway.telegram(&update(1, 7, 7, "first")).await;
    model.0.wait_for("", 1).await;
    gateway.telegram(&update(2, 7, 7, "second")).await;
    gateway.stop().await;
    assert_eq!((model.calls().len(), telegram.texts().len()), (1, 1));
    assert_eq!(status(&program).await["dead_letters"], 0);

    let _gateway = program.serve(&config).await;
    assert_eq!(telegram.wait_for_texts(2).await, ["Answer."; 2]);
}
