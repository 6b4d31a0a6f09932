use serde_json::{Value, json};

use super::{ok, refusal, telegram};
use crate::support::{FakeHttp, Recorder, Reply};

const OURS: &str = "https://trial.example/hook";
const THEIRS: &str = "https://live.example/a-secret-path";

fn registered(info: Value) -> FakeHttp {
    FakeHttp::new(move |request| match request.is("/getUpdates") {
        true => {
            let conflict = "Conflict: can't use getUpdates method while webhook is active";
            refusal(409, conflict, json!({}))
        }
        false => ok(info.clone()),
    })
}

#[tokio::test(start_paused = true)]
async fn a_poller_leaves_a_webhook_alone_and_names_the_setting() {
    let http = registered(json!({ "url": THEIRS }));
    let telegram = telegram(&http);
    let error = telegram.listen(Recorder::default().intake()).await;
    assert!(error.to_string().contains("`replace_webhook`"), "{error}");
    assert_eq!(telegram.health().problem(), Some(error.to_string()));
    assert_eq!(http.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_webhook_at_another_address_is_replaced_only_on_request() {
    let http = registered(json!({ "url": THEIRS }));
    let error = telegram(&http).set_webhook(OURS).await.unwrap_err();
    let error = error.to_string();
    assert!(error.contains("live.example") && error.contains("`replace_webhook`"));
    assert!(!error.contains("a-secret-path"));
    assert!(http.requests_to("/setWebhook").is_empty());

    let telegram = telegram(&http).with_replace_webhook(true);
    telegram.set_webhook(OURS).await.unwrap();
    assert_eq!(http.requests_to("/setWebhook")[0].json()["url"], OURS);
}

#[tokio::test(start_paused = true)]
async fn our_own_webhook_keeps_what_the_operator_set_on_it() {
    let http = registered(json!({ "url": OURS, "max_connections": 3 }));
    telegram(&http).set_webhook(OURS).await.unwrap();
    assert_eq!(
        http.requests_to("/setWebhook")[0].json()["max_connections"],
        3
    );

    let http = registered(json!({ "url": OURS, "has_custom_certificate": true }));
    telegram(&http).set_webhook(OURS).await.unwrap();
    assert!(http.requests_to("/setWebhook").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stand_in_that_only_takes_settings_gets_its_webhook_and_menu() {
    let answers = [
        refusal(404, "Not Found", json!({})),
        Reply::bytes(404, ""),
        Reply::bytes(501, ""),
    ];
    for unknown in answers {
        let http = FakeHttp::new(move |request| match request.uri.path().contains("/get") {
            true => unknown.clone(),
            false => ok(json!(true)),
        });
        let telegram = telegram(&http);
        telegram.set_webhook(OURS).await.unwrap();
        telegram.set_commands([("help", "Help")]).await.unwrap();
        assert_eq!(http.requests_to("/setWebhook").len(), 1);
        assert_eq!(http.requests_to("/setMyCommands").len(), 1);
    }
}
