//! What a library user gets without a setting.

use std::time::Duration;

use tokio::time::sleep;
use tower::ServiceExt;
use tower_reply::{DefaultStack, testing::ScriptedModel};

use super::*;

fn texts(http: &FakeHttp) -> Vec<Value> {
    let requests = http.requests().into_iter();
    requests
        .filter_map(|request| request.json().get("text").cloned())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn the_default_stack_sends_a_whole_reply_and_again_if_it_fails() {
    let answer = ["a", "b", "c"].map(|it| it.repeat(900)).join("\n\n");
    let http = FakeHttp::new(success);
    let (whatsapp, model) = (whatsapp(&http), ScriptedModel::always(answer.as_str()));
    let bot = DefaultStack::new(model, whatsapp.sink(), whatsapp.format()).build();
    let webhook = whatsapp.webhook(bot.clone());
    let hello = Inbound::new(whatsapp.address("15550002"), "15550002", "hello");
    bot.oneshot(hello).await.unwrap();
    assert_eq!(texts(&http), [json!({ "body": answer })]);

    let failed = json!({ "id": "wamid.out", "status": "failed", "errors": [{ "code": 131_016 }] });
    let body = notification([change("statuses", [failed])]);
    let (status, _) = deliver(&webhook, signed_with(SECRET, &body), body).await;
    assert_eq!(status, 200);
    sleep(Duration::from_secs(600)).await;
    assert_eq!(texts(&http), vec![json!({ "body": answer }); 2]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_number_gives_way_to_the_user_id() {
    let mut message = text_message("wamid.in", "hi");
    (message["from"], message["from_user_id"]) = ("".into(), "US.123".into());
    let whatsapp = whatsapp(&FakeHttp::new(success));
    let received = receive(&whatsapp, [change("messages", [message])]).await;
    assert_eq!(received[0].address().chat(), "US.123");
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_of_a_quote_that_it_cannot_read() {
    let mut reply = text_message("a", "why?");
    reply["context"] = json!({ "id": "wamid.old", "from": "15550001" });
    let whatsapp = whatsapp(&FakeHttp::new(success));
    let received = receive(&whatsapp, [change("messages", [reply])]).await;
    assert!(received[0].quotes()[0].text.contains("Not shown to you"));
}
