//! Replies that a platform accepts, and later reports as failed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    durability_load::{kill, wait_for_empty_backlog},
    redis_server::RedisServer,
    sms,
    support::{Answer, Model, Program, Server, Serving, eventually},
    whatsapp,
};

const ANSWER: &str = "Your table is booked.";
const PASSING: u32 = 131_000;
const WINDOW_CLOSED: u32 = 131_047;

async fn report_failure(gateway: &Serving, id: &str, code: u32) {
    let errors = json!([{ "code": code, "title": "It failed" }]);
    let status = json!({ "id": id, "status": "failed", "errors": errors });
    whatsapp::post(gateway, "statuses", status).await;
}

/// The texts that WhatsApp was given, once there are at least `count`.
async fn texts(server: &Server, count: usize) -> Vec<Value> {
    let enough = async || {
        let requests = server.requests("/messages").into_iter();
        let texts = requests.filter_map(|request| request.json().get("text").cloned());
        Some(Vec::from_iter(texts)).filter(|texts| texts.len() >= count)
    };
    eventually("texts", enough).await
}

async fn the_dead_letter(program: &Program) -> Value {
    let listed = async || {
        let ended = program.run(&["dead-letters", "--json"], "").await;
        serde_json::from_str(&ended.stdout).ok()
    };
    eventually("exactly one dead letter", listed).await
}

#[tokio::test]
async fn a_whatsapp_reply_that_fails_after_a_restart_is_sent_again_and_then_replayed() {
    let (model, meta) = (
        Model::saying(ANSWER).await,
        whatsapp::fake_whatsapp(0).await,
    );
    let config = model.config() + &whatsapp::config(&meta);
    let program = Program::with_config(&config).with_env("RUST_LOG", "trace");
    let mut first = program.serve(&config).await;
    whatsapp::post(&first, "messages", whatsapp::hello("15550002")).await;
    first.stop().await;

    let mut second = program.serve(&config).await;
    for _ in 0..2 {
        report_failure(&second, "wamid.1", PASSING).await;
    }
    kill(&mut second).await;

    // Under another name, the same bot takes up the resend.
    let mut renamed = program.serve(&format!("{config}name = 'shop'\n")).await;
    texts(&meta, 2).await;
    renamed.stop().await;

    let mut third = program.serve(&config).await;
    report_failure(&third, "wamid.2", WINDOW_CLOSED).await;
    let letter = the_dead_letter(&program).await;
    assert_eq!(letter["chat"], "whatsapp@2002:15550002");
    assert_eq!(letter["text"], ANSWER);
    assert!(letter["reason"].to_string().contains("24-hour window"));

    let replay = program.run(&["dead-letters", "replay", "--all"], "").await;
    assert_eq!((replay.code, &*replay.stderr), (Some(0), ""));
    wait_for_empty_backlog(&program).await;
    third.stop().await;
    assert_eq!(texts(&meta, 0).await, vec![json!({ "body": ANSWER }); 3]);
    assert_eq!(model.calls().len(), 1);
    assert!(!(second.log() + &third.log()).contains(ANSWER));
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn reports_that_reach_other_replicas_cause_one_resend() {
    let redis = RedisServer::start(&[]);
    let (model, meta) = (
        Model::saying(ANSWER).await,
        whatsapp::fake_whatsapp(0).await,
    );
    let store = format!("store.url = '{}'\n", redis.url());
    let config = store + &model.config() + &whatsapp::config(&meta);
    let program = Program::with_config(&config);
    let mut sender = program.serve(&config).await;
    whatsapp::post(&sender, "messages", whatsapp::hello("15550002")).await;
    sender.stop().await;

    let (one, other) = (program.serve(&config).await, program.serve(&config).await);
    tokio::join!(
        report_failure(&one, "wamid.1", PASSING),
        report_failure(&other, "wamid.1", PASSING),
    );
    wait_for_empty_backlog(&program).await;
    assert_eq!(texts(&meta, 0).await.len(), 2);
    report_failure(&other, "wamid.2", WINDOW_CLOSED).await;
    assert_eq!(the_dead_letter(&program).await["text"], ANSWER);
}

#[tokio::test]
async fn an_sms_that_a_carrier_drops_is_sent_again_and_one_that_it_filters_is_a_dead_letter() {
    let (model, mut count) = (Model::saying(ANSWER).await, 0);
    // So slow that each report overtakes the response to its send.
    let twilio = Server::start(move |request| {
        count += usize::from(request.path.ends_with("/Messages.json"));
        Answer::json(201, json!({ "sid": format!("SM90{count}") })).after(Duration::from_secs(1))
    })
    .await;
    let config = model.config() + &sms::config(&twilio);
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    sms::post(&gateway, "SM1", "+15550002").await;

    for (count, code) in [(1, "30003"), (2, "30034")] {
        let sent = &twilio.wait_for("/Messages.json", count).await[count - 1];
        assert_eq!(sms::field(sent, "Body"), ANSWER);
        assert_eq!(
            sms::field(sent, "StatusCallback"),
            "https://bot.example/twilio"
        );
        let report = [
            ("MessageSid", &*format!("SM90{count}")),
            ("MessageStatus", "undelivered"),
            ("ErrorCode", code),
        ];
        sms::post_fields(&gateway, report).await;
    }
    let letter = the_dead_letter(&program).await;
    assert!(letter["reason"].to_string().contains("A2P 10DLC"));
    assert_eq!(twilio.requests("/Messages.json").len(), 2);
}

#[tokio::test]
async fn without_a_store_a_failed_reply_is_sent_again_from_memory() {
    let (model, meta) = (
        Model::saying(ANSWER).await,
        whatsapp::fake_whatsapp(0).await,
    );
    let config = format!(
        "store.url = 'memory'\n{}{}",
        model.config(),
        whatsapp::config(&meta)
    );
    let program = Program::new();
    let gateway = program.serve(&config).await;
    whatsapp::post(&gateway, "messages", whatsapp::hello("15550002")).await;
    texts(&meta, 1).await;
    report_failure(&gateway, "wamid.1", PASSING).await;
    assert_eq!(texts(&meta, 2).await[1]["body"], ANSWER);
}

#[tokio::test]
async fn a_receipt_that_quotes_the_reply_leaves_none_of_it_in_the_log_or_the_status() {
    let (model, meta) = (
        Model::saying("Card 4111111111111111 is blocked").await,
        whatsapp::fake_whatsapp(0).await,
    );
    let config = model.config() + &whatsapp::config(&meta);
    let program = Program::with_config(&config).with_env("RUST_LOG", "trace");
    let mut gateway = program.serve(&config).await;
    whatsapp::post(&gateway, "messages", whatsapp::hello("15550002")).await;
    texts(&meta, 1).await;
    let details = json!({ "details": "Invalid text: Card 4111111111111111" });
    let error = json!({ "code": 131_009, "title": "It failed", "error_data": details });
    let receipt = json!({ "id": "wamid.1", "status": "failed", "errors": [error] });
    whatsapp::post(&gateway, "statuses", receipt).await;
    whatsapp::post(&gateway, "errors", error).await;
    the_dead_letter(&program).await;
    gateway.stop().await;

    let status = program.run(&["status"], "").await.stdout;
    let log = gateway.log();
    assert!(
        !(status.clone() + &log).contains("41111111"),
        "{status}{log}"
    );
    assert!(log.contains("reason=\"code 131009: "), "{log}");
    assert!(
        status.contains("the platform could not deliver the reply"),
        "{status}"
    );
}
