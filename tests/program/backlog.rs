//! A sender who floods `serve`.

use std::time::Duration;

use crate::{
    durability_load::{SETTINGS, wait_for_empty_backlog},
    support::{FakeTelegram, Model, Program, says, update},
};

#[tokio::test]
async fn a_flood_is_acknowledged_dropped_counted_and_stopped() {
    let model = Model::start(|call| {
        match Model::messages(&call.json())
            .pop()
            .unwrap()
            .contains("flood")
        {
            true => says("late").after(Duration::from_secs(180)),
            false => says("Hello."),
        }
    });
    let (model, telegram) = (model.await, FakeTelegram::start().await);
    let (model, channel) = (model.config(), telegram.config());
    let config = format!("store.max_per_sender = 30\n{SETTINGS}{model}{channel}");
    let program = Program::with_config(&config);
    let mut gateway = program.serve(&config).await;
    for id in 0..100 {
        assert_eq!(gateway.telegram(&update(id, 7, 7, "flood")).await, 200);
    }
    telegram.wait_for_texts(1).await;
    gateway.telegram(&update(100, 8, 8, "hi")).await;
    telegram.wait_for_texts(2).await;
    gateway.telegram(&update(101, 7, 7, "/stop")).await;
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);

    let metrics = gateway.get("/metrics").await.1;
    let dropped = r#"tower_reply_messages_total{channel="telegram",outcome="dropped"} 70"#;
    assert!(metrics.contains(dropped), "{metrics}");
    gateway.stop().await;
    let texts = telegram.texts();
    assert!(texts[0].starts_with("You have too many"), "{texts:?}");
    assert_eq!(texts[1..], ["Hello.", "Stopped."]);
    let lines = gateway.log().matches("past a share").count();
    assert!((1..10).contains(&lines), "{lines}");
}
